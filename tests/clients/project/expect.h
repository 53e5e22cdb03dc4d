#include <cstdio>
#include <cstdlib>

#define EXPECT(...) ((__VA_ARGS__) || (std::printf("line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1), 0))
#define OK(...) EXPECT((__VA_ARGS__) == cudaSuccess)
