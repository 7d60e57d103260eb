#!/bin/bash
# Redraws the manual's pictures of the HTML page, from runs of two examples. Needs Chromium, and
# looks best with the fonts Inter and JetBrains Mono.
# Usage: scripts/screenshot.sh [the directory of the examples' executables]
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || cargo build --example pipeline --example mistakes
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "${1:-target/debug/examples}"/{pipeline,mistakes} "$work"
cp --parents examples/kernels/mistakes.cu "$work"
(
    cd "$work"
    export OCANNL_BACKEND=cpu OCANNL_LOG_LEVEL=debug OCANNL_CONSOLE_LEVEL=warn OCANNL_DEBUG_BACKEND=html
    OCANNL_LOG_CHANNELS=memory+kernel ./pipeline
    OCANNL_CHECKS=all ./mistakes crash 2>/dev/null || (($? == 1))
)

as_root=()
((EUID)) || as_root=(--no-sandbox)
# shoot EXAMPLE PICTURE HEIGHT
shoot() {
    local scheme suffixes=(-dark "")
    # The picture holds the whole page, and its timeline leaves out the program's start.
    cat >>"$work/log_files/$1/debug.html" <<'END'
<style>#workspace { height: 760px }</style>
<script>view.from = records.find((it) => it.name.startsWith("cuMemAlloc")).start - 5e5; tell("theme");</script>
END
    for scheme in 0 1; do
        chromium --headless "${as_root[@]}" --disable-gpu --disable-background-networking \
            --hide-scrollbars --window-size="1440,$3" --user-data-dir="$work/profile" \
            --blink-settings=preferredColorScheme="$scheme" --screenshot="docs/$2${suffixes[scheme]}.png" \
            "$work/log_files/$1/debug.html" 2>/dev/null
    done
}
shoot pipeline trace 960
shoot mistakes finding 1116
