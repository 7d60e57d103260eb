//! What recording needs from the operating system: blocks that are really there, notice of a fork,
//! and a thread's name.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU32};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Tells the process that made it from its forked children, without a system call.
#[derive(Clone, Copy, Debug)]
pub struct Process(u32);

impl Process {
    /// This process. Its children close `lock`, so that they do not keep the directory in use.
    /// `lock` must never be dropped.
    pub fn holding(lock: &'static File) -> Self {
        watch_forks(lock);
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

static LOCK: AtomicI32 = AtomicI32::new(-1);

fn watch_forks(lock: &'static File) {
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

/// Rust's name for this thread, or for a thread that Rust did not start, the kernel's.
pub fn thread_name() -> String {
    let kernels = || std::fs::read_to_string("/proc/thread-self/comm").unwrap_or_default();
    std::thread::current()
        .name()
        .map_or_else(|| kernels().trim_end().into(), Into::into)
}
