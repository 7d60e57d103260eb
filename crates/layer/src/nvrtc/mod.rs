//! Finds NVRTC for the program, and sits between the two as the driver layer does for the driver.
//!
//! The library is over 100 MB, so `find` only looks at file names, and it is loaded when the
//! program first calls it. Five of its functions are wrapped, to know each program's source when
//! it is compiled and to keep the PTX behind its cubin. The rest pass straight through.

mod calling;
mod compilation;
mod entry;
pub mod exported;
mod find;
mod headers;
mod library;

pub use calling::Code;
pub(crate) use calling::{Functions, entries, entry_point, is_running};
pub use compilation::{Compilation, Compiled, WITH_LINES, lacking_option};
pub use entry::{get_beneath, has_compiled, observe_with};
pub use find::{BadPath, Found, find};
pub use headers::Headers;
pub use library::Library;
