//! The debugger's side within the command: the prompt, and the Debug Adapter Protocol server.

mod commands;
pub mod dap;
mod debuggee;
mod messages;
pub mod prompt;

pub use crate::protocol::Choice;

/// Whether a line is a well-formed command. It is for the fuzzer.
#[doc(hidden)]
pub fn is_command(line: &str) -> bool {
    matches!(commands::Command::parse(line), Ok(Some(_)))
}
