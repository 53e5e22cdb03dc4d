// Under NVRTC the toolkit's header leaves out some of what it brings under nvcc.
#pragma once
#include "limits.h"
#include "math.h"
#include_next <cuda_runtime.h>

#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <cuda_device_runtime_api.h>
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
