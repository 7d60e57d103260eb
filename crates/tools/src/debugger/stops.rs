//! The three kinds of stop: before a launch, at a failed call, and at a finding.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use ocannl_debug_core::config::{LaunchStop, LaunchStops, Settings, StopOn};
use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model::Kernel;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, current_stack, model};
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::{Cause, launch_counts};
use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::{Function, Status};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{Launch, Op};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashSet;

use super::{link, tracer};
use crate::check::words::Who;

/// Where inside a kernel a finding was made.
#[derive(Clone, Debug)]
pub struct KernelPlace {
    /// The instruction.
    pub location: ptx::Location,
    /// The text of its line.
    pub source: Option<String>,
    /// The thread that ran it.
    pub who: Who,
}

/// A launch, as the commands show it.
#[derive(Clone)]
pub(super) struct Launched {
    pub launch: Launch,
    pub kernel: Arc<Kernel>,
    /// Counts the launches of this kernel, from 1. One that only goes into a graph has none.
    pub number: Option<u64>,
    pub stack: &'static Stack,
}

/// Why a thread is stopped.
#[derive(Clone)]
pub(super) struct Stop {
    pub reason: String,
    pub place: Option<KernelPlace>,
}

#[derive(Default)]
struct State {
    /// The entries of `stop_before` that have come true.
    reached: BTreeSet<String>,
    /// The stacks and statuses of the failures that have stopped.
    failures: FxHashSet<(usize, Status)>,
    /// Whether a sticky error has had its stop.
    has_seen_sticky: bool,
    latest: Option<Launched>,
}

thread_local! {
    // The debugger calls us on the thread that it has selected.
    static STOP: RefCell<Option<Stop>> = const { RefCell::new(None) };
    static LAUNCHED: RefCell<Option<Launched>> = const { RefCell::new(None) };
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock()
}

/// This thread's stop, if it is in one.
pub(super) fn current_stop() -> Option<Stop> {
    STOP.try_with(|stop| stop.borrow().clone()).ok()?
}

/// This thread's latest launch, or else the program's.
pub(super) fn latest_launch() -> Option<Launched> {
    let own = LAUNCHED
        .try_with(|launched| launched.borrow().clone())
        .ok()
        .flatten();
    own.or_else(|| state().latest.clone())
}

/// Stops before launches and at failures. It stands outside the observers that explain a failure, so
/// that they have done so by the time of a stop.
pub struct Stops {
    follows_launches: bool,
}

impl Stops {
    /// For as long as `settings` are in force.
    pub fn new(settings: &Settings) -> Self {
        let follows_launches =
            settings.anywhere(|it| it.stop_before.is_some()) || tracer::is_attached();
        Self { follows_launches }
    }

    /// Whether it needs to hear of calls that succeed.
    pub fn follows_launches(&self) -> bool {
        self.follows_launches
    }
}

impl CallObserver for Stops {
    fn wants(&self, call: &Call<'_>) -> bool {
        self.follows_launches || matches!(call.op, Op::CloseContext { .. })
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        match (&call.op, call.launch()) {
            _ if !self.follows_launches => {}
            (Op::Launch(launch), Some(detail)) if call.captured_in.is_some() => {
                before_launch(launch, &detail.kernel, None, call.stack);
            }
            (Op::Launch(_) | Op::LaunchGraph { .. }, _) => {
                for each in Cause::of(call).launches() {
                    if let Some(launch) = each.described.launch() {
                        before_launch(launch, each.kernel, Some(each.number), call.stack);
                    }
                }
            }
            _ => {}
        }
        let status = proceed().status;
        if status.is_failure() {
            after_failure(call, status);
        } else if matches!(call.op, Op::CloseContext { last: true, .. }) {
            state().has_seen_sticky = false;
        }
    }
}

