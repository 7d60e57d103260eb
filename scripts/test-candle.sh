#!/usr/bin/env bash
# Builds and runs candle, unchanged, on the CPU backend: candle-core's and candle-nn's own tests, and then
# the sentence model of tests/candle and the manual's example under every check.
#
#   scripts/test-candle.sh [COMMAND]
#
# COMMAND is the ocannl-debug to test, by default a release build. The script installs what the manual
# says into a virtual environment of its own, and loads the model from the hub.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

(($#)) || cargo build --locked --release --bin ocannl-debug
run=("$(realpath "${1:-target/release/ocannl-debug}")" run --backend=cpu)
work=$(realpath -m target/candle)
python3 -m venv "$work/venv"
PATH=$work/venv/bin:$PATH
pip install -q 'cuda-toolkit[nvcc,cccl,nvrtc]==13.0.*' huggingface_hub

# One workspace holds the program and both packages, so that candle's kernels are built once.
cp -Rp tests/candle/. "$work"
for name in candle-core candle-nn; do
    copy=$(copy_package tests/candle/Cargo.toml "$name" "$work")
    patches+="$name.path = \"${copy##*/}\""$'\n'
done
sed -i 's/^\[workspace\]$/&\nmembers = ["candle-*"]/' "$work/Cargo.toml"
printf '\n[patch.crates-io]\n%s' "$patches" >>"$work/Cargo.toml"
cd "$work"

# The test that is left out is a long benchmark of candle's CPU device.
"${run[@]}" -- cargo test --workspace --tests --no-fail-fast -- --skip bf16_lfm_op_timings
"${run[@]}" -- cargo build --workspace
model=$(hf download --quiet sentence-transformers/all-MiniLM-L6-v2 config.json tokenizer.json model.safetensors)
"${run[@]}" --checks=all --hang-timeout=1h -- target/debug/candle-embeddings "$model"

# `cargo run` would choose features for this package alone, and so build candle again.
"${run[@]}" -- cargo build --workspace --example deviation
if "${run[@]}" --checks=all -- target/debug/examples/deviation 2>deviation.log; then exit 1; fi
while read -r line; do grep -F -- "$line" deviation.log; done <<'END'
error[nan]: kernel `usqrt_f32` made a NaN, and stored it in
= `sqrt.rn.f32` of -8.0 gave NaN, in thread (0,0,0) of block (0,0,0)
= launched at examples/deviation.rs:9 on stream
END
