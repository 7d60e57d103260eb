//! Instantiating graphs, updating the instances and launching them.

use ocannl_debug_sys::abi::graph_instantiate::*;

use super::prelude::*;
use crate::executable::{Instance, Plan, Step};

pub fn cuGraphInstantiateWithFlags(
    driver: &mut Driver,
    handle: &mut CUgraphExec,
    graph: CUgraph,
    flags: u64,
) -> Result {
    valid(flags & !(AUTO_FREE_ON_LAUNCH | DEVICE_LAUNCH | USE_NODE_PRIORITY) == 0)?;
    if flags & DEVICE_LAUNCH != 0 {
        valid(flags & AUTO_FREE_ON_LAUNCH == 0)?;
        return Err(driver.unsupported("graphs that a device launches"));
    }
    if driver.graphs.get(graph)?.manages_memory() {
        valid(
            driver
                .instances
                .values()
                .all(|instance| instance.graph != graph),
        )?;
    }
    let plan = Plan::of(&driver.graphs, graph)?;
    *handle = CUgraphExec(fresh_handle());
    driver.instances.insert(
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
    driver: &mut Driver,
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
    cuGraphInstantiateWithFlags(driver, handle, graph, 0)
}
pub use cuGraphInstantiate_v2 as cuGraphInstantiate;

pub fn cuGraphInstantiateWithParams(
    driver: &mut Driver,
    handle: &mut CUgraphExec,
    graph: CUgraph,
    pointer: Untyped,
) -> Result {
    let params: CUDA_GRAPH_INSTANTIATE_PARAMS = pointer.read()?;
    let result = cuGraphInstantiateWithFlags(driver, handle, graph, params.flags & !UPLOAD);
    pointer.write(CUDA_GRAPH_INSTANTIATE_PARAMS {
        error_node: CUgraphNode(0),
        result: result.is_err().into(),
        ..params
    })?;
    result
}

pub fn cuGraphExecDestroy(driver: &mut Driver, handle: CUgraphExec) -> Result {
    valid(driver.instances.remove(&handle).is_some())
}

pub fn cuGraphExecGetFlags(driver: &mut Driver, handle: CUgraphExec, flags: &mut u64) -> Result {
    *flags = driver.instance(handle)?.flags;
    Ok(())
}

/// The graph is already where it will run.
pub fn cuGraphUpload(driver: &mut Driver, handle: CUgraphExec, stream: CUstream) -> Result {
    driver.stream(stream)?;
    driver.instance(handle).map(drop)
}

pub fn cuGraphLaunch(driver: &mut Driver, handle: CUgraphExec, stream: CUstream) -> Result {
    let stream = driver.stream(stream)?;
    driver.refuse_in_capture(stream)?;
    driver.launch_graph(handle, stream)
}

fn update(
    driver: &mut Driver,
    handle: CUgraphExec,
    graph: CUgraph,
) -> Result<CUgraphExecUpdateResultInfo> {
    let plan = Plan::of(&driver.graphs, graph)?;
    Ok(match driver.instance(handle)?.plan.update(plan) {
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
    driver: &mut Driver,
    handle: CUgraphExec,
    graph: CUgraph,
    error_node: Option<&mut CUgraphNode>,
    result: &mut u32,
) -> Result {
    let info = update(driver, handle, graph)?;
    optionally(error_node, info.error_node);
    *result = info.result;
    update_status(info)
}

pub fn cuGraphExecUpdate_v2(
    driver: &mut Driver,
    handle: CUgraphExec,
    graph: CUgraph,
    out: Untyped,
) -> Result {
    valid(!out.is_null())?;
    let info = update(driver, handle, graph)?;
    out.write(info)?;
    update_status(info)
}

fn switchable(driver: &mut Driver, handle: CUgraphExec, node: CUgraphNode) -> Result<&mut Step> {
    let step = driver.instance(handle)?.plan.step(node)?;
    valid(step.can_be_disabled()).map(|()| step)
}

pub fn cuGraphNodeSetEnabled(
    driver: &mut Driver,
    handle: CUgraphExec,
    node: CUgraphNode,
    enabled: u32,
) -> Result {
    switchable(driver, handle, node)?.enabled = enabled != 0;
    Ok(())
}

pub fn cuGraphNodeGetEnabled(
    driver: &mut Driver,
    handle: CUgraphExec,
    node: CUgraphNode,
    enabled: &mut u32,
) -> Result {
    *enabled = switchable(driver, handle, node)?.enabled.into();
    Ok(())
}
