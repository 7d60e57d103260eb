// Faults inside kernels, of the kinds that people report against CUDA programs.
// ptx: -lineinfo -arch=compute_80
// ptx(fixed): -lineinfo -arch=compute_80 -DFIXED
//
// BUG(wrong, right) makes each kernel and its correct twin. The finding belongs on the line marked
// `found`, and has to name the one marked `also`. in[i] is i + 1, `out` and `counts` are zeros,
// and nothing has written `fresh`. Each has n elements.
#ifdef FIXED
#define BUG(wrong, right) right
#else
#define BUG(wrong, right) wrong
#endif
#define KERNEL(name) extern "C" __global__ void name(float *out, const float *in, int *counts, float *fresh, int n)
#define T threadIdx.x
#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)

// bounds

KERNEL(missing_guard) {
    if (BUG(true, I < n))
        out[I] = 2.0f; // found
}

KERNEL(inclusive_bound) {
    if (BUG(I <= n, I < n))
        out[I % n] = in[I]; // found
}

KERNEL(left_neighbour) {
    if (I < n && BUG(true, I > 0))
        out[I] = in[I - 1]; // found
}

KERNEL(string_terminator) {
    char *text = (char *)out;
    text[4 * n - BUG(0, 1)] = 0; // found
}

KERNEL(stride_in_bytes) {
    long long row = BUG(4LL * n * n * n, n / 2);
    out[T] = in[row + T]; // found
}

KERNEL(index_overflow) {
    int big = n << 24;
    long long at = BUG((long long)(int)((unsigned)big * 2u), 2LL * big);
    out[T] = in[(at >> 25) + T - 1]; // found
}

KERNEL(unaligned_vector) {
    float4 four = *(const float4 *)(in + BUG(1, 4) + 4 * T); // found
    out[T] = four.x + four.y + four.z + four.w;
}

KERNEL(vector_tail) {
    if (BUG(8 * T < n, 8 * T + 8 <= n))
        ((float4 *)out)[2 * T + 1] = make_float4(1, 2, 3, 4); // found
}

KERNEL(absent_bias) {
    const float *bias = ((const float **)counts)[0];
    if (BUG(true, bias != nullptr))
        out[T] = bias[T]; // found
}

KERNEL(small_tile) {
    __shared__ float tile[BUG(32, 64)];
    tile[T] = in[T]; // found
    __syncthreads();
    out[T] = tile[T % 32];
}

KERNEL(halo_into_next_array) {
    __shared__ float left[BUG(32, 33)], right[33];
    right[T] = 0;
    __syncthreads();
    left[T + 1] = in[T]; // found
    __syncthreads();
    out[T] = left[1 + T / 2] + right[31 - T / 2];
}

KERNEL(dynamic_size_in_elements) {
    extern __shared__ float dynamic[];
    if (BUG(true, T < 16))
        dynamic[T] = in[T]; // found
    __syncthreads();
    out[T] = dynamic[T % 16];
}

KERNEL(local_array) {
    float history[BUG(8, 64)];
    for (int i = 0; i < 8; i++) history[i] = in[i];
    history[n / 2] = 1.0f; // found
    out[T] = history[T % 8];
}

KERNEL(stack_into_next_array) {
    int stack[BUG(8, 12)], hits[32];
    stack[T % 8] = 0;
    for (int i = 0; i < 32; i++) hits[i] = counts[i];
#pragma unroll 1
    for (int i = 0; i < n / 8; i++)
        stack[i] = i; // found
    out[T] = stack[T % 8] + hits[T];
}

KERNEL(offset_of_two_gibibytes) {
    int bytes = n / 100 << BUG(31, 4);
    out[T] = *(const float *)((const char *)in + bytes); // found
}

KERNEL(pointer_in_an_int) {
    unsigned kept = 0x87654320 + counts[0];
    out[T] = *BUG((const float *)(size_t)kept, in); // found
}

