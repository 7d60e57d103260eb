//! The examples, run as the README tells.

use std::process::Command;

use tempfile::TempDir;

use super::{Workshop, labels, reached};
use crate::support::{self, run};

const ALL: [&str; 5] = ["Device", "Event", "Kernel", "Memory", "Queue"];

fn example(name: &str, directory: &std::path::Path) -> Command {
    support::isolated(support::example_path(name), directory)
}

#[test]
fn a_flag_shows_all_five_channels() {
    let directory = TempDir::new().unwrap();
    let ran = run(example("saxpy", directory.path()).arg("--log-level=debug")).success();
    assert_eq!(ran.stdout, "y[3] = 11, and all 1024 values are right\n");
    assert_eq!(labels(&ran), ALL);
    let source = include_str!("../../../examples/saxpy.rs");
    let line = 1 + source
        .lines()
        .position(|line| line.contains("launch.launch("))
        .unwrap();
    ran.assert_logged(&[
        "[Queue ][+]|- saxpy::saxpy\n",
        "[Memory]   |--- cuMemAllocAsync buf#1 4.0 KiB stream=0  ",
        "[Memory]   |--- cuMemcpyHtoDAsync host -> buf#1 4.0 KiB stream=0  ",
        "[Kernel]   |--- cuLaunchKernel saxpy<<<4, 256>>>(2.0, buf#1, buf#2, 1024) stream=0  ",
        &format!(" ms  examples/saxpy.rs:{line}\n"),
        "[Queue ][-]|- saxpy::saxpy ",
    ]);
    assert!(directory.path().join("log_files/saxpy/debug.db").is_file());
}

#[test]
fn with_no_flag_there_is_no_line_and_no_file() {
    let directory = TempDir::new().unwrap();
    for name in ["saxpy", "reduction"] {
        let ran = run(&mut example(name, directory.path())).success();
        assert_eq!(labels(&ran), [""; 0]);
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_two_directories_up_counts_until_a_flag_overrides_it() {
    let top = TempDir::new().unwrap();
    let below = top.path().join("a/b");
    std::fs::create_dir_all(&below).unwrap();
    std::fs::write(top.path().join("ocannl_config"), "log_level=2\n").unwrap();
    assert_eq!(labels(&run(&mut example("saxpy", &below)).success()), ALL);
    assert_eq!(
        labels(&run(example("saxpy", &below).arg("--log-level=warn")).success()),
        [""; 0]
    );
}

#[test]
fn a_mask_shows_only_its_channels() {
    let directory = TempDir::new().unwrap();
    for mask in ["20", "memory+kernel"] {
        let ran =
            run(example("saxpy", directory.path()).env("OCANNL_LOG_CHANNELS", mask)).success();
        assert_eq!(labels(&ran), ["Kernel", "Memory"]);
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn names_from_code_appear_in_the_lines() {
    let directory = TempDir::new().unwrap();
    let ran = run(example("reduction", directory.path()).arg("--log-channels=kernel")).success();
    ran.assert_logged(&[
        "block_sums<<<196, 256, 1024>>>(left_half, buf#2, 50000) stream=left",
        "block_sums<<<196, 256, 1024>>>(right_half, ",
        "stream=right",
    ]);
}

#[test]
fn auto_takes_a_driver_with_a_device_and_says_when_it_falls_back() {
    let workshop = Workshop::new();
    let mut saxpy = example("saxpy", workshop.path());
    saxpy.env("OCANNL_CUDA_DRIVER_PATH", workshop.driver());
    let ran = run(&mut saxpy).success();
    assert_eq!(ran.stderr, "");
    assert!(reached(&ran).contains("cuLaunchKernel saxpy 4 1 1 256 1 1 0"));

    let ran = run(saxpy.env("STAND_IN_HAS_NO_DEVICE", "1")).success();
    assert_eq!(ran.stderr.lines().count(), 1);
    ran.assert_logged(&["warning: the CUDA driver has no device, so kernels run on the CPU"]);
    assert_eq!(reached(&ran), "cuInit 0\n");
}

#[test]
fn cuda_without_a_driver_is_an_error_from_init() {
    let directory = TempDir::new().unwrap();
    let flags = [
        "--backend=cuda",
        "--ocannl_cuda_driver_path=/nowhere/libcuda.so.1",
    ];
    let ran = run(example("saxpy", directory.path()).args(flags));
    assert_eq!(ran.status().code(), Some(1));
    ran.assert_logged(&[
        "cannot be loaded: /nowhere/libcuda.so.1",
        "help: ",
        "`backend=cpu`",
    ]);
    assert!(!ran.stderr.contains("panicked"));
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_the_training_loop_learns_and_has_no_finding() {
    let directory = tempfile::tempdir().unwrap();
    let mut train = support::isolated(support::example_path("train"), directory.path());
    let ran = support::run(train.args(["--backend=cpu", "--ocannl_checks=all"])).success();
    // Six launches in each of a hundred steps.
    ran.assert_logged(&["0 errors and 0 warnings in 600 launches"]);
    assert!(!ran.stderr.contains("not checked"), "{}", ran.stderr);
}
