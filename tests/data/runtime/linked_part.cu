// ptx: none
__device__ int factor;
__device__ int scaled(int x) { return x * factor; }
