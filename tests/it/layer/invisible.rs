//! On `cuda`, the driver cannot tell that we are there, and neither can the program.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult, CUstreamCaptureMode};

use super::{Bench, ONE_WARP, Workshop, reached};
use crate::support::{self, run};

fn symbol<F: Copy>(name: &str) -> F {
    // SAFETY: each caller names a function with its type.
    unsafe { *sys::culib().get(name.as_bytes()).unwrap() }
}

fn resolve(name: &CStr, version: i32) -> *mut c_void {
    type Resolve = extern "C" fn(*const i8, *mut *mut c_void, i32, u64, *mut i32) -> i32;
    let mut function = null_mut();
    let status = symbol::<Resolve>("cuGetProcAddress_v2")(
        name.as_ptr().cast(),
        &mut function,
        version,
        0,
        null_mut(),
    );
    assert_eq!(status, 0);
    function
}

#[test]
fn the_profilers_functions_are_there_for_a_cudarc_that_loads_every_symbol() {
    support::in_child(|| {
        support::init();
        for name in ["Initialize", "Start", "Stop"] {
            assert_ne!(symbol::<usize>(&format!("cuProfiler{name}")), 0);
        }
    })
    .success();
}

#[test]
fn logging_adds_no_call_that_does_anything() {
    let workshop = Workshop::new();
    let [off, on] = ["off", "9"].map(|level| {
        let mut saxpy = support::isolated(support::example_path("saxpy"), workshop.path());
        saxpy.env("OCANNL_CUDA_DRIVER_PATH", workshop.driver());
        reached(&run(saxpy.args(["--backend=cuda", "--log-level", level])).success())
    });
    assert!(off.contains("cuLaunchKernel"));
    assert_eq!(on, off);
}

#[test]
fn the_driver_alone_decides_what_exists() {
    let workshop = Workshop::new();
    let wrapper = [
        support::command_path().into_os_string(),
        "run".into(),
        "--".into(),
    ];
    for child in [workshop.child(), workshop.child().under(wrapper)] {
        let ran = child.set("log_level", "trace").run(|| {
            support::init();
            let newer = symbol::<extern "C" fn(i32) -> i32>("cuFromTheFuture");
            assert_eq!(newer(41), 42);
            assert_eq!(resolve(c"cuFromTheFuture", 12000), newer as *mut c_void);
            assert_eq!(resolve(c"cuMemAllocManaged", 12000), null_mut());
            let mut table = std::ptr::null();
            // SAFETY: the stand-in's table is a string, and it ignores the id.
            unsafe {
                assert_eq!(
                    sys::cuMemAllocManaged(&mut 0, 8, 1),
                    CUresult::CUDA_ERROR_NOT_SUPPORTED
                );
                sys::cuGetExportTable(&mut table, std::ptr::null())
                    .result()
                    .unwrap();
                assert_eq!(CStr::from_ptr(table.cast()), c"the private table");
            }
        });
        ran.success();
    }
}

#[test]
fn a_capture_sees_no_wait_even_with_launch_blocking() {
    let workshop = Workshop::new();
    let ran = workshop
        .child()
        .set("log_level", "debug")
        .set("launch_blocking", "true")
        .run(|| {
            let mut bench = Bench::new();
            bench.stream = bench.stream.context().per_thread_stream();
            let stream = bench.stream.cu_stream();
            // SAFETY: the stream is live, and the pointer is to a local.
            unsafe {
                sys::cuStreamBeginCapture_v2(
                    stream,
                    CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL,
                )
                .result()
                .unwrap();
                bench.launch(&bench.kernel, ONE_WARP, 4).unwrap();
                sys::cuStreamEndCapture(stream, &mut null_mut())
                    .result()
                    .unwrap();
            }
        });
    let ran = ran.success();
    assert!(reached(&ran).contains(
        "cuStreamBeginCapture 0\ncuLaunchKernel saxpy 1 1 1 32 1 1 0\ncuStreamEndCapture\n"
    ));
    ran.assert_logged(&[
        "cuStreamBeginCapture graph#1 stream=1",
        "stream=1 into graph#1",
    ]);
}

#[test]
fn naming_a_buffer_adds_no_wait() {
    let workshop = Workshop::new();
    let ran = workshop.child().run(|| {
        let stream = support::context().new_stream().unwrap();
        // SAFETY: the buffer is never read.
        let buffer = unsafe { stream.alloc::<u8>(8) }.unwrap();
        ocannl_debug::name(&buffer, "weights");
        std::process::exit(0);
    });
    let calls = reached(&ran.success());
    assert!(
        calls.contains("cuMemAlloc 8") && !calls.contains("Wait") && !calls.contains("Record"),
        "{calls}"
    );
}

#[test]
fn machine_code_is_decoded_by_size_demangled_and_not_shadowed() {
    let workshop = Workshop::new();
    let child = workshop.child().set("shadow_kernels", "ops::scale");
    let ran = child.set("log_channels", "kernel").run(|| {
        let bench = Bench::new();
        let mut cubin = b"\x7fELF".to_vec();
        cubin.resize(64, 0);
        let module = bench
            .stream
            .context()
            .load_module(cudarc::nvrtc::Ptx::from_binary(cubin))
            .unwrap();
        let kernel = module
            .load_function("_ZN3ops5scaleIfEEvfPKT_PS1_i")
            .unwrap();
        bench.launch(&kernel, ONE_WARP, -4).unwrap();
    });
    ran.success().assert_logged(&[
        "ops::scale<float><<<1, 32>>>(0x40000000~2.0, buf#1, buf#1, -4)",
        "not shadowed: 1 launch of `ops::scale<float>`, as its module has only machine code",
    ]);
}

#[test]
fn too_few_arguments_do_not_crash_the_log() {
    let workshop = Workshop::new();
    let ran = workshop.child().set("log_channels", "kernel").run(|| {
        use cudarc::driver::result::{launch_kernel, module};
        let _context = support::context();
        let ptx =
            std::ffi::CString::new(super::SAXPY.replace(".entry saxpy", ".entry other")).unwrap();
        let mut a = 1.5f32;
        let mut arguments = [
            (&raw mut a).cast(),
            null_mut(),
            0xdead_0000_usize as _,
            usize::MAX as _,
        ];
        // SAFETY: the stand-in reads the arguments of no kernel but `saxpy`.
        unsafe {
            let kernel = module::get_function(
                module::load_data(ptx.as_ptr().cast()).unwrap(),
                c"other".into(),
            );
            launch_kernel(
                kernel.unwrap(),
                (1, 1, 1),
                (1, 1, 1),
                0,
                null_mut(),
                &mut arguments,
            )
            .unwrap();
        }
    });
    ran.success()
        .assert_logged(&["other<<<1, 1>>>(1.5, <missing>, <missing>, <missing>)"]);
}
