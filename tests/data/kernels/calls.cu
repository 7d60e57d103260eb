// Calls, and control flow in which the lanes of a warp part ways.
// ptx:
// ptx(debug): -G

#define KERNEL extern "C" __global__ void
#define CALLED __device__ __noinline__

CALLED unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

// Each frame reads an array in its caller's frame, and needs its own again after the call.
CALLED unsigned odd_step(const unsigned *above, unsigned depth);
CALLED unsigned even_step(const unsigned *above, unsigned depth) {
    unsigned mine[2] = {above[1] + depth, above[0] * 3};
    return (depth ? odd_step(mine, depth - 1) : 0) * 5 + mine[depth & 1];
}
CALLED unsigned odd_step(const unsigned *above, unsigned depth) {
    return depth ? even_step(above, depth - 1) + 1 : above[0];
}

KERNEL recurse(unsigned *out) {
    unsigned t = threadIdx.x, seed[2] = {t, 1};
    out[2 * t] = fibonacci(t % 11);
    out[2 * t + 1] = even_step(seed, t % 7);
}

__device__ int twice(int x) { return 2 * x; }
__device__ int square(int x) { return x * x; }
__device__ int negate(int x) { return -x; }
__device__ int (*operations[3])(int) = {twice, square, negate};

struct Shape { __device__ virtual int area() const = 0; };
struct Square : Shape { int side; __device__ int area() const override { return side * side; } };
struct Strip : Shape { int length; __device__ int area() const override { return 3 * length; } };
CALLED int area_of(const Shape &shape) { return shape.area(); }

KERNEL call_indirectly(int *out) {
    int t = threadIdx.x;
    Square square;
    Strip strip;
    square.side = strip.length = t;
    out[2 * t] = operations[t % 3](operations[t / 3 % 3](t));
    out[2 * t + 1] = t % 5 ? area_of(square) : area_of(strip);
}

struct Record { signed char tag; double weight; short parts[3]; };
CALLED Record advance(Record record, signed char by, bool flip, float2 scale) {
    record.parts[by & 1] += by;
    record.weight *= flip ? scale.x : scale.y;
    record.tag = -record.tag;
    return record;
}

KERNEL pass_structs(double *out) {
    int t = threadIdx.x;
    Record before = {(signed char)t, 0.5 * t, {10, 20, 30}};
    Record after = advance(before, -t, t % 3 == 0, make_float2(2, -4));
    out[t] = after.weight + after.tag + 3 * after.parts[0] + 5 * after.parts[1] + before.parts[t & 1];
}

// A switch in a loop with several exits, and a jump into its middle.
KERNEL wander(unsigned *out) {
    unsigned t = blockIdx.x * blockDim.x + threadIdx.x, x = t, steps = 0;
    if (t % 5 == 0) goto middle;
    while (++steps < 40) {
        switch (x % 8) {
        case 0: x = x / 8 + 3; continue;
        case 1: x += 5;
        case 2: x *= 3; break;
        case 3: if (x % 11 == 0) return; x += 14; break;
        case 5: if (x % 7 == 0) goto done; x ^= 9; break;
        case 6: x >>= 1; break;
        default: x += steps;
        }
    middle:
        x += 2;
    }
done:
    out[t] = x * 64 + steps;
}

// Both copies declare the same names and labels, and `count` is declared again further in.
__device__ __forceinline__ unsigned triangle(unsigned n) {
    unsigned sum;
    asm("{ .reg .u32 count, total; .reg .pred done;\n"
        "  mov.u32 count, %1; mov.u32 total, 0;\n"
        "again: setp.eq.u32 done, count, 0; @done bra finish;\n"
        "  add.u32 total, total, count; sub.u32 count, count, 1;\n"
        "  { .reg .u32 count; mov.u32 count, 100; add.u32 total, total, count; }\n"
        "  bra again;\n"
        "finish: mov.u32 %0, total; }"
        : "=r"(sum) : "r"(n));
    return sum;
}

KERNEL inline_assembly(unsigned *out) {
    out[threadIdx.x] = triangle(threadIdx.x) - triangle(threadIdx.x % 4);
}
