// saxpy through the driver's C interface, finding the driver in one of three ways:
// linked; with -DOPEN='"name"', by dlopen and dlsym; and with -DRESOLVE too, by cuGetProcAddress.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define FUNCTIONS(X) \
    X(cuInit, , unsigned) \
    X(cuDevicePrimaryCtxRetain, , void **, int) \
    X(cuCtxSetCurrent, , void *) \
    X(cuModuleLoadData, , void **, const void *) \
    X(cuModuleGetFunction, , void **, void *, const char *) \
    X(cuMemAlloc, _v2, uint64_t *, size_t) \
    X(cuMemcpyHtoD, _v2, uint64_t, const void *, size_t) \
    X(cuMemcpyDtoH, _v2, void *, uint64_t, size_t) \
    X(cuLaunchKernel, , void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
      void *, void **, void **)

#ifdef OPEN
#define DECLARE(name, suffix, ...) static int (*name##suffix)(__VA_ARGS__);
#else
#define DECLARE(name, suffix, ...) int name##suffix(__VA_ARGS__);
#endif
FUNCTIONS(DECLARE)

#define CHECK(call) do { int status = call; if (status) { printf("%s gave %d\n", #call, status); return 1; } } while (0)

int main(int argc, char **argv) {
#if defined RESOLVE
    // As cudart does: one symbol, then that function through itself, then all the rest.
    int (*resolve)(const char *, void *, int, uint64_t, int *) = dlsym(dlopen(OPEN, RTLD_NOW), "cuGetProcAddress_v2");
    CHECK(resolve("cuGetProcAddress", &resolve, 12000, 0, NULL));
#define FIND(name, suffix, ...) CHECK(resolve(#name, &name##suffix, 12000, RESOLVE, NULL));
    FUNCTIONS(FIND)
#elif defined OPEN
    void *driver = dlopen(OPEN, RTLD_NOW);
#define FIND(name, suffix, ...) name##suffix = dlsym(driver, #name #suffix);
    FUNCTIONS(FIND)
#endif
    static char ptx[1 << 16];
    if (!fread(ptx, 1, sizeof ptx - 1, fopen("saxpy.ptx", "r"))) return 1;

    void *context, *module, *kernel;
    float a = 2, x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
    int n = 4;
    uint64_t device_x, device_y;
    void *arguments[] = {&a, &device_x, &device_y, &n};
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, ptx));
    CHECK(cuModuleGetFunction(&kernel, module, "saxpy"));
    CHECK(cuMemAlloc_v2(&device_x, sizeof x));
    CHECK(cuMemAlloc_v2(&device_y, sizeof y));
    CHECK(cuMemcpyHtoD_v2(device_x, x, sizeof x));
    CHECK(cuMemcpyHtoD_v2(device_y, y, sizeof y));
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL));
    CHECK(cuMemcpyDtoH_v2(y, device_y, sizeof y));
    printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
    return 0;
}
