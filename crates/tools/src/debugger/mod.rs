//! Stops a debugger where it matters, and answers its questions about the program's GPU state.
//!
//! A stop is a trap that we raise ourselves, and only while a debugger is attached. So it needs no
//! breakpoint, symbol or script, and works in any debugger, however that was started. The commands
//! are answered here too: gdb's script only passes their text to a function of ours.

mod commands;
mod link;
mod stops;
mod tensors;
mod tracer;

pub use link::{LINK, Link, publish};
pub use stops::{KernelPlace, Stops, stop_at_finding, warn_of_missed_stops};
pub use tracer::is_attached;

/// The script that gives gdb the `ocannl` commands.
pub const GDB_SCRIPT: &str = include_str!("ocannl_gdb.py");
