"""Holds each routine of cuBLAS against NumPy: in every type, with padding, and with both sizes of integer."""

from itertools import product
from typing import Any

import numpy as np
from harness import (
    CODES,
    TYPES,
    Array,
    Device,
    blas,
    call,
    close,
    cuda,
    matrix,
    new,
    operated,
    pointers,
    status,
    values,
    vector,
)

handle = new(blas, "cublasCreate_v2")
M, N, K, BATCH = 7, 5, 12, 3
NOT_SUPPORTED = 15


def run(name: str, *arguments: Any) -> None:
    symbol = f"cublas{name}_v2" if hasattr(blas, f"cublas{name}_v2") else f"cublas{name}"
    call(blas, symbol + suffix, handle, *arguments)


def answer(kind: Any, name: str, *arguments: Any, after: tuple[int, ...] = ()) -> Any:
    """The same whether it is asked for on the host or on the device."""
    on_host, on_device = np.zeros(1, kind), Device(np.zeros(1, kind))
    run(name, *arguments, on_host, *after)
    call(blas, "cublasSetPointerMode_v2", handle, 1)
    run(name, *arguments, on_device, *after)
    call(blas, "cublasSetPointerMode_v2", handle, 0)
    on_device.expect(on_host, name)
    return on_host[0]


def vectors(letter: str, kind: Any, step: int) -> None:
    x, y, alpha = values(kind, K), values(kind, K), values(kind)[()]
    real, is_complex = x.real.dtype.type, letter in "CZ"
    prefix = {"C": "Sc", "Z": "Dz"}.get(letter, letter)
    for name, first, new_x, new_y in [("axpy", [alpha], x, alpha * x + y), ("copy", [], x, x), ("swap", [], y, x)]:
        dx, dy = vector(x, step), vector(y, 2)
        run(letter + name, K, *first, *dx, *dy)
        dx[0].expect(new_x, name)
        dy[0].expect(new_y, name)
    dx, dy, c = vector(x, step), vector(y, 2), real(0.6)
    for name, wanted in [("dotu", x @ y), ("dotc", np.vdot(x, y))] if is_complex else [("dot", x @ y)]:
        close(answer(kind, letter + name, K, *dx, *dy), wanted, name)
    run(letter + "rot", K, *dx, *dy, c, alpha)
    dx[0].expect(c * x + alpha * y, "rot")
    dy[0].expect(c * y - np.conj(alpha) * x, "rot")

    dx, sizes, index = vector(x, abs(step)), abs(x.real) + abs(x.imag), np.int64 if suffix else np.int32
    close(answer(real, prefix + "asum", K, *dx), sizes.sum(), "asum")
    close(answer(real, prefix + "nrm2", K, *dx), np.linalg.norm(x), "nrm2")
    assert answer(index, f"I{letter.lower()}amax", K, *dx) == sizes.argmax() + 1
    assert answer(index, f"I{letter.lower()}amin", K, *dx) == sizes.argmin() + 1
    assert answer(real, prefix + "asum", K, dx[0], -1) == answer(real, prefix + "nrm2", 0, *dx) == 0
    run(letter + "scal", K, alpha, *dx)
    run({"C": "Cs", "Z": "Zd"}.get(letter, letter) + "scal", K, c, *dx)
    dx[0].expect(c * alpha * x, "scal")


