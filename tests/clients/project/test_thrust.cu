// Thrust's device algorithms, against the standard library's.
#include <algorithm>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/extrema.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include "expect.h"

struct IsOdd { __host__ __device__ bool operator()(int x) const { return x & 1; } };
struct Triple { __host__ __device__ int operator()(int x) const { return 3 * x; } };
struct ByLastDigit { __host__ __device__ bool operator()(int a, int b) const { return a % 10 < b % 10; } };

bool same(const thrust::device_vector<int> &device, const std::vector<int> &host) {
    std::vector<int> copy(device.size());
    thrust::copy(device.begin(), device.end(), copy.begin());
    return copy == host;
}

int main() {
    std::vector<int> host(30000);
    std::mt19937 random(1);
    for (int &each : host) each = random() % 10000;
    thrust::device_vector<int> device(host.begin(), host.end());

    thrust::transform(device.begin(), device.end(), device.begin(), Triple());
    std::transform(host.begin(), host.end(), host.begin(), Triple());
    EXPECT(thrust::reduce(device.begin(), device.end()) == std::accumulate(host.begin(), host.end(), 0));
    EXPECT(*thrust::max_element(device.begin(), device.end()) == *std::max_element(host.begin(), host.end()));

    thrust::stable_sort(device.begin(), device.end(), ByLastDigit());
    std::stable_sort(host.begin(), host.end(), ByLastDigit());
    EXPECT(same(device, host));

    thrust::sort(device.begin(), device.end());
    std::sort(host.begin(), host.end());
    EXPECT(same(device, host));

    // In place, a block's stores are not ordered after its neighbour's loads, and the race check says so.
    const thrust::device_vector<int> sorted = device;
    device.erase(thrust::unique_copy(sorted.begin(), sorted.end(), device.begin()), device.end());
    host.erase(std::unique(host.begin(), host.end()), host.end());
    EXPECT(same(device, host));

    thrust::device_vector<int> odd(device.size());
    odd.erase(thrust::copy_if(device.begin(), device.end(), odd.begin(), IsOdd()), odd.end());
    host.erase(std::remove_if(host.begin(), host.end(), std::not_fn(IsOdd())), host.end());
    thrust::inclusive_scan(odd.begin(), odd.end(), odd.begin());
    std::partial_sum(host.begin(), host.end(), host.begin());
    EXPECT(same(odd, host));
}
