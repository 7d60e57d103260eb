// How the programs here check themselves. Each prints "ok" at its end, and runs on a GPU too.
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define GIVES(expected, call) do { \
    cudaError_t status = (call); \
    if (status != (expected)) printf("%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorName(status)), exit(1); \
} while (0)
#define OK(call) GIVES(cudaSuccess, call)
// The error is also the last one, until that is taken.
#define FAILS(expected, call) do { \
    GIVES(expected, call); \
    GIVES(expected, cudaPeekAtLastError()); \
    GIVES(expected, cudaGetLastError()); \
    OK(cudaGetLastError()); \
} while (0)
