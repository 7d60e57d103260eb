// Kernels for shadow runs and replays. The first three each have a bug, unless FIXED is defined.
// ptx: -lineinfo
// ptx(fixed): -lineinfo -DFIXED
#ifdef FIXED
#define IF_FIXED(...) __VA_ARGS__
#else
#define IF_FIXED(...)
#endif
#define I (blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void overrun(float *out, const float *in, int n) {
    IF_FIXED(if (I >= n) return;)
    out[I] = 2.0f * in[I % n]; // bounds
}

extern "C" __global__ void race(float *out, const float *in, int n) {
    __shared__ float tile[128];
    tile[threadIdx.x] = 0.0f; __syncthreads();
    tile[threadIdx.x] = in[I % n];
    IF_FIXED(__syncthreads();)
    if (I < n) out[I] = tile[127 - threadIdx.x]; // races
}

extern "C" __global__ void normalize(float *out, const float *in, int n) {
    if (I >= n) return;
    float length = fabsf(in[I]) IF_FIXED(+ 1.0f);
    out[I] = in[I] / length; // nan
}

extern "C" __global__ void scale(float *out, const float *in, int n) {
    if (I < n) out[I] = 3.0f * in[I];
}

// Each block adds one to the row that the table gives it, and notes where that row was.
extern "C" __global__ void rows(float **table, float **seen) {
    table[blockIdx.x][threadIdx.x] += 1.0f;
    if (threadIdx.x == 0) seen[blockIdx.x] = table[blockIdx.x] + 1;
}

// Each block doubles 4 KiB, `stride` floats from those of the block before.
extern "C" __global__ void sparse(float *data, long long stride) {
    for (int i = threadIdx.x; i < 1024; i += blockDim.x) data[blockIdx.x * stride + i] *= 2.0f;
}

__constant__ float weights[4];
__device__ int calls = 40;

extern "C" __global__ void variables(float *out, const float *in, int n) {
    if (I < n) out[I] = weights[I % 4] * in[I];
    if (I == 0) printf("call %d\n", ++calls);
}

// No two runs agree on the time.
extern "C" __global__ void stamp(unsigned long long *out) {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    out[0] = 1;
    out[3] = now + 1;
}

extern "C" __global__ void await_flag(volatile int *flag) {
    while (*flag == 0) {}
}

extern "C" __global__ void sample(float *out, cudaTextureObject_t texture, int n) {
    if (n > 0) out[I] = tex1Dfetch<float>(texture, I);
}

extern "C" __global__ void accumulate(float *out, const float *in, int n) {
    if (I < n) out[I] += in[I]; // uninit
}

#include <cooperative_groups.h>

// Each block takes what the next one stored.
extern "C" __global__ void rotate(float *out, float *in, int n) {
    in[I] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    out[I] = in[(I + blockDim.x) % n];
}
