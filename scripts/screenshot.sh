#!/bin/bash
# Redraws docs/trace.png and docs/trace-dark.png from a run of the pipeline example. Needs Chromium.
# Usage: scripts/screenshot.sh [the example's executable]
set -euo pipefail
cd "$(dirname "$0")/.."

(($#)) || cargo build --example pipeline
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "${1:-target/debug/examples/pipeline}" "$work/pipeline"
(
    cd "$work"
    export OCANNL_BACKEND=cpu OCANNL_LOG_LEVEL=debug OCANNL_CONSOLE_LEVEL=warn
    OCANNL_DEBUG_BACKEND=html OCANNL_LOG_CHANNELS=memory+kernel ./pipeline
)

as_root=()
((EUID)) || as_root=(--no-sandbox)
shoot() {
    chromium --headless "${as_root[@]}" --disable-gpu --disable-background-networking \
        --hide-scrollbars --window-size=1440,1100 --user-data-dir="$work/profile" \
        --blink-settings=preferredColorScheme="$1" --screenshot="$2" \
        "$work/log_files/pipeline/debug.html" 2>/dev/null
}
shoot 0 docs/trace-dark.png
shoot 1 docs/trace.png
