// Correct kernels, for programs whose fault is on the host.
// ptx: -lineinfo
// ptx(bare):
#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

extern "C" __global__ void fill(float *to, float value, int first, int count) {
    if (I < count) to[first + I] = value;
}

extern "C" __global__ void divide(float *to, const float *above, const float *below, int count) {
    if (I < count) to[I] = above[I] / below[I];
}

extern "C" __global__ void tally(float *total, int count) {
    if (I < count) atomicAdd(total, 1.0f);
}

struct View {
    int count;
    float *data;
};

extern "C" __global__ void clear(View view) {
    if (I < view.count) view.data[I] = 0;
}
