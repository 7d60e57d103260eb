// Kernels whose logs, pointer uses and data flow the tests know in advance.
// ptx: -lineinfo
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void
#define I (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL scale(float *out, const float *in, float factor) { out[I] = in[I] * factor; }

KERNEL descend(float *weights, const float *gradient, float rate) {
    weights[I] = fmaf(gradient[I], rate, weights[I]);
}

KERNEL by_parity(float *out, const float *in, float factor) {
    float value = factor;
    if (I & 1) value = *(volatile const float *)&in[I];
    out[I] = sqrtf(value);
}

KERNEL total(float *out, const float *in, int count) {
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < count; i++) sum += in[i];
    *out = sum;
}

KERNEL tally(int *out, const int *in, int) { atomicAdd(out, in[I]); }

KERNEL copy4(float4 *out, const float4 *in, int) { out[I] = in[I]; }

KERNEL widen(float *out, const __half *in, int) { out[I] = __half2float(in[I]); }

KERNEL widen_brain(float *out, const __nv_bfloat16 *in, int) { out[I] = __bfloat162float(in[I]); }

KERNEL reverse(float *out, const float *in, int count) {
    __shared__ float tile[32];
    tile[I] = in[I];
    __syncthreads();
    out[I] = tile[count - 1 - I];
}

__device__ __noinline__ float root(float value) { return sqrtf(value); }

KERNEL through_call(float *out, const float *in, int) { out[I] = root(in[I]); }

KERNEL plane(int *out, const int *, int) { out[threadIdx.y * blockDim.x + threadIdx.x] = threadIdx.y; }

KERNEL then_overrun(volatile float *out, const float *, int far) {
    out[0] = 7;
    printf("about to overrun\n");
    out[far] = 8;
}

KERNEL then_hang(volatile int *out, volatile const int *in, int) {
    out[0] = 7;
    while (in[0] == 0) {}
}

KERNEL talk(float *, const float *in, int) {
    printf("thread %d ", I);
    printf("has %.1f\n", in[I]);
}

KERNEL gather(double *out, const double *in, const int *indices) { out[I] = in[indices[I]]; }

KERNEL either(float *a, float *b, const float *unused, int first) { (first ? a : b)[I] = sqrtf(I); }

KERNEL publish(const float **table, const float *in) { table[I] = in; }

KERNEL zero(float *out) { out[I] = 0; }

KERNEL bytes_at(unsigned char *out, size_t start) { out[start] = I; }

struct Mixed { float weight; int count; };

KERNEL mixed(Mixed *items) {
    items[I].weight *= 2;
    items[I].count += 1;
}

struct Pair { int count; const float *in; float *out; };

KERNEL in_struct(int, Pair pair) { pair.out[I] = pair.in[I] + pair.count; }

KERNEL copy_words(int *out, const int *in, int) { out[I] = in[I]; }
