// With linked_part.cu, a program whose device code is compiled separately.
// ptx: none
#include "expect.h"

extern __device__ int factor;
extern __device__ int scaled(int);
__managed__ int result = 6;
__global__ void apply() { result = scaled(result); }

int main() {
    int seven = 7;
    OK(cudaMemcpyToSymbol(factor, &seven, sizeof seven));
    apply<<<1, 1>>>();
    OK(cudaDeviceSynchronize());
    EXPECT(result == 42);
    puts("ok");
}
