//! Steps through a kernel, forwards and backwards.
//!
//! ```text
//! prompt ─┐                               ┌─ code: lines, inlined calls and DWARF
//! dap ────┴─ debuggee ── socket ── engine ┼─ values: expressions, types and their text
//!                                         └─ ptx::Stepper: time and state
//! ```

// Without the front, nothing sends what the engine reads, or reads what it sends.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod code;
mod engine;
#[cfg(feature = "cli")]
pub mod front;
mod protocol;
mod values;

pub use engine::install;
#[doc(hidden)]
pub use {code::read_all_debug_info, values::Expression};

/// What went wrong, in words for the user.
type Result<T, E = String> = std::result::Result<T, E>;
