"""A Numba kernel to step through. The tests know its lines by their numbers."""

import numpy as np
from numba import cuda


@cuda.jit(device=True)
def square(v):
    return v * v


@cuda.jit
def mirror(a, out):
    tile = cuda.shared.array(32, np.float32)
    i = cuda.grid(1)
    x = a[i, 1]
    tile[cuda.threadIdx.x] = x
    cuda.syncthreads()
    y = square(tile[31 - cuda.threadIdx.x])
    total = 0
    total += y + 0.5
    out[i] = y / (x - x) if i == 2 else total + 0.5


out = cuda.device_array(64, np.float32)
mirror[2, 32](cuda.to_device(np.asfortranarray(np.arange(128, dtype=np.float32).reshape(64, 2))), out)
print(out.copy_to_host()[:3])
