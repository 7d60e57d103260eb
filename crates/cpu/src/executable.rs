//! Instantiated graphs: a snapshot of a graph in a fixed order, which can be updated and launched.

use std::collections::BTreeSet;

use ocannl_debug_sys::abi::*;

use super::graph::{Graphs, NodeType, Operation};
use super::queue::JobId;
use super::state::Cpu;
use super::stream::Stream;
use super::work::Work;
use super::{Result, valid};

/// A `CUgraphExec`.
pub struct Instance {
    pub plan: Plan,
    pub graph: CUgraph,
    pub flags: u64,
    /// The end of its last launch, which the next one waits for in whatever stream.
    pub last_job: Option<JobId>,
}

pub struct Plan {
    /// In the order of creation, which is how an update pairs them.
    steps: Vec<Step>,
    /// Indices of steps, each after its dependencies.
    order: Vec<usize>,
}

pub struct Step {
    node: CUgraphNode,
    after: Vec<usize>,
    operation: Operation,
    /// A child graph's own snapshot. The handle in `operation` may be gone by now.
    child: Option<Plan>,
    pub enabled: bool,
}

/// A `CUgraphExecUpdateResult` other than success.
#[derive(Clone, Copy)]
pub enum Change {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    NotSupported = 6,
    Function = 7,
    Attributes = 8,
}

/// Why a plan cannot be updated to another.
pub struct Mismatch {
    pub change: Change,
    pub node: CUgraphNode,
    pub dependency: CUgraphNode,
}

impl Plan {
    /// Fails if the graph has a cycle.
    pub fn of(graphs: &Graphs, graph: CUgraph) -> Result<Self> {
        let nodes = &graphs.get(graph)?.nodes;
        let handles: Vec<_> = nodes.keys().collect();
        let index = |node| handles.partition_point(|&handle| handle < node);
        let steps = nodes.iter().map(|(&handle, node)| {
            let after = node.after.iter().map(index).collect();
            Step::new(graphs, handle, after, node.operation.clone())
        });
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let order = topological_order(&steps);
        valid(order.len() == steps.len())?;
        Ok(Self { steps, order })
    }

    pub fn step(&mut self, node: CUgraphNode) -> Result<&mut Step> {
        let index = self.steps.binary_search_by_key(&node, |step| step.node);
        Ok(&mut self.steps[index.or(Err(Status::INVALID_VALUE))?])
    }

    /// Takes the parameters of `new`, or changes nothing.
    pub fn update(&mut self, new: Self) -> std::result::Result<(), Mismatch> {
        self.compare(&new)?;
        for (step, new) in self.steps.iter_mut().zip(new.steps) {
            (step.operation, step.child) = (new.operation, new.child);
        }
        Ok(())
    }

    fn compare(&self, new: &Self) -> std::result::Result<(), Mismatch> {
        let none = CUgraphNode(0);
        let mismatch = |change, node, dependency| {
            Err(Mismatch {
                change,
                node,
                dependency,
            })
        };
        if self.steps.len() != new.steps.len() {
            return mismatch(Change::Topology, none, none);
        }
        for (old, step) in self.steps.iter().zip(&new.steps) {
            if old.after.len() != step.after.len() {
                return mismatch(Change::Topology, step.node, none);
            } else if let Some((_, &other)) =
                old.after.iter().zip(&step.after).find(|(a, b)| a != b)
            {
                return mismatch(Change::Topology, step.node, new.steps[other].node);
            } else if let Some(change) = old.forbidden_change(step) {
                return mismatch(change, step.node, none);
            }
        }
        Ok(())
    }

    /// What a launch does, in order, with child graphs in line.
    fn flatten(&self, operations: &mut Vec<Operation>) {
        for step in self.order.iter().map(|&index| &self.steps[index]) {
            match &step.child {
                Some(child) => child.flatten(operations),
                None if step.enabled => operations.push(step.operation.clone()),
                None => {}
            }
        }
    }
}

/// Of the steps that are ready, the oldest goes first. Those on a cycle are left out.
fn topological_order(steps: &[Step]) -> Vec<usize> {
    let mut blockers: Vec<_> = steps.iter().map(|step| step.after.len()).collect();
    let mut dependents = vec![Vec::new(); steps.len()];
    for (index, step) in steps.iter().enumerate() {
        step.after
            .iter()
            .for_each(|&dependency| dependents[dependency].push(index));
    }
    let mut ready: BTreeSet<_> = (0..steps.len())
        .filter(|&index| blockers[index] == 0)
        .collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        for &dependent in &dependents[index] {
            blockers[dependent] -= 1;
            if blockers[dependent] == 0 {
                ready.insert(dependent);
            }
        }
    }
    order
}

