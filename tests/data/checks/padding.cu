// Copies of structs whose padding nothing writes. With `forget`, nothing writes a member either.
// ptx: -lineinfo
// ptx(debug): -G
#define KERNEL(name) extern "C" __global__ void name(char *from, char *to, int *out, int forget)
#define T threadIdx.x

struct Narrow { char key; short value; };
struct Tagged { char key; int value; };
struct Wide { char key; long long value; };
struct __align__(64) Line { int key, value; };

// A thread writes a struct, its neighbour copies that, and a third uses the copy.
template <class S, class Copy> __device__ void relay(char *from, char *to, int *out, int forget) {
    S *first = (S *)from, *second = (S *)to;
    first[T].key = T;
    if (!forget) first[T].value = 10;
    __syncthreads();
    Copy::run(second + T, first + (T ^ 1));
    __syncthreads();
    out[T] = second[T ^ 2].key + second[T ^ 2].value;
}

struct Assign {
    template <class S> static __device__ void run(S *to, S *from) { *to = *from; }
};
struct Bytes {
    template <class S> static __device__ void run(S *to, S *from) { memcpy(to, from, sizeof(S)); }
};
struct Staged {
    template <class S> static __device__ void run(S *to, S *from) {
        __shared__ S tile[4];
        tile[T ^ 3] = *from;
        __syncthreads();
        *to = tile[T ^ 3];
    }
};

KERNEL(narrow) {
    relay<Narrow, Assign>(from, to, out, forget);
}
KERNEL(tagged) {
    relay<Tagged, Assign>(from, to, out, forget);
}
KERNEL(wide) {
    relay<Wide, Assign>(from, to, out, forget);
}
KERNEL(line) {
    relay<Line, Assign>(from, to, out, forget);
}
KERNEL(bytes) {
    relay<Tagged, Bytes>(from, to, out, forget);
}
KERNEL(staged) {
    relay<Wide, Staged>(from, to, out, forget);
}

// No padding follows a variable.
KERNEL(neighbours) {
    __shared__ int first, second;
    if (T == 0) first = out[8];
    if (T == 1 && !forget) second = out[9];
    __syncthreads();
    out[T] = first;
    out[T + 4] = second;
}

// Nothing tells whether these words are an array's or a struct's.
KERNEL(words) { ((int *)to)[T] = ((int *)from)[T]; }

// In the rest, one thread reads `count` numbers, of which the host may have written too few.
#define ARRAY(name, In, Out) extern "C" __global__ void name(In *from, Out *to, int count)

ARRAY(ints, int, int) {
    for (int i = 0; i < count; i++) to[i] = from[i];
}
ARRAY(floats, float, float) {
    for (int i = 0; i < count; i++) to[i] = from[i];
}
ARRAY(widened, int, long long) {
    for (int i = 0; i < count; i++) to[i] = from[i];
}
ARRAY(chosen, int, int) {
    int before = from[count - 2], last = from[count - 1];
    to[0] = last > 3 ? last : before;
}
ARRAY(tripled, int, int) {
    __shared__ volatile int tile[32];
    for (int i = 0; i < count; i++) tile[i] = 3 * from[i];
    for (int i = 0; i < count; i++) to[i] = tile[i];
}
