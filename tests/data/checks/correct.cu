// Correct code that a careless check would report. The buffers are those of faults.cu.
// ptx: -lineinfo
#define KERNEL(name) extern "C" __global__ void name(float *out, const float *in, int *counts, float *fresh, int n)
#define T threadIdx.x
#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)
#define INFINITY __int_as_float(0x7f800000)

KERNEL(return_before_barrier) {
    __shared__ float tile[64];
    if (T >= 40) return;
    tile[T] = in[T];
    __syncthreads();
    out[40 * blockIdx.x + T] = tile[39 - T];
}

KERNEL(same_value_from_all) {
    __shared__ int size;
    size = n;
    counts[0] = 1;
    if (I < n) out[I] = *(volatile int *)&size;
}

KERNEL(last_block_sums) {
    __shared__ bool is_last;
    if (I < n) fresh[I] = in[I];
    __threadfence();
    __syncthreads();
    if (T == 0) is_last = atomicInc((unsigned *)counts, gridDim.x) == gridDim.x - 1;
    __syncthreads();
    if (is_last)
        for (int i = T; i < n; i += blockDim.x) out[T] += fresh[i];
}

KERNEL(lock_for_every_thread) {
    for (bool done = false; !done;) {
        if (atomicCAS(counts, 0, 1) == 0) {
            __threadfence();
            out[0] += 1;
            __threadfence();
            atomicExch(counts, 0);
            done = true;
        }
    }
}

KERNEL(lock_for_a_block) {
    if (T == 0)
        while (atomicCAS(counts, 0, 1) != 0) {}
    __syncthreads();
    out[T] += in[T];
    __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicExch(counts, 0);
    }
}

KERNEL(chained_scan) {
    volatile int *ready = counts;
    if (T != 0) return;
    int block = blockIdx.x;
    if (block > 0)
        while (!ready[block - 1]) {}
    __threadfence();
    out[block] = in[block] + (block > 0 ? out[block - 1] + out[0] : 0);
    __threadfence();
    ready[block] = 1;
}

KERNEL(release_and_acquire) {
    int seen = 0;
    if (I == 64) {
        out[0] = in[0];
        asm volatile("st.release.gpu.b32 [%0], 1;" ::"l"(counts) : "memory");
    } else if (I == 0) {
        while (!seen) asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(counts) : "memory");
        out[1] = out[0];
    }
}

KERNEL(compare_and_swap_loop) {
    int old = counts[0], assumed;
    do {
        assumed = old;
        old = atomicCAS(counts, assumed, assumed + 2);
    } while (old != assumed);
}

KERNEL(look_before_atomic_maximum) {
    if (I > counts[0]) atomicMax(counts, I);
}

