//! The C entry points.
//!
//! After `init()`, a library with NVRTC's name has all of its functions, which lead to the one that
//! was found. Under `run` only the wrapped ones are [`exported`], to every object in the process,
//! so there each call has to go to whichever NVRTC its caller uses for the rest.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ocannl_debug_core::logging;
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::host::objects::{self, Object, address_of};
use ocannl_debug_sys::host::{Stack, rebind};
use ocannl_debug_sys::libraries::NVRTC;
use parking_lot::{Mutex, MutexGuard};

use super::calling::{Code, call_at, entries, entry_point, text};
use super::library::{Library, MARKER, functions_of};
use crate::cubins;
use crate::source::{self, File, Program, UNNAMED};

/// The options of NVRTC and nvcc that give line information.
pub const WITH_LINES: [&str; 4] = ["-lineinfo", "--generate-line-info", "-G", "--device-debug"];
/// Those that ask for LTO-IR.
const FOR_LINK: [&str; 2] = ["-dlto", "--dlink-time-opt"];

static FOUND: OnceLock<PathBuf> = OnceLock::new();
static OBSERVER: OnceLock<Observer> = OnceLock::new();
static HAS_COMPILED: AtomicBool = AtomicBool::new(false);

/// Says whether it wants to hear of compilations now, and hears of each before it is made.
type Observer = (fn() -> bool, fn(&Compilation));

/// The programs that are alive, by handle.
type Programs = BTreeMap<usize, (&'static Library, Arc<Program>)>;

fn programs() -> MutexGuard<'static, Programs> {
    static PROGRAMS: Mutex<Programs> = Mutex::new(BTreeMap::new());
    PROGRAMS.lock()
}

/// Says who hears of each compilation, before it is made, whenever it `is_wanted`.
pub fn observe_with(is_wanted: fn() -> bool, observe: fn(&Compilation)) {
    OBSERVER.get_or_init(|| (is_wanted, observe));
}

fn observer() -> Option<fn(&Compilation)> {
    let &(is_wanted, observe) = OBSERVER.get()?;
    catch_unwind(is_wanted).ok()?.then_some(observe)
}

/// Whether the program has had NVRTC compile anything.
pub fn has_compiled() -> bool {
    HAS_COMPILED.load(Ordering::Relaxed)
}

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

impl Compilation<'_> {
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
                unsafe { self.library.ask("nvrtcCompileProgram", &arguments) },
                start.elapsed(),
            )
        })
    }
}

/// Gives the name that cudarc opens to a library of our functions, which lead to the NVRTC at `path`.
pub fn get_beneath(path: PathBuf) -> io::Result<()> {
    if FOUND.set(path).is_err() {
        return Ok(());
    }
    Alias {
        soname: NVRTC.link_name,
        symbols: &aliased(),
        ..Alias::default()
    }
    .load()
}

/// The library that was found, loaded now if it is not yet.
fn found() -> Option<&'static Library> {
    static LOADED: OnceLock<Option<&'static Library>> = OnceLock::new();
    let report = |reason: &String| logging::error(format_args!("cannot load NVRTC: {reason}"));
    *LOADED.get_or_init(|| Library::open(FOUND.get()?).inspect_err(report).ok())
}

/// The NVRTC that the calling code uses: the one that it links, else the one that was loaded last.
fn callers() -> Option<&'static Library> {
    let stack = Stack::capture()
        .addresses()
        .iter()
        .filter_map(|&address| Object::holding(address));
    let ours = Object::holding(callers as *const () as usize)?.bias;
    let path = stack
        .chain(Object::all().into_iter().rev())
        .find_map(|object| {
            let scope = match object.path.to_str()? {
                "" => libloading::os::unix::Library::this(),
                path => objects::loaded(path)?,
            };
            Object::holding(address_of(&scope, MARKER)?).filter(|found| found.bias != ours)
        });
    Library::open(&path?.path).ok()
}

fn has_quoted_include(source: &str) -> bool {
    source
        .lines()
        .any(|it| it.contains("include") && !it.contains('<'))
}

type ChooseLibrary = fn() -> Option<&'static Library>;

