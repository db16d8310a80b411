#pragma once

#include "stdlib.h"

#define INFINITY (1.0f / 0.0f)
#if __CUDACC_VER_MAJOR__ >= 12
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#else
#define NAN __int_as_float(0x7fc00000)
#endif
#define HUGE_VAL (1.0 / 0.0)
#define HUGE_VALF INFINITY

#define M_E 2.71828182845904523536
#define M_LOG2E 1.44269504088896340736
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

typedef float float_t;
typedef double double_t;

/*
 * NVRTC has each function for float and for double. C++ also takes integers and mixtures, and
 * computes those in double. `type` exists for arithmetic types alone, so that the templates below
 * do not compete with a program's own overloads.
 */
template <class T> struct __kc_in_double {};
#define __KC_ARITHMETIC(T) \
    template <> struct __kc_in_double<T> { typedef double type; };
#define __KC_INTEGER(T) __KC_ARITHMETIC(signed T) __KC_ARITHMETIC(unsigned T)
__KC_ARITHMETIC(bool)
__KC_ARITHMETIC(char)
__KC_INTEGER(char)
__KC_INTEGER(short)
__KC_INTEGER(int)
__KC_INTEGER(long)
__KC_INTEGER(long long)
__KC_ARITHMETIC(float)
__KC_ARITHMETIC(double)
#undef __KC_INTEGER
#undef __KC_ARITHMETIC

#define __KC_EXPORT(name) namespace std { using ::name; using ::name##f; }
#define __KC_UNARY(result, name) \
    template <class T, class D = typename __kc_in_double<T>::type> \
    __device__ inline result name(T x) { return name(D(x)); }
#define __KC_BINARY(name) \
    template <class T, class U, class D = typename __kc_in_double<T>::type, class E = typename __kc_in_double<U>::type> \
    __device__ inline double name(T x, U y) { return name(D(x), E(y)); } \
    __KC_EXPORT(name)
#define __KC_ROUNDING(result, name) __KC_UNARY(result, name) __KC_EXPORT(name)
#define __KC_REAL(name) __KC_ROUNDING(double, name)
#define __KC_TEST(name) __KC_UNARY(bool, name) namespace std { using ::name; }

// clang-format off
__KC_REAL(acos) __KC_REAL(acosh) __KC_REAL(asin) __KC_REAL(asinh) __KC_REAL(atan) __KC_REAL(atanh)
__KC_REAL(cos) __KC_REAL(cosh) __KC_REAL(sin) __KC_REAL(sinh) __KC_REAL(tan) __KC_REAL(tanh)
__KC_REAL(exp) __KC_REAL(exp2) __KC_REAL(expm1) __KC_REAL(sqrt) __KC_REAL(cbrt) __KC_REAL(fabs)
__KC_REAL(log) __KC_REAL(log10) __KC_REAL(log1p) __KC_REAL(log2) __KC_REAL(logb)
__KC_REAL(erf) __KC_REAL(erfc) __KC_REAL(lgamma) __KC_REAL(tgamma)
__KC_REAL(ceil) __KC_REAL(floor) __KC_REAL(nearbyint) __KC_REAL(rint) __KC_REAL(round)
__KC_REAL(trunc)
__KC_ROUNDING(int, ilogb) __KC_ROUNDING(long, lrint) __KC_ROUNDING(long, lround)
__KC_ROUNDING(long long, llrint) __KC_ROUNDING(long long, llround)
__KC_BINARY(atan2) __KC_BINARY(copysign) __KC_BINARY(fdim) __KC_BINARY(fmax) __KC_BINARY(fmin)
__KC_BINARY(fmod) __KC_BINARY(hypot) __KC_BINARY(nextafter) __KC_BINARY(pow) __KC_BINARY(remainder)
__KC_EXPORT(fma) __KC_EXPORT(frexp) __KC_EXPORT(ldexp) __KC_EXPORT(modf) __KC_EXPORT(nan)
__KC_EXPORT(remquo) __KC_EXPORT(scalbln) __KC_EXPORT(scalbn)
__KC_TEST(isfinite) __KC_TEST(isinf) __KC_TEST(isnan) __KC_TEST(signbit)
// clang-format on

#undef __KC_TEST
#undef __KC_REAL
#undef __KC_ROUNDING
#undef __KC_BINARY
#undef __KC_UNARY
#undef __KC_EXPORT

namespace std {
using ::double_t;
using ::float_t;
} // namespace std
