//! Keeps the PTX behind each cubin that the program has a compiler make, as an [`Origin`] after its end.
//!
//! Each compiler has a function that gives a cubin's size and one that copies it out. We add the trailer in
//! those two, so the program carries it to the driver, and into its own cache on the way.

mod jit_link;
mod ptx_compiler;
mod wrapped;

use std::collections::BTreeMap;
use std::io;
use std::panic::catch_unwind;
use std::sync::{Arc, OnceLock};

use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::image::{self, Architecture, Origin};
use parking_lot::Mutex;

use crate::nvrtc;
use crate::source::{self, File, Program};

static IS_WANTED: OnceLock<fn() -> bool> = OnceLock::new();

/// Says who decides, at each compilation, whether PTX is kept.
pub fn keep_if(is_wanted: fn() -> bool) {
    IS_WANTED.get_or_init(|| is_wanted);
}

pub(crate) fn are_kept() -> bool {
    (IS_WANTED.get()).is_some_and(|is_wanted| catch_unwind(is_wanted).unwrap_or(false))
}

/// The architecture of a target such as `sm_90a` or `compute_80`.
pub(crate) fn architecture(target: &str) -> Option<Architecture> {
    let number = target
        .split_once('_')?
        .1
        .trim_end_matches(char::is_alphabetic);
    number.parse().ok().map(Architecture)
}

/// Gets between the program and any compiler that `file` is, or has linked in.
///
/// # Safety
/// None of the file's functions has been called yet.
pub unsafe fn get_before(file: &Object) -> io::Result<()> {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    // SAFETY: by the caller's promise.
    unsafe {
        match name {
            _ if name.starts_with("libnvrtc") => nvrtc::exported::get_before(file),
            _ if name.starts_with("libnvJitLink") => jit_link::get_before(file),
            _ => ptx_compiler::get_before(file),
        }
    }
}

struct Trailer {
    bytes: Vec<u8>,
    /// The size of the cubin, once we have told the program a larger one. Only then is there room.
    after: Option<usize>,
}

/// By the handle of the compiler's object.
static TRAILERS: Mutex<BTreeMap<usize, Trailer>> = Mutex::new(BTreeMap::new());

/// Notes that the compiler with this handle has made `cubin` of `ptx`, and that of `programs`.
pub(crate) fn keep(handle: usize, cubin: &[u8], ptx: &str, programs: &[Arc<Program>]) {
    let used = programs.iter().flat_map(|it| it.files_used_by(ptx));
    let files = used.map(|it| [&*it.name, &*it.text]).collect();
    let trailer = Origin { ptx, files }.trailer(cubin);
    let entry = trailer.map(|bytes| (handle, Trailer { bytes, after: None }));
    TRAILERS.lock().extend(entry);
}

pub(crate) fn forget(handle: usize) {
    TRAILERS.lock().remove(&handle);
}

/// Makes room for the trailer, after a compiler has put the size of a cubin at `size`.
///
/// # Safety
/// That call succeeded.
pub(crate) unsafe fn add_size(handle: usize, size: usize) {
    if let Some(trailer) = TRAILERS.lock().get_mut(&handle) {
        // SAFETY: the compiler has just written there.
        let size = unsafe { &mut *(size as *mut usize) };
        trailer.after = Some(*size);
        *size += trailer.bytes.len();
    }
}

/// Adds the trailer, after a compiler has copied a cubin to `start`.
///
/// # Safety
/// That call succeeded, and the buffer has the size that the program was told.
pub(crate) unsafe fn add_trailer(handle: usize, start: usize) {
    if let Some(Trailer {
        bytes,
        after: Some(size),
    }) = TRAILERS.lock().get(&handle)
    {
        // SAFETY: by the caller's promise.
        unsafe { std::ptr::copy(bytes.as_ptr(), (start + size) as _, bytes.len()) };
    }
}

/// Learns the sources in an image's trailer, which another process may have compiled.
pub(crate) fn recall(image: &[u8]) -> Option<Arc<Program>> {
    let origin = Origin::of(image)?;
    let mut files = origin.files.iter().map(|&[name, text]| File {
        name: name.into(),
        text: text.into(),
    });
    let program = Arc::new(Program {
        main: files.next()?,
        headers: files.collect(),
    });
    source::adopt_name(&program.main);
    for unit in image::units(origin.ptx) {
        source::remember(unit.as_bytes(), program.clone());
    }
    Some(program)
}
