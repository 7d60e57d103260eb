// Thrust, CUB's device-wide algorithms, libcu++ and cooperative groups, against the standard library.
// ptx: none
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda/atomic>
#include <cuda/barrier>
#include <numeric>
#include <vector>

#include "expect.h"

namespace cg = cooperative_groups;
using Numbers = thrust::device_vector<int>;
const int N = 20000;

struct IsOdd {
    __host__ __device__ bool operator()(int x) const { return x & 1; }
};

std::vector<int> fetch(const Numbers &numbers) {
    std::vector<int> found(numbers.size());
    thrust::copy(numbers.begin(), numbers.end(), found.begin());
    return found;
}

// Asks how much room an algorithm needs, and then runs it.
template <class Algorithm> void with_room(Algorithm algorithm) {
    size_t size;
    void *room = nullptr;
    OK(algorithm(room, size));
    OK(cudaMalloc(&room, size));
    OK(algorithm(room, size));
    OK(cudaFree(room));
}

__global__ void sum_and_most(const int *x, int *sum, int *most) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int tile[100];
    cg::thread_block block = cg::this_thread_block();
    if (block.thread_rank() == 0) init(&barrier, block.size());
    block.sync();
    cuda::memcpy_async(block, tile, x + 100 * blockIdx.x, sizeof tile, barrier);
    barrier.arrive_and_wait();
    int own = threadIdx.x < 100 ? tile[99 - threadIdx.x] : 0;
    auto warp = cg::tiled_partition<32>(block);
    int part = cg::reduce(warp, own, cg::plus<int>());
    if (warp.thread_rank() == 0) cuda::atomic_ref<int, cuda::thread_scope_device>(*sum) += part;
    cuda::atomic_ref<int, cuda::thread_scope_device>(*most).fetch_max(own, cuda::memory_order_relaxed);
}

int main() {
    std::vector<int> given(N), expected(N);
    for (unsigned i = 0; i < N; i++) given[i] = i * 2654435761u >> 22;
    Numbers numbers(given.begin(), given.end()), results(N);
    int *in = numbers.data().get(), *out = results.data().get();
    int sum = std::accumulate(given.begin(), given.end(), 0);

    sum_and_most<<<N / 100, 128>>>(in, out, out + 1);
    EXPECT(results[0] == sum && results[1] == *std::max_element(given.begin(), given.end()));

    with_room([&](void *room, size_t &size) { return cub::DeviceReduce::Sum(room, size, in, out + 2, N); });
    EXPECT(results[2] == sum);

    with_room([&](void *room, size_t &size) { return cub::DeviceHistogram::HistogramEven(room, size, in, out, 5, 0, 1024, N); });
    EXPECT(results[1] == std::count_if(given.begin(), given.end(), [](int x) { return x / 256 == 1; }));

    with_room([&](void *room, size_t &size) { return cub::DeviceScan::InclusiveSum(room, size, in, out, N); });
    std::partial_sum(given.begin(), given.end(), expected.begin());
    EXPECT(fetch(results) == expected);

    results.erase(thrust::copy_if(numbers.begin(), numbers.end(), results.begin(), IsOdd()), results.end());
    expected.erase(std::copy_if(given.begin(), given.end(), expected.begin(), IsOdd()), expected.end());
    EXPECT(fetch(results) == expected);

    thrust::sort(numbers.begin(), numbers.end());
    std::sort(given.begin(), given.end());
    EXPECT(fetch(numbers) == given);
    puts("ok");
}
