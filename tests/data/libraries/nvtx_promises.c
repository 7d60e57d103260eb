// Asserts what NVTX's headers promise of a tool. `nvtx_promises CASE` makes one group of calls.
#include <assert.h>
#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <nvtx3/nvToolsExtCudaRt.h>
#include <nvtx3/nvToolsExtMemCudaRt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <string.h>

#define EVENT(type, ...) &(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_##type, .message = {__VA_ARGS__}}
#define BATCH(type, ...) &(type){NVTX_EXT_COMPATID_MEM, sizeof(type), __VA_ARGS__}
#define RANGE(start, size) sizeof(nvtxMemVirtualRangeDesc_t), &(nvtxMemVirtualRangeDesc_t){size, start}
#define POOL NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR

static char *arena;
static cudaStream_t streams[4];
static nvtxRangeId_t handed;

// It has no context, and a stack of ranges of its own.
static void *other_thread(void *unused) {
    assert(nvtxRangePop() < 0 && nvtxRangePushA("on another thread") == 0 && nvtxRangePop() == 0);
    nvtxRangeEnd(handed);
    nvtxNameCuStreamA(streams[0], "s0"), nvtxNameCuStreamW(streams[1], L"s1");
    nvtxNameCudaStreamA(streams[2], "s2"), nvtxNameCudaStreamW(streams[3], L"s3");
    return unused;
}

static void ranges(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateW(L"δ");
    assert(domain && domain == nvtxDomainCreateA("δ"));
    nvtxMarkEx(EVENT(ASCII, "mark 1")), nvtxMarkW(L"mark 2 🚀");
    nvtxDomainMarkEx(domain, EVENT(REGISTERED, .registered = nvtxDomainRegisterStringW(domain, L"mark 3")));
    char name[512] = "<";
    for (int i = 0; i < 250; i++) strcat(name, "é");
    nvtxMarkA(name);

    nvtxRangeId_t one = nvtxRangeStartEx(EVENT(UNICODE, .unicode = L"one")), two = nvtxDomainRangeStartEx(domain, EVENT(ASCII, "two"));
    nvtxRangeId_t three = nvtxRangeStartPayload(domain, 0, 0);
    assert(one && two && three && one != two && two != three && one != three);
    nvtxRangeEndPayload(0, one, 0, 0), nvtxDomainRangeEnd(domain, two), nvtxRangeEnd(three), nvtxRangeEnd(0);

    assert(nvtxDomainIsEnabled(domain));
    assert(nvtxRangePushEx(EVENT(ASCII, "outer")) == 0 && nvtxDomainRangePushEx(0, EVENT(ASCII, "inner")) == 1);
    assert(nvtxRangePushPayload(domain, 0, 0) == 0 && nvtxDomainRangePop(domain) == 0 && nvtxDomainRangePop(domain) < 0);
    cudaEvent_t events[4];
    for (int i = 0; i < 4; i++) cudaStreamCreate(streams + i), cudaEventCreate(events + i);
    pthread_t thread;
    handed = nvtxRangeStartW(L"handed");
    pthread_create(&thread, 0, other_thread, 0), pthread_join(thread, 0);
    assert(nvtxRangePopPayload(0, 0, 0) == 1 && nvtxRangePop() == 0);

    nvtxNameCuEventA(events[0], "e0"), nvtxNameCuEventW(events[1], L"e1");
    nvtxNameCudaEventA(events[2], "e2"), nvtxNameCudaEventW(events[3], L"e3");
    for (int i = 0; i < 4; i++) cudaEventRecord(events[i], streams[i]), cudaEventDestroy(events[i]), cudaStreamDestroy(streams[i]);
}

static nvtxMemHeapHandle_t heap(int usage, char *start, size_t size) {
    return nvtxMemHeapRegister(0, BATCH(nvtxMemHeapDesc_t, 0, usage, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, RANGE(start, size)));
}

static void add(nvtxMemHeapHandle_t heap, char *start, size_t size) {
    nvtxMemRegionsRegister(0, BATCH(nvtxMemRegionsRegisterBatch_t, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, heap, 1, RANGE(start, size)));
}

