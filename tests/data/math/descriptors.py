"""Prints what cuBLASLt says of its descriptors, for which NVIDIA's needs no GPU. It takes the library's name."""

import ctypes
import sys

lt = ctypes.CDLL(sys.argv[1])
SORTS = [
    ("MatrixLayout", [0, 3, 5, 7], range(16)),
    # NVIDIA's answers for 16 too, which its header does not have.
    ("MatmulDesc", [68, 0], [*range(16), *range(17, 44)]),
    ("MatmulPreference", [], range(19)),
    ("MatrixTransformDesc", [2], range(6)),
]
for sort, given, attributes in SORTS:
    descriptor, size, value = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_uint64()
    create, get, put = (getattr(lt, f"cublasLt{sort}{it}") for it in ["Create", "GetAttribute", "SetAttribute"])
    print(sort, create(ctypes.byref(descriptor), *map(ctypes.c_int64, given)))
    for number in attributes:
        value.value = size.value = 0
        asked = get(descriptor, number, None, ctypes.c_size_t(0), ctypes.byref(size))
        print(number, asked, size.value, get(descriptor, number, ctypes.byref(value), size, None), value.value)
        print(put(descriptor, number, ctypes.byref(value), size))
    value.value = 0
    for number, length in [(0, 4), (0, 8), (99, 4)]:
        print(put(descriptor, number, ctypes.byref(value), ctypes.c_size_t(length)))
    print(put(None, 0, ctypes.byref(value), ctypes.c_size_t(4)), getattr(lt, f"cublasLt{sort}Destroy")(descriptor))
