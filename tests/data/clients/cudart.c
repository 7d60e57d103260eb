// saxpy through the CUDA runtime, with no need for nvcc. It reads the kernel from saxpy.ptx.

#include <cuda_runtime_api.h>
#include <stdio.h>

#define CHECK(call) do { cudaError_t status = call; if (status) { printf("%s gave %d\n", #call, status); return 1; } } while (0)

int main(void) {
    float a = 2, x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
    int n = 4;
    void *device_x, *device_y, *arguments[] = {&a, &device_x, &device_y, &n};
    cudaLibrary_t library;
    cudaKernel_t kernel;
    CHECK(cudaMalloc(&device_x, sizeof x));
    CHECK(cudaMalloc(&device_y, sizeof y));
    CHECK(cudaMemcpy(device_x, x, sizeof x, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(device_y, y, sizeof y, cudaMemcpyHostToDevice));
    CHECK(cudaLibraryLoadFromFile(&library, "saxpy.ptx", NULL, NULL, 0, NULL, NULL, 0));
    CHECK(cudaLibraryGetKernel(&kernel, library, "saxpy"));
    CHECK(cudaLaunchKernel(kernel, (dim3){1, 1, 1}, (dim3){32, 1, 1}, arguments, 0, NULL));
    CHECK(cudaMemcpy(y, device_y, sizeof y, cudaMemcpyDeviceToHost));
    printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
    return 0;
}
