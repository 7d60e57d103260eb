"""Has Numba's CUDA kernels compiled with line information, and under the stepper with the names of variables.

`ocannl-debug run` puts this file first on PYTHONPATH, so that Python imports it as it starts. It then takes
itself off the path, and imports the `sitecustomize` that it has hidden, if there is one.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def add_lines(dispatcher: Any) -> None:
    """Changes how kernels and device functions are compiled, unless this Numba is built in another way."""
    import contextlib
    import linecache

    builder = getattr(sys.modules.get("numba.cuda.debuginfo"), "DIBuilder", None)
    if not (builder and hasattr(builder, "_set_module_flags") and hasattr(dispatcher, "compile_cuda")):
        return
    original, set_flags = dispatcher.compile_cuda, builder._set_module_flags

    def compile_cuda(function: Any, *arguments: Any, **options: Any) -> Any:
        # Numba warns of a function whose `def` it cannot read, and cannot link its allocator to one with lines.
        code = function.__code__
        has_source = code.co_name != "<lambda>" and linecache.getline(code.co_filename, code.co_firstlineno)
        if has_source and not options.get("debug") and not getattr(dispatcher.config, "CUDA_ENABLE_NRT", 0):
            # It cannot describe every type. An error that is the program's own comes again below.
            with contextlib.suppress(Exception):
                return original(function, *arguments, **{**options, "lineinfo": True})
        return original(function, *arguments, **options)

    def set_flags_as_nvrtc_does(self: Any) -> None:
        # Its code with lines links to NVRTC's only if both agree on what a mismatch of versions means. To
        # Numba that is a warning, which is 2, and to NVRTC an error, which is 1.
        constant = self._const_int
        self._const_int = lambda value: constant(1 if value == 2 else value)
        set_flags(self)
        del self._const_int

    dispatcher.compile_cuda, builder._set_module_flags = compile_cuda, set_flags_as_nvrtc_does


def add_names(dispatcher: Any) -> None:
    """Gives kernels full debug information, for the stepper, without the exceptions that `debug=True` brings."""
    import contextlib

    compiler, kernel = sys.modules.get("numba.cuda.compiler"), getattr(dispatcher, "_Kernel", None)
    if not (compiler and kernel and hasattr(compiler, "compile_extra") and hasattr(dispatcher, "compile_cuda")):
        return
    original, compile_extra, start = dispatcher.compile_cuda, compiler.compile_extra, kernel.__init__
    unasked = set()

    def compile_cuda(function: Any, *arguments: Any, **options: Any) -> Any:
        if not options.get("debug") and not getattr(dispatcher.config, "CUDA_ENABLE_NRT", 0):
            unasked.add(function)
            nvvm = {**options.get("nvvm_options", {}), "g": None, "opt": 0}
            # As with lines, it cannot describe every type.
            with contextlib.suppress(Exception):
                return original(function, *arguments, **{**options, "debug": True, "lineinfo": False, "nvvm_options": nvvm})
        return original(function, *arguments, **options)

    def compile_quietly(*arguments: Any, **options: Any) -> Any:
        if options.get("func") in unasked:
            options["flags"].error_model = "numpy"
        return compile_extra(*arguments, **options)

    def start_without_lto(self: Any, *arguments: Any, **options: Any) -> None:
        start(self, *arguments, **{**options, "lto": False})

    dispatcher.compile_cuda, kernel.__init__ = compile_cuda, start_without_lto
    vars(compiler)["compile_extra"] = compile_quietly
    # Such code is slow on a GPU, and what a cache holds has no names.
    dispatcher.CUDADispatcher.enable_caching = lambda _: None


class Watcher:
    """Lets Python's other finders find Numba's dispatcher, and sees the module once it has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "numba.cuda.dispatcher":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        loader: Any = spec and spec.loader
        if loader:
            run = loader.exec_module

            def run_and_add_lines(module: ModuleType) -> None:
                run(module)
                add_lines(module)
                if "OCANNL_TOOL_STEPPER" in os.environ:
                    add_names(module)

            loader.exec_module = run_and_add_lines
        return spec


sys.meta_path.insert(0, Watcher())
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
ours = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if error.name != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, ours)
