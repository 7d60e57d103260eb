//! The C entry points.
//!
//! After `init()`, a library with NVRTC's name has all of its functions, which lead to the one that
//! was found. Under `run` only the wrapped ones are [exported](super::exported), to every object in the process,
//! so there each call has to go to whichever NVRTC its caller uses for the rest.

use std::collections::BTreeMap;
use std::ffi::{CString, c_int};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::logging;
use ocannl_debug_sys::host::Stack;
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::host::objects::{self, Object, address_of};
use ocannl_debug_sys::libraries::NVRTC;
use parking_lot::{Mutex, MutexGuard};

use super::calling::{Code, entries, entry_point, text};
use super::compilation::Compilation;
use super::library::{Library, MARKER};
use crate::cubins;
use crate::source::{self, File, Program, UNNAMED};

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
        let code = library.functions.call("nvrtcCreateProgram", &arguments);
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
    // SAFETY: so it does, and the program is one that NVRTC has made and not destroyed.
    let compilation = unsafe { Compilation::new(library, handle, program, given) };
    HAS_COMPILED.store(true, Ordering::Relaxed);
    if let Some(observer) = observer() {
        // A panic of ours has been reported by the hook.
        let _ = catch_unwind(AssertUnwindSafe(|| observer(&compilation)));
    }
    compilation.finish()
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
        Ok(Some(library)) => unsafe { library.functions.call(function, arguments) },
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
        let name = found().and_then(|library| {
            library
                .functions
                .call_raw("nvrtcGetErrorString", &arguments)
        });
        name.unwrap_or(c"NVRTC could not be loaded".as_ptr() as usize)
    });
    [
        &wrapped!(found)[..],
        &passed,
        &[("nvrtcGetErrorString", error_string)],
    ]
    .concat()
}

/// The wrapped functions, each of which leads to its caller's own NVRTC.
pub(super) fn for_callers() -> [(&'static str, usize); 5] {
    wrapped!(callers)
}
