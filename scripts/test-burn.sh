#!/usr/bin/env bash
# Runs burn and CubeCL, unchanged, on the CPU backend. First it trains the networks of tests/burn under every check,
# with fusion and autotune on and off. Then it runs CubeCL's own tests of its CUDA runtime.
#
#   scripts/test-burn.sh [COMMAND]
#
# COMMAND is the ocannl-debug to test, by default a release build. It needs NVRTC and CUDA's headers, which
# `ocannl-debug doctor` looks for.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

(($#)) || cargo build --locked --release --bin ocannl-debug
run=("$(realpath "${1:-target/release/ocannl-debug}")" run --backend=cpu)
built=$(realpath -m target/burn)

for features in "" fusion autotune fusion,autotune; do
    echo "burn with the features: ${features:-none}"
    cargo build --locked --manifest-path tests/burn/Cargo.toml --target-dir "$built" --features "$features"
    flags=(--checks=all --hang-timeout=1h)
    # Autotune reaches two faults of burn's own, which docs/checks.md lists.
    [[ $features != *autotune ]] || flags+=('--suppress=races:matmul_entry*,uninit:unary_numeric*')
    # CubeCL keeps what it has tuned below the nearest Cargo.toml.
    scratch=$(mktemp -d)
    touch "$scratch/Cargo.toml"
    # CubeCL multiplies in tf32, with 10 bits. Where a device lacks that, the results must be far closer.
    (cd "$scratch" && "${run[@]}" "${flags[@]}" -- "$built/debug/burn-training" 10)
    [[ $features == *autotune ]] || "${run[@]}" --cpu-arch=sm_75 -- "$built/debug/burn-training" 20
    rm -r "$scratch"
done

cd "$(copy_package tests/burn/Cargo.toml cubecl-cuda "$built")"
# That one fails the bounds check which CubeCL's own settings generate for its tests.
"${run[@]}" -- "$(CARGO_PROFILE_DEV_DEBUG=false library_tests --locked)" --skip=global::read_from_i8x4
