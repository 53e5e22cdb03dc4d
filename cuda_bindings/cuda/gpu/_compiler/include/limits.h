#pragma once
#include "tenon_config.h"
#if __TENON_HAS_LIBCUDACXX
#include <cuda/std/climits>
#endif

#ifndef SCHAR_MAX
#define CHAR_BIT 8
#define SCHAR_MIN (-128)
#define SCHAR_MAX 127
#define UCHAR_MAX 255
#define CHAR_MIN ('\xff' < 0 ? SCHAR_MIN : 0)
#define CHAR_MAX ('\xff' < 0 ? SCHAR_MAX : UCHAR_MAX)
#define SHRT_MIN (-32768)
#define SHRT_MAX 32767
#define USHRT_MAX 65535
#define INT_MIN (-INT_MAX - 1)
#define INT_MAX 2147483647
#define UINT_MAX 4294967295U
#define LONG_MIN (-LONG_MAX - 1)
#define LLONG_MIN (-LLONG_MAX - 1)
#define LLONG_MAX 9223372036854775807LL
#endif

// Those of libcu++ have other types, which matters to overloads.
#undef LONG_MAX
#undef ULONG_MAX
#undef ULLONG_MAX
#ifdef __LP64__
#define LONG_MAX 9223372036854775807L
#else
#define LONG_MAX 2147483647L
#endif
#define ULONG_MAX (2UL * LONG_MAX + 1)
#define ULLONG_MAX 18446744073709551615ULL
