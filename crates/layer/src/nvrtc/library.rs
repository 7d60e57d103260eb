//! A real NVRTC, loaded, and the questions that we ask it.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};
use ocannl_debug_sys::host::objects::{Object, address_of};
use ocannl_debug_sys::host::redirect;
use ocannl_debug_sys::libraries::NVRTC;
use parking_lot::Mutex;

use super::calling::{Code, Functions, text};

/// A function that every NVRTC has, and that we never export under `run`.
pub(super) const MARKER: &str = "nvrtcVersion";

/// Those in its file. The loader's answer for some of them may be ours.
pub(super) fn functions_of(file: &Object) -> Option<Functions> {
    let symbols = redirect::functions(file, MARKER, |name| NVRTC.owns(name))?;
    let addresses = symbols.into_iter().map(|(name, it)| (name, it.address));
    Some(Functions(addresses.collect()))
}

/// NVRTC's library, loaded for good.
pub struct Library {
    pub(super) functions: Functions,
    path: PathBuf,
}

impl Library {
    /// Loads the library at `path`, once.
    pub fn open(path: &Path) -> Result<&'static Self, String> {
        static OPEN: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
        let open = || OPEN.lock();
        if let Some(known) = open().iter().find(|known| known.path == path) {
            return Ok(known);
        }
        // SAFETY: it runs the initializers of the library that the program was going to load.
        let handle = unsafe { unix::Library::open(Some(path), RTLD_LAZY | RTLD_LOCAL) };
        let handle = handle.map_err(|error| {
            std::error::Error::source(&error)
                .unwrap_or(&error)
                .to_string()
        })?;
        let file = address_of(&handle, MARKER).and_then(Object::holding);
        let functions = file.as_ref().and_then(functions_of);
        let functions =
            functions.ok_or_else(|| format!("{} has no function `{MARKER}`", path.display()))?;
        handle.into_raw();
        let library = &*Box::leak(Box::new(Self {
            functions,
            path: path.to_owned(),
        }));
        open().push(library);
        Ok(library)
    }

    /// The CUDA release that it is from.
    pub fn version(&self) -> (i32, i32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live integers.
        unsafe {
            self.functions.call(
                MARKER,
                &[(&raw mut major) as usize, (&raw mut minor) as usize],
            )
        };
        (major, minor)
    }

    /// A result's name, such as `NVRTC_ERROR_COMPILATION`.
    pub fn name_of(&self, code: Code) -> String {
        // SAFETY: any number is allowed, and what comes back is null or a static string.
        let name = unsafe {
            self.functions
                .call_raw("nvrtcGetErrorString", &[code.0 as usize])
                .and_then(|name| text(name as _))
        };
        name.unwrap_or_else(|| format!("NVRTC error {}", code.0))
    }

    /// One of a program's outputs, `PTX`, `CUBIN`, `LTOIR` or `ProgramLog`. Empty if it has none.
    ///
    /// # Safety
    /// `program` is one of this library's, and alive.
    pub(super) unsafe fn output(&self, program: usize, kind: &str) -> Vec<u8> {
        // SAFETY: by the caller's promise.
        unsafe { self.functions.output(&format!("nvrtcGet{kind}"), program) }
    }

    /// The same for an output that is text.
    ///
    /// # Safety
    /// As for [`output`](Self::output).
    pub(super) unsafe fn output_text(&self, program: usize, kind: &str) -> String {
        // SAFETY: by the caller's promise.
        String::from_utf8_lossy(&unsafe { self.output(program, kind) })
            .trim_end_matches('\0')
            .to_owned()
    }

    /// Compiles `source` to PTX, as the file `name`. The error is the result's name and the log.
    pub fn compile(
        &self,
        name: &CStr,
        source: &CStr,
        options: &[CString],
    ) -> Result<CString, String> {
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = 0usize;
        // SAFETY: the program is made from C strings with no headers, used, and then destroyed.
        unsafe {
            let mut code = self.functions.call(
                "nvrtcCreateProgram",
                &[
                    (&raw mut program) as usize,
                    source.as_ptr() as usize,
                    name.as_ptr() as usize,
                ],
            );
            if code == Code::SUCCESS {
                code = self.functions.call(
                    "nvrtcCompileProgram",
                    &[program, options.len(), options.as_ptr() as usize],
                );
            }
            let (ptx, log) = (
                self.output(program, "PTX"),
                self.output_text(program, "ProgramLog"),
            );
            self.functions
                .call("nvrtcDestroyProgram", &[(&raw mut program) as usize]);
            let ptx = CString::from_vec_with_nul(ptx)
                .ok()
                .filter(|_| code == Code::SUCCESS);
            ptx.ok_or_else(|| format!("{} {}", self.name_of(code), log.trim()))
        }
    }
}
