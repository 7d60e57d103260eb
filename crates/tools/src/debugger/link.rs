//! The one symbol through which gdb's script reaches us. Its version covers the layout of [`Link`].

use std::ffi::{CStr, CString, c_char};
use std::panic::catch_unwind;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libloading::os::unix::Library;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_sys::host::objects::address_of;
use parking_lot::Mutex;

use super::commands;

const SYMBOL: &str = "ocannl_debug_link_v1";

/// What the script reads.
#[repr(C)]
pub struct Link {
    /// The address of [`answer`], or 0 until the program has made a driver call.
    answer: AtomicUsize,
    /// During a stop of ours, the user's call site as a C string, `file:line`. Otherwise 0.
    site: AtomicUsize,
}

/// The link of this copy of the library.
#[unsafe(export_name = "ocannl_debug_link_v1")]
pub static LINK: Link = Link {
    answer: AtomicUsize::new(0),
    site: AtomicUsize::new(0),
};

/// Ours, and that of the preloaded copy of this library if there is one: gdb may find either.
fn links() -> impl Iterator<Item = &'static Link> {
    // SAFETY: a symbol of that name and version is a `Link`, in an object that is never unloaded.
    let preloaded =
        address_of(&Library::this(), SYMBOL).map(|link| unsafe { &*(link as *const Link) });
    std::iter::once(&LINK).chain(preloaded)
}

/// Makes this copy of the library the one that answers the debugger.
pub fn publish(set: commands::Set) {
    commands::SET.get_or_init(|| set);
    links().for_each(|link| link.answer.store(answer as *const () as usize, Relaxed));
}

/// Runs `stop` while the script can read `site`.
pub(super) fn with_site(site: &str, stop: impl FnOnce()) {
    let site = CString::new(site).unwrap_or_default();
    links().for_each(|link| link.site.store(site.as_ptr() as usize, Relaxed));
    stop();
    links().for_each(|link| link.site.store(0, Relaxed));
}

/// Carries out a command. The reply starts with `+` or, for an error, `-`, and lasts until the next.
///
/// # Safety
/// `command` is NUL-terminated.
unsafe extern "C" fn answer(command: *const c_char) -> *const c_char {
    static REPLY: Mutex<Option<CString>> = Mutex::new(None);
    // SAFETY: by the caller's promise.
    let command = unsafe { CStr::from_ptr(command) }.to_string_lossy();
    let reply = match catch_unwind(|| commands::run(&command)) {
        Ok(Ok(text)) => format!("+{text}"),
        Ok(Err(error)) => format!("-{error}"),
        Err(_) => "-the command panicked".to_owned(),
    };
    let reply = CString::new(Escaped(reply.trim_end_matches('\n')).by_line()).unwrap_or_default();
    REPLY.lock().insert(reply).as_ptr()
}
