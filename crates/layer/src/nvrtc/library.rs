//! A real NVRTC, loaded, and the questions that we ask it.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use libloading::os::unix::{self, RTLD_LAZY, RTLD_LOCAL};
use ocannl_debug_sys::host::objects::address_of;
use parking_lot::Mutex;

/// A function that every NVRTC has, and that we never export under `run`.
pub(super) const MARKER: &str = "nvrtcVersion";

/// The arguments of any NVRTC function. None has more than six, all are integers or pointers, and
/// on the processors that we run on those go in registers, which a function may ignore.
pub(super) type Arguments = [usize; 6];

/// An `nvrtcResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Code(pub u32);

impl Code {
    /// `NVRTC_SUCCESS`
    pub const SUCCESS: Self = Self(0);
    /// `NVRTC_ERROR_INTERNAL_ERROR`, which we answer for a function that cannot be reached.
    pub(super) const INTERNAL_ERROR: Self = Self(11);
}

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside a function of NVRTC that we called.
pub fn is_running() -> bool {
    IS_RUNNING.get()
}

/// NVRTC's library, loaded for good.
pub struct Library {
    handle: ManuallyDrop<unix::Library>,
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
        if address_of(&handle, MARKER).is_none() {
            return Err(format!("{} has no function `{MARKER}`", path.display()));
        }
        let library = &*Box::leak(Box::new(Self {
            handle: ManuallyDrop::new(handle),
            path: path.to_owned(),
        }));
        open().push(library);
        Ok(library)
    }

    /// Calls a function, and gives what it left in the result register. `None` if there is none.
    ///
    /// # Safety
    /// The arguments are as `nvrtc.h` demands.
    pub(super) unsafe fn call(&self, function: &str, arguments: &[usize]) -> Option<usize> {
        let (address, was_running) = (
            address_of(&self.handle, function)?,
            IS_RUNNING.replace(true),
        );
        // SAFETY: the address is that of the function, and the caller vouches for the arguments.
        let result = unsafe { call_at(address, arguments) };
        IS_RUNNING.set(was_running);
        Some(result)
    }

    /// The same, for a function that returns an `nvrtcResult`.
    ///
    /// # Safety
    /// As for [`call`](Self::call).
    pub(super) unsafe fn ask(&self, function: &str, arguments: &[usize]) -> Code {
        // SAFETY: by the caller's promise.
        unsafe { self.call(function, arguments) }
            .map_or(Code::INTERNAL_ERROR, |result| Code(result as u32))
    }

    /// The CUDA release that it is from.
    pub fn version(&self) -> (i32, i32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live integers.
        unsafe {
            self.ask(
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
            self.call("nvrtcGetErrorString", &[code.0 as usize])
                .and_then(|name| text(name as _))
        };
        name.unwrap_or_else(|| format!("NVRTC error {}", code.0))
    }

    /// One of a program's outputs, `PTX`, `CUBIN` or `ProgramLog`. Empty if it has none.
    ///
    /// # Safety
    /// `program` is one of this library's, and alive.
    pub(super) unsafe fn output(&self, program: usize, kind: &str) -> Vec<u8> {
        let mut size = 0usize;
        // SAFETY: the size goes to a live integer, and the output to a buffer of that size.
        unsafe {
            self.ask(
                &format!("nvrtcGet{kind}Size"),
                &[program, (&raw mut size) as usize],
            );
            let mut bytes = vec![0; size];
            if size > 0
                && self.ask(
                    &format!("nvrtcGet{kind}"),
                    &[program, bytes.as_mut_ptr() as usize],
                ) != Code::SUCCESS
            {
                bytes.clear();
            }
            bytes
        }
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
            let mut code = self.ask(
                "nvrtcCreateProgram",
                &[
                    (&raw mut program) as usize,
                    source.as_ptr() as usize,
                    name.as_ptr() as usize,
                ],
            );
            if code == Code::SUCCESS {
                code = self.ask(
                    "nvrtcCompileProgram",
                    &[program, options.len(), options.as_ptr() as usize],
                );
            }
            let (ptx, log) = (
                self.output(program, "PTX"),
                self.output_text(program, "ProgramLog"),
            );
            self.ask("nvrtcDestroyProgram", &[(&raw mut program) as usize]);
            let ptx = CString::from_vec_with_nul(ptx)
                .ok()
                .filter(|_| code == Code::SUCCESS);
            ptx.ok_or_else(|| format!("{} {}", self.name_of(code), log.trim()))
        }
    }
}

/// Calls the NVRTC function at `address`. Arguments that are left out are zero.
///
/// # Safety
/// The arguments are as `nvrtc.h` demands of that function.
pub(super) unsafe fn call_at(address: usize, arguments: &[usize]) -> usize {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
    let [a, b, c, d, e, f]: Arguments =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    // SAFETY: see `Arguments`.
    unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f) }
}

/// A C string's text.
///
/// # Safety
/// `start` is null or a C string.
pub(super) unsafe fn text(start: *const c_char) -> Option<String> {
    (!start.is_null()).then(|| {
        // SAFETY: by the caller's promise.
        unsafe { CStr::from_ptr(start) }
            .to_string_lossy()
            .into_owned()
    })
}
