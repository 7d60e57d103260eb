// ptx: -lineinfo
extern "C" __global__ void center(float *centered, const float *input, float mean) {
    centered[threadIdx.x] = input[threadIdx.x] - mean;
}

// One thread for each row of `weights`. This is the kernel with the bug.
extern "C" __global__ void linear(float *hidden, const float *weights, const float *centered,
                                  int rows, int columns) {
    int row = threadIdx.x;
    float sum = 0;
    for (int k = 0; k < columns; k++)
        sum += weights[row * rows + k] * centered[k];
    hidden[row] = sum;
}

extern "C" __global__ void relu(float *output, const float *hidden) {
    output[threadIdx.x] = fmaxf(hidden[threadIdx.x], 0);
}