def matrices_and_vectors(letter: str, kind: Any, operation: int, step: int) -> None:
    a, alpha, beta = values(kind, M, N), values(kind)[()], values(kind)[()]
    x, y = (values(kind, it) for it in operated(a, operation).shape[::-1])
    dy = vector(y, -step)
    run(letter + "gemv", operation, M, N, alpha, *matrix(a), *vector(x, step), beta, *dy)
    dy[0].expect(alpha * operated(a, operation) @ x + beta * y, "gemv")

    many, xs, ys = values(kind, BATCH, M, N), values(kind, BATCH, len(x), 1), values(kind, BATCH, len(y), 1)
    wanted = alpha * operated(many, operation) @ xs + beta * ys
    (da, lda), (dx, ldx), (first, ldy), (second, _) = matrix(many), matrix(xs), matrix(ys), matrix(ys)
    run(letter + "gemvStridedBatched", operation, M, N, alpha, da, lda, lda * N, dx, 1, ldx, beta, first, 1, ldy, BATCH)
    run(letter + "gemvBatched", operation, M, N, alpha, pointers(da), lda, pointers(dx), 1, beta, pointers(second), 1, BATCH)
    first.expect(wanted, "gemvStridedBatched")
    second.expect(wanted, "gemvBatched")

    x, y = values(kind, M), values(kind, N)
    for name, row in [("geru", y), ("gerc", y.conj())] if letter in "CZ" else [("ger", y)]:
        out = matrix(a)
        run(letter + name, M, N, alpha, *vector(x, step), *vector(y, 3), *out)
        out[0].expect(a + alpha * np.outer(x, row), name)


def triangles(letter: str, kind: Any, upper: int, operation: int, unit: int, right: int) -> None:
    """What a routine must not read is a NaN."""
    alpha, beta, x, y = values(kind)[()], values(kind)[()], values(kind, M), values(kind, M)
    a, used = values(kind, M, M) / 4 + np.eye(M, dtype=kind), (np.triu if upper else np.tril)(np.ones((M, M), bool))
    stored, symmetric = np.where(used, a, np.nan), np.where(used, a, a.T)
    eye = np.eye(M, dtype=bool) & bool(unit)
    triangular, strict = operated(np.where(eye, 1, a * used), operation), np.where(eye, np.nan, stored)
    b, c = values(kind, 2, *[(M, N), (N, M)][right])
    inverse, (rows, columns) = np.linalg.inv(triangular), b.shape

    def by(square: Array) -> Any:
        return b @ square if right else square @ b

    for name, wanted in [("trmv", triangular @ x), ("trsv", inverse @ x)]:
        dx = vector(x, -2)
        run(letter + name, upper, operation, unit, M, *matrix(strict), *dx)
        dx[0].expect(wanted, name)
    options, (db, ldb), dc = (right, upper, operation, unit, rows, columns, alpha), matrix(b), matrix(c)
    run(letter + "trmm", *options, *matrix(strict), db, ldb, *dc)
    dc[0].expect(alpha * by(triangular), "trmm")
    run(letter + "trsm", *options, *matrix(strict), db, ldb)
    db.expect(alpha * by(inverse), "trsm")
    (da, lda), (db, ldb) = matrix(np.stack([strict] * 2)), matrix(np.stack([b, 2 * b]))
    run(letter + "trsmBatched", *options, pointers(da), lda, pointers(db), ldb, 2)
    db.expect(np.stack([alpha * by(inverse), 2 * alpha * by(inverse)]), "trsmBatched")

    dy, dc = vector(y, 2), matrix(c)
    run(letter + "symv", upper, M, alpha, *matrix(stored), *vector(x, 1), beta, *dy)
    dy[0].expect(alpha * symmetric @ x + beta * y, "symv")
    run(letter + "symm", right, upper, rows, columns, alpha, *matrix(stored), *matrix(b), beta, *dc)
    dc[0].expect(alpha * by(symmetric) + beta * c, "symm")
    factor = b.T if right else b
    updates: list[tuple[str, tuple[Any, ...], Array]] = [
        ("syr", (M, alpha, *vector(x, 2)), a + alpha * np.outer(x, x)),
        ("syr2", (M, alpha, *vector(x, 2), *vector(y, -1)), a + alpha * (np.outer(x, y) + np.outer(y, x))),
        ("syrk", (right, M, N, alpha, *matrix(b), beta), beta * a + alpha * factor @ factor.T),
    ]
    for name, arguments, wanted in updates:
        out = matrix(stored)
        run(letter + name, upper, *arguments, *out)
        out[0].expect(np.where(used, wanted, np.nan), name)
    dc, diagonal = matrix(c), np.diag(x)
    run(letter + "dgmm", right, rows, columns, *matrix(b), *vector(x, -2), *dc)
    dc[0].expect(by(diagonal), "dgmm")


