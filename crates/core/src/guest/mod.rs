//! What it takes to be a guest in someone else's process.

#[cfg(target_os = "linux")]
mod forks;
#[cfg(target_os = "linux")]
mod kept_file;
#[cfg(target_os = "linux")]
mod writes;

#[cfg(target_os = "linux")]
pub use {forks::Process, kept_file::KeptFile, writes::*};

/// Elsewhere we write no files.
#[cfg(not(target_os = "linux"))]
pub fn occupy_closed_streams() {}

/// Elsewhere only Rust programs use us, and those ignore SIGPIPE.
#[cfg(not(target_os = "linux"))]
pub fn survive_broken_stream<T>(write: impl FnOnce() -> T) -> T {
    write()
}
