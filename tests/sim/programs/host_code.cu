// Each part checks what CUDA documents, and is chosen by the first argument.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) || (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))
#define OK(call) EXPECT((call) == cudaSuccess)

__constant__ int table[4] = {1, 2, 3, 4};
__device__ int counter = 7;
__managed__ int managed = 5;

template <typename T> __global__ void set(T *out, T value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void sum_variables(int *out) { *out = counter++ + table[3] + managed++; }
__global__ void greet() { printf("from the device\n"); }
__global__ void spin() { for (volatile int forever = 1; forever;) {} }
__global__ void reverse(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x]; // the race
}

template <typename T = int> T *allocate(int count = 1) {
    T *address;
    OK(cudaMalloc(&address, count * sizeof(T)));
    return address;
}

template <typename T> T fetch(T *address) {
    T value;
    OK(cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

int summed() {
    int *out = allocate();
    sum_variables<<<1, 1>>>(out);
    return fetch(out);
}

void launches() {
    double *numbers = allocate<double>(64);
    set<<<2, 32>>>(numbers, summed() + 0.5); // whose argument launches another kernel
    EXPECT(fetch(numbers + 63) == 16.5);
    set<<<1, 2048>>>(numbers, 0.0);
    EXPECT(cudaGetLastError() != cudaSuccess && cudaGetLastError() == cudaSuccess);
    EXPECT(cudaLaunchKernel((void *)summed, 1, 1, 0, 0, 0) == cudaErrorInvalidDeviceFunction);
    EXPECT(cudaLaunchKernel((void *)&counter, 1, 1, 0, 0, 0) == cudaErrorInvalidDeviceFunction);

    cudaLaunchConfig_t config = {1, 1};
    OK(cudaLaunchKernelEx(&config, set<double>, numbers, 2.0));
    EXPECT(fetch(numbers) == 2.0);
    cudaKernel_t kernel;
    cudaFunction_t function;
    OK(cudaGetKernel(&kernel, greet));
    OK(cudaGetFuncBySymbol(&function, (void *)greet));
    OK(cudaLaunchKernel((void *)kernel, 1, 1, 0, 0, 0));
    OK(cudaDeviceSynchronize());

    int blocks, threads;
    const char *name;
    cudaFuncAttributes attributes;
    OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, greet));
    OK(cudaFuncGetName(&name, greet));
    OK(cudaFuncSetCacheConfig(reverse, cudaFuncCachePreferShared));
    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    OK(cudaFuncGetAttributes(&attributes, reverse));
    EXPECT(threads == 1024 && !strcmp(name, "_Z5greetv") && attributes.maxDynamicSharedSizeBytes == 60000);
    cudaGetLastError();
    reverse<<<1, 1, 60000>>>((int *)numbers);
    OK(cudaGetLastError());
}

void variables() {
    int value = 100, *address;
    size_t size;
    managed += 10;
    OK(cudaMemcpyToSymbol(table, &value, 4, 12));
    EXPECT(summed() == 7 + 100 + 15 && managed == 16);
    OK(cudaMemcpyFromSymbolAsync(&value, counter, 4, 0, cudaMemcpyDeviceToHost));
    OK(cudaStreamSynchronize(0));
    OK(cudaGetSymbolAddress((void **)&address, counter));
    OK(cudaGetSymbolSize(&size, table));
    EXPECT(value == 8 && fetch(address) == 8 && size == 16);
    OK(cudaMemcpyFromSymbol(&value, managed, 4));
    EXPECT(value == 16);
    EXPECT(cudaMemcpyToSymbol(table, &value, 4, 13) == cudaErrorInvalidValue);
    EXPECT(cudaMemcpyToSymbol(table, &value, 4, 0, cudaMemcpyDeviceToHost) == cudaErrorInvalidMemcpyDirection);
    EXPECT(cudaMemcpyToSymbol("table", &value, 4) == cudaErrorInvalidSymbol);
    EXPECT(cudaGetSymbolSize(&size, (const void *)0) == cudaErrorInvalidSymbol);
}

