//! Says why a call failed, where its status code alone does not: at any level, and once for each
//! place in the program.

mod launch;
mod memory;
mod module;
mod suspects;

pub use suspects::{Suspects, UnknownSuspects};

use std::cell::Cell;

use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_sys::abi::Status;
use ocannl_debug_trace::op::Op;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::call_site::site;
use crate::driver::{Call, CallObserver, Detail, Proceed};

thread_local! {
    static REASON: Cell<Option<String>> = const { Cell::new(None) };
}

/// Takes the backend's own account of why the current call is about to fail.
pub fn backend_says(reason: String) {
    let _ = REASON.try_with(|slot| slot.set(Some(reason)));
}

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
        if !status.is_failure() {
            return;
        }
        let reason = REASON.try_with(Cell::take).ok().flatten();
        let explanation = match (&call.op, &call.detail) {
            _ if status.is_sticky() => None,
            (_, Detail::Image(_, image)) => module::explain(call, status, image, reason),
            (_, Detail::Launch(launch)) => launch::explain(call, status, launch, reason),
            (Op::Alloc(wanted), _) if status == Status::OUT_OF_MEMORY => {
                memory::explain(call, wanted)
            }
            _ => reason.map(|headline| Explanation {
                headline,
                notes: Vec::new(),
            }),
        };
        let Some(Explanation { headline, notes }) = explanation else {
            return;
        };
        let key = (call.stack.index, status, headline.clone());
        if self.explained.lock().insert(key) {
            let (function, place) = (call.function.name(), site(call.stack));
            let notes: String = notes.iter().map(|note| format!("\n  = {note}")).collect();
            let text =
                format!("error: {headline}\n  = {function} at {place} returned {status}{notes}");
            logging::report(Level::ERROR, text);
        }
    }
}
