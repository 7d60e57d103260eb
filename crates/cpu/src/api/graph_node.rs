//! The nodes of graphs. Each type has a C form of its parameters, which becomes an operation in
//! the same way whether a node is being added, changed, or changed in an instantiated graph.

use std::sync::Arc;

use super::conditional::conditional;
use super::copy::transfer;
use super::graph::check_edge_data;
use super::launch::check_attribute;
use super::pool::{allocation_node, device_for, free_node, grant, properties_on};
use super::prelude::*;
use crate::args::access_descriptions;
use crate::context::CURRENT;
use crate::graph::{NodeType, Operation};
use crate::memory::{DeviceSet, Fill};
use crate::work::HostFunction;

fn kernel_v1(cpu: &mut Cpu, params: &CUDA_KERNEL_NODE_PARAMS_v1) -> Result<Operation> {
    kernel(
        cpu,
        &CUDA_KERNEL_NODE_PARAMS {
            launch: *params,
            kernel: CUkernel(0),
            context: CUcontext(0),
        },
    )
}

fn kernel(cpu: &mut Cpu, params: &CUDA_KERNEL_NODE_PARAMS) -> Result<Operation> {
    let mut request = params.launch;
    if request.func.0 == 0 {
        request.func = CUfunction(params.kernel.0);
    }
    let context = if params.context.0 == 0 {
        CURRENT.get()
    } else {
        params.context
    };
    let launch = cpu.prepare_launch(&request, context, false)?;
    // The older functions ignore the context when they are given a function.
    let is_strict = matches!(
        cpu.function,
        Function::cuGraphAddNode_v3 | Function::cuGraphNodeSetParams_v2
    );
    if is_strict && params.context.0 != 0 && params.context != launch.context {
        return Err(Status::INVALID_CONTEXT);
    }
    Ok(Operation::Work(Work::Launch(Arc::new(launch))))
}

fn memcpy(cpu: &mut Cpu, params: &CUDA_MEMCPY3D) -> Result<Operation> {
    Ok(Operation::Work(Work::Copy(transfer(cpu, *params)?)))
}

fn memset(_: &mut Cpu, params: &CUDA_MEMSET_NODE_PARAMS) -> Result<Operation> {
    Ok(Operation::Work(Work::Fill(Fill::new(*params)?)))
}

fn host(_: &mut Cpu, params: &CUDA_HOST_NODE_PARAMS) -> Result<Operation> {
    Ok(Operation::Work(Work::Host(HostFunction::plain(
        params.function,
        params.user_data,
    )?)))
}

fn child(_: &mut Cpu, graph: CUgraph) -> Result<Operation> {
    Ok(Operation::Child(graph))
}

fn event_record(cpu: &mut Cpu, event: CUevent) -> Result<Operation> {
    cpu.event(event).map(|_| Operation::RecordEvent(event))
}

fn event_wait(cpu: &mut Cpu, event: CUevent) -> Result<Operation> {
    cpu.event(event).map(|_| Operation::WaitEvent(event))
}

/// Also writes the address back into the parameters.
fn mem_alloc(cpu: &mut Cpu, pointer: Untyped) -> Result<Operation> {
    let params: CUDA_MEM_ALLOC_NODE_PARAMS = pointer.read()?;
    let device = device_for(cpu, params.pool_props.memory)?;
    let access = DeviceSet::only(device);
    grant(
        cpu,
        &access,
        access_descriptions(&params)?.first(params.access_desc_count)?,
    )?;
    valid(params.bytesize > 0)?;
    let (operation, dptr) = allocation_node(cpu, params.bytesize, device, access)?;
    pointer
        .write(CUDA_MEM_ALLOC_NODE_PARAMS { dptr, ..params })
        .map(|()| operation)
}

fn mem_free(_: &mut Cpu, address: CUdeviceptr) -> Result<Operation> {
    free_node(address)
}

