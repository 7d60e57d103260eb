//! Initialization, devices, contexts and entry points.

use super::harness::*;
use crate::support::{in_child, init};

#[test]
fn only_the_version_and_error_names_work_before_init() {
    in_child(|| {
        init();
        fails!(CUDA_ERROR_NOT_INITIALIZED, cuDeviceGetCount(&mut 0));
        fails!(CUDA_ERROR_NOT_INITIALIZED, cuMemAlloc_v2(&mut 0, 4));
        assert!(get!(|out| cuDriverGetVersion(out)) >= 12000);
        let name = get!(|out| cuGetErrorName(CUresult::CUDA_ERROR_NOT_READY, out));
        assert_eq!(text(name), "CUDA_ERROR_NOT_READY");
        fails!(CUDA_ERROR_INVALID_VALUE, cuInit(1));
        ok!(cuInit(0));
        fails!(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc_v2(&mut 0, 4));
    });
}

#[test]
fn a_device_has_the_limits_of_every_architecture() {
    use CUdevice_attribute::*;
    let _gpu = Gpu::new();
    assert_eq!(attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE), 32);
    assert_eq!(attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK), 1024);
    assert_eq!(attribute(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z), 64);
    assert_eq!(attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y), 65535);
    assert_eq!(
        attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
        49152
    );
    assert_eq!(attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING), 1);
    let count = get!(|out| cuDeviceGetCount(out));
    fails!(CUDA_ERROR_INVALID_DEVICE, cuDeviceGet(&mut 0, count));
    fails!(CUDA_ERROR_INVALID_DEVICE, cuDeviceGet(&mut 0, -1));
    fails!(CUDA_ERROR_INVALID_VALUE, cuDeviceGetCount(null_mut()));

    let mut id = [0; 16];
    ok!(cuDeviceGetPCIBusId(id.as_mut_ptr(), 16, 0));
    assert_eq!(get!(|out| cuDeviceGetByPCIBusId(out, id.as_ptr())), 0);
}

#[test]
fn contexts_form_a_stack_in_each_thread() {
    let current = || get!(|out| cuCtxGetCurrent(out));
    let (first, second) = (Gpu::new(), Gpu::new());
    assert_eq!(current(), second.context);
    std::thread::spawn(move || assert!(current().is_null()))
        .join()
        .unwrap();
    assert_eq!(get!(|out| cuCtxPopCurrent_v2(out)), second.context);
    assert_eq!(current(), first.context);
    ok!(cuCtxPushCurrent_v2(second.context));
    drop(second);
    assert_eq!(current(), first.context);
    ok!(cuCtxSetCurrent(null_mut()));
    fails!(CUDA_ERROR_INVALID_CONTEXT, cuCtxPopCurrent_v2(null_mut()));
}

#[test]
fn a_context_that_another_thread_destroyed_says_so() {
    let gpu = Gpu::new();
    let context = gpu.context as usize;
    std::mem::forget(gpu);
    std::thread::spawn(move || ok!(cuCtxDestroy_v2(context as CUcontext)))
        .join()
        .unwrap();
    fails!(CUDA_ERROR_CONTEXT_IS_DESTROYED, cuMemAlloc_v2(&mut 0, 4));
}

#[test]
fn the_primary_context_lives_while_it_is_retained() {
    in_child(|| {
        init();
        ok!(cuInit(0));
        let active = || get!(|out| cuDevicePrimaryCtxGetState(0, &mut 0, out));
        assert_eq!(active(), 0);
        let primary = get!(|out| cuDevicePrimaryCtxRetain(out, 0));
        assert_eq!(get!(|out| cuDevicePrimaryCtxRetain(out, 0)), primary);
        assert!(get!(|out| cuCtxGetCurrent(out)).is_null());
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(active(), 1);
        ok!(cuDevicePrimaryCtxRelease_v2(0));
        assert_eq!(active(), 0);
        fails!(CUDA_ERROR_INVALID_CONTEXT, cuDevicePrimaryCtxRelease_v2(0));
    });
}

#[test]
fn a_limit_keeps_its_value() {
    let _gpu = Gpu::new();
    ok!(cuCtxSetLimit(CUlimit::CU_LIMIT_STACK_SIZE, 4096));
    assert_eq!(
        get!(|out| cuCtxGetLimit(out, CUlimit::CU_LIMIT_STACK_SIZE)),
        4096
    );
}

#[test]
fn an_entry_point_is_found_by_name_and_version() {
    use CUdriverProcAddressQueryResult::*;
    let _gpu = Gpu::new();
    let look_up = |name: &CStr, version| {
        let mut address = null_mut();
        let outcome = get!(|out| cuGetProcAddress_v2(name.as_ptr(), &mut address, version, 0, out));
        (address, outcome)
    };
    assert_eq!(
        look_up(c"cuNothing", 12000),
        (null_mut(), CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND)
    );
    assert_eq!(
        look_up(c"cuMemAllocAsync", 11000),
        (null_mut(), CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT)
    );
    type Allocate = unsafe extern "C" fn(*mut CUdeviceptr, usize) -> CUresult;
    let allocate = look_up(c"cuMemAlloc", 12000).0;
    let buffer = get!(|out| std::mem::transmute::<*mut c_void, Allocate>(allocate)(out, 4));
    ok!(cuMemFree_v2(buffer));
}

#[test]
fn a_context_is_not_its_own_peer() {
    let gpu = Gpu::new();
    fails!(
        CUDA_ERROR_INVALID_CONTEXT,
        cuCtxEnablePeerAccess(gpu.context, 0)
    );
}
