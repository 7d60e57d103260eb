//! Has an nvcc that runs under `run` keep what the CPU backend needs: PTX, and the lines of both sides.
//!
//! Our copy is preloaded into nvcc like any program, and adds to the options that it reads from its
//! environment. What they add changes no machine code, so the result still runs on a GPU.

mod options;

use std::io::Write;
use std::path::Path;
use std::process::{self, Command};
use std::{env, fs};

pub(super) use options::values;
use options::{additions, split, with_known_release};

/// The compute capability to build for. `run` sets it on the `cpu` backend, and otherwise empties it.
pub(super) const TARGET_VARIABLE: &str = "OCANNL_TOOL_BUILD_FOR";
const BEFORE: &str = "NVCC_PREPEND_FLAGS";
const AFTER: &str = "NVCC_APPEND_FLAGS";

/// Does nothing in any other program.
pub fn add_options_if_this_is_nvcc() {
    if !env::current_exe().is_ok_and(|it| it.ends_with("nvcc")) {
        return;
    }
    // A fatbin holds its PTX by itself.
    if !env::args_os().any(|it| it == "-cubin" || it == "--cubin") {
        // SAFETY: the program has no threads yet.
        unsafe { env::remove_var(super::ptxas::KEEP_VARIABLE) };
    }
    let target = env::var(TARGET_VARIABLE).ok();
    let Some(target) = target.and_then(|it| it.parse().ok()) else {
        return;
    };
    if let Some(answer) = version_for_cudarc() {
        process::exit(
            std::io::stdout()
                .write_all(answer.as_bytes())
                .map_or(1, |()| 0),
        );
    }
    let [before, after] = [BEFORE, AFTER].map(|name| env::var(name).unwrap_or_default());
    let mut words = split(&before);
    words.extend(
        env::args_os()
            .skip(1)
            .map(|it| it.to_string_lossy().into_owned()),
    );
    words.extend(split(&after));
    let files = values(&words, ["-optf", "--options-file"]);
    let filed = files
        .flat_map(|list| list.split(','))
        .flat_map(fs::read_to_string);
    let filed: Vec<_> = filed.flat_map(|text| split(&text)).collect();
    words.extend(filed);
    let added = additions(&words, target).join(" ");
    // SAFETY: the program has no threads yet.
    unsafe { env::set_var(AFTER, format!("{after} {added}").trim()) };
}

/// cudarc's build asks nvcc for its version, and stops at one that is newer than it knows. Its bindings for
/// an earlier minor version are right for a later one, so it is told of the newest that it knows.
fn version_for_cudarc() -> Option<String> {
    const PACKAGE: &str = "CARGO_PKG_NAME";
    let is_asking = env::var(PACKAGE).is_ok_and(|it| it == "cudarc");
    (is_asking && env::args_os().skip(1).eq(["--version"])).then_some(())?;
    let manifest = Path::new(&env::var_os("CARGO_MANIFEST_DIR")?).join("Cargo.toml");
    let mut nvcc = Command::new(env::current_exe().ok()?);
    let answer = nvcc
        .arg("--version")
        .env_remove(PACKAGE)
        .output()
        .ok()?
        .stdout;
    with_known_release(
        &String::from_utf8(answer).ok()?,
        &fs::read_to_string(manifest).ok()?,
    )
}
