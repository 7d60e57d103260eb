// Kernels that call functions of the driver's.
// ptx: -lineinfo -arch=compute_75

#define KERNEL extern "C" __global__ void
extern "C" __device__ void cudaGraphSetConditional(unsigned long long handle, unsigned value);

KERNEL count_down(unsigned long long handle, unsigned *left) { cudaGraphSetConditional(handle, --*left); }

struct Node { Node *next; unsigned value; };
__device__ Node *list;

// Adds up to `count` nodes of this size, and says how many there was room for.
KERNEL push(unsigned count, unsigned size, unsigned *pushed) {
    for (*pushed = 0; *pushed < count; ++*pushed) {
        Node *node = (Node *)malloc(size);
        if (!node) return;
        *node = {list, *pushed + 1};
        list = node;
    }
}

KERNEL drain(unsigned *sum) {
    for (*sum = 0; Node *node = list; free(node)) {
        *sum += node->value;
        list = node->next;
    }
    free(nullptr);
}