unsafe fn create(choose: ChooseLibrary, mut arguments: [usize; 6]) -> Code {
    let Ok(Some(library)) = catch_unwind(choose) else {
        return Code::INTERNAL_ERROR;
    };
    // SAFETY: the caller passes C strings, or null.
    let [source, name] = [1, 2].map(|index| unsafe { text(arguments[index] as _) });
    // NVRTC looks for a quoted header in the directory that a name has.
    let needs_directory =
        |name: &str| name.contains('/') && source.as_deref().is_some_and(has_quoted_include);
    let is_unnamed = name.is_none_or(|it| source::is_placeholder(&it) && !needs_directory(&it));
    let unnamed = source.filter(|_| is_unnamed && (observer().is_some() || cubins::are_kept()));
    let own_name =
        unnamed.and_then(|source| CString::new(source::name_after_kernel(&source)?).ok());
    own_name
        .iter()
        .for_each(|name| arguments[2] = name.as_ptr() as usize);
    let [out, source, name, count, headers, names] = arguments;
    // SAFETY: the arguments are the caller's, and NVRTC has accepted them before we read them.
    unsafe {
        let code = library.ask("nvrtcCreateProgram", &arguments);
        if code != Code::SUCCESS {
            return code;
        }
        let file = |name, contents| File {
            name: text(name)
                .filter(|name| !name.is_empty())
                .unwrap_or(UNNAMED.into()),
            text: text(contents).unwrap_or_default().into(),
        };
        let [headers, names] =
            [headers, names].map(|list| entries(list as _, count as c_int).unwrap_or_default());
        let headers = names
            .iter()
            .zip(headers)
            .map(|(&name, &contents)| file(name, contents))
            .collect();
        let program = Program {
            main: file(name as _, source as _),
            headers,
        };
        programs().insert(*(out as *const usize), (library, Arc::new(program)));
        code
    }
}

unsafe fn compile(choose: ChooseLibrary, arguments: [usize; 6]) -> Code {
    let [handle, count, options, ..] = arguments;
    let known = programs().get(&handle).cloned();
    // SAFETY: the caller passes that many C strings.
    let Some(((library, program), given)) =
        known.zip(unsafe { entries(options as _, count as c_int) })
    else {
        // SAFETY: the arguments are the caller's.
        return unsafe { pass(choose, "nvrtcCompileProgram", &arguments) };
    };
    // SAFETY: as above.
    let options = given
        .iter()
        .filter_map(|&option| unsafe { text(option) })
        .collect();
    let compilation = Compilation {
        program,
        options,
        given,
        library,
        handle,
        outcome: OnceCell::new(),
    };
    HAS_COMPILED.store(true, Ordering::Relaxed);
    if let Some(observer) = observer() {
        // A panic of ours has been reported by the hook.
        let _ = catch_unwind(AssertUnwindSafe(|| observer(&compilation)));
    }
    cubins::forget(handle);
    if !(compilation.is_for_cubin() && cubins::are_kept()) {
        return compilation.make(None).0;
    }
    // A later run may read this from a cache, so it gets lines even with debugging off.
    let (code, _) = compilation.make(compilation.lacking_option());
    code.then(|| compilation.keep())
}

/// Passes on a call that gives a cubin or its size, and then has `add` add to that.
unsafe fn give(
    choose: ChooseLibrary,
    function: &str,
    arguments @ [handle, out, ..]: [usize; 6],
    add: unsafe fn(usize, usize),
) -> Code {
    let known = programs().get(&handle).map(|(library, _)| *library);
    // SAFETY: the arguments are the caller's.
    unsafe { pass(|| known.or_else(choose), function, &arguments).then(|| add(handle, out)) }
}

unsafe fn destroy(choose: ChooseLibrary, arguments: [usize; 6]) -> Code {
    // SAFETY: the caller passes null, or the address of a handle.
    let handle = unsafe { (arguments[0] as *const usize).as_ref() };
    handle.into_iter().copied().for_each(cubins::forget);
    let known = handle.and_then(|handle| programs().remove(handle));
    let choose = move || known.map(|(library, _)| library).or_else(choose);
    // SAFETY: the arguments are the caller's.
    unsafe { pass(choose, "nvrtcDestroyProgram", &arguments) }
}

unsafe fn pass(
    choose: impl FnOnce() -> Option<&'static Library>,
    function: &str,
    arguments: &[usize],
) -> Code {
    match catch_unwind(AssertUnwindSafe(choose)) {
        // SAFETY: the arguments are the caller's.
        Ok(Some(library)) => unsafe { library.ask(function, arguments) },
        _ => Code::INTERNAL_ERROR,
    }
}

