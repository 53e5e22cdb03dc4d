// A library that ignores every status, as CuPy's reductions do.
template <typename T> __global__ void store(T *out) { *out = 42; }

extern "C" void run(int *out) { store<<<1, 1>>>(out); }
extern "C" int last_error() { return cudaGetLastError(); }