void graphs() {
    int *out = allocate(), in = 30, back = 0;
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    sum_variables<<<1, 1, 0, stream>>>(out); // which loads the fatbin in the middle of the capture
    OK(cudaStreamEndCapture(stream, &graph));

    cudaGraphNode_t kernel, before, after;
    cudaKernelNodeParams parameters;
    size_t count = 1;
    OK(cudaGraphGetNodes(graph, &kernel, &count));
    OK(cudaGraphKernelNodeGetParams(kernel, &parameters));
    EXPECT(parameters.func == (void *)sum_variables);
    OK(cudaGraphAddMemcpyNodeToSymbol(&before, graph, &kernel, 1, counter, &in, 4, 0, cudaMemcpyHostToDevice));
    OK(cudaGraphAddKernelNode(&kernel, graph, &before, 1, &parameters));
    OK(cudaGraphAddMemcpyNodeFromSymbol(&after, graph, &kernel, 1, &back, table, 4, 0, cudaMemcpyDeviceToHost));
    OK(cudaGraphInstantiate(&executable, graph, 0));
    OK(cudaGraphExecMemcpyNodeSetParamsFromSymbol(executable, after, &back, counter, 4, 0, cudaMemcpyDeviceToHost));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(fetch(out) == 30 + 4 + 6 && back == 31);
}

void reset() {
    EXPECT(summed() == 16 && summed() == 18);
    OK(cudaDeviceReset());
    managed = 0;
    EXPECT(summed() == 7 + 4 && managed == 1);
}

void devices() {
    int value = 50;
    OK(cudaSetDevice(1));
    OK(cudaMemcpyToSymbol(counter, &value, 4));
    EXPECT(summed() == 50 + 4 + 5);
    OK(cudaSetDevice(0));
    EXPECT(summed() == 7 + 4 + 6); // its own counter, and the one managed variable

    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    OK(cudaSetDevice(1));
    greet<<<1, 1, 0, stream>>>();
    EXPECT(cudaGetLastError() == cudaErrorInvalidResourceHandle);
}

void *use_device(void *given) {
    int wanted = (long)given % 2, found, *out;
    OK(cudaSetDevice(wanted));
    out = allocate();
    set<<<1, 1>>>(out, wanted);
    cudaSetDevice(99);
    OK(cudaGetDevice(&found));
    EXPECT(found == wanted && fetch(out) == wanted && cudaGetLastError() == cudaErrorInvalidDevice);
    return 0;
}

void threads() { // which race to make the first call
    pthread_t each[4];
    for (long i = 0; i < 4; i++) pthread_create(&each[i], 0, use_device, (void *)i);
    for (pthread_t thread : each) pthread_join(thread, 0);
    OK(cudaGetLastError());
}

void unloading() {
    size_t before, after, total;
    OK(cudaMemGetInfo(&before, &total));
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(getenv("LIBRARY"), RTLD_NOW);
        EXPECT(library && ((int (*)())dlsym(library, "count_up"))() == 42);
        dlclose(library);
        EXPECT(!dlopen(getenv("LIBRARY"), RTLD_NOW | RTLD_NOLOAD));
    }
    OK(cudaDeviceSynchronize());
    OK(cudaMemGetInfo(&after, &total));
    EXPECT(after == before);
}

void nesting() {
    EXPECT(((int (*)())dlsym(dlopen(getenv("LIBRARY"), RTLD_NOW), "launch_from_device"))() == cudaErrorAssert);
}

void process() {
    int status, count;
    OK(cudaDriverGetVersion(&count)); // which starts the simulator, but not CUDA
    if (!fork()) {
        setenv("CUDA_VISIBLE_DEVICES", "1", 1);
        OK(cudaGetDeviceCount(&count));
        exit(count + summed());
    }
    EXPECT(wait(&status) > 0 && WEXITSTATUS(status) == 1 + 16);
    EXPECT(summed() == 16);
    EXPECT(!strcmp(setlocale(LC_ALL, 0), "C"));
    EXPECT(signal(SIGINT, SIG_DFL) == SIG_DFL && signal(SIGPIPE, SIG_DFL) == SIG_DFL);
    if (!fork()) exit(cudaDeviceSynchronize() == cudaErrorInitializationError ? 9 : 0);
    EXPECT(wait(&status) > 0 && WEXITSTATUS(status) == 9);
    static struct Late { ~Late() { printf("at exit %d\n", summed()); } } late;
}

void race() {
    int *data = allocate(64);
    OK(cudaMemset(data, 0, 256));
    reverse<<<1, 64, 256>>>(data);
    OK(cudaDeviceSynchronize());
}

void unwritten() { fetch(allocate()); }

void hang() {
    spin<<<1, 1>>>();
    printf("running\n");
    fflush(stdout);
    cudaDeviceSynchronize();
}

void abandon() {
    spin<<<1, 1>>>();
    exit(7);
}

int main(int, char **arguments) {
#define PART(name) if (!strcmp(arguments[1], #name)) return name(), 0;
    PART(launches) PART(variables) PART(graphs) PART(reset) PART(devices) PART(threads) PART(unloading) PART(process)
    PART(race) PART(unwritten) PART(hang) PART(abandon) PART(nesting)
    return 2;
}
