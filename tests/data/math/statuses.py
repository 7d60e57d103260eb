"""Holds what cuBLAS, cuBLASLt and cuRAND refuse, and what they pass over, against their manuals and headers.

Each case changes a few arguments of a call that works. Each difference is printed.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from harness import Device, blas, call, describe, lt, new, status

OK, NOT_INITIALIZED, INVALID, MAPPING_ERROR, NOT_SUPPORTED, TYPE_ERROR = 0, 1, 7, 11, 15, 103
F32, F64, F16, I8, C32, I32 = 0, 1, 2, 3, 4, 10
curand, handle, light = ctypes.CDLL("libcurand.so.10"), new(blas, "cublasCreate_v2"), new(lt, "cublasLtCreate")
a, b, c, d, spare = (Device(np.zeros(4096, np.float32)) for _ in range(5))
one, zero, room, i32, i64 = np.array([1, 0], np.float32), np.zeros(2), np.zeros(64), np.int32, np.int64
found: list[str] = []


def hold(library: ctypes.CDLL, name: str, usual: dict[str, Any], *cases: tuple[int, dict[str, Any]]) -> None:
    for number, (wanted, changes) in enumerate([(OK, {}), *cases]):
        assert changes.keys() <= usual.keys()
        code = status(library, name, *(usual | changes).values())
        if code != wanted:
            found.append(f"{name}, case {number} with {', '.join(changes)}: {code}, and not {wanted}")


def each(wanted: int, value: Any, *names: str) -> list[tuple[int, dict[str, Any]]]:
    return [(wanted, {it: value}) for it in names]


def arguments(names: str, *values: Any) -> dict[str, Any]:
    return dict(zip(names.split(), values, strict=True))


hold(
    blas,
    "cublasSgemm_v2",
    arguments("handle ta tb m n k alpha A lda B ldb beta C ldc", handle, 0, 0, 8, 8, 8, one, a, 8, b, 8, one, c, 8),
    (NOT_INITIALIZED, {"handle": 0}),
    *each(INVALID, -1, "ta", "tb", "m", "n", "k"),
    *each(INVALID, 7, "lda", "ldb", "ldc"),
    *each(INVALID, 0, "alpha", "beta", "C"),
    (INVALID, {"m": 0, "lda": 0}),
    (OK, {"m": 0, "A": 0, "B": 0}),
    (OK, {"k": 0, "A": 0, "B": 0}),
    (OK, {"alpha": zero, "A": 0, "B": 0}),
)
hold(
    blas,
    "cublasGemmEx",
    arguments("handle ta tb m n k alpha A At lda B Bt ldb", handle, 0, 0, 8, 8, 8, one, a, F32, 8, b, F32, 8)
    | arguments("beta C Ct ldc compute algo", one, c, F32, 8, 68, -1),
    *each(INVALID, 77, "At", "Bt", "Ct", "algo"),
    *each(NOT_SUPPORTED, F16, "At", "Ct"),
    (NOT_SUPPORTED, {"compute": 70}),
)
hold(
    blas,
    "cublasSgemv_v2",
    arguments("handle t m n alpha A lda x incx beta y incy", handle, 0, 8, 8, one, a, 8, b, 1, one, c, 1),
    *each(INVALID, -1, "m", "n"),
    *each(INVALID, 0, "lda", "incx", "incy"),
    (OK, {"n": 0, "A": 0, "x": 0}),
)
hold(
    blas,
    "cublasSsyrk_v2",
    arguments("handle uplo t n k alpha A lda beta C ldc", handle, 0, 0, 8, 8, one, a, 8, one, c, 8),
    *each(INVALID, -1, "uplo", "t", "n", "k"),
    *each(INVALID, 0, "alpha", "beta", "C"),
)
hold(
    blas,
    "cublasSgeam",
    arguments("handle ta tb m n alpha A lda beta B ldb C ldc", handle, 0, 0, 8, 8, one, a, 8, one, b, 8, c, 8),
    (OK, {"A": c}),
    (INVALID, {"A": c, "ta": 1}),
    (INVALID, {"B": c, "ldb": 9}),
    (OK, {"beta": zero, "B": 0}),
)
hold(
    blas,
    "cublasAxpyEx",
    arguments("handle n alpha at x xt incx y yt incy execution", handle, 8, one, F32, a, F16, 1, c, F16, 1, F32),
    (OK, {"n": -1}),
    (NOT_SUPPORTED, {"at": F16, "execution": F16}),
    *each(NOT_SUPPORTED, F64, "yt", "execution"),
    *each(INVALID, 77, "at", "xt", "yt", "execution"),
)
hold(
    blas,
    "cublasScalEx",
    arguments("handle n alpha at x xt incx execution", handle, 8, one, F32, c, F16, 1, F32),
    (OK, {"incx": -1}),
    (NOT_SUPPORTED, {"at": F16, "execution": F16}),
    (NOT_SUPPORTED, {"xt": F64}),
)
hold(
    blas,
    "cublasNrm2Ex",
    arguments("handle n x xt incx result rt execution", handle, 8, a, F16, 1, room, F16, F32),
    (OK, {"xt": C32, "rt": F32}),
    (NOT_SUPPORTED, {"rt": F32}),
    (NOT_SUPPORTED, {"execution": F16}),
    (INVALID, {"result": 0}),
)
hold(
    blas,
    "cublasSetMatrix",
    arguments("rows columns size A lda B ldb", 2, 2, 4, room, 2, c, 2),
    *each(INVALID, -1, "rows", "columns"),
    *each(INVALID, 0, "size", "lda", "ldb"),
    (OK, {"columns": 0, "lda": 1}),
    (MAPPING_ERROR, {"lda": 1}),
)
hold(
    blas,
    "cublasSetVector",
    arguments("n size x incx y incy", 2, 4, room, 1, c, 1),
    *each(INVALID, 0, "size", "incx", "incy"),
    (MAPPING_ERROR, {"n": -1}),
)


def layout(kind: int = F32, attributes: dict[int, Any] | None = None) -> int:
    return describe("MatrixLayout", (kind, 16, 16, 16), attributes or {})


def options(attributes: dict[int, Any], compute: int = 68, scale: int = F32) -> int:
    return describe("MatmulDesc", (compute, scale), attributes)


plain, by_rows, relu = layout(), layout(F32, {1: i32(1)}), {7: i32(2)}
batch, integers = layout(F32, {5: i32(2), 6: i64(256)}), arguments("Ad Bd Cd Dd", *map(layout, [I8, I8, I32, I32]))
batches = dict.fromkeys(["Ad", "Bd", "Cd", "Dd"], batch)
hold(
    lt,
    "cublasLtMatmul",
    arguments("handle options alpha A Ad B Bd", light, options({}), one, a, plain, b, plain)
    | arguments("beta C Cd D Dd algo workspace size stream", one, c, plain, d, plain, 0, 0, 0, 0),
    *each(INVALID, 0, "options", "alpha", "A", "Ad", "B", "C", "D"),
    (OK, {"beta": zero, "C": 0}),
    (OK, {"workspace": spare, "size": 1024}),
    (INVALID, {"workspace": spare.address + 4, "size": 1024}),
    (OK, {"Cd": by_rows, "Dd": by_rows}),
    (NOT_SUPPORTED, {"Cd": by_rows}),
    (OK, batches),
    (INVALID, batches | {"Cd": plain}),
    (INVALID, {"Ad": layout(F32, {1: i32(9)})}),
    (OK, {"options": options(relu)}),
    (OK, {"options": options(relu), "Cd": by_rows, "Dd": by_rows}),
    *((NOT_SUPPORTED, {"options": options({7: i32(it), 8: spare}), "Cd": by_rows, "Dd": by_rows}) for it in [6, 36]),
    (OK, integers | {"options": options({3: i32(1)}, 72, I32), "alpha": i32(1), "beta": zero}),
    (NOT_SUPPORTED, integers | {"options": options({3: i32(1)} | relu, 72, I32), "alpha": i32(1), "beta": zero}),
    (NOT_SUPPORTED, dict.fromkeys(batches, layout(C32)) | {"options": options(relu, 68, C32)}),
    (OK, batches | {"options": options({7: i32(160), 11: spare, 12: i64(16), 13: i64(256)})}),
    (INVALID, batches | {"options": options({7: i32(160), 11: spare, 12: i64(16), 13: i64(257)})}),
    (INVALID, {"options": options({17: spare})}),
    (NOT_SUPPORTED, {"options": options({5: i32(1)})}),
    (NOT_SUPPORTED, batches | {"options": options({2: i32(3), 14: i64(16)}), "alpha": spare}),
)
hold(
    lt,
    "cublasLtMatmulAlgoGetHeuristic",
    arguments("handle options Ad Bd Cd Dd", light, options({}), plain, plain, plain, plain)
    | arguments("preference most results count", describe("MatmulPreference", (), {}), 1, room, np.zeros(1)),
    (INVALID, {"most": 0}),
)
hold(
    lt,
    "cublasLtMatrixTransform",
    arguments("handle options alpha A Ad", light, describe("MatrixTransformDesc", (F32,), {}), one, a, plain)
    | arguments("beta B Bd C Cd stream", one, b, plain, c, plain, 0),
    (OK, {"beta": zero, "B": 0, "Bd": 0}),
    *each(INVALID, 0, "Ad", "Bd"),
)
hold(lt, "cublasLtLoggerSetLevel", {"level": 0}, (INVALID, {"level": -1}), (INVALID, {"level": 7}))
hold(lt, "cublasLtDestroy", {"handle": light}, (INVALID, {"handle": 0}))
if status(curand, "curandSetQuasiRandomGeneratorDimensions", new(curand, "curandCreateGenerator", 100), 2) != TYPE_ERROR:
    found.append("a pseudo-random generator takes dimensions")
call(blas, "cublasDestroy_v2", handle)
print("\n".join(found) or "ok")
sys.exit(bool(found))
