//! The process that we are a guest in: its memory, its stacks and its loaded libraries.

pub mod peek;
