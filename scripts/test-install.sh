#!/usr/bin/env bash
# Installs the command from a git URL and from the packaged crates, deletes all that it was built
# from, and runs another program under each copy. Arguments go to `cargo install`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export CARGO_TARGET_DIR=$work/target

git clone -q "$checkout" clone
cp clone/examples/kernels/saxpy.ptx .
cc -DOPEN='"libcuda.so.1"' clone/tests/data/clients/saxpy.c -ldl -o client

cargo install --locked --git "file://$work/clone" --root from-git "$@" ocannl-debug
cargo publish --workspace --dry-run --no-verify --manifest-path clone/Cargo.toml
cargo package --workspace --exclude test-support --no-verify --manifest-path clone/Cargo.toml

# The packages stand in for the registry, each in the directory that it would have there.
mkdir package
patches=()
for file in target/package/*.crate; do
    tar -xf "$file" -C package
    directory=$(basename "$file" .crate)
    if [ "${directory%-*}" = ocannl-debug ]; then
        top=package/$directory
    else
        patches+=(--config "patch.crates-io.${directory%-*}.path='$work/package/$directory'")
    fi
done
cargo install --path "$top" --root from-package "${patches[@]}" "$@"
rm -rf clone package target

for root in from-git from-package; do
    result=$("$root/bin/ocannl-debug" run --backend=cpu --log-channels=kernel -- ./client 2>log)
    [ "$result" = "12 24 36 48" ]
    grep -F 'saxpy<<<1, 32>>>(2.0, buf#1, buf#2, 4)' log
done
echo "2 passed, 0 failed"
