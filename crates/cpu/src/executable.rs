//! Instantiated graphs: a snapshot of a graph in a fixed order, which can be updated and launched.

use std::collections::BTreeSet;
use std::sync::Arc;

use ocannl_debug_sys::abi::*;

use super::conditional::Conditional;
use super::graph::{Graph, Graphs, NodeType, Operation};
use super::queue::JobId;
use super::state::Cpu;
use super::stream::Stream;
use super::user_object::UserObject;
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
    objects: Vec<Arc<UserObject>>,
}

pub struct Step {
    node: CUgraphNode,
    after: Vec<usize>,
    operation: Operation,
    /// The snapshots of a child graph or of bodies. The handles in `operation` may be gone by now.
    children: Vec<Plan>,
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
        let Graph { nodes, objects, .. } = graphs.get(graph)?;
        let handles: Vec<_> = nodes.keys().collect();
        let index = |node| handles.partition_point(|&handle| handle < node);
        let steps = nodes.iter().map(|(&handle, node)| {
            let after = node.after.iter().map(index).collect();
            Step::new(graphs, handle, after, node.operation.clone())
        });
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let order = topological_order(&steps);
        valid(order.len() == steps.len())?;
        let objects = objects.objects().collect();
        Ok(Self {
            steps,
            order,
            objects,
        })
    }

    pub fn step(&mut self, node: CUgraphNode) -> Result<&mut Step> {
        let index = self.steps.binary_search_by_key(&node, |step| step.node);
        Ok(&mut self.steps[index.or(Err(Status::INVALID_VALUE))?])
    }

    /// Takes the parameters of `new`, or changes nothing.
    pub fn update(&mut self, new: Self) -> std::result::Result<(), Mismatch> {
        self.compare(&new)?;
        for (step, new) in self.steps.iter_mut().zip(new.steps) {
            (step.operation, step.children) = (new.operation, new.children);
        }
        self.objects = new.objects;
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
    fn flatten(&self) -> Vec<Operation> {
        let steps = self.order.iter().map(|&index| &self.steps[index]);
        let operations = |step: &Step| match &step.operation {
            Operation::Child(_) => step.children[0].flatten(),
            Operation::Conditional(test, _) => {
                let bodies = step
                    .children
                    .iter()
                    .map(|body| body.as_body().unwrap_or_default());
                vec![Operation::Work(Work::Conditional(Conditional {
                    test: test.clone(),
                    bodies: bodies.collect(),
                }))]
            }
            operation => vec![operation.clone()],
        };
        steps
            .filter(|step| step.enabled)
            .flat_map(operations)
            .collect()
    }

    /// Its work, if a conditional node's body may hold all of that.
    fn as_body(&self) -> Option<Vec<Work>> {
        use NodeType::*;
        let work = |operation: Operation| match (operation.node_type(), operation) {
            (Kernel | Memcpy | Memset | Empty | Conditional, Operation::Work(work)) => Some(work),
            _ => None,
        };
        self.flatten().into_iter().map(work).collect()
    }

    /// Itself, and the plans of its children and bodies at any depth.
    fn with_descendants(&self) -> Vec<&Self> {
        let children = self.steps.iter().flat_map(|step| &step.children);
        children
            .flat_map(Self::with_descendants)
            .chain([self])
            .collect()
    }

    /// All that a launch does: its nodes, and what comes before and after them.
    fn launch(&self) -> Vec<Operation> {
        let plans = self.with_descendants();
        let resets = plans
            .iter()
            .flat_map(|plan| &plan.steps)
            .filter_map(|step| match &step.operation {
                Operation::Conditional(test, _) => {
                    Some(Operation::Work(Work::Reset(test.switch.clone())))
                }
                _ => None,
            });
        let objects: Vec<_> = plans.iter().flat_map(|plan| plan.objects.clone()).collect();
        let keep = (!objects.is_empty()).then_some(Operation::Work(Work::Keep(objects)));
        resets.chain(self.flatten()).chain(keep).collect()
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
        let children = operation
            .graphs()
            .iter()
            .map(|&graph| Plan::of(graphs, graph));
        let children = children.collect::<Result<Vec<_>>>()?;
        if operation.node_type() == NodeType::Conditional {
            valid(children.iter().all(|body| body.as_body().is_some()))?;
        }
        Ok(Self {
            node,
            after,
            operation,
            children,
            enabled: true,
        })
    }

    pub fn operation(&self) -> &Operation {
        &self.operation
    }

    pub fn set_operation(&mut self, graphs: &Graphs, operation: Operation) -> Result {
        let new = Self::new(graphs, self.node, Vec::new(), operation)?;
        valid(self.forbidden_change(&new).is_none())?;
        (self.operation, self.children) = (new.operation, new.children);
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
        } else if self.children.len() != new.children.len() {
            return Some(Change::Topology);
        } else if !self.children.is_empty() {
            let mut pairs = self.children.iter().zip(&new.children);
            return pairs.find_map(|(old, new)| Some(old.compare(new).err()?.change));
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
        let operations = instance.plan.launch();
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
                Operation::Child(_) | Operation::Conditional(..) => {
                    unreachable!("children were flattened")
                }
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
