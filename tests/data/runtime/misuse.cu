// Mistakes, each of which gets the error that the runtime's manual gives it. With an argument, it also makes
// those that only the CPU backend is sure to refuse.
// ptx: none
#include "expect.h"

__device__ int pair[2];
__global__ void store(int *x) { *x = 1; }

// It was made before the runtime's first use, so it ends after the runtime does.
struct Late {
    int *x;
    ~Late() {
        GIVES(cudaErrorCudartUnloading, cudaFree(x));
        store<<<1, 1>>>(x);
        GIVES(cudaErrorCudartUnloading, cudaGetLastError());
        puts("ok");
    }
} late;

int main(int argc, char **) {
    int host[4] = {}, *x, *none;
    OK(cudaMalloc(&late.x, 16));
    x = late.x;
    FAILS(cudaErrorInvalidValue, cudaMalloc((void **)nullptr, 4));
    FAILS(cudaErrorMemoryAllocation, cudaMalloc(&none, 1ull << 50));
    FAILS(cudaErrorInvalidValue, cudaFree(host));
    FAILS(cudaErrorInvalidValue, cudaMemcpy(x, nullptr, 16, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidMemcpyDirection, cudaMemcpy(x, host, 16, (cudaMemcpyKind)7));
    FAILS(cudaErrorInvalidPitchValue, cudaMemcpy2D(x, 4, host, 8, 8, 2, cudaMemcpyHostToDevice));
    FAILS(cudaErrorInvalidSymbol, cudaMemcpyToSymbol("pair", host, 8));
    FAILS(cudaErrorInvalidValue, cudaMemcpyToSymbol(pair, host, 8, 4));
    FAILS(cudaErrorInvalidDevice, cudaSetDevice(99));
    FAILS(cudaErrorInvalidValue, cudaGetDeviceProperties(nullptr, 0));
    FAILS(cudaErrorInvalidValue, cudaMallocManaged(&none, 0));
    FAILS(cudaErrorInvalidDevice, cudaDeviceEnablePeerAccess(0, 0));
    int firsts[100] = {};
    FAILS(cudaErrorInvalidValue, cudaSetValidDevices(firsts, 100));
    cudaChannelFormatDesc three = {8, 8, 8, 0, cudaChannelFormatKindUnsigned};
    cudaArray_t array;
    FAILS(cudaErrorInvalidChannelDescriptor, cudaMallocArray(&array, &three, 4));
    if (argc > 1) {
        FAILS(cudaErrorInvalidValue, cudaMemcpy(host, x, 16, cudaMemcpyHostToDevice));
        FAILS(cudaErrorInvalidValue, cudaMemcpy(host, x, 16, cudaMemcpyHostToHost));
        FAILS(cudaErrorInvalidDeviceFunction, cudaLaunchKernel((void *)puts, 1, 1, nullptr));
        cudaChannelFormatDesc video = {8, 8, 8, 0, cudaChannelFormatKindNV12};
        FAILS(cudaErrorNotSupported, cudaMallocArray(&array, &video, 4, 4));
    }

    store<<<1, 2000>>>(x);
    GIVES(cudaErrorInvalidConfiguration, cudaGetLastError());
    store<<<0, 1>>>(x);
    GIVES(cudaErrorInvalidConfiguration, cudaGetLastError());

    store<<<1, 1>>>(nullptr);
    GIVES(cudaErrorIllegalAddress, cudaDeviceSynchronize());
    GIVES(cudaErrorIllegalAddress, cudaMalloc(&x, 4));
    GIVES(cudaErrorIllegalAddress, cudaFree(nullptr));
}
