//! What the dynamic loader has loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libloading::os::unix::{Library, RTLD_LAZY};

/// The program or a shared library.
pub struct Object {
    /// Its file. Empty for the program itself.
    pub path: PathBuf,
    /// What was added to the addresses in its file.
    pub bias: usize,
    segments: Vec<libc::Elf64_Phdr>,
}

impl Object {
    /// Every loaded object.
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn visit(
            info: *mut libc::dl_phdr_info,
            _: usize,
            all: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader describes one object, and `all` is the list made below.
            unsafe {
                let info = &*info;
                (*all.cast::<Vec<Object>>()).push(Object {
                    path: OsStr::from_bytes(CStr::from_ptr(info.dlpi_name).to_bytes()).into(),
                    bias: info.dlpi_addr as usize,
                    segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into())
                        .to_vec(),
                });
            }
            0
        }
        let mut all = Vec::new();
        // SAFETY: `visit` takes `all` for what it is, and only during this call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
        all
    }

    /// The object that `address` lies in.
    pub fn holding(address: usize) -> Option<Self> {
        Self::all()
            .into_iter()
            .find(|object| object.segment_end(address).is_some())
    }

    /// The address of its first segment of type `kind`.
    pub(super) fn segment(&self, kind: u32) -> Option<usize> {
        let segment = self.segments.iter().find(|s| s.p_type == kind)?;
        Some(self.bias + segment.p_vaddr as usize)
    }

    /// Where the loaded segment that holds `address` ends.
    pub(super) fn segment_end(&self, address: usize) -> Option<usize> {
        let loaded = self.segments.iter().filter(|s| s.p_type == libc::PT_LOAD);
        loaded
            .map(|s| {
                (
                    self.bias.wrapping_add(s.p_vaddr as usize),
                    s.p_memsz as usize,
                )
            })
            .find(|&(start, size)| address.wrapping_sub(start) < size)
            .map(|(start, size)| start + size)
    }
}

/// Whether a library is loaded whose file's name starts with `prefix`.
pub fn any_named(prefix: &str) -> bool {
    let is_match = |name: &OsStr| name.as_bytes().starts_with(prefix.as_bytes());
    Object::all()
        .iter()
        .any(|object| object.path.file_name().is_some_and(is_match))
}

/// The library that answers to `name`, if one is loaded already.
pub fn loaded(name: &str) -> Option<Library> {
    // SAFETY: with `RTLD_NOLOAD` nothing is loaded, so no initializer runs.
    unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NOLOAD) }.ok()
}

/// The address of `symbol` in `library` or in what it needs.
pub fn address_of(library: &Library, symbol: &str) -> Option<usize> {
    // SAFETY: the symbol is taken as a bare address, which is valid whatever its type.
    let symbol = unsafe { library.get::<*mut c_void>(symbol) }.ok()?;
    Some(symbol.into_raw() as usize).filter(|&address| address != 0)
}
