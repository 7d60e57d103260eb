//! The nodes whose parameters name a kernel, a symbol or a context, and so differ from the driver's.

use std::mem::offset_of;

use super::kernel::{function, known_as};
use super::prelude::*;
use super::transfer::{destination_in, source_in};

fn kernel_node(rt: &Runtime, params: Ptr) -> Result<CUDA_KERNEL_NODE_PARAMS> {
    let mut launch: CUDA_KERNEL_NODE_PARAMS_v1 = params.read()?;
    launch.func = function(rt, Ptr(launch.func.0))?;
    Ok(CUDA_KERNEL_NODE_PARAMS {
        launch,
        kernel: CUkernel(0),
        context: CUcontext(0),
    })
}

pub fn cudaGraphAddKernelNode(
    rt: &Runtime,
    out: Ptr,
    graph: Ptr,
    after: Ptr,
    count: usize,
    params: Ptr,
) -> Result {
    let params = kernel_node(rt, params)?;
    call!(
        rt.layer()?,
        cuGraphAddKernelNode_v2(out, graph, after, count, &raw const params)
    )
}

pub fn cudaGraphKernelNodeSetParams(rt: &Runtime, node: Ptr, params: Ptr) -> Result {
    let params = kernel_node(rt, params)?;
    call!(
        rt.layer()?,
        cuGraphKernelNodeSetParams_v2(node, &raw const params)
    )
}

pub fn cudaGraphExecKernelNodeSetParams(
    rt: &Runtime,
    instance: Ptr,
    node: Ptr,
    params: Ptr,
) -> Result {
    let params = kernel_node(rt, params)?;
    call!(
        rt.layer()?,
        cuGraphExecKernelNodeSetParams_v2(instance, node, &raw const params)
    )
}

pub fn cudaGraphKernelNodeGetParams(rt: &Runtime, node: Ptr, out: Ptr) -> Result {
    let layer = rt.in_context()?;
    let launch = ask!(layer, |out: CUDA_KERNEL_NODE_PARAMS| {
        cuGraphKernelNodeGetParams_v2(node, out)
    })?
    .launch;
    out.write(CUDA_KERNEL_NODE_PARAMS_v1 {
        func: known_as(rt, launch.func)?,
        ..launch
    })
}

/// Defines the functions that add a copy's node, change one, and change one in an instance.
macro_rules! copy_nodes {
    ($($add:ident, $set:ident, $exec:ident: |$rt:ident $(, $name:ident: $type:ty)*| $copy:block)*) => {$(
        pub fn $add($rt: &Runtime, out: Ptr, graph: Ptr, after: Ptr, count: usize, $($name: $type),*) -> Result {
            let (context, copy) = ($rt.context()?, $copy.for_driver($rt)?);
            call!($rt.layer()?, cuGraphAddMemcpyNode(out, graph, after, count, &raw const copy, context))
        }

        pub fn $set($rt: &Runtime, node: Ptr, $($name: $type),*) -> Result {
            let (layer, copy) = ($rt.in_context()?, $copy.for_driver($rt)?);
            call!(layer, cuGraphMemcpyNodeSetParams(node, &raw const copy))
        }

        pub fn $exec($rt: &Runtime, instance: Ptr, node: Ptr, $($name: $type),*) -> Result {
            let (context, copy) = ($rt.context()?, $copy.for_driver($rt)?);
            call!($rt.layer()?, cuGraphExecMemcpyNodeSetParams(instance, node, &raw const copy, context))
        }
    )*};
}

copy_nodes! {
    cudaGraphAddMemcpyNode, cudaGraphMemcpyNodeSetParams, cudaGraphExecMemcpyNodeSetParams:
    |rt, params: Ptr| { params.read::<Copy3D>()?.in_bytes(rt)? }

    cudaGraphAddMemcpyNode1D, cudaGraphMemcpyNodeSetParams1D, cudaGraphExecMemcpyNodeSetParams1D:
    |rt, dst: Ptr, src: Ptr, size: usize, kind: u32| { Copy3D::linear(dst, src, size, kind) }

    cudaGraphAddMemcpyNodeToSymbol, cudaGraphMemcpyNodeSetParamsToSymbol, cudaGraphExecMemcpyNodeSetParamsToSymbol:
    |rt, symbol: Ptr, src: Ptr, size: usize, offset: usize, kind: u32| {
        Copy3D::linear(destination_in(rt, symbol, size, offset, kind)?, src, size, kind)
    }

    cudaGraphAddMemcpyNodeFromSymbol, cudaGraphMemcpyNodeSetParamsFromSymbol, cudaGraphExecMemcpyNodeSetParamsFromSymbol:
    |rt, dst: Ptr, symbol: Ptr, size: usize, offset: usize, kind: u32| {
        Copy3D::linear(dst, source_in(rt, symbol, size, offset, kind)?, size, kind)
    }
}

