//! A configuration-driven debug runtime for GPU programs.

pub mod config;
pub mod logging;

pub use logging::{Channel, Level, verbosity};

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
pub mod host;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod backend;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod image;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod ptx;
#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod source;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
