#!/usr/bin/env python3
"""Regenerates table.rs in crates/libs/src/cudart from the headers of CUDA 12 and 13.

Usage: scripts/runtime_table.py [--check] INCLUDE_12 INCLUDE_13

Each directory holds cuda_runtime_api.h, from nvidia-cuda-runtime-cu12 or nvidia-cuda-runtime, and the
second also holds crt, from nvidia-cuda-crt. With --check it only fails if the table is stale.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "crates/libs/src/cudart/table.rs"

# What is passed in a way of its own. All else is a pointer, a handle, or an enum.
BY_VALUE = {
    "int": "i32",
    "unsigned int": "u32",
    "size_t": "usize",
    "unsigned long long": "u64",
    "dim3": "Dim3",
    "struct cudaExtent": "Extent",
    "struct cudaPitchedPtr": "Pitched",
    "struct cudaMemLocation": "CUmemLocation",
    "cudaIpcMemHandle_t": "CUipcMemHandle",
    "cudaIpcEventHandle_t": "CUipcEventHandle",
}
KEYWORDS = {"type": "kind", "fn": "function"}

# These return no error, or must not change the last one, so they have entry points of their own.
BY_HAND = {
    "cudaCreateChannelDesc",
    "cudaGetErrorName",
    "cudaGetErrorString",
    "cudaGetLastError",
    "cudaPeekAtLastError",
}
# Their parameters are the same in both versions, and their answers are not.
BY_VERSION = {
    "cudaGetDriverEntryPoint",
    "cudaGetSurfaceObjectResourceDesc",
    "cudaGetTextureObjectResourceDesc",
    "cudaPointerGetAttributes",
    "cudaRuntimeGetVersion",
}

# From crt/device_functions.h, which only nvcc can read, and from another package's header.
MORE = """
extern cudaError_t __cudaGetKernel(cudaKernel_t *kernel, const void *function);
extern cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 gridDim, dim3 blockDim, void **args,
    size_t sharedMem, cudaStream_t stream);
