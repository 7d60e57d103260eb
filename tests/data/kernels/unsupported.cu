// Features that the CPU backend does not have, beside a kernel that needs none of them.
// ptx: -arch=compute_80

#define KERNEL extern "C" __global__ void

KERNEL tensor_core(float *out) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4}, {%4}, {%0,%1,%2,%3};"
        : "+f"(out[0]), "+f"(out[1]), "+f"(out[2]), "+f"(out[3]) : "r"(threadIdx.x));
}

KERNEL texture_fetch(float *out) {
    asm("tex.1d.v4.f32.s32 {%0,%1,%2,%3}, [%4, {%5}];"
        : "=f"(out[0]), "=f"(out[1]), "=f"(out[2]), "=f"(out[3]) : "l"(1ull), "r"(threadIdx.x));
}

__device__ __noinline__ void *allocate() { return malloc(16); }
KERNEL heap(void **out) { *out = allocate(); }

KERNEL ordinary(float *out) { out[threadIdx.x] = threadIdx.x; }
