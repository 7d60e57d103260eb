//! Graphs' conditional nodes and user objects.

use std::sync::mpsc;
use std::time::Duration;

use CUgraphConditionalNodeType::*;

use super::graphs::{add_append, instantiate, new_graph};
use super::harness::*;

/// Adds a node with this many bodies, whose handle starts each launch as `value`.
fn conditional(
    gpu: &Gpu,
    graph: CUgraph,
    kind: CUgraphConditionalNodeType,
    size: u32,
    value: u32,
) -> (u64, Vec<CUgraph>) {
    let handle = get!(|out| cuGraphConditionalHandleCreate(
        out,
        graph,
        gpu.context,
        value,
        CU_GRAPH_COND_ASSIGN_DEFAULT
    ));
    let mut params = with!(CUgraphNodeParams {
        type_: CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL
    });
    params.__bindgen_anon_1.conditional = with!(CUDA_CONDITIONAL_NODE_PARAMS {
        handle: handle,
        type_: kind,
        size: size,
        ctx: gpu.context
    });
    let _: CUgraphNode = get!(|out| cuGraphAddNode_v2(out, graph, null(), null(), 0, &mut params));
    // SAFETY: the driver has pointed this at that many graphs.
    let bodies = unsafe {
        std::slice::from_raw_parts(
            params.__bindgen_anon_1.conditional.phGraph_out,
            size as usize,
        )
    };
    (handle, bodies.to_vec())
}

#[test]
fn a_branch_runs_the_body_that_its_value_picks() {
    let gpu = Gpu::new();
    for (kind, size, value, expected) in [
        (CU_GRAPH_COND_TYPE_IF, 1, 7, 1),
        (CU_GRAPH_COND_TYPE_IF, 1, 0, 0),
        (CU_GRAPH_COND_TYPE_IF, 2, 0, 2),
        (CU_GRAPH_COND_TYPE_SWITCH, 3, 2, 3),
        (CU_GRAPH_COND_TYPE_SWITCH, 3, 3, 0),
    ] {
        let (graph, number) = (new_graph(), upload(&[0]));
        for (digit, body) in (1..).zip(conditional(&gpu, graph, kind, size, value).1) {
            add_append(&gpu, body, &[], number, digit);
        }
        ok!(cuGraphLaunch(instantiate(graph), DEFAULT));
        assert_eq!(download(number), [expected], "{kind:?} on {value}");
    }
}

/// A graph that appends a 4 to `number` until it has counted `left` down to zero.
fn counting_loop(gpu: &Gpu, number: u64, left: u64) -> CUgraphExec {
    let (graph, stream) = (new_graph(), non_blocking());
    let (handle, bodies) = conditional(gpu, graph, CU_GRAPH_COND_TYPE_WHILE, 1, 1);
    let count_down = function(load(super::heap::SERVICES), "count_down");
    let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    ok!(cuStreamBeginCaptureToGraph(
        stream,
        bodies[0],
        null(),
        null(),
        0,
        mode
    ));
    gpu.append(stream, number, 4);
    ok!(launch(count_down, stream, args![handle, left]));
    let _: CUgraph = get!(|out| cuStreamEndCapture(stream, out));
    assert_ne!(
        call!(cuGraphClone(&mut null_mut(), graph)),
        CUresult::CUDA_SUCCESS
    );
    instantiate(graph)
}

fn loop_until_a_kernel_says_so() {
    let (gpu, stream) = (Gpu::new(), DEFAULT);
    let (number, left) = (upload(&[0]), upload(&[0]));
    let instance = counting_loop(&gpu, number, left);
    for (turns, expected) in [(3, 444), (2, 44444)] {
        ok!(cuMemsetD32Async(left, turns, 1, stream));
        ok!(cuGraphLaunch(instance, stream));
        assert_eq!(download(number), [expected]);
    }
    ok!(cuMemFree_v2(number));
    ok!(cuMemFree_v2(left));
}

#[test]
fn a_loop_runs_until_a_kernel_says_so() {
    loop_until_a_kernel_says_so();
}

#[test]
fn cpu_only_the_checks_follow_a_loop() {
    let child = crate::support::child()
        .set("backend", "cpu")
        .set("checks", "all");
    child
        .run(|| {
            loop_until_a_kernel_says_so();
            let (gpu, both) = (Gpu::new(), upload(&[0, 1]));
            ok!(cuGraphLaunch(counting_loop(&gpu, both, both + 8), DEFAULT));
            fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
        })
        .assert_logged(&[
            "kernel `count_down` read past the end of buf#3",
            "in 3 launches",
        ]);
}

#[test]
fn a_user_object_lives_until_its_last_graph_and_launch_are_done() {
    unsafe extern "C" fn destroy(sender: *mut c_void) {
        // SAFETY: it is the box made below, and the driver calls this once.
        _ = unsafe { Box::from_raw(sender.cast::<mpsc::Sender<()>>()) }.send(());
    }
    let ((sender, destroyed), gpu) = (mpsc::channel::<()>(), Gpu::new());
    let (graph, stream, data) = (new_graph(), non_blocking(), Box::into_raw(Box::new(sender)));
    let object = get!(|out| cuUserObjectCreate(out, data.cast(), Some(destroy), 2, 1));
    ok!(cuGraphRetainUserObject(
        graph,
        object,
        1,
        CUuserObjectRetain_flags::CU_GRAPH_USER_OBJECT_MOVE as u32
    ));
    ok!(cuUserObjectRelease(object, 1));
    add_append(&gpu, graph, &[], upload(&[0]), 1);
    let clone = get!(|out| cuGraphClone(out, graph));
    ok!(cuGraphReleaseUserObject(graph, object, 1));
    let (instance, gate) = (instantiate(clone), gate(stream));
    ok!(cuGraphDestroy(clone));
    ok!(cuGraphLaunch(instance, stream));
    ok!(cuGraphExecDestroy(instance));
    assert!(destroyed.recv_timeout(Duration::from_millis(50)).is_err());
    drop(gate);
    ok!(cuStreamSynchronize(stream));
    destroyed.recv().unwrap();
}
