//! Reads the program's memory through pointers that may be wild.
//!
//! A launch passes its arguments as a bare array of pointers, and only the kernel says how many
//! there should be. When the caller passed too few, the rest are whatever follows in memory.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

/// Fills `out` from `address`, or returns false if some of it is not readable.
pub fn read(address: usize, out: &mut [u8]) -> bool {
    let Some(end) = address.checked_add(out.len()) else {
        return false;
    };
    let holds = |range: Range<usize>| range.start <= address && end <= range.end;
    let here = &raw const end as usize;
    if live_stack(here).is_some_and(holds) || holds(main_heap()) {
        // SAFETY: both ranges are mapped and readable, and `out` has room.
        unsafe { std::ptr::copy(address as *const u8, out.as_mut_ptr(), out.len()) };
        return true;
    }
    let span = |start: usize| libc::iovec {
        iov_base: start as *mut _,
        iov_len: end - address,
    };
    let (to, from) = (span(out.as_mut_ptr() as usize), span(address));
    // SAFETY: the kernel checks the source, and `to` describes `out`.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    usize::try_from(copied) == Ok(out.len())
}

/// The pointer or size at `address`, if it is readable.
pub fn word(address: usize) -> Option<usize> {
    let mut bytes = [0; size_of::<usize>()];
    read(address, &mut bytes).then(|| usize::from_ne_bytes(bytes))
}

/// Like [`read`], for bytes that the driver is about to read unguarded, such as a launch's arguments.
///
/// Asking the kernel takes a microsecond or two, so a page that once held such bytes is taken to be
/// there still. If it is not, the program faults here, a moment before it would in the driver.
#[inline]
pub fn passed(address: usize, out: &mut [u8]) -> bool {
    /// No page is smaller.
    const PAGE: usize = 4096;
    thread_local! {
        /// Newest first.
        static READABLE: Cell<[usize; 16]> = const { Cell::new([usize::MAX; _]) };
    }
    let page = address / PAGE;
    let is_known =
        READABLE.with(|pages| pages.as_array_of_cells().iter().any(|it| it.get() == page));
    if !is_known || address % PAGE + out.len() > PAGE {
        let is_read = read(address, out);
        if is_read && !is_known && !out.is_empty() {
            let mut pages = READABLE.get();
            pages.rotate_right(1);
            pages[0] = page;
            READABLE.set(pages);
        }
        return is_read;
    }
    let (from, to) = (address as *const u8, out.as_mut_ptr());
    // SAFETY: the bytes lie in a page that was readable, and that the driver is about to read.
    unsafe {
        // A copy of a known length needs no call.
        match out.len() {
            4 => std::ptr::copy(from, to, 4),
            8 => std::ptr::copy(from, to, 8),
            length => std::ptr::copy(from, to, length),
        }
    }
    true
}

/// Like [`word`], on the terms of [`passed`].
#[inline]
pub fn passed_word(address: usize) -> Option<usize> {
    let mut bytes = [0; size_of::<usize>()];
    passed(address, &mut bytes).then(|| usize::from_ne_bytes(bytes))
}

/// This thread's stack from `pointer` up, or `None` when that is on some other stack, such as a
/// coroutine's or a signal handler's.
pub(super) fn live_stack(pointer: usize) -> Option<Range<usize>> {
    thread_local! {
        static STACK: (usize, usize) = stack_bounds();
    }
    let (low, high) = STACK.with(|&bounds| bounds);
    (low..high).contains(&pointer).then_some(pointer..high)
}

fn stack_bounds() -> (usize, usize) {
    let mut attributes = std::mem::MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only after they were filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (low as usize, low as usize + size)
}

/// The heap below the program break, from where the kernel says that it starts.
fn main_heap() -> Range<usize> {
    /// `start_brk` in proc(5), counted from the field after the command's name.
    const FIELD: usize = 47 - 3;
    /// A break this far from the start belongs to a loader, such as valgrind's, not to the kernel.
    const PLAUSIBLE: usize = 1 << 36;
    static START: OnceLock<Option<usize>> = OnceLock::new();
    let start = START.get_or_init(|| {
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        let (_, fields) = stat.rsplit_once(')')?;
        fields.split_whitespace().nth(FIELD)?.parse().ok()
    });
    // SAFETY: an increment of zero only reads the break.
    let end = unsafe { libc::sbrk(0) } as usize;
    match *start {
        Some(start) if start > 0 && end.wrapping_sub(start) < PLAUSIBLE => start..end,
        _ => 0..0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_stack_the_heap_and_statics() {
        static STATIC: usize = 3;
        let (local, boxed) = (1usize, Box::new(2usize));
        let addresses = [&raw const local, &raw const *boxed, &raw const STATIC];
        assert_eq!(addresses.map(|a| word(a as usize)), [1, 2, 3].map(Some));
    }

    #[test]
    fn refuses_wild_addresses() {
        for address in [0, 8, 0xdead_0000_0000_0000, usize::MAX - 3] {
            assert_eq!((word(address), passed_word(address)), (None, None));
        }
    }

    #[test]
    fn a_remembered_page_does_not_vouch_for_the_next() {
        // SAFETY: it has no precondition.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut mapping = memmap2::MmapMut::map_anon(2 * page).unwrap();
        mapping[..page].fill(1);
        let end = mapping.as_ptr() as usize + page;
        // SAFETY: nothing refers to the mapping's second page.
        let status = unsafe { libc::mprotect(end as _, page, libc::PROT_NONE) };
        assert_eq!(status, 0);
        for _asked_then_remembered in 0..2 {
            assert_eq!(passed_word(end - 8), Some(0x0101_0101_0101_0101));
            assert_eq!((passed_word(end - 4), passed_word(end)), (None, None));
        }
    }
}
