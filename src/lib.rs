//! A configuration-driven debug runtime for GPU programs.

mod callgrind;
#[cfg(feature = "driver")]
pub mod check;
pub mod config;
pub mod logging;
#[cfg(feature = "driver")]
pub mod tensor;

#[cfg(feature = "driver")]
pub use build_output::build_file;
pub use callgrind::{Profiled, profile};
pub use logging::{Channel, Level, verbosity};
#[cfg(feature = "driver")]
pub use names::{Nameable, name};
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
#[doc(hidden)]
pub mod host;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod image;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod nvrtc;
#[cfg(feature = "driver")]
mod observers;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod probe;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod ptx;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod source;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
