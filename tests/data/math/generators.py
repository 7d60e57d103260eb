"""Holds cuRAND's generators for the device against what NVIDIA's generators for the host have answered.

The manual promises that the two agree, but for the last bits of the normal distributions.
`scripts/curand_answers.py` describes the lines of the answers. Each difference is printed.
"""

import ctypes
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import Array, Device, call, cuda, status

ANSWERS = Path(__file__).resolve().parents[3] / "crates/libs/tests/data/curand-answers.txt"
SETTERS = {
    "seed": "curandSetPseudoRandomGeneratorSeed",
    "offset": "curandSetGeneratorOffset",
    "ordering": "curandSetGeneratorOrdering",
    "seeds": "curandGenerateSeeds",
}
DISTRIBUTIONS: dict[str, tuple[str, Any]] = {
    "bits32": ("", np.uint32),
    "bits64": ("LongLong", np.uint64),
    "uniform32": ("Uniform", np.float32),
    "uniform64": ("UniformDouble", np.float64),
    "normal32": ("Normal", np.float32),
    "normal64": ("NormalDouble", np.float64),
    "lognormal32": ("LogNormal", np.float32),
    "lognormal64": ("LogNormalDouble", np.float64),
    "poisson32": ("Poisson", np.uint32),
}
# A GPU takes the sine of a float from a fast approximation, whose error is about 2^-21.
TOLERANCES = {"normal32": 1e-5, "lognormal32": 1e-5, "normal64": 1e-14, "lognormal64": 1e-14}
curand, generator = ctypes.CDLL("libcurand.so.10"), np.zeros(1, np.int64)


def generate(name: str, count: int, parameters: list[str]) -> tuple[int, Array]:
    suffix, kind = DISTRIBUTIONS[name]
    numbers = np.zeros(count, kind)
    out, real = Device(numbers), ctypes.c_float if kind is np.float32 else ctypes.c_double
    words = map(ctypes.c_uint64, [generator[0], out.address, count])
    code = curand[f"curandGenerate{suffix}"](*words, *(real(float(it)) for it in parameters))
    if count:
        call(cuda, "cuMemcpyDtoH_v2", numbers, out, numbers.nbytes)
    return code, numbers


def differences(line: str) -> Iterator[str]:
    (name, *words), (wanted, *samples) = (it.split() for it in line.split(" -> "))
    if name in DISTRIBUTIONS:
        code, numbers = generate(name, int(words[0]), words[1:])
    elif name in SETTERS:
        code = status(curand, SETTERS[name], int(generator[0]), *words)
    else:
        if generator[0]:
            call(curand, "curandDestroyGenerator", int(generator[0]))
        generator[0] = 0
        code = status(curand, "curandCreateGenerator", generator, *words)
    if code != int(wanted):
        yield f"the status is {code}"
        return
    for place, value in (it.split("=") for it in samples):
        if place == "sum":
            odd = np.arange(1, 2 * len(numbers), 2, dtype=np.uint64)
            total = (numbers.view(f"u{numbers.itemsize}") * odd).sum()
            if total != int(value, 16):
                yield f"the sum is {total:x}"
        elif abs(float(numbers[int(place)]) - float(value)) > TOLERANCES.get(name, 0) * max(1, abs(float(value))):
            yield f"number {place} is {numbers[int(place)]}"


lines = ANSWERS.read_text().splitlines()
found = [f"line {n}, {line}: {it}" for n, line in enumerate(lines[1:], 2) for it in differences(line)]
print("\n".join(found) or "ok")
sys.exit(bool(found))
