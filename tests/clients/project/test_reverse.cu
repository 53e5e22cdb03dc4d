#include "expect.h"

__global__ void reverse(int *data, bool wait);

int main(int count, char **) {
    int *data;
    OK(cudaMallocManaged(&data, 128 * sizeof(int)));
    for (int i = 0; i < 128; i++) data[i] = i;
    reverse<<<1, 128>>>(data, count == 1);
    OK(cudaGetLastError());
    OK(cudaDeviceSynchronize());
    for (int i = 0; i < 128; i++) EXPECT(data[i] == 127 - i);
}
