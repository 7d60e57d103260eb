// Products of square f16 matrices, by rows, as people write them for tensor cores.
// ptx: -arch=compute_80

// Eight warps make 128 x 64 results, from tiles in shared memory that are 32 deep.
#define STAGE_TILES \
    __shared__ __align__(16) unsigned short as[128][40], bs[32][72]; \
    __syncthreads(); \
    for (int i = threadIdx.x; i < 512; i += 256) \
        *(uint4 *)&as[i / 4][i % 4 * 8] = *(const uint4 *)&a[(blockIdx.y * 128 + i / 4) * n + k0 + i % 4 * 8]; \
    *(uint4 *)&bs[threadIdx.x / 8][threadIdx.x % 8 * 8] = \
        *(const uint4 *)&b[(k0 + threadIdx.x / 8) * n + blockIdx.x * 64 + threadIdx.x % 8 * 8]; \
    __syncthreads()
#define KERNEL(name) extern "C" __global__ void name(const unsigned short *a, const unsigned short *b, float *c, int n)
#define SHARED(place) "r"((unsigned)__cvta_generic_to_shared(&place))
#define FOUR(kind, x) kind((x)[0]), kind((x)[1]), kind((x)[2]), kind((x)[3])
#define EIGHT(kind, x) FOUR(kind, x), FOUR(kind, x + 4)
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < count; i++)

KERNEL(by_mma) {
    int lane = threadIdx.x % 32, row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32;
    float sums[2][4][4] = {};
    for (int k0 = 0; k0 < n; k0 += 32) {
        STAGE_TILES;
        EACH(k, 2) {
            unsigned x[2][4], y[2][4];
            EACH(i, 2) {
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                    : FOUR("=r", x[i]) : SHARED(as[row + 16 * i + lane % 16][16 * k + lane / 16 * 8]) : "memory");
                asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                    : FOUR("=r", y[i]) : SHARED(bs[16 * k + lane % 16][column + 16 * i + lane / 16 * 8]) : "memory");
            }
            EACH(i, 2) EACH(j, 4)
                asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : FOUR("+f", sums[i][j]) : FOUR("r", x[i]), "r"(y[j / 2][j % 2 * 2]), "r"(y[j / 2][j % 2 * 2 + 1]));
        }
    }
    c += (blockIdx.y * 128 + row + lane / 4) * n + blockIdx.x * 64 + column + lane % 4 * 2;
    EACH(i, 2) EACH(j, 4) EACH(e, 4) c[(16 * i + e / 2 * 8) * n + 8 * j + e % 2] = sums[i][j][e];
}

KERNEL(by_wmma) {
    int row = threadIdx.x / 64 * 32, column = threadIdx.x / 32 % 2 * 32;
    float sums[2][2][8] = {};
    for (int k0 = 0; k0 < n; k0 += 32) {
        STAGE_TILES;
        EACH(k, 2) {
            unsigned x[2][8], y[2][8];
            EACH(i, 2) {
                asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.shared.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], 40;"
                    : EIGHT("=r", x[i]) : SHARED(as[row + 16 * i][16 * k]) : "memory");
                asm volatile("wmma.load.b.sync.aligned.row.m16n16k16.shared.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], 72;"
                    : EIGHT("=r", y[i]) : SHARED(bs[16 * k][column + 16 * i]) : "memory");
            }
            EACH(i, 2) EACH(j, 2)
                asm volatile("wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 {%0,%1,%2,%3,%4,%5,%6,%7},"
                    "{%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19,%20,%21,%22,%23}, {%0,%1,%2,%3,%4,%5,%6,%7};"
                    : EIGHT("+f", sums[i][j]) : EIGHT("r", x[i]), EIGHT("r", y[j]));
        }
    }
    c += (blockIdx.y * 128 + row) * n + blockIdx.x * 64 + column;
    EACH(i, 2) EACH(j, 2)
        asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.f32 [%8], {%0,%1,%2,%3,%4,%5,%6,%7}, %9;"
            :: EIGHT("f", sums[i][j]), "l"(c + 16 * i * n + 16 * j), "r"(n) : "memory");
}
