__device__ unsigned mirror(unsigned index) { return blockDim.x - 1 - index; }
