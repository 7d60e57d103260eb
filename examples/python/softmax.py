"""A Triton kernel that gives NaN for large inputs. docs/python.md finds the line that makes it."""

import cupy
import triton
import triton.language as tl


class Pointer:
    """What Triton needs to know of an array. A PyTorch tensor has both already."""

    def __init__(self, array):
        self.dtype, self.data_ptr = array.dtype, lambda: array.data.ptr


@triton.jit
def softmax(x, out, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    powers = tl.exp(tl.load(x + i))
    tl.store(out + i, powers / tl.sum(powers))


def softmax_of(values):
    x = cupy.array(values, cupy.float32)
    out = cupy.empty_like(x)
    softmax[(1,)](Pointer(x), Pointer(out), len(values))
    return out.get()


cupy.cuda.set_allocator(None)
if __name__ == "__main__":
    print(softmax_of([1, 2, 100, 3]))
