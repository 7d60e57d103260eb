// Threads that wait for each other: barriers, warp operations, atomics, spins and async copies.
// ptx: -arch=compute_80 -lineinfo
// ptx(debug): -arch=compute_80 -G

#define KERNEL extern "C" __global__ void
const unsigned ALL = 0xffffffff;

KERNEL scan(unsigned *values) {
    __shared__ unsigned totals[32];
    unsigned t = threadIdx.x, x = values[blockIdx.x * blockDim.x + t];
    for (int step = 1; step < 32; step *= 2) {
        unsigned below = __shfl_up_sync(ALL, x, step);
        if (t % 32 >= step) x += below;
    }
    if (t % 32 == 31) totals[t / 32] = x;
    __syncthreads();
    for (unsigned warp = 0; warp < t / 32; warp++) x += totals[warp];
    values[blockIdx.x * blockDim.x + t] = x;
}

// Threads that have exited do not hold a barrier up.
KERNEL count_at_barriers(int *out) {
    int t = threadIdx.x;
    out[t] = __syncthreads_count(t % 3 == 0) * 100 + !!__syncthreads_and(t < 1000) * 8
           + !!__syncthreads_and(t != 40) * 4 + !!__syncthreads_or(t == 69) * 2 + !!__syncthreads_or(t < 0);
    if (t >= 20 && t < 64) return;
    __syncthreads();
    out[t] += 10000;
}

// Warp 1 produces for warp 0 through named barriers, which warp 2 never sees.
KERNEL produce_and_consume(int *out) {
    __shared__ int slot[32];
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    for (int round = 1; round <= 4 && warp < 2; round++) {
        if (warp == 1) {
            slot[lane] = round * lane;
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            out[lane] = out[lane] * 10 + slot[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
}

__device__ __noinline__ unsigned swap_with_neighbour(unsigned x) { return __shfl_xor_sync(ALL, x, 1); }

// Lanes meet at operations that they reach by different paths, and after loops of unequal length.
KERNEL meet_after_diverging(unsigned *out) {
    unsigned t = threadIdx.x, x = t;
    out += 5 * t;
    if (t & 1) out[0] = __shfl_xor_sync(ALL, 100 + t, 1) * 2;
    else atomicAdd(out, __shfl_xor_sync(ALL, 200 + t, 1));
    if (t % 3) out[1] = swap_with_neighbour(t) + 1000;
    else atomicAdd(out + 1, swap_with_neighbour(7 * t));
    for (unsigned i = 0; i < t % 5; i++) x = x * x + 1;
    __syncwarp();
    out[2] = __activemask();
    out[3] = __reduce_add_sync(ALL, x);
    if (t % 4 == 3) return;
    out[4] = __ballot_sync(0x77777777, t % 2 == 0);
}

// No `__syncwarp`: whether the warp has come together again is up to the scheduler.
KERNEL reconverge(unsigned *out) {
    unsigned t = threadIdx.x;
    if (t % 2) for (unsigned i = 0; i < t; i++) atomicAdd(out + 32, i);
    else if (t % 4) atomicAdd(out + 33, fmodf(t, 5));
    out[t] = __activemask();
}

struct Totals { unsigned long long wide; double sum; float halves; int lowest; unsigned tickets, bins[7]; };

KERNEL accumulate(Totals *totals, unsigned *owners) {
    __shared__ unsigned bins[7];
    unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x < 7) bins[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&bins[t * t % 7], 1);
    atomicAdd(&totals->sum, (double)t);
    atomicAdd(&totals->halves, 0.5f);
    atomicMin(&totals->lowest, 5 - (int)t);
    owners[atomicAdd(&totals->tickets, 1)] = t;
    for (unsigned long long old = 0, seen; t % 16 == 0; old = seen)
        if ((seen = atomicCAS(&totals->wide, old, old + (1ull << 33) + 1)) == old) break;
    __syncthreads();
    if (threadIdx.x < 7) atomicAdd(&totals->bins[threadIdx.x], bins[threadIdx.x]);
}

// Every thread takes one lock, while the other lanes of its warp spin on it.
KERNEL take_lock(int *lock, volatile int *counter) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
    *counter = *counter + 1;
    __threadfence();
    atomicExch(lock, 0);
}

// Each thread waits for the one above it, so the first to start is the last to finish.
KERNEL relay(int *order) {
    __shared__ volatile int turn;
    if (threadIdx.x == 0) turn = blockDim.x - 1;
    __syncthreads();
    while (turn != threadIdx.x) {}
    order[threadIdx.x] = atomicAdd(order + blockDim.x, 1);
    __threadfence_block();
    turn = threadIdx.x - 1;
}

// Each block waits for the one that started before it, as single-pass scans do.
KERNEL chain_blocks(unsigned *ticket, volatile unsigned *sums) {
    if (threadIdx.x) return;
    unsigned mine = atomicAdd(ticket, 1);
    while (mine && !sums[mine - 1]) __nanosleep(20);
    sums[mine] = (mine ? sums[mine - 1] : 0) + mine + 1;
}

KERNEL copy_asynchronously(int *out, const int *in) {
    __shared__ __align__(16) int tile[32][8];
    int t = threadIdx.x;
    unsigned to = __cvta_generic_to_shared(tile[t]);
    size_t from = __cvta_generic_to_global(in + 8 * t);
    for (int i = 0; i < 8; i++) tile[t][i] = -1;
    // The first copy reads 0, 4, 8, 12 or 16 bytes, and fills the rest with zeros.
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group;\n"
                 "cp.async.ca.shared.global [%0+16], [%1+16], 8; cp.async.commit_group;\n"
                 "{ .reg .pred ignore; setp.eq.u32 ignore, %2, 4;\n"
                 "  cp.async.ca.shared.global.L2::128B [%0+24], [%1+24], 4, ignore; }\n"
                 "cp.async.wait_group 1; cp.async.wait_all;"
                 :: "r"(to), "l"(from), "r"(t % 5 * 4) : "memory");
    __syncthreads();
    for (int i = 0; i < 8; i++) out[8 * t + i] = tile[31 - t][i];
}