__device__ float table[32];

KERNEL(module_table) {
    out[T] = table[BUG(T, T % 32)]; // found
}

// uninit

KERNEL(accumulator_not_zeroed) {
    BUG(, fresh[T] = 0;)
    fresh[T] += in[T]; // found
}

KERNEL(histogram_not_zeroed) {
    atomicAdd(BUG(fresh, out) + T % 4, in[T]); // found
}

KERNEL(half_written_input) {
    if (T < 16 || BUG(false, true)) fresh[T] = in[T];
    __syncthreads();
    out[T] = fresh[31 - T]; // found
}

KERNEL(one_byte_short) {
    unsigned char *bytes = (unsigned char *)fresh;
    if (T < BUG(3, 4)) bytes[T] = 0;
    __syncthreads();
    out[T] = fresh[0]; // found
}

KERNEL(tile_tail_not_padded) {
    __shared__ float tile[128];
    if (T < n) tile[T] = in[T];
    BUG(, else tile[T] = 0;)
    __syncthreads();
    if (T < 64)
        out[T] = tile[T] + tile[T + 64]; // found
}

KERNEL(shared_counter_not_zeroed) {
    __shared__ int count;
    BUG(, if (T == 0) count = 0;)
    __syncthreads();
    atomicAdd(&count, T); // found
    __syncthreads();
    counts[T] = count;
}

KERNEL(momentum_not_zeroed) {
    float *momentum = BUG(fresh, (float *)counts);
    float updated = 0.9f * momentum[T] + in[T]; // found
    momentum[T] = updated;
    out[T] -= updated;
}

KERNEL(branch_on_garbage) {
    float flag = BUG(fresh, in)[T]; // found
    if (flag > 0)
        atomicAdd(counts, 1);
}

KERNEL(local_bins_not_zeroed) {
    float bins[8] BUG(, = {});
    for (int i = 0; i < n; i++)
        bins[(int)in[i] % 8] += 1; // found
    out[T] = bins[T % 8]; // also
}

KERNEL(garbage_through_shared_memory) {
    __shared__ float tile[32];
    tile[T] = BUG(fresh, in)[T]; // found
    __syncthreads();
    out[T] = tile[31 - T]; // also
}

KERNEL(garbage_printed) {
    int value = (BUG((int *)fresh, counts))[T]; // found
    if (T == 0 && printf("%.0d", value) == n) out[0] = 1;
}

KERNEL(mask_keeps_an_unwritten_byte) {
    ((char *)fresh)[4 * T] = T;
    __syncthreads();
    counts[T] = ((int *)fresh)[T ^ 1] & (n + BUG(411, 155)); // found
}

// races

KERNEL(reverse_without_barrier) {
    __shared__ float tile[64];
    tile[T] = in[T]; // found
    BUG(, __syncthreads();)
    out[T] = tile[63 - T]; // also
}

KERNEL(tile_reused_too_soon) {
    __shared__ float tile[64];
    float sum = 0;
    for (int step = 0; step < n / 32; step++) {
        tile[T] = in[T + step]; // found
        __syncthreads();
        sum += tile[63 - T]; // also
        BUG(, __syncthreads();)
    }
    out[T] = sum;
}

KERNEL(scan_in_place) {
    __shared__ float sums[64];
    sums[T] = in[T];
    __syncthreads();
    for (int step = 1; step < 64; step *= 2) {
        float before = T >= step ? sums[T - step] : 0; // also
        BUG(, __syncthreads();)
        sums[T] += before; // found
        __syncthreads();
    }
    out[T] = sums[T];
}

KERNEL(warp_without_syncwarp) {
    __shared__ float tile[32];
    tile[T] = in[T]; // found
    BUG(, __syncwarp();)
    out[T] = tile[T ^ 1]; // also
}

