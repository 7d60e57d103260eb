//! How the runtime shares contexts with the driver, as its manual's chapter on that has it.

use std::thread;

use cudarc::runtime::result;
use cudarc::runtime::sys::{self, cudaError::*};

use crate::driver::harness::*;
use crate::support;

const YIELD: u32 = 2;
const MAP_HOST: u32 = 8;

/// Makes a call of the runtime, and gives its status.
macro_rules! runtime {
    ($function:ident $arguments:tt) => {
        // SAFETY: each pointer is to a live value, and our runtime checks every handle.
        unsafe { sys::$function $arguments }
    };
}

fn with_two_devices(piece: impl FnOnce()) {
    let child = support::child().set("backend", "cpu");
    let ran = child.set("cpu_devices", "2").run(|| {
        support::init();
        ok!(cuInit(0));
        piece();
    });
    ran.success();
}

fn allocate() -> CUdeviceptr {
    // SAFETY: nothing reads the memory.
    unsafe { result::malloc_sync(4) }.unwrap() as _
}

fn device_flags() -> u32 {
    let mut flags = 0;
    assert_eq!(runtime!(cudaGetDeviceFlags(&mut flags)), cudaSuccess);
    flags
}

#[test]
fn setting_flags_starts_the_first_valid_device() {
    with_two_devices(|| {
        assert_eq!(runtime!(cudaSetValidDevices(&mut 1, 1)), cudaSuccess);
        assert!(get!(|out| cuCtxGetCurrent(out)).is_null());
        assert_eq!(runtime!(cudaSetDeviceFlags(YIELD)), cudaSuccess);
        assert_eq!(get!(|out| cuCtxGetDevice(out)), 1);
        assert_eq!(device_flags(), YIELD | MAP_HOST);
    });
}

#[test]
fn a_created_context_has_its_own_flags_no_peers_and_leaves_the_primary_one_alone() {
    with_two_devices(|| {
        let in_primary = allocate();
        let created = Gpu::new();
        ok!(cuCtxSetFlags(YIELD));
        assert_eq!(device_flags(), YIELD);
        let refused = runtime!(cudaDeviceEnablePeerAccess(1, 0));
        assert_eq!(refused, cudaErrorIncompatibleDriverContext);
        assert_eq!(runtime!(cudaDeviceReset()), cudaSuccess);
        drop(created);
        ok!(cuMemFree_v2(in_primary));
    });
}

#[test]
fn a_primary_context_that_the_driver_made_current_starts_again_after_a_reset() {
    with_two_devices(|| {
        ok!(cuCtxSetCurrent(get!(|out| cuDevicePrimaryCtxRetain(
            out, 1
        ))));
        assert_eq!(runtime!(cudaDeviceReset()), cudaSuccess);
        assert_eq!(result::device::get(), Ok(1));
        allocate();
        assert_eq!(get!(|out| cuCtxGetDevice(out)), 1);
    });
}

#[test]
fn a_fault_stops_being_the_last_error_once_another_thread_has_reset_the_device() {
    const TRAP: &str = ".version 8.0\n.target sm_80\n.address_size 64\n.entry fail() { trap; }";
    with_two_devices(|| {
        allocate();
        ok!(launch(function(load(TRAP), "fail"), DEFAULT, args![]));
        assert_eq!(runtime!(cudaDeviceSynchronize()), cudaErrorLaunchFailure);
        let reset = thread::spawn(|| runtime!(cudaDeviceReset()));
        assert_eq!(reset.join().unwrap(), cudaSuccess);
        let last = [(); 2].map(|()| runtime!(cudaGetLastError()));
        assert_eq!(last, [cudaErrorLaunchFailure, cudaSuccess]);
    });
}
