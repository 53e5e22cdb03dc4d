#pragma once

// Unlike that of libcu++, this one is a constant expression.
#undef offsetof
#define offsetof(_Type, _Member) ((::size_t)__INTADDR__(&((_Type*)0)->_Member))

typedef decltype(nullptr) nullptr_t;

namespace std { using ::nullptr_t; using ::ptrdiff_t; using ::size_t; }