KERNEL(volatile_warp_sum) {
    __shared__ volatile float sums[64];
    sums[T] = in[T];
    sums[T + 32] = 0;
    __syncwarp();
    for (int step = 16; step > 0; step /= 2) {
        float other = sums[T + step];
        BUG(, __syncwarp();)
        sums[T] = sums[T] + other; // found
        BUG(, __syncwarp();)
    }
    if (T == 0) out[0] = sums[0];
}

KERNEL(syncwarp_of_half_a_warp) {
    __shared__ float tile[32];
    tile[T] = in[T]; // found
    __syncwarp(T < 16 ? 0x0000ffff : 0xffff0000);
    out[T] = tile[T ^ BUG(16, 8)]; // also
}

KERNEL(lost_update) {
    BUG(counts[T % 4] += 1, atomicAdd(counts + T % 4, 1)); // found
}

KERNEL(every_block_writes_the_total) {
    if (T == 0)
        out[BUG(0, blockIdx.x)] = in[blockIdx.x]; // found
}

KERNEL(stencil_in_place) {
    if (I == 0 || I >= n - 1) return;
    float mean = (out[I - 1] + out[I + 1]) / 2 + in[I]; // also
    BUG(out, fresh)[I] = mean; // found
}

KERNEL(zeroed_by_the_first_block) {
    if (I == 0)
        out[BUG(0, 1)] = 0; // found
    __syncthreads();
    atomicAdd(out, in[I]); // also
}

KERNEL(bins_read_too_soon) {
    __shared__ int bins[64];
    bins[T] = 0;
    __syncthreads();
    atomicAdd(&bins[T * 7 % 64], 1); // also
    BUG(, __syncthreads();)
    counts[T] = bins[T]; // found
}

KERNEL(last_block_without_fence) {
    if (T != 0) return;
    fresh[blockIdx.x] = in[blockIdx.x]; // found
    BUG(, __threadfence();)
    if (atomicAdd(counts, 1) == gridDim.x - 1)
        for (int block = 0; block < gridDim.x; block++) out[0] += fresh[block]; // also
}

KERNEL(lock_without_fence) {
    if (T != 0) return;
    while (atomicCAS(counts, 0, 1) != 0) {}
    BUG(, __threadfence();)
    counts[1] += 1; // found
    BUG(, __threadfence();)
    atomicExch(counts, 0);
}

KERNEL(fence_of_block_scope) {
    if (T != 0) return;
    if (blockIdx.x == 0) {
        out[0] = in[0]; // found
        BUG(__threadfence_block(), __threadfence());
        atomicExch(counts, 1);
    } else {
        while (atomicAdd(counts, 0) == 0) {}
        __threadfence();
        out[1] = out[0]; // also
    }
}

KERNEL(atomic_of_block_scope) {
    BUG(atomicAdd_block, atomicAdd)(counts, 1); // found
}

KERNEL(table_changed_by_the_last_block) {
    unsigned char *table = (unsigned char *)counts;
    if (table[T] + table[T + 1] == n) out[0] = 1; // also
    if (I == 32 * (gridDim.x - 1)) table[BUG(5, 40)] = 1; // found
}

KERNEL(bytes_over_a_word) {
    unsigned char *bytes = (unsigned char *)counts;
    bytes[T] = T + 1; // found
    BUG(, __syncthreads();)
    out[T] = ((volatile int *)counts)[T / 4]; // also
}

KERNEL(total_read_by_the_last_block) {
    atomicAdd(counts, 1); // also
    if (T == 0 && blockIdx.x == gridDim.x - 1)
        out[0] = counts[BUG(0, 1)]; // found
}

KERNEL(atomic_sum_without_fence) {
    if (T != 0) return;
    atomicAdd(out, in[blockIdx.x]); // also
    BUG(, __threadfence();)
    if (atomicAdd(counts, 1) == gridDim.x - 1)
        out[1] = out[0]; // found
}

