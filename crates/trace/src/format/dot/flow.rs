//! Folds a run's steps into a graph that is small enough to read.
//!
//! Steps are one node when they do the same thing, from the same line, to buffers in the same roles.
//! So a loop folds however irregular it is, and what it does every hundredth time has its own count.
//! An edge leads from the step that last wrote a buffer to one that reads it.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::steps::{self, Buffer, Happening, InGraph, Step, Touch};
use crate::Trace;
use crate::op::{BufferId, Element, GraphId, Names, StreamId, Subject};
use crate::store::catalog::Catalog;
use crate::store::record::{SiteId, Task};

/// Beyond this many nodes, the next coarser folding is tried.
const READABLE: usize = 64;

/// What makes two buffers play the same role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Folding {
    /// They have one name, or are temporaries of one size from one place.
    Buffer,
    /// They are of one size and from one place, as a data set's batches are.
    Allocation,
    /// The same for edges, but buffers do not tell nodes apart at all.
    Call,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role<'a> {
    Itself(BufferId),
    Named(&'a str),
    Allocated(SiteId, Option<u64>),
}

pub struct Node {
    pub task: Task,
    pub site: Option<SiteId>,
    pub stream: StreamId,
    /// An index into [`Flow::graphs`].
    pub graph: Option<usize>,
    pub is_opaque: bool,
    pub count: u64,
    /// False for a fill that nothing reads, such as the zeroing of an output.
    pub is_drawn: bool,
}

/// A buffer's way from a writer to a reader. One of the two may be missing.
pub struct Edge {
    pub from: Option<usize>,
    pub to: Option<usize>,
    /// The first buffer that went this way.
    pub buffer: Buffer,
    /// Whether buffers with other names did too.
    pub has_others: bool,
    pub element: Option<Element>,
}

pub struct Flow {
    pub folding: Folding,
    /// In the order in which they first ran.
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// The CUDA graphs. One that is captured again and again goes by its first number.
    pub graphs: Vec<GraphId>,
}

