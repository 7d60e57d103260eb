//! Where a kernel's values come from, read from its code without running it.
//!
//! PTX declares a pointer as a plain 64-bit integer, and often moves floats as untyped bits. So
//! `flow` follows each register back to the parameters, variables and loads that it may have come
//! from. It does not follow a pointer into memory or into a call: from there on, anything is
//! possible. `usage` sums that up for each parameter, and `bases` for each access.

mod bases;
mod flow;
mod usage;

pub use bases::{Base, Bases};
pub use usage::{Certainty, PointerUse, Usage};
