//! The process that we are a guest in: its memory, its stacks and its loaded libraries.

pub mod alias;
pub mod calls;
mod frames;
pub mod loan;
mod memory_file;
pub mod objects;
pub mod peek;
mod python;
pub mod rebind;
pub mod redirect;
mod stack;
mod symbols;
mod unwind;

pub use memory_file::memory_file;
pub use stack::Stack;
pub use symbols::{Frame, demangle, short_name};
