// ptx: -lineinfo
#include <cuda_fp16.h>

extern "C" __global__ void product(const float *a, const float *b, float *c, int n) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

extern "C" __global__ void add_to(const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += x[i];
}

extern "C" __global__ void invert_bytes(unsigned char *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = ~y[i];
}

extern "C" __global__ void invert_pixels(uchar3 *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = make_uchar3(~y[i].x, ~y[i].y, ~y[i].z);
}

extern "C" __global__ void blur_bytes(const unsigned char *x, unsigned char *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
    y[i] = (x[max(i - 1, 0)] + x[i] + x[min(i + 1, last)]) / 3;
}

extern "C" __global__ void transpose_bytes(const unsigned char *x, unsigned char *y) {
    int row = blockIdx.x, column = threadIdx.x;
    y[column * gridDim.x + row] = x[row * blockDim.x + column];
}

extern "C" __global__ void square_halves(__half *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = __hmul(y[i], y[i]);
}

extern "C" __global__ void compare_bytes(const unsigned char *x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
    if (x[max(i - 1, 0)] + x[min(i + 1, last)] != 2 * x[i]) __trap();
}
