#!/usr/bin/env bash
# Tests ocannl-debug on a real GPU, and compares our libraries with NVIDIA's.
#
#   scripts/gpu-suite.sh pack              where there is Rust: builds target/gpu-suite.tar.gz
#   scripts/gpu-suite.sh run [PART…]       in a checkout on the GPU's machine, with that file copied over
#   scripts/gpu-suite.sh rehearse [PART…]  the same with no GPU: the cpu backend plays both sides
#
# The parts are the functions in `parts` below, and all run unless some are named. What each program wrote
# is left in target/gpu-suite/logs.
#
# `pack` needs `pip install nvidia-cuda-runtime nvidia-cuda-crt nvidia-nvtx`. It adds programs of CUDA 12 if
# TEST_TOOLKIT_12 names such a toolkit. `run` needs no Rust and no network, but a GPU from sm_80 on, CUDA 13's
# driver and nvcc, and Python with NumPy, PyTorch, nvidia-cublas and nvidia-curand.
set -euo pipefail
cd "$(dirname "$0")/.."
data=$PWD/tests/data suite=$PWD/target/gpu-suite
archive=$suite.tar.gz
parts=(driver conformance replay examples cudart math nvtx pytorch)
# What may be sent to the GPU's machine: the checkout and the archive together.
limit=$((64 << 20))
nvcc_options=(-w -arch=sm_80)

# Where pip has put CUDA 13.
toolkit() { python3 -c 'import nvidia.cu13 as cuda; print(cuda.__path__[0])'; }

check_size() {
    local checkout packed
    checkout=$(git ls-files -z --cached --others --exclude-standard | du -cb --files0-from=- | tail -n 1 | cut -f 1)
    packed=$(stat -c %s "$archive")
    echo "the archive has $((packed >> 10)) KiB and the checkout $((checkout >> 10)) KiB;" \
        "together they may have $((limit >> 10)) KiB"
    if ((packed + checkout > limit)); then
        rm "$archive"
        echo "error: that is $(((packed + checkout - limit + 1023) >> 10)) KiB too much. Before compression, in KiB:" >&2
        find "$suite" -type f -exec du -k {} + | sort -rn >&2
        return 1
    fi
}

pack() {
    local tests cuda name
    # This is the build of a plain `cargo test`, which has the command and the examples too.
    tests=$(cargo test --no-run --message-format=json-render-diagnostics |
        sed -n '\|"src_path":"'"$PWD"'/tests/it/main.rs"|s/.*"executable":"\([^"]*\)".*/\1/p')
    rm -rf "$suite" "$archive"
    mkdir -p "$suite"/{deps,examples}
    # The tests find the command and the examples by this layout.
    strip -o "$suite/deps/it" "$tests"
    for name in ocannl-debug examples/{saxpy,reduction,libcpu_driver.so}; do
        strip -o "$suite/$name" "target/debug/$name"
    done
    cuda=$(toolkit)
    cp "$cuda/lib/libcudart.so.13" examples/kernels/saxpy.ptx "$suite"
    for name in cudart annotated; do
        cc -g -I"$cuda/include" "$data/clients/$name.c" -o "$suite/$name" \
            -L"$suite" -l:libcudart.so.13 -ldl -Wl,-rpath,\$ORIGIN
    done
    # Those of CUDA 13 are built on the GPU's machine, as a driver refuses the PTX of a newer nvcc.
    for name in ${TEST_TOOLKIT_12:+api misuse assumptions}; do
        NVCC_CCBIN=g++ "$TEST_TOOLKIT_12/bin/nvcc" "${nvcc_options[@]}" "$data/runtime/$name.cu" -o "$suite/$name-12"
    done
    tar -C "$suite" -czf "$archive" .
    check_size
}

passed=0 failures=() skipped=0
step() {
    echo "== $*"
    if "$@"; then ((++passed)); else failures+=("$*"); fi
}

skip() { ((++skipped)) && echo "SKIPPED: $*"; }

# Runs a command on a backend, with flags of ours before `--`.
on() { timeout 300 ./ocannl-debug run "--backend=$1" "${@:2}"; }

# Runs a command with nothing of ours.
alone() { if [ "$gpu" = cuda ]; then timeout 300 "$@"; else on cpu -- "$@"; fi; }

