#pragma once
#include "stddef.h"

__device__ inline void* memmove(void* __to, const void* __from, size_t __count) {
    for (size_t __step = 0; __step < __count; ++__step) {
        size_t __at = __to < __from ? __step : __count - 1 - __step;
        ((char*)__to)[__at] = ((const char*)__from)[__at];
    }
    return __to;
}

__device__ inline int memcmp(const void* __a, const void* __b, size_t __count) {
    int __order = 0;
    for (size_t __at = 0; __at < __count && !__order; ++__at)
        __order = ((const unsigned char*)__a)[__at] - ((const unsigned char*)__b)[__at];
    return __order;
}

__device__ inline size_t strlen(const char* __text) {
    size_t __length = 0;
    while (__text[__length]) ++__length;
    return __length;
}

__device__ inline int strncmp(const char* __a, const char* __b, size_t __most) {
    for (; __most && *__a && *__a == *__b; --__most) ++__a, ++__b;
    return __most ? (unsigned char)*__a - (unsigned char)*__b : 0;
}

__device__ inline int strcmp(const char* __a, const char* __b) { return strncmp(__a, __b, ~size_t(0)); }

__device__ inline char* strcpy(char* __to, const char* __from) {
    return (char*)memcpy(__to, __from, strlen(__from) + 1);
}

namespace std {
using ::memcmp; using ::memcpy; using ::memmove; using ::memset;
using ::strcmp; using ::strcpy; using ::strlen; using ::strncmp;
}
