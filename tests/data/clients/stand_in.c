// A small driver that writes down every call that reaches it, in the file `stand-in.log`.
// Its memory is the host's. It computes `saxpy` itself, and a kernel named `faulty` faults.

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_PTX = 218, NEWER_PTX = 222, FAULT = 700 };
enum { MEMORY = 1 << 20 };

static void *current;
static int context, initialized, sticky, capturing;
static size_t used;

static void note(const char *format, ...) {
#ifndef QUIET
    FILE *log = fopen("stand-in.log", "a");
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    fclose(log);
#endif
}

// Questions are not written down.
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return initialized ? 0 : NOT_INITIALIZED; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Stand-in"); return 0; }
int cuCtxGetCurrent(void **out) { *out = current; return 0; }
int cuCtxSetCurrent(void *in) { current = in; return 0; }
int cuCtxGetDevice(int *device) { *device = 0; return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { *free = MEMORY - used; *total = MEMORY; return 0; }
int cuStreamIsCapturing(void *stream, int *status) { *status = capturing; return 0; }
int cuGetErrorString(int status, const char **text) { *text = "an error"; return 0; }
int cuFuncGetName(const char **name, void *kernel) { *name = kernel; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    static const int values[128] = {
        [1] = 1024, [2] = 1024, [3] = 1024, [4] = 64, [5] = 0x7fffffff, [6] = 65535, [7] = 65535,
        [75] = 7, [76] = 5, [97] = 65536,
    };
    *value = attribute < 128 ? values[attribute] : 0;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute, void *kernel) {
    *value = attribute == 0 ? 512 : attribute == 4 ? 128 : attribute == 8 ? 49152 : 0;
    return 0;
}

int cuFuncGetParamInfo(void *kernel, size_t index, size_t *offset, size_t *size) {
    static const size_t offsets[] = {0, 8, 16, 24}, sizes[] = {4, 8, 8, 4};
    if (index >= 4) return INVALID_VALUE;
    *offset = offsets[index];
    *size = sizes[index];
    return 0;
}

int cuInit(unsigned flags) { note("cuInit %u", flags); initialized = 1; return getenv("STAND_IN_HAS_NO_DEVICE") ? NO_DEVICE : 0; }
int cuDevicePrimaryCtxRetain(void **out, int device) { note("cuDevicePrimaryCtxRetain %d", device); *out = &context; return 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { note("cuDevicePrimaryCtxRelease %d", device); return 0; }
int cuCtxSynchronize(void) { note("cuCtxSynchronize"); return sticky; }
int cuStreamSynchronize(void *stream) { note("cuStreamSynchronize"); return sticky; }
int cuStreamCreate(void **out, unsigned flags) { note("cuStreamCreate %u", flags); *out = malloc(1); return 0; }
int cuStreamDestroy_v2(void *stream) { note("cuStreamDestroy"); return 0; }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { note("cuStreamWaitEvent"); return 0; }
int cuStreamBeginCapture_v2(void *stream, int mode) { note("cuStreamBeginCapture %d", mode); capturing = 1; return 0; }
int cuStreamEndCapture(void *stream, void **graph) { note("cuStreamEndCapture"); capturing = 0; *graph = malloc(1); return 0; }
int cuEventCreate(void **out, unsigned flags) { note("cuEventCreate %u", flags); *out = malloc(1); return 0; }
int cuEventRecord(void *event, void *stream) { note("cuEventRecord"); return 0; }
int cuEventSynchronize(void *event) { note("cuEventSynchronize"); return sticky; }
int cuEventDestroy_v2(void *event) { note("cuEventDestroy"); return 0; }
int cuModuleUnload(void *module) { note("cuModuleUnload"); return 0; }
int cuMemFree_v2(uint64_t address) { note("cuMemFree"); return 0; }

int cuMemAlloc_v2(uint64_t *out, size_t bytes) {
    static char memory[MEMORY];
    note("cuMemAlloc %zu", bytes);
    if (bytes > MEMORY - used) return OUT_OF_MEMORY;
    *out = (uint64_t)(memory + used);
    used += bytes;
    return 0;
}

static int copy(const char *name, void *to, const void *from, size_t bytes) {
    note("%s %zu", name, bytes);
    memcpy(to, from, bytes);
    return sticky;
}

int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { return copy("cuMemcpyHtoD", to, from, bytes); }
int cuMemcpyHtoD_v2_ptds(void *to, const void *from, size_t bytes) { return copy("cuMemcpyHtoD_ptds", to, from, bytes); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) { return copy("cuMemcpyDtoH", to, from, bytes); }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream) { return copy("cuMemcpyHtoDAsync", to, from, bytes); }
int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t bytes, void *stream) { return copy("cuMemcpyDtoHAsync", to, from, bytes); }

static int load(void **out, const char *image) {
    *out = malloc(1);
    if (getenv("STAND_IN_IS_FULL")) return OUT_OF_MEMORY;
    return strstr(image, ".version 9") ? NEWER_PTX : strstr(image, "nonsense") ? INVALID_PTX : 0;
}

int cuModuleLoadData(void **out, const char *image) { note("cuModuleLoadData"); return load(out, image); }

int cuModuleLoadDataEx(void **out, const char *image, unsigned count, int *options, void **values) {
    int status = load(out, image);
    for (unsigned i = 0; status && i < count; i++)
        if (options[i] == 5) strcpy(values[i], "ptxas: the stand-in refuses");
    return status;
}

// A kernel's handle is its name.
int cuModuleGetFunction(void **out, void *module, const char *name) {
    note("cuModuleGetFunction %s", name);
    *out = strdup(name);
    return 0;
}

int cuLaunchKernel(const char *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, void **arguments, void **extra) {
    note("cuLaunchKernel %s %u %u %u %u %u %u %u", kernel, gx, gy, gz, bx, by, bz, shared);
    if (!gx || bx * by * bz > 512 || shared > 49152) return INVALID_VALUE;
    if (!strcmp(kernel, "faulty")) sticky = FAULT;
    if (!strcmp(kernel, "saxpy") && !capturing)
        for (int i = 0; i < *(int *)arguments[3]; i++)
            (*(float **)arguments[2])[i] += *(float *)arguments[0] * (*(float **)arguments[1])[i];
    return 0;
}

// Something that no table knows yet.
int cuFromTheFuture(int value) { return value + 1; }

int cuGetExportTable(const void **table, const void *id) {
    static const char *const private_table = "the private table";
    *table = private_table;
    return 0;
}

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *found) {
#define OFFER(base, function) if (!strcmp(name, #base)) *out = function
#define OFFER_PLAIN(base) OFFER(base, base)
#define OFFER_V2(base) OFFER(base, base##_v2)
    *out = NULL;
    OFFER_PLAIN(cuInit); OFFER_PLAIN(cuDriverGetVersion); OFFER_PLAIN(cuDeviceGet);
    OFFER_PLAIN(cuDevicePrimaryCtxRetain); OFFER_PLAIN(cuCtxSetCurrent); OFFER_PLAIN(cuModuleLoadData);
    OFFER_PLAIN(cuModuleGetFunction); OFFER_PLAIN(cuLaunchKernel); OFFER_PLAIN(cuFromTheFuture);
    OFFER_V2(cuGetProcAddress); OFFER_V2(cuMemAlloc); OFFER_V2(cuMemFree); OFFER_V2(cuMemcpyDtoH);
    OFFER(cuMemcpyHtoD, flags == 2 ? cuMemcpyHtoD_v2_ptds : cuMemcpyHtoD_v2);
    if (found) *found = !*out;
    return 0;
}