# A program succeeds and prints the same in three ways: alone with NVIDIA's libraries, with those under a flag
# of ours, and on the CPU with our libraries.
agree() {
    local name=logs/$1 flag=$2 side result=0
    shift 2
    for side in alone observed cpu; do
        case $side in
            alone) alone "$@" ;;
            observed) on "$gpu" "$flag" -- "$@" ;;
            cpu) on cpu "$flag" -- "$@" ;;
        esac >"$name.$side" 2>"$name.$side.log" || {
            echo "$name.$side: exit status $?"
            tail -n 15 "$name.$side" "$name.$side.log"
            result=1
        }
        diff -u "$name.alone" "$name.$side" || result=1
    done
    return $result
}

# Each pattern is in the log.
logged() {
    local pattern
    for pattern in "${@:2}"; do
        grep -q "$pattern" "logs/$1.log" || { echo "logs/$1.log lacks '$pattern'" && return 1; }
    done
}

# One of the programs that compute saxpy gives the right result under `run`, and its calls are logged.
computes_saxpy() {
    local name=$1 result
    result=$(on "$gpu" --log-level=debug -- "${@:2}" 2>"logs/$name.log") && [ "$result" = "12 24 36 48" ] &&
        logged "$name" 'cuMemAlloc\|cudaMalloc' 'host -> buf#' 'LaunchKernel.*<<<.*buf#'
}

# Builds a program with this machine's nvcc.
build() { on cpu -- nvcc "${nvcc_options[@]}" -o "$@"; }

tests() { deps/it "$@" --skip cpu_only --skip needs_; }
driver() { step tests driver::; }
conformance() { step tests conformance::; }
replay() { step tests replay::; }

examples() {
    step ./ocannl-debug doctor
    step examples/saxpy --log-level=debug
    step examples/reduction --log-level=debug
    if [ "$gpu" = cuda ]; then step deps/it --ignored needs_gpu; else skip "the tests that need a GPU"; fi
}

cudart() {
    local name version
    step computes_saxpy cudart ./cudart
    step build api-per-thread "$data/runtime/api.cu" --default-stream per-thread
    for name in api misuse assumptions libraries; do
        step build "$name-13" "$data/runtime/$name.cu"
    done
    for name in api-per-thread libraries-13; do
        step agree "$name" --checks=all "./$name"
    done
    for version in 13 12; do
        [ -e "api-$version" ] || { skip "there are no programs of CUDA $version" && continue; }
        step agree "api-$version" --checks=all "./api-$version"
        # These make mistakes on purpose, which the checks would report.
        for name in {misuse,assumptions}-$version; do
            step agree "$name" --log-level=debug "./$name"
        done
    done
}

# cuBLAS, cuBLASLt and cuRAND. Each script holds a library against NumPy, its manual or recorded answers.
math() {
    local name
    LD_LIBRARY_PATH=$(toolkit)/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
    for name in routines light generators; do
        step agree "$name" --checks=all python3 -B "$data/math/$name.py"
    done
    step agree statuses --log-level=debug python3 -B "$data/math/statuses.py"
    step build load "$data/load/libraries.cu" -lcublas
    for name in threads destructors; do
        step agree "$name" --checks=all ./load "$name"
    done
}

nvtx() {
    local side
    step agree annotated --log-level=debug ./annotated
    for side in observed cpu; do
        step logged "annotated.$side" 'client: saxpy' 'job ends'
    done
}

pytorch() {
    [ "$gpu" = cuda ] || { skip "PyTorch has only machine code" && return; }
    step computes_saxpy pytorch python3 "$data/clients/pytorch.py"
}

run() {
    local part
    gpu=$1 && shift
    (($#)) || set -- "${parts[@]}"
    for part; do
        [[ " ${parts[*]} " = *" $part "* ]] || { echo "error: '$part' is not one of: ${parts[*]}" >&2 && exit 2; }
    done
    [ -e "$archive" ] || { echo "error: $archive is missing; \`$0 pack\` makes it" >&2 && exit 2; }
    rm -rf "$suite"
    mkdir -p "$suite/logs"
    tar -C "$suite" -xzf "$archive"
    cd "$suite"
    export OCANNL_BACKEND=$gpu
    for part; do "$part"; done
    for part in "${failures[@]}"; do echo "FAILED: $part"; done
    echo "$passed passed, ${#failures[@]} failed, $skipped skipped"
    ((${#failures[@]} == 0))
}

case ${1-} in
    pack) pack ;;
    run) run cuda "${@:2}" ;;
    rehearse) run cpu "${@:2}" ;;
    *) echo "usage: $0 pack | run [PART…] | rehearse [PART…]" >&2 && exit 2 ;;
esac
