//! What checks keep beside a kernel's memory and registers.

mod bytes;
mod marks;

use std::ops::Range;

pub use bytes::ByteSet;
pub use marks::Marks;

use crate::ptx::Access;

/// Calls `visit` with ranges that together are the bytes of an access. Neighbouring lanes mostly
/// access neighbouring bytes, or the same ones, so there are few.
pub fn each_range(access: &Access<'_>, mut visit: impl FnMut(Range<u64>)) {
    let mut open: Option<Range<u64>> = None;
    for lane in access.site.each_lane() {
        let start = access.addresses[lane];
        let end = start + u64::from(access.size);
        match &mut open {
            Some(range) if range.start <= start && start <= range.end => {
                range.end = range.end.max(end)
            }
            _ => open.replace(start..end).into_iter().for_each(&mut visit),
        }
    }
    open.into_iter().for_each(visit);
}