/// From a `CUgraphNodeParams`: the type of a node, and then that type's parameters.
fn tagged(cpu: &mut Cpu, tagged: Untyped) -> Result<Operation> {
    let (tag, params) = (tagged.read::<u32>()?, tagged.field(16));
    match NodeType::from_c(tag) {
        Some(NodeType::Kernel) => kernel(cpu, &params.read()?),
        Some(NodeType::Memcpy) => memcpy(cpu, &params.read::<CUDA_MEMCPY_NODE_PARAMS>()?.copy),
        Some(NodeType::Memset) => memset(cpu, &params.read()?),
        Some(NodeType::Host) => host(cpu, &params.read()?),
        Some(NodeType::Graph) if params.field(8).read::<u32>()? != 0 => {
            Err(cpu.unsupported("moving a child graph"))
        }
        Some(NodeType::Graph) => child(cpu, params.read()?),
        Some(NodeType::Empty) => Ok(Operation::Work(Work::Nothing)),
        Some(NodeType::WaitEvent) => event_wait(cpu, params.read()?),
        Some(NodeType::EventRecord) => event_record(cpu, params.read()?),
        Some(NodeType::MemAlloc) => mem_alloc(cpu, params),
        Some(NodeType::MemFree) => mem_free(cpu, params.read()?),
        Some(NodeType::Conditional) => conditional(cpu, params),
        Some(NodeType::BatchMemOp) | None => Err(cpu.unsupported(&format!("nodes of type {tag}"))),
    }
}

/// Being cooperative is an attribute, which new parameters leave as it was.
fn keep_attributes(old: &Operation, new: &mut Operation) -> Result {
    if let (Operation::Work(Work::Launch(old)), Operation::Work(Work::Launch(new))) = (old, new) {
        Arc::make_mut(new).cooperative = old.cooperative;
        new.check_residency().map_err(|(status, _)| status)?;
    }
    Ok(())
}

fn set(cpu: &mut Cpu, node: CUgraphNode, mut operation: Operation) -> Result {
    keep_attributes(&cpu.graphs.node(node)?.operation, &mut operation)?;
    cpu.graphs.set_operation(node, operation)
}

fn set_in_instance(
    cpu: &mut Cpu,
    instance: CUgraphExec,
    node: CUgraphNode,
    mut operation: Operation,
) -> Result {
    let state = &mut **cpu;
    let step = state
        .instances
        .get_mut(&instance)
        .ok_or(Status::INVALID_VALUE)?
        .plan
        .step(node)?;
    valid(!operation.is_unique())?;
    keep_attributes(step.operation(), &mut operation)?;
    step.set_operation(&state.graphs, operation)
}

/// Defines the functions that add a node of a type, change one, and change one in an instance.
/// Those for copies and fills end in a context, which makes no difference here.
macro_rules! node_functions {
    ($($make:ident($params:ty) {
        $(add: $add:ident($($add_context:ty)?),)?
        $(set: $set:ident,)?
        $(exec: $exec:ident($($exec_context:ty)?),)?
    })*) => {$(
        $(pub fn $add(
            cpu: &mut Cpu, node: &mut CUgraphNode, graph: CUgraph, after: Array<CUgraphNode>,
            count: usize, params: $params, $(_: $add_context)?
        ) -> Result {
            let operation = $make(cpu, params)?;
            *node = cpu.graphs.add_node(graph, after.first(count)?, operation)?;
            Ok(())
        })?

        $(pub fn $set(cpu: &mut Cpu, node: CUgraphNode, params: $params) -> Result {
            let operation = $make(cpu, params)?;
            set(cpu, node, operation)
        })?

        $(pub fn $exec(
            cpu: &mut Cpu, instance: CUgraphExec, node: CUgraphNode, params: $params,
            $(_: $exec_context)?
        ) -> Result {
            let operation = $make(cpu, params)?;
            set_in_instance(cpu, instance, node, operation)
        })?
    )*};
}

