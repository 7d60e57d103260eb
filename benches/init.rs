//! What starting up costs under ten levels of config files, beside only reading those files.
//!
//! A program starts once, with cold code and an empty heap, so each sample is a new process that
//! times its own first call. Run it with `cargo bench --bench init`.

mod support;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use ocannl_debug::config::Sources;

const LEVELS: usize = 10;
const ROUNDS: usize = 101;

/// Tells a child process which case to time.
const CASE: &str = "OCANNL_TOOL_BENCH_CASE";

const CASES: [(&str, fn()); 3] = [
    ("floor: read the files", read_files),
    ("resolve the settings", resolve),
    ("init()", init),
];

const DIALECT: &str = "# A typical file.\nlog_level=0\nbackend=cpu\nlog_filter=warn,app::solver=info\n\
    keep_runs=3\nlog_max_size=64MiB\nprint_decimals_precision=2\ndefault_prec=single\n";
const TOML: &str = "# A typical file.\nlog_level = 0\nbackend = 'cpu'\nlog_filter = 'warn,app::solver=info'\n\
    keep_runs = 3\nlog_max_size = '64MiB'\n\n[profile.deep]\nlog_level = 9\nlaunch_blocking = true\n";

fn main() {
    if let Ok(name) = env::var(CASE) {
        let (_, case) = CASES
            .iter()
            .find(|case| case.0 == name)
            .expect("a known case");
        return println!("{}", support::seconds(case) * 1e6);
    }

    let top = tempfile::tempdir().expect("a temporary directory");
    let directory = write_levels(top.path());
    let medians = support::medians(ROUNDS, || {
        CASES.map(|(name, _)| time_in_child(name, &directory))
    });
    for ((name, _), median) in CASES.iter().zip(medians) {
        println!(
            "{name:24} {median:6.0} µs  {:4.1} × floor",
            median / medians[0]
        );
    }
}

/// Writes a file at each level, in the two formats by turns, and gives the deepest directory.
fn write_levels(top: &Path) -> PathBuf {
    let mut directory = top.to_owned();
    for (name, text) in [("ocannl_config", DIALECT), ("ocannl_config.toml", TOML)]
        .iter()
        .cycle()
        .take(LEVELS)
    {
        directory.push("level");
        fs::create_dir(&directory).expect("a new directory");
        fs::write(directory.join(name), text).expect("a new file");
    }
    directory
}

fn time_in_child(case: &str, directory: &Path) -> f64 {
    let output = Command::new(env::current_exe().expect("our own path"))
        .env(CASE, case)
        .current_dir(directory)
        .output()
        .expect("a child process");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout)
        .trim()
        .parse()
        .expect("microseconds")
}

fn read_files() {
    for directory in env::current_dir().expect("a working directory").ancestors() {
        for name in ["ocannl_config.toml", "ocannl_config"] {
            black_box(fs::read(directory.join(name)).ok());
        }
    }
}

fn resolve() {
    let settings = Sources::from_process().resolve().expect("valid settings");
    assert!(settings.files().count() >= LEVELS);
    // A program keeps them.
    std::mem::forget(settings);
}

/// The files say `backend=cpu`, so no real driver is loaded.
fn init() {
    ocannl_debug::init().expect("valid settings");
}
