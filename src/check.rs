//! Checks that name a bug: the kernel, the line, the thread and the buffer.
//!
//! The `checks` key turns them on, and what they find goes to stderr, to `findings.jsonl` and into
//! the trace. A test can also [`take`] the findings, and assert on them.

pub use ocannl_debug_tools::check::{Finding, Severity, take, take_all};