node_functions! {
    kernel_v1(&CUDA_KERNEL_NODE_PARAMS_v1) {
        add: cuGraphAddKernelNode(),
        set: cuGraphKernelNodeSetParams,
        exec: cuGraphExecKernelNodeSetParams(),
    }
    kernel(&CUDA_KERNEL_NODE_PARAMS) {
        add: cuGraphAddKernelNode_v2(),
        set: cuGraphKernelNodeSetParams_v2,
        exec: cuGraphExecKernelNodeSetParams_v2(),
    }
    memcpy(&CUDA_MEMCPY3D) {
        add: cuGraphAddMemcpyNode(CUcontext),
        set: cuGraphMemcpyNodeSetParams,
        exec: cuGraphExecMemcpyNodeSetParams(CUcontext),
    }
    memset(&CUDA_MEMSET_NODE_PARAMS) {
        add: cuGraphAddMemsetNode(CUcontext),
        set: cuGraphMemsetNodeSetParams,
        exec: cuGraphExecMemsetNodeSetParams(CUcontext),
    }
    host(&CUDA_HOST_NODE_PARAMS) {
        add: cuGraphAddHostNode(),
        set: cuGraphHostNodeSetParams,
        exec: cuGraphExecHostNodeSetParams(),
    }
    child(CUgraph) {
        add: cuGraphAddChildGraphNode(),
        exec: cuGraphExecChildGraphNodeSetParams(),
    }
    event_record(CUevent) {
        add: cuGraphAddEventRecordNode(),
        set: cuGraphEventRecordNodeSetEvent,
        exec: cuGraphExecEventRecordNodeSetEvent(),
    }
    event_wait(CUevent) {
        add: cuGraphAddEventWaitNode(),
        set: cuGraphEventWaitNodeSetEvent,
        exec: cuGraphExecEventWaitNodeSetEvent(),
    }
    mem_alloc(Untyped) {
        add: cuGraphAddMemAllocNode(),
    }
    mem_free(CUdeviceptr) {
        add: cuGraphAddMemFreeNode(),
    }
    tagged(Untyped) {
        add: cuGraphAddNode(),
        set: cuGraphNodeSetParams,
        exec: cuGraphExecNodeSetParams(),
    }
}
pub use cuGraphNodeSetParams as cuGraphNodeSetParams_v2;

pub fn cuGraphAddNode_v2(
    cpu: &mut Cpu,
    node: &mut CUgraphNode,
    graph: CUgraph,
    after: Array<CUgraphNode>,
    edge_data: Untyped,
    count: usize,
    params: Untyped,
) -> Result {
    check_edge_data(cpu, edge_data, count)?;
    cuGraphAddNode(cpu, node, graph, after, count, params)
}
pub use cuGraphAddNode_v2 as cuGraphAddNode_v3;

pub fn cuGraphAddEmptyNode(
    cpu: &mut Cpu,
    node: &mut CUgraphNode,
    graph: CUgraph,
    after: Array<CUgraphNode>,
    count: usize,
) -> Result {
    *node = cpu
        .graphs
        .add_node(graph, after.first(count)?, Operation::Work(Work::Nothing))?;
    Ok(())
}

pub fn cuGraphNodeGetType(cpu: &mut Cpu, node: CUgraphNode, node_type: &mut u32) -> Result {
    *node_type = cpu.graphs.node(node)?.operation.node_type() as u32;
    Ok(())
}

/// Gives `$value` if the node's operation matches `$pattern`, and otherwise returns an error.
macro_rules! expect {
    ($node:expr, $pattern:pat => $value:expr) => {
        match &$node.operation {
            $pattern => $value,
            _ => return Err(Status::INVALID_VALUE),
        }
    };
}

pub fn cuGraphKernelNodeGetParams(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUDA_KERNEL_NODE_PARAMS_v1,
) -> Result {
    let node = cpu.graphs.node(node)?;
    let launch = expect!(node, Operation::Work(Work::Launch(launch)) => launch);
    let arguments = node.exposed.get_or_insert_default();
    arguments.show(launch);
    *out = CUDA_KERNEL_NODE_PARAMS_v1 {
        func: launch.function,
        grid: launch.shape.grid,
        block: launch.shape.block,
        shared_mem_bytes: launch.shape.dynamic_shared,
        kernel_params: arguments.pointers.as_mut_ptr().cast(),
        extra: std::ptr::null_mut(),
    };
    Ok(())
}

