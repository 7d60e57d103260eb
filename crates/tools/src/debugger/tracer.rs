//! Whether a debugger is watching, and the trap that hands control to it.

use std::fs;
use std::io::Read;

/// Whether this thread is traced by gdb, lldb, or one of their kin and servers.
///
/// Any other tracer, such as strace, would pass a trap on to the program and so kill it.
pub fn is_attached() -> bool {
    let tracer = || {
        // The field is near the start, and this runs at every program's start: one read will do.
        let mut start = [0; 512];
        let file = fs::File::open("/proc/thread-self/status");
        let length = file.and_then(|mut file| file.read(&mut start)).ok()?;
        let status = String::from_utf8_lossy(&start[..length]);
        let id = status
            .lines()
            .find_map(|line| line.strip_prefix("TracerPid:"))?
            .trim();
        (id != "0").then(|| fs::read_to_string(format!("/proc/{id}/comm")).ok())?
    };
    tracer().is_some_and(|name| name.contains("gdb") || name.contains("lldb"))
}

/// Stops in the debugger, which must be attached. Its `continue` returns from here.
#[inline(never)]
pub(super) fn trap() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction changes no state, and the debugger resumes after it.
    unsafe {
        std::arch::asm!("int3", "nop");
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: this call has no preconditions, and the debugger keeps the signal to itself.
    unsafe {
        libc::raise(libc::SIGTRAP);
    }
}
