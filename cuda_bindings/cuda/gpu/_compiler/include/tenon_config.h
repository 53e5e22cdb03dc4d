// NVRTC has no standard library. The headers in this folder supply the part of it that device code can use. They are
// searched after the user's folders, and include one another in quotes, so that no header of the user's stands in.
#pragma once

// The C headers work without libcu++ too. With it, they start from its macros, which it would otherwise redefine.
#if __cplusplus >= 201703L && __has_include(<cuda/std/version>)
#define __TENON_HAS_LIBCUDACXX 1
#else
#define __TENON_HAS_LIBCUDACXX 0
#endif

// Names are taken one by one. With all of libcu++ in std, `using namespace std` would make sqrt and abs ambiguous.
#define __TENON_USE(_Name) using ::cuda::std::_Name;

namespace std {}
