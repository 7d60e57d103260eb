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
    let expected = Function::offered(name, version, stream).ok();
    // A driver that lacks the variant for this version or stream offers an older or a plain one.
    let mut variants = expected
        .into_iter()
        .chain(Function::variants(name).iter().rev().copied());
    let same = variants.find(|&it| driver.find(it) == Some(offered));
    let by_signature = expected
        .filter(|&it| offered != 0 && version <= TABLE_VERSION && driver.find(it).is_some());
    same.or(by_signature).map_or(offered, entry::address)
}
