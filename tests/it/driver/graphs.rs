//! Explicit graphs, and updates to instantiated ones.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use CUgraphExecUpdateResult::*;

use super::capture::{begin, end};
use super::harness::*;

pub fn instantiate(graph: CUgraph) -> CUgraphExec {
    get!(|out| cuGraphInstantiateWithFlags(out, graph, 0))
}

pub fn nodes(graph: CUgraph) -> Vec<CUgraphNode> {
    let mut count = get!(|out| cuGraphGetNodes(graph, null_mut(), out));
    let mut nodes = vec![null_mut(); count];
    if count > 0 {
        ok!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count));
    }
    nodes
}

pub fn new_graph() -> CUgraph {
    get!(|out| cuGraphCreate(out, 0))
}

fn append_params(gpu: &Gpu, args: &mut [*mut c_void]) -> CUDA_KERNEL_NODE_PARAMS {
    with!(CUDA_KERNEL_NODE_PARAMS {
        func: gpu.kernel("append"),
        kernelParams: args.as_mut_ptr(),
        gridDimX: 1,
        gridDimY: 1,
        gridDimZ: 1,
        blockDimX: 1,
        blockDimY: 1,
        blockDimZ: 1,
    })
}

pub fn add_append(
    gpu: &Gpu,
    graph: CUgraph,
    after: &[CUgraphNode],
    number: CUdeviceptr,
    digit: u32,
) -> CUgraphNode {
    get!(|out| cuGraphAddKernelNode_v2(
        out,
        graph,
        after.as_ptr(),
        after.len(),
        &append_params(gpu, args![number, digit])
    ))
}

fn connect(graph: CUgraph, from: CUgraphNode, to: CUgraphNode) -> CUresult {
    call!(cuGraphAddDependencies_v2(graph, &from, &to, null(), 1))
}

/// What `number` becomes when the graph is launched with it at zero.
fn outcome(graph: CUgraphExec, number: CUdeviceptr) -> u32 {
    ok!(cuMemsetD32_v2(number, 0, 1));
    ok!(cuGraphLaunch(graph, DEFAULT));
    download::<1>(number)[0]
}

#[test]
fn edges_decide_the_order_and_a_cycle_is_refused() {
    let gpu = Gpu::new();
    let (graph, number) = (new_graph(), upload(&[0]));
    let [three, one, two] = [3, 1, 2].map(|digit| add_append(&gpu, graph, &[], number, digit));
    assert_eq!(connect(graph, two, three), CUresult::CUDA_SUCCESS);
    assert_eq!(connect(graph, one, two), CUresult::CUDA_SUCCESS);
    assert_eq!(connect(graph, one, two), CUresult::CUDA_ERROR_INVALID_VALUE);
    assert_eq!(get!(|out| cuGraphGetRootNodes(graph, out, &mut 1)), one);
    assert_eq!(outcome(instantiate(graph), number), 123);
    assert_eq!(connect(graph, three, one), CUresult::CUDA_SUCCESS);
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuGraphInstantiateWithFlags(&mut null_mut(), graph, 0)
    );
}

#[test]
fn fill_child_copy_host_and_event_nodes_run_in_a_chain() {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" fn look(pinned: *mut c_void) {
        SEEN.store(host_word(pinned as u64).load(SeqCst), SeqCst);
    }
    let gpu = Gpu::new();
    let (graph, child, number, done) = (new_graph(), new_graph(), upload(&[0]), event());
    let pinned = get!(|out| cuMemAllocHost_v2(out, 4));
    add_append(&gpu, child, &[], number, 2);

    let fill = CUDA_MEMSET_NODE_PARAMS {
        dst: number,
        pitch: 0,
        value: 4,
        elementSize: 4,
        width: 1,
        height: 1,
    };
    let node = get!(|out| cuGraphAddMemsetNode(out, graph, null(), 0, &fill, gpu.context));
    let node = get!(|out| cuGraphAddChildGraphNode(out, graph, &node, 1, child));
    let copy = with!(CUDA_MEMCPY3D {
        srcMemoryType: CUmemorytype::CU_MEMORYTYPE_DEVICE,
        srcDevice: number,
        dstMemoryType: CUmemorytype::CU_MEMORYTYPE_HOST,
        dstHost: pinned,
        WidthInBytes: 4,
        Height: 1,
        Depth: 1,
    });
    let node = get!(|out| cuGraphAddMemcpyNode(out, graph, &node, 1, &copy, gpu.context));
    assert_eq!(
        get!(|out| cuGraphNodeGetType(node, out)),
        CUgraphNodeType::CU_GRAPH_NODE_TYPE_MEMCPY
    );
    let host = CUDA_HOST_NODE_PARAMS {
        fn_: Some(look),
        userData: pinned,
    };
    let node = get!(|out| cuGraphAddHostNode(out, graph, &node, 1, &host));
    let mut record = with!(CUgraphNodeParams {
        type_: CUgraphNodeType::CU_GRAPH_NODE_TYPE_EVENT_RECORD
    });
    record.__bindgen_anon_1.eventRecord.event = done;
    ok!(cuGraphAddNode_v2(
        &mut null_mut(),
        graph,
        &node,
        null(),
        1,
        &mut record
    ));

    // The instance is a snapshot, and the child was copied.
    ok!(cuGraphDestroy(child));
    let instance = instantiate(graph);
    ok!(cuGraphDestroy(graph));
    ok!(cuGraphLaunch(instance, non_blocking()));
    ok!(cuEventSynchronize(done));
    assert_eq!(SEEN.load(SeqCst), 42);
}

