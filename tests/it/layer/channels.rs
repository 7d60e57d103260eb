//! How each kind of call reads on its channel.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use cudarc::driver::result::{self, module};
use cudarc::driver::sys;

use super::{Bench, ONE_WARP, SAXPY, labels};
use crate::support::{self, child};

#[test]
fn channels_can_be_turned_on_for_a_scope_and_find_what_was_there_before() {
    let ran = child().run(|| {
        let bench = Bench::new();
        bench.launch(&bench.kernel, ONE_WARP, 1).unwrap();
        let scope = ocannl_debug::scoped("log_channels", "kernel").unwrap();
        bench.launch(&bench.kernel, ONE_WARP, 2).unwrap();
        drop(scope);
        bench.launch(&bench.kernel, ONE_WARP, 3).unwrap();
    });
    let ran = ran.success();
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    ran.assert_logged(&["saxpy<<<1, 32>>>(2.0, buf#1, buf#1, 2)"]);
}

#[test]
fn trace_adds_brackets_and_chatter() {
    let [debug, trace] = ["debug", "trace"].map(|level| {
        child()
            .set("log_level", level)
            .run(|| drop(Bench::new()))
            .success()
    });
    assert!(!debug.stderr.contains("cuCtxGetCurrent") && !debug.stderr.contains("[+]"));
    trace.assert_logged(&[
        "cuCtxGetCurrent",
        "[Kernel][+]|- cuModuleLoadData",
        "|--- cuModuleLoadData module#1 PTX",
        "[Kernel][-]",
    ]);
}

#[test]
fn a_line_shows_on_any_of_its_channels_under_the_first_ones_label() {
    let ran = child()
        .set("log_channels", "device")
        .run(|| drop(Bench::new()))
        .success();
    assert_eq!(labels(&ran), ["Device", "Memory"]);
    assert!(ran.stderr.contains("cuMemAllocAsync") && !ran.stderr.contains("cuMemcpy"));
}

#[test]
fn memory_of_every_kind_is_decoded() {
    // SAFETY: every address is from an allocation above it, and the one bad call is refused.
    let ran = child().set("log_channels", "memory").run(|| unsafe {
        let _context = support::context();
        let device = result::malloc_sync(4096).unwrap();
        let pinned = result::malloc_host(256, 0).unwrap();
        result::malloc_managed(100, sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL).unwrap();
        sys::cuMemsetD32_v2(device + 64, 0x3f80_0000, 16)
            .result()
            .unwrap();
        sys::cuMemsetD2D8_v2(device, 128, 7, 16, 4)
            .result()
            .unwrap();
        sys::cuMemcpy(pinned as u64, device + 8, 32)
            .result()
            .unwrap();
        let copy = sys::CUDA_MEMCPY2D {
            srcXInBytes: 4,
            srcY: 1,
            srcMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_DEVICE,
            srcHost: std::ptr::null(),
            srcDevice: device,
            srcArray: null_mut(),
            srcPitch: 128,
            dstXInBytes: 0,
            dstY: 0,
            dstMemoryType: sys::CUmemorytype::CU_MEMORYTYPE_HOST,
            dstHost: pinned,
            dstDevice: 0,
            dstArray: null_mut(),
            dstPitch: 16,
            WidthInBytes: 16,
            Height: 3,
        };
        sys::cuMemcpy2D_v2(&copy).result().unwrap();
        result::free_sync(device).unwrap();
        result::free_sync(device).unwrap_err();
    });
    ran.success().assert_logged(&[
        "cuMemAlloc buf#1 4.0 KiB  ",
        "cuMemHostAlloc buf#2 256 B pinned",
        "cuMemAllocManaged buf#3 100 B managed",
        "cuMemsetD32 buf#1+64 64 B value=0x3f800000 stream=0",
        "cuMemsetD2D8 buf#1 64 B (16 B x 4) value=0x07",
        "cuMemcpy buf#1+8 -> buf#2 32 B",
        "cuMemcpy2D buf#1+132 -> buf#2 48 B (16 B x 3)",
        "cuMemFree buf#1 4.0 KiB  ",
        "cuMemFree buf#1 (freed) 4.0 KiB = CUDA_ERROR_INVALID_VALUE",
    ]);
}

#[test]
fn arguments_are_decoded_from_extra() {
    #[repr(C)]
    struct Packed(f32, u64, u64, i32);
    // SAFETY: the buffer has the kernel's layout, and the kernel stays within `x`.
    let ran = child().set("log_channels", "kernel").run(|| unsafe {
        let _context = support::context();
        let x = result::malloc_sync(64).unwrap();
        let ptx = CString::new(SAXPY).unwrap();
        let kernel = module::get_function(
            module::load_data(ptx.as_ptr().cast()).unwrap(),
            c"saxpy".into(),
        );
        let (mut packed, mut size) = (Packed(0.5, x, x + 32, 8), 28usize);
        let mut extra: [*mut c_void; 5] = [
            1 as _,
            (&raw mut packed).cast(),
            2 as _,
            (&raw mut size).cast(),
            null_mut(),
        ];
        let status = sys::cuLaunchKernel(
            kernel.unwrap(),
            1,
            2,
            1,
            4,
            2,
            2,
            16,
            null_mut(),
            null_mut(),
            extra.as_mut_ptr(),
        );
        status.result().unwrap();
    });
    ran.success()
        .assert_logged(&["saxpy<<<(1,2), (4,2,2), 16>>>(0.5, buf#1, buf#1+32, 8) stream=0"]);
}

#[test]
fn a_name_stays_text_on_the_terminal() {
    let ran = child().set("log_channels", "memory").run(|| {
        let bench = Bench::new();
        ocannl_debug::name(&bench.x, "a\x1b[2J\nb");
    });
    let ran = ran.success();
    assert!(!ran.stderr.contains('\x1b'));
    ran.assert_logged(&["cuMemFreeAsync a\\"]);
}
