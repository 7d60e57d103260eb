//! Which launches are shadowed or captured, and the summary of what became of them.

use std::collections::BTreeMap;
use std::fmt::Write;

use ocannl_debug_core::config::{Globs, Key, Settings};
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_layer::driver::{Call, Proceed};
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::{Cause, launch_counts};
use ocannl_debug_trace::op::Op;
use parking_lot::{Mutex, MutexGuard};

use crate::check::words::{counted, first_few};

/// How many kernels, and how many reasons, a summary lists.
const LISTED: usize = 20;

type GlobsOf = fn(&Settings) -> &Option<Globs>;

/// The launches that one key picks.
pub struct Selection {
    key: Key,
    /// `shadowed` or `captured`.
    verb: &'static str,
    globs: GlobsOf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    done: u64,
    /// How many were left out, by kernel and reason.
    skipped: BTreeMap<(String, String), u64>,
}

impl Selection {
    /// `globs` gives the value of `key`.
    pub fn new(key: Key, verb: &'static str, globs: GlobsOf) -> Self {
        Self {
            key,
            verb,
            globs,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Whether the kernel's launch of this number is picked.
    pub fn picks(&self, kernel: KernelName<'_>, number: u64) -> bool {
        let settings = settings::current().for_kernel(kernel);
        self.names(kernel)
            && (settings.routine_launches.as_ref()).is_none_or(|it| it.contains(number))
    }

    fn names(&self, kernel: KernelName<'_>) -> bool {
        let settings = settings::current().for_kernel(kernel);
        (self.globs)(&settings)
            .as_ref()
            .is_some_and(|globs| globs.pick(kernel))
    }

    /// Whether [`Self::pick_call`] has anything to do about a call.
    pub fn wants(call: &Call<'_>) -> bool {
        call.launch().is_some()
    }

    /// The number of the launch that a call makes on `cuda`, if it is picked. What goes into a graph
    /// is left out.
    pub fn pick_call(&self, call: &Call<'_>, proceed: Proceed<'_>) -> Option<u64> {
        let kernel = &call.launch()?.kernel;
        let why = match (&call.op, call.captured_in) {
            (Op::Launch(_), None) => {
                let number = Cause::of(call).launches().next()?.number;
                return self.picks(kernel.names(), number).then_some(number);
            }
            (Op::Launch(_), Some(_)) => "it is inside a stream capture",
            (Op::AddNode { .. }, _) => "it is a node of a graph",
            _ => return None,
        };
        if self.names(kernel.names()) && proceed().status.is_success() {
            self.skip(&kernel.name, why);
        }
        None
    }

    /// Counts a launch that got what was asked for. Gives how many have.
    pub fn succeed(&self) -> u64 {
        let mut state = self.state();
        state.done += 1;
        state.done
    }

    /// Counts one that did not. `why` can follow "as".
    pub fn skip(&self, kernel: &str, why: impl Into<String>) {
        let key = (kernel.into(), why.into());
        *self.state().skipped.entry(key).or_default() += 1;
    }

    /// Shows the summary. `detail` follows the count, if that is not zero.
    pub fn summarize(&self, detail: &str) {
        let (state, verb) = (self.state(), self.verb);
        let launches = counted(state.done, "launch");
        let mut text = format!("ocannl-debug: summary: {verb} {launches}");
        if state.done > 0 {
            text += detail;
        }
        for ((kernel, why), &count) in state.skipped.iter().take(LISTED) {
            let launches = counted(count, "launch");
            _ = write!(text, "\n  = not {verb}: {launches} of `{kernel}`, as {why}");
        }
        if let more @ 1.. = state.skipped.values().skip(LISTED).sum() {
            _ = write!(text, "\n  = and {} more", counted(more, "launch"));
        }
        if state.done == 0 && state.skipped.is_empty() {
            _ = write!(text, "\n  = {}", self.why_none());
        }
        let is_whole = state.done > 0 && state.skipped.is_empty();
        drop(state);
        logging::report_unrecorded(if is_whole { Level::INFO } else { Level::WARN }, &text);
    }

    fn why_none(&self) -> String {
        let all = launch_counts();
        let matching = all.iter().filter(|it| self.names(it.kernel()));
        let counts = first_few(
            LISTED,
            matching.map(|it| format!("{} ×{}", it.name, it.launches)),
        );
        if !counts.is_empty() {
            format!("`routine_launches`, which counts from 1, selected none of {counts}")
        } else if all.is_empty() {
            "no launch was seen".into()
        } else {
            let names = first_few(LISTED, all.into_iter().map(|it| it.name));
            format!("`{}` matched none of {names}", self.key)
        }
    }
}
