//! nvJitLink, which links PTX, cubins and LTO-IR into a cubin.
//!
//! It gives the PTX of LTO-IR only in place of a cubin, so such a link is made a second time for that.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;

use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::host::objects::Object;
use ocannl_debug_sys::host::rebind;
use ocannl_debug_sys::image::{self, Architecture, Image};
use parking_lot::Mutex;

use super::wrapped::Wrapped;
use crate::nvrtc::{Code, entries, entry_point};
use crate::source;

/// Values of `nvJitLinkInputType`.
mod kind {
    pub const LTO_IR: u32 = 3;
    pub const LIBRARY: u32 = 6;
}
const GRID_SYNC: &str = include_str!("grid_sync.ptx");

static LINKER: Wrapped = Wrapped::new();
/// The links that are not complete yet, by handle.
static LINKS: Mutex<BTreeMap<usize, Link>> = Mutex::new(BTreeMap::new());

struct Link {
    options: Vec<CString>,
    /// The kind and the bytes of each input.
    inputs: Vec<(u32, Vec<u8>)>,
}

/// # Safety
/// The file is nvJitLink, and none of its functions has been called yet.
pub unsafe fn get_before(file: &Object) -> io::Result<()> {
    let ours = [
        ("Create", entry_point!(|it| create(it))),
        ("AddData", entry_point!(|it| add_data(it))),
        ("AddFile", entry_point!(|it| add_file(it))),
        ("Complete", entry_point!(|it| complete(it))),
        ("Destroy", entry_point!(|it| destroy(it))),
        (
            "GetLinkedCubinSize",
            entry_point!(|it| LINKER.give("GetLinkedCubinSize", it, super::add_size)),
        ),
        (
            "GetLinkedCubin",
            entry_point!(|it| LINKER.give("GetLinkedCubin", it, super::add_trailer)),
        ),
    ];
    let pairs = LINKER.adopt(file, ["nvJitLink", "nvJitLinkVersion"], &ours);
    // SAFETY: by the caller's promise, and each of ours takes the arguments of the function of its name.
    pairs.map_or(Ok(()), |pairs| unsafe { rebind::apply(file, pairs) })
}

/// Starts a link, whose handle goes to the address `out`.
unsafe fn start(out: usize, options: &[CString]) -> Code {
    let options = Vec::from_iter(options.iter().map(|it| it.as_ptr()));
    // SAFETY: the options are C strings, and the caller vouches for `out`.
    unsafe {
        LINKER
            .real()
            .call("Create", &[out, options.len(), options.as_ptr() as usize])
    }
}

unsafe fn create(arguments @ [out, count, options, ..]: [usize; 6]) -> Code {
    // SAFETY: the arguments are the caller's: room for a handle, and so many C strings.
    unsafe {
        let Some(given) = entries(options as _, count as _).filter(|_| super::are_kept()) else {
            return LINKER.real().call("Create", &arguments);
        };
        let mut options = Vec::from_iter(given.iter().map(|&it| CStr::from_ptr(it).to_owned()));
        if !options
            .iter()
            .any(|it| [c"-g", c"-lineinfo"].contains(&&**it))
        {
            options.push(c"-lineinfo".into());
        }
        start(out, &options).then(|| {
            let inputs = Vec::new();
            LINKS
                .lock()
                .insert(*(out as *const usize), Link { options, inputs });
        })
    }
}

fn note_input(handle: usize, kind: usize, bytes: impl FnOnce() -> Vec<u8>) {
    if let Some(link) = LINKS.lock().get_mut(&handle) {
        link.inputs.push((kind as u32, bytes()));
    }
}

unsafe fn add_data(arguments @ [handle, kind, start, size, ..]: [usize; 6]) -> Code {
    // SAFETY: the arguments are the caller's, and the linker has accepted them before we read them.
    unsafe {
        let bytes = || std::slice::from_raw_parts(start as _, size).to_vec();
        (LINKER.real().call("AddData", &arguments)).then(|| note_input(handle, kind, bytes))
    }
}

unsafe fn add_file(arguments @ [handle, kind, path, ..]: [usize; 6]) -> Code {
    // SAFETY: as above.
    unsafe {
        let path = || OsStr::from_bytes(CStr::from_ptr(path as _).to_bytes());
        let bytes = || std::fs::read(path()).unwrap_or_default();
        (LINKER.real().call("AddFile", &arguments)).then(|| note_input(handle, kind, bytes))
    }
}

