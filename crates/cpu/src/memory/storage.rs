//! The host memory behind an allocation. It starts as zeros, and costs nothing until touched.

use std::ptr;

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE,
};
use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::host::peek;

use crate::{Result, valid};

const CACHE_LINE: usize = 64;

pub struct Storage {
    start: *mut u8,
    source: Source,
}

enum Source {
    Heap(*mut libc::c_void),
    Mapping {
        len: usize,
    },
    /// If it `is_marked`, its first page is locked by us. Pages that take its place will not be.
    Program {
        len: usize,
        is_marked: bool,
    },
}

// SAFETY: this is only an address and the duty to free it. Ordering the accesses is the
// program's job, as it is on a GPU.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    pub fn on_heap(len: usize) -> Result<Self> {
        // SAFETY: `calloc` has no preconditions.
        let block = unsafe { libc::calloc(len.saturating_add(CACHE_LINE), 1) };
        if block.is_null() {
            return Err(Status::OUT_OF_MEMORY);
        }
        let start = block
            .cast::<u8>()
            .map_addr(|address| address.next_multiple_of(CACHE_LINE));
        Ok(Self {
            start,
            source: Source::Heap(block),
        })
    }

    /// Pages at `hint` if that address is free, and otherwise anywhere.
    pub fn near(hint: u64, len: usize) -> Result<Self> {
        Self::map(hint, len, MAP_PRIVATE)
    }

    /// Room for [`Self::alias`], at a multiple of `align`.
    pub fn blank(len: usize, align: usize) -> Result<Self> {
        let padded = len.checked_add(align).ok_or(Status::OUT_OF_MEMORY)?;
        let mut storage = Self::map(0, padded, MAP_PRIVATE | MAP_NORESERVE)?;
        let padding = storage.start.align_offset(align);
        if padding > 0 {
            // SAFETY: these pages are the first of the new mapping, and nothing refers to them.
            unsafe { libc::munmap(storage.start.cast(), padding) };
        }
        storage.start = storage.start.wrapping_add(padding);
        storage.source = Source::Mapping {
            len: padded - padding,
        };
        Ok(storage)
    }

    /// Pages that can be shown at other addresses too.
    pub fn shareable(len: usize) -> Result<Self> {
        Self::map(0, len, MAP_SHARED)
    }

    fn map(hint: u64, len: usize, flags: i32) -> Result<Self> {
        // SAFETY: without MAP_FIXED, a new mapping replaces nothing.
        let start = unsafe {
            libc::mmap(
                hint as _,
                len,
                PROT_READ | PROT_WRITE,
                flags | MAP_ANONYMOUS,
                -1,
                0,
            )
        };
        Ok(Self {
            start: mapped(start)?,
            source: Source::Mapping { len },
        })
    }

    /// Memory that the program registered, and should keep until it unregisters it.
    pub fn of_program(address: u64, len: usize) -> Result<Self> {
        valid(peek::has_ends(address as usize, len))?;
        let start = ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: locking a page changes nothing in it.
        let is_marked = !is_locked(start) && unsafe { libc::mlock(start.cast(), 1) } == 0;
        Ok(Self {
            start,
            source: Source::Program { len, is_marked },
        })
    }

    /// False if the program has unmapped it.
    pub fn is_there(&self) -> bool {
        let Source::Program { len, is_marked } = self.source else {
            return true;
        };
        sync(self.start, len, libc::MS_ASYNC) != Some(libc::ENOMEM)
            && (!is_marked || is_locked(self.start))
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    fn pages(&self, offset: usize, size: usize) -> *mut libc::c_void {
        assert!(matches!(self.source, Source::Mapping { len } if offset + size <= len));
        self.start.wrapping_add(offset).cast()
    }

    /// Shows the first `size` bytes of `shareable` at `offset`.
    pub fn alias(&self, offset: usize, shareable: &Self, size: usize) -> Result {
        let (from, to) = (shareable.pages(0, size), self.pages(offset, size));
        // SAFETY: both ranges are our own, and the target stays readable and writable. An old
        // size of 0 leaves the source where it is.
        mapped(unsafe {
            libc::mremap(from, 0, size, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, to)
        })
        .map(drop)
    }

    /// Undoes [`Self::alias`]. Blank pages take its place, since a kernel may still be running.
    pub fn clear(&self, offset: usize, size: usize) -> Result {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
        // SAFETY: the range is our own, and stays readable and writable.
        mapped(unsafe {
            libc::mmap(
                self.pages(offset, size),
                size,
                PROT_READ | PROT_WRITE,
                flags,
                -1,
                0,
            )
        })
        .map(drop)
    }
}

/// The error of an `msync` that writes nothing, which tells how the pages are mapped.
fn sync(start: *mut u8, len: usize, flags: i32) -> Option<i32> {
    // SAFETY: it has no precondition.
    let before = start.addr() % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: the kernel checks the range, and on Linux these flags do nothing to it.
    let result = unsafe { libc::msync(start.wrapping_sub(before).cast(), before + len, flags) };
    std::io::Error::last_os_error()
        .raw_os_error()
        .filter(|_| result != 0)
}

fn is_locked(address: *mut u8) -> bool {
    sync(address, 1, libc::MS_INVALIDATE) == Some(libc::EBUSY)
}

fn mapped(start: *mut libc::c_void) -> Result<*mut u8> {
    if start == libc::MAP_FAILED {
        Err(Status::OUT_OF_MEMORY)
    } else {
        Ok(start.cast())
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        match self.source {
            // SAFETY: the block came from `calloc`, and whoever uses it holds this value.
            Source::Heap(block) => unsafe { libc::free(block) },
            // SAFETY: likewise for the mapping.
            Source::Mapping { len } => _ = unsafe { libc::munmap(self.start.cast(), len) },
            Source::Program { is_marked, .. } if is_marked => {
                // SAFETY: unlocking a page changes nothing in it.
                unsafe { libc::munlock(self.start.cast(), 1) };
            }
            Source::Program { .. } => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_storage_of_any_size_is_aligned_and_usable_to_its_end() {
        const ALIGN: usize = 2 << 20;
        let all = [1, 3, 16, 33].map(|it| (it << 16, Storage::blank(it << 16, ALIGN).unwrap()));
        for (len, storage) in &all {
            assert_eq!(storage.start().addr() % ALIGN, 0);
            assert!(peek::has_ends(storage.start().addr(), *len));
        }
    }
}
