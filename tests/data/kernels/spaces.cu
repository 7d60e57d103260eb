// Every state space, by name and through generic pointers.
// ptx:
// ptx(debug): -G

#define KERNEL extern "C" __global__ void

struct Node { short weight; double scale; const Node *next; };

__device__ int primes[8] = {2, 3, 5, 7, 11};
__device__ int *third_prime = &primes[2];
__device__ const char *words[2] = {"zero", "one"};
__device__ const Node tail = {-3, 0.25, nullptr};
__device__ const Node head = {40, 1.5, &tail};
__device__ unsigned launches;
__constant__ float weights[4] = {0.5f, -1.0f, 2.0f, 8.0f};

KERNEL read_globals(double *out, int one) {
    for (int i = 0; i < 8; i++) *out++ = primes[i];
    *out++ = third_prime[one];
    *out++ = words[one][2];
    double sum = 0;
    for (const Node *node = one ? &head : &tail; node; node = node->next)
        sum += node->weight * node->scale;
    *out++ = sum;
    *out++ = weights[one + 2];
    *out++ = ++launches;
}

__device__ __noinline__ float first_two(const float *values) { return values[0] + values[1]; }

// The lanes of one load point into four spaces.
KERNEL mix_spaces(float *out, const float *global) {
    __shared__ float shared[65];
    int t = threadIdx.x;
    float local[3] = {-1.0f * t, -2.0f * t, -3.0f * t};
    shared[t] = shared[64] = 100;
    __syncthreads();
    shared[t] += t;
    __syncthreads();
    const float *choices[4] = {global + t, shared + t, local + (t & 4) / 4, weights + t % 3};
    out[t] = first_two(choices[t % 4]);
}

__device__ __noinline__ int space_of(const void *p) {
    return __isConstant(p) ? 3 : __isLocal(p) ? 2 : __isShared(p) ? 1 : __isGlobal(p) ? 0 : -1;
}

KERNEL name_spaces(int *out) {
    __shared__ int shared;
    int local;
    const void *choices[4] = {out, &shared, &local, weights};
    out[threadIdx.x] = space_of(choices[threadIdx.x]);
}

// Static and dynamic shared memory must not overlap, nor one block's with another's.
KERNEL reverse_through_shared(int *values) {
    __shared__ char tags[3];
    extern __shared__ int4 dynamic[];
    int t = threadIdx.x, n = blockDim.x;
    int4 *quads = (int4 *)values + blockIdx.x * n;
    if (t < 3) tags[t] = t + blockIdx.x;
    dynamic[t] = quads[t];
    __syncthreads();
    int4 q = dynamic[n - 1 - t];
    quads[t] = make_int4(q.w, q.z, q.y, q.x + tags[t % 3]);
}

KERNEL sort_in_local(unsigned *values) {
    unsigned mine[12], *row = values + 12 * (blockIdx.x * blockDim.x + threadIdx.x);
#pragma unroll 1
    for (int i = 0; i < 12; i++) {
        int j = i;
        for (; j > 0 && mine[j - 1] > row[i]; j--) mine[j] = mine[j - 1];
        mine[j] = row[i];
    }
    for (int i = 0; i < 12; i++) row[i] = mine[i];
}

struct Mixed { signed char tag; double scale; short table[5]; float2 pair; };

KERNEL read_parameters(signed char small, const __grid_constant__ Mixed fixed, unsigned short half,
                       Mixed changed, bool flag, double *out) {
    int t = threadIdx.x;
    changed.table[t] += small;
    out[t] = first_two(&fixed.pair.x) + fixed.table[t] * fixed.scale + fixed.tag
           + changed.table[t] + changed.table[(t + 1) % 5] + (flag ? half : 0);
}

#define SPECIAL(name) [] { unsigned v; asm volatile("mov.u32 %0, %%" name ";" : "=r"(v)); return v; }()

KERNEL read_special_registers(unsigned *out) {
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    long long start = clock64();
    unsigned values[] = {
        threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z,
        (unsigned)warpSize, SPECIAL("laneid"), SPECIAL("lanemask_eq"), SPECIAL("lanemask_lt"),
        SPECIAL("lanemask_le"), SPECIAL("lanemask_gt"), SPECIAL("lanemask_ge"),
        SPECIAL("dynamic_smem_size"), SPECIAL("total_smem_size") >= SPECIAL("dynamic_smem_size"),
        SPECIAL("smid") < SPECIAL("nsmid"), SPECIAL("warpid") < SPECIAL("nwarpid"),
        clock64() >= start,
    };
    out += 18 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    for (unsigned value : values) *out++ = value;
}
