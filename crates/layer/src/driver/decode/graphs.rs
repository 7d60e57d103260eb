//! Stream capture and graphs.

use ocannl_debug_sys::abi::*;
use ocannl_debug_trace::op::{GraphId, Op, StreamId, Subject};

use super::launches::{self, Arguments};
use super::{Decoder, copies, raw};
use crate::driver::model;

fn new_graph() -> GraphId {
    GraphId(model().counts.graphs.next())
}

/// The handle that the driver writes to `out` stands for `graph`.
fn answer_is<T>(d: &mut Decoder, out: *mut T, graph: GraphId) -> Op {
    d.on_answer(out, move |model, handle| {
        model.set_graph(handle, Some(graph));
    });
    Op::Graph { graph }
}

fn begin_capture(d: &mut Decoder, stream: CUstream, graph: GraphId) -> Op {
    let stream = d.stream(stream);
    d.on_success(move |model| _ = model.captures.insert(Subject::Stream(stream), graph));
    Op::BeginCapture { stream, graph }
}

pub fn cuStreamBeginCapture(d: &mut Decoder, stream: CUstream) -> Op {
    begin_capture(d, stream, new_graph())
}

pub fn cuStreamBeginCapture_v2(d: &mut Decoder, stream: CUstream, _: u32) -> Op {
    cuStreamBeginCapture(d, stream)
}

pub fn cuStreamBeginCaptureToGraph(
    d: &mut Decoder,
    stream: CUstream,
    graph: CUgraph,
    _: *const CUgraphNode,
    _: *const c_void,
    _: usize,
    _: u32,
) -> Op {
    begin_capture(d, stream, d.graph(graph.0))
}

pub fn cuStreamEndCapture(d: &mut Decoder, stream: CUstream, out: *mut CUgraph) -> Op {
    let stream = d.stream(stream);
    let graph = d.call.captured_in.take().unwrap_or(GraphId::UNKNOWN);
    // A capture that was spoiled ends with an error, so this cannot wait for success.
    model().captures.retain(|_, it| *it != graph);
    answer_is(d, out, graph);
    Op::EndCapture { stream, graph }
}

pub fn cuGraphCreate(d: &mut Decoder, out: *mut CUgraph, _: u32) -> Op {
    answer_is(d, out, new_graph())
}

pub fn cuGraphClone(d: &mut Decoder, out: *mut CUgraph, _: CUgraph) -> Op {
    answer_is(d, out, new_graph())
}

pub fn cuGraphInstantiateWithFlags(
    d: &mut Decoder,
    out: *mut CUgraphExec,
    graph: CUgraph,
    _: u64,
) -> Op {
    answer_is(d, out, d.graph(graph.0))
}

pub fn cuGraphInstantiateWithParams(
    d: &mut Decoder,
    out: *mut CUgraphExec,
    graph: CUgraph,
    _: *mut c_void,
) -> Op {
    answer_is(d, out, d.graph(graph.0))
}

pub fn cuGraphInstantiate(
    d: &mut Decoder,
    out: *mut CUgraphExec,
    graph: CUgraph,
    _: *mut CUgraphNode,
    _: *mut c_char,
    _: usize,
) -> Op {
    answer_is(d, out, d.graph(graph.0))
}

pub fn cuGraphExecUpdate_v2(
    d: &mut Decoder,
    executable: CUgraphExec,
    graph: CUgraph,
    _: *mut c_void,
) -> Op {
    let graph = d.graph(graph.0);
    d.on_success(move |model| {
        model.set_graph(executable.0, Some(graph));
    });
    Op::Graph { graph }
}

pub fn cuGraphExecUpdate(
    d: &mut Decoder,
    executable: CUgraphExec,
    graph: CUgraph,
    _: *mut CUgraphNode,
    _: *mut u32,
) -> Op {
    cuGraphExecUpdate_v2(d, executable, graph, std::ptr::null_mut())
}

fn destroy(d: &mut Decoder, handle: usize) -> Op {
    let graph = d.graph(handle);
    d.on_success(move |model| {
        if model.graphs.get(&handle) == Some(&graph) {
            model.set_graph(handle, None);
        }
    });
    Op::Graph { graph }
}

pub fn cuGraphDestroy(d: &mut Decoder, graph: CUgraph) -> Op {
    destroy(d, graph.0)
}

pub fn cuGraphExecDestroy(d: &mut Decoder, graph: CUgraphExec) -> Op {
    destroy(d, graph.0)
}

pub fn cuGraphUpload(d: &mut Decoder, graph: CUgraphExec, _: CUstream) -> Op {
    Op::Graph {
        graph: d.graph(graph.0),
    }
}

pub fn cuGraphLaunch(d: &mut Decoder, graph: CUgraphExec, stream: CUstream) -> Op {
    Op::LaunchGraph {
        graph: d.graph(graph.0),
        stream: d.stream(stream),
    }
}

fn add_node(d: &Decoder, graph: CUgraph, node: Option<Op>) -> Op {
    let graph = d.graph(graph.0);
    node.map_or(Op::Graph { graph }, |node| Op::AddNode {
        graph,
        node: Box::new(node),
    })
}

fn kernel_node(d: &mut Decoder, node: CUDA_KERNEL_NODE_PARAMS_v1) -> Op {
    let arguments = Arguments {
        list: node.kernel_params,
        extra: node.extra,
    };
    launches::launch(
        d,
        node.func,
        [node.grid, node.block],
        node.shared_mem_bytes,
        StreamId::UNKNOWN,
        arguments,
    )
}

pub fn cuGraphAddKernelNode(
    d: &mut Decoder,
    _: *mut CUgraphNode,
    graph: CUgraph,
    _: *const CUgraphNode,
    _: usize,
    node: *const CUDA_KERNEL_NODE_PARAMS_v1,
) -> Op {
    let node = raw::read(node).map(|node| kernel_node(d, node));
    add_node(d, graph, node)
}

pub fn cuGraphAddKernelNode_v2(
    d: &mut Decoder,
    _: *mut CUgraphNode,
    graph: CUgraph,
    _: *const CUgraphNode,
    _: usize,
    node: *const CUDA_KERNEL_NODE_PARAMS,
) -> Op {
    let node = raw::read(node).map(|mut node| {
        if node.launch.func.0 == 0 {
            node.launch.func = CUfunction(node.kernel.0);
        }
        kernel_node(d, node.launch)
    });
    add_node(d, graph, node)
}

pub fn cuGraphAddMemcpyNode(
    d: &mut Decoder,
    _: *mut CUgraphNode,
    graph: CUgraph,
    _: *const CUgraphNode,
    _: usize,
    copy: *const CUDA_MEMCPY3D,
    _: CUcontext,
) -> Op {
    add_node(
        d,
        graph,
        raw::read(copy).map(|copy| copies::pitched_copy(d, copy, StreamId::UNKNOWN)),
    )
}

pub fn cuGraphAddMemsetNode(
    d: &mut Decoder,
    _: *mut CUgraphNode,
    graph: CUgraph,
    _: *const CUgraphNode,
    _: usize,
    fill: *const CUDA_MEMSET_NODE_PARAMS,
    _: CUcontext,
) -> Op {
    add_node(
        d,
        graph,
        raw::read(fill).map(|fill| copies::fill(d, fill, StreamId::UNKNOWN)),
    )
}

pub use cuGraphInstantiate as cuGraphInstantiate_v2;