impl Step {
    fn new(
        graphs: &Graphs,
        node: CUgraphNode,
        after: Vec<usize>,
        operation: Operation,
    ) -> Result<Self> {
        let child = match operation {
            Operation::Child(graph) => Some(Plan::of(graphs, graph)?),
            _ => None,
        };
        Ok(Self {
            node,
            after,
            operation,
            child,
            enabled: true,
        })
    }

    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    pub fn set_operation(&mut self, graphs: &Graphs, operation: Operation) -> Result {
        let new = Self::new(graphs, self.node, Vec::new(), operation)?;
        valid(self.forbidden_change(&new).is_none())?;
        (self.operation, self.child) = (new.operation, new.child);
        Ok(())
    }

    pub fn can_be_disabled(&self) -> bool {
        matches!(
            self.operation.node_type(),
            NodeType::Kernel | NodeType::Memcpy | NodeType::Memset
        )
    }

    fn forbidden_change(&self, new: &Self) -> Option<Change> {
        if self.operation.node_type() != new.operation.node_type() {
            return Some(Change::NodeType);
        } else if let (Some(old), Some(new)) = (&self.child, &new.child) {
            return old.compare(new).err().map(|mismatch| mismatch.change);
        }
        let (Operation::Work(old), Operation::Work(new)) = (&self.operation, &new.operation) else {
            return None;
        };
        match (old, new) {
            (Work::Launch(old), Work::Launch(new)) if old.context != new.context => {
                Some(Change::Function)
            }
            (Work::Launch(old), Work::Launch(new)) if old.cooperative != new.cooperative => {
                Some(Change::Attributes)
            }
            (Work::Copy(old), Work::Copy(new)) if !old.can_become(new) => Some(Change::Parameters),
            (Work::Fill(old), Work::Fill(new)) if !old.can_become(new) => Some(Change::Parameters),
            (Work::WaitValue(..), _) => Some(Change::NotSupported),
            _ => None,
        }
    }
}

impl Cpu {
    pub fn instance(&mut self, handle: CUgraphExec) -> Result<&mut Instance> {
        self.instances.get_mut(&handle).ok_or(Status::INVALID_VALUE)
    }

    /// Runs the nodes one after another in `stream`, which is one of the orders that a GPU may take.
    pub fn launch_graph(&mut self, handle: CUgraphExec, stream: Stream) -> Result {
        let instance = self.instance(handle)?;
        let mut operations = Vec::new();
        instance.plan.flatten(&mut operations);
        let auto_free = instance.flags & graph_instantiate::AUTO_FREE_ON_LAUNCH != 0;
        let previous = instance.last_job;
        self.check_launchable(&operations, auto_free)?;

        let mut last = self.submit(stream, Work::Nothing, previous);
        for operation in operations {
            last = match operation {
                Operation::Work(work) => {
                    match &work {
                        Work::Allocate(memory) => memory.allocation.hold(),
                        Work::Free(allocation) => _ = allocation.let_go(),
                        _ => {}
                    }
                    self.submit(stream, work, None)
                }
                Operation::WaitEvent(event) => self.wait_event(event, stream)?,
                Operation::RecordEvent(event) => self.record(event, stream)?,
                Operation::Child(_) => unreachable!("children were flattened"),
            };
        }
        if let Ok(instance) = self.instance(handle) {
            instance.last_job = Some(last);
        }
        Ok(())
    }

    /// A graph may not allocate what is still allocated, free what is not, or use a dead event.
    fn check_launchable(&mut self, operations: &[Operation], auto_free: bool) -> Result {
        let mut allocated = BTreeSet::new();
        operations.iter().try_for_each(|operation| match operation {
            Operation::Work(Work::Allocate(memory)) => {
                allocated.insert(memory.allocation.start);
                valid(auto_free || !memory.allocation.is_held())
            }
            Operation::Work(Work::Free(allocation)) => {
                valid(allocated.remove(&allocation.start) || allocation.is_held())
            }
            Operation::WaitEvent(event) | Operation::RecordEvent(event) => {
                self.event(*event).map(drop)
            }
            _ => Ok(()),
        })
    }
}
