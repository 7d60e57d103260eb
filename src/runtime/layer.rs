//! Sets the driver layer up: puts it in the program's way, picks its backend and its observers.

use std::sync::{Arc, LazyLock, OnceLock};

use ocannl_debug_core::callgrind;
use ocannl_debug_core::config::{Backend, Key, Settings};
use ocannl_debug_core::logging::{self, Channel, calls};
use ocannl_debug_layer::call_log::{ChannelLines, Recorder};
use ocannl_debug_layer::driver::{self, Attention, CallObserver, Chooser, entry};
use ocannl_debug_layer::execution;
use ocannl_debug_layer::failures::{Failures, Suspects, UnknownSuspects};
use ocannl_debug_layer::work::WorkTracker;
use ocannl_debug_sys::abi::{Driver, Function, Status};
use ocannl_debug_sys::cuda::{self, Library, LoadError};
use ocannl_debug_sys::host::alias::Alias;
use ocannl_debug_sys::host::objects::{self, address_of};
#[cfg(feature = "cli")]
use ocannl_debug_sys::libraries;
use ocannl_debug_sys::libraries::DRIVER;
use ocannl_debug_tools::callgrind::ProfiledKernels;
use ocannl_debug_tools::{build_output, check, debugger};
use ocannl_debug_trace::Journal;

use super::{Error, compiler, cpu_backend, preload, recording, replays, routines};

ocannl_debug_core::log_gate!("OCANNL_LOG_LEVEL_RUNTIME", 1);

/// The real driver, or why there is none. Unset when `cpu` was asked for.
static REAL_DRIVER: OnceLock<Result<Library, LoadError>> = OnceLock::new();
static CHOSEN: OnceLock<Backend> = OnceLock::new();

/// The backend that answers, once the program has made a driver call.
pub fn backend() -> Option<Backend> {
    CHOSEN.get().copied()
}

/// Loads the real driver, unless `backend=cpu`. That there is none is an error only when a setting
/// asked for it.
pub fn load_real_driver(settings: &Settings) -> Result<Option<&'static Library>, Error> {
    if settings.backend == Backend::Cpu {
        return Ok(None);
    }
    let loaded = REAL_DRIVER.get_or_init(|| preload::real_driver(settings));
    ocannl_debug_core::vlog!(
        2,
        "the real driver: {:?}",
        loaded
            .as_ref()
            .map(Library::path)
            .map_err(ToString::to_string)
    );
    let (key, reason) = match loaded {
        Ok(library) => return Ok(Some(library)),
        Err(reason) if settings.cuda_driver_path.is_some() => (Key::cuda_driver_path, reason),
        Err(reason) if settings.backend == Backend::Cuda => (Key::backend, reason),
        Err(_) => return Ok(None),
    };
    Err(Error::NoDriver {
        asked_by: describe(settings, key),
        reason: reason.to_string(),
    })
}

/// A setting with its value and its origin, to start a sentence with.
pub(super) fn describe(settings: &Settings, key: Key) -> String {
    format!(
        "`{key}` is `{}` ({})",
        settings.get(key),
        settings.origin(key)
    )
}

/// Each library that we sit beneath, with the file of the real one if there is any.
#[cfg(feature = "cli")]
pub fn real_libraries(settings: &Settings) -> Result<[RealLibrary; libraries::ALL.len()], Error> {
    let driver = load_real_driver(settings)?.map(|library| library.path().to_owned());
    let nvrtc = compiler::find(settings)?.map(|found| found.path);
    Ok([(&DRIVER, driver), (&libraries::NVRTC, nvrtc)])
}

