"""Calls cuBLAS through ctypes, with NumPy's arrays. The scripts that use it run on a GPU too."""

import ctypes
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
cuda, blas, lt = (ctypes.CDLL(it) for it in ["libcuda.so.1", "libcublas.so.13", "libcublasLt.so.13"])
random = np.random.default_rng(1)
TYPES: dict[str, Any] = {"S": np.float32, "D": np.float64, "C": np.complex64, "Z": np.complex128}
CODES: dict[Any, int] = {np.float32: 0, np.float64: 1, np.float16: 2, np.int8: 3, np.complex64: 4, np.int32: 10}


def status(library: ctypes.CDLL, name: str, *arguments: Any) -> int:
    """An integer is passed as a word, and a NumPy number or array by its address on the host."""
    kept = [np.array(it) if isinstance(it, np.generic) else it for it in arguments]
    words = [it.ctypes.data if isinstance(it, np.ndarray) else int(it) for it in kept]
    return int(getattr(library, name)(*map(ctypes.c_int64, words)))


def call(library: ctypes.CDLL, name: str, *arguments: Any) -> None:
    code = status(library, name, *arguments)
    assert code == 0, f"{name} returned {code}"


def new(library: ctypes.CDLL, name: str, *arguments: Any) -> int:
    out = np.zeros(1, np.int64)
    call(library, name, out, *arguments)
    return int(out[0])


class Device:
    """A buffer that holds an array's bytes. Its `view` picks from those what a routine is to see."""

    def __init__(self, stored: Array, view: Any = ...) -> None:
        self.stored, self.view = np.ascontiguousarray(stored), view
        self.address = new(cuda, "cuMemAlloc_v2", max(self.stored.nbytes, 1))
        call(cuda, "cuMemcpyHtoD_v2", self.address, self.stored, self.stored.nbytes)

    def __int__(self) -> int:
        return self.address

    def __del__(self) -> None:
        call(cuda, "cuMemFree_v2", self.address)

    def expect(self, wanted: Any, what: Any, tolerance: float = 0) -> None:
        """Holds what the routine sees against `wanted`, transposed if a matrix, and all else against before."""
        found, whole = np.empty_like(self.stored), self.stored.copy()
        call(cuda, "cuMemcpyDtoH_v2", found, self.address, found.nbytes)
        whole[self.view] = np.swapaxes(wanted, -1, -2) if np.ndim(wanted) > 1 else wanted
        close(found, whole, what, tolerance)


def close(found: Any, wanted: Any, what: Any, tolerance: float = 0) -> None:
    kind = np.asarray(found).dtype
    tolerance = tolerance or (0 if kind.kind in "iu" else 64 * float(np.finfo(kind).eps))
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, err_msg=str(what))


def values(kind: Any, *shape: int) -> Array:
    if np.dtype(kind).kind == "i":
        return random.integers(-128, 128, shape).astype(kind)
    real, imaginary = random.uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(kind).kind == "c" else real).astype(kind)


def matrix(entries: Array, padding: int = 3) -> tuple[Device, int]:
    """One matrix or a batch, column by column, and its leading dimension. The padding must stay as it is."""
    *batch, rows, columns = entries.shape
    stored = np.full((*batch, columns, rows + padding), 77, entries.dtype)
    stored[..., :rows] = np.swapaxes(entries, -1, -2)
    return Device(stored, np.s_[..., :rows]), rows + padding


def vector(entries: Array, step: int) -> tuple[Device, int]:
    stored = np.full((len(entries) - 1) * abs(step) + 1, 77, entries.dtype)
    stored[::step] = entries
    return Device(stored, np.s_[::step]), step


def operated(entries: Array, operation: int) -> Array:
    """Applies a `cublasOperation_t`, which is its own inverse."""
    turned = np.swapaxes(entries, -1, -2)
    return [entries, turned, turned.conj()][operation]


def pointers(batch: Device) -> Device:
    return Device(batch.address + batch.stored.strides[0] * np.arange(len(batch.stored)))


def describe(sort: str, given: tuple[int, ...], attributes: dict[int, Any]) -> int:
    descriptor = new(lt, f"cublasLt{sort}Create", *given)
    for number, value in attributes.items():
        value = np.int64(int(value)) if isinstance(value, Device) else value
        call(lt, f"cublasLt{sort}SetAttribute", descriptor, number, value, value.nbytes)
    return descriptor


call(cuda, "cuInit", 0)
call(cuda, "cuCtxSetCurrent", new(cuda, "cuDevicePrimaryCtxRetain", 0))
