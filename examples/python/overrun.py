"""A Numba kernel that tests `i <= n` where it means `i < n`. docs/python.md finds the bug."""

import numpy as np
from numba import cuda


@cuda.jit
def twice(x):
    i = cuda.grid(1)
    if i <= x.size:
        x[i] *= 2


x = cuda.to_device(np.ones(100_000, np.float32))
twice[391, 256](x)
print(x.copy_to_host()[:3])