KERNEL(producer_and_consumer) {
    __shared__ float slot[32];
    for (int round = 0; round < 3; round++) {
        if (T < 32) {
            if (round > 0) asm volatile("bar.sync 2, 64;" ::: "memory");
            slot[T] = in[T] + round;
            asm volatile("bar.arrive 1, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[32 * blockIdx.x + T - 32] += slot[63 - T];
            if (round < 2) asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

KERNEL(neighbouring_bytes) {
    ((unsigned char *)fresh)[I] = I;
    ((short *)counts)[I] += 1;
}

KERNEL(two_buffers_in_turn) {
    __shared__ float even[64], odd[64];
    float *from = even, *to = odd;
    from[T] = in[T];
    for (int step = 0; step < n / 20; step++) {
        __syncthreads();
        to[T] = from[63 - T];
        float *swap = from;
        from = to;
        to = swap;
    }
    if (I < n) out[I] = from[T];
}

KERNEL(unused_shuffle_results) {
    unsigned mask = __ballot_sync(0xffffffff, T % 32 < 16);
    if (T % 32 >= 16) return;
    float sum = in[T];
    for (int step = 8; step > 0; step /= 2) sum += __shfl_down_sync(mask, sum, step);
    if (T % 32 == 0) out[I / 32] = sum;
}

struct __align__(16) Padded {
    double value;
    int key;
};

KERNEL(struct_with_padding) {
    Padded *items = (Padded *)fresh + 8 * blockIdx.x;
    if (T < 4) {
        items[T].value = in[T];
        items[T].key = T;
    }
    __syncthreads();
    if (T < 4) ((int4 *)items)[T + 4] = ((int4 *)items)[T];
    __syncthreads();
    if (T < 4) out[I] = items[T + 4].value + items[T + 4].key;
}

KERNEL(garbage_selected_away) {
    float garbage = *(volatile float *)(fresh + T), chosen;
    asm volatile("{ .reg .pred p; setp.lt.s32 p, %3, 0; selp.f32 %0, %1, %2, p; }" : "=f"(chosen) : "f"(garbage + 1), "f"(in[T]), "r"(n));
    if (I < n) out[I] = chosen;
}

KERNEL(nan_selected_away) {
    if (I >= n) return;
    float ratio = out[I] / counts[I];
    out[I] = ratio == ratio ? ratio : fmaxf(ratio, 0) + logf(in[I]) + powf(in[I], 0.5f) + tanhf(in[I]);
}

KERNEL(masked_softmax) {
    float score = T % 2 ? -INFINITY : in[T], top = score;
    for (int step = 16; step > 0; step /= 2) top = fmaxf(top, __shfl_xor_sync(0xffffffff, top, step));
    if (I < n) {
        fresh[I] = score;
        out[I] = expf(score - top);
    }
}

KERNEL(integers_that_look_like_nan) {
    if (I < n) counts[I] = T % 2 ? 0x7fffffff : -1;
}

KERNEL(volatile_flags) {
    volatile int *found = counts, *changed = counts + 1;
    for (int i = I; i < n && !*found; i += 128) {
        *changed = 1;
        if (in[i] > 90) *found = i;
    }
}

KERNEL(volatile_turns) {
    volatile int *turn = counts;
    if (T != 0) return;
    while (*turn != blockIdx.x) {}
    *turn += 1;
}

KERNEL(work_before_an_early_return) {
    __shared__ float tile[64];
    if (T >= 40) {
        counts[24 * blockIdx.x + T - 40] = 1;
        return;
    }
    tile[T] = in[T];
    __syncthreads();
    out[40 * blockIdx.x + T] = tile[39 - T];
}

KERNEL(read_only_load_before_the_store) {
    if (I >= n) return;
    float old = __ldg(out + I);
    out[I] = 0;
    if (counts[I] == 0) fresh[I] = old;
}

KERNEL(garbage_behind_a_false_guard) {
    int less;
    asm("{ .reg .pred p, q; setp.lt.f32 p, %1, 1.0; setp.lt.s32 q, %2, 0; and.pred p, p, q; selp.s32 %0, 1, 0, p; }" : "=r"(less) : "f"(fresh[T]), "r"(n));
    if (I < n) counts[I] = less;
}

KERNEL(garbage_copied_and_never_used) {
    __shared__ float tile[64];
    float items[4];
    for (int i = 0; i < n / 50; i++) items[i] = in[i];
    tile[T] = items[T % 4];
    __syncthreads();
    if (I < n) out[I] = tile[4 * (T / 4)];
}

KERNEL(products_that_wrap_on_purpose) {
    unsigned hash = (I + counts[T]) * 2654435761u;
    int big = counts[T] + (1 << 20), same = counts[0] + (1 << 20);
    if (I < n) out[I] = in[hash % n] + in[hash >> 26] + in[big * (n << 14) - same * (counts[1] + (100 << 14)) + T];
}

struct Fields {
    unsigned low : 3, middle : 13, unused : 16;
};

KERNEL(bit_fields_set_one_by_one) {
    Fields *fields = (Fields *)fresh + 8 * blockIdx.x;
    if (T < 8) fields[T].low = T;
    __syncthreads();
    if (T < 8) fields[7 - T].middle = n;
    __syncthreads();
    if (T < 8) out[I] = fields[T].low + fields[T].middle;
}
