//! What is said when a call fails.

use cudarc::driver::LaunchConfig;
use cudarc::driver::sys::CUresult;

use super::{Bench, ONE_WARP, SAXPY, Workshop, kernel};
use crate::support::{self, child};

fn launch_around_a_fault() {
    let bench = Bench::new();
    let [early, faulty, late] =
        ["early", "faulty", "late"].map(|name| kernel(bench.stream.context(), name));
    bench.launch(&early, ONE_WARP, 4).unwrap();
    bench.stream.synchronize().unwrap();
    bench.launch(&bench.kernel, ONE_WARP, 4).unwrap();
    bench.launch(&faulty, ONE_WARP, 4).unwrap();
    bench.launch(&late, ONE_WARP, 4).unwrap();
    for _ in 0..2 {
        assert_eq!(
            bench.stream.synchronize().unwrap_err().0,
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        );
    }
}

#[test]
fn a_sticky_error_names_the_launches_since_the_last_good_wait() {
    let workshop = Workshop::new();
    let ran = workshop
        .child()
        .set("log_channels", "event")
        .run(launch_around_a_fault)
        .success();
    ran.assert_logged(&[
        "error: cuStreamSynchronize at tests/it/layer/failures.rs:",
        "CUDA_ERROR_ILLEGAL_ADDRESS",
        "saxpy<<<1, 32>>>(2.0, buf#1, buf#1, 4) stream=0 at tests/it/layer/mod.rs:",
        "faulty<<<",
        "late<<<",
        "launch_blocking",
    ]);
    assert!(!ran.stderr.contains("early<<<"));
    assert_eq!(ran.stderr.matches("error: ").count(), 1);
}

#[test]
fn launch_blocking_pins_it_on_one() {
    let workshop = Workshop::new();
    let ran = workshop
        .child()
        .set("launch_blocking", "true")
        .run(launch_around_a_fault)
        .success();
    ran.assert_logged(&[
        "error: CUDA_ERROR_ILLEGAL_ADDRESS in faulty<<<1, 32>>>",
        "launched at tests/it/layer/",
    ]);
    assert!(!ran.stderr.contains("late<<<") && !ran.stderr.contains("saxpy<<<"));
}

#[test]
fn an_overrun_on_the_cpu_is_an_error_and_a_message() {
    let ran = child().set("backend", "cpu").run(|| {
        let bench = Bench::new();
        bench.launch(&bench.kernel, ONE_WARP, 5).unwrap();
        assert_eq!(
            bench.stream.synchronize().unwrap_err().0,
            CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
        );
    });
    let ran = ran.success();
    for piece in [
        "error",
        "`saxpy`",
        "buf#1",
        "saxpy.cu:5",
        "tests/it/layer/mod.rs:",
    ] {
        ran.assert_logged(&[piece]);
    }
}

#[test]
fn a_failed_allocation_lists_what_holds_the_memory() {
    let workshop = Workshop::new();
    let on_cpu = child().set("backend", "cpu").set("cpu_memory", "1MiB");
    for child in [on_cpu, workshop.child().set("log_channels", "kernel")] {
        let ran = child.run(|| {
            let stream = support::context().default_stream();
            let _small = stream.clone_htod(&[0u8; 1024]).unwrap();
            let _large = [(); 3].map(|()| stream.clone_htod(&vec![0u8; 256 << 10]).unwrap());
            let error = stream.clone_htod(&vec![0u8; 512 << 10]).unwrap_err();
            assert_eq!(error.0, CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        });
        ran.success().assert_logged(&[
            "out of memory: cannot allocate 512.0 KiB",
            "free of 1.0 MiB",
            "holds 769.0 KiB in 4 buffers",
            "768.0 KiB in 3 buffers from tests/it/layer/failures.rs:",
            "1.0 KiB in 1 buffer from tests/it/layer/failures.rs:",
        ]);
    }
}

fn load(version: &str, target: &str, body: &str) {
    let ptx = format!(
        ".version {version}\n.target {target}\n.address_size 64\n.entry k() {{\n{body}\n}}\n"
    );
    support::context().load_module(ptx.into()).unwrap_err();
}

#[test]
fn a_module_that_fails_gets_its_reason_and_remedy_at_any_level() {
    let workshop = Workshop::new();
    let ran = workshop.child().set("log_level", "error").run(|| {
        load("9.0", "sm_75", "ret;");
        load("8.0", "sm_90", "nonsense;");
    });
    ran.success().assert_logged(&[
        "its PTX is newer than the driver",
        "PTX 9.0 for sm_75; the driver is CUDA 12.4 (PTX up to 8.4) and the device is sm_75",
        "ptxas: the stand-in refuses",
        "no newer than CUDA 12.4",
        "compiled for a newer device",
        "compute_75",
    ]);

    let ran = child().set("backend", "cpu").run(|| {
        load("8.0", "sm_80", "mov.u32 %r1 1;");
        support::context()
            .load_module(SAXPY.replace(".version", "__global__").into())
            .unwrap_err();
    });
    ran.success().assert_logged(&[
        "CUDA_ERROR_INVALID_PTX",
        "PTX 8.0 for sm_80",
        "line 5",
        "compile CUDA C++ to PTX first",
    ]);
}

#[test]
fn a_rejected_launch_names_its_limit() {
    let workshop = Workshop::new();
    let ran = workshop.child().run(|| {
        let bench = Bench::new();
        for shape in [
            LaunchConfig {
                grid_dim: (0, 1, 1),
                ..ONE_WARP
            },
            LaunchConfig {
                block_dim: (8, 1, 128),
                ..ONE_WARP
            },
            LaunchConfig {
                block_dim: (64, 32, 1),
                ..ONE_WARP
            },
            LaunchConfig {
                block_dim: (1024, 1, 1),
                ..ONE_WARP
            },
            LaunchConfig {
                shared_mem_bytes: 50_000,
                ..ONE_WARP
            },
            LaunchConfig {
                shared_mem_bytes: 70_000,
                ..ONE_WARP
            },
        ] {
            bench.launch(&bench.kernel, shape, 4).unwrap_err();
        }
    });
    ran.success().assert_logged(&[
        "cannot launch `saxpy`: the grid's x dimension is 0",
        "the block's z dimension is 128, and the limit is 64",
        "2048 threads, and the device's limit is 1024",
        "1024 threads, and this kernel's limit is 512, at 128 registers",
        "50000 bytes of dynamic shared memory, and the limit is 49152",
        "70000 bytes of shared memory, and the device's limit is 65536",
    ]);
}
