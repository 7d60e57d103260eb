//! Catches what the process writes to its standard output for a moment. NVIDIA's driver writes a
//! kernel's `printf` output there, and has no other way to hand it over.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use parking_lot::{Mutex, MutexGuard};

/// The standard output goes to a file in memory until this is dropped.
pub struct Redirection {
    original: OwnedFd,
    file: File,
    _turn: MutexGuard<'static, ()>,
}

impl Redirection {
    /// Waits for any other redirection to end.
    pub fn begin() -> io::Result<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock();
        let original = io::stdout().as_fd().try_clone_to_owned()?;
        let file = ocannl_debug_sys::host::memory_file(c"device printf")?;
        // The program's own unfinished line is not the kernel's.
        _ = io::stdout().flush();
        send_stdout_to(file.as_fd())?;
        Ok(Self {
            original,
            file,
            _turn: turn,
        })
    }

    /// Puts the standard output back, and returns what was written to it.
    pub fn end(self) -> io::Result<Vec<u8>> {
        send_stdout_to(self.original.as_fd())?;
        let (mut file, mut written) = (&self.file, Vec::new());
        file.rewind()?;
        file.read_to_end(&mut written)?;
        Ok(written)
    }
}

impl Drop for Redirection {
    fn drop(&mut self) {
        _ = send_stdout_to(self.original.as_fd());
    }
}

/// What C's `stdout` holds still goes where it was meant to.
fn send_stdout_to(target: BorrowedFd<'_>) -> io::Result<()> {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `stdout` is the C library's own stream, and `target` is open.
    let result = unsafe {
        libc::fflush(stdout);
        libc::dup2(target.as_raw_fd(), libc::STDOUT_FILENO)
    };
    if result == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}
