//! A file that is in memory alone.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;

/// Makes one. Its name is only for those who look at `/proc`.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is NUL-terminated, and a descriptor that comes back is ours alone.
    unsafe {
        // The wheel runs on a glibc that has no function for this call.
        match libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor as i32)),
        }
    }
}
