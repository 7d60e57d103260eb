// A first CUDA program, with the usual mistake: the last block has more threads than elements.
// docs/nvcc.md builds it and finds that.
// ptx: none
#include <cstdio>
#include <vector>

__global__ void twice(float *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) x[i] *= 2;
}

int main() {
    const int n = 1000;
    std::vector<float> values(n, 1.5f);
    float *x;
    cudaMalloc(&x, n * sizeof(float));
    cudaMemcpy(x, values.data(), n * sizeof(float), cudaMemcpyHostToDevice);
    twice<<<(n + 255) / 256, 256>>>(x, n);
    cudaMemcpy(values.data(), x, n * sizeof(float), cudaMemcpyDeviceToHost);
    cudaFree(x);
    std::printf("%g, and %s\n", values[0], cudaGetErrorString(cudaGetLastError()));
}
