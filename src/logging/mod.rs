//! Levels, channels, filters, macros and the console.

mod channel;
mod level;
mod spec;

pub use channel::Channel;
pub use level::Level;
pub use spec::{Detail, LogFilter, SpecError, Verbosity, VlogSpec};
