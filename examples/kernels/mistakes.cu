// ptx: -lineinfo
// Both kernels are wrong on purpose: the manual finds out where.

extern "C" __global__ void embed(float *out, const float *table, const int *tokens, int width) {
    int token = tokens[blockIdx.x];
    out[blockIdx.x * width + threadIdx.x] = table[token * width + threadIdx.x];
}

extern "C" __global__ void bucket(int *out, const float *values, const float *edges, int count) {
    int low = 0, high = count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (edges[middle] < values[threadIdx.x]) low = middle;
        else high = middle;
    }
    out[threadIdx.x] = low;
}
