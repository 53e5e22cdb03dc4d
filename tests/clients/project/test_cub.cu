// CUB's device algorithms, against the standard library's.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <cub/cub.cuh>

#include "expect.h"

constexpr int SIZE = 30000, BINS = 100;

int *managed(int count) {
    int *memory;
    OK(cudaMallocManaged(&memory, count * sizeof(int)));
    return memory;
}

// Each algorithm is called twice: for the size of its scratch memory, and to run.
#define RUN(algorithm, ...)                           \
    do {                                              \
        void *scratch = nullptr;                      \
        size_t bytes;                                 \
        OK(cub::algorithm(scratch, bytes, __VA_ARGS__)); \
        OK(cudaMalloc(&scratch, bytes));              \
        OK(cub::algorithm(scratch, bytes, __VA_ARGS__)); \
        OK(cudaDeviceSynchronize());                  \
        OK(cudaFree(scratch));                        \
    } while (0)

int main() {
    int *keys = managed(SIZE), *indices = managed(SIZE), *out = managed(SIZE), *other = managed(SIZE);
    std::mt19937 random(2);
    for (int i = 0; i < SIZE; i++) keys[i] = random() % BINS, indices[i] = i;
    std::vector<int> expected(SIZE), counts(BINS);
    for (int i = 0; i < SIZE; i++) counts[keys[i]]++;

    RUN(DeviceReduce::Sum, keys, out, SIZE);
    EXPECT(*out == std::accumulate(keys, keys + SIZE, 0));

    RUN(DeviceScan::ExclusiveSum, keys, out, SIZE);
    std::exclusive_scan(keys, keys + SIZE, expected.begin(), 0);
    EXPECT(std::equal(out, out + SIZE, expected.begin()));

    RUN(DeviceHistogram::HistogramEven, keys, out, BINS + 1, 0, BINS, SIZE);
    EXPECT(std::equal(counts.begin(), counts.end(), out));

    int *offsets = managed(3);
    offsets[0] = 0, offsets[1] = 1234, offsets[2] = SIZE;
    RUN(DeviceSegmentedReduce::Sum, keys, out, 2, offsets, offsets + 1);
    EXPECT(out[0] == std::accumulate(keys, keys + 1234, 0) && out[1] == std::accumulate(keys + 1234, keys + SIZE, 0));

    RUN(DeviceRadixSort::SortPairs, keys, out, indices, other, SIZE);
    std::stable_sort(indices, indices + SIZE, [&](int a, int b) { return keys[a] < keys[b]; });
    EXPECT(std::equal(indices, indices + SIZE, other) && std::is_sorted(out, out + SIZE));

    RUN(DeviceRunLengthEncode::Encode, out, keys, other, offsets, SIZE);
    EXPECT(*offsets == BINS && std::equal(counts.begin(), counts.end(), other));
}
