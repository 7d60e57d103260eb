// CUB's block and warp primitives, and cooperative groups, used as their manuals say.
// ptx: none
//
// One block of 128 threads works on the first n of 512 numbers. The first word of a kernel's name says
// what it leaves in `out`.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_adjacent_difference.cuh>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_exchange.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_shuffle.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_exchange.cuh>
#include <cub/warp/warp_load.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cub/warp/warp_store.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>

using namespace cub;
namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(int *out, const int *in, int n)
#define T (int)threadIdx.x
#define ITEMS(otherwise) int items[4]; LoadDirectBlocked(T, in, items, n, otherwise)
#define STORE StoreDirectBlocked(T, out, items, n)
// Declares `it`, a primitive with storage of its own, or with one part of it for each group of threads.
#define BLOCK(...) __shared__ typename __VA_ARGS__::TempStorage storage; __VA_ARGS__ it(storage)
#define WARP(size, ...) __shared__ typename __VA_ARGS__::TempStorage storage[128 / size]; __VA_ARGS__ it(storage[T / size])

const int LAST = 1 << 30;
struct Less { __device__ bool operator()(int a, int b) const { return a < b; } };
struct Plus { __device__ int operator()(int a, int b) const { return a + b; } };
struct Minus { __device__ int operator()(int a, int b) const { return a - b; } };
struct Differ { __device__ bool operator()(int a, int b) const { return a != b; } };

__device__ int total(const int *in, int n) {
    ITEMS(0);
    return items[0] + items[1] + items[2] + items[3];
}

KERNEL(sorted_by_merging) { ITEMS(LAST); BLOCK(BlockMergeSort<int, 128, 4>); it.Sort(items, Less()); STORE; }
KERNEL(sorted_by_merging_a_part) { ITEMS(0); BLOCK(BlockMergeSort<int, 128, 4>); it.Sort(items, Less(), n, LAST); STORE; }
KERNEL(sorted_by_radix) { ITEMS(LAST); BLOCK(BlockRadixSort<int, 128, 4>); it.Sort(items); STORE; }

KERNEL(sorted_by_merging_pairs) {
    ITEMS(LAST);
    int keys[4] = {items[0], items[1], items[2], items[3]};
    BLOCK(BlockMergeSort<int, 128, 4, int>);
    it.StableSort(keys, items, Less());
    STORE;
}

KERNEL(runs_by_merging) { ITEMS(LAST); WARP(16, WarpMergeSort<int, 4, 16>); it.Sort(items, Less()); STORE; }

template <BlockReduceAlgorithm A> __device__ void sum(int *out, const int *in, int n) {
    BLOCK(BlockReduce<int, 128, A>);
    int all = it.Sum(total(in, n), (n + 3) / 4);
    if (T == 0) out[0] = all;
}
KERNEL(sum_by_raking) { sum<BLOCK_REDUCE_RAKING>(out, in, n); }
KERNEL(sum_by_commutative_raking) { sum<BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY>(out, in, n); }
KERNEL(sum_by_warps) { sum<BLOCK_REDUCE_WARP_REDUCTIONS>(out, in, n); }

template <int SIZE> __device__ void sum_of_groups(int *out, const int *in, int n) {
    __shared__ typename WarpReduce<int, SIZE>::TempStorage storage[128];
    int group = SIZE == 7 ? T / 32 : T / SIZE, own = total(in, n);
    if (SIZE == 7 && T % 32 >= 7) return (void)atomicAdd(out, own);
    int all = WarpReduce<int, SIZE>(storage[group]).Reduce(own, Plus());
    if (T % (SIZE == 7 ? 32 : SIZE) == 0) atomicAdd(out, all);
}
KERNEL(sum_of_whole_warps) { sum_of_groups<32>(out, in, n); }
KERNEL(sum_of_quarter_warps) { sum_of_groups<8>(out, in, n); }
KERNEL(sum_of_seven_lanes) { sum_of_groups<7>(out, in, n); }

template <BlockScanAlgorithm A> __device__ void scan(int *out, const int *in, int n) {
    ITEMS(0);
    BLOCK(BlockScan<int, 128, A>);
    it.InclusiveSum(items, items);
    STORE;
}
KERNEL(scan_by_raking) { scan<BLOCK_SCAN_RAKING>(out, in, n); }
KERNEL(scan_by_memoized_raking) { scan<BLOCK_SCAN_RAKING_MEMOIZE>(out, in, n); }
KERNEL(scan_by_warps) { scan<BLOCK_SCAN_WARP_SCANS>(out, in, n); }

KERNEL(sum_by_warp_scans) {
    WARP(16, WarpScan<int, 16>);
    int own = total(in, n), before;
    it.ExclusiveSum(own, before);
    if (T % 16 == 15) atomicAdd(out, before + own);
}

