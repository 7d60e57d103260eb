//! The debugger's side within the command: the prompt, and the Debug Adapter Protocol server.

mod commands;
pub mod dap;
mod debuggee;
mod messages;
pub mod prompt;

pub use crate::protocol::Choice;
