// The kernels of the driver tests.

#include <cooperative_groups.h>

__device__ unsigned counter = 7;
__device__ unsigned *counter_address = &counter;
__constant__ unsigned factors[4] = {2, 3, 5, 7};
__managed__ unsigned shared_with_host = 11;

extern "C" {

// Appends a decimal digit, so that the result spells the order of the launches.
__global__ void append(unsigned *number, unsigned digit) { *number = *number * 10 + digit; }

__global__ void store_at(unsigned *data, long long index) { data[index] = 1; }

__global__ void mixed(unsigned char a, double *out, short b, double c) { *out = a + b + c; }

__global__ void use_variables() {
    *counter_address *= factors[2];
    shared_with_host += 1;
}

__global__ void count_threads(unsigned *count) { atomicAdd(count, 1); }

__global__ void __launch_bounds__(64) bounded() {}

__global__ void last_shared_word(unsigned *out, unsigned words) {
    extern __shared__ unsigned dynamic[];
    if (threadIdx.x == 1) dynamic[words - 1] = 42;
    __syncthreads();
    if (threadIdx.x == 0) *out = dynamic[words - 1];
}

__global__ void static_shared(unsigned *data) {
    __shared__ unsigned tile[10240];
    tile[data[0]] = data[1];
    __syncthreads();
    data[2] = tile[data[3]];
}

// Each block reads what the next one wrote before the grid's barrier.
__global__ void rotate_blocks(unsigned *written, unsigned *read) {
    written[blockIdx.x] = 100 + blockIdx.x;
    cooperative_groups::this_grid().sync();
    read[blockIdx.x] = written[(blockIdx.x + 1) % gridDim.x];
}

__global__ void greet(unsigned number) { printf("device %u\n", number); }

__global__ void fail_assertion(unsigned zero) { assert(zero != 0); }

__global__ void trap() { __trap(); }
}
