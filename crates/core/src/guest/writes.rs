//! Keeps our own writes from raising a signal that the program does not expect, and our files from
//! taking a closed standard stream's place.

use std::fs::File;
use std::mem::{self, MaybeUninit};
use std::os::fd::AsRawFd;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

/// Opens `/dev/null` in the place of each closed standard stream, as Rust does before `main`.
/// Otherwise the next file would get its number, and with it all that is printed.
pub fn occupy_closed_streams() {
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() <= libc::STDERR_FILENO
    {
        mem::forget(null);
    }
}

/// Runs `write` so that passing `ulimit -f` fails it, and does not raise SIGXFSZ.
pub fn survive_size_limit<T>(write: impl FnOnce() -> T) -> T {
    without_signals(has_size_limit(), write)
}

/// The same for a standard stream, which may also be a pipe that nobody reads. To spare each
/// line the system calls, it goes by how the process was set up at the first.
pub fn survive_broken_stream<T>(write: impl FnOnce() -> T) -> T {
    static MAY_SIGNAL: LazyLock<bool> = LazyLock::new(|| has_size_limit() || !ignores_sigpipe());
    without_signals(*MAY_SIGNAL, write)
}

fn has_size_limit() -> bool {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur != libc::RLIM_INFINITY
}

/// Whether a write to a closed pipe only fails.
pub fn ignores_sigpipe() -> bool {
    // SAFETY: zeros are a valid action, and with no new one the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGPIPE, null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn without_signals<T>(may_signal: bool, write: impl FnOnce() -> T) -> T {
    if !may_signal {
        return write();
    }
    let (mut signals, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is initialized before it is read, and only this thread's mask changes.
    unsafe {
        libc::sigemptyset(signals.as_mut_ptr());
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGXFSZ);
        libc::sigaddset(signals.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, signals.as_ptr(), before.as_mut_ptr());
    }
    let result = write();
    // SAFETY: both sets were initialized above, and a zeroed `timespec` means not to wait.
    unsafe {
        while libc::sigtimedwait(signals.as_ptr(), null_mut(), &mem::zeroed()) > 0 {}
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
    }
    result
}
