//! The manual's commands that take minutes or need the network, and the scripts of CI that run them.

use super::read;

/// How a command starts on a page, the script that runs it, and how that script spells it.
const COMMANDS: [[&str; 3]; 8] = [
    ["cargo test", ".ci/run", "cargo test"],
    ["cargo bench", ".ci/bench", "cargo bench"],
    ["cargo install", "scripts/test-install.sh", "cargo install"],
    ["pip wheel", "scripts/build-wheel.sh", "pip wheel"],
    [
        "python3 -m venv",
        "scripts/test-wheel.sh",
        "python3 -m venv",
    ],
    [
        "pip install \"$(echo ",
        "scripts/test-wheel.sh",
        "pip install -q \"${wheel}[",
    ],
    [
        "ocannl-debug run --backend=cpu -- cargo build",
        "scripts/test-candle.sh",
        "-- cargo build",
    ],
    [
        "ocannl-debug run --backend=cpu --checks=all -- cargo run --example deviation",
        "scripts/test-candle.sh",
        "--checks=all -- target/debug/examples/deviation",
    ],
];

/// The files that say what the scripts have pip install.
const REQUIREMENTS: [&str; 4] = [
    ".ci/requirements.txt",
    "pyproject.toml",
    "scripts/test-candle.sh",
    "scripts/test-wheel.sh",
];

/// The script that runs `command`, if one does.
pub fn script_for(command: &str) -> Option<&'static str> {
    let command = command.trim_start_matches("OCANNL_TOOL_FULL=1 ");
    let listed = COMMANDS
        .iter()
        .find(|[start, script, words]| command.starts_with(start) && read(script).contains(words));
    if let Some([_, script, _]) = listed {
        return Some(script);
    }
    let packages = command.strip_prefix("pip install ")?.split('#').next()?;
    let installed = REQUIREMENTS.map(read).concat();
    let is_installed = |package: &str| {
        let package = package.trim_matches(['"', '\'']);
        let mut words = installed.split([' ', '\n', '"', '\'']);
        words.any(|word| word == package || word.split("==").next() == Some(package))
    };
    let mut packages = packages.split_whitespace();
    packages.all(is_installed).then_some(".ci/setup")
}
