// ptx: -lineinfo
// This kernel is wrong on purpose: it counts on the lanes of the last warp to move in step.

extern "C" __global__ void sum(const float *values, float *total) {
    __shared__ float partial[256];
    int t = threadIdx.x;
    partial[t] = values[t];
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        if (half >= 32) __syncthreads();
        if (t < half) partial[t] += partial[t + half];
    }
    if (t == 0) *total = partial[0];
}