KERNEL(ticket_not_looked_at) {
    if (T != 0) return;
    fresh[blockIdx.x] = in[blockIdx.x]; // found
    __threadfence();
    int ticket = atomicAdd(counts, 1);
    if (BUG(blockIdx.x, ticket) == gridDim.x - 1)
        out[0] = fresh[0]; // also
}

KERNEL(third_reader_without_fence) {
    if (T != 0) return;
    fresh[blockIdx.x] = out[0]; // also
    if (BUG(blockIdx.x != 2, true)) __threadfence();
    if (atomicAdd(counts, 1) == gridDim.x - 1)
        out[0] = 1; // found
}

KERNEL(default_overwritten_by_the_last_thread) {
    counts[0] = n; // found
    BUG(, __syncthreads();)
    if (T == 63) counts[(int)out[0]] = 5; // also
}

KERNEL(racy_load_that_is_selected) {
    __shared__ float tile[64];
    tile[T] = in[T]; // found
    __syncwarp();
    float next = tile[(T + 1) % 64], chosen; // also
    asm("{ .reg .pred p; setp.ne.s32 p, %2, 0; selp.f32 %0, %1, 0.0, p; }" : "=f"(chosen) : "f"(next), "r"((int)(T % 32 != BUG(n, 31))));
    out[T] = chosen;
}

#define COPY(to, from) asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"((unsigned)__cvta_generic_to_shared(to)), "l"(from) : "memory")
#define COMMIT asm volatile("cp.async.commit_group;" ::: "memory")
#define WAIT(latest) asm volatile("cp.async.wait_group %0;" ::"n"(latest) : "memory")

KERNEL(async_copy_without_wait) {
    __shared__ float tile[64];
    COPY(tile + T, in + T); // also
    COMMIT;
    BUG(, WAIT(0);)
    __syncthreads();
    out[T] = tile[63 - T]; // found
}

KERNEL(async_copy_without_commit) {
    __shared__ float tile[64];
    COPY(tile + T, in + T); // also
    BUG(, COMMIT;)
    WAIT(0);
    out[T] = tile[T]; // found
}

KERNEL(async_wait_for_the_wrong_stage) {
    __shared__ float stages[2][32];
    COPY(stages[0] + T, in + T);
    COMMIT;
    COPY(stages[1] + T, in + T + 32); // also
    COMMIT;
    WAIT(1);
    __syncthreads();
    out[T] = stages[BUG(1, 0)][31 - T]; // found
}

KERNEL(async_wait_after_the_barrier) {
    __shared__ float tile[64];
    COPY(tile + T, in + T); // found
    COMMIT;
    BUG(__syncthreads(), WAIT(0));
    BUG(WAIT(0), __syncthreads());
    out[T] = tile[T % 32]; // also
}

KERNEL(volatile_counter) {
    BUG(((volatile int *)counts)[0] += 1, atomicAdd(counts, 1)); // found
}

KERNEL(volatile_exchange_between_warps) {
    __shared__ volatile float tile[64];
    tile[T] = 0;
    __syncthreads();
    tile[T] = in[T]; // found
    BUG(, __syncthreads();)
    out[T] = tile[63 - T]; // also
}

KERNEL(read_only_load_of_a_result) {
    out[T] = in[T]; // also
    __syncthreads();
    fresh[T] = BUG(__ldg, *)(out + 63 - T); // found
}

// barriers

KERNEL(barrier_skipped_by_some) {
    if (T < BUG(48, n))
        __syncthreads(); // found
    out[T] = T; // also
}

KERNEL(barrier_in_each_branch) {
    if (BUG(T, blockIdx.x) < 32) {
        out[T] = in[T];
        __syncthreads(); // found
        atomicAdd(counts, 1);
    } else {
        counts[T] = T;
        __syncthreads(); // also
        fresh[T] = 1;
    }
}

