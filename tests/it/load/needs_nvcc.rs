//! The same loads through our CUDA runtime and cuBLAS, in a program that nvcc builds.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::outputs::{assert_warns_of, small_disk_library};
use super::*;
use crate::runtime::{Project, toolkit};

const WATCHED: &[&str] = &["--checks=all", "--debug-backend=db", "--hang-timeout=1h"];

/// It is built once for all of these tests.
static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("load-libraries");
    let script = format!(
        "NVCC_CCBIN=g++ {}/bin/nvcc -w $SOURCES/../load/libraries.cu -lcublas -o {}",
        toolkit().display(),
        program.display()
    );
    Project::new().run(&[], &script).success();
    program
});

fn case(name: &str) -> String {
    format!("{} {name}", PROGRAM.display())
}

/// Asserts that the run's trace is whole, and has so many calls each of the kernel and of cuBLAS.
#[track_caller]
fn assert_steps(trace: &[String], steps: usize) {
    let calls = ["cudaLaunchKernel", "cublasSaxpy"].map(|name| count(trace, name));
    assert_eq!(calls, [steps; 2], "{trace:#?}");
}

/// Runs a case with the trace and every check on, and asserts that all is well.
#[track_caller]
fn assert_passes(name: &str, more_flags: &[&str], steps: usize) {
    let project = Project::new();
    let ran = project.run(&[WATCHED, more_flags].concat(), &case(name));
    assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
    assert_healthy(&ran);
    let traces = traces(project.path());
    assert_eq!(traces.len(), 1);
    assert_steps(&traces[0], steps);
}

#[test]
#[ignore = "needs nvcc"]
fn sixteen_threads_race_for_the_first_use() {
    assert_passes("threads", &["--log-level=debug"], 16 * 3 * 2);
}

#[test]
#[ignore = "needs nvcc"]
fn destructors_launch_while_unwinding_and_as_their_thread_or_the_process_ends() {
    assert_passes("destructors", &["--log-level=debug"], 6);
}

#[test]
#[ignore = "needs nvcc"]
fn a_forked_child_is_refused_and_its_parent_goes_on() {
    assert_passes("forks", &[], 1);
}

#[test]
#[ignore = "needs nvcc"]
fn host_functions_are_refused_and_do_no_harm() {
    for blocking in ["--launch-blocking=false", "--launch-blocking=true"] {
        let ran = Project::new().run(&[WATCHED, &[blocking]].concat(), &case("host_functions"));
        assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
        assert_healthy(&ran);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn twenty_processes_start_together_in_one_directory() {
    let project = Project::new();
    let script = format!("for _ in $(seq 20); do {} & done; wait", case("sum"));
    let ran = project.run(&[WATCHED, &["--keep-runs=20"]].concat(), &script);
    assert_eq!(ran.stdout, "ok\n".repeat(20), "{}", ran.stderr);
    assert_eq!(ran.stderr.matches("0 errors and 0 warnings").count(), 20);
    let traces = traces(project.path());
    assert_eq!(traces.len(), 20);
    traces.iter().for_each(|trace| assert_steps(trace, 30));
}

#[test]
#[ignore = "needs nvcc"]
fn the_program_exits_with_work_in_flight() {
    for name in ["exit_from_main", "exit_from_a_host_function"] {
        let project = Project::new();
        let ran = project.run(WATCHED, &case(name));
        assert_eq!(ran.status().code(), Some(7), "{ran:#?}");
        assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
        ran.assert_logged(&["summary: 0 errors"]);
        let trace = &traces(project.path())[0];
        assert_eq!(count(trace, "cudaLaunchKernel spin"), 1);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_disk_fills_at_any_moment() {
    let outputs = [
        "--debug-backend=db,flushing,text,html",
        "--debug-log-from-routines=true",
        "--output-debug-files-in-build-directory=true",
    ];
    for room in [0, 300, 8_000, 280_000] {
        let project = Project::new();
        let script = format!(
            "SMALL_DISK_BYTES={room} LD_PRELOAD=\"{} $LD_PRELOAD\" {}",
            small_disk_library(project.path()).display(),
            case("sum")
        );
        let ran = project.run(&[WATCHED, &outputs].concat(), &script);
        assert_eq!(ran.stdout, "ok\n", "{}", ran.stderr);
        assert_healthy(&ran);
        assert_warns_of(&ran, "ocannl-debug: warning");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn threads_that_come_and_go_keep_memory_flat() {
    let ran = Project::new().run(&[], &case("threads_come_and_go"));
    assert_eq!(ran.success().stdout, "ok\n");
}
