// What our runtime answers where NVIDIA's manual is silent, or says two things. docs/cudart.md lists these.
// ptx: none
#include "expect.h"

__global__ void store(int *x) { *x = 1; }

int main() {
    int host[4] = {}, *x, *none = host;
    OK(cudaMalloc(&x, 16));

    OK(cudaMalloc(&none, 0));
    EXPECT(!none);
    // The pitch of a single row is not used.
    GIVES(cudaSuccess, cudaMemcpy2D(x, 0, host, 0, 16, 1, cudaMemcpyHostToDevice));

    store<<<1, 1, 1 << 20>>>(x);
    GIVES(cudaErrorInvalidValue, cudaGetLastError());

    cudaResourceDesc resource = {cudaResourceTypeLinear};
    resource.res.linear = {x, cudaCreateChannelDesc<int>(), 16};
    cudaTextureDesc sampling = {};
    sampling.readMode = cudaReadModeNormalizedFloat;
    cudaTextureObject_t texture;
    FAILS(cudaErrorInvalidNormSetting, cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));

    // Work that is not ready is no error to remember.
    static volatile bool is_open;
    OK(cudaLaunchHostFunc(0, [](void *) { while (!is_open); }, nullptr));
    cudaError_t asked = cudaStreamQuery(0), last = cudaGetLastError();
    is_open = true;
    GIVES(cudaErrorNotReady, asked);
    GIVES(cudaSuccess, last);

    // A fault stays the last error, until the device is reset.
    store<<<1, 1>>>(nullptr);
    GIVES(cudaErrorIllegalAddress, cudaDeviceSynchronize());
    GIVES(cudaErrorIllegalAddress, cudaGetLastError());
    GIVES(cudaErrorIllegalAddress, cudaGetLastError());
    OK(cudaDeviceReset());
    GIVES(cudaSuccess, cudaGetLastError());
    GIVES(cudaSuccess, cudaMalloc(&x, 16));
    puts("ok");
}
