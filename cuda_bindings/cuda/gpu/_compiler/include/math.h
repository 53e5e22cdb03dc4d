#pragma once
#include "stdlib.h"
#include "tenon_infinity.h"

#ifndef HUGE_VAL
#define HUGE_VAL (double(INFINITY))
#define HUGE_VALF INFINITY
#endif

#ifndef FP_NAN
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#endif

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

typedef float float_t;
typedef double double_t;

namespace __tenon {
// The type in which C++ computes with an argument. Other types than numbers have none, and so match no overload below.
template <class _Number> struct __real {};
template <> struct __real<float> { using __as = float; };
#define __TENON_AS_DOUBLE(_Number) template <> struct __real<_Number> { using __as = double; };
#define __TENON_EITHER_SIGN(_Integer) __TENON_AS_DOUBLE(signed _Integer) __TENON_AS_DOUBLE(unsigned _Integer)
__TENON_AS_DOUBLE(double) __TENON_AS_DOUBLE(bool) __TENON_AS_DOUBLE(char) __TENON_EITHER_SIGN(char)
__TENON_EITHER_SIGN(short) __TENON_EITHER_SIGN(int) __TENON_EITHER_SIGN(long) __TENON_EITHER_SIGN(long long)
#undef __TENON_AS_DOUBLE
#undef __TENON_EITHER_SIGN
template <class _A, class _B = _A, class _C = _A>
using __common = decltype(typename __real<_A>::__as() + typename __real<_B>::__as() + typename __real<_C>::__as());
}

// NVRTC has each function for float and for double. These add integers and mixed types, as in pow(2, x).
#define __TENON_ONE(_Name) \
    template <class _A, class _Real = __tenon::__common<_A>> \
    __device__ decltype(_Name(0.0)) _Name(_A __a) { return _Name(_Real(__a)); } \
    namespace std { using ::_Name; }
#define __TENON_TWO(_Name) \
    template <class _A, class _B, class _Real = __tenon::__common<_A, _B>> \
    __device__ _Real _Name(_A __a, _B __b) { return _Name(_Real(__a), _Real(__b)); } \
    namespace std { using ::_Name; }
#define __TENON_SCALE(_Name) \
    template <class _A, class _Real = __tenon::__common<_A>> \
    __device__ _Real _Name(_A __a, int __power) { return _Name(_Real(__a), __power); } \
    namespace std { using ::_Name; using ::_Name##f; }
#define __TENON_AS_IS(_Name) namespace std { using ::_Name; using ::_Name##f; }
#define __TENON_UNARY(_Name) __TENON_ONE(_Name) __TENON_AS_IS(_Name)
#define __TENON_BINARY(_Name) __TENON_TWO(_Name) __TENON_AS_IS(_Name)

__TENON_UNARY(acos) __TENON_UNARY(acosh) __TENON_UNARY(asin) __TENON_UNARY(asinh) __TENON_UNARY(atan)
__TENON_UNARY(atanh) __TENON_UNARY(cbrt) __TENON_UNARY(ceil) __TENON_UNARY(cos) __TENON_UNARY(cosh) __TENON_UNARY(erf)
__TENON_UNARY(erfc) __TENON_UNARY(exp) __TENON_UNARY(exp2) __TENON_UNARY(expm1) __TENON_UNARY(fabs) __TENON_UNARY(floor)
__TENON_UNARY(ilogb) __TENON_UNARY(lgamma) __TENON_UNARY(llrint) __TENON_UNARY(llround) __TENON_UNARY(log)
__TENON_UNARY(log10) __TENON_UNARY(log1p) __TENON_UNARY(log2) __TENON_UNARY(logb) __TENON_UNARY(lrint)
__TENON_UNARY(lround) __TENON_UNARY(nearbyint) __TENON_UNARY(rint) __TENON_UNARY(round) __TENON_UNARY(sin)
__TENON_UNARY(sinh) __TENON_UNARY(sqrt) __TENON_UNARY(tan) __TENON_UNARY(tanh) __TENON_UNARY(tgamma)
__TENON_UNARY(trunc)
__TENON_BINARY(atan2) __TENON_BINARY(copysign) __TENON_BINARY(fdim) __TENON_BINARY(fmax) __TENON_BINARY(fmin)
__TENON_BINARY(fmod) __TENON_BINARY(hypot) __TENON_BINARY(nextafter) __TENON_BINARY(pow) __TENON_BINARY(remainder)
__TENON_ONE(isfinite) __TENON_ONE(isinf) __TENON_ONE(isnan) __TENON_ONE(signbit)
__TENON_SCALE(ldexp) __TENON_SCALE(scalbn)

template <class _A, class _B, class _C, class _Real = __tenon::__common<_A, _B, _C>>
__device__ _Real fma(_A __a, _B __b, _C __c) { return fma(_Real(__a), _Real(__b), _Real(__c)); }

__TENON_AS_IS(fma) __TENON_AS_IS(frexp) __TENON_AS_IS(modf) __TENON_AS_IS(nan) __TENON_AS_IS(remquo)
__TENON_AS_IS(scalbln)

template <class _A, class _Real = __tenon::__common<_A>> __device__ int fpclassify(_A __a) {
    _Real __size = fabs(_Real(__a)), __least = sizeof(_Real) == 4 ? 1.1754943508222875e-38 : 2.2250738585072014e-308;
    if (!isfinite(__size)) return isnan(__size) ? FP_NAN : FP_INFINITE;
    return __size == 0 ? FP_ZERO : __size < __least ? FP_SUBNORMAL : FP_NORMAL;
}

template <class _A, class = __tenon::__common<_A>> __device__ bool isnormal(_A __a) {
    return fpclassify(__a) == FP_NORMAL;
}

#define __TENON_COMPARISON(_Name, _Test) \
    template <class _A, class _B, class _Real = __tenon::__common<_A, _B>> \
    __device__ bool _Name(_A __left, _B __right) { _Real __a = __left, __b = __right; return _Test; } \
    namespace std { using ::_Name; }
__TENON_COMPARISON(isgreater, __a > __b) __TENON_COMPARISON(isgreaterequal, __a >= __b)
__TENON_COMPARISON(isless, __a < __b) __TENON_COMPARISON(islessequal, __a <= __b)
__TENON_COMPARISON(islessgreater, __a < __b || __a > __b) __TENON_COMPARISON(isunordered, isnan(__a) || isnan(__b))

namespace std { using ::double_t; using ::float_t; using ::fpclassify; using ::isnormal; }

#undef __TENON_ONE
#undef __TENON_TWO
#undef __TENON_SCALE
#undef __TENON_AS_IS
#undef __TENON_UNARY
#undef __TENON_BINARY
#undef __TENON_COMPARISON
