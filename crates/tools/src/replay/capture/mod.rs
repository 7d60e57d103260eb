//! Captures: a launch saved as a directory, with all that it takes to run it again.
//!
//! `format` is what the files say. `gather` finds the memory that a launch needs, `save` writes it
//! out, `read` takes it back without trusting it, and `captures` does so for a program's launches.

mod captures;
pub(super) mod format;
mod gather;
mod read;
mod save;

pub use captures::Captures;
pub(super) use read::read_text;
pub use read::{Capture, Contents, Error};

/// The directory of a run that holds its captures.
pub const DIRECTORY: &str = "captures";