def products(letter: str, kind: Any, ta: int, tb: int) -> None:
    a, b, c = values(kind, BATCH, M, K), values(kind, BATCH, K, N), values(kind, BATCH, M, N)
    alpha, beta = values(kind)[()], values(kind)[()]
    (da, lda), (db, ldb), shape = matrix(operated(a, ta)), matrix(operated(b, tb)), (ta, tb, M, N, K)
    wanted, outs = alpha * (a @ b) + beta * c, [matrix(c)[0] for _ in range(3)]
    dc, ldc = matrix(c[0])
    run(letter + "gemm", *shape, alpha, da, lda, db, ldb, beta, dc, ldc)
    dc.expect(wanted[0], "gemm")
    sa, sb, sc = (it.stored[0].size for it in [da, db, outs[0]])
    run(letter + "gemmStridedBatched", *shape, alpha, da, lda, sa, db, ldb, sb, beta, outs[0], ldc, sc, BATCH)
    outs[0].expect(wanted, "gemmStridedBatched")
    run(letter + "gemmBatched", *shape, alpha, pointers(da), lda, pointers(db), ldb, beta, pointers(outs[1]), ldc, BATCH)
    outs[1].expect(wanted, "gemmBatched")
    if letter in "SD":
        index = np.int64 if suffix else np.int32
        m, n, k, la, lb, lc = (np.full(2, it, index) for it in [M, N, K, lda, ldb, ldc])
        operations, alphas = (np.full(2, it, np.int32) for it in [ta, tb]), np.array([alpha, 0], kind)
        lists = pointers(da), la, pointers(db), lb, np.full(2, beta), pointers(outs[2]), lc
        run(letter + "gemmGroupedBatched", *operations, m, n, k, alphas, *lists, 2, np.array([2, 1], index))
        outs[2].expect(np.stack([*wanted[:2], beta * c[2]]), "gemmGroupedBatched")
    if letter != "H":
        first, second = matrix(operated(c[1], ta)), matrix(operated(c[2], tb))
        run(letter + "geam", ta, tb, M, N, alpha, *first, beta, *second, dc, ldc)
        run(letter + "geam", 0, tb, M, N, kind(1), dc, ldc, kind(0), 0, max(M, N), dc, ldc)
        dc.expect(alpha * c[1] + beta * c[2], "geam")


def mixed(a: Array, b: Array, out: Any, compute: int, scale: Any, wanted: Any, tolerance: float = 0) -> None:
    """`beta` is 0, so a NaN in C must not show."""
    (m, k), n, code = a.shape, b.shape[1], CODES[a.dtype.type]
    (da, lda), (db, ldb) = matrix(a.T, 4), matrix(b, 4)
    dc, ldc = matrix(np.full((m, n), 5 if out is np.int32 else np.nan, out))
    run("GemmEx", 1, 0, m, n, k, scale(1), da, code, lda, db, code, ldb, scale(0), dc, CODES[out], ldc, compute, -1)
    dc.expect(wanted, ("GemmEx", a.dtype, out, compute), tolerance)


def precisions() -> None:
    f16, f32 = np.float16, np.float32
    a, b = values(np.int8, M, K), values(np.int8, K, N)
    mixed(a, b, np.int32, 72, np.int32, a.astype(int) @ b.astype(int))
    mixed(a, b, f32, 68, f32, a.astype(int) @ b.astype(int))
    a, b = values(f16, M, K), values(f16, K, N)
    for out, compute, scale in [(f32, 68, f32), (f16, 68, f32), (f16, 64, f16)]:
        mixed(a, b, out, compute, scale, a.astype(float) @ b.astype(float))
    # This sum passes the largest f16 on its way back to 0.
    a, b = np.repeat([[100.0, -100.0]], 64, axis=1).astype(f16), np.full((128, 1), 100, f16)
    mixed(a, b, f16, 68, f32, 0)
    mixed(a, b, f16, 64, f16, np.inf)
    # With 10 bits the first is 1, and with 7 the second is too.
    a, b = np.full((64, 64), 1 + 2**-12, f32), np.full((64, 64), 1 + 2**-9, f32)
    for compute, wanted in [(68, a @ b), (77, np.ones_like(a) @ b), (74, np.ones_like(a) @ b), (75, 64)]:
        mixed(a, b, f32, compute, f32, wanted, 1e-6)
    da, one = Device(a), f32(1)
    assert status(blas, "cublasGemmEx", handle, 0, 0, 8, 8, 8, one, da, 0, 8, da, 2, 8, one, da, 0, 8, 68, -1) == NOT_SUPPORTED

    x, y = values(f16, K), values(f16, K)
    dx, dy = Device(x), Device(y)
    close(answer(f16, "DotEx", K, dx, 2, 1, dy, 2, 1, after=(2, 0)), x.astype(float) @ y, "DotEx")
    close(answer(f16, "Nrm2Ex", K, dx, 2, 1, after=(2, 0)), np.linalg.norm(x.astype(float)), "Nrm2Ex")
    run("AxpyEx", K, f32(2), 0, dx, 2, 1, dy, 2, 1, 0)
    run("ScalEx", K, f32(3), 0, dy, 2, 1, 0)
    dy.expect(3 * (2 * x + y), "AxpyEx")


