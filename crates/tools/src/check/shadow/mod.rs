//! What checks keep beside a kernel's memory and registers.

mod bytes;
mod marks;

use std::ops::Range;

pub use bytes::ByteSet;
pub use marks::Marks;

use ocannl_debug_ptx::Access;

/// Calls `visit` with ranges that together are the bytes of an access. Neighbouring lanes mostly
/// access neighbouring bytes, or the same ones, so there are few.
#[inline]
pub fn each_range(access: &Access<'_>, mut visit: impl FnMut(Range<u64>)) {
    let size = u64::from(access.size);
    let mut gathered;
    let addresses = if access.site.lanes == u32::MAX {
        &access.addresses[..]
    } else {
        gathered = [0; 32];
        for (place, lane) in gathered.iter_mut().zip(access.site.each_lane()) {
            *place = access.addresses[lane];
        }
        &gathered[..access.site.lanes.count_ones() as usize]
    };
    let Some((&first, rest)) = addresses.split_first() else {
        return;
    };
    let (mut start, mut last) = (first, first);
    for &address in rest {
        if address.wrapping_sub(last) > size {
            visit(start..last + size);
            start = address;
        }
        last = address;
    }
    visit(start..last + size);
}
