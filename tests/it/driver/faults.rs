//! Sticky errors. Each is fatal to a process on a GPU, so each test has a child of its own.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::harness::*;
use crate::support::in_child;

#[test]
fn a_fault_surfaces_at_the_next_wait_and_then_stays() {
    in_child(|| {
        let gpu = Gpu::new();
        let (buffer, stream, event) = (upload(&[0]), non_blocking(), event());
        ok!(launch(gpu.kernel("store_at"), stream, args![0_u64, 0_i64]));
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize(stream));
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuCtxSynchronize());
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuMemAlloc_v2(&mut 0, 4));
        fails!(
            CUDA_ERROR_ILLEGAL_ADDRESS,
            cuMemsetD32Async(buffer, 0, 1, DEFAULT)
        );
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuEventRecord(event, stream));
    });
}

#[test]
fn each_fault_has_its_code() {
    in_child(|| {
        let gpu = Gpu::new();
        ok!(launch(
            gpu.kernel("store_at"),
            DEFAULT,
            args![upload(&[0; 2]) + 2, 0_i64]
        ));
        fails!(CUDA_ERROR_MISALIGNED_ADDRESS, cuCtxSynchronize());
    });
    let failed = in_child(|| {
        let gpu = Gpu::new();
        ok!(launch(gpu.kernel("fail_assertion"), DEFAULT, args![0_u32]));
        fails!(CUDA_ERROR_ASSERT, cuCtxSynchronize());
    });
    failed.assert_logged(&["zero != 0"]);
    in_child(|| {
        let gpu = Gpu::new();
        ok!(launch(gpu.kernel("trap"), DEFAULT, args![]));
        fails!(CUDA_ERROR_LAUNCH_FAILED, cuCtxSynchronize());
    });
}

#[test]
fn after_a_fault_a_callback_hears_of_it_and_a_host_function_is_skipped() {
    static RAN: AtomicBool = AtomicBool::new(false);
    static HEARD: AtomicU32 = AtomicU32::new(0);
    unsafe extern "C" fn callback(_: CUstream, status: CUresult, _: *mut c_void) {
        HEARD.store(status as u32, SeqCst);
    }
    in_child(|| {
        let gpu = Gpu::new();
        let (stream, store_at) = (non_blocking(), gpu.kernel("store_at"));
        ok!(launch(store_at, stream, args![upload(&[0]), 0_i64]));
        let gate = gate(stream);
        ok!(launch(store_at, stream, args![0_u64, 0_i64]));
        host_function(stream, || RAN.store(true, SeqCst));
        ok!(cuStreamAddCallback(stream, Some(callback), null_mut(), 0));
        drop(gate);
        fails!(CUDA_ERROR_ILLEGAL_ADDRESS, cuStreamSynchronize(stream));
        // A GPU's driver may return from the wait before it has made the call.
        while HEARD.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        assert_eq!(
            HEARD.load(SeqCst),
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS as u32
        );
        assert!(!RAN.load(SeqCst));
    });
}
