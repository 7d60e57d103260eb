//! Stream capture, and what ends one.

use CUstreamCaptureMode::*;
use CUstreamCaptureStatus::*;

use super::graphs::{instantiate, nodes};
use super::harness::*;

/// Never in global mode, which would reach the other tests' threads.
pub fn begin(stream: CUstream) -> CUstream {
    ok!(cuStreamBeginCapture_v2(
        stream,
        CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
    ));
    stream
}

pub fn end(stream: CUstream) -> CUgraph {
    get!(|out| cuStreamEndCapture(stream, out))
}

fn status(stream: CUstream) -> CUstreamCaptureStatus {
    get!(|out| cuStreamIsCapturing(stream, out))
}

fn order(first: CUstream, then: CUstream) {
    let event = event();
    ok!(cuEventRecord(event, first));
    ok!(cuStreamWaitEvent(then, event, 0));
}

fn assert_invalidated(stream: CUstream) {
    assert_eq!(status(stream), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    let mut graph = std::ptr::dangling_mut();
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
        cuStreamEndCapture(stream, &mut graph)
    );
    assert!(graph.is_null());
    assert_eq!(status(stream), CU_STREAM_CAPTURE_STATUS_NONE);
}

#[test]
fn captured_work_runs_at_each_launch_and_not_before() {
    let gpu = Gpu::new();
    let (number, stream) = (upload(&[0]), begin(non_blocking()));
    gpu.append(stream, number, 1);
    gpu.append(stream, number, 2);
    assert_eq!(status(stream), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    let graph = instantiate(end(stream));
    assert_eq!(download(number), [0]);
    ok!(cuGraphLaunch(graph, stream));
    ok!(cuGraphLaunch(graph, stream));
    assert_eq!(download(number), [1212]);
}

#[test]
fn events_fork_and_join_a_capture() {
    let gpu = Gpu::new();
    let (left, right, side, main) = (
        upload(&[0]),
        upload(&[0]),
        non_blocking(),
        begin(non_blocking()),
    );
    gpu.append(main, left, 1);
    order(main, side);
    assert_eq!(status(side), CU_STREAM_CAPTURE_STATUS_ACTIVE);
    gpu.append(side, right, 2);
    gpu.append(main, left, 3);
    order(side, main);
    gpu.append(main, right, 4);
    let graph = end(main);
    assert_eq!(status(side), CU_STREAM_CAPTURE_STATUS_NONE);
    assert_eq!(nodes(graph).len(), 4);
    assert_eq!(
        get!(|out| cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), out)),
        4
    );
    ok!(cuGraphLaunch(instantiate(graph), main));
    assert_eq!((download(left), download(right)), ([13], [24]));
}

#[test]
fn a_wait_or_an_allocation_by_the_host_invalidates_a_capture() {
    let _gpu = Gpu::new();
    let (stream, event) = (non_blocking(), event());
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        cuStreamSynchronize(begin(stream))
    );
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
        cuEventRecord(event, stream)
    );
    assert_invalidated(stream);

    begin(stream);
    fails!(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cuCtxSynchronize());
    assert_invalidated(stream);

    begin(stream);
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        cuMemAlloc_v2(&mut 0, 4)
    );
    assert_invalidated(stream);

    ok!(cuEventRecord(event, begin(stream)));
    fails!(CUDA_ERROR_CAPTURED_EVENT, cuEventQuery(event));
    assert_invalidated(stream);
}

#[test]
fn a_relaxed_thread_may_allocate_during_a_capture() {
    let _gpu = Gpu::new();
    let (stream, mut mode) = (begin(non_blocking()), CU_STREAM_CAPTURE_MODE_RELAXED);
    ok!(cuThreadExchangeStreamCaptureMode(&mut mode));
    assert_eq!(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    ok!(cuMemAlloc_v2(&mut 0, 4));
    assert!(nodes(end(stream)).is_empty());
}

#[test]
fn a_global_capture_forbids_allocation_in_other_threads_too() {
    crate::support::in_child(|| {
        let gpu = Gpu::new();
        let (stream, context) = (non_blocking(), gpu.context as usize);
        let allocate_elsewhere = || {
            let thread = std::thread::spawn(move || {
                ok!(cuCtxSetCurrent(context as CUcontext));
                call!(cuMemAlloc_v2(&mut 0, 4))
            });
            thread.join().unwrap()
        };
        begin(stream);
        assert_eq!(allocate_elsewhere(), CUresult::CUDA_SUCCESS);
        end(stream);
        ok!(cuStreamBeginCapture_v2(
            stream,
            CU_STREAM_CAPTURE_MODE_GLOBAL
        ));
        assert_eq!(
            allocate_elsewhere(),
            CUresult::CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
        );
        assert_invalidated(stream);
    });
}

#[test]
fn the_legacy_stream_stays_out_of_captures() {
    let _gpu = Gpu::new();
    let buffer = upload(&[0]);
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        cuStreamBeginCapture_v2(DEFAULT, CU_STREAM_CAPTURE_MODE_RELAXED)
    );
    let apart = begin(non_blocking());
    ok!(cuMemsetD32Async(buffer, 1, 1, DEFAULT));
    end(apart);
    let blocking = begin(stream(CUstream_flags::CU_STREAM_DEFAULT));
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
        cuMemsetD32Async(buffer, 2, 1, DEFAULT)
    );
    assert_invalidated(blocking);
}

