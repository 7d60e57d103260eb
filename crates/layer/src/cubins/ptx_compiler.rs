//! NVIDIA's PTX compiler library, which is always linked statically.

use std::collections::BTreeMap;
use std::io;

use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::host::{calls, rebind};
use ocannl_debug_sys::image::{Architecture, Image};
use parking_lot::Mutex;

use super::wrapped::Wrapped;
use crate::nvrtc::{Code, entry_point};
use crate::source;

static COMPILER: Wrapped = Wrapped::new();
/// The PTX of each compiler that is alive, by handle.
static INPUTS: Mutex<BTreeMap<usize, String>> = Mutex::new(BTreeMap::new());

/// # Safety
/// None of the file's functions has been called yet.
pub unsafe fn get_before(file: &Object) -> io::Result<()> {
    let ours = [
        ("Create", entry_point!(|it| create(it))),
        ("Compile", entry_point!(|it| compile(it))),
        ("Destroy", entry_point!(|it| destroy(it))),
        (
            "GetCompiledProgramSize",
            entry_point!(|it| COMPILER.give("GetCompiledProgramSize", it, super::add_size)),
        ),
        (
            "GetCompiledProgram",
            entry_point!(|it| COMPILER.give("GetCompiledProgram", it, super::add_trailer)),
        ),
    ];
    let Some(pairs) = COMPILER.adopt(file, ["nvPTXCompiler", "nvPTXCompilerCreate"], &ours) else {
        return Ok(());
    };
    // SAFETY: by the caller's promise, and each of ours takes the arguments of the function of its name.
    unsafe {
        calls::apply(file, &pairs)?;
        rebind::apply_within(file, pairs)
    }
}

unsafe fn create(arguments @ [out, length, start, ..]: [usize; 6]) -> Code {
    // SAFETY: the arguments are the caller's, and the compiler has accepted them before we read them.
    unsafe {
        COMPILER.real().call("Create", &arguments).then(|| {
            let handle = *(out as *const usize);
            super::forget(handle);
            let image = Image::from_bytes(std::slice::from_raw_parts(start as _, length));
            let ptx = super::are_kept().then(|| image.ptx(Architecture(0)).ok());
            INPUTS.lock().remove(&handle);
            INPUTS
                .lock()
                .extend(ptx.flatten().map(|it| (handle, it.into())));
        })
    }
}

unsafe fn compile(arguments @ [handle, ..]: [usize; 6]) -> Code {
    super::forget(handle);
    // SAFETY: the arguments are the caller's, who keeps the compiler alive.
    unsafe {
        COMPILER.real().call("Compile", &arguments).then(|| {
            let ptx = INPUTS.lock().get(&handle).cloned();
            if let Some(ptx) = ptx {
                let cubin = COMPILER.real().output("GetCompiledProgram", handle);
                super::keep(
                    handle,
                    &cubin,
                    &ptx,
                    source::behind(ptx.as_bytes()).as_slice(),
                );
            }
        })
    }
}

unsafe fn destroy(arguments @ [place, ..]: [usize; 6]) -> Code {
    // SAFETY: the caller passes null, or the address of a handle.
    unsafe {
        if let Some(&handle) = (place as *const usize).as_ref() {
            INPUTS.lock().remove(&handle);
            super::forget(handle);
        }
        COMPILER.real().call("Destroy", &arguments)
    }
}
