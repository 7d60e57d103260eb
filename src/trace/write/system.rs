//! What recording needs from the operating system: blocks that are really there, notice of a fork,
//! and a limit on file sizes that gives an error instead of a fatal signal.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells the process that made it from its forked children, without a system call.
#[derive(Clone, Copy, Debug)]
pub struct Process(u32);

impl Process {
    /// This process. Its children close `lock`, so that they do not keep the directory in use.
    /// `lock` must never be dropped.
    pub fn holding(lock: &'static File) -> Self {
        platform::watch_forks(lock);
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

pub use platform::{reserve, survive_size_limit, thread_name};

#[cfg(target_os = "linux")]
mod platform {
    use std::mem::MaybeUninit;
    use std::os::fd::AsRawFd;
    use std::ptr::null_mut;
    use std::sync::Once;
    use std::sync::atomic::AtomicI32;

    use super::*;

    static LOCK: AtomicI32 = AtomicI32::new(-1);

    pub fn watch_forks(lock: &'static File) {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
            // SAFETY: the descriptor is -1, or that of a file which the child never uses or drops.
            unsafe { libc::close(LOCK.swap(-1, Relaxed)) };
        }
        static WATCH: Once = Once::new();
        LOCK.store(lock.as_raw_fd(), Relaxed);
        // SAFETY: the handler is async-signal-safe.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }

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

    /// Runs `write` so that passing `ulimit -f` fails it, and does not raise SIGXFSZ.
    pub fn survive_size_limit<T>(write: impl FnOnce() -> T) -> T {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: `limit` is writable.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY {
            return write();
        }
        let (mut signal, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each set is initialized before it is read, and only this thread's mask changes.
        unsafe {
            libc::sigemptyset(signal.as_mut_ptr());
            libc::sigaddset(signal.as_mut_ptr(), libc::SIGXFSZ);
            libc::pthread_sigmask(libc::SIG_BLOCK, signal.as_ptr(), before.as_mut_ptr());
        }
        let result = write();
        // SAFETY: both sets were initialized above, and a zeroed `timespec` means not to wait.
        unsafe {
            libc::sigtimedwait(signal.as_ptr(), null_mut(), &std::mem::zeroed());
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        }
        result
    }

    /// Rust's name for this thread, or for a thread that Rust did not start, the kernel's.
    pub fn thread_name() -> String {
        let kernels = || std::fs::read_to_string("/proc/thread-self/comm").unwrap_or_default();
        std::thread::current()
            .name()
            .map_or_else(|| kernels().trim_end().into(), Into::into)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io::{Seek, SeekFrom, Write};

    use super::*;

    pub fn watch_forks(_lock: &'static File) {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                FORKS.fetch_add(1, Relaxed);
            }
            // SAFETY: the handler is async-signal-safe.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    }

    pub fn reserve(mut file: &File, offset: u64, length: usize) -> io::Result<()> {
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&vec![0; length])
    }

    pub fn survive_size_limit<T>(write: impl FnOnce() -> T) -> T {
        write()
    }

    pub fn thread_name() -> String {
        std::thread::current().name().unwrap_or_default().into()
    }
}
