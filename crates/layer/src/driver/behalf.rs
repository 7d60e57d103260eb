//! The function that the program called, when that is a library's which calls the driver in turn.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

/// The name by which a copy that takes over offers [`swap`].
pub(crate) const SYMBOL: &str = "ocannl_debug_swap_caller_v1";

/// Sets the thread's name, and gives the one before. Each is null or a string that lives for good.
type Swap = unsafe extern "C" fn(*const c_char) -> *const c_char;

static SUCCESSORS: OnceLock<Swap> = OnceLock::new();

thread_local! {
    static NAME: Cell<*const c_char> = const { Cell::new(std::ptr::null()) };
}

pub(crate) unsafe extern "C" fn swap(name: *const c_char) -> *const c_char {
    NAME.replace(name)
}

/// Gives the names to another copy of this library from now on.
///
/// # Safety
/// `address` is that of its [`swap`].
pub(crate) unsafe fn hand_over(address: usize) {
    // SAFETY: by the caller's promise.
    SUCCESSORS.get_or_init(|| unsafe { std::mem::transmute::<usize, Swap>(address) });
}

/// Shows the driver calls that `calls` makes under this name, or else under their own.
#[inline]
pub fn of<T>(name: Option<&'static CStr>, calls: impl FnOnce() -> T) -> T {
    let swap = SUCCESSORS.get().copied().unwrap_or(swap);
    // SAFETY: the name lives for good.
    let before = unsafe { swap(name.map_or(std::ptr::null(), CStr::as_ptr)) };
    let result = calls();
    // SAFETY: so does the one before.
    unsafe { swap(before) };
    result
}

pub(super) fn current() -> Option<&'static str> {
    let name = Some(NAME.get()).filter(|it| !it.is_null())?;
    // SAFETY: `swap` is only given strings that live for good.
    unsafe { CStr::from_ptr(name) }.to_str().ok()
}
