// A correct program that uses each part of the CUDA runtime, for CUDA 12 and 13.
// ptx: none
#include <cooperative_groups.h>
#include <cuda.h>
#include <string.h>

#include <thread>

#include "expect.h"

__global__ void add(int *x, int amount) { x[threadIdx.x] += amount; }
template <class T> __global__ void fill(T *x, T value) { x[threadIdx.x] = value; }

template <class T> T *zeros(size_t count) {
    T *x;
    OK(cudaMalloc(&x, count * sizeof(T)));
    OK(cudaMemset(x, 0, count * sizeof(T)));
    OK(cudaDeviceSynchronize());
    return x;
}

template <class T> T at(const T *x) {
    T value;
    OK(cudaMemcpy(&value, x, sizeof value, cudaMemcpyDefault));
    return value;
}

int launch_inside(int *x) {
    add<<<1, 1>>>(x, 100);
    return 2;
}

__global__ void reverse(int *x) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = threadIdx.x;
    __syncthreads();
    x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

__global__ void pass_on(int *x) {
    x[blockIdx.x] = blockIdx.x + 1;
    cooperative_groups::this_grid().sync();
    x[2 + blockIdx.x] = x[1 - blockIdx.x];
}

void launches() {
    int *x = zeros<int>(4), amount = 10;
    void *arguments[] = {&x, &amount};
    add<<<1, 4>>>(x, launch_inside(x));
    OK(cudaLaunchKernel((void *)add, 1, 4, arguments));
    cudaLaunchConfig_t config = {1, 4};
    OK(cudaLaunchKernelEx(&config, add, x, 1000));
    EXPECT(at(x) == 1112 && at(x + 3) == 1012);
    fill<<<1, 1>>>((float *)x, 1.5f);
    EXPECT(at((float *)x) == 1.5f);

    OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    reverse<<<1, 4, 60000>>>(x);
    EXPECT(at(x) == 3);
    cudaFuncAttributes attributes;
    OK(cudaFuncGetAttributes(&attributes, reverse));
    EXPECT(attributes.maxDynamicSharedSizeBytes == 60000 && attributes.maxThreadsPerBlock == 1024);
    int blocks, grid, block;
    OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reverse, 32, 60000));
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, add));
    EXPECT(blocks >= 1 && blocks <= 3 && block % 32 == 0 && grid > 0);

    OK(cudaLaunchCooperativeKernel((void *)pass_on, 2, 1, arguments));
    EXPECT(at(x + 2) == 2 && at(x + 3) == 1);
    OK(cudaFree(x));
}

__constant__ int weights[4];
__device__ int total = 5;
__managed__ int counter = 7;
__global__ void weigh() { total += weights[1] + weights[2], counter *= 2; }

void symbols() {
    int values[] = {30, 400}, found, *address;
    OK(cudaMemcpyToSymbol(weights, values, sizeof values, sizeof(int)));
    counter += 1;
    weigh<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&found, total, sizeof found));
    OK(cudaDeviceSynchronize());
    EXPECT(found == 435 && counter == 16);
    OK(cudaMemcpyFromSymbol(&found, counter, sizeof found));
    size_t size;
    OK(cudaGetSymbolAddress((void **)&address, total));
    OK(cudaGetSymbolSize(&size, weights));
    EXPECT(found == 16 && at(address) == 435 && size == 16);
}

