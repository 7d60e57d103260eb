#!/usr/bin/env bash
# Builds a wheel that runs on any x86-64 Linux with glibc 2.17 or later, into target/wheel/dist. `pip wheel .` alone
# gives one for this machine's glibc. It needs micromamba, which brings a linker and the libraries of that old glibc.
set -euo pipefail
cd "$(dirname "$0")/.."

old=${XDG_CACHE_HOME:-$HOME/.cache}/ocannl-debug-ci/glibc217
export CC=$old/bin/x86_64-conda-linux-gnu-gcc
[ -x "$CC" ] || micromamba create -q -y -p "$old" -c conda-forge gcc_impl_linux-64=14 sysroot_linux-64=2.17
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$CC CARGO_TARGET_DIR=$PWD/target/wheel
export RUSTFLAGS="-Clink-arg=-Wl,--no-undefined"
rm -rf target/wheel/dist
# With this, the build fails if the command needs anything newer.
export MATURIN_PEP517_ARGS="--compatibility manylinux_2_17"
pip wheel -q --no-deps --wheel-dir target/wheel/dist .
ls target/wheel/dist/*manylinux_2_17*.whl