pub fn cudaGraphMemcpyNodeGetParams(rt: &Runtime, node: Ptr, out: Ptr) -> Result {
    let copy = ask!(rt.in_context()?, |out: CUDA_MEMCPY3D| {
        cuGraphMemcpyNodeGetParams(node, out)
    })?;
    out.write(Copy3D::from_driver(rt, copy)?)
}

pub fn cudaGraphAddMemsetNode(
    rt: &Runtime,
    out: Ptr,
    graph: Ptr,
    after: Ptr,
    count: usize,
    params: Ptr,
) -> Result {
    call!(
        rt.layer()?,
        cuGraphAddMemsetNode(out, graph, after, count, params, rt.context()?)
    )
}

pub fn cudaGraphExecMemsetNodeSetParams(
    rt: &Runtime,
    instance: Ptr,
    node: Ptr,
    params: Ptr,
) -> Result {
    call!(
        rt.layer()?,
        cuGraphExecMemsetNodeSetParams(instance, node, params, rt.context()?)
    )
}

pub fn cudaGraphConditionalHandleCreate(
    rt: &Runtime,
    out: Ptr,
    graph: Ptr,
    default: u32,
    flags: u32,
) -> Result {
    call!(
        rt.layer()?,
        cuGraphConditionalHandleCreate(out, graph, rt.context()?, default, flags)
    )
}

/// Makes a call with the driver's form of a `cudaGraphNodeParams`, which is a node's type and then its
/// parameters. What the driver answers through those goes back to the program.
fn tagged(rt: &Runtime, given: Ptr, call: impl FnOnce(Ptr) -> Result) -> Result {
    const KERNEL: u32 = 0;
    const MEMCPY: u32 = 1;
    const MEMSET: u32 = 2;
    const ALLOCATION: u32 = 10;
    const CONDITIONAL: u32 = 13;
    const PARAMETERS: usize = 16;
    let (context, mut whole): (_, [u64; 32]) = (rt.context()?, given.read()?);
    let copy = Ptr(&raw mut whole as usize);
    let (theirs, ours) = (given.field(PARAMETERS), copy.field(PARAMETERS));
    let mut answer = None;
    match given.read()? {
        KERNEL => ours.write(kernel_node(rt, theirs)?)?,
        MEMCPY => {
            let given: Copy3D = theirs
                .field(offset_of!(CUDA_MEMCPY_NODE_PARAMS, copy))
                .read()?;
            let (flags, copy) = (theirs.read()?, given.in_bytes(rt)?.for_driver(rt)?);
            ours.write(CUDA_MEMCPY_NODE_PARAMS {
                flags,
                reserved: 0,
                context,
                copy,
            })?;
        }
        MEMSET => ours
            .field(size_of::<CUDA_MEMSET_NODE_PARAMS>())
            .write(context)?,
        ALLOCATION => answer = Some(offset_of!(CUDA_MEM_ALLOC_NODE_PARAMS, dptr)),
        CONDITIONAL => {
            ours.field(offset_of!(CUDA_CONDITIONAL_NODE_PARAMS, context))
                .write(context)?;
            answer = Some(offset_of!(CUDA_CONDITIONAL_NODE_PARAMS, bodies));
        }
        _ => {}
    }
    call(copy)?;
    answer.map_or(Ok(()), |at| {
        theirs.field(at).write(ours.field(at).read::<Ptr>()?)
    })
}

pub fn cudaGraphAddNode(
    rt: &Runtime,
    out: Ptr,
    graph: Ptr,
    after: Ptr,
    edges: Ptr,
    count: usize,
    params: Ptr,
) -> Result {
    tagged(rt, params, |params| {
        call!(
            rt.layer()?,
            cuGraphAddNode_v2(out, graph, after, edges, count, params)
        )
    })
}

pub fn cudaGraphAddNode_12(
    rt: &Runtime,
    out: Ptr,
    graph: Ptr,
    after: Ptr,
    count: usize,
    params: Ptr,
) -> Result {
    cudaGraphAddNode(rt, out, graph, after, Ptr::NULL, count, params)
}

pub use cudaGraphAddNode as cudaGraphAddNode_v2;

pub fn cudaGraphNodeSetParams(rt: &Runtime, node: Ptr, params: Ptr) -> Result {
    tagged(rt, params, |params| {
        call!(rt.layer()?, cuGraphNodeSetParams(node, params))
    })
}

pub fn cudaGraphExecNodeSetParams(rt: &Runtime, instance: Ptr, node: Ptr, params: Ptr) -> Result {
    tagged(rt, params, |params| {
        call!(
            rt.layer()?,
            cuGraphExecNodeSetParams(instance, node, params)
        )
    })
}