extern cudaError_t cudaProfilerStart(void);
extern cudaError_t cudaProfilerStop(void);
"""
# NVIDIA's own must not be given our handles, so these are replaced too, and fail.
UNDECLARED = ["__cudaRegisterHostVar", "__cudaRegisterUnifiedTable"]
# Their functions need a window system's headers, and we only fail them.
GRAPHICS = ["cuda_gl_interop.h", "cuda_egl_interop.h", "cuda_vdpau_interop.h"]

# The attributes behind those fields of cudaDeviceProp that are not named alike.
AXES = ["Width", "Height", "Depth"]
ATTRIBUTES = {
    "accessPolicyMaxWindowSize": ["MaxAccessPolicyWindowSize"],
    "deviceNumaConfig": ["NumaConfig"],
    "deviceNumaId": ["NumaId"],
    "deviceOverlap": ["GpuOverlap"],
    "ipcEventSupported": ["IpcEventSupport"],
    "kernelExecTimeoutEnabled": ["KernelExecTimeout"],
    "maxGridSize": [f"MaxGridDim{axis}" for axis in "XYZ"],
    "maxTexture1DMipmap": ["MaxTexture1DMipmappedWidth"],
    "maxTexture2DMipmap": [f"MaxTexture2DMipmapped{axis}" for axis in AXES[:2]],
    "maxTexture2DLinear": [f"MaxTexture2DLinear{axis}" for axis in [*AXES[:2], "Pitch"]],
    "maxTexture3DAlt": [f"MaxTexture3D{axis}Alt" for axis in AXES],
    "maxThreadsDim": [f"MaxBlockDim{axis}" for axis in "XYZ"],
    "major": ["ComputeCapabilityMajor"],
    "memoryBusWidth": ["GlobalMemoryBusWidth"],
    "memPitch": ["MaxPitch"],
    "minor": ["ComputeCapabilityMinor"],
    "persistingL2CacheMaxSize": ["MaxPersistingL2CacheSize"],
    "regsPerBlock": ["MaxRegistersPerBlock"],
    "regsPerMultiprocessor": ["MaxRegistersPerMultiprocessor"],
    "reservedSharedMemPerBlock": ["ReservedSharedMemoryPerBlock"],
    "sharedMemPerBlock": ["MaxSharedMemoryPerBlock"],
    "sharedMemPerBlockOptin": ["MaxSharedMemoryPerBlockOptin"],
    "sharedMemPerMultiprocessor": ["MaxSharedMemoryPerMultiprocessor"],
    "totalConstMem": ["TotalConstantMemory"],
}
# These come first and are no attributes, or have none in the runtime and stay zero.
NO_ATTRIBUTE = {"luidDeviceNodeMask", "totalGlobalMem", "reserved", "unifiedFunctionPointers"}


class Header:
    """The declarations of one version of the runtime."""

    def __init__(self, include: Path, crt: Path) -> None:
        self.includes = [f"-I{include}", f"-I{crt}"]
        self.source = (include / "cuda_runtime_api.h").read_text()
        command = ["cc", "-E", "-P", *self.includes, str(include / "cuda_runtime_api.h")]
        text = subprocess.check_output(command, text=True) + MORE
        self.text = " ".join(re.sub(r"__attribute__\(\(.*?\)\)+", "", text).split())
        self.version = int(re.findall(r"#define CUDART_VERSION +(\d+)", self.source)[0])
        self.enums = set(re.findall(r"typedef enum \w* ?(?:\{[^}]*\})? ?(\w+)", self.text))
        declared = re.findall(r"extern [\w *]+? ?((?:__)?cuda\w+) ?\(([^)]*)\) ?;", self.text)
        self.functions = {
            name: [self.parameter(it) for it in listed.split(",") if it.strip() != "void"]
            for name, listed in declared
            if name not in BY_HAND
        }
        self.functions.update((name, []) for name in UNDECLARED)
        for file in GRAPHICS:
            for name in re.findall(r"CUDARTAPI (cuda\w+)\(", (include / file).read_text()):
                self.functions[name] = []

    def parameter(self, declaration: str) -> tuple[str, str]:
        match = re.fullmatch(r"(.*?) ?(\w+)", declaration.strip())
        assert match, declaration
        c_type, name = match.groups()
        is_enum = "*" not in c_type and (c_type.startswith("enum ") or c_type in self.enums)
        assert "*" in c_type or is_enum or c_type in BY_VALUE or " " not in c_type, declaration
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
        return KEYWORDS.get(name, name), BY_VALUE.get(c_type, "u32" if is_enum else "Ptr")

    def twins(self) -> list[tuple[str, str]]:
        """Each function with a variant for the per-thread default stream, and that one's symbol."""
        found = re.findall(r"__CUDART_API_(PTDS|PTSZ)\((cuda\w+)\)", self.source)
        pairs = [*found, ("PTSZ", "__cudaLaunchKernel")]
        return [(name, f"{name}_{end.lower()}") for end, name in pairs if name in self.functions]

    def enum(self, name: str) -> list[tuple[str, int]]:
        body = re.findall(rf"enum {name} \{{([^}}]*)\}}", self.text)[0]
        return [(word, int(value)) for word, value in re.findall(r"(\w+) = (\d+)", body)]

    def properties(self) -> str:
        """The size of cudaDeviceProp, and the offset, the size and the attribute of each number in it."""
        numbers = {name[11:].lower(): value for name, value in self.enum("cudaDeviceAttr")}
        body = re.findall(r"struct cudaDeviceProp \{([^}]*)\}", self.text)[0]
        statements = ['printf("%zu, &[", sizeof it);']
        for field, length in re.findall(r"(?:int|size_t) (\w+)(?:\[(\d+)\])?;", body):
            if field in NO_ATTRIBUTE:
                continue
            axes = AXES[: int(length or 1)]
            if "Layered" in field:
                axes[-1] = "Layers"
            alike = [field] if field.lower() in numbers else [field + axis for axis in axes]
            for index, name in enumerate(ATTRIBUTES.get(field, alike)):
                place = f"it.{field}[{index}]" if length else f"it.{field}"
                values = f"(char *)&{place} - (char *)&it, sizeof {place}"
                statements.append(f'printf("(%zu, %zu, {numbers[name.lower()]}), ", {values});')
        program = f"int main() {{ struct cudaDeviceProp it; {' '.join(statements)} }}"
        with tempfile.TemporaryDirectory() as directory:
            headers = ["-include", "stdio.h", "-include", "driver_types.h"]
            command = ["cc", *self.includes, *headers, "-xc", "-", "-o", f"{directory}/sizes"]
            subprocess.run(command, input=program, text=True, check=True)
            return f"({subprocess.check_output(f'{directory}/sizes', text=True).rstrip(', ')}])"


