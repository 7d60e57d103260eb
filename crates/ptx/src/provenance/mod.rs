//! Where a kernel's values come from, read from its code without running it.
//!
//! PTX declares a pointer as a plain 64-bit integer, and often moves floats as untyped bits. So
//! `flow` follows each register back to the parameters, variables and loads that it may have come
//! from. It does not follow a pointer into memory or into a call: from there on, anything is
//! possible. `usage` sums that up for each parameter, and `bases` for each access. `paths` has the
//! order of the operations, and which results are ever read.

mod bases;
mod flow;
mod paths;
mod usage;

pub use bases::{Base, Bases};
pub use paths::Paths;
pub use usage::{Certainty, PointerUse, Usage};
