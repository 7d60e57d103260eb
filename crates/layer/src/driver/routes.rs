//! Which calls go straight to the backend, and who hears of the others.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use arc_swap::{ArcSwap, Guard};
use ocannl_debug_core::guest::Process;
use ocannl_debug_sys::abi::{Driver, Function};
use parking_lot::{Mutex, MutexGuard};

use super::CallObserver;

ocannl_debug_core::log_gate!("OCANNL_LOG_LEVEL_DRIVER", 1);

/// How many calls are decoded. Each degree includes the ones before it, and failed calls always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    /// Only those that load code or look it up, which are slow anyway and cannot be asked about
    /// later.
    #[default]
    Modules,
    /// Also those that make or destroy something, so that the model is whole.
    Lifetimes,
    /// All but chatter.
    Calls,
    /// Every call.
    Chatter,
}

/// For each function, the backend's address when calls go straight there, and else 0.
static DIRECT: [AtomicUsize; Function::COUNT] = [const { AtomicUsize::new(0) }; Function::COUNT];
static OBSERVERS: LazyLock<ArcSwap<Vec<Arc<dyn CallObserver>>>> = LazyLock::new(ArcSwap::default);
static CHOOSER: OnceLock<Chooser> = OnceLock::new();
static DRIVER: OnceLock<Driver> = OnceLock::new();
static ATTENTION: Mutex<Attention> = Mutex::new(Attention::Modules);
static MISSED_LIFETIMES: AtomicBool = AtomicBool::new(false);
static HANDED_OVER: AtomicBool = AtomicBool::new(false);

#[inline(always)]
pub(super) fn direct(function: Function) -> Option<usize> {
    Some(DIRECT[function as usize].load(Ordering::Acquire)).filter(|&target| target != 0)
}

/// How to get the backend.
pub struct Chooser {
    /// What answers this call, if it comes too early to choose.
    pub for_now: fn(Function) -> Option<&'static Driver>,
    /// Chooses for good, at this call.
    pub choose: fn(Function) -> Driver,
}

/// Says how to get the backend, once the program makes a call.
pub fn connect_with(chooser: Chooser) {
    CHOOSER.get_or_init(|| chooser);
}

/// The backend, once the program has made a call.
pub fn connected() -> Option<&'static Driver> {
    DRIVER.get()
}

pub(super) fn connect(function: Function) -> Option<&'static Driver> {
    connected().or_else(|| {
        let chooser = CHOOSER.get()?;
        if let Some(driver) = (chooser.for_now)(function) {
            return Some(driver);
        }
        let driver = DRIVER.get_or_init(|| (chooser.choose)(function));
        reroute(attention());
        Some(driver)
    })
}

/// Sets who observes, outermost first, and how much is decoded for them.
pub fn attend(wanted: Attention, observers: Vec<Arc<dyn CallObserver>>) {
    ocannl_debug_core::vlog!(2, "{} observers want {wanted:?}", observers.len());
    OBSERVERS.store(Arc::new(observers));
    let mut attention = attention();
    // A model that has missed a free would give wrong names from then on.
    *attention = wanted.max((*attention).min(Attention::Lifetimes));
    reroute(attention);
}

/// Starts to follow lifetimes, if nothing does yet.
pub fn follow_lifetimes() {
    let mut attention = attention();
    if *attention < Attention::Lifetimes {
        ocannl_debug_core::vlog!(2, "following lifetimes from here on");
        *attention = Attention::Lifetimes;
        reroute(attention);
    }
}

/// Passes every call to another copy of this library from now on, unless one was served already.
pub fn hand_over(successor: Driver) -> bool {
    let mut handed_over = false;
    DRIVER.get_or_init(|| {
        handed_over = true;
        HANDED_OVER.store(true, Ordering::Release);
        successor
    });
    reroute(attention());
    handed_over
}

pub(super) fn is_handed_over() -> bool {
    HANDED_OVER.load(Ordering::Acquire)
}

pub(super) fn observers() -> Guard<Arc<Vec<Arc<dyn CallObserver>>>> {
    OBSERVERS.load()
}

/// The process in which `cuInit` first succeeded.
pub(super) static INITIALIZED_IN: OnceLock<Process> = OnceLock::new();
pub(super) static GAVE_PRIVATE_TABLE: AtomicBool = AtomicBool::new(false);

/// Whether `cuInit` first succeeded in this process, and not in one that forked it.
pub fn was_initialized_here() -> bool {
    INITIALIZED_IN.get().is_some_and(|it| it.is_current())
}

/// Whether some library has got one of the driver's private tables, through which it can work unseen.
pub fn gave_private_table() -> bool {
    GAVE_PRIVATE_TABLE.load(Ordering::Relaxed)
}

/// Whether the program may hold objects that we did not see being made.
pub(super) fn missed_lifetimes() -> bool {
    MISSED_LIFETIMES.load(Ordering::Relaxed)
}

/// Whether allocations and frees reach the model.
pub fn follows_lifetimes() -> bool {
    *attention() >= Attention::Lifetimes
}

/// Whether anyone listens to ordinary calls.
pub(crate) fn is_debugging() -> bool {
    *attention() >= Attention::Calls
}

fn attention() -> MutexGuard<'static, Attention> {
    ATTENTION.lock()
}

fn reroute(attention: MutexGuard<'_, Attention>) {
    let Some(driver) = connected() else { return };
    MISSED_LIFETIMES.fetch_or(*attention < Attention::Lifetimes, Ordering::Relaxed);
    for &function in Function::ALL {
        let decoded = !is_handed_over() && needs(function) <= *attention;
        let target = if decoded { 0 } else { driver.target(function) };
        DIRECT[function as usize].store(target, Ordering::Release);
    }
}

/// The least attention at which `function` is decoded.
fn needs(function: Function) -> Attention {
    let name = function.name();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_loading = name.starts_with("cuModule") || name.starts_with("cuLibrary");
    match name {
        "cuInit"
        | "cuGetExportTable"
        | "cuGetProcAddress"
        | "cuKernelGetFunction"
        | "cuLibraryGetModule"
        | "cuLinkAddData" => Attention::Modules,
        // A successful query tells the host that work is done, as a wait does.
        "cuEventQuery" | "cuStreamQuery" => Attention::Calls,
        // These spread a capture from stream to stream.
        "cuEventRecord" | "cuEventRecordWithFlags" | "cuStreamWaitEvent" => Attention::Lifetimes,
        _ if function.is_chatter() => Attention::Chatter,
        _ if is_loading => Attention::Modules,
        _ if has(&[
            "Alloc",
            "Free",
            "Create",
            "Destroy",
            "PrimaryCtx",
            "egister",
            "MemMap",
            "MemUnmap",
            "MemHandle",
            "Capture",
            "Instantiate",
            "Clone",
        ]) =>
        {
            Attention::Lifetimes
        }
        _ => Attention::Calls,
    }
}
