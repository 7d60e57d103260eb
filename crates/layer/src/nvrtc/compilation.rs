//! One compilation by NVRTC, as an observer sees it, and the option that we add to it for line information.

use std::cell::OnceCell;
use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::calling::{Code, text};
use super::library::Library;
use crate::cubins;
use crate::source::{self, Program};

/// The options of NVRTC and nvcc that give line information.
pub const WITH_LINES: [&str; 4] = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];
/// Those that ask for LTO-IR.
const FOR_LINK: [&str; 2] = ["-dlto", "--dlink-time-opt"];

/// One call of `nvrtcCompileProgram`. It is made even if the observer forgets to, or panics.
pub struct Compilation<'a> {
    /// What is compiled.
    pub program: Arc<Program>,
    /// The caller's options.
    pub options: Vec<String>,
    given: &'a [*const c_char],
    library: &'static Library,
    handle: usize,
    outcome: OnceCell<(Code, Duration)>,
}

/// What came of a compilation.
#[allow(missing_docs)]
pub struct Compiled {
    pub code: Code,
    /// The name of `code`.
    pub result: String,
    pub elapsed: Duration,
    pub log: String,
    /// Empty if there is none.
    pub ptx: String,
    /// Empty unless the target was a real architecture.
    pub cubin: Vec<u8>,
}

fn has_option(options: &[String], names: &[&str]) -> bool {
    options.iter().any(|it| names.contains(&it.trim()))
}

/// The option for line information, or under the stepper for the names of variables, unless these have it already.
pub fn lacking_option(options: &[String]) -> Option<&'static CStr> {
    match crate::execution::stepper_socket().is_some() && !has_option(options, &FOR_LINK) {
        true => (!has_option(options, &WITH_LINES[2..])).then_some(c"-G"),
        false => (!has_option(options, &WITH_LINES)).then_some(c"-lineinfo"),
    }
}

impl<'a> Compilation<'a> {
    /// # Safety
    /// `handle` is a live program of `library`, and each of `given` is a C string.
    pub(super) unsafe fn new(
        library: &'static Library,
        handle: usize,
        program: Arc<Program>,
        given: &'a [*const c_char],
    ) -> Self {
        // SAFETY: by the caller's promise.
        let options = given.iter().filter_map(|&it| unsafe { text(it) }).collect();
        Self {
            program,
            options,
            given,
            library,
            handle,
            outcome: OnceCell::new(),
        }
    }

    /// Compiles, unless an observer has, and keeps what a cubin or a link will need.
    pub(super) fn finish(&self) -> Code {
        cubins::forget(self.handle);
        if !(self.is_for_cubin() && cubins::are_kept()) {
            return self.make(None).0;
        }
        // A later run may read this from a cache, so it gets lines even with debugging off.
        let (code, _) = self.make(self.lacking_option());
        code.then(|| self.keep())
    }

    /// See [`lacking_option`].
    pub fn lacking_option(&self) -> Option<&'static CStr> {
        lacking_option(&self.options)
    }

    /// Whether it leads to a cubin, at once or by way of a link.
    fn is_for_cubin(&self) -> bool {
        let is_machines = |it: &String| it.split(['=', ' ']).any(|part| part.starts_with("sm_"));
        has_option(&self.options, &FOR_LINK) || self.options.iter().any(is_machines)
    }

    /// Keeps its PTX and its source for its cubin, or its source for a link.
    fn keep(&self) {
        // SAFETY: the caller of `nvrtcCompileProgram` keeps the program alive.
        let [cubin, for_link] =
            ["CUBIN", "LTOIR"].map(|it| unsafe { self.library.output(self.handle, it) });
        if !cubin.is_empty() {
            // SAFETY: as above.
            let ptx = unsafe { self.library.output_text(self.handle, "PTX") };
            cubins::keep(
                self.handle,
                &cubin,
                &ptx,
                std::slice::from_ref(&self.program),
            );
        } else if !for_link.is_empty() {
            source::remember(&for_link, self.program.clone());
        }
    }

    /// Compiles, with one more option if it is given.
    pub fn proceed(&self, added: Option<&CStr>) -> Compiled {
        let (code, elapsed) = self.make(added);
        // SAFETY: the caller of `nvrtcCompileProgram` keeps the program alive.
        let (log, ptx, cubin) = unsafe {
            let text = |kind| self.library.output_text(self.handle, kind);
            (
                text("ProgramLog"),
                text("PTX"),
                self.library.output(self.handle, "CUBIN"),
            )
        };
        Compiled {
            code,
            result: self.library.name_of(code),
            elapsed,
            log,
            ptx,
            cubin,
        }
    }

    fn make(&self, added: Option<&CStr>) -> (Code, Duration) {
        *self.outcome.get_or_init(|| {
            let options: Vec<_> = self
                .given
                .iter()
                .copied()
                .chain(added.map(CStr::as_ptr))
                .collect();
            let start = Instant::now();
            let arguments = [self.handle, options.len(), options.as_ptr() as usize];
            // SAFETY: the handle and all but our own option are the caller's.
            (
                unsafe {
                    self.library
                        .functions
                        .call("nvrtcCompileProgram", &arguments)
                },
                start.elapsed(),
            )
        })
    }
}
