//! Reads the program's memory through pointers that may be wild.
//!
//! A launch passes its arguments as a bare array of pointers, and only the kernel says how many
//! there should be. When the caller passed too few, the rest are whatever follows in memory.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use super::objects::Object;

/// No page is smaller.
const PAGE: usize = 4096;

/// Reads for the length of one driver call, during which a page that was there is there still.
#[derive(Default)]
pub struct Reader {
    /// The last two pages that were found readable.
    pages: Cell<[Option<usize>; 2]>,
}

impl Reader {
    /// Fills `out` from `address`, or returns false if some of it is not readable.
    #[inline]
    pub fn read(&self, address: usize, out: &mut [u8]) -> bool {
        let Some(end) = address.checked_add(out.len()) else {
            return false;
        };
        let mut pages = address / PAGE..end.div_ceil(PAGE);
        if !out.is_empty() && !pages.all(|page| self.has_page(page, address)) {
            return false;
        }
        let (from, to) = (address as *const u8, out.as_mut_ptr());
        // SAFETY: each page of the source is readable, and `out` has room.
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

    /// The pointer or size at `address`, if it is readable.
    #[inline]
    pub fn word(&self, address: usize) -> Option<usize> {
        let mut bytes = [0; size_of::<usize>()];
        self.read(address, &mut bytes)
            .then(|| usize::from_ne_bytes(bytes))
    }

    #[inline]
    fn has_page(&self, page: usize, first_address: usize) -> bool {
        let known = self.pages.get();
        known.contains(&Some(page))
            || is_readable(first_address.max(page * PAGE)) && {
                self.pages.set([Some(page), known[0]]);
                true
            }
    }
}

/// [`Reader::read`], once.
pub fn read(address: usize, out: &mut [u8]) -> bool {
    Reader::default().read(address, out)
}

/// [`Reader::word`], once.
pub fn word(address: usize) -> Option<usize> {
    Reader::default().word(address)
}

/// Whether the byte at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    let here = &raw const address as usize;
    // Unlike a library, the program itself is never unloaded.
    static PROGRAM: LazyLock<Option<Object>> = LazyLock::new(|| Object::all().into_iter().next());
    if live_stack(here).is_some_and(|it| it.contains(&address))
        || main_heap().contains(&address)
        || PROGRAM.as_ref().is_some_and(|it| it.holds(address))
    {
        return true;
    }
    // Moving no waiters from a futex has the kernel read its word, and do nothing else. That is several
    // times cheaper than `process_vm_readv`, which sandboxes forbid.
    let (word, operation) = (
        address & !3,
        libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG,
    );
    // SAFETY: the kernel checks the address, and writes nothing.
    let result = unsafe { libc::syscall(libc::SYS_futex, word, operation, 0, 0_usize, word, 0) };
    address >= PAGE
        && (result >= 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT))
}

/// Whether the first and the last of `length` bytes can be read, for a range too long to try each page.
pub fn has_ends(address: usize, length: usize) -> bool {
    let last = address.checked_add(length.saturating_sub(1));
    is_readable(address)
        && last.is_some_and(|last| last / PAGE == address / PAGE || is_readable(last))
}

/// The C string at `address` without its NUL, if all of it is readable.
///
/// # Safety
/// Whatever is there stays unchanged for `'a`.
pub unsafe fn c_string<'a>(address: usize) -> Option<&'a [u8]> {
    let mut end = address;
    while is_readable(end) {
        let room = PAGE - end % PAGE;
        // SAFETY: the rest of the page is readable.
        let length = unsafe { libc::strnlen(end as _, room) };
        end += length;
        if length < room {
            // SAFETY: so were the pages before it.
            return Some(unsafe { std::slice::from_raw_parts(address as _, end - address) });
        }
    }
    None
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
            assert_eq!(word(address), None);
        }
    }

    #[test]
    fn a_page_vouches_neither_for_the_next_nor_for_a_later_call() {
        // SAFETY: it has no precondition.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let mut mapping = memmap2::MmapMut::map_anon(2 * page).unwrap();
        mapping[..page].fill(1);
        let end = mapping.as_ptr() as usize + page;
        // SAFETY: nothing refers to the mapping's second page.
        let status = unsafe { libc::mprotect(end as _, page, libc::PROT_NONE) };
        assert_eq!(status, 0);
        let reader = Reader::default();
        for _asked_then_remembered in 0..2 {
            assert_eq!(reader.word(end - 8), Some(0x0101_0101_0101_0101));
            assert_eq!((reader.word(end - 4), reader.word(end)), (None, None));
        }
        // SAFETY: the mapping outlives the answer.
        assert_eq!(unsafe { c_string(end - 8) }, None);
        // SAFETY: nothing refers to its first page either.
        let status = unsafe { libc::mprotect((end - page) as _, page, libc::PROT_NONE) };
        assert_eq!(status, 0);
        assert_eq!(word(end - 8), None);
    }
}
