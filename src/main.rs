//! The `ocannl-debug` command.
//!
//! build.rs links this file so that it is also a shared library, which `ocannl-debug run` loads
//! into the program in place of the CUDA driver. `cargo install` copies only executables, so this
//! is how the library gets to the user. Code here is compiled for an executable, which must not
//! touch thread-locals when it is loaded as a library: keep it to plain calls into the crate.

use std::process::ExitCode;

use ocannl_debug::abi::*;
use ocannl_debug::debugger;
use ocannl_debug::nvrtc;
use ocannl_debug::runtime::preload;

fn main() -> ExitCode {
    ocannl_debug::cli::main()
}

/// The linker names the dynamic loader only in files that it takes for executables.
#[used]
#[unsafe(link_section = ".interp")]
static INTERPRETER: [u8; include_bytes!(concat!(env!("OUT_DIR"), "/interpreter")).len()] =
    *include_bytes!(concat!(env!("OUT_DIR"), "/interpreter"));

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        preload::arm();
    }
    on_load
};

#[unsafe(no_mangle)]
unsafe extern "C" fn ocannl_debug_hand_over_v1(resolve: preload::Resolve) -> bool {
    // SAFETY: the caller is another copy of this crate, which keeps the contract.
    unsafe { preload::hand_over(resolve) }
}

/// For gdb's script, when the program has a link of its own that hides ours but never called `init()`.
#[used]
#[unsafe(export_name = "ocannl_debug_preloaded_link_v1")]
static PRELOADED_LINK: &debugger::Link = &debugger::LINK;

macro_rules! exports {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol($($name: $type),*) -> Status {
            // SAFETY: the arguments are the caller's own.
            unsafe { ocannl_debug::driver::entry::$symbol($($name),*) }
        }
    )*};
}
driver_functions!(exports);

macro_rules! nvrtc_exports {
    ($($symbol:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> nvrtc::Code {
            // SAFETY: the arguments are the caller's own.
            unsafe { nvrtc::exported::call(stringify!($symbol), [a, b, c, d, e, f]) }
        }
    )*};
}
nvrtc_exports!(nvrtcCreateProgram nvrtcCompileProgram nvrtcDestroyProgram);