def edges() -> None:
    """An infinity becomes no NaN, and what is not needed may be unwritten."""
    f32, unwritten = np.float32, new(cuda, "cuMemAlloc_v2", 16)
    x, z = Device(np.array([1, np.inf], f32)), Device(np.array([complex(np.inf, 1)], np.complex64))
    run("Strmv", 0, 0, 0, 2, Device(np.ones(4, f32)), 2, x, 1)
    x.expect([1, np.inf], "trmv")
    run("Csscal", 1, f32(2), z, 1)
    z.expect(complex(np.inf, 2), "scal")
    run("Saxpy", 4, f32(0), unwritten, 1, unwritten, 1)
    run("Sgemm", 0, 0, 2, 2, 0, f32(1), 0, 2, 0, 1, f32(1), unwritten, 2)
    run("Sgemm", 0, 0, 2, 2, 0, f32(1), 0, 2, 0, 1, f32(0), unwritten, 2)
    assert answer(f32, "Sasum", 4, unwritten, 1) == 0
    call(cuda, "cuMemFree_v2", unwritten)
    tiny = 2.0**-1040
    close(answer(np.float64, "Dnrm2", 2, Device(np.array([3, 4]) * tiny), 1) / tiny, 5, "nrm2 of subnormals", 1e-9)
    x = Device(np.array([3, 4], f32))
    call(blas, "cublasSetPointerMode_v2", handle, 1)
    run("Snrm2", 2, x, 1, x)
    call(blas, "cublasSetPointerMode_v2", handle, 0)
    x.expect([5, 4], "an answer within its vector")


def transfers() -> None:
    a, (buffer, pitch), back = values(np.float32, N, M), matrix(np.zeros((M, N), np.float32)), np.zeros((N, M), np.float32)
    call(blas, "cublasSetMatrix" + suffix, M, N, 4, a, M, buffer, pitch)
    buffer.expect(a.T, "SetMatrix")
    call(blas, "cublasGetVector" + suffix, N, 4, buffer, pitch, back, M)
    close(back, a * (np.arange(M) == 0), "GetVector")


for suffix in ["", "_64"]:
    for letter, kind in TYPES.items():
        for step in [1, -3]:
            vectors(letter, kind, step)
            for operation in range(3):
                matrices_and_vectors(letter, kind, operation, step)
        for options in product(range(2), range(3), range(2), range(2)):
            triangles(letter, kind, *options)
    for (letter, kind), ta, tb in product({**TYPES, "H": np.float16}.items(), range(3), range(3)):
        products(letter, kind, ta, tb)
    precisions()
    edges()
    transfers()
suffix = ""
for a, b, wanted in [(3, 4, (5, 1 / 0.6, 0.6, 0.8)), (-4, 3, (-5, -0.6, 0.8, -0.6)), (0, 0, (0, 0, 1, 0))]:
    numbers = np.array([a, b, 0, 0], float)
    run("Drotg", *numbers.reshape(4, 1))
    close(numbers, wanted, "rotg")
print("ok")
