//! Tells our own crates from the program's.

use std::borrow::Cow;

/// Each of these is a directory under `crates/`, and the end of a package's name.
pub const PARTS: [&str; 9] = [
    "ptx", "core", "trace", "sys", "cpu", "layer", "libs", "tools", "step",
];

/// Whether a package or a crate of this name is ours.
pub fn is_own(name: &str) -> bool {
    let part = ["ocannl_debug_", "ocannl-debug-"].map(|stem| name.strip_prefix(stem));
    matches!(name, "ocannl_debug" | "ocannl-debug")
        || part.iter().flatten().any(|part| PARTS.contains(part))
}

/// Whether a module or a function is in one of our crates.
pub fn is_own_path(path: &str) -> bool {
    is_own(path.split("::").next().unwrap_or(path))
}

/// The name by which `log_filter` knows a module. Ours are all under `ocannl_debug`, whichever
/// crate holds them.
pub(crate) fn filter_name(module: &str) -> Cow<'_, str> {
    match module.split_once("::") {
        Some(("ocannl_debug_trace", rest)) => format!("ocannl_debug::trace::{rest}").into(),
        Some((name, rest)) if is_own(name) => format!("ocannl_debug::{rest}").into(),
        _ => module.into(),
    }
}
