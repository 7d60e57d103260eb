#!/usr/bin/env bash
# Installs the wheel in a fresh virtual environment that has no Rust, and finds the bugs of a Numba script and of a
# .cu file with it. Then it runs a program under the command with the loader and the libraries of glibc 2.17.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
wheel=$checkout/$("$checkout/scripts/build-wheel.sh")
old=${XDG_CACHE_HOME:-$HOME/.cache}/ocannl-debug-ci/glibc217
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$checkout"/examples/{python/overrun.py,cuda/overrun.cu,kernels/saxpy.ptx} .

python3 -m venv venv
venv/bin/pip install -q "${wheel}[nvcc]" "numba-cuda[cu13]"
as_user() { env -i HOME="$work" PATH="$work/venv/bin:/usr/bin:/bin" "$@"; }
finds() {
    if as_user ocannl-debug run --checks=all -- "${@:2}" 2>log; then exit 1; fi
    grep -A1 -F 'error[bounds]' log | grep -F "$1"
}
finds overrun.py:11 python3 overrun.py
as_user ocannl-debug run -- nvcc overrun.cu -o overrun
finds overrun.cu:9 ./overrun

libraries=$old/x86_64-conda-linux-gnu/sysroot/lib64
"$old/bin/x86_64-conda-linux-gnu-gcc" -DOPEN='"libcuda.so.1"' "$checkout/tests/data/clients/saxpy.c" -ldl -o client \
    "-Wl,--dynamic-linker=$libraries/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath=$libraries:$old/lib"
"$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$old/lib" venv/bin/ocannl-debug --version
[ "$(as_user ocannl-debug run --backend=cpu --checks=all --log-level=debug -- ./client 2>log)" = "12 24 36 48" ]
grep -F 'saxpy<<<1, 32>>>(2.0, buf#1, buf#2, 4)' log
echo "3 passed, 0 failed"