pub fn cuGraphKernelNodeGetParams_v2(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUDA_KERNEL_NODE_PARAMS,
) -> Result {
    cuGraphKernelNodeGetParams(cpu, node, &mut out.launch)?;
    out.kernel = CUkernel(0);
    out.context =
        expect!(cpu.graphs.node(node)?, Operation::Work(Work::Launch(launch)) => launch.context);
    Ok(())
}

pub fn cuGraphMemcpyNodeGetParams(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUDA_MEMCPY3D,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::Work(Work::Copy(copy)) => copy.given);
    Ok(())
}

pub fn cuGraphMemsetNodeGetParams(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUDA_MEMSET_NODE_PARAMS,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::Work(Work::Fill(fill)) => fill.description);
    Ok(())
}

pub fn cuGraphHostNodeGetParams(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUDA_HOST_NODE_PARAMS,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, &Operation::Work(Work::Host(HostFunction::Plain(function, data))) => {
        CUDA_HOST_NODE_PARAMS { function: Some(function), user_data: data as *mut c_void }
    });
    Ok(())
}

pub fn cuGraphChildGraphNodeGetGraph(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUgraph,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::Child(graph) => *graph);
    Ok(())
}

pub fn cuGraphEventRecordNodeGetEvent(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUevent,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::RecordEvent(event) => *event);
    Ok(())
}

pub fn cuGraphEventWaitNodeGetEvent(cpu: &mut Cpu, node: CUgraphNode, out: &mut CUevent) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::WaitEvent(event) => *event);
    Ok(())
}

pub fn cuGraphMemAllocNodeGetParams(cpu: &mut Cpu, node: CUgraphNode, out: Untyped) -> Result {
    let allocation = expect!(cpu.graphs.node(node)?, Operation::Work(Work::Allocate(memory)) => &memory.allocation);
    out.write(CUDA_MEM_ALLOC_NODE_PARAMS {
        pool_props: CUmemPoolProps {
            memory: properties_on(allocation.owner.device),
            max_size: 0,
            reserved: [0; 56],
        },
        access_descs: std::ptr::null(),
        access_desc_count: 0,
        bytesize: allocation.len as usize,
        dptr: allocation.start,
    })
}

pub fn cuGraphMemFreeNodeGetParams(
    cpu: &mut Cpu,
    node: CUgraphNode,
    out: &mut CUdeviceptr,
) -> Result {
    *out = expect!(cpu.graphs.node(node)?, Operation::Work(Work::Free(allocation)) => allocation.start);
    Ok(())
}

pub fn cuGraphKernelNodeGetAttribute(
    cpu: &mut Cpu,
    node: CUgraphNode,
    id: u32,
    out: Untyped,
) -> Result {
    let node = cpu.graphs.node(node)?;
    let cooperative = expect!(node, Operation::Work(Work::Launch(launch)) => launch.cooperative);
    match id {
        launch_attribute::COOPERATIVE => out.write(i32::from(cooperative)),
        _ if launch_attribute::OF_NODES.contains(&id) => {
            out.write(node.attributes.get(&id).copied().unwrap_or_default())
        }
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuGraphKernelNodeSetAttribute(
    cpu: &mut Cpu,
    node: CUgraphNode,
    id: u32,
    value: Untyped,
) -> Result {
    let value = value.read()?;
    valid(launch_attribute::OF_NODES.contains(&id))?;
    check_attribute(cpu, id, value)?;
    let node = cpu.graphs.node(node)?;
    let mut launch = expect!(node, Operation::Work(Work::Launch(launch)) => Arc::clone(launch));
    if id == launch_attribute::COOPERATIVE {
        Arc::make_mut(&mut launch).cooperative = value[0] as u32 != 0;
        launch.check_residency().map_err(|(status, _)| status)?;
        node.operation = Operation::Work(Work::Launch(launch));
    }
    node.attributes.insert(id, value);
    Ok(())
}
