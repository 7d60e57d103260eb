"""Holds cuBLASLt's product against NumPy: its layouts, pointer modes and epilogues."""

from itertools import product
from typing import Any

import numpy as np
from harness import (
    CODES,
    Array,
    Device,
    call,
    describe,
    lt,
    matrix,
    new,
    operated,
    pointers,
    status,
    values,
)

handle, f32 = new(lt, "cublasLtCreate"), np.float32
M, N, K = 16, 8, 12
INVALID_VALUE = 7


class Laid:
    """A batch of matrices on the device, with its layout."""

    def __init__(self, entries: Array, by_rows: int = 0, listed: int = 0) -> None:
        self.by_rows = by_rows
        self.buffer, pitch = matrix(operated(entries, by_rows), 4)
        self.pointer = pointers(self.buffer) if listed else self.buffer
        attributes = {1: np.int32(by_rows), 5: np.int32(len(entries)), 6: np.int64(self.buffer.stored[0].size)}
        attributes |= {8: np.int32(1)} if listed else {}
        self.layout = describe("MatrixLayout", (CODES[entries.dtype.type], *entries.shape[1:], pitch), attributes)

    def expect(self, wanted: Array, what: Any) -> None:
        self.buffer.expect(operated(wanted, self.by_rows), what)


def multiply(a: Laid, b: Laid, c: Laid, d: Laid, alpha: Any, beta: Any, options: dict[int, Any], compute: int = 68) -> None:
    descriptor, found, count = describe("MatmulDesc", (compute, 0), options), np.zeros(12, np.int64), np.zeros(1, np.int32)
    layouts = a.layout, b.layout, c.layout, d.layout
    call(lt, "cublasLtMatmulAlgoGetHeuristic", handle, descriptor, *layouts, describe("MatmulPreference", (), {}), 1, found, count)
    assert count[0] == 1
    factors = a.pointer, a.layout, b.pointer, b.layout
    call(lt, "cublasLtMatmul", handle, descriptor, alpha, *factors, beta, c.pointer, c.layout, d.pointer, d.layout, found, 0, 0, 0)
    call(lt, "cublasLtMatmulDescDestroy", descriptor)


def gelu(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


a, b, c = values(f32, 2, M, K), values(f32, 2, K, N), values(f32, 2, M, N)
alpha, beta = f32(1.5), f32(-0.5)
for ta, tb, by_rows, listed in product(range(2), repeat=4):
    d = Laid(0 * c, by_rows, listed)
    factors = Laid(operated(a, ta), by_rows, listed), Laid(operated(b, tb), 0, listed)
    multiply(*factors, Laid(c, by_rows, listed), d, alpha, beta, {3: np.int32(ta), 4: np.int32(tb)})
    d.expect(alpha * a @ b + beta * c, (ta, tb, by_rows, listed))

a, b, c, alphas, betas = a[:1], b[:1], c[:1], values(f32, M, 1), values(f32, M, 1)
da, db, dc, d = Laid(a), Laid(b), Laid(c), Laid(c)
modes: list[tuple[int, Any, Any, Array]] = [
    (1, Device(np.array(alpha)), Device(np.array(beta)), alpha * a @ b + beta * c),
    (2, Device(alphas), Device(betas), alphas * (a @ b) + betas * c),
    (3, Device(alphas), beta, alphas * (a @ b)),
    (4, Device(alphas), beta, alphas * (a @ b) + beta * c),
]
for mode, first, second, wanted in modes:
    multiply(da, db, dc, d, first, second, {2: np.int32(mode)})
    d.expect(wanted, ("pointer mode", mode))

plain, bias = (alpha * a @ b + beta * c).astype(float), values(f32, M)
biased, kept, mask = plain + bias[:, None], Device(np.zeros((N, M), f32)), Device(np.zeros((N, 16), np.uint8), np.s_[:, :2])
slope = (gelu(biased + 1e-6) - gelu(biased - 1e-6)) / 2e-6
epilogues: list[tuple[int, Any, Any, Any]] = [
    (2, np.maximum(plain, 0), None, None),
    (4, biased, None, None),
    (32, gelu(plain), None, None),
    (134, np.maximum(biased, 0), None, np.packbits(biased[0] > 0, axis=0, bitorder="little")),
    (152, plain * (biased > 0), (plain * (biased > 0)).sum(2)[0], None),
    (164, gelu(biased), None, biased[0]),
    (208, plain * slope, (plain * slope).sum(2)[0], None),
    (256, plain, a[0].sum(1), None),
    (512, plain, b[0].sum(0), None),
]
for epilogue, wanted, gradient, auxiliary in epilogues:
    vector, (aux, pitch) = Device(bias[: N if epilogue == 512 else M]), (mask, 128) if epilogue in (134, 152) else (kept, M)
    multiply(da, db, dc, d, alpha, beta, {7: np.int32(epilogue), 8: vector, 11: aux, 12: np.int64(pitch)})
    d.expect(wanted, ("epilogue", epilogue))
    vector.expect(vector.stored if gradient is None else gradient, ("bias", epilogue))
    if auxiliary is not None:
        aux.expect(auxiliary, ("auxiliary", epilogue))

repeated = Laid(bias[None, :, None])
repeated.layout = describe("MatrixLayout", (0, M, N, 0), {})
multiply(da, db, repeated, d, alpha, f32(1), {})
d.expect(alpha * a @ b + bias[:, None], "a leading dimension of 0")

a, b, d = values(np.int8, 1, M, K), values(np.int8, 1, K, N), Laid(np.zeros((1, M, N), np.int8))
multiply(Laid(operated(a, 1)), Laid(b), d, d, f32(1 / 128), f32(0), {3: np.int32(1)}, compute=72)
d.expect(np.clip(np.rint(a.astype(int) @ b.astype(int) / 128), -128, 127), "bytes")

d, transform = Laid(np.zeros((1, N, M), np.float16), by_rows=1), describe("MatrixTransformDesc", (0,), {2: np.int32(1)})
call(lt, "cublasLtMatrixTransform", handle, transform, alpha, dc.pointer, dc.layout, f32(0), 0, 0, d.pointer, d.layout, 0)
d.expect(alpha * operated(c, 1), "transform")

twice = da.pointer, da.layout, da.pointer, da.layout, beta, dc.pointer, dc.layout, dc.pointer, dc.layout
assert status(lt, "cublasLtMatmul", handle, describe("MatmulDesc", (68, 0), {}), alpha, *twice, 0, 0, 0, 0) == INVALID_VALUE
print("ok")
