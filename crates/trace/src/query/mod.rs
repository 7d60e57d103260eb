//! Questions about a run, each answered in one or two passes over its events.

#[cfg(feature = "cli")]
pub mod diff;
#[cfg(feature = "cli")]
pub mod ranks;
#[cfg(feature = "cli")]
pub mod search;
#[cfg(feature = "cli")]
mod standing;
pub mod stats;
