//! Keeps the calls of a client that resolves functions through `cuGetProcAddress` in our sight.

use ocannl_debug_sys::abi::{DefaultStream, Driver, Function, TABLE_VERSION};

use super::entry;

const PER_THREAD_DEFAULT_STREAM: u64 = 2;

/// Our entry point in place of the function that the driver `offered` for `name`.
///
/// The driver decides what exists. Its answer stands when we have no function that is sure to have
/// the same signature: one that is newer than we are stays reachable, though unlogged.
pub(super) fn substitute(
    driver: &Driver,
    name: &str,
    version: i32,
    flags: u64,
    offered: usize,
) -> usize {
    let stream = match flags & PER_THREAD_DEFAULT_STREAM {
        0 => DefaultStream::Legacy,
        _ => DefaultStream::PerThread,
    };
    let exported = |stream| {
        let function = Function::offered(name, version, stream).ok()?;
        Some((function, driver.find(function)?))
    };
    // A driver that lacks a per-thread variant offers the plain function.
    let plain = exported(DefaultStream::Legacy).filter(|&(_, address)| address == offered);
    match exported(stream).or(plain) {
        Some((function, address))
            if offered != 0 && (version <= TABLE_VERSION || address == offered) =>
        {
            entry::address(function)
        }
        _ => offered,
    }
}
