//! The runtime's functions after `init()`, through cudarc's declarations of them.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use cudarc::runtime::result;
use cudarc::runtime::sys::{self, cudaError::*};

use crate::support::{self, Child};

const SAXPY: &str = concat!(include_str!("../../../examples/kernels/saxpy.ptx"), "\0");

fn child() -> Child {
    support::child().set("backend", "cpu")
}

/// # Safety
/// The symbol has this type.
unsafe fn symbol<F: Copy>(name: &str) -> F {
    // SAFETY: by the caller's promise.
    unsafe { *sys::culib().get(name).unwrap() }
}

/// Registers an image with a kernel `saxpy`, as nvcc's code does, under the address `host`.
fn register(image: &'static str, host: usize) {
    // SAFETY: these are their types in crt/host_runtime.h, as far as we use their parameters.
    unsafe {
        let binary =
            symbol::<extern "C" fn(*const u8) -> usize>("__cudaRegisterFatBinary")(image.as_ptr());
        type Register = extern "C" fn(usize, usize, usize, *const u8);
        symbol::<Register>("__cudaRegisterFunction")(binary, host, 0, c"saxpy".as_ptr().cast());
    }
}

fn saxpy_among_a_thousand_binaries() {
    support::init();
    (1..=1000).for_each(|host| register(if host == 500 { SAXPY } else { "damaged\0" }, host));
    let (mut values, scale, count) = ([1.0_f32, 2.0], 3.0_f32, 2_u32);
    // SAFETY: the buffer has room for the values, and these are the kernel's arguments.
    unsafe {
        let x = result::malloc_sync(8).unwrap();
        result::memcpy_htod_sync(x, &values).unwrap();
        let arguments: [*const c_void; 4] = [
            (&raw const scale).cast(),
            (&raw const x).cast(),
            (&raw const x).cast(),
            (&raw const count).cast(),
        ];
        let [grid, block] = [1, 2].map(|x| sys::dim3 { x, y: 1, z: 1 });
        let launched = sys::cudaLaunchKernel(
            500 as _,
            grid,
            block,
            arguments.as_ptr() as _,
            0,
            null_mut(),
        );
        assert_eq!(launched, cudaSuccess);
        result::memcpy_dtoh_sync(&mut values, x).unwrap();
    }
    assert_eq!(values, [4.0, 8.0]);
}

#[test]
fn lines_show_the_runtimes_calls_and_only_the_binary_in_use_is_read() {
    let run = [support::command_path(), "run".into(), "--".into()];
    for child in [child(), child().under(run)] {
        let child = child.set("log_level", "debug").set("checks", "leaks");
        let ran = child.run(saxpy_among_a_thousand_binaries).success();
        ran.assert_logged(&[
            "cudaMalloc buf#1 8 B",
            "tests/it/runtime/calls.rs:",
            "cudaMemcpy host -> buf#1",
            "cudaLaunchKernel saxpy<<<1, 2>>>(3.0, buf#1, buf#1, 2)",
            "never freed",
        ]);
        assert_eq!(ran.stderr.matches("cuLibraryLoadData").count(), 1);
        let mut show = support::isolated(support::command_path(), &ran.directory);
        let shown = support::run(show.arg("show")).success().stdout;
        assert!(shown.contains("cudaMemcpy buf#1 -> host"), "{shown}");
    }
}

#[test]
fn the_properties_lie_where_the_header_has_them() {
    let ran = child().set("cpu_arch", "sm_86").run(|| {
        support::init();
        let found = result::device::get_device_prop(0).unwrap();
        // From the programming guide's table of compute capabilities.
        assert_eq!((found.major, found.minor, found.warpSize), (8, 6, 32));
        assert_eq!(found.maxGridSize, [i32::MAX, 65535, 65535]);
        assert_eq!(found.maxTexture2DLayered, [32768, 32768, 2048]);
        assert_eq!(found.sharedMemPerBlockOptin, 99 << 10);
        assert_eq!(
            (
                found.maxBlocksPerMultiProcessor,
                found.maxThreadsPerMultiProcessor
            ),
            (16, 1536)
        );
    });
    ran.success();
}

#[test]
fn stale_handles_get_errors_and_each_thread_has_its_own_last_one() {
    // SAFETY: our runtime checks every handle.
    let ran = child().run(|| unsafe {
        support::init();
        let (stream, event) = (
            result::stream::create(result::stream::StreamKind::NonBlocking).unwrap(),
            {
                let mut event = null_mut();
                assert_eq!(sys::cudaEventCreate(&mut event), cudaSuccess);
                event
            },
        );
        assert_eq!(
            [sys::cudaStreamDestroy(stream), sys::cudaEventDestroy(event)],
            [cudaSuccess; 2]
        );
        let stale = [
            sys::cudaStreamSynchronize(stream),
            sys::cudaEventQuery(event),
        ];
        assert_eq!(stale, [cudaErrorInvalidResourceHandle; 2]);
        assert_eq!(
            std::thread::spawn(|| sys::cudaGetLastError())
                .join()
                .unwrap(),
            cudaSuccess
        );
        let last = [sys::cudaGetLastError(), sys::cudaGetLastError()];
        assert_eq!(last, [cudaErrorInvalidResourceHandle, cudaSuccess]);
        assert_eq!(
            CStr::from_ptr(sys::cudaGetErrorName(last[0])),
            c"cudaErrorInvalidResourceHandle"
        );
        for _ in 0..2 {
            assert_eq!(
                sys::cudaIpcGetMemHandle(null_mut(), null::<u8>() as _),
                cudaErrorNotSupported
            );
        }
    });
    assert_eq!(
        ran.success()
            .stderr
            .matches("does not implement cudaIpcGetMemHandle")
            .count(),
        1
    );
}

#[test]
fn every_function_survives_arguments_of_zero() {
    let ran = child().run(|| {
        support::init();
        for version in ocannl_debug_libs::cudart::Version::ALL {
            // That one returns a struct, through a pointer that its caller provides.
            let functions = ocannl_debug_libs::cudart::functions(version);
            for (name, address) in functions.filter(|it| it.0 != "cudaCreateChannelDesc") {
                // Enough for those that take structs, which are on the stack.
                type Any = extern "C" fn(usize, usize, usize, usize, usize, usize, Stacked) -> u32;
                #[repr(C)]
                struct Stacked([usize; 16]);
                // SAFETY: in the C calling convention, a function may ignore arguments.
                let status = unsafe { std::mem::transmute::<usize, Any>(address) }(
                    0,
                    0,
                    0,
                    0,
                    0,
                    0,
                    Stacked([0; 16]),
                );
                assert_ne!(status, cudaErrorUnknown as u32, "{name}");
            }
        }
    });
    assert!(!ran.success().stderr.contains("panicked"));
}
