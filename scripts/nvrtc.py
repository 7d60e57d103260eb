"""NVRTC as pip installs it, for the scripts that compile CUDA to PTX. Needs no GPU."""

import ctypes
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# Where each major version's wheels put the library and the headers.
LAYOUTS = {
    12: ("nvidia/cuda_nvrtc/lib", "nvidia/cuda_runtime/include"),
    13: ("nvidia/cu13/lib", "nvidia/cu13/include"),
}


class CompileError(Exception):
    """A source did not compile. The message is the compiler's log."""


def c_strings(strings: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(strings))(*(s.encode() for s in strings))


class Nvrtc:
    """A loaded NVRTC, with the CUDA headers that were installed beside it."""

    def __init__(self, lib: Path, include: Path, major: int) -> None:
        # NVRTC opens its builtins by name, and the wheel is on no search path.
        for builtins in lib.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        self.library = ctypes.CDLL(str(lib / f"libnvrtc.so.{major}"))
        self.include = include

    @classmethod
    def find(cls, major: int) -> "Nvrtc | None":
        """The first NVRTC of this major version on Python's module path."""
        lib, include = LAYOUTS[major]
        for site in (Path(entry).resolve() for entry in sys.path):
            if (site / lib / f"libnvrtc.so.{major}").exists():
                return cls(site / lib, site / include, major)
        return None

    def version(self) -> str:
        major, minor = ctypes.c_int(), ctypes.c_int()
        self.library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        return f"{major.value}.{minor.value}"

    def compile(
        self,
        name: str,
        source: str,
        options: Sequence[str],
        headers: Mapping[str, str] | None = None,
    ) -> str:
        """The PTX of `source`. `headers` maps the names of extra headers to their text."""
        headers = headers or {}
        options = [*options, f"-I{self.include}", f"-I{self.include / 'cccl'}"]
        program = ctypes.c_void_p()
        if self.library.nvrtcCreateProgram(
            ctypes.byref(program),
            source.encode(),
            name.encode(),
            len(headers),
            c_strings(list(headers.values())),
            c_strings(list(headers)),
        ):
            raise CompileError(f"{name}: NVRTC cannot create a program")
        try:
            if self.library.nvrtcCompileProgram(
                program, len(options), c_strings(options)
            ):
                raise CompileError(f"{name}:\n{self._text(program, 'ProgramLog')}")
            return self._text(program, "PTX")
        finally:
            self.library.nvrtcDestroyProgram(ctypes.byref(program))

    def _text(self, program: ctypes.c_void_p, what: str) -> str:
        size = ctypes.c_size_t()
        self.library[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self.library[f"nvrtcGet{what}"](program, buffer)
        return buffer.value.decode()
