// ptx: none
// A blur that gives a few wrong values, and exits with 1. docs/stepping.md finds out why.
#include <cstdio>

constexpr int WIDTH = 64, COUNT = 4 * WIDTH;

__device__ __forceinline__ float mean(const float *three) {
    return (three[0] + three[1] + three[2]) / 3;
}

// Each block copies its part of `in` to shared memory, with one more element at each end.
__global__ void blur(float *out, const float *in) {
    __shared__ float tile[WIDTH + 2];
    int t = threadIdx.x, i = blockIdx.x * WIDTH + t;
    tile[t + 1] = in[i];
    if (t == 0)
        tile[0] = in[max(i - 1, 0)];
    if (t == WIDTH - 1)
        tile[WIDTH + 1] = in[min(t + 1, COUNT - 1)];
    __syncthreads();
    out[i] = mean(&tile[t]);
}

int main() {
    float *in, *out;
    cudaMallocManaged(&in, COUNT * sizeof(float));
    cudaMallocManaged(&out, COUNT * sizeof(float));
    for (int i = 0; i < COUNT; i++) in[i] = 3 * i;
    blur<<<COUNT / WIDTH, WIDTH>>>(out, in);
    cudaDeviceSynchronize();
    for (int i = 1; i < COUNT - 1; i++) {
        if (out[i] != 3 * i) return printf("out[%d] is %g, and should be %d\n", i, out[i], 3 * i), 1;
    }
}
