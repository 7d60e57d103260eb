//! Questions about a run, each answered in one or two passes over its events.

#[cfg(feature = "cli")]
pub mod diff;
pub mod ranks;
#[cfg(feature = "cli")]
pub mod search;
mod standing;
pub mod stats;
