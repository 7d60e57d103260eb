//! Settings, and where each one came from.
//!
//! [`Sources`] describes the inputs as plain values: arguments, environment, directories and the
//! program's defaults. Resolving it gives [`Settings`], with a field for each key. Nothing here is
//! global, so a test needs only a directory of its own.
//!
//! ```
//! use ocannl_debug::config::{Key, Origin, Sources};
//! use ocannl_debug::logging::Level;
//!
//! let sources = Sources {
//!     args: vec!["train".into(), "--log-level=debug".into(), "data.bin".into()],
//!     env: vec![("OCANNL_LOG_LEVEL".into(), "warn".into())],
//!     ..Sources::default()
//! };
//! let settings = sources.resolve()?;
//! assert_eq!(settings.log_level, Level::DEBUG);
//! assert!(matches!(settings.origin(Key::log_level), Origin::Flag(_)));
//! assert_eq!(settings.history(Key::log_level)[1].value(), "warn");
//! assert_eq!(sources.program_args(), ["train", "data.bin"]);
//! # Ok::<(), ocannl_debug::config::Error>(())
//! ```

pub use ocannl_debug_core::config::{
    Assignment, Backend, Check, CpuArch, DebugBackend, Diagnostic, ElapsedTimes, Error, FileName,
    Flags, Fraction, Globs, Key, LaunchStop, LaunchStops, LocationFormat, Origin, Program, Ranges,
    Settings, Sources, StopOn, Terms, TimeTagged,
};

pub use crate::runtime::app::{app, figment, on_change};
