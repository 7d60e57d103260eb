//! What each graph holds, for those who have to know when it is launched.

use std::sync::{Arc, LazyLock};

use ocannl_debug_trace::op::{BufferId, GraphId, Op, Place};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Cause;
use crate::driver::{Call, model};

/// The calls that made a graph's launches, copies and fills, in the order that they were added.
type Nodes = Arc<Vec<Arc<Cause>>>;

/// The graphs that the program has.
#[derive(Default)]
pub struct Graphs {
    nodes: FxHashMap<GraphId, Nodes>,
    /// Those that were seen from their start, and that nothing can have edited since.
    certain: FxHashSet<GraphId>,
    transient: FxHashSet<BufferId>,
}

/// This process's graphs.
pub(super) fn graphs() -> MutexGuard<'static, Graphs> {
    static GRAPHS: LazyLock<Mutex<Graphs>> = LazyLock::new(Mutex::default);
    GRAPHS.lock()
}

impl Graphs {
    /// Why [`Self::work`] may have no answer.
    pub const UNKNOWN: &str = "the graph was edited, or its nodes were not seen";

    /// What a launch of a graph does, if that is certain.
    pub fn work(graph: GraphId) -> Option<Nodes> {
        let graphs = graphs();
        graphs
            .certain
            .contains(&graph)
            .then(|| graphs.as_built(graph))
    }

    /// What was seen to go into a graph, whatever has become of it.
    pub(super) fn as_built(&self, graph: GraphId) -> Nodes {
        self.nodes.get(&graph).cloned().unwrap_or_default()
    }

    /// Whether a graph allocates or frees the buffer, which then comes and goes with its launches.
    pub fn is_transient(buffer: BufferId) -> bool {
        graphs().transient.contains(&buffer)
    }

    fn add(&mut self, graph: GraphId, nodes: impl IntoIterator<Item = Arc<Cause>>) {
        Arc::make_mut(self.nodes.entry(graph).or_default()).extend(nodes);
    }

    pub(super) fn may_change_with(call: &Call<'_>) -> bool {
        call.captured_in.is_some()
            || matches!(
                call.op,
                Op::BeginCapture { .. } | Op::Graph { .. } | Op::AddNode { .. }
            )
            || (matches!(call.op, Op::Plain) && call.function.name().starts_with("cuGraph"))
    }

    /// Takes note of a call that succeeded.
    pub(super) fn note(&mut self, call: &Call<'_>, cause: Option<&Arc<Cause>>) {
        const EDITS: [&str; 3] = ["SetParams", "SetEnabled", "DestroyNode"];
        let name = call.function.name();
        match (&call.op, call.captured_in) {
            // That adds to a graph which exists, and is no more certain than it was.
            (Op::BeginCapture { .. }, _) if name == "cuStreamBeginCaptureToGraph" => {}
            (&Op::BeginCapture { graph, .. }, _) => _ = self.certain.insert(graph),
            (&Op::Graph { graph }, _) if name == "cuGraphCreate" => _ = self.certain.insert(graph),
            (&Op::Graph { graph }, _) if !model().holds_graph(graph) => {
                self.nodes.remove(&graph);
                self.certain.remove(&graph);
            }
            (&Op::AddNode { graph, .. }, _)
            | (Op::Launch(_) | Op::Library(_) | Op::Copy(_) | Op::Fill(_), Some(graph)) => {
                self.add(graph, cause.cloned());
            }
            (&Op::LaunchGraph { graph: child, .. }, Some(graph)) => {
                self.add(graph, self.as_built(child).iter().cloned());
                if !self.certain.contains(&child) {
                    self.certain.remove(&graph);
                }
            }
            (Op::Alloc(new), Some(_)) => _ = self.transient.insert(new.buffer),
            (
                &Op::Free {
                    place: Place::Buffer { buffer, .. },
                    ..
                },
                Some(_),
            ) => _ = self.transient.insert(buffer),
            // These name only a node, so any graph may have changed.
            (Op::Plain, _) if EDITS.iter().any(|edit| name.contains(edit)) => self.certain.clear(),
            _ => {}
        }
    }
}
