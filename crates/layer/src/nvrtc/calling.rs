//! How NVIDIA's compilers are called, and how we are called in their place.
//!
//! None of their functions has more than six arguments. All are integers or pointers, and on the processors
//! that we run on those go in registers, which a function may ignore.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rustc_hash::FxHashMap;

/// An `nvrtcResult`, or another compiler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub u32);

impl Code {
    /// `NVRTC_SUCCESS`
    pub const SUCCESS: Self = Self(0);
    /// `NVRTC_ERROR_INTERNAL_ERROR`, which we answer for a function that cannot be reached.
    pub(crate) const INTERNAL_ERROR: Self = Self(11);

    /// Does our own part after a call that has succeeded. A panic in it does not reach the caller.
    pub(crate) fn then(self, ours: impl FnOnce()) -> Self {
        if self == Self::SUCCESS {
            _ = catch_unwind(AssertUnwindSafe(ours));
        }
        self
    }
}

/// The address of a C function that evaluates `$body` on its arguments.
macro_rules! entry_point {
    (|$arguments:ident| -> $result:ty $body:block) => {{
        unsafe extern "C" fn entry(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            f: usize,
        ) -> $result {
            let $arguments = [a, b, c, d, e, f];
            // SAFETY: the arguments are the caller's own.
            unsafe { $body }
        }
        entry as *const () as usize
    }};
    (|$arguments:ident| $body:expr) => {
        entry_point!(|$arguments| -> Code { $body })
    };
}
pub(crate) use entry_point;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a compiler's function that we called.
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

/// Calls the function at `address`. Arguments that are left out are zero.
///
/// # Safety
/// The arguments are as its header demands.
pub(super) unsafe fn call_at(address: usize, arguments: &[usize]) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    let [a, b, c, d, e, f] = std::array::from_fn(|index| *arguments.get(index).unwrap_or(&0));
    let was_running = IS_RUNNING.replace(true);
    // SAFETY: the module's comment says why this type serves.
    let result = unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f) };
    IS_RUNNING.set(was_running);
    result
}

/// The addresses of a real compiler's functions, by name.
pub(crate) struct Functions(pub FxHashMap<String, usize>);

impl Functions {
    /// Calls one, and gives what it left in the result register. `None` if there is no such function.
    ///
    /// # Safety
    /// The arguments are as its header demands.
    pub unsafe fn call_raw(&self, function: &str, arguments: &[usize]) -> Option<usize> {
        // SAFETY: the address is that of the function, and the caller vouches for the arguments.
        Some(unsafe { call_at(*self.0.get(function)?, arguments) })
    }

    /// The same, for a function that returns a [`Code`].
    ///
    /// # Safety
    /// As for [`call_raw`](Self::call_raw).
    pub unsafe fn call(&self, function: &str, arguments: &[usize]) -> Code {
        // SAFETY: by the caller's promise.
        let result = unsafe { self.call_raw(function, arguments) };
        result.map_or(Code::INTERNAL_ERROR, |it| Code(it as u32))
    }

    /// What `function` copies out of the object with this handle. Empty if there is nothing.
    ///
    /// # Safety
    /// The object is alive, and the function for the size has the same name with `Size` after it.
    pub unsafe fn output(&self, function: &str, handle: usize) -> Vec<u8> {
        // SAFETY: the size goes to a live integer, and the output to a buffer of that size.
        let call = |function: &str, out| unsafe { self.call(function, &[handle, out]) };
        let mut size = 0usize;
        call(&format!("{function}Size"), &raw mut size as usize);
        let mut bytes = vec![0; size];
        if size > 0 && call(function, bytes.as_mut_ptr() as usize) != Code::SUCCESS {
            bytes.clear();
        }
        bytes
    }
}

/// The entries of a C array. None if it is null, or has a null in it, which is for the compiler to refuse.
///
/// # Safety
/// It has `count` entries, unless it is null.
pub(crate) unsafe fn entries<'a>(
    start: *const *const c_char,
    count: c_int,
) -> Option<&'a [*const c_char]> {
    let entries = match usize::try_from(count).ok()? {
        0 => &[],
        // SAFETY: by the caller's promise.
        count => (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, count) })?,
    };
    entries
        .iter()
        .all(|entry| !entry.is_null())
        .then_some(entries)
}

/// A C string's text.
///
/// # Safety
/// `start` is null or a C string.
pub(super) unsafe fn text(start: *const c_char) -> Option<String> {
    (!start.is_null()).then(|| {
        // SAFETY: by the caller's promise.
        unsafe { CStr::from_ptr(start) }
            .to_string_lossy()
            .into_owned()
    })
}
