//! A configuration-driven debug runtime for GPU programs.
//!
//! Call [`init`] before the first use of cudarc. From then on a flag, a variable or an
//! `ocannl_config` file decides what is shown, recorded and checked, and with no GPU the program's
//! PTX runs on the CPU.
//!
//! ```
//! use ocannl_debug::{Channel, log_function};
//!
//! fn step() {
//!     log_function!(Channel::QUEUE); // driver calls from here on are indented under `step`
//! }
//!
//! ocannl_debug::init()?; // try `--log-level=debug`, or `OCANNL_LOG_CHANNELS=memory+kernel`
//! step();
//! # Ok::<(), ocannl_debug::Error>(())
//! ```

#[cfg(all(feature = "trace", not(all(target_os = "linux", target_env = "gnu"))))]
compile_error!(
    "the trace and the driver layer need Linux with glibc; \
     for config and logging alone, set `default-features = false`"
);

#[cfg(all(doctest, feature = "driver"))]
#[doc = include_str!("../README.md")]
struct Readme;

mod callgrind;
#[cfg(feature = "driver")]
pub mod check;
pub mod config;
mod guest;
pub mod logging;
#[cfg(feature = "driver")]
pub mod tensor;

#[cfg(feature = "driver")]
pub use build_output::build_file;
pub use callgrind::{Profiled, profile};
pub use logging::{Channel, Level, verbosity};
#[cfg(feature = "driver")]
pub use names::{Nameable, name};
#[cfg(feature = "driver")]
pub use runtime::routines::capture_stdout_logs;
pub use runtime::{Builder, Error, Scoped, args, builder, init, scoped, set, settings};

#[cfg(feature = "driver")]
mod names;
#[doc(hidden)]
pub mod runtime;

#[cfg(feature = "trace")]
#[doc(hidden)]
pub mod op;
#[cfg(feature = "trace")]
#[doc(hidden)]
pub mod trace;

#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod abi;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod backend;
#[cfg(feature = "driver")]
mod build_output;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod debugger;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod driver;
#[cfg(feature = "driver")]
mod host;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod image;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod nvrtc;
#[cfg(feature = "driver")]
mod observers;
#[cfg(feature = "driver")]
mod probe;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod ptx;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod replay;
#[cfg(feature = "driver")]
mod routine;
#[cfg(feature = "driver")]
mod source;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
