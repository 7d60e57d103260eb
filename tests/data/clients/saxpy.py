"""saxpy through cuda-bindings, which resolves the whole driver by cuGetProcAddress."""

import ctypes
from pathlib import Path
from typing import Any

from cuda.bindings import driver  # type: ignore


def check(result: tuple[Any, ...]) -> Any:
    status, *values = result
    assert status == driver.CUresult.CUDA_SUCCESS, status
    return values[0] if values else None


check(driver.cuInit(0))
check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
module = check(driver.cuModuleLoadData(Path("saxpy.ptx").read_bytes() + b"\0"))
kernel = check(driver.cuModuleGetFunction(module, b"saxpy"))

hosts = [(ctypes.c_float * 4)(*values) for values in ([1, 2, 3, 4], [10, 20, 30, 40])]
x, y = (check(driver.cuMemAlloc(16)) for _ in hosts)
for buffer, host in zip((x, y), hosts):
    check(driver.cuMemcpyHtoD(buffer, ctypes.addressof(host), 16))
types = (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
check(driver.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, 0, ((2.0, int(x), int(y), 4), types), 0))
check(driver.cuMemcpyDtoH(ctypes.addressof(hosts[1]), y, 16))
print(*(f"{value:g}" for value in hosts[1]))
