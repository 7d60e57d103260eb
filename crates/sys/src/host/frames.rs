//! Whose code a frame is. A call site should name the user's own line, and none of the plumbing around it.

use std::borrow::Cow;

use ocannl_debug_core::own_crates;

use super::symbols::{Frame, SourceLine, demangle};
use crate::libraries;

/// The kernel that a function of nvcc's making launches.
pub fn stubbed_kernel(function: &str) -> Option<Cow<'_, str>> {
    let (_, rest) = function.split_once("_device_stub_")?;
    Some(demangle(rest))
}

/// Whether nothing of the user's can have been inlined into the function.
pub fn holds_no_user_code(symbol: &str) -> bool {
    const MODULES: [&str; 6] = [
        "ocannl_debug_libs::",
        "cudarc::runtime::",
        "ocannl_debug_layer::driver::",
        "ocannl_debug_sys::host::",
        "cudarc::driver::",
        "cudarc::nvrtc::",
    ];
    MODULES.iter().any(|module| symbol.starts_with(module))
}

/// Whether the frame is ours, cudarc's, a wrapper in the headers of the CUDA runtime or NVTX, or the
/// standard library's of Rust or C.
pub fn is_plumbing(frame: &Frame) -> bool {
    const PREFIXES: [&str; 10] = [
        "__cuda",
        "cudaLaunch",
        "cudaMalloc<",
        "cudarc::",
        "std::",
        "core::",
        "alloc::",
        "__libc_",
        "libc.so",
        "__rust",
    ];
    if let Some(SourceLine { file, .. }) = &frame.line {
        let is_wrapper = [
            "/cuda_runtime.h",
            "/crt/device_functions.h",
            "/crt/host_runtime.h",
        ];
        return is_standard(file)
            || is_ours_or_cudarcs(file)
            || file.contains("/nvtx3/")
            || is_wrapper.iter().any(|it| file.ends_with(it));
    }
    // The command's file exports the libraries' functions under their own names.
    let name = frame.function.trim_start_matches(['<', '&']);
    name == "_start"
        || own_crates::is_own_path(name)
        || libraries::ALL.iter().any(|library| library.owns(name))
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Only `src` counts: our tests and examples are programs like any other.
fn is_ours_or_cudarcs(file: &str) -> bool {
    let Some((package, _)) = file.rsplit_once("/src/") else {
        return false;
    };
    // From a registry or a vendor directory, a package lies under its name and perhaps its version.
    let directory = package.rsplit('/').next().unwrap_or(package);
    let name = match directory.rsplit_once('-') {
        Some((name, version)) if version.starts_with(|c: char| c.is_ascii_digit()) => name,
        _ => directory,
    };
    let in_checkout = || {
        let rest = package.strip_prefix(env!("CARGO_MANIFEST_DIR").strip_suffix("/crates/sys")?)?;
        Some(rest.is_empty() || own_crates::PARTS.contains(&rest.strip_prefix("/crates/")?))
    };
    name == "cudarc" || own_crates::is_own(name) || in_checkout() == Some(true)
}

fn is_standard(file: &str) -> bool {
    file.starts_with("/rustc/") || file.starts_with("/rust/deps/") || file.contains("/rustlib/src/")
}

/// Whether the frame has a line, in a file that is no installed package's or toolkit's.
pub fn is_users_own(frame: &Frame) -> bool {
    const ELSEWHERE: [&str; 8] = [
        "/site-packages/",
        "/include/cccl/",
        "/include/c++/",
        "-linux/include/",
        "/registry/src/",
        "/git/checkouts/",
        "/usr/include/",
        "/usr/local/cuda",
    ];
    let file = frame.line.as_ref().map(|line| &line.file);
    file.is_some_and(|file| !ELSEWHERE.iter().any(|place| file.contains(place)))
}

/// The crate of a Rust function, or of the type whose method it is.
pub fn crate_of(frame: &Frame) -> Option<&str> {
    let name = frame.function.trim_start_matches(['<', '&']);
    let (package, _) = name.split_once("::").filter(|_| !name.contains('('))?;
    Some(package)
}

/// The first frame of the crate that has `main`. With no lines to go by, that crate is the user's own.
pub fn first_beside_main<'a>(frames: &[&'a Frame]) -> Option<&'a Frame> {
    let mut mains = frames
        .iter()
        .filter_map(|it| it.function.strip_suffix("::main"));
    let package = mains.find(|path| !path.contains("::"))?;
    let is_in_it = |it: &&Frame| crate_of(it) == Some(package);
    frames.iter().copied().find(is_in_it)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(name: &str) -> Frame {
        let function = name.into();
        Frame {
            function,
            line: None,
        }
    }

    #[test]
    fn without_lines_the_crate_that_has_main_is_the_users() {
        let names = [
            "candle_core::Device::alloc",
            "<norm::Norm as candle_core::Op>::run",
            "main",
            "norm::main",
        ];
        let frames = names.map(frame);
        assert_eq!(first_beside_main(&frames.each_ref()), Some(&frames[1]));
        assert_eq!(first_beside_main(&frames.each_ref()[..3]), None);
    }

    #[test]
    fn a_function_is_not_taken_for_the_programs_entry_by_the_start_of_its_name() {
        assert!(is_plumbing(&frame("_start")) && !is_plumbing(&frame("_start_training")));
    }

    #[test]
    fn our_sources_are_known_wherever_cargo_puts_them() {
        let checkout = env!("CARGO_MANIFEST_DIR").trim_end_matches("/crates/sys");
        let is_ours = |file: &str| is_ours_or_cudarcs(&file.replace('@', checkout));
        for ours in [
            "@/src/runtime/layer.rs",
            "@/crates/layer/src/driver/entry.rs",
            "/home/me/.cargo/registry/src/index/ocannl-debug-0.1.0/src/lib.rs",
            "/home/me/.cargo/registry/src/index/ocannl-debug-tools-0.1.0/src/check/mod.rs",
            "/app/vendor/ocannl-debug-layer/src/names.rs",
            "/app/vendor/cudarc/src/driver/result.rs",
        ] {
            assert!(is_ours(ours), "{ours}");
        }
        for theirs in [
            "@/examples/saxpy.rs",
            "@/crates/tools/tests/checks.rs",
            "@/crates/mine/src/main.rs",
            "@-demo/src/main.rs",
            "/app/ocannl-debug-demo/src/main.rs",
            "/app/crates/core/src/lib.rs",
        ] {
            assert!(!is_ours(theirs), "{theirs}");
        }
    }
}
