//! What each graph holds, for the checks that have to know when it is launched.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::Cause;
use ocannl_debug_trace::op::{BufferId, GraphId, Op, Place};
use rustc_hash::{FxHashMap, FxHashSet};

/// Why a check cannot look into a graph.
pub const EDITED: &str = "the graph was edited, or its nodes were not seen";

#[derive(Default)]
pub struct Graphs(Mutex<State>);

#[derive(Default)]
struct State {
    work: FxHashMap<GraphId, Arc<Vec<Arc<Cause>>>>,
    /// The buffers that a graph allocates or frees. They come and go with its launches, unseen.
    transient: FxHashSet<BufferId>,
}

impl Graphs {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A graph's launches, copies and fills, in the order that they were added.
    pub fn work(&self, graph: GraphId) -> Option<Arc<Vec<Arc<Cause>>>> {
        self.state().work.get(&graph).cloned()
    }

    pub fn is_transient(&self, buffer: BufferId) -> bool {
        self.state().transient.contains(&buffer)
    }

    fn add(&self, graph: GraphId, work: impl IntoIterator<Item = Arc<Cause>>) {
        if let Some(known) = self.state().work.get_mut(&graph) {
            Arc::make_mut(known).extend(work);
        }
    }
}

impl CallObserver for Graphs {
    fn wants(&self, call: &Call<'_>) -> bool {
        call.captured_in.is_some()
            || matches!(
                call.op,
                Op::BeginCapture { .. } | Op::Graph { .. } | Op::AddNode { .. } | Op::Plain
            )
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if !proceed().status.is_success() {
            return;
        }
        let name = call.function.name();
        match (&call.op, call.captured_in) {
            (&Op::BeginCapture { graph, .. }, _) => {
                self.state().work.entry(graph).or_default();
            }
            (&Op::Graph { graph }, _) if name == "cuGraphCreate" => {
                self.state().work.entry(graph).or_default();
            }
            (&Op::Graph { graph }, _) if !model().holds_graph(graph) => {
                self.state().work.remove(&graph);
            }
            (&Op::AddNode { graph, .. }, _)
            | (Op::Launch(_) | Op::Copy(_) | Op::Fill(_), Some(graph)) => {
                self.add(graph, [Cause::of(call)]);
            }
            (&Op::LaunchGraph { graph: child, .. }, Some(graph)) => {
                self.add(graph, self.work(child).unwrap_or_default().iter().cloned());
            }
            (Op::Alloc(new), Some(_)) => _ = self.state().transient.insert(new.buffer),
            (
                &Op::Free {
                    place: Place::Buffer { buffer, .. },
                    ..
                },
                Some(_),
            ) => _ = self.state().transient.insert(buffer),
            // These name only a node, so any graph may have changed.
            (Op::Plain, _)
                if name.starts_with("cuGraph")
                    && ["SetParams", "SetEnabled", "DestroyNode"]
                        .iter()
                        .any(|edit| name.contains(edit)) =>
            {
                self.state().work.clear();
            }
            _ => {}
        }
    }
}