static void resize(char *start, size_t size) {
    nvtxMemRegionsResize(0, BATCH(nvtxMemRegionsResizeBatch_t, NVTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, RANGE(start, size)));
}

static void end(int type, nvtxMemRegionRef_t region) {
    nvtxMemRegionsUnregister(0, BATCH(nvtxMemRegionsUnregisterBatch_t, type, 1, sizeof region, &region));
}

static void end_at(char *start) { end(NVTX_MEM_REGION_REF_TYPE_POINTER, (nvtxMemRegionRef_t){start}); }

// A heap's handle is its address, whatever its usage. The regions of a layout may overlap.
static void layout(void) {
    char on_host[64];
    assert((char *)heap(POOL, on_host, sizeof on_host) == on_host);
    assert((char *)heap(NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT, arena, 4096) == arena);
    add((void *)arena, arena, 256), add((void *)arena, arena + 128, 256);
    end_at(arena);
    nvtxMemHeapUnregister(0, (void *)arena);
    add(NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE, arena + 128, 8), end_at(arena + 128);
}

static void process_wide(void) {
    nvtxMemHeapHandle_t own = heap(POOL, arena + 2048, 2048);
    add(own, arena + 2048, 64), add(NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE, arena, 64);
    nvtxMemHeapReset(0, NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE);
    add(NVTX_MEM_HEAP_HANDLE_PROCESS_WIDE, arena + 32, 64);
    end_at(arena + 32), end_at(arena + 2048);
    nvtxMemHeapUnregister(0, own);
}

// The inner heap, its first region, the outer heap and its first region all start at one address.
static void nested(void) {
    nvtxMemHeapHandle_t outer = heap(POOL, arena, 4096);
    add(outer, arena, 1024);
    nvtxMemHeapHandle_t inner = heap(POOL, arena, 1024);
    add(inner, arena, 16), resize(arena, 32);
    nvtxMemHeapUnregister(0, inner);
    end_at(arena);
    add(outer, arena, 2048), end_at(arena);
    nvtxMemHeapUnregister(0, outer);
}

static void empty(void) {
    nvtxMemHeapHandle_t pool = heap(POOL, arena, 4096);
    add(pool, arena + 64, 0), resize(arena + 64, 100), resize(arena + 64, 0);
    add(pool, arena + 96, 200);
    end_at(arena + 64), end_at(arena + 96);
    nvtxMemHeapUnregister(0, pool);
}

static void array(void) {
    nvtxMemCudaArrayRangeDesc_t range = {NVTX_EXT_COMPATID_MEM, sizeof range, .extent = {16, 1, 1}};
    cudaMallocArray(&range.src, &(struct cudaChannelFormatDesc){32, 0, 0, 0, cudaChannelFormatKindFloat}, 16, 1, 0);
    nvtxMemHeapHandle_t whole = nvtxMemHeapRegister(0, BATCH(nvtxMemHeapDesc_t, 0, POOL, NVTX_MEM_TYPE_CUDA_ARRAY, sizeof range, &range));
    nvtxMemRegionRef_t region = {0};
    nvtxMemRegionsRegister(0, BATCH(nvtxMemRegionsRegisterBatch_t, NVTX_MEM_TYPE_CUDA_ARRAY, whole, 1, sizeof range, &range, &region.handle));
    assert(region.handle);
    end(NVTX_MEM_REGION_REF_TYPE_HANDLE, region);
    nvtxMemHeapUnregister(0, whole);
    cudaFreeArray(range.src);
}

static void unknown(void) {
    nvtxMemHeapHandle_t pool = heap(POOL, arena, 4096);
    resize(arena + 64, 100);
    add(pool, arena + 64, 200), end_at(arena + 64);
    nvtxMemHeapUnregister(0, pool);
}

int main(int argc, char **argv) {
    cudaMalloc((void **)&arena, 4096);
#define CASE(name) if (!strcmp(argv[1], #name)) return name(), cudaFree(arena);
    CASE(ranges) CASE(layout) CASE(process_wide) CASE(nested) CASE(empty) CASE(array) CASE(unknown)
    return 2;
}
