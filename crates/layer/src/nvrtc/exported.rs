//! NVRTC's functions as the command's file exports them, to every object in a program under `run`.

use std::io;
use std::sync::OnceLock;

use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::host::rebind;

use super::calling::{Code, call_at};
use super::entry::for_callers;
use super::library::functions_of;

static SUCCESSOR: OnceLock<Vec<(&'static str, usize)>> = OnceLock::new();

fn find(functions: &[(&str, usize)], symbol: &str) -> Option<usize> {
    Some(functions.iter().find(|(name, _)| *name == symbol)?.1)
}

/// This copy's function for `symbol`.
pub(crate) fn address(symbol: &str) -> Option<usize> {
    find(&for_callers(), symbol)
}

/// Has a program that opens NVRTC by its path find this copy's functions too.
///
/// # Safety
/// None of the file's functions has been called yet.
pub(crate) unsafe fn get_before(file: &Object) -> io::Result<()> {
    // An older copy would ask the loader for the real functions, and get these.
    let Some(theirs) = functions_of(file).filter(|_| SUCCESSOR.get().is_none()) else {
        return Ok(());
    };
    let pair = |(name, ours)| Some((*theirs.0.get(name)?, ours));
    // SAFETY: by the caller's promise, and each of ours takes the arguments of the function of its name.
    unsafe { rebind::apply(file, for_callers().into_iter().filter_map(pair).collect()) }
}

/// Passes every call to another copy of this library from now on.
///
/// # Safety
/// `resolve` gives what [`address`] gives in that copy.
pub(crate) unsafe fn hand_over(resolve: impl Fn(&str) -> Option<usize>) {
    let theirs = |(name, _)| Some((name, resolve(name)?));
    SUCCESSOR.get_or_init(|| for_callers().into_iter().filter_map(theirs).collect());
}

/// Calls the function `symbol`.
///
/// # Safety
/// The arguments are as `nvrtc.h` demands.
pub unsafe fn call(symbol: &str, arguments: [usize; 6]) -> Code {
    let successor = SUCCESSOR.get().and_then(|it| find(it, symbol));
    // SAFETY: by the caller's promise.
    let call = |target| Code(unsafe { call_at(target, &arguments) } as u32);
    (successor.or_else(|| address(symbol))).map_or(Code::INTERNAL_ERROR, call)
}
