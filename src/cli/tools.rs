//! Finds the programs that subcommands start, and says what to install when one is missing.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use object::Object;
use ocannl_debug_core::logging::{self, Escaped};

use super::Misuse;

/// The path of a tool such as gdb or valgrind.
pub(super) fn find(tool: impl AsRef<Path>) -> Result<PathBuf, Misuse> {
    let tool = tool.as_ref();
    which::which(tool).map_err(|_| Misuse(missing(tool)))
}

/// What to tell someone who lacks `tool`.
pub(super) fn missing(tool: &Path) -> String {
    let package =
        |name| format!("install the package `{name}` (`apt install {name}`, `dnf install {name}`)");
    let remedy = match tool.to_str().unwrap_or_default() {
        name @ ("gdb" | "lldb" | "valgrind") => package(name),
        "cuda-gdb" => "install the CUDA toolkit's package `cuda-gdb` (on Debian and Ubuntu, `nvidia-cuda-gdb`)".into(),
        "rocgdb" => "install ROCm's package `rocm-gdb`".into(),
        "cargo" | "rust-gdb" | "rust-lldb" => "it comes with Rust: install the package `rustup`".into(),
        _ => "install it, or correct the setting that names it".into(),
    };
    format!("cannot find `{}`; {remedy}", tool.display())
}

/// The path of the user's program. It warns if a debugger or profiler will know no lines in it.
pub(super) fn find_program(program: &OsStr) -> Result<PathBuf, Misuse> {
    let path = which::which(program).map_err(|_| {
        let (name, advice) = (Path::new(program).display(), advice_for_starting(program));
        Misuse(format!("`{name}` is no program that can be run{advice}"))
    })?;
    if path.file_name() == Some("cargo".as_ref()) {
        return Err(Misuse(
            "that would examine cargo itself. Run `cargo build`, then name the file that it made, \
             such as target/debug/NAME"
                .into(),
        ));
    }
    if has_debug_information(&path) == Some(false) {
        logging::warn(format_args!(
            "{} has no debug information, so there will be no lines or variables. Build it with \
             `cargo build`, or with `CARGO_PROFILE_RELEASE_DEBUG=true cargo build --release`; for C \
             and C++, compile with `-g`",
            path.display()
        ));
    }
    Ok(path)
}

/// What someone who gave `program` as a program has likely meant, to end a message with. It may be empty.
pub(super) fn advice_for_starting(program: &OsStr) -> String {
    let (path, text) = (Path::new(program), program.to_string_lossy());
    let name = Escaped(&text);
    let is_executable = which::which(Path::new(".").join(path)).is_ok();
    let advice = match path.extension().and_then(OsStr::to_str) {
        _ if is_executable && !text.contains('/') => format!("try `./{name}`"),
        _ if is_executable => return String::new(),
        Some("py") if path.is_file() => format!("try `python3 {name}`"),
        Some("cu") if path.is_file() => {
            format!("build it first, with `ocannl-debug run -- nvcc {name} -o app`")
        }
        _ if path.exists() => return String::new(),
        _ if text.contains(' ') => {
            "give the program and each argument as words of their own".into()
        }
        _ if text.contains('=') => {
            "set a variable before `ocannl-debug`, or by way of `env`".into()
        }
        _ => return String::new(),
    };
    format!("; {advice}")
}

/// `None` for what is no executable file, such as a script.
fn has_debug_information(path: &Path) -> Option<bool> {
    let contents = object::ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&contents).ok()?;
    Some(file.has_debug_symbols() || file.section_by_name(".gnu_debuglink").is_some())
}