#[cfg(feature = "cli")]
type RealLibrary = (&'static libraries::Interposed, Option<std::path::PathBuf>);

/// Makes cudarc's calls reach our entry points.
pub(super) fn get_beneath_cudarc(settings: &Settings) -> Result<(), Error> {
    #[cfg(not(feature = "driver"))]
    super::without_executor::refuse_what_needs_it(settings)?;
    // Whoever has the driver open already goes around us.
    let too_late = objects::any_named(DRIVER.link_name) && REAL_DRIVER.get().is_none();
    let real = load_real_driver(settings)?;
    let nvrtc = compiler::find(settings)?;
    let is_under_run = preload::take_over();
    if !preload::stands_aside() {
        compiler::get_beneath(nvrtc)?;
    }
    if is_under_run {
        ocannl_debug_core::vlog!(2, "found the preloaded copy of this library");
        return Ok(());
    }
    let symbols: Vec<_> = Function::ALL
        .iter()
        .map(|&f| (f.symbol(), entry::address(f)))
        .collect();
    let needed: Vec<_> = real
        .iter()
        .map(|library| library.path().as_os_str())
        .collect();
    let alias = Alias {
        soname: DRIVER.link_name,
        needed: &needed,
        symbols: &symbols,
        ..Alias::default()
    };
    alias.load().map_err(Error::Interception)?;
    #[cfg(feature = "driver")]
    super::libraries::get_beneath_cudarc(settings)?;

    let opened =
        objects::loaded(DRIVER.link_name).and_then(|library| address_of(&library, "cuInit"));
    ocannl_debug_core::vlog!(2, "{} now has cuInit at {opened:x?}", DRIVER.link_name);
    let unseen = if too_late || opened != Some(entry::address(Function::cuInit)) {
        Some("the program links the CUDA driver, or used it before `init()`")
    } else if objects::any_named("libcudart.so") {
        Some("the program uses the CUDA runtime (cudart)")
    } else {
        None
    };
    if let Some(why) = unseen.filter(|_| is_debugging(settings) || settings.backend == Backend::Cpu)
    {
        logging::warn(format_args!(
            "{why}, so those calls go around ocannl-debug. To catch them all, start it with \
             `ocannl-debug run -- PROGRAM`"
        ));
    }
    Ok(())
}

pub(super) fn is_debugging(settings: &Settings) -> bool {
    calls::any_wanted()
        || !settings.kernel_tables().is_empty()
        || !settings.checks.is_empty()
        || settings.output_debug_files_in_build_directory
        || recording::wants_files(settings)
        || settings.launch_blocking
        || routines::are_wanted(settings)
        || replays::are_wanted(settings)
        || settings.cuda_printf_fifo_size.is_some()
}

/// Sets the observers, and how much is decoded for them.
pub(super) fn attend(settings: &Arc<Settings>) {
    static FAILURES: LazyLock<Arc<Failures>> = LazyLock::new(Arc::default);
    static SUSPECTS: OnceLock<Arc<Suspects>> = OnceLock::new();
    static RECORDER: OnceLock<Arc<Recorder>> = OnceLock::new();

    ocannl_debug_layer::settings::set(settings.clone());
    let stops = debugger::Stops::new(settings);
    let profiles_kernels =
        callgrind::is_on_valgrind() && settings.anywhere(|it| it.profile_kernels.is_some());
    let chatter = calls::route(Channel::ALL, true);
    let attention = if chatter.shown || chatter.recorded {
        Attention::Chatter
    } else if is_debugging(settings) || stops.follows_launches() || profiles_kernels {
        Attention::Calls
    } else if settings.watch_config {
        // An edit may turn the log on at any moment.
        Attention::Lifetimes
    } else {
        Attention::Modules
    };
    // Outermost first, so that a failure is explained after its line.
    let mut observers: Vec<Arc<dyn CallObserver>> = vec![Arc::new(stops), FAILURES.clone()];
    // The copy that answers the program's calls does the checking.
    if !preload::stands_aside() {
        let on_cpu = || backend() == Some(Backend::Cpu);
        observers.extend(replays::attend(settings));
        let directory = check::are_wanted(settings).then(|| recording::directory(settings));
        observers.extend_from_slice(check::start(settings, directory.flatten(), on_cpu));
    }
    if attention >= Attention::Calls {
        let suspects = SUSPECTS.get_or_init(|| {
            let suspects = Arc::new(Suspects::new(
                settings.anywhere(|it| it.launch_blocking),
                replays::shadow_command,
            ));
            execution::add_observer(suspects.clone());
            suspects
        });
        observers.push(suspects.clone());
        observers.push(Arc::new(ChannelLines));
    } else {
        observers.push(Arc::new(UnknownSuspects(replays::shadow_command)));
    }
    if !preload::stands_aside() {
        observers.extend(routines::attend(settings));
        build_output::start_if_wanted(settings);
    }
    if build_output::are_on() {
        observers.insert(0, Arc::new(build_output::Modules));
    }
    if attention >= Attention::Calls {
        observers.insert(0, Arc::new(WorkTracker));
    }
    if let Some(journal) = Journal::current() {
        let name = || backend().unwrap_or(Backend::Auto).to_string();
        observers.push(
            RECORDER
                .get_or_init(|| Recorder::new(journal, name, settings.device_times).into())
                .clone(),
        );
    }
    if profiles_kernels {
        observers.push(Arc::new(ProfiledKernels));
    }
    driver::attend(attention, observers);
    driver::connect_with(Chooser {
        for_now,
        choose: connect,
    });
}

/// The real driver, while `auto` cannot choose yet.
///
/// Only `cuInit` tells whether there is a device. But a program that has not called it yet may still
/// mean to fork, or to set `CUDA_VISIBLE_DEVICES`.
pub(super) fn for_now(function: Function) -> Option<&'static Driver> {
    static REAL: OnceLock<Driver> = OnceLock::new();
    let library = REAL_DRIVER.get()?.as_ref().ok()?;
    let is_decisive = matches!(function, Function::cuInit | Function::cuGetExportTable);
    if is_decisive || super::settings().backend != Backend::Auto {
        return None;
    }
    let driver = REAL.get_or_init(|| library.driver());
    (driver.devices() == Err(Status::NOT_INITIALIZED)).then_some(driver)
}

/// Picks the backend, at the first call that needs one.
pub(super) fn connect(first_call: Function) -> Driver {
    ocannl_debug_core::log_scope!(4, "connect", [first_call]);
    debugger::publish(|key, value| Ok(super::set(key, value)?));
    callgrind::first_driver_call();
    let settings = super::settings();
    let why_not_cuda = match REAL_DRIVER.get() {
        Some(Ok(library)) => {
            let driver = library.driver();
            // Whoever has the real driver's private tables cannot be moved to another.
            let trust = settings.backend == Backend::Cuda
                || (first_call == Function::cuGetExportTable && cuda::device_is_likely());
            if trust || !cuda::lacks_devices(&driver) {
                CHOSEN.get_or_init(|| Backend::Cuda);
                return driver;
            }
            Some("the CUDA driver has no device")
        }
        Some(Err(_)) => Some("there is no CUDA driver"),
        None => None,
    };
    CHOSEN.get_or_init(|| Backend::Cpu);
    cpu_backend::connect(&settings, why_not_cuda)
}
