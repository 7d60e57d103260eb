//! Settings, and where each one came from.
//!
//! [`Sources`] describes the inputs as plain values, and resolving it gives [`Settings`]. `keys` is
//! the one table that both are made from. Each source is read into `raw` settings, which `layer` checks
//! and offers to figment, and `stack` has them merged. Nothing here is global.

mod app;
mod app_key;
mod changes;
mod choices;
#[cfg(feature = "clap")]
mod clap_flags;
mod diagnostic;
mod dialect;
#[cfg(feature = "cli")]
pub mod documents;
mod environment;
mod files;
mod flags;
mod globs;
mod hand_down;
mod kernels;
mod keys;
mod layer;
mod limits;
mod names;
mod node;
mod notes;
mod origin;
mod owner;
mod ranges;
mod raw;
mod settings;
#[cfg(feature = "cli")]
pub mod show;
mod sources;
mod spec;
mod stack;
mod stops;
mod text;
mod toml_file;
mod value;
mod watch;

pub use app::{AppKeys, LackingKey};
pub use app_key::AppKey;
pub use changes::{ChangeId, Live, Values};
pub use choices::{
    Backend, Check, CpuArch, DebugBackend, ElapsedTimes, LocationFormat, StopOn, TimeTagged,
};
pub use diagnostic::{Diagnostic, Error};
pub use files::{Place, Presence};
pub use flags::Flags;
pub use globs::Globs;
pub use keys::{Key, Settings};
pub use names::{Name, nearest, split_kernel};
pub use origin::{Assignment, Origin};
pub use ranges::Ranges;
pub use sources::Sources;
pub use stops::{LaunchStop, LaunchStops};
pub use value::{FileName, Fraction, Program, Terms};
pub use watch::{Update, Watcher};
