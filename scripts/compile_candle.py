#!/usr/bin/env python3
"""Compile candle's CUDA kernels to PTX, for the tests that run them.

Cargo fetches the crate, whose build script needs nvcc and is never run. NVRTC
13 compiles it:

    pip install nvidia-cuda-nvrtc nvidia-cuda-runtime nvidia-cuda-crt nvidia-cuda-cccl

That takes minutes, so a file that is already in the directory is kept.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from nvrtc import CompileError, Nvrtc

MANIFEST = """
[package]
name = "fetch"
edition = "2021"
[lib]
path = "lib.rs"
[dependencies]
candle-kernels = "=0.11.1"
[workspace]
"""

# The kernels include host headers, which NVRTC does not have.
STAND_INS = {
    "stdint.h": """
        #pragma once
        typedef signed char int8_t;  typedef unsigned char uint8_t;
        typedef short int16_t;       typedef unsigned short uint16_t;
        typedef int int32_t;         typedef unsigned uint32_t;
        typedef long long int64_t;   typedef unsigned long long uint64_t;
        typedef uint64_t uintptr_t;
    """,
    "math.h": """
        #pragma once
        #define INFINITY __int_as_float(0x7f800000)
        #define M_2_SQRTPI 1.12837916709551257390
        #define M_SQRT1_2 0.70710678118654752440
    """,
    "cmath": "#include <math.h>",
    "cuda.h": "",
}


def fetch_sources() -> Path:
    with tempfile.TemporaryDirectory() as directory:
        manifest = Path(directory, "Cargo.toml")
        manifest.write_text(MANIFEST, encoding="utf-8")
        cargo = os.environ.get("CARGO", "cargo")
        metadata = subprocess.check_output(
            [cargo, "metadata", "-q", "--format-version=1", "--manifest-path", manifest]
        )
    packages = json.loads(metadata)["packages"]
    crate = next(p for p in packages if p["name"] == "candle-kernels")
    return Path(crate["manifest_path"]).with_name("src")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path, help="where to write NAME.ptx")
    parser.add_argument("names", nargs="+", help="the crate's files, such as `unary`")
    args = parser.parse_args()

    outputs = [args.directory / f"{name}.ptx" for name in args.names]
    missing = [output for output in outputs if not output.exists()]
    if not missing:
        return 0
    nvrtc = Nvrtc.find(13)
    if nvrtc is None:
        parser.error("NVRTC 13 is not installed: see --help")
    sources = fetch_sources()
    args.directory.mkdir(parents=True, exist_ok=True)
    options = ["-arch=compute_80", "-std=c++17", "-default-device", f"-I{sources}"]
    for output in missing:
        source = sources / f"{output.stem}.cu"
        try:
            text = source.read_text(encoding="utf-8")
            ptx = nvrtc.compile(source.name, text, options, STAND_INS)
        except (OSError, CompileError) as error:
            print(error, file=sys.stderr)
            return 1
        # An interrupted run must not leave half a file for the next to keep.
        partial = output.with_suffix(f".{os.getpid()}.partial")
        partial.write_text(ptx, encoding="utf-8")
        partial.replace(output)
    return 0


if __name__ == "__main__":
    sys.exit(main())
