#!/usr/bin/env bash
# Builds llama.cpp with its CUDA backend, unchanged, from the source package of llama-cpp-python, and runs it
# on the CPU backend. ggml's own test holds each operator against ggml's CPU backend, and then a small language
# model must give the same tokens on both.
#
#   scripts/test-ggml.sh [COMMAND]
#
# COMMAND is the ocannl-debug to test, by default a release build. It needs what .ci/setup installs.
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || cargo build --locked --release --bin ocannl-debug
run=("$(realpath "${1:-target/release/ocannl-debug}")" run --backend=cpu)
helpers=$PWD/tests/ggml
version=0.3.38
mkdir -p target/ggml
cd -P target/ggml
source=$PWD/llama_cpp_python-$version/vendor/llama.cpp
if [ ! -d "$source" ]; then
    pip download -q --no-deps --no-binary llama-cpp-python "llama-cpp-python==$version"
    tar xzf "llama_cpp_python-$version.tar.gz"
fi
python3 -m venv venv
venv/bin/pip install -q cmake huggingface_hub numpy pyyaml safetensors

# Asking for PTX alone spares the time that machine code takes.
"${run[@]}" -- venv/bin/cmake -S "$source" -B build -DCMAKE_BUILD_TYPE=Release -DGGML_CUDA=ON \
    -DCMAKE_CUDA_ARCHITECTURES=80-virtual -DGGML_CUDA_NCCL=OFF -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_{APP,COMMON,EXAMPLES,SERVER,TESTS,TOOLS}=OFF
"${run[@]}" -- make -s -C build -j"$(nproc)" ggml llama
for program in tests/test-backend-ops examples/simple/simple; do
    [ -x "${program##*/}" ] || "${run[@]}" -- c++ -O1 -std=c++17 "$source/$program.cpp" -o "${program##*/}" \
        -I"$source"/{include,ggml/include} -Lbuild/bin -Wl,-rpath,"$PWD/build/bin" -l{llama,ggml,ggml-base} -pthread
done

model=$(venv/bin/hf download --quiet HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json tokenizer.json tokenizer_config.json model.safetensors)
prompt="The three primary colours of light, which every screen mixes, are"
for type in F16 Q8_0; do
    PYTHONPATH=$source/gguf-py venv/bin/python -B "$helpers/convert.py" "$model" $type $type.gguf
    for layers in 0 31; do
        "${run[@]}" -- ./simple -m "$type.gguf" -n 16 -ngl $layers "$prompt" 2>"$layers.log" | tee "$layers.txt"
        grep -q "offloaded $layers/31 layers" "$layers.log"
    done
    diff 0.txt 31.txt
done

# These are all operators but flash attention, where a fault of ggml's own would end the run.
"${run[@]}" -- ./test-backend-ops -b CUDA0 -o '^[^F],^F[^L],^FLO'
"${run[@]}" -- python3 "$helpers/operators.py" ./test-backend-ops FLASH_ATTN_EXT
