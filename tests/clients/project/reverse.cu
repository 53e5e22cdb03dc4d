__device__ unsigned mirror(unsigned index);

__global__ void reverse(int *data, bool wait) {
    __shared__ int staged[128];
    staged[threadIdx.x] = data[threadIdx.x];
    if (wait) __syncthreads();
    data[threadIdx.x] = staged[mirror(threadIdx.x)]; // the race
}