unsafe fn complete(arguments @ [handle, ..]: [usize; 6]) -> Code {
    let link = LINKS.lock().remove(&handle);
    let keep = |link: Link| {
        // SAFETY: the caller keeps the link alive.
        let cubin = unsafe { LINKER.real().output("GetLinkedCubin", handle) };
        let ptx = (!cubin.is_empty()).then(|| link.ptx())??;
        let behind = |(_, it): &(_, Vec<u8>)| source::behind(it).or_else(|| super::recall(it));
        let programs = Vec::from_iter(link.inputs.iter().filter_map(behind));
        super::keep(handle, &cubin, &ptx, &programs);
        Some(())
    };
    // SAFETY: the arguments are the caller's.
    unsafe { LINKER.real().call("Complete", &arguments) }.then(|| _ = link.and_then(keep))
}

unsafe fn destroy(arguments @ [place, ..]: [usize; 6]) -> Code {
    // SAFETY: the caller passes null, or the address of a handle.
    unsafe {
        if let Some(&handle) = (place as *const usize).as_ref() {
            LINKS.lock().remove(&handle);
            super::forget(handle);
        }
        LINKER.real().call("Destroy", &arguments)
    }
}

/// PTX that is beyond our parser counts as whole, and gets its message when it is loaded.
fn is_whole(ptx: &str) -> bool {
    match ptx::Module::link(&image::units(ptx)) {
        Ok(module) => module.missing_functions().next().is_none(),
        Err(error) => error.kind != ptx::ParseErrorKind::Unresolved,
    }
}

impl Link {
    fn value(&self, option: &str) -> Option<&str> {
        (self.options.iter()).find_map(|it| it.to_str().ok()?.strip_prefix(option))
    }

    /// The PTX of all that is linked, if all of it can be had.
    fn ptx(&self) -> Option<String> {
        let target = super::architecture(self.value("-arch=")?)?;
        let (mut units, mut archived, mut optimized) = (Vec::new(), Vec::new(), Vec::new());
        for input @ (kind, bytes) in &self.inputs {
            let own = match Image::from_bytes(bytes).ptx(target) {
                Ok(text) if text.contains(".version") => Some(vec![text]),
                _ => image::embedded_ptx(bytes, target),
            };
            match (*kind, own) {
                (kind::LIBRARY, own) => archived.extend(own.into_iter().flatten()),
                (kind::LTO_IR, _) | (_, None) => optimized.push(input),
                (_, Some(own)) => units.extend(own),
            }
        }
        if !optimized.is_empty() {
            units.push(self.optimize(&optimized)?.into());
        }
        let joined = |more: &[Cow<'_, str>]| {
            image::join_units(&Vec::from_iter(units.iter().chain(more).map(|it| &**it)))
        };
        // As in any link, more is added only if something is missing.
        let grid_sync = [GRID_SYNC.into()];
        let mut tries = [&[], &grid_sync[..], &archived].into_iter().map(joined);
        // The optimizer drops what only another input calls. The cubin's debug section still has that.
        let is_partly_optimized = !optimized.is_empty() && units.len() > 1;
        let anyway = || (!is_partly_optimized).then(|| joined(&archived));
        tries.find(|it| is_whole(it)).or_else(anyway)
    }

    /// The PTX that link-time optimization makes of these inputs.
    fn optimize(&self, inputs: &[&(u32, Vec<u8>)]) -> Option<String> {
        let options = self.options.iter().filter(|it| **it != c"-r").cloned();
        let (options, mut handle) = (Vec::from_iter(options.chain([c"-ptx".into()])), 0);
        // SAFETY: the link is ours. It gets what the linker has accepted once, and is then destroyed.
        let text = unsafe {
            start(&raw mut handle as usize, &options);
            (handle != 0).then_some(())?;
            for (kind, bytes) in inputs {
                let (start, name) = (bytes.as_ptr() as usize, c"input".as_ptr() as usize);
                LINKER.real().call(
                    "AddData",
                    &[handle, *kind as usize, start, bytes.len(), name],
                );
            }
            LINKER.real().call("Complete", &[handle]);
            let text = LINKER.real().output("GetLinkedPtx", handle);
            LINKER.real().call("Destroy", &[&raw mut handle as usize]);
            text
        };
        let text = Image::from_bytes(&text).ptx(Architecture(0)).ok()?;
        (!text.is_empty()).then(|| text.into())
    }
}