void memory() {
    int *device = zeros<int>(1), *pinned, *managed, plain = 9, copy;
    OK(cudaMallocHost(&pinned, 4));
    OK(cudaMallocManaged(&managed, 4));
    OK(cudaMemcpy(&copy, &plain, 4, cudaMemcpyHostToHost));
    OK(cudaMemcpy(managed, &copy, 4, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(device, managed, 4, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpy(pinned, device, 4, cudaMemcpyDeviceToHost));
    EXPECT(*pinned == 9);
    int *pointers[] = {&plain, pinned, device, managed};
    for (int type = cudaMemoryTypeUnregistered; type <= cudaMemoryTypeManaged; type++) {
        cudaPointerAttributes attributes;
        OK(cudaPointerGetAttributes(&attributes, pointers[type]));
        EXPECT(attributes.type == type && attributes.devicePointer == (type ? pointers[type] : nullptr));
    }
#if CUDART_VERSION < 13000
    OK(cudaMemPrefetchAsync(managed, 4, 0));
    OK(cudaMemAdvise(managed, 4, cudaMemAdviseSetPreferredLocation, cudaCpuDeviceId));
#else
    OK(cudaMemPrefetchAsync(managed, 4, {cudaMemLocationTypeDevice, 0}, 0));
#endif
#if CUDART_VERSION >= 13050
    cudaPointerAttributes placed = {};
    OK(cudaPointerGetAttributes(&placed, device));
    EXPECT(placed.localityDomainOrdinal == -1);
#endif

    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    cudaMemcpyAttributes in_order = {cudaMemcpySrcAccessOrderStream};
    void *targets[] = {device, managed}, *sources[] = {pinned, pinned};
    size_t sizes[] = {4, 4}, first = 0, failed;
    *pinned = 11;
#if CUDART_VERSION < 13000
    OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &in_order, &first, 1, &failed, stream));
#else
    OK(cudaMemcpyBatchAsync(targets, sources, sizes, 2, &in_order, &first, 1, stream));
#endif
    OK(cudaStreamSynchronize(stream));
    EXPECT(at(device) == 11 && *managed == 11);
#if CUDART_VERSION >= 13020
    *pinned = 12;
    OK(cudaMemcpyWithAttributesAsync(device, pinned, 4, &in_order, stream));
    OK(cudaStreamSynchronize(stream));
    EXPECT(at(device) == 12);

    // With this order the source is the program's again once the call returns, on any stream.
    cudaMemcpyAttributes at_once = {cudaMemcpySrcAccessOrderDuringApiCall};
    for (cudaStream_t each : {stream, cudaStreamLegacy}) {
        int sent = ++*pinned;
        OK(cudaMemcpyWithAttributesAsync(device, pinned, 4, &at_once, each));
        ++*pinned;
        OK(cudaStreamSynchronize(each));
        EXPECT(at(device) == sent);
    }
#endif
    OK(cudaStreamDestroy(stream));
    OK(cudaCtxResetPersistingL2Cache());

    // A copy between devices may have an end on the host.
    cudaMemcpy3DPeerParms across = {};
    across.srcPtr = {&plain, 4, 4, 1}, across.dstPtr = {device, 4, 4, 1}, across.extent = {4, 1, 1};
    OK(cudaMemcpy3DPeer(&across));
    EXPECT(at(device) == 9);
    OK(cudaFree(device));
    OK(cudaFree(managed));
    OK(cudaFreeHost(pinned));
    OK(cudaMalloc(&device, 0));
    EXPECT(!device);
    OK(cudaFree(nullptr));

    // Two rows of two bytes are set in each slice of a box of 3 x 3 x 2.
    cudaPitchedPtr box;
    unsigned char found[18];
    OK(cudaMalloc3D(&box, {3, 3, 2}));
    OK(cudaMemset3D(box, 1, {3, 3, 2}));
    OK(cudaMemset3D(box, 2, {2, 2, 2}));
    cudaMemcpy3DParms whole = {};
    whole.srcPtr = box, whole.dstPtr = {found, 3, 3, 3}, whole.extent = {3, 3, 2}, whole.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&whole));
    for (int i = 0; i < 18; i++) EXPECT(found[i] == (i % 3 < 2 && i % 9 < 6 ? 2 : 1));
    OK(cudaMemcpy2D(found, 1, (char *)box.ptr + 1, box.pitch, 1, 4, cudaMemcpyDeviceToHost));
    EXPECT(!memcmp(found, "\2\2\1\2", 4));
    OK(cudaFree(box.ptr));
}

void streams() {
    cudaStream_t first, second;
    cudaEvent_t start, done;
    int *x, found = 0, calls = 0;
    float milliseconds = -1;
    OK(cudaStreamCreate(&first));
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&done));
    OK(cudaEventRecord(start, first));
    OK(cudaMallocAsync(&x, 4, first));
    fill<<<1, 1, 0, first>>>(x, 3);
    OK(cudaEventRecord(done, first));
    OK(cudaStreamWaitEvent(second, done));
    add<<<1, 1, 0, second>>>(x, 4);
    OK(cudaMemcpyAsync(&found, x, 4, cudaMemcpyDeviceToHost, second));
    OK(cudaFreeAsync(x, second));
    OK(cudaLaunchHostFunc(second, [](void *calls) { ++*(int *)calls; }, &calls));
    OK(cudaStreamSynchronize(second));
    OK(cudaEventElapsedTime(&milliseconds, start, done));
    EXPECT(found == 7 && calls == 1 && milliseconds >= 0);
    OK(cudaEventDestroy(start));
    OK(cudaEventDestroy(done));
    OK(cudaStreamDestroy(first));
    OK(cudaStreamDestroy(second));

    // The null stream is each thread's own, or else one for all. A new thread has a context at once.
    unsigned long long ids[2];
    OK(cudaStreamGetId(0, &ids[0]));
    std::thread([&] { OK(cudaStreamGetId(0, &ids[1])); }).join();
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    EXPECT(ids[0] != ids[1]);
#else
    EXPECT(ids[0] == ids[1]);
