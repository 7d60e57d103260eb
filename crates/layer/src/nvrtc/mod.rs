//! Finds NVRTC for the program, and sits between the two as the driver layer does for the driver.
//!
//! The library is over 100 MB, so `find` only looks at file names, and it is loaded when the
//! program first calls it. Three of its functions are wrapped, to know each program's source when
//! it is compiled. The rest pass straight through.

mod entry;
mod find;
mod headers;
mod library;

pub use entry::{Compilation, Compiled, exported, get_beneath, has_compiled, observe_with};
pub use find::{BadPath, Found, find};
pub use headers::Headers;
pub(crate) use library::is_running;
pub use library::{Code, Library};
