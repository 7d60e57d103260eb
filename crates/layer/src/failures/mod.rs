//! Says why a call failed, where its status code alone does not: at any level, and once for each
//! place in the program.

pub mod advice;
mod launch;
mod memory;
mod module;
mod suspects;

pub use suspects::{Suspects, UnknownSuspects};

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_sys::abi::{Function, Status};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::Op;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::call_site::site;
use crate::driver::{Call, CallObserver, Detail, Proceed};

thread_local! {
    /// It has no destructor, as the program's own destructors may still make calls that fail.
    static REASON: ManuallyDrop<Cell<Option<String>>> = const { ManuallyDrop::new(Cell::new(None)) };
    static IS_EXPLAINED: Cell<bool> = const { Cell::new(false) };
}

/// Notes that the user has been told already why the current call is about to fail.
pub fn backend_has_explained() {
    IS_EXPLAINED.set(true);
}

/// Takes the backend's own account of why the current call is about to fail.
pub fn backend_says(reason: String) {
    REASON.with(|slot| slot.set(Some(reason)));
}

/// How many failures are explained.
const EXPLAINED: usize = 100;

/// Explains failed module loads, launches and allocations.
#[derive(Default)]
pub struct Failures {
    explained: Mutex<FxHashSet<(usize, Status, String)>>,
}

/// What went wrong, and notes on why and on what to do.
struct Explanation {
    headline: String,
    notes: Vec<String>,
}

impl CallObserver for Failures {
    fn wants(&self, _: &Call<'_>) -> bool {
        false
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let status = proceed().status;
        if !status.is_failure() || IS_EXPLAINED.take() {
            return;
        }
        let reason = REASON.with(|slot| slot.take());
        let is_new = |headline: &str| {
            let mut explained = self.explained.lock();
            explained.len() < EXPLAINED
                && explained.insert((call.stack.index, status, headline.into()))
        };
        let loading = match &call.detail {
            Detail::Image(module, image) => Some((module, Some(&**image))),
            _ if !module::is_from_loading(status) => None,
            Detail::Code(module) => Some((module, None)),
            Detail::Launch(launch) => launch.kernel.module.as_ref().map(|it| (it, None)),
            Detail::None | Detail::Library(_) | Detail::Part(_) => None,
        };
        let explanation = match (&call.op, &call.detail) {
            _ if status.is_sticky() => None,
            _ if let Some((module, image)) = loading => {
                let failure = module::Failure {
                    call,
                    status,
                    module,
                    image,
                    log: reason,
                };
                return failure
                    .explain(is_new)
                    .into_iter()
                    .for_each(|it| it.report(call, status));
            }
            (_, Detail::Launch(launch)) => launch::explain(call, status, launch, reason),
            (Op::Alloc(wanted), _) if status == Status::OUT_OF_MEMORY => {
                memory::explain(call, wanted)
            }
            _ => reason.map(|headline| Explanation {
                headline,
                notes: Vec::new(),
            }),
        };
        if let Some(explanation) = explanation.filter(|it| is_new(&it.headline)) {
            explanation.report(call, status);
        }
    }
}

impl Explanation {
    fn report(self, call: &Call<'_>, status: Status) {
        self.report_of(call.name, call.stack, status);
    }

    fn report_of(self, function: &str, stack: &Stack, status: impl std::fmt::Display) {
        let place = site(stack);
        let notes: String = self
            .notes
            .iter()
            .map(|note| format!("\n  = {note}"))
            .collect();
        let text = format!(
            "error: {}\n  = {function} at {place} returned {status}{notes}",
            self.headline
        );
        logging::report(Level::ERROR, text);
    }
}

/// Explains why a library of ours refuses the call that this thread is in, which no driver has seen.
pub fn explain_refusal(function: &CStr, status: impl std::fmt::Display, headline: String) {
    static EXPLAINED_AT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let (stack, mut explained) = (Stack::capture(), EXPLAINED_AT.lock());
    if explained.len() < EXPLAINED && !explained.contains(&stack.index) {
        explained.push(stack.index);
        let notes = Vec::new();
        Explanation { headline, notes }.report_of(&function.to_string_lossy(), stack, status);
    }
}

/// Says, once for each, that a library of ours lacks a function or a part of one.
pub fn explain_missing(what: String, status: impl std::fmt::Display) {
    static EXPLAINED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut explained = EXPLAINED.lock();
    if !explained.contains(&what) {
        logging::error(format_args!(
            "the cpu backend does not implement {what}; the call returns {status}"
        ));
        explained.push(what);
    }
}

/// Explains, once, why a forked child is refused. Nothing else of the layer may run there.
pub(crate) fn explain_fork(function: Function) {
    static ONCE: AtomicBool = AtomicBool::new(false);
    if !ONCE.swap(true, Relaxed) {
        let text = format!(
            "error: this process was forked after its parent had initialized CUDA, so it cannot use it\n  \
             = {} returned {}\n  \
             = help: fork before the first use of CUDA, or start a new program; in Python, use the start method `spawn`",
            function.name(),
            Status::NOT_INITIALIZED
        );
        logging::report_unrecorded(Level::ERROR, &text);
    }
}
