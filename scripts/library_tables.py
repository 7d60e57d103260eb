#!/usr/bin/env python3
"""Regenerates the tables of cuBLAS, cuRAND and the libraries that we lack, in crates/libs/src.

Usage: scripts/library_tables.py [--check] DIRECTORY...

The signatures come from the headers of CUDA 13, and the other names from what the libraries export. The
directories are searched for both. `pip install --no-deps --target` of these fills two:

    nvidia-cublas nvidia-curand nvidia-cufft nvidia-cusparse nvidia-cusolver nvidia-cudnn-cu13 nvidia-nccl-cu13
    nvidia-cublas-cu12 nvidia-cufft-cu12 nvidia-cusparse-cu12 nvidia-cusolver-cu12

With --check it needs only the first two packages, and fails if the table lacks one of their functions or
has another signature for it.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "crates/libs/src"
TABLE = SOURCE / "math/table.rs"
LACKING = ["cudnn", "cufft", "cusolver", "cusparse", "nccl"]

# Which function of ours serves which of theirs. `Work` gives the device work. `Followed` is also called
# on a GPU, to learn what NVIDIA's library will not tell. `Own` is only for the cpu backend.
DESCRIPTOR = "cublasLt(MatrixLayout|MatmulDesc|MatmulPreference|MatrixTransformDesc)"
BODIES = {
    "Work(cublas::asum)": "cublas(S|D|Sc|Dz)asum|cublasAsumEx",
    "Work(cublas::axpy)": "cublas[SDCZ]axpy|cublasAxpyEx",
    "Work(cublas::copy)": "cublas[SDCZ]copy|cublasCopyEx",
    "Work(cublas::dot)": "cublas([SD]dot|[CZ]dot[uc]|Dotc?Ex)",
    "Work(cublas::iamax)": "cublasI[sdcz]?am(ax|in)(Ex)?",
    "Work(cublas::nrm2)": "cublas(S|D|Sc|Dz)nrm2|cublasNrm2Ex",
    "Work(cublas::rot)": "cublas(S|D|C|Z|Cs|Zd)rot|cublasRotEx",
    "Work(cublas::rotg)": "cublas[SD]rotg",
    "Work(cublas::scal)": "cublas(S|D|C|Z|Cs|Zd)scal|cublasScalEx",
    "Work(cublas::swap)": "cublas[SDCZ]swap|cublasSwapEx",
    "Work(cublas::gemv)": "cublas([SDCZ]|HS[HS]|TS[TS])gemv(Strided)?(Batched)?",
    "Work(cublas::ger)": "cublas([SD]ger|[CZ]ger[uc])",
    "Work(cublas::symv)": "cublas[SDCZ]symv",
    "Work(cublas::syr)": "cublas[SDCZ]syr2?",
    "Work(cublas::trmv)": "cublas[SDCZ]tr[ms]v",
    "Work(cublas::gemm)": "cublas([SDCZH]g|G)emm(3m)?(Strided|Grouped)?(Batched)?(Ex)?",
    "Work(cublas::dgmm)": "cublas[SDCZ]dgmm",
    "Work(cublas::geam)": "cublas[SDCZ]geam",
    "Work(cublas::symm)": "cublas[SDCZ]symm",
    "Work(cublas::syrk)": "cublas[SDCZ]syrk",
    "Work(cublas::trmm)": "cublas[SDCZ]tr[ms]m(Batched)?",
    "Work(cublas::lt::matmul)": "cublasLtMatmul",
    "Work(cublas::lt::transform)": "cublasLtMatrixTransform",
    "Own(cublas::create)": "cublas(Lt)?Create",
    "Own(cublas::destroy)": "cublas(Lt)?Destroy",
    "Own(cublas::get)": "cublasGet(Stream|PointerMode|MathMode|AtomicsMode|SmCountTarget)",
    "Own(cublas::set)": "cublasSet(Stream|PointerMode|MathMode|AtomicsMode|SmCountTarget)",
    "Own(cublas::set_workspace)": "cublasSetWorkspace",
    "Own(cublas::configure_log)": "cublasLoggerConfigure|cublasSetLoggerCallback|cublasLtLogger.*",
    "Own(cublas::status_name)": "cublas(Lt)?GetStatus(Name|String)",
    "Own(cublas::transfer)": "cublas[GS]et(Vector|Matrix)(Async)?",
    "Own(cublas::lt::create)": DESCRIPTOR + "(Create|Init_internal)",
    "Own(cublas::lt::destroy)": DESCRIPTOR + "Destroy",
    "Own(cublas::lt::get)": DESCRIPTOR + "GetAttribute",
    "Own(cublas::lt::set)": DESCRIPTOR + "SetAttribute",
    "Own(cublas::lt::choose)": "cublasLtMatmulAlgo(GetHeuristic|Check)(ForStream)?",
    "Own(cublas::lt::list_algorithms)": "cublasLtMatmulAlgoGetIds",
    "Own(cublas::lt::name_algorithm)": "cublasLtMatmulAlgoInit",
    "Own(version)": "cublas(Lt)?Get(Cudart)?Version|(cublas|cublasLt|curand)GetProperty|curandGetVersion",
    "Followed(curand::create)": "curandCreateGenerator(Host)?",
    "Followed(curand::destroy)": "curandDestroyGenerator",
    "Followed(curand::generate)": "curandGenerate(LongLong|Poisson|(Uniform|Normal|LogNormal)(Double)?)?",
    "Followed(curand::set_stream)": "curandSetStream",
    "Own(curand::set_dimensions)": "curandSetQuasiRandomGeneratorDimensions",
    "Own(curand::set)": "curandSet(PseudoRandomGeneratorSeed|GeneratorOffset|GeneratorOrdering)|curandGenerateSeeds",
}
FORMATS = {
    "float": "S",
    "double": "D",
    "cuComplex": "C",
    "cuDoubleComplex": "Z",
    "__half": "H",
    "__nv_bfloat16": "T",
    "int": "I",
    "cublasOperation_t": "I",
    "int64_t": "L",
}
BY_VALUE = {"float": "Float", "double": "Double"}
LONG = {"int64_t", "uint64_t", "size_t", "long long", "long long int", "unsigned long long"}
HANDLES = r"cublas\w*(Handle|Layout|Desc|Preference|Callback)(_t)?|cudaStream_t|curandGenerator_t"


def parameter(declaration: str) -> str:
    match = re.fullmatch(r"(.*?) ?(\w+)(\[\])?", re.sub(r"\bconst\b ?", "", declaration).strip())
    assert match, declaration
    c_type, name, brackets = match.groups()
    base, depth = c_type.replace("*", "").strip(), c_type.count("*") + bool(brackets)
    pointee = FORMATS.get(base, "ANY")
    if depth == 2:
        kind = f"Many({pointee})"
    elif name.endswith("_array") or name == "group_size":
        kind = f"List({pointee})"
    elif depth or re.fullmatch(HANDLES, base):
        kind = f"To({pointee})"
    else:
        kind = BY_VALUE.get(base, "Long" if base in LONG else "Int")
    return f"{re.sub(r'(?<=.)_?array$', '', name) if name != 'type' else 'kind'}: {kind}"


def rows(directories: list[Path]) -> dict[str, str]:
    found = {}
    for header in ["cublas_api.h", "cublasLt.h", "curand.h"]:
        path = next(file for it in directories for file in it.glob(f"**/cu13/include/{header}"))
        text = " ".join(re.sub(r"(?s)/\*.*?\*/|//[^\n]*", "", path.read_text()).split())
        for symbol, listed in re.findall(r"(?:CUBLASWINAPI|CURANDAPI) (\w+) ?\(([^)]*)\) ?;", text):
            name = re.sub(r"(_v2)?(_64)?$", "", symbol)
            parameters = [it for it in listed.split(",") if it.strip() not in ("", "void")]
            for body, pattern in BODIES.items():
                if re.fullmatch(pattern, name):
                    signature = ", ".join(map(parameter, parameters))
                    found[symbol] = f"{symbol}({signature}), {name}, {body};"
    return dict(sorted(found.items()))


def exports(directories: list[Path], library: str) -> list[str]:
    files = [file for it in directories for file in it.glob(f"**/lib{library}.so.*")]
    assert files, f"there is no lib{library}"
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *files], text=True)
    return sorted(set(re.findall(r" [TW] ([a-zA-Z]\w+)", listing)))


def filled(names: list[str], indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(" ".join(names), 120, initial_indent=margin, subsequent_indent=margin) + "\n"


def table(served: dict[str, str], others: list[str]) -> str:
    functions = "".join(f"            {row}\n" for row in served.values())
    return f"""//! The functions of cuBLAS, cuBLASLt and cuRAND.
//!
//! Generated by `scripts/library_tables.py`; edit that, not this.

/// Calls a macro with a row for each symbol that we serve, in order, and then with all the others:
///
/// ```text
/// symbol(parameters), the name in the manual, our function;
/// ```
macro_rules! math_functions {{
    ($callback:ident) => {{
        $callback! {{
{functions}            [
{filled(others, 16)}            ]
        }}
    }};
}}
pub(super) use math_functions;
"""


if __name__ == "__main__":
    places = [Path(word) for word in sys.argv[1:] if word != "--check"]
    if not places:
        sys.exit(__doc__)
    ours = rows(places)
    theirs = [name for it in ["cublas", "cublasLt", "curand"] for name in exports(places, it)]
    if "--check" in sys.argv:
        known = TABLE.read_text()
        if any(row not in known for row in ours.values()) or set(theirs) - set(re.findall(r"\w+", known)):
            sys.exit(f"{TABLE} is stale")
    else:
        TABLE.write_text(table(ours, sorted(set(theirs) - set(ours))))
        for each in LACKING:
            (SOURCE / f"lacking/{each}.txt").write_text(filled(exports(places, each), 0))
