__device__ int total = 36;
__constant__ int size = 3;
__device__ int step() { return size; }
