#!/usr/bin/env python3
"""Regenerate the PTX that is checked in beside each .cu file.

It uses an early NVRTC 12, so that older drivers load the result:

    pip install nvidia-cuda-nvrtc-cu12==12.1.105 nvidia-cuda-runtime-cu12==12.1.105

A source is compiled once, for compute_70, unless it has comments like these,
each of which gives one output and its options:

    // ptx: -lineinfo -arch=compute_80      writes NAME.ptx
    // ptx(debug): -G                       writes NAME.debug.ptx
    // ptx: none                            writes nothing

An LLVM .ll file goes through llc (its comments start with `;`). Since llc's
output varies with its version, that happens only when the file is named.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from nvrtc import CompileError, Nvrtc

ROOT = Path(__file__).resolve().parent.parent
SEARCHED = ("examples", "tests", "benches")
NVRTC_VERSION = "12.1"
VARIANT = re.compile(r"^(?://|;)\s*ptx(?:\((\w+)\))?:(.*)$", re.MULTILINE)
FILE_DIRECTIVE = re.compile(r'^(\s*\.file\s+\d+\s+)"([^"]*)".*$', re.MULTILINE)


def variants(source: Path) -> dict[Path, list[str]]:
    """The files to make from `source`, with the options for each."""
    comments = VARIANT.findall(source.read_text(encoding="utf-8")) or [("", "")]
    return {
        source.with_suffix(f".{name}.ptx" if name else ".ptx"): shlex.split(options)
        for name, options in comments
        if options.strip() != "none"
    }


def compile_cuda(source: Path, options: list[str]) -> str:
    nvrtc = Nvrtc.find(12)
    assert nvrtc
    if not any(o.startswith(("-arch", "--gpu-architecture")) for o in options):
        options = [*options, "-arch=compute_70"]
    ptx = nvrtc.compile(
        source.relative_to(ROOT).as_posix(),
        source.read_text(encoding="utf-8"),
        [*options, f"-I{source.parent}"],
    )

    def relative(directive: re.Match[str]) -> str:
        path = directive[2].removeprefix(f"{nvrtc.include.parent}/")
        return f'{directive[1]}"{path.removeprefix(f"{ROOT}/").lstrip("/")}"'

    return FILE_DIRECTIVE.sub(relative, ptx)


def compile_llvm(source: Path, options: list[str]) -> str:
    command = ["llc", *options, "-o", "-", source.name]
    llc = subprocess.run(
        command, cwd=source.parent, capture_output=True, text=True, check=False
    )
    if llc.returncode:
        raise CompileError(llc.stderr)
    return llc.stdout


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "paths", nargs="*", type=Path, help="files or directories (default: all)"
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing; fail on stale files"
    )
    args = parser.parse_args()

    sources: list[Path] = []
    for path in args.paths:
        if not path.exists() or not path.resolve().is_relative_to(ROOT):
            parser.error(f"{path} is not a file or directory of this repository")
    for path in [p.resolve() for p in args.paths] or [ROOT / d for d in SEARCHED]:
        sources += [path] if path.is_file() else sorted(path.rglob("*.cu"))
    # A captured launch is a frozen sample, and keeps the PTX that it ran.
    sources = [s for s in sources if not s.with_name("capture.json").exists()]

    nvrtc = Nvrtc.find(12)
    if nvrtc is None or nvrtc.version() != NVRTC_VERSION:
        parser.error(f"NVRTC {NVRTC_VERSION} is not installed: see --help")
    # -G records the working directory, which must not differ between machines.
    os.chdir("/")

    failed = False
    for source in sources:
        for output, options in variants(source).items():
            try:
                if source.suffix == ".ll":
                    ptx = compile_llvm(source, options)
                else:
                    # NVRTC numbers call sites on from one compilation to the next.
                    with ProcessPoolExecutor(1, get_context("fork")) as fresh:
                        ptx = fresh.submit(compile_cuda, source, options).result()
            except CompileError as error:
                print(error, file=sys.stderr)
                failed = True
                continue
            if output.exists() and output.read_text(encoding="utf-8") == ptx:
                continue
            if args.check:
                print(f"stale: {output.relative_to(ROOT)}", file=sys.stderr)
                failed = True
            else:
                output.write_text(ptx, encoding="utf-8")
                print(f"wrote {output.relative_to(ROOT)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
