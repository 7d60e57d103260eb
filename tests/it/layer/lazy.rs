//! Modules and kernels on a driver that loads lazily, chooses among a fatbin's entries, and does not
//! check every handle.

use super::{Workshop, compile};
use crate::driver::harness::*;
use crate::support::{self, Child, child};

macro_rules! image {
    ($name:literal) => {
        include_bytes!(concat!("../../../crates/sys/tests/data/", $name))
            .as_ptr()
            .cast::<c_void>()
    };
}

fn on_cuda() -> Child {
    child().set("backend", "cuda").set(
        "cuda_driver_path",
        support::example_path("libcpu_driver.so"),
    )
}

fn library(image: *const c_void) -> CUlibrary {
    get!(|out| cuLibraryLoadData(
        out,
        image,
        null_mut(),
        null_mut(),
        0,
        null_mut(),
        null_mut(),
        0
    ))
}

fn kernel_of(library: CUlibrary) -> CUkernel {
    get!(|out| cuLibraryGetKernel(out, library, c"architecture".as_ptr()))
}

fn fail_lazily() {
    let _gpu = Gpu::new();
    for _ in 0..1000 {
        let kernel = kernel_of(library(image!("machine-code.fatbin")));
        fails!(
            CUDA_ERROR_NO_BINARY_FOR_GPU,
            cuKernelGetFunction(&mut null_mut(), kernel)
        );
        fails!(
            CUDA_ERROR_NO_BINARY_FOR_GPU,
            launch(kernel.cast(), DEFAULT, args![0_u64])
        );
    }
}

#[test]
fn a_load_that_fails_at_the_first_use_is_explained_once_for_each_place() {
    let ran = on_cuda()
        .set("log_channels", "event")
        .run(fail_lazily)
        .success();
    ran.assert_logged(&[
        "only machine code (sm_75, sm_90)",
        "cuKernelGetFunction at",
        "loaded lazily",
        "cuLaunchKernel at",
    ]);
    assert_eq!(ran.stderr.matches("cannot load the module").count(), 2);
}

#[test]
fn with_debugging_off_images_that_are_tried_and_fail_print_nothing() {
    assert!(
        !on_cuda()
            .run(fail_lazily)
            .success()
            .stderr
            .contains("error")
    );
    let workshop = Workshop::new();
    let ran = workshop.child().env("STAND_IN_IS_FULL", "1").run(|| {
        let _context = support::context();
        for _ in 0..1000 {
            fails!(
                CUDA_ERROR_OUT_OF_MEMORY,
                cuModuleLoadData(&mut null_mut(), image!("sm_80.cubin"))
            );
        }
    });
    assert_eq!(ran.success().stderr, "");
}

#[test]
fn a_cubin_that_fails_for_lack_of_memory_is_not_blamed_on_its_ptx() {
    let workshop = Workshop::new();
    let ran = workshop
        .child()
        .env("STAND_IN_IS_FULL", "1")
        .set("log_channels", "event")
        .run(|| {
            let _context = support::context();
            fails!(
                CUDA_ERROR_OUT_OF_MEMORY,
                cuModuleLoadData(&mut null_mut(), image!("sm_80.cubin"))
            );
        });
    ran.assert_logged(&["cannot load the module: the device is out of memory"]);
    assert!(!ran.success().stderr.contains("PTX"));
}

#[test]
fn a_stale_or_made_up_kernel_gets_the_drivers_own_error() {
    for channels in ["none", "kernel"] {
        let ran = on_cuda().set("log_channels", channels).run(|| {
            let _gpu = Gpu::new();
            let library = library(image!("plain.fatbin"));
            let stale = kernel_of(library);
            ok!(cuLibraryUnload(library));
            for kernel in [stale.cast(), 0x1234560 as CUfunction] {
                fails!(
                    CUDA_ERROR_INVALID_HANDLE,
                    launch(kernel, DEFAULT, args![0_u64])
                );
            }
        });
        ran.success();
    }
}

#[test]
fn an_enumerated_kernel_has_its_name_and_its_module() {
    let ran = on_cuda().set("shadow_kernels", "architecture").run(|| {
        let _gpu = Gpu::new();
        let module = get!(|out| cuModuleLoadData(out, image!("plain.fatbin")));
        let function = get!(|out| cuModuleEnumerateFunctions(out, 1, module));
        let kernel = get!(|out| cuLibraryEnumerateKernels(out, 1, library(image!("plain.fatbin"))));
        for handle in [
            function,
            kernel.cast(),
            get!(|out| cuKernelGetFunction(out, kernel)),
        ] {
            ok!(launch(handle, DEFAULT, args![upload(&[0])]));
        }
    });
    ran.success().assert_logged(&["shadowed 3 launches"]);
}

#[test]
fn ptx_for_another_target_than_the_one_that_runs_is_not_shadowed() {
    let shadow = |image: fn() -> *const c_void| {
        let ran = on_cuda()
            .set("shadow_kernels", "*")
            .set("checks", "all")
            .run(|| {
                let _gpu = Gpu::new();
                let module = get!(|out| cuModuleLoadData(out, image()));
                ok!(launch(
                    function(module, "architecture"),
                    DEFAULT,
                    args![0x7000_0000_0000_0000_u64]
                ));
            });
        ran.success().stderr
    };
    let said = shadow(|| image!("other-target.fatbin"));
    assert!(
        said.contains("the GPU runs code for sm_80, and its PTX is for sm_75"),
        "{said}"
    );
    assert!(said.contains("summary: 0 errors"), "{said}");
    assert!(shadow(|| image!("concat.fatbin")).contains("error[bounds]"));
}

#[test]
fn uninit_notices_a_library_that_has_the_runtime_linked_in() {
    let directory = tempfile::TempDir::new().unwrap();
    let file = compile(
        directory.path(),
        "static_runtime.c",
        "libmodel.so",
        &["-shared", "-fPIC"],
    );
    for is_loaded in [false, true] {
        let child = on_cuda()
            .set("shadow_kernels", "*")
            .set("checks", "uninit")
            .env("MODEL", &file);
        let ran = child.run(|| {
            let gpu = Gpu::new();
            // SAFETY: the library has no code.
            let _library = is_loaded
                .then(|| unsafe { libloading::Library::new(std::env::var("MODEL").unwrap()) });
            gpu.append(DEFAULT, get!(|out| cuMemAlloc_v2(out, 4)), 1);
        });
        ran.success().assert_logged(&[if is_loaded {
            "may write it unseen"
        } else {
            "error[uninit]"
        }]);
    }
}
