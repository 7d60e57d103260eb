// ptx: -lineinfo
// ptx(debug): -G
// The tests find lines by the words in their comments.
struct Point { float x, y; short tag[2]; };
struct Flags { unsigned low : 3; int middle : 5; unsigned char rest; };
enum Mode { Plain, Doubled = 5 };
struct Node { Node *next; int value; };
__constant__ float weights[3] = {1, 2, 4};

__device__ __forceinline__ float square(float v) {
    return v * v;  // squaring
}

__device__ __noinline__ float length(Point p) {
    float sum = square(p.x);  // first call
    sum += square(p.y);  // second call
    return sum;  // returning
}

extern "C" __global__ void shapes(float *out, int n, Point origin, Mode mode) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // index
    if (i >= n)  // guard
        return;  // leaving
    // nothing
    Flags flags = {unsigned(i), -3, 200};  // flags
    float terms[3];
    for (int k = 0; k < 3; k++)  // loop
        terms[k] = weights[k] * i;  // term
    Point p = {terms[1], origin.y, {short(i), short(-i)}};  // point
    float result = length(p);  // calling
    out[i] = result * (mode == Doubled ? 2 : 1) + flags.low;  // storing
}
// outside

extern "C" __global__ void reverse(float *out, int waits) {
    __shared__ float tile[2][32];
    int t = threadIdx.x;
    tile[t / 32][t % 32] = t + 100 * blockIdx.x;  // filling
    if (waits)
        __syncthreads();  // barrier
    float mirrored = tile[1 - t / 32][31 - t % 32];  // reading
    out[64 * blockIdx.x + t] = mirrored;  // mirrored
}

__device__ __noinline__ int factorial(int n) {
    if (n <= 1)
        return 1;  // bottom
    return n * factorial(n - 1);  // recursing
}

extern "C" __global__ void recursive(float *out) {
    out[threadIdx.x] = factorial(threadIdx.x + 3);
}

extern "C" __global__ void lists(float *out) {
    Node *head = nullptr;
    for (int k = 1; k <= 3; k++) {
        Node *node = (Node *)malloc(sizeof(Node));
        *node = {head, 10 * k};
        head = node;
    }
    long long started = clock64();  // built
    int sum = 0;
    while (head) {
        Node *next = head->next;
        sum += head->value;
        free(head);
        head = next;
    }
    printf("sum %d\n", sum);
    out[0] = sum + (clock64() < started);  // freed
}

extern "C" __global__ void roots(float *out, int start) {
    float sum = 0;
    for (int k = 0; k < 5; k++)
        sum += __logf(float(start - k));  // logarithm
    out[threadIdx.x] = sum;
}

extern "C" __global__ void stuck(float *out) {
    if (threadIdx.x < 16)
        __syncthreads();  // waiting
    else
        __syncwarp();  // missing
    out[0] = 1;
}

extern "C" __global__ void endless(volatile float *out) {
    while (out[0] == 0) {}  // spinning
}

extern "C" __global__ void counting(float *out, int rounds) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int round = 0; round < rounds; round++)
        out[i] += i % 7;  // counting
}
