//! The runtime under `ocannl-debug run`, where the command's own file is loaded into the program.
//!
//! That copy sleeps until the first driver call, so a process that never uses CUDA never notices
//! it. A program that calls `init()` has a second copy, which takes over from it.

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::os::unix::Library as Loaded;
use ocannl_debug_core::config::{Settings, Sources};
use ocannl_debug_core::logging;
use ocannl_debug_layer::driver::Chooser;
use ocannl_debug_layer::{cubins, driver, exports, nvrtc, nvtx};
#[cfg(feature = "driver")]
use ocannl_debug_libs::math;
use ocannl_debug_sys::abi::{Driver, Function, Status};
use ocannl_debug_sys::cuda::{Library, LoadError};
use ocannl_debug_sys::host::objects::{self, address_of};
use ocannl_debug_sys::libraries::DRIVER;

use super::{Error, compiler, layer};

/// The symbol through which a program's own copy takes over. Its version covers [`Resolve`].
const HAND_OVER: &str = "ocannl_debug_hand_over_v1";

/// Gives the successor's entry point for a symbol, or 0. Going by name lets the two copies be of
/// different versions.
pub type Resolve = unsafe extern "C" fn(symbol: *const c_char) -> usize;

static STANDS_ASIDE: AtomicBool = AtomicBool::new(false);

/// The driver at `cuda_driver_path`, or else the one that the program would have found by name.
pub fn real_driver(settings: &Settings) -> Result<Library, LoadError> {
    let library = match &settings.cuda_driver_path {
        Some(path) => Library::open(Some(path)),
        None => system_driver(),
    }?;
    // Each call would come back to us, without end.
    if library.exports(HAND_OVER) {
        let path = library.path().display();
        return Err(LoadError(format!("{path} is ocannl-debug's own library")));
    }
    Ok(library)
}

fn system_driver() -> Result<Library, LoadError> {
    let Some(found_by_run) = DRIVER.found_by_run() else {
        return Library::open(None);
    };
    // `run` cannot know the program's RUNPATH, or what a script between the two has set.
    let files = objects::search_path()
        .into_iter()
        .map(|it| it.join(DRIVER.sonames[0]));
    let own = files.filter_map(|file| Library::open(Some(&file)).ok());
    match own.into_iter().find(|library| !library.exports(HAND_OVER)) {
        Some(library) => Ok(library),
        None if found_by_run.as_os_str().is_empty() => {
            Err(LoadError("`ocannl-debug run` did not load one".into()))
        }
        None => Library::open(Some(&found_by_run)),
    }
}

/// Arms the preloaded copy. It does nothing else, as it runs in every process under `run`.
pub fn arm() {
    let for_now = |function| start().ok().and_then(|()| layer::for_now(function));
    driver::connect_with(Chooser {
        for_now,
        choose: wake,
    });
    // The first driver call reports bad settings.
    nvrtc::observe_with(
        || start().is_ok() && compiler::is_wanted(),
        compiler::observe,
    );
    nvtx::listen_if(|| start().is_ok() && compiler::is_wanted());
    cubins::keep_if(|| start().is_ok() && compiler::keeps_ptx(&super::settings()));
}

/// Those of the process. Rust learns of its arguments in a constructor, which may be yet to run.
pub(super) fn sources() -> Sources {
    let mut sources = Sources::from_process();
    if sources.args.is_empty() {
        let line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
        let words = line
            .strip_suffix(&[0])
            .unwrap_or(&line)
            .split(|byte| *byte == 0);
        sources.args = words.map(|word| OsStr::from_bytes(word).into()).collect();
    }
    sources
}

fn start() -> Result<(), Error> {
    super::start(sources(), |settings| {
        layer::load_real_driver(settings).map(drop)
    })
}

fn wake(first_call: Function) -> Driver {
    match start() {
        Ok(()) => layer::connect(first_call),
        Err(error) => {
            // Carrying on with other settings than were asked for would mislead.
            logging::report(logging::Level::ERROR, error);
            Driver::failing::<{ Status::NOT_INITIALIZED.0 }>()
        }
    }
}

/// The preloaded copy's side of the change of hands. False if it has served the program already.
///
/// # Safety
/// `resolve` gives the address of a function with its symbol's signature, or 0.
pub unsafe fn hand_over(resolve: Resolve) -> bool {
    let find = |symbol: &str| {
        let symbol = CString::new(symbol).ok()?;
        // SAFETY: the name is NUL-terminated.
        Some(unsafe { resolve(symbol.as_ptr()) }).filter(|&address| address != 0)
    };
    // A compilation wakes this copy too, and then it has the run's directories.
    // SAFETY: by the caller's promise.
    let is_handed_over = super::runtime().is_none() && unsafe { exports::hand_over(find) };
    #[cfg(feature = "driver")]
    if let Some(address) = find(math::HAND_OVER).filter(|_| is_handed_over) {
        // SAFETY: a symbol of that name and version has this signature.
        math::hand_over(unsafe { std::mem::transmute::<usize, math::Serve>(address) });
    }
    is_handed_over
}

/// The program's side of it. False if there is no preloaded copy.
pub(super) fn take_over() -> bool {
    unsafe extern "C" fn resolve(symbol: *const c_char) -> usize {
        // SAFETY: `hand_over` passes a NUL-terminated name.
        let symbol = unsafe { std::ffi::CStr::from_ptr(symbol) }.to_str();
        #[cfg(feature = "driver")]
        if symbol == Ok(math::HAND_OVER) {
            return math::serve as math::Serve as usize;
        }
        symbol.ok().and_then(exports::address).unwrap_or(0)
    }
    let Some(address) = address_of(&Loaded::this(), HAND_OVER) else {
        return false;
    };
    // SAFETY: a symbol of that name and version has this signature.
    let taken = unsafe {
        std::mem::transmute::<usize, unsafe extern "C" fn(Resolve) -> bool>(address)(resolve)
    };
    if !taken {
        STANDS_ASIDE.store(true, Ordering::Relaxed);
        logging::warn(
            "`init()` came after the program's first driver call or compilation. Those are logged \
             all the same, but the program's own scopes and messages reach only the console",
        );
    }
    true
}

/// Whether the preloaded copy stays in charge of the driver and the run directory.
pub(super) fn stands_aside() -> bool {
    STANDS_ASIDE.load(Ordering::Relaxed)
}

/// Says once that NVRTC is missing.
pub fn explain_missing_nvrtc() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| warn_unstarted(compiler::NO_NVRTC));
}

/// For while the loader is at work, when nothing may be started.
pub(super) fn warn_unstarted(text: impl std::fmt::Display) {
    let line = format!("ocannl-debug: warning: {text}\n");
    _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}
