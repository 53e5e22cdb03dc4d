/* Before the driver's headers, this makes them declare every form of each function, under its exported name. */
#define __CUDA_API_VERSION_INTERNAL
