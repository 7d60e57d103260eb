//! The backend by itself, through its table, with no layer above it. The tests that hold it against
//! a GPU's driver go through cudarc, and are in the top package.

use std::ptr::null_mut;
use std::sync::Arc;

use ocannl_debug_cpu::{Embedder, LaunchCause, Notice, Options, configure, table};
use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::*;
use parking_lot::Mutex;

const PTX: &std::ffi::CStr = c".version 8.0\n.target sm_70\n.address_size 64
    .entry square(.param .u64 data) { .reg .u64 p; .reg .u32 t;
    ld.param.u64 p, [data]; mov.u32 t, %tid.x; mad.wide.u32 p, t, 4, p; mul.lo.u32 t, t, t;
    st.global.u32 [p], t; }";

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Embedder for Diary {
    fn execute(
        &self,
        cause: &LaunchCause,
        program: &ptx::Program,
        launch: &ptx::Launch,
        memory: &dyn ptx::Memory,
    ) -> ptx::Outcome {
        self.0.lock().push(format!("ran {}", cause.kernel));
        program.launch(launch, memory)
    }

    fn notice(&self, notice: &Notice) {
        self.0.lock().push(notice.to_string());
    }
}

#[test]
fn kernels_run_through_the_embedder_which_hears_why_a_call_fails() {
    let (driver, diary) = (table(), Arc::new(Diary::default()));
    configure(Options::default(), diary.clone());
    let (mut context, mut module, mut kernel, mut data) =
        (CUcontext(0), CUmodule(0), CUfunction(0), 0);
    let mut squares = [0_u32; 4];
    // SAFETY: each call gets what the driver's manual asks for.
    unsafe {
        assert_eq!(driver.cuMemAlloc_v2(&mut data, 16), Status::NOT_INITIALIZED);
        let ok = |status| assert_eq!(status, Status::SUCCESS);
        ok(driver.cuInit(0));
        ok(driver.cuDevicePrimaryCtxRetain(&mut context, 0));
        ok(driver.cuCtxSetCurrent(context));
        ok(driver.cuModuleLoadData(&mut module, PTX.as_ptr().cast()));
        ok(driver.cuModuleGetFunction(&mut kernel, module, c"square".as_ptr()));
        ok(driver.cuMemAlloc_v2(&mut data, 16));
        let mut arguments = [(&raw mut data).cast()];
        let mut launch = |threads| {
            let arguments = arguments.as_mut_ptr();
            driver.cuLaunchKernel(
                kernel,
                1,
                1,
                1,
                threads,
                1,
                1,
                0,
                CUstream(0),
                arguments,
                null_mut(),
            )
        };
        ok(launch(4));
        ok(driver.cuMemcpyDtoH_v2(squares.as_mut_ptr().cast(), data, 16));
        assert_eq!(launch(1025), Status::INVALID_VALUE);
        ok(launch(5));
        assert_eq!(driver.cuCtxSynchronize(), Status::ILLEGAL_ADDRESS);
    }
    assert_eq!(squares, [0, 1, 4, 9]);
    let diary = diary.0.lock();
    assert_eq!([&diary[0], &diary[2]], ["ran square"; 2]);
    assert!(
        diary[1].contains("`square` was rejected") && diary[1].contains("1025"),
        "{diary:?}"
    );
}
