// The kernels that benches/kernels/main.rs times. Each is written the way a textbook would.
// ptx: -arch=compute_80
#include <cuda_fp16.h>

extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

extern "C" __global__ void naive_product(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n || column >= n) return;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// n is a multiple of the tile.
extern "C" __global__ void tiled_product(const float *a, const float *b, float *c, int n) {
    const int TILE = 16;
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y;
    int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// One element to a thread, and one sum to a block.
extern "C" __global__ void shuffle_sum(const float *x, float *sums, int n) {
    __shared__ float partial[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    float sum = i < n ? x[i] : 0;
    for (int by = 16; by > 0; by /= 2) sum += __shfl_down_sync(0xffffffff, sum, by);
    if (lane == 0) partial[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = lane < blockDim.x / 32 ? partial[lane] : 0;
        for (int by = 16; by > 0; by /= 2) sum += __shfl_down_sync(0xffffffff, sum, by);
        if (lane == 0) sums[blockIdx.x] = sum;
    }
}

// One row to a block of 256 threads.
extern "C" __global__ void softmax(const float *x, float *y, int columns) {
    __shared__ float scratch[256];
    int t = threadIdx.x;
    x += (size_t)blockIdx.x * columns;
    y += (size_t)blockIdx.x * columns;

    float most = -3.4e38f;
    for (int i = t; i < columns; i += blockDim.x) most = fmaxf(most, x[i]);
    scratch[t] = most;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) scratch[t] = fmaxf(scratch[t], scratch[t + half]);
        __syncthreads();
    }
    most = scratch[0];
    __syncthreads();

    float sum = 0;
    for (int i = t; i < columns; i += blockDim.x) sum += y[i] = expf(x[i] - most);
    scratch[t] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (t < half) scratch[t] += scratch[t + half];
        __syncthreads();
    }
    sum = scratch[0];
    for (int i = t; i < columns; i += blockDim.x) y[i] /= sum;
}

extern "C" __global__ void half_scale_relu(const __half *x, const __half *bias, __half *y, float scale, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = __hmax(__hadd_rn(__hmul_rn(x[i], __float2half(scale)), bias[i]), __float2half(0));
}

// Blocks of 256 threads count in shared memory, and add their counts to the total.
extern "C" __global__ void histogram(const unsigned char *bytes, unsigned *bins, int n) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        atomicAdd(&own[bytes[i]], 1);
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

// Neighbouring threads loop anywhere from a few to a few hundred times.
extern "C" __global__ void collatz(unsigned *steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned count = 0;
    for (unsigned x = i + 1; x != 1; count++) {
        if (x % 2 == 0) x /= 2; else x = 3 * x + 1;
    }
    steps[i] = count;
}
