//! Conditional handles, and the nodes that use them.

use std::sync::Arc;

use super::prelude::*;
use crate::conditional::{Kind, Switch, Test};
use crate::graph::Operation;

const ASSIGN_DEFAULT: u32 = 1;
/// The most bodies of a switch.
const BODIES: u32 = 1 << 16;

pub fn cuGraphConditionalHandleCreate(
    cpu: &mut Cpu,
    handle: &mut u64,
    graph: CUgraph,
    context: CUcontext,
    default: u32,
    flags: u32,
) -> Result {
    cpu.graphs
        .get(graph)
        .and(valid(flags & !ASSIGN_DEFAULT == 0))?;
    let resources = cpu.context(context)?.resources.clone();
    let mut switches = resources.switches.lock();
    if switches.len() == switches.capacity() {
        switches.retain(|_, it| Arc::strong_count(it) > 1 || cpu.graphs.get(it.graph).is_ok());
    }
    *handle = fresh_handle() as u64;
    switches.insert(
        *handle,
        Arc::new(Switch::new(graph, (flags != 0).then_some(default))),
    );
    Ok(())
}

/// Makes a node's bodies, and writes where their handles are back into the parameters.
pub(super) fn conditional(cpu: &mut Cpu, pointer: Untyped) -> Result<Operation> {
    let params: CUDA_CONDITIONAL_NODE_PARAMS = pointer.read()?;
    let kind = match (params.kind, params.size) {
        (0, 1 | 2) => Kind::If,
        (1, 1) => Kind::While,
        (2, 1..=BODIES) => Kind::Switch,
        _ => return Err(Status::INVALID_VALUE),
    };
    let switches = &cpu.context(params.context)?.resources.switches;
    // A handle serves one node.
    let switch = switches
        .lock()
        .get(&params.handle)
        .filter(|it| Arc::strong_count(it) == 1)
        .cloned();
    let switch = switch.ok_or(Status::INVALID_VALUE)?;
    let bodies: Arc<[CUgraph]> = (0..params.size)
        .map(|_| cpu.graphs.create_child())
        .collect();
    pointer.write(CUDA_CONDITIONAL_NODE_PARAMS {
        bodies: bodies.as_ptr(),
        ..params
    })?;
    Ok(Operation::Conditional(Test { kind, switch }, bodies))
}
