//! What the dynamic loader has loaded into this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::elf::Elf;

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
        Self::all().into_iter().find(|object| object.holds(address))
    }

    /// Whether `address` lies in it.
    pub fn holds(&self, address: usize) -> bool {
        self.segment_at(address).is_some()
    }

    /// Whether it is no library.
    pub fn is_program(&self) -> bool {
        self.path == Path::new("")
    }

    /// A path that opens its file. For the program, it does so even after a rebuild has replaced that.
    pub fn file(&self) -> &Path {
        if self.is_program() {
            Path::new("/proc/self/exe")
        } else {
            &self.path
        }
    }

    /// What `look` finds in its file.
    pub(super) fn in_file<T>(&self, look: impl FnOnce(Elf<'_>) -> Option<T>) -> Option<T> {
        let file = std::fs::File::open(self.file()).ok()?;
        // SAFETY: the loader has mapped this file too, so it must not change.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
        look(Elf::parse(&bytes)?)
    }

    /// Whether its file has a section of that name.
    pub fn has_section(&self, name: &str) -> bool {
        let find = |elf: Elf<'_>| {
            elf.sections
                .section_by_name(elf.endian, name.as_bytes())
                .map(drop)
        };
        self.in_file(find).is_some()
    }

    /// Where the loader looks for the libraries that it asks for, in order.
    fn directories(&self) -> Option<Vec<PathBuf>> {
        /// `Dl_serinfo`, whose first entry has the place of its header.
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        struct Entry(usize, u32);

        let name = Some(&self.path).filter(|_| !self.is_program());
        // SAFETY: with `RTLD_NOLOAD` nothing is loaded, so no initializer runs.
        let handle = unsafe { Library::open(name, RTLD_LAZY | libc::RTLD_NOLOAD) }
            .ok()?
            .into_raw();
        // SAFETY: the first call gives the size and the count, with which the second fills a buffer of
        // that size. The names lie in that buffer.
        unsafe {
            let _closed = Library::from_raw(handle);
            let mut sizes = [Entry::default(); 2];
            (libc::dlinfo(handle, libc::RTLD_DI_SERINFOSIZE, sizes.as_mut_ptr().cast()) == 0)
                .then_some(())?;
            let Entry(bytes, count) = sizes[0];
            let mut list = vec![sizes[0]; bytes.div_ceil(size_of::<Entry>()) + 1];
            (libc::dlinfo(handle, libc::RTLD_DI_SERINFO, list.as_mut_ptr().cast()) == 0)
                .then_some(())?;
            let name = |it: &Entry| OsStr::from_bytes(CStr::from_ptr(it.0 as _).to_bytes()).into();
            Some(list[1..=count as usize].iter().map(name).collect())
        }
    }

    /// The address of its first segment of type `kind`.
    pub(super) fn segment(&self, kind: u32) -> Option<usize> {
        let segment = self.segments.iter().find(|s| s.p_type == kind)?;
        Some(self.bias + segment.p_vaddr as usize)
    }

    /// The loaded segment that holds `address`.
    pub(super) fn segment_at(&self, address: usize) -> Option<std::ops::Range<usize>> {
        let loaded = self.segments.iter().filter(|s| s.p_type == libc::PT_LOAD);
        loaded
            .map(|s| {
                (
                    self.bias.wrapping_add(s.p_vaddr as usize),
                    s.p_memsz as usize,
                )
            })
            .find(|&(start, size)| address.wrapping_sub(start) < size)
            .map(|(start, size)| start..start + size)
    }
}

/// The directories that come before the system's when some loaded object asks for a library: those of
/// its RPATH, of `LD_LIBRARY_PATH` and of its RUNPATH.
pub fn search_path() -> Vec<PathBuf> {
    let lists: Vec<_> = Object::all()
        .iter()
        .filter_map(Object::directories)
        .collect();
    let mut found = Vec::new();
    for list in &lists {
        // Each list ends in the system's, which start with where the C library is.
        let system = list.iter().position(|it| it.join("libc.so.6").exists());
        for directory in &list[..system.unwrap_or(list.len())] {
            if !found.contains(directory) {
                found.push(directory.clone());
            }
        }
    }
    found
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