impl Flow {
    /// The finest folding that is readable, or else the coarsest.
    pub fn of(trace: &Trace) -> io::Result<Self> {
        let temporaries = steps::sites_of_temporaries(trace)?;
        let mut folding = Folding::Buffer;
        loop {
            let mut builder = Builder::new(&trace.catalog, &temporaries, folding);
            if steps::each(trace, |happening| builder.take(happening))?.is_continue() {
                return Ok(builder.finish());
            }
            folding = if folding == Folding::Buffer {
                Folding::Allocation
            } else {
                Folding::Call
            };
        }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Identity<'a> {
    task: Task,
    site: Option<SiteId>,
    stream: StreamId,
    is_in_graph: bool,
    roles: SmallVec<[Role<'a>; 4]>,
}

/// The node that last wrote each part of a buffer, by where the part starts and with where it ends.
#[derive(Default)]
struct Writers(BTreeMap<u64, (u64, usize)>);

impl Writers {
    /// The part that `offset` lies in.
    fn at(&self, offset: u64) -> Option<(u64, usize)> {
        let (_, &(end, node)) = self.0.range(..=offset).next_back()?;
        (offset < end).then_some((end, node))
    }

    fn of(&self, touch: &Touch) -> impl Iterator<Item = usize> {
        let later = self
            .0
            .range(touch.start..touch.end.unwrap_or(u64::MAX).max(touch.start));
        let first = self.at(touch.start);
        first
            .into_iter()
            .chain(later.map(|(_, &part)| part))
            .map(|(_, node)| node)
    }

    /// A kernel is taken to write from its pointer up to the next part.
    fn write(&mut self, touch: &Touch, node: usize) {
        let end = touch.end.unwrap_or(u64::MAX);
        if touch.end.is_some() {
            if let Some(rest) = self.at(end) {
                self.0.insert(end, rest);
            }
            self.0
                .extract_if(touch.start..end, |_, _| true)
                .for_each(drop);
        }
        match self.0.range_mut(..touch.start).next_back() {
            Some((_, before)) if before.1 == node && before.0 >= touch.start => {
                before.0 = end;
                self.0.remove(&touch.start);
            }
            _ => _ = self.0.insert(touch.start, (end, node)),
        }
    }
}

struct Builder<'a> {
    catalog: &'a Catalog,
    temporaries: &'a FxHashSet<SiteId>,
    flow: Flow,
    nodes: FxHashMap<Identity<'a>, usize>,
    edges: FxHashMap<(Option<usize>, Option<usize>, Role<'a>), usize>,
    graphs: FxHashMap<GraphId, usize>,
    writers: FxHashMap<BufferId, Writers>,
    elements: FxHashMap<Role<'a>, Element>,
    /// What each node writes, in the order in which that was first seen.
    outputs: Vec<(usize, Buffer)>,
    known_outputs: FxHashSet<(usize, Role<'a>)>,
}

impl<'a> Builder<'a> {
    fn new(catalog: &'a Catalog, temporaries: &'a FxHashSet<SiteId>, folding: Folding) -> Self {
        let flow = Flow {
            folding,
            nodes: Vec::new(),
            edges: Vec::new(),
            graphs: Vec::new(),
        };
        let (nodes, edges, graphs, writers, elements, outputs, known_outputs) = Default::default();
        Self {
            catalog,
            temporaries,
            flow,
            nodes,
            edges,
            graphs,
            writers,
            elements,
            outputs,
            known_outputs,
        }
    }

    fn name(&self, buffer: &Buffer) -> Option<&'a str> {
        self.catalog.name(Subject::Buffer(buffer.id))
    }

    fn role(&self, buffer: &Buffer) -> Role<'a> {
        let is_fine = self.flow.folding == Folding::Buffer;
        match (self.name(buffer), buffer.site) {
            (Some(name), _) if is_fine => Role::Named(name),
            (_, Some(site)) if !is_fine || self.temporaries.contains(&site) => {
                Role::Allocated(site, buffer.bytes)
            }
            _ => Role::Itself(buffer.id),
        }
    }

    /// Breaks when the graph has grown too large for this folding.
    fn take(&mut self, happening: Happening<'_>) -> ControlFlow<()> {
        match happening {
            Happening::Freed(buffer) => _ = self.writers.remove(&buffer),
            Happening::Step(step, graph) => {
                let node = self.node(step, graph);
                self.connect(step, node);
            }
        }
        if self.flow.nodes.len() > READABLE && self.flow.folding != Folding::Call {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn node(&mut self, step: &Step, graph: Option<InGraph>) -> usize {
        let &Step {
            task,
            site,
            stream,
            is_opaque,
            ..
        } = step;
        let touches = if self.flow.folding == Folding::Call {
            &[]
        } else {
            &step.touches[..]
        };
        let roles = touches
            .iter()
            .map(|touch| self.role(&touch.buffer))
            .collect();
        let identity = Identity {
            task,
            site,
            stream,
            is_in_graph: graph.is_some(),
            roles,
        };
        let Flow { nodes, graphs, .. } = &mut self.flow;
        let index = *self.nodes.entry(identity).or_insert_with(|| {
            let graph = graph.map(|graph| {
                *self.graphs.entry(graph.id).or_insert_with(|| {
                    graphs.push(graph.id);
                    graphs.len() - 1
                })
            });
            nodes.push(Node {
                task,
                site,
                stream,
                graph,
                is_opaque,
                count: 0,
                is_drawn: task != Task::Fill,
            });
            nodes.len() - 1
        });
        nodes[index].count += u64::from(graph.is_none_or(|graph| graph.is_launched));
        index
    }

    fn connect(&mut self, step: &Step, node: usize) {
        for touch in step.touches.iter().filter(|touch| touch.reads) {
            let writers = self.writers.get(&touch.buffer.id);
            let mut sources: SmallVec<[_; 4]> = writers
                .iter()
                .flat_map(|it| it.of(touch))
                .map(Some)
                .collect();
            if sources.is_empty() {
                sources.push(None);
            }
            sources
                .into_iter()
                .for_each(|from| self.edge(from, Some(node), touch.buffer));
        }
        for touch in &step.touches {
            let role = self.role(&touch.buffer);
            if let Some(element) = touch.element {
                self.elements.entry(role).or_insert(element);
            }
            if touch.writes {
                self.writers
                    .entry(touch.buffer.id)
                    .or_default()
                    .write(touch, node);
                if self.known_outputs.insert((node, role)) {
                    self.outputs.push((node, touch.buffer));
                }
            }
        }
    }

    fn edge(&mut self, from: Option<usize>, to: Option<usize>, buffer: Buffer) {
        let key = (from, to, self.role(&buffer));
        let index = *self.edges.entry(key).or_insert_with(|| {
            self.flow.edges.push(Edge {
                from,
                to,
                buffer,
                has_others: false,
                element: None,
            });
            self.flow.edges.len() - 1
        });
        let first = self.flow.edges[index].buffer;
        let is_same = first.id == buffer.id
            || self
                .name(&first)
                .is_some_and(|it| Some(it) == self.name(&buffer));
        self.flow.edges[index].has_others |= !is_same;
        if let Some(from) = from {
            self.flow.nodes[from].is_drawn = true;
        }
    }

    fn finish(mut self) -> Flow {
        let read: FxHashSet<_> = self
            .edges
            .keys()
            .map(|&(from, _, role)| (from, role))
            .collect();
        for (node, buffer) in std::mem::take(&mut self.outputs) {
            if self.flow.nodes[node].is_drawn && !read.contains(&(Some(node), self.role(&buffer))) {
                self.edge(Some(node), None, buffer);
            }
        }
        for ((.., role), &index) in &self.edges {
            self.flow.edges[index].element = self.elements.get(role).copied();
        }
        self.flow
    }
}
