//! The small print of `cuda.h`: rare flags and attributes, and arguments that go together.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::capture::{begin, end};
use super::harness::*;
use crate::support::child;

/// A driver function, with integers where cudarc has enums that lack the newest values.
fn untyped<F: Copy>(name: &str) -> F {
    // SAFETY: each caller gives the function's type, and the library stays loaded.
    unsafe { *culib().get::<F>(name.as_bytes()).unwrap() }
}

#[test]
fn a_stream_takes_only_the_attributes_of_streams() {
    use CUlaunchAttributeID::*;
    let _gpu = Gpu::new();
    let stream = non_blocking();
    let greatest = get!(|out| cuCtxGetStreamPriorityRange(null_mut(), out));
    let value = with!(CUlaunchAttributeValue { priority: greatest });
    ok!(cuStreamSetAttribute(
        stream,
        CU_LAUNCH_ATTRIBUTE_PRIORITY,
        &value
    ));
    assert_eq!(get!(|out| cuStreamGetPriority(stream, out)), greatest);
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuStreamSetAttribute(stream, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &value)
    );
}

#[test]
fn a_context_can_make_its_plain_copies_and_fills_wait() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let _gpu = Gpu::new();
    let (from, to) = (upload(&[1]), upload(&[0]));
    ok!(cuCtxSetFlags(CUctx_flags::CU_CTX_SYNC_MEMOPS as u32));
    let calls: [&dyn Fn(); 2] = [&|| ok!(cuMemcpyDtoD_v2(to, from, 4)), &|| {
        ok!(cuMemsetD32_v2(to, 2, 1))
    }];
    for call in calls {
        host_function(DEFAULT, || {
            std::thread::sleep(Duration::from_millis(30));
            HAS_RUN.store(true, SeqCst);
        });
        call();
        assert!(HAS_RUN.swap(false, SeqCst));
    }
}

#[test]
fn a_captured_write_of_a_value_is_a_node_of_memory_operations() {
    let _gpu = Gpu::new();
    let (word, stream) = (upload(&[0]), begin(non_blocking()));
    ok!(cuStreamWriteValue32_v2(stream, word, 7, 0));
    let graph = end(stream);
    let node = get!(|out| cuGraphGetNodes(graph, out, &mut 1));
    assert_eq!(
        get!(|out| cuGraphNodeGetType(node, out)),
        CUgraphNodeType::CU_GRAPH_NODE_TYPE_BATCH_MEM_OP
    );

    // The data of edges comes only with the nodes at their ends.
    let mut data = with!(CUgraphEdgeData {});
    fails!(
        CUDA_ERROR_INVALID_VALUE,
        cuGraphNodeGetDependencies_v2(node, null_mut(), &mut data, &mut 1)
    );
}

/// These are newer than the driver that the suite meets on a GPU.
#[test]
fn the_newest_attributes_are_answered_or_refused_by_name() {
    let ran = child().set("backend", "cpu").run(|| {
        let gpu = Gpu::new();
        let of_pointer: extern "C" fn(*mut i32, u32, CUdeviceptr) -> CUresult =
            untyped("cuPointerGetAttribute");
        let buffer = upload(&[0]);
        // It cannot be decompressed in hardware, and is in no locality domain.
        assert_eq!(get!(|out| of_pointer(out, 21, buffer)), 0);
        assert_eq!(get!(|out| of_pointer(out, 22, buffer)), -1);

        // `CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE`, set to allow more than is portable.
        let mut attribute = [18_u64, 2, 0, 0, 0, 0, 0, 0, 0];
        let config = with!(CUlaunchConfig {
            gridDimX: 1,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: 1,
            blockDimY: 1,
            blockDimZ: 1,
            attrs: attribute.as_mut_ptr().cast(),
            numAttrs: 1,
        });
        let kernel = gpu.kernel("append");
        fails!(
            CUDA_ERROR_NOT_SUPPORTED,
            cuLaunchKernelEx(
                &config,
                kernel,
                args![buffer, 1_u32].as_mut_ptr(),
                null_mut()
            )
        );
    });
    ran.success().assert_logged(&["shared memory mode"]);
}