KERNEL(barrier_in_uneven_loop) {
    for (int i = T; i < BUG(n, 128); i += 64) {
        if (i < n) out[i] = in[i];
        __syncthreads(); // found
    }
    counts[T] = 1;
    __syncthreads(); // also
    fresh[T] = counts[T];
}

KERNEL(mask_leaves_lanes_out) {
    out[T] = __shfl_sync(BUG(0x0000ffff, 0xffffffff), in[T], 0); // found
}

KERNEL(full_mask_in_a_branch) {
    float value = in[T];
    if (T < 16)
        value = __shfl_xor_sync(BUG(0xffffffff, 0x0000ffff), value, 1); // found
    __syncthreads(); // also
    out[T] = value;
}

KERNEL(shuffle_from_exited_lanes) {
    BUG(if (T >= 20) return;, )
    float sum = T < 20 ? in[T] : 0;
    for (int step = 16; step > 0; step /= 2)
        sum += __shfl_down_sync(0xffffffff, sum, step); // found
    if (T == 0) out[0] = sum;
}

// nan and inf

KERNEL(mean_of_nothing) {
    float sum = out[T], count = counts[T];
    fresh[T] = sum / BUG(count, fmaxf(count, 1)); // found
}

KERNEL(negative_variance) {
    float variance = in[T] - 2;
    out[T] = sqrtf(BUG(variance, fmaxf(variance, 0))); // found
}

KERNEL(softmax_without_maximum) {
    __shared__ float weights[32];
    weights[T] = __expf(4 * in[T] - BUG(0, 128)); // also
    __syncthreads();
    float sum = 0;
    for (int i = 0; i < 32; i++) sum += weights[i];
    out[T] = weights[T] / sum; // found
}

KERNEL(entropy_of_zero) {
    float p = BUG(out[T], out[T] + 1e-9f);
    float surprise = __log2f(p); // also
    fresh[T] = p * surprise; // found
}

KERNEL(row_wholly_masked) {
    float score = T < n ? BUG(-1.0f / 0.0f, -1e30f) : in[T];
    float top = fmaxf(score, __shfl_xor_sync(0xffffffff, score, 1));
    out[T] = score - top; // found
}

KERNEL(logarithm_of_a_negative) {
    out[T] = logf(in[T] - BUG(2, 0)); // found
}

KERNEL(overflowing_square) {
    float scaled = in[T] * BUG(1e30f, 1e10f);
    out[T] = scaled * scaled; // found
}

KERNEL(double_logarithm_of_a_negative) {
    out[T] = log((double)in[T] - BUG(2, 0)); // found
}

// overflow

KERNEL(row_times_width) {
    int row = counts[T] + 65536, width = counts[0] + 65536;
    size_t at = BUG(row * width + T, (size_t)row * width % 64 + T); // found
    out[T] = in[at]; // also
}

KERNEL(product_past_the_sign_bit) {
    BUG(int, unsigned) at = (counts[T] + 3) * (counts[0] + (1 << 30)); // found
    out[T] = in[(long long)at - 3LL * (n / 100 << 30)];
}

// hang

KERNEL(flag_never_set) {
    if (T == 32) BUG(counts[1] = 1, atomicExch(counts, 1));
    while (atomicAdd(counts, 0) == 0) {} // found
}

KERNEL(lock_never_released) {
    while (atomicCAS(counts, 0, 1) != 0) {} // found
    out[0] += 1;
    __threadfence();
    if (BUG(in[0] < 0, true)) atomicExch(counts, 0);
}

// Tensor cores. A warp multiplies a tile of 16 x 16 halves by its own first eight rows.

struct Sums { float at[4]; };
#define SHARED(pointer) (unsigned)__cvta_generic_to_shared(pointer)
#define LOAD_TILE(a, row) asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];" \
    : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3]) : "r"(SHARED(row)) : "memory")
