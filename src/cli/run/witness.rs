//! Tells a signal that was sent to our process group from one that was sent to us alone.
//!
//! Nothing in a signal says which it is. So a process in the group does nothing but receive them too.

use std::ffi::c_char;
use std::io::{Read, Write};
use std::mem::MaybeUninit;
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::Duration;

/// A group's members get a signal at once, but a service manager goes through them one by one.
const DELAY: libc::timespec = libc::timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

/// The process and the way to ask it, for as long as it answers.
pub struct Witness(Option<(libc::pid_t, UnixStream)>);

impl Witness {
    /// Call it with the signals blocked, and with no other thread.
    pub fn start() -> Self {
        let start = || {
            let (ours, its) = UnixStream::pair().ok()?;
            ours.set_read_timeout(Some(Duration::from_secs(2))).ok()?;
            // SAFETY: this process has one thread.
            match unsafe { libc::fork() } {
                -1 => None,
                0 => {
                    drop(ours);
                    answer(its)
                }
                process => Some((process, ours)),
            }
        };
        Self(start())
    }

    /// Whether it was sent `signal` too, since it was last asked about that one.
    pub fn had(&mut self, signal: i32) -> bool {
        let mut byte = [signal as u8];
        let asked = self.0.as_mut().is_some_and(|(_, socket)| {
            socket.write_all(&byte).is_ok() && socket.read_exact(&mut byte).is_ok()
        });
        if !asked {
            *self = Self(None);
        }
        asked && byte == [1]
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some((process, _)) = self.0 {
            // SAFETY: the process is our child until it has been waited for.
            unsafe {
                libc::kill(process, libc::SIGKILL);
                libc::waitpid(process, null_mut(), 0);
            }
        }
    }
}

fn answer(mut socket: UnixStream) -> ! {
    unsafe extern "C" {
        /// The first of the arguments, which lie end to end.
        static program_invocation_name: *mut c_char;
    }
    let length = std::env::args_os().map(|word| word.len() + 1).sum();
    // SAFETY: this process has no more use for its arguments or its standard streams.
    unsafe {
        // Whoever signals `ocannl-debug` by name means the program, and must not reach this too.
        program_invocation_name.write_bytes(0, length);
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        (0..=libc::STDERR_FILENO).for_each(|stream| _ = libc::close(stream));
    }
    let mut byte = [0];
    while socket.read_exact(&mut byte).is_ok() {
        let mut only = MaybeUninit::uninit();
        // SAFETY: the set is filled before it is read.
        let taken = unsafe {
            libc::sigemptyset(only.as_mut_ptr());
            libc::sigaddset(only.as_mut_ptr(), byte[0].into());
            libc::sigtimedwait(only.as_ptr(), null_mut(), &DELAY)
        };
        _ = socket.write_all(&[u8::from(taken > 0)]);
    }
    // SAFETY: it has no precondition, and runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}
