#pragma once

/*
 * Every stand-in includes this file. CCCL defines many of the same macros in other words, and does
 * not ask whether they exist, so NVRTC's warning about a redefinition is turned off.
 */
#pragma nv_diag_suppress 47

/* size_t, ptrdiff_t and NULL are built in. */

#define offsetof(type, member) ((::size_t)__INTADDR__(&((type *)0)->member))

namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
} // namespace std

using std::nullptr_t;