#define MULTIPLY(c, a) asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%6}, {%0,%1,%2,%3};" \
    : "+f"(c.at[0]), "+f"(c.at[1]), "+f"(c.at[2]), "+f"(c.at[3]) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))
#define TILE(name, columns) __shared__ __align__(16) unsigned short name[16][columns]
#define FILL(tile, count) for (int i = T; i < (count); i += blockDim.x) (&tile[0][0])[i] = 0x3c00
#define OWN_ROW(tile) &tile[T % 16][T % 32 / 16 * 8]

KERNEL(tile_rows_past_the_end) {
    TILE(tile, 16); TILE(next, 16); unsigned a[4];
    FILL(tile, 256); FILL(next, 256); __syncthreads();
    LOAD_TILE(a, BUG(&tile[T][0], OWN_ROW(tile))); // found
    counts[T] = a[0] + a[3] + next[0][T % 16];
}

KERNEL(tile_padded_by_four) {
    TILE(tile, BUG(20, 24)); unsigned a[4];
    FILL(tile, 16 * BUG(20, 24)); __syncthreads();
    LOAD_TILE(a, OWN_ROW(tile)); // found
    counts[T] = a[0];
}

KERNEL(fragment_past_the_end) {
    float a[4];
    asm volatile("wmma.load.a.sync.aligned.row.m16n16k8.global.tf32 {%0,%1,%2,%3}, [%4], %5;" : "=f"(a[0]), "=f"(a[1]), "=f"(a[2]), "=f"(a[3]) : "l"(in), "r"(BUG(8, 4))); // found
    out[T] = a[0] + a[1] + a[2] + a[3];
}

// Only the rows that nothing wrote must stay out of the result.
KERNEL(tile_half_filled) {
    TILE(tile, 16); unsigned a[4]; Sums c = {};
    FILL(tile, 128); __syncthreads();
    LOAD_TILE(a, OWN_ROW(tile)); // found
    MULTIPLY(c, a);
    out[T] = c.at[1] + c.at[BUG(3, 0)]; // also
}

KERNEL(tile_read_before_the_barrier) {
    TILE(tile, 16); unsigned a[4]; Sums c = {};
    FILL(tile, 256); // found
    BUG(, __syncthreads());
    LOAD_TILE(a, OWN_ROW(tile)); // also
    MULTIPLY(c, a);
    out[T] = c.at[0];
}

KERNEL(masked_tile_times_zero) {
    TILE(tile, 16); unsigned a[4]; Sums c = {};
    FILL(tile, 256); __syncthreads();
    unsigned short masked;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(masked) : "f"(in[0] * BUG(-1e9f, -1e4f))); // also
    if (T == 0) tile[9][3] = masked, tile[0][3] = 0;
    __syncthreads();
    LOAD_TILE(a, OWN_ROW(tile));
    MULTIPLY(c, a); // found
    out[T] = c.at[2];
}

KERNEL(product_in_half_a_warp) {
    unsigned a[4] = {T, T, T, T}; Sums c = {};
    if (BUG(T < 48, T < 32))
        MULTIPLY(c, a); // found
    out[T] = c.at[0];
}

// The heap.

KERNEL(block_sized_in_elements) {
    volatile int *own = (int *)malloc(BUG(8, 8 * sizeof(int)));
    own[T % 8] = 1; // found
    free((void *)own);
}

KERNEL(block_used_after_free) {
    volatile int *own = (int *)malloc(16);
    own[0] = 1;
    BUG(free((void *)own), );
    counts[T] = own[0]; // found
    BUG(, free((void *)own));
}

KERNEL(block_freed_by_every_thread) {
    __shared__ void *common;
    if (T == 0) common = malloc(64);
    __syncthreads();
    if (BUG(true, T == 0))
        free(common); // found
}

KERNEL(block_not_zeroed) {
    volatile int *own = (int *)malloc(16);
    own[0] = BUG(1, own[1] = 1);
    counts[T] = own[1]; // found
    free((void *)own);
}
