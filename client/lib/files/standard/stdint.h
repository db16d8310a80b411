#pragma once

#include "limits.h"

#define __KC_WIDTH(bits, exact, fast) \
    typedef signed exact int##bits##_t, int_least##bits##_t; \
    typedef unsigned exact uint##bits##_t, uint_least##bits##_t; \
    typedef signed fast int_fast##bits##_t; \
    typedef unsigned fast uint_fast##bits##_t;

/* The types are Linux's, unless the toolkit has defined its own. See daemon/worker/toolkit.h. */
#ifdef __KC_TOOLKIT_INTEGERS
__KC_WIDTH(16, short, short)
__KC_WIDTH(32, int, int)
__KC_WIDTH(64, long long, long long)
#define __KC_64(value) value##LL
#define __KC_FAST(exact, wide) exact
#define __KC_PRINT_64 "ll"
#else
__KC_WIDTH(16, short, long)
__KC_WIDTH(32, int, long)
__KC_WIDTH(64, long, long)
#define __KC_64(value) value##L
#define __KC_FAST(exact, wide) wide
#define __KC_PRINT_64 "l"
#endif
__KC_WIDTH(8, char, char)
#undef __KC_WIDTH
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
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX __KC_64(9223372036854775807)
#define UINT64_MAX __KC_64(18446744073709551615U)

#define INT_LEAST8_MIN INT8_MIN
#define INT_LEAST8_MAX INT8_MAX
#define UINT_LEAST8_MAX UINT8_MAX
#define INT_LEAST16_MIN INT16_MIN
#define INT_LEAST16_MAX INT16_MAX
#define UINT_LEAST16_MAX UINT16_MAX
#define INT_LEAST32_MIN INT32_MIN
#define INT_LEAST32_MAX INT32_MAX
#define UINT_LEAST32_MAX UINT32_MAX
#define INT_LEAST64_MIN INT64_MIN
#define INT_LEAST64_MAX INT64_MAX
#define UINT_LEAST64_MAX UINT64_MAX
#define INT_FAST8_MIN INT8_MIN
#define INT_FAST8_MAX INT8_MAX
#define UINT_FAST8_MAX UINT8_MAX
#define INT_FAST16_MIN __KC_FAST(INT16_MIN, INT64_MIN)
#define INT_FAST16_MAX __KC_FAST(INT16_MAX, INT64_MAX)
#define UINT_FAST16_MAX __KC_FAST(UINT16_MAX, UINT64_MAX)
#define INT_FAST32_MIN __KC_FAST(INT32_MIN, INT64_MIN)
#define INT_FAST32_MAX __KC_FAST(INT32_MAX, INT64_MAX)
#define UINT_FAST32_MAX __KC_FAST(UINT32_MAX, UINT64_MAX)
#define INT_FAST64_MIN INT64_MIN
#define INT_FAST64_MAX INT64_MAX
#define UINT_FAST64_MAX UINT64_MAX

#define INT8_C(value) value
#define UINT8_C(value) value
#define INT16_C(value) value
#define UINT16_C(value) value
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_C(value) __KC_64(value)
#define UINT64_C(value) __KC_64(value##U)
#define INTMAX_C(value) __KC_64(value)
#define UINTMAX_C(value) __KC_64(value##U)

#define SIZE_MAX ULONG_MAX
#define PTRDIFF_MIN LONG_MIN
#define PTRDIFF_MAX LONG_MAX
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX

namespace std {
#define __KC_KIND(kind) \
    using ::kind##8_t; using ::kind##16_t; using ::kind##32_t; using ::kind##64_t;
__KC_KIND(int)
__KC_KIND(uint)
__KC_KIND(int_least)
__KC_KIND(uint_least)
__KC_KIND(int_fast)
__KC_KIND(uint_fast)
#undef __KC_KIND
using ::intmax_t;
using ::intptr_t;
using ::uintmax_t;
using ::uintptr_t;
} // namespace std
