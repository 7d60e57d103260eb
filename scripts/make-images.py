#!/usr/bin/env python3
"""Regenerate the cubin and fatbins in crates/sys/tests/data with NVIDIA's own tools.

Needs `pip install cuda-bindings nvidia-cuda-nvrtc nvidia-nvfatbin`, and nvcc on PATH.
"""

import importlib
import subprocess
import tempfile
from pathlib import Path

nvfatbin = importlib.import_module("cuda.bindings.nvfatbin")
nvrtc = importlib.import_module("cuda.bindings.nvrtc")

DIRECTORY = Path(__file__).resolve().parent.parent / "crates/sys/tests/data"

# Stores the architecture that it is written for, which tells a test which entry was loaded.
PTX = """.version 7.8
.target sm_{0}
.address_size 64
.visible .entry architecture(.param .u64 out)
{{
    .reg .b64 %address;
    ld.param.u64 %address, [out];
    st.u32 [%address], {0};
    ret;
}}
"""


SOURCE = b'extern "C" __global__ void architecture(int *out) { *out = __CUDA_ARCH__ / 10; }'


def concatenated() -> bytes:
    """Only nvcc compresses several entries together. Line information lengthens their headers."""
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "a.cu").write_bytes(SOURCE)
        targets = [f"-gencode=arch=compute_{n},code=[sm_{n},compute_{n}]" for n in (75, 80, 90)]
        options = ["--fatbin", "--concat", "-lineinfo", "-Xptxas=-O1", *targets]
        subprocess.run(["nvcc", *options, "a.cu"], cwd=directory, check=True)
        return (Path(directory) / "a.fatbin").read_bytes()


def cubin(architecture: int) -> bytes:
    _, program = nvrtc.nvrtcCreateProgram(SOURCE, b"architecture.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_%d" % architecture])
    if status:
        raise SystemExit(f"NVRTC failed for sm_{architecture}: {status}")
    image = b" " * int(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, image)
    return image


def fatbin(options: list[str], ptx: list[int], machine_code: list[int]) -> bytes:
    handle = nvfatbin.create(options, len(options))
    for architecture in ptx:
        text = PTX.format(architecture).encode() + b"\0"
        nvfatbin.add_ptx(handle, text, len(text), str(architecture), "architecture", "")
    for architecture in machine_code:
        code = cubin(architecture)
        nvfatbin.add_cubin(handle, code, len(code), str(architecture), "architecture")
    image = bytearray(nvfatbin.size(handle))
    nvfatbin.get(handle, image)
    nvfatbin.destroy(handle)
    return bytes(image)


def main() -> None:
    ptx = [75, 90, 80]
    images = {
        "sm_80.cubin": cubin(80),
        "plain.fatbin": fatbin(["-compress=false"], ptx, []),
        "lz4.fatbin": fatbin(["-compress-all", "-compress-mode=speed"], ptx, [75]),
        "zstd.fatbin": fatbin(["-compress-all", "-compress-mode=size"], ptx, [75]),
        "machine-code.fatbin": fatbin(["-compress-all"], [], [90, 75]),
        "other-target.fatbin": fatbin(["-compress-all"], [75], [80]),
        "concat.fatbin": concatenated(),
    }
    for name, image in images.items():
        (DIRECTORY / name).write_bytes(image)


if __name__ == "__main__":
    main()
