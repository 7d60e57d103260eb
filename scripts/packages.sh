# Sourced by the scripts that run other projects' tests from their registry packages.
# shellcheck shell=bash

# copy_package MANIFEST NAME DIRECTORY: copies the version of a package that the manifest has locked,
# so that its build writes nothing among the registry's files, and prints where the copy is.
copy_package() {
    local source
    source=$(cargo metadata --format-version=1 --locked --manifest-path="$1" | python3 -c '
import json, os, sys
packages = json.load(sys.stdin)["packages"]
print(next(os.path.dirname(p["manifest_path"]) for p in packages if p["name"] == sys.argv[1]))' "$2")
    mkdir -p "$3/${source##*/}"
    cp -Rp "$source/." "$3/${source##*/}"
    echo "$3/${source##*/}"
}

# library_tests OPTION...: builds the library's tests, and prints their executable.
library_tests() {
    cargo test "$@" --lib --no-run --message-format=json | python3 -c '
import json, sys
print(*filter(None, (json.loads(line).get("executable") for line in sys.stdin)))'
}
