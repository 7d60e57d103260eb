// Frees a buffer twice, through the functions of a header.

#include "wrapper.h"

int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);

int main(void) {
    void *context;
    unsigned long long buffer;
    cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
    make(&buffer);
    destroy(buffer);
    destroy(buffer);
}