#endif
}

__global__ void count_down(cudaGraphConditionalHandle loop, int *x) { cudaGraphSetConditional(loop, --*x > 20); }

void graphs() {
    int *x = zeros<int>(1), amount = 5, found = 0;
    cudaGraph_t graph;
    cudaGraphExec_t instance;
    cudaGraphNode_t clear, kernel, copy, loop;
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    OK(cudaGraphCreate(&graph, 0));
    cudaMemsetParams memset = {x, 0, 20, 4, 1, 1};
    void *arguments[] = {&x, &amount};
    cudaKernelNodeParams launch = {(void *)add, 1, 1, 0, arguments}, kept;
    OK(cudaGraphAddMemsetNode(&clear, graph, nullptr, 0, &memset));
    OK(cudaGraphAddKernelNode(&kernel, graph, &clear, 1, &launch));
    OK(cudaGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, &found, x, 4, cudaMemcpyDeviceToHost));
    OK(cudaGraphKernelNodeGetParams(kernel, &kept));
    cudaMemcpy3DParms copied;
    OK(cudaGraphMemcpyNodeGetParams(copy, &copied));
    EXPECT(kept.func == (void *)add && copied.srcPtr.ptr == x && copied.extent.width == 4 && copied.kind == cudaMemcpyDeviceToHost);

    cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
    OK(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
    params.conditional.type = cudaGraphCondTypeWhile, params.conditional.size = 1;
    size_t edges;
#if CUDART_VERSION < 13000
    OK(cudaGraphAddNode(&loop, graph, &copy, 1, &params));
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, &edges));
#else
    OK(cudaGraphAddNode(&loop, graph, &copy, nullptr, 1, &params));
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges));
#endif
    cudaGraph_t body = params.conditional.phGraph_out[0];
    OK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    count_down<<<1, 1, 0, stream>>>(params.conditional.handle, x);
    OK(cudaStreamEndCapture(stream, &body));

    OK(cudaGraphInstantiate(&instance, graph));
    for (int expected : {25, 29}) {
        OK(cudaGraphLaunch(instance, stream));
        OK(cudaStreamSynchronize(stream));
        EXPECT(found == expected && at(x) == 20 && edges == 3);
        amount = 9;
        OK(cudaGraphExecKernelNodeSetParams(instance, kernel, &launch));
    }
    OK(cudaGraphExecDestroy(instance));
    OK(cudaGraphDestroy(graph));
    OK(cudaStreamDestroy(stream));
    OK(cudaFree(x));
}

__global__ void mark(cudaSurfaceObject_t surface) { surf2Dwrite(40.f, surface, 4, 1); }
__global__ void sample(float *out, cudaTextureObject_t texture) { *out = tex2D<float>(texture, 1.f, 1.f); }

