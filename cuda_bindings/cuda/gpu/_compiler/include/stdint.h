#pragma once
#include "limits.h"
#include "stddef.h"
#if __TENON_HAS_LIBCUDACXX
#include <cuda/std/cstdint>
#endif

#if !__TENON_HAS_LIBCUDACXX
// As in libcu++ and CUDA's own headers, 64 bits are a long long on every host.
#define __TENON_INTEGERS(_Bits, _Type) \
    typedef signed _Type int##_Bits##_t, int_least##_Bits##_t, int_fast##_Bits##_t; \
    typedef unsigned _Type uint##_Bits##_t, uint_least##_Bits##_t, uint_fast##_Bits##_t;
__TENON_INTEGERS(8, char) __TENON_INTEGERS(16, short) __TENON_INTEGERS(32, int) __TENON_INTEGERS(64, long long)
#undef __TENON_INTEGERS
typedef int64_t intptr_t, intmax_t;
typedef uint64_t uintptr_t, uintmax_t;

#define INT8_MIN SCHAR_MIN
#define INT8_MAX SCHAR_MAX
#define UINT8_MAX UCHAR_MAX
#define INT16_MIN SHRT_MIN
#define INT16_MAX SHRT_MAX
#define UINT16_MAX USHRT_MAX
#define INT32_MIN INT_MIN
#define INT32_MAX INT_MAX
#define UINT32_MAX UINT_MAX
#define INT64_MIN LLONG_MIN
#define INT64_MAX LLONG_MAX
#define UINT64_MAX ULLONG_MAX
#endif

#ifndef INTPTR_MAX
#define INTPTR_MIN LLONG_MIN
#define INTPTR_MAX LLONG_MAX
#define UINTPTR_MAX ULLONG_MAX
#endif
#ifndef INTMAX_MAX
#define INTMAX_MIN LLONG_MIN
#define INTMAX_MAX LLONG_MAX
#define UINTMAX_MAX ULLONG_MAX
#endif
#ifndef PTRDIFF_MAX
#define PTRDIFF_MIN LLONG_MIN
#define PTRDIFF_MAX LLONG_MAX
#endif
#ifndef SIZE_MAX
#define SIZE_MAX ULLONG_MAX
#endif

// Those of libcu++ are casts, which #if cannot read.
#undef INT8_C
#undef UINT8_C
#undef INT16_C
#undef UINT16_C
#undef INT32_C
#undef UINT32_C
#undef INT64_C
#undef UINT64_C
#undef INTMAX_C
#undef UINTMAX_C
#define INT8_C(_Value) _Value
#define UINT8_C(_Value) _Value
#define INT16_C(_Value) _Value
#define UINT16_C(_Value) _Value
#define INT32_C(_Value) _Value
#define UINT32_C(_Value) _Value##U
#define INT64_C(_Value) _Value##LL
#define UINT64_C(_Value) _Value##ULL
#define INTMAX_C(_Value) _Value##LL
#define UINTMAX_C(_Value) _Value##ULL

namespace std {
#define __TENON_INTEGERS(_Kind) using ::int##_Kind##_t; using ::uint##_Kind##_t;
#define __TENON_WIDTH(_Bits) __TENON_INTEGERS(_Bits) __TENON_INTEGERS(_least##_Bits) __TENON_INTEGERS(_fast##_Bits)
__TENON_WIDTH(8) __TENON_WIDTH(16) __TENON_WIDTH(32) __TENON_WIDTH(64) __TENON_INTEGERS(ptr) __TENON_INTEGERS(max)
#undef __TENON_WIDTH
#undef __TENON_INTEGERS
}