template <BlockLoadAlgorithm L, BlockStoreAlgorithm S> __device__ void copy(int *out, const int *in, int n) {
    int items[4];
    { BLOCK(BlockLoad<int, 128, 4, L>); it.Load(in, items, n); }
    { BLOCK(BlockStore<int, 128, 4, S>); it.Store(out, items, n); }
}
KERNEL(copy_transposed) { copy<BLOCK_LOAD_TRANSPOSE, BLOCK_STORE_TRANSPOSE>(out, in, n); }
KERNEL(copy_transposed_by_warps) { copy<BLOCK_LOAD_WARP_TRANSPOSE, BLOCK_STORE_WARP_TRANSPOSE>(out, in, n); }
KERNEL(copy_in_time_slices) { copy<BLOCK_LOAD_WARP_TRANSPOSE_TIMESLICED, BLOCK_STORE_WARP_TRANSPOSE_TIMESLICED>(out, in, n); }
KERNEL(copy_vectorized) { copy<BLOCK_LOAD_VECTORIZE, BLOCK_STORE_VECTORIZE>(out, in, n); }

KERNEL(copy_by_warps) {
    int items[4], first = T / 32 * 128;
    { WARP(32, WarpLoad<int, 4, WARP_LOAD_TRANSPOSE>); it.Load(in + first, items, n - first); }
    { WARP(32, WarpStore<int, 4, WARP_STORE_TRANSPOSE>); it.Store(out + first, items, n - first); }
}

KERNEL(copy_exchanged) {
    ITEMS(0);
    { WARP(32, WarpExchange<int, 4>); it.BlockedToStriped(items, items); __syncwarp(); it.StripedToBlocked(items, items); }
    { BLOCK(BlockExchange<int, 128, 4>); it.BlockedToStriped(items, items); }
    StoreDirectStriped<128>(T, out, items, n);
}

KERNEL(steps_by_subtraction) { ITEMS(0); BLOCK(BlockAdjacentDifference<int, 128>); it.SubtractLeft(items, items, Minus()); STORE; }

KERNEL(steps_by_shuffling) {
    ITEMS(0);
    int before[4] = {}, heads[4];
    { BLOCK(BlockShuffle<int, 128>); it.Up(items, before); }
    { BLOCK(BlockDiscontinuity<int, 128>); it.FlagHeads(heads, items, Differ()); }
    for (int i = 0; i < 4; i++) items[i] = heads[i] ? items[i] - before[i] : 0;
    STORE;
}

template <BlockHistogramAlgorithm A> __device__ void sum_of_bins(int *out, const int *in, int n) {
    __shared__ int bins[256];
    ITEMS(0);
    BLOCK(BlockHistogram<int, 128, 4, 256, A>);
    it.Histogram(items, bins);
    __syncthreads();
    atomicAdd(out, T * bins[T] + (T + 128) * bins[T + 128]);
}
KERNEL(sum_of_sorted_bins) { sum_of_bins<BLOCK_HISTO_SORT>(out, in, n); }
KERNEL(sum_of_atomic_bins) { sum_of_bins<BLOCK_HISTO_ATOMIC>(out, in, n); }

template <class Group> __device__ void sum_in(Group group, int *out, const int *in, int n) {
    int all = cg::reduce(group, total(in, n), Plus());
    if (group.thread_rank() == group.size() - 1) atomicAdd(out, all);
}
KERNEL(sum_of_tiles) { sum_in(cg::tiled_partition<16>(cg::this_thread_block()), out, in, n); }
KERNEL(sum_of_tiles_of_two_warps) { sum_in(cg::tiled_partition<64>(cg::this_thread_block()), out, in, n); }
KERNEL(sum_of_labels) { sum_in(cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), T % 3), out, in, n); }

KERNEL(sum_of_coalesced_threads) {
    if (4 * T >= n) return;
    cg::coalesced_group group = cg::coalesced_threads();
    int all = cg::inclusive_scan(group, total(in, n));
    if (group.thread_rank() == group.size() - 1) atomicAdd(out, all);
}

KERNEL(copy_asynchronously) {
    __shared__ alignas(16) int tile[512];
    cg::thread_block block = cg::this_thread_block();
    cg::memcpy_async(block, tile, in, sizeof(int) * n);
    cg::wait(block);
    for (int i = 127 - T; i < n; i += 128) out[i] = tile[i];
}

KERNEL(copy_behind_a_barrier) {
    __shared__ alignas(16) int tile[512];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    cg::thread_block block = cg::this_thread_block();
    if (T == 0) init(&barrier, 128);
    block.sync();
    cuda::memcpy_async(block, tile, in, cuda::aligned_size_t<4>(sizeof(int) * n), barrier);
    barrier.arrive_and_wait();
    for (int i = 127 - T; i < n; i += 128) out[i] = tile[i];
}

KERNEL(copy_through_a_pipeline) {
    __shared__ alignas(16) int stages[2][128];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    cg::thread_block block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int done = 0, asked = 0; done < 4; done++) {
        for (; asked < 4 && asked < done + 2; asked++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, stages[asked % 2], in + 128 * asked, cuda::aligned_size_t<16>(512), pipeline);
            pipeline.producer_commit();
        }
        pipeline.consumer_wait();
        if (128 * done + 127 - T < n) out[128 * done + 127 - T] = stages[done % 2][127 - T];
        pipeline.consumer_release();
    }
}

// This one is wrong: its second scan reuses the storage with no barrier.
KERNEL(faulty_scans) {
    ITEMS(0);
    BLOCK(BlockScan<int, 128, BLOCK_SCAN_WARP_SCANS>);
    it.InclusiveSum(items, items);
    it.InclusiveSum(items, items); // found
    STORE;
}