void textures() {
    float texels[] = {1, 2, 3, 4, 5, 6}, *out = zeros<float>(1);
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>(), kept;
    OK(cudaMallocArray(&array, &format, 3, 2, cudaArraySurfaceLoadStore));
    OK(cudaMemcpy2DToArray(array, 0, 0, texels, 12, 12, 2, cudaMemcpyHostToDevice));
    cudaResourceDesc resource = {cudaResourceTypeArray, {array}};
    cudaTextureDesc sampling = {};
    sampling.filterMode = cudaFilterModeLinear;
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
    OK(cudaCreateTextureObject(&texture, &resource, &sampling, nullptr));
    OK(cudaCreateSurfaceObject(&surface, &resource));
    mark<<<1, 1>>>(surface);
    sample<<<1, 1>>>(out, texture);
    EXPECT(at(out) == (1 + 2 + 4 + 40) / 4.f);

    cudaMemcpy3DParms part = {};
    part.srcArray = array, part.srcPos = {1, 1, 0}, part.dstPtr = {texels, 8, 2, 1};
    part.extent = {2, 1, 1}, part.kind = cudaMemcpyDeviceToHost;
    OK(cudaMemcpy3D(&part));
    EXPECT(texels[0] == 40 && texels[1] == 6 && texels[2] == 3);
    OK(cudaMemcpyFromArray(texels, array, 8, 0, 12, cudaMemcpyDeviceToHost));
    EXPECT(texels[0] == 3 && texels[1] == 4 && texels[2] == 40);
    // The kind puts the array on the host, and is corrected.
    part.kind = cudaMemcpyHostToHost;
    OK(cudaMemcpy3D(&part));
    EXPECT(texels[0] == 40 && texels[1] == 6);

    // Four elements run on from a row of three into rows of two.
    cudaArray_t narrow;
    OK(cudaMallocArray(&narrow, &format, 2, 3));
    OK(cudaMemcpyArrayToArray(narrow, 4, 0, array, 4, 0, 16, cudaMemcpyDeviceToDevice));
    OK(cudaMemcpyFromArray(texels, narrow, 4, 0, 16, cudaMemcpyDeviceToHost));
    EXPECT(texels[0] == 2 && texels[1] == 3 && texels[2] == 4 && texels[3] == 40);
    OK(cudaFreeArray(narrow));

    // Linear memory is never filtered, so its integers may have any filter mode.
    cudaResourceDesc linear = {cudaResourceTypeLinear};
    linear.res.linear = {out, cudaCreateChannelDesc<int>(), 4};
    cudaTextureObject_t of_integers;
    OK(cudaCreateTextureObject(&of_integers, &linear, &sampling, nullptr));
    ::memset(&linear, 0xff, sizeof linear);
    OK(cudaGetTextureObjectResourceDesc(&linear, of_integers));
    EXPECT(linear.res.linear.devPtr == out && linear.res.linear.sizeInBytes == 4);
#if CUDART_VERSION >= 13000
    EXPECT(linear.flags == 0);
#endif
    OK(cudaDestroyTextureObject(of_integers));

    sampling = {};
    OK(cudaGetChannelDesc(&kept, array));
    OK(cudaGetTextureObjectTextureDesc(&sampling, texture));
    EXPECT(!memcmp(&kept, &format, sizeof kept) && sampling.filterMode == cudaFilterModeLinear && !sampling.readMode);
    OK(cudaDestroyTextureObject(texture));
    OK(cudaDestroySurfaceObject(surface));
    OK(cudaFreeArray(array));
    OK(cudaFree(out));
}

void devices() {
    cudaDeviceProp properties;
    int value, count, *x;
    size_t free, total;
    OK(cudaGetDeviceProperties(&properties, 0));
    OK(cudaMemGetInfo(&free, &total));
    EXPECT(properties.name[0] && properties.totalGlobalMem == total && properties.warpSize == 32);
    EXPECT(properties.maxGridSize[1] == 65535 && properties.maxThreadsDim[2] == 64 && properties.totalConstMem == 65536);
    OK(cudaDeviceGetAttribute(&value, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    EXPECT(properties.sharedMemPerBlockOptin == value && properties.memoryPoolsSupported == 1);
#if CUDART_VERSION >= 13000
    cudaLogsCallbackHandle listener;
    OK(cudaLogsRegisterCallback([](void *, cudaLogLevel, char *, size_t) {}, nullptr, &listener));
    OK(cudaLogsUnregisterCallback(listener));
#endif
    OK(cudaRuntimeGetVersion(&value));
    EXPECT(value / 1000 == CUDART_VERSION / 1000);

    // The runtime and the driver share a context.
    CUresult (*get_device)(CUdevice *);
    OK(cudaGetDriverEntryPointByVersion("cuCtxGetDevice", (void **)&get_device, 12000, cudaEnableDefault));
    OK(cudaGetDeviceCount(&count));
    for (int device = count - 1; device >= 0; device--) {
        OK(cudaSetDevice(device));
        EXPECT(get_device(&value) == CUDA_SUCCESS && value == device);
        OK(cudaGetSymbolAddress((void **)&x, ::total));
        EXPECT(at(x) == (device ? 5 : 435));
    }

    // Another device's memory has an address here only once it is a peer.
    if (count > 1 && (OK(cudaDeviceCanAccessPeer(&value, 1, 0)), value)) {
        cudaPointerAttributes before, after;
        x = zeros<int>(1);
        OK(cudaSetDevice(1));
        OK(cudaPointerGetAttributes(&before, x));
        OK(cudaDeviceEnablePeerAccess(0, 0));
        OK(cudaPointerGetAttributes(&after, x));
        EXPECT(before.device == 0 && !before.devicePointer && after.devicePointer == x);
        OK(cudaSetDevice(0));
        OK(cudaFree(x));
    }
    OK(cudaDeviceReset());
    OK(cudaGetSymbolAddress((void **)&x, ::total));
    add<<<1, 1>>>(x, 1);
    EXPECT(at(x) == 6);
}

// It launches before `main`.
struct Early {
    int *x = zeros<int>(1);
    Early() { add<<<1, 1>>>(x, 8); }
} early;

int main() {
    EXPECT(at(early.x) == 8);
    OK(cudaFree(early.x));
    launches(), symbols(), memory(), streams(), graphs(), textures(), devices();
    OK(cudaGetLastError());
    puts("ok");
}
