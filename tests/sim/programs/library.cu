// With step.cu, a library that needs separate compilation. It is built for per-thread default streams.
extern __device__ int total;
__device__ int step();

static __global__ void count() { total += step(); }

static __global__ void nest() { count<<<1, 1>>>(); }

extern "C" int launch_from_device() {
    nest<<<1, 1>>>();
    return cudaDeviceSynchronize();
}

extern "C" int count_up() {
    // The legacy stream cannot be captured, so this shows which stream the launch took.
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int result = 0;
    cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal);
    count<<<1, 1>>>();
    cudaStreamEndCapture(cudaStreamPerThread, &graph);
    cudaGraphInstantiate(&executable, graph, 0);
    cudaGraphLaunch(executable, 0);
    cudaGraphLaunch(executable, 0);
    cudaMemcpyFromSymbol(&result, total, 4);
    cudaError_t status = cudaGetLastError();
    return status ? -status : result;
}
