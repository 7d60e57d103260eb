// How the programs here check themselves. Each prints "ok" at its end, and runs on a GPU too.
#include <stdio.h>
#include <stdlib.h>

inline bool gives(cudaError_t expected, cudaError_t status, const char *file, int line) {
    if (status != expected) printf("%s:%d: %s\n", file, line, cudaGetErrorName(status)), fflush(stdout);
    return status == expected;
}

#define EXPECT(condition) ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
// A wrong status is printed and the program goes on, so that one run on a GPU shows every difference.
#define GIVES(expected, call) ((void)gives(expected, call, __FILE__, __LINE__))
#define OK(call) (gives(cudaSuccess, call, __FILE__, __LINE__) ? (void)0 : exit(1))
// The error is also the last one, until that is taken.
#define FAILS(expected, call) do { \
    GIVES(expected, call); \
    GIVES(expected, cudaPeekAtLastError()); \
    GIVES(expected, cudaGetLastError()); \
    OK(cudaGetLastError()); \
} while (0)