def rows(old: Header, new: Header) -> list[str]:
    # CUDA 12 still has the functions that its headers have replaced with later ones.
    for name in new.functions:
        if f"{name}_v2" in old.functions:
            old.functions.setdefault(name, [])

    found: dict[tuple[str, str], tuple[str, list[str]]] = {}
    for header in (new, old):
        for name, symbol in [*((name, name) for name in header.functions), *header.twins()]:
            parameters = header.functions[name]
            types = [[rust for _, rust in it] for it in (parameters, new.functions.get(name, parameters))]
            differs = header is old and (types[0] != types[1] or name in BY_VERSION)
            body = f"{name}_12" if differs else name
            signature = ", ".join(f"{word}: {rust}" for word, rust in parameters)
            shown = re.sub(r"^_+|_v\d$", "", name)
            stream = "Legacy" if name == symbol else "PerThread"
            row = f"{symbol} = {body}({signature}), {shown}, {stream}"
            found.setdefault((symbol, body), (row, []))[1].insert(0, str(header.version // 1000))
    return [f"{row}, [{', '.join(majors)}];" for _, (row, majors) in sorted(found.items())]


def table(old: Header, new: Header) -> str:
    functions = "".join(f"            {row}\n" for row in rows(old, new))
    errors = "".join(f'    ({value}, c"{name}"),\n' for name, value in new.enum("cudaError"))
    return f"""//! The runtime's functions, its errors, and the layout of a device's properties.
//!
//! Generated by `scripts/runtime_table.py`; edit that, not this.

use std::ffi::CStr;

/// The versions of CUDA 12 and 13 that the table was made from, as `1000 * major + 10 * minor`.
pub const VERSIONS: [i32; 2] = [{old.version}, {new.version}];

/// Calls a macro with a row for each symbol:
///
/// ```text
/// symbol = body(parameters), the name in the manual, default stream, [major versions];
/// ```
///
/// `body` is the symbol without its per-thread-stream suffix. It ends in `_12` where CUDA 12 has another
/// function under the same name. Every function returns a `cudaError_t`.
macro_rules! runtime_functions {{
    ($callback:ident) => {{
        $callback! {{
{functions}        }}
    }};
}}
pub(super) use runtime_functions;

/// For CUDA 12 and 13: the size of `cudaDeviceProp`, and the offset and the size of each number in it,
/// with the device's attribute that it holds.
#[rustfmt::skip]
#[allow(clippy::type_complexity)]
pub static PROPERTIES: [(usize, &[(usize, usize, u32)]); 2] = [
    {old.properties()},
    {new.properties()},
];

/// Each `cudaError_t`, with its name.
pub static ERRORS: &[(u32, &CStr)] = &[
{errors}];
"""


if __name__ == "__main__":
    directories = [Path(word) for word in sys.argv[1:] if word != "--check"]
    if len(directories) != 2:
        sys.exit(__doc__)
    generated = table(*(Header(include, directories[1]) for include in directories))
    if "--check" not in sys.argv:
        TABLE.write_text(generated)
    elif TABLE.read_text() != generated:
        sys.exit(f"{TABLE} is stale")
