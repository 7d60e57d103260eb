// Stands in for NVIDIA's runtime, and for a file that links it. Its `run` gives the number of devices,
// or else the error negated. Like the real one, it needs a private table of the driver's.
#include <dlfcn.h>
#include <stdio.h>

#ifndef USER
static int needs_table(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *table;
    char id[16] = {0};
    ((int (*)(void **, char *))dlsym(driver, "cuGetExportTable"))(&table, id);
    return 35;
}

// As nvcc leaves them, these are hidden unless this is the shared library.
int __cudaRegisterFatBinaryEnd(void) { return needs_table(); }
int cudaGetDeviceCount(int *count) { return *count = 0, needs_table() + needs_table() - 35; }
// This one is too short for a jump to anywhere.
int cudaGetLastError(void);
__asm__(".globl cudaGetLastError; .type cudaGetLastError, @function;"
        "cudaGetLastError: mov $35, %eax; ret; .size cudaGetLastError, 6");
#endif

#ifndef LIBRARY
int cudaGetDeviceCount(int *), cudaGetLastError(void);
static int found;

__attribute__((constructor)) static void ask(void) {
    int error = cudaGetDeviceCount(&found);
    found = cudaGetLastError() ? -error : found;
}

__attribute__((visibility("default"))) int run(void) { return found; }
int main(void) { return printf("%d", run()), 0; }
#endif
