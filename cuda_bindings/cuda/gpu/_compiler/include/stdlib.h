#pragma once
#include "stddef.h"

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

#ifdef __LP64__
#define RAND_MAX 2147483647
// Linux's header brings these, and much CUDA code counts on it.
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
typedef long ssize_t;
#else
#define RAND_MAX 32767
#endif

namespace std { using ::abs; using ::free; using ::labs; using ::llabs; using ::malloc; }
