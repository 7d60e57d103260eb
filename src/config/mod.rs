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

mod changes;
mod choices;
#[cfg(feature = "clap")]
mod clap_flags;
mod diagnostic;
mod dialect;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod documents;
mod environment;
mod files;
mod flags;
mod globs;
mod hand_down;
mod keys;
mod layer;
mod limits;
mod names;
mod origin;
mod owner;
mod ranges;
mod settings;
mod sources;
mod spec;
mod stops;
mod text;
mod toml_file;
mod value;
mod watch;

pub use choices::{Backend, Check, DebugBackend, ElapsedTimes, LocationFormat, StopOn, TimeTagged};
#[cfg(feature = "cli")]
pub(crate) use diagnostic::printable;
pub use diagnostic::{Diagnostic, Error};
pub use flags::Flags;
pub use globs::Globs;
pub use keys::{Key, Settings};
#[cfg(feature = "cli")]
pub(crate) use names::Name;
pub use origin::{Assignment, Origin};
pub use ranges::Ranges;
pub use sources::Sources;
pub use stops::{LaunchStop, LaunchStops};
pub use value::{FileName, Fraction, Program, Terms};

// What the runtime and the command are built from. Programs use `set`, `scoped` and `settings`.
#[doc(hidden)]
pub use {
    changes::{ChangeId, Live, Values},
    files::{Place, Presence},
    watch::{Update, Watcher},
};
