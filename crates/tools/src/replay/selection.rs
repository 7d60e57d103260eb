//! Which launches are shadowed or captured, and the summary of what became of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ocannl_debug_core::config::{Globs, Key, Ranges};
use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_layer::driver::model::Kernel;
use ocannl_debug_layer::driver::{Call, Proceed, model};
use ocannl_debug_trace::op::{GraphId, Op};
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use crate::check::words::counted;

/// How many kernels, and how many reasons, a summary lists.
const LISTED: usize = 20;

/// The launches that one key picks.
pub struct Selection {
    key: Key,
    /// `shadowed` or `captured`.
    verb: &'static str,
    globs: Vec<WildMatch>,
    launches: Option<Ranges>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The launches so far, by the name of a kernel that matches.
    counts: BTreeMap<String, u64>,
    /// Some kernels that do not, for when none does.
    others: BTreeSet<String>,
    /// The matching kernels in each graph.
    graphs: FxHashMap<GraphId, Vec<Arc<Kernel>>>,
    done: u64,
    /// How many were left out, by kernel and reason.
    skipped: BTreeMap<(String, String), u64>,
}

impl Selection {
    /// `globs` is the value of `key`, and `launches` that of `routine_launches`.
    pub fn new(key: Key, verb: &'static str, globs: &Globs, launches: Option<Ranges>) -> Self {
        Self {
            key,
            verb,
            globs: globs.iter().map(|glob| WildMatch::new(glob)).collect(),
            launches,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn matches(&self, name: &str, symbol: &str) -> bool {
        let bare = name.split_once('<').map_or(name, |(bare, _)| bare);
        (self.globs.iter()).any(|glob| [name, bare, symbol].iter().any(|it| glob.matches(it)))
    }

    /// Counts a launch. If it is picked, gives its number among its kernel's.
    pub fn pick(&self, name: &str, symbol: &str) -> Option<u64> {
        let mut state = self.state();
        if !self.matches(name, symbol) {
            if state.others.len() <= LISTED && !state.others.contains(name) {
                state.others.insert(name.into());
            }
            return None;
        }
        let count = state.counts.entry(name.into()).or_default();
        *count += 1;
        Some(*count).filter(|&number| self.launches.as_ref().is_none_or(|it| it.contains(number)))
    }

    /// Whether [`Self::pick_call`] has anything to do about a call.
    pub fn wants(call: &Call<'_>) -> bool {
        call.launch().is_some() || matches!(call.op, Op::LaunchGraph { .. } | Op::Graph { .. })
    }

    /// Like [`Self::pick`], for a call on `cuda`. What goes into a graph is left out, but keeps its numbers.
    pub fn pick_call(&self, call: &Call<'_>, proceed: Proceed<'_>) -> Option<u64> {
        let (graph, why) = match (&call.op, call.captured_in) {
            (Op::Launch(_), None) => {
                let kernel = &call.launch()?.kernel;
                return self.pick(&kernel.name, &kernel.symbol);
            }
            (Op::Launch(_), Some(graph)) => (graph, "it is inside a stream capture"),
            (&Op::AddNode { graph, .. }, _) => (graph, "it is a node of a graph"),
            (&Op::LaunchGraph { graph, .. }, None) => {
                let kernels = self.state().graphs.get(&graph).cloned()?;
                (kernels.iter()).for_each(|it| _ = self.pick(&it.name, &it.symbol));
                return None;
            }
            (&Op::Graph { graph }, _) => {
                if proceed().status.is_success() && !model().holds_graph(graph) {
                    self.state().graphs.remove(&graph);
                }
                return None;
            }
            _ => return None,
        };
        let kernel = &call.launch()?.kernel;
        if self.matches(&kernel.name, &kernel.symbol) && proceed().status.is_success() {
            self.skip(&kernel.name, why);
            let mut state = self.state();
            state.graphs.entry(graph).or_default().push(kernel.clone());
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
            _ = write!(text, "\n  = {}", self.why_none(&state));
        }
        let is_whole = state.done > 0 && state.skipped.is_empty();
        drop(state);
        logging::report_unrecorded(if is_whole { Level::INFO } else { Level::WARN }, &text);
    }

    fn why_none(&self, state: &State) -> String {
        let list = |mut names: Vec<String>| {
            if names.len() > LISTED {
                names.splice(LISTED.., ["…".into()]);
            }
            names.join(", ")
        };
        if !state.counts.is_empty() {
            let counts = state
                .counts
                .iter()
                .map(|(name, count)| format!("{name} ×{count}"));
            let counts = list(counts.collect());
            format!("`routine_launches`, which counts from 1, selected none of {counts}")
        } else if state.others.is_empty() {
            "no launch was seen".into()
        } else {
            let names = list(state.others.iter().cloned().collect());
            format!("`{}` matched none of {names}", self.key)
        }
    }
}