#[test]
fn a_clone_changes_apart_from_its_original() {
    let gpu = Gpu::new();
    let (graph, number) = (new_graph(), upload(&[0]));
    let first = add_append(&gpu, graph, &[], number, 1);
    let second = add_append(&gpu, graph, &[first], number, 2);
    let clone = get!(|out| cuGraphClone(out, graph));
    ok!(cuGraphDestroyNode(get!(|out| cuGraphNodeFindInClone(
        out, first, clone
    ))));

    let mut params = get!(|out| cuGraphKernelNodeGetParams_v2(second, out));
    // SAFETY: the node has two arguments, and the second is a `u32`.
    assert_eq!(unsafe { *(*params.kernelParams.add(1)).cast::<u32>() }, 2);
    let nine = 9_u32;
    let args = args![number, nine];
    params.kernelParams = args.as_mut_ptr();
    ok!(cuGraphKernelNodeSetParams_v2(second, &params));
    assert_eq!(outcome(instantiate(graph), number), 19);
    assert_eq!(outcome(instantiate(clone), number), 2);
}

#[test]
fn a_node_of_an_instance_can_be_changed_or_switched_off() {
    let gpu = Gpu::new();
    let (graph, number) = (new_graph(), upload(&[0]));
    let first = add_append(&gpu, graph, &[], number, 1);
    let second = add_append(&gpu, graph, &[first], number, 2);
    let instance = instantiate(graph);
    ok!(cuGraphExecKernelNodeSetParams_v2(
        instance,
        second,
        &append_params(&gpu, args![number, 5_u32])
    ));
    assert_eq!(outcome(instance, number), 15);
    ok!(cuGraphNodeSetEnabled(instance, first, 0));
    assert_eq!(outcome(instance, number), 5);
    assert_eq!(outcome(instantiate(graph), number), 12);
}

#[test]
fn an_update_takes_new_parameters_but_no_new_shape() {
    let gpu = Gpu::new();
    let (number, stream) = (upload(&[0]), non_blocking());
    let appending = |digits: &[u32]| {
        begin(stream);
        digits
            .iter()
            .for_each(|&digit| gpu.append(stream, number, digit));
        end(stream)
    };
    let instance = instantiate(appending(&[1, 2]));
    let update = |graph| {
        let mut info = with!(CUgraphExecUpdateResultInfo {});
        (
            call!(cuGraphExecUpdate_v2(instance, graph, &mut info)),
            info.result,
        )
    };
    assert_eq!(
        update(appending(&[3, 4])),
        (CUresult::CUDA_SUCCESS, CU_GRAPH_EXEC_UPDATE_SUCCESS)
    );
    let refused = CUresult::CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
    assert_eq!(
        update(appending(&[5, 6, 7])),
        (refused, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED)
    );
    gpu.append(begin(stream), number, 8);
    ok!(cuMemsetD32Async(number, 0, 1, stream));
    assert_eq!(
        update(end(stream)),
        (refused, CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED)
    );
    assert_eq!(outcome(instance, number), 34);
}

#[test]
fn launches_of_one_instance_follow_each_other_across_streams() {
    let gpu = Gpu::new();
    let (graph, number, held, other) = (new_graph(), upload(&[0]), non_blocking(), non_blocking());
    add_append(&gpu, graph, &[], number, 2);
    let instance = instantiate(graph);
    gpu.append(held, number, 0);
    let gate = gate(held);
    gpu.append(held, number, 1);
    ok!(cuGraphLaunch(instance, held));
    ok!(cuGraphLaunch(instance, other));
    drop(gate);
    assert_eq!(download(number), [122]);
}
