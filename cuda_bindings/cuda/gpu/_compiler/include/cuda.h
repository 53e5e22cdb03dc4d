// The toolkit's header, for types such as CUtensorMap, in the form that libraries.py gives to NVRTC.
#pragma once
#include "cuda_runtime.h"
#include "stdint.h"
#include <tenon_toolkit_cuda.h>

// Other headers use it for pointers to functions.
#undef CUDAAPI
#define CUDAAPI
