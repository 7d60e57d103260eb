//! Instantiating graphs, updating the instances and launching them.

use ocannl_debug_sys::abi::graph_instantiate::*;

use super::prelude::*;
use crate::executable::{Instance, Plan, Step};

pub fn cuGraphInstantiateWithFlags(
    cpu: &mut Cpu,
    handle: &mut CUgraphExec,
    graph: CUgraph,
    flags: u64,
) -> Result {
    valid(flags & !(AUTO_FREE_ON_LAUNCH | DEVICE_LAUNCH | USE_NODE_PRIORITY) == 0)?;
    if flags & DEVICE_LAUNCH != 0 {
        valid(flags & AUTO_FREE_ON_LAUNCH == 0)?;
        return Err(cpu.unsupported("graphs that a device launches"));
    }
    if cpu.graphs.get(graph)?.is_unique() {
        valid(
            cpu.instances
                .values()
                .all(|instance| instance.graph != graph),
        )?;
    }
    let plan = Plan::of(&cpu.graphs, graph)?;
    *handle = CUgraphExec(fresh_handle());
    cpu.instances.insert(
        *handle,
        Instance {
            plan,
            graph,
            flags,
            last_job: None,
        },
    );
    Ok(())
}

pub fn cuGraphInstantiate_v2(
    cpu: &mut Cpu,
    handle: &mut CUgraphExec,
    graph: CUgraph,
    error_node: Option<&mut CUgraphNode>,
    log: ArrayOut<c_char>,
    capacity: usize,
) -> Result {
    optionally(error_node, CUgraphNode(0));
    if !log.is_null() && capacity > 0 {
        log.write_text(capacity, "")?;
    }
    cuGraphInstantiateWithFlags(cpu, handle, graph, 0)
}
pub use cuGraphInstantiate_v2 as cuGraphInstantiate;

pub fn cuGraphInstantiateWithParams(
    cpu: &mut Cpu,
    handle: &mut CUgraphExec,
    graph: CUgraph,
    pointer: Untyped,
) -> Result {
    let params: CUDA_GRAPH_INSTANTIATE_PARAMS = pointer.read()?;
    let result = cuGraphInstantiateWithFlags(cpu, handle, graph, params.flags & !UPLOAD);
    pointer.write(CUDA_GRAPH_INSTANTIATE_PARAMS {
        error_node: CUgraphNode(0),
        result: result.is_err().into(),
        ..params
    })?;
    result
}

pub fn cuGraphExecDestroy(cpu: &mut Cpu, handle: CUgraphExec) -> Result {
    valid(cpu.instances.remove(&handle).is_some())
}

pub fn cuGraphExecGetFlags(cpu: &mut Cpu, handle: CUgraphExec, flags: &mut u64) -> Result {
    *flags = cpu.instance(handle)?.flags;
    Ok(())
}

/// The graph is already where it will run.
pub fn cuGraphUpload(cpu: &mut Cpu, handle: CUgraphExec, stream: CUstream) -> Result {
    cpu.stream(stream)?;
    cpu.instance(handle).map(drop)
}

pub fn cuGraphLaunch(cpu: &mut Cpu, handle: CUgraphExec, stream: CUstream) -> Result {
    let stream = cpu.stream(stream)?;
    cpu.refuse_in_capture(stream)?;
    cpu.launch_graph(handle, stream)
}

fn update(
    cpu: &mut Cpu,
    handle: CUgraphExec,
    graph: CUgraph,
) -> Result<CUgraphExecUpdateResultInfo> {
    let plan = Plan::of(&cpu.graphs, graph)?;
    Ok(match cpu.instance(handle)?.plan.update(plan) {
        Ok(()) => CUgraphExecUpdateResultInfo::default(),
        Err(mismatch) => CUgraphExecUpdateResultInfo {
            result: mismatch.change as u32,
            error_node: mismatch.node,
            error_from_node: mismatch.dependency,
        },
    })
}

fn update_status(info: CUgraphExecUpdateResultInfo) -> Result {
    if info.result == 0 {
        Ok(())
    } else {
        Err(Status::GRAPH_EXEC_UPDATE_FAILURE)
    }
}

pub fn cuGraphExecUpdate(
    cpu: &mut Cpu,
    handle: CUgraphExec,
    graph: CUgraph,
    error_node: Option<&mut CUgraphNode>,
    result: &mut u32,
) -> Result {
    let info = update(cpu, handle, graph)?;
    optionally(error_node, info.error_node);
    *result = info.result;
    update_status(info)
}

pub fn cuGraphExecUpdate_v2(
    cpu: &mut Cpu,
    handle: CUgraphExec,
    graph: CUgraph,
    out: Untyped,
) -> Result {
    valid(!out.is_null())?;
    let info = update(cpu, handle, graph)?;
    out.write(info)?;
    update_status(info)
}

fn switchable(cpu: &mut Cpu, handle: CUgraphExec, node: CUgraphNode) -> Result<&mut Step> {
    let step = cpu.instance(handle)?.plan.step(node)?;
    valid(step.can_be_disabled()).map(|()| step)
}

pub fn cuGraphNodeSetEnabled(
    cpu: &mut Cpu,
    handle: CUgraphExec,
    node: CUgraphNode,
    enabled: u32,
) -> Result {
    switchable(cpu, handle, node)?.enabled = enabled != 0;
    Ok(())
}

pub fn cuGraphNodeGetEnabled(
    cpu: &mut Cpu,
    handle: CUgraphExec,
    node: CUgraphNode,
    enabled: &mut u32,
) -> Result {
    *enabled = switchable(cpu, handle, node)?.enabled.into();
    Ok(())
}