/// The wrapped functions, with the library chosen by `$choose`.
macro_rules! wrapped {
    ($choose:ident) => {
        [
            ("nvrtcCreateProgram", entry_point!(|it| create($choose, it))),
            (
                "nvrtcCompileProgram",
                entry_point!(|it| compile($choose, it)),
            ),
            (
                "nvrtcDestroyProgram",
                entry_point!(|it| destroy($choose, it)),
            ),
            (
                "nvrtcGetCUBINSize",
                entry_point!(|it| give($choose, "nvrtcGetCUBINSize", it, cubins::add_size)),
            ),
            (
                "nvrtcGetCUBIN",
                entry_point!(|it| give($choose, "nvrtcGetCUBIN", it, cubins::add_trailer)),
            ),
        ]
    };
}

/// Every function of NVRTC 11.2 to 13.5.
fn aliased() -> Vec<(&'static str, usize)> {
    macro_rules! passed {
        ($($name:ident)*) => {
            [$((stringify!($name), entry_point!(|it| pass(found, stringify!($name), &it)))),*]
        };
    }
    let passed = passed! {
        nvrtcAddNameExpression nvrtcGetBundledHeadersInfo
        nvrtcGetLTOIR nvrtcGetLTOIRSize nvrtcGetLoweredName nvrtcGetNVVM nvrtcGetNVVMSize
        nvrtcGetNumSupportedArchs nvrtcGetOptiXIR nvrtcGetOptiXIRSize nvrtcGetPCHCreateStatus
        nvrtcGetPCHHeapSize nvrtcGetPCHHeapSizeRequired nvrtcGetPTX nvrtcGetPTXSize
        nvrtcGetProgramLog nvrtcGetProgramLogSize nvrtcGetSupportedArchs nvrtcGetTileIR
        nvrtcGetTileIRSize nvrtcInstallBundledHeaders nvrtcRemoveBundledHeaders
        nvrtcSetFlowCallback nvrtcSetPCHHeapSize nvrtcVersion
    };
    let error_string = entry_point!(|arguments| -> usize {
        let name = found().and_then(|library| library.call("nvrtcGetErrorString", &arguments));
        name.unwrap_or(c"NVRTC could not be loaded".as_ptr() as usize)
    });
    [
        &wrapped!(found)[..],
        &passed,
        &[("nvrtcGetErrorString", error_string)],
    ]
    .concat()
}

/// The functions that the command's file exports.
pub mod exported {
    use super::*;

    static SUCCESSOR: OnceLock<Vec<(&'static str, usize)>> = OnceLock::new();

    fn own() -> [(&'static str, usize); 5] {
        wrapped!(callers)
    }

    /// This copy's function for `symbol`.
    pub fn address(symbol: &str) -> Option<usize> {
        own()
            .into_iter()
            .find(|(name, _)| *name == symbol)
            .map(|(_, address)| address)
    }

    /// Has a program that opens NVRTC by its path find this copy's functions too.
    ///
    /// # Safety
    /// None of the file's functions has been called yet.
    pub(crate) unsafe fn get_before(file: &Object) -> io::Result<()> {
        // An older copy would ask the loader for the real functions, and get these.
        let Some(theirs) = functions_of(file).filter(|_| SUCCESSOR.get().is_none()) else {
            return Ok(());
        };
        let pair = |(name, ours)| Some((theirs.get(name)?.address, ours));
        // SAFETY: by the caller's promise, and each of ours takes the arguments of the function of its name.
        unsafe { rebind::apply(file, own().into_iter().filter_map(pair).collect()) }
    }

    /// Passes every call to another copy of this library from now on.
    ///
    /// # Safety
    /// `resolve` gives what [`address`] gives in that copy.
    pub unsafe fn hand_over(resolve: impl Fn(&str) -> Option<usize>) {
        SUCCESSOR.get_or_init(|| {
            own()
                .into_iter()
                .filter_map(|(name, _)| Some((name, resolve(name)?)))
                .collect()
        });
    }

    /// Calls the function `symbol`.
    ///
    /// # Safety
    /// The arguments are as `nvrtc.h` demands.
    pub unsafe fn call(symbol: &str, arguments: [usize; 6]) -> Code {
        let successor = SUCCESSOR
            .get()
            .into_iter()
            .flatten()
            .find(|(name, _)| *name == symbol);
        let target = successor
            .map(|&(_, address)| address)
            .or_else(|| address(symbol));
        target.map_or(Code::INTERNAL_ERROR, |target| {
            // SAFETY: by the caller's promise.
            Code(unsafe { call_at(target, &arguments) } as u32)
        })
    }
}