#[test]
fn a_capture_has_no_edge_to_anything_outside_it() {
    let gpu = Gpu::new();
    let (number, main, other, event) = (upload(&[0]), non_blocking(), non_blocking(), event());
    gpu.append(other, number, 1);
    ok!(cuEventRecord(event, other));
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
        cuStreamWaitEvent(begin(main), event, 0)
    );
    assert_invalidated(main);

    ok!(cuEventRecord(event, begin(other)));
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_MERGE,
        cuStreamWaitEvent(begin(main), event, 0)
    );
    assert_invalidated(main);
    let _ = call!(cuStreamEndCapture(other, &mut null_mut()));
}

#[test]
fn a_capture_ends_joined_in_the_stream_and_thread_where_it_began() {
    let gpu = Gpu::new();
    let (number, main, side) = (upload(&[0]), non_blocking(), non_blocking());
    fails!(
        CUDA_ERROR_ILLEGAL_STATE,
        cuStreamEndCapture(main, &mut null_mut())
    );
    order(begin(main), side);
    gpu.append(side, number, 1);
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
        cuStreamEndCapture(main, &mut null_mut())
    );

    order(begin(main), side);
    fails!(
        CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
        cuStreamEndCapture(side, &mut null_mut())
    );
    let _ = call!(cuStreamEndCapture(main, &mut null_mut()));

    let stream = begin(main) as usize;
    let elsewhere =
        std::thread::spawn(move || call!(cuStreamEndCapture(stream as CUstream, &mut null_mut())));
    assert_eq!(
        elsewhere.join().unwrap(),
        CUresult::CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD
    );
    let _ = call!(cuStreamEndCapture(main, &mut null_mut()));
}

#[test]
fn memory_that_a_graph_allocates_and_frees_serves_every_launch() {
    let gpu = Gpu::new();
    let (result, stream) = (upload(&[0]), begin(non_blocking()));
    let scratch = get!(|out| cuMemAllocAsync(out, 4, stream));
    ok!(cuMemcpyDtoDAsync_v2(scratch, result, 4, stream));
    gpu.append(stream, scratch, 7);
    ok!(cuMemcpyDtoDAsync_v2(result, scratch, 4, stream));
    ok!(cuMemFreeAsync(scratch, stream));
    let graph = instantiate(end(stream));
    (0..3).for_each(|_| ok!(cuGraphLaunch(graph, stream)));
    assert_eq!(download(result), [777]);
}

#[test]
fn memory_that_a_graph_leaves_allocated_is_freed_before_its_next_launch() {
    let _gpu = Gpu::new();
    let stream = begin(non_blocking());
    let kept = get!(|out| cuMemAllocAsync(out, 4, stream));
    ok!(cuMemsetD32Async(kept, 5, 1, stream));
    let graph = end(stream);
    let plain = instantiate(graph);
    ok!(cuGraphLaunch(plain, stream));
    fails!(CUDA_ERROR_INVALID_VALUE, cuGraphLaunch(plain, stream));
    ok!(cuMemFreeAsync(kept, stream));
    ok!(cuGraphExecDestroy(plain));

    let auto_free = get!(|out| cuGraphInstantiateWithFlags(out, graph, 1));
    (0..2).for_each(|_| ok!(cuGraphLaunch(auto_free, stream)));
    ok!(cuGraphExecDestroy(auto_free));
    ok!(cuGraphDestroy(graph));
    assert_eq!(download(kept), [5]);
    ok!(cuMemFree_v2(kept));
}
