// Faults whose findings have to be worded well.
// ptx: -lineinfo
// ptx(debug): -G
#include "vendor/tiles.cuh"
#include <cuda_fp16.h>

extern "C" __global__ void two_overruns(float *to) {
    put(to, 100, 1); // first
    put(to, 200, 2); // second
}

extern "C" __global__ void two_bad_masks(float *to) {
    __syncwarp(0xffff); // third
    to[threadIdx.x] = 1;
    __syncwarp(0xff); // fourth
}

extern "C" __global__ void narrow(__half *to, float value) {
    to[threadIdx.x] = __float2half(value); // fifth
}

extern "C" __global__ void subtract(__half2 *to) {
    to[threadIdx.x] = __hsub2(to[threadIdx.x], to[threadIdx.x + 16]);
}
