//! Runs one launch of a program on the CPU, away from the program's own memory.
//!
//! A shadow run does so at once, on copies of a GPU's memory, and a replay does so later, from a
//! capture. Both execute on a `mirror`, which fetches bytes from an `original` as the kernel touches
//! them, and both then `compare` what they got with what the real launch gave.
//!
//! ```text
//! gpu ───────┬─► shadow ─► mirror ─► execution::execute ─► compare
//! cpu backend┴─► capture ─► directory ─► rerun (the same three steps), diff
//! ```

pub mod capture;
mod compare;
mod corrected;
pub mod diff;
mod gpu;
mod job;
mod mirror;
mod original;
mod rerun;
mod selection;
mod shadow;

pub use corrected::Correction;
pub use rerun::Replay;
pub use shadow::Shadows;