fn before_launch(
    launch: &Launch,
    kernel: &Arc<Kernel>,
    number: Option<u64>,
    stack: &'static Stack,
) {
    static WARNED: AtomicBool = AtomicBool::new(false);

    let mut state = state();
    let launched = Launched {
        launch: launch.clone(),
        kernel: Arc::clone(kernel),
        number,
        stack,
    };
    state.latest = Some(launched.clone());
    let settings = settings::of(Some(kernel));
    let due: Vec<_> = launch_stops(&settings)
        .filter(|entry| entry.covers(kernel.names(), number))
        .map(ToString::to_string)
        .collect();
    let is_due = !due.is_empty();
    state.reached.extend(due);
    drop(state);
    let _ = LAUNCHED.try_with(|latest| latest.replace(Some(launched)));

    if !is_due {
        return;
    }
    let which = which_launch(number);
    if tracer::is_attached() {
        let launch = launch.text(&*model()).to_string();
        stop(format!("before {which} of {launch}"), None, stack);
    } else if !WARNED.swap(true, Relaxed) {
        logging::warn(format_args!(
            "`stop_before` names {which} of `{}`, but no debugger is attached; start the \
             program with `ocannl-debug debug -- PROGRAM`",
            kernel.name
        ));
    }
}

/// `launch 3`, to go before "of" and a kernel.
pub(super) fn which_launch(number: Option<u64>) -> String {
    number.map_or("the capture".into(), |number| format!("launch {number}"))
}

fn after_failure(call: &Call<'_>, status: Status) {
    // Probing for a function or, as NVRTC does, for a private table is routine. So is freeing after
    // the driver has shut down.
    let is_routine = call.function.name() == Function::cuGetProcAddress.name()
        || call.function == Function::cuGetExportTable
        || status == Status::DEINITIALIZED;
    let (settings, mut state) = (settings::of(call.launch().map(|it| &*it.kernel)), state());
    if is_routine || !settings.stop_on.contains(&StopOn::Failures) {
        return;
    }
    // Every later call returns a sticky error again, and a loop repeats any other.
    let is_new = if status.is_sticky() {
        !std::mem::replace(&mut state.has_seen_sticky, true)
    } else {
        state.failures.insert((call.stack.index, status))
    };
    drop(state);
    if is_new && tracer::is_attached() {
        stop(
            format!("after {} returned {status}", call.name),
            None,
            call.stack,
        );
    }
}

/// Stops at a finding that has just been reported, if a debugger is attached.
///
/// Call it on the thread of the program's driver call, with no lock held.
pub fn stop_at_finding(settings: &Settings, headline: &str, place: Option<KernelPlace>) {
    if settings.stop_on.contains(&StopOn::Findings) && tracer::is_attached() {
        stop(format!("at {headline}"), place, current_stack());
    }
}

fn launch_stops(settings: &Settings) -> impl Iterator<Item = &LaunchStop> {
    settings.stop_before.iter().flat_map(LaunchStops::iter)
}

fn stop(reason: String, place: Option<KernelPlace>, stack: &Stack) {
    let reason = format!("stopped {reason}\n  = called at {}", site(stack));
    logging::report(Level::INFO, format_args!("ocannl-debug: {reason}"));
    let _ = STOP.try_with(|stop| stop.replace(Some(Stop { reason, place })));
    let line = stack
        .site()
        .filter(|frame| frame.line.is_some())
        .map(|frame| format!("{frame:#}"));
    link::with_site(&line.unwrap_or_default(), tracer::trap);
    let _ = STOP.try_with(RefCell::take);
}

/// Warns of each entry of `stop_before` that never came true. Call it at exit.
pub fn warn_of_missed_stops() {
    let all = settings::of(None);
    let entries = |settings: Arc<Settings>| {
        launch_stops(&settings)
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    let mut missed: BTreeSet<_> = all
        .by_table()
        .chain([all.clone()])
        .flat_map(entries)
        .collect();
    missed.retain(|entry| !state().reached.contains(entry));
    let counts = launch_counts().into_iter().take(10);
    let counts: Vec<_> = counts
        .map(|it| format!("{}:{}", it.name, it.launches))
        .collect();
    let seen = match counts.as_slice() {
        [] => "no kernel was launched".to_owned(),
        _ => format!("launches got as far as {}", counts.join(", ")),
    };
    for entry in missed {
        logging::warn(format_args!(
            "the `stop_before` entry `{entry}` was never reached; {seen}"
        ));
    }
}
