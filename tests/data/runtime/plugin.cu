// A library with a kernel and a variable of its own, for opens.c.
// ptx: none
static __device__ int calls;
static __global__ void count() { calls += STEP; }

extern "C" int run() {
    int found = -1;
    count<<<1, 1>>>();
    cudaMemcpyFromSymbol(&found, calls, sizeof found);
    return found;
}
