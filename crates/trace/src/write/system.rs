//! What recording needs from the operating system: blocks that are really there, and a thread's name.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Gives a range of `file` its blocks, since a store into a hole of a full disk is a SIGBUS.
pub fn reserve(file: &File, offset: u64, length: usize) -> io::Result<()> {
    loop {
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), offset as _, length as _) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// Rust's name for this thread, or for a thread that Rust did not start, the kernel's.
pub fn thread_name() -> String {
    let kernels = || std::fs::read_to_string("/proc/thread-self/comm").unwrap_or_default();
    std::thread::current()
        .name()
        .map_or_else(|| kernels().trim_end().into(), Into::into)
}
