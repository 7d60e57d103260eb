//! Programs that know nothing of us, under `run`.

use std::process::Command;

use super::{CLIENTS, Workshop, compile, reached, run_command};
use crate::support::{self, Ran, run};

const RESULT: &str = "12 24 36 48\n";
const LOG: [&str; 4] = [
    "cuMemAlloc buf#1 16 B",
    "cuMemcpyHtoD host -> buf#2 16 B",
    "cuLaunchKernel saxpy<<<1, 32>>>(2.0, buf#1, buf#2, 4) stream=0",
    "cuMemcpyDtoH buf#2 -> host 16 B",
];

/// Runs a client alone on the stand-in, then under `run` on each backend.
fn works_everywhere(workshop: &Workshop, client: &[&str]) -> Ran {
    let with_stand_in =
        |command: &mut Command| run(command.env("LD_LIBRARY_PATH", workshop.path())).success();
    let alone = with_stand_in(support::isolated(client[0], workshop.path()).args(&client[1..]));
    let calls = reached(&alone);
    assert!(calls.contains("cuLaunchKernel"));

    let [_, on_cuda] =
        [("--backend=cpu", ""), ("--backend=cuda", &*calls)].map(|(backend, expected)| {
            let ran = with_stand_in(
                run_command(workshop.path(), &[backend, "--log-level=debug"]).args(client),
            );
            assert_eq!(ran.stdout, RESULT);
            ran.assert_logged(&LOG);
            assert_eq!(reached(&ran), expected);
            ran
        });
    on_cuda
}

fn c_client_works(options: &[&str]) {
    let workshop = Workshop::new();
    let client = compile(workshop.path(), "saxpy.c", "client", options);
    works_everywhere(&workshop, &[client.to_str().unwrap()]).assert_logged(&["saxpy.c:"]);
}

#[test]
fn a_program_that_links_the_driver() {
    c_client_works(&["-L.", "-lcuda"]);
}

#[test]
fn a_buffers_history_names_the_callers_of_a_headers_wrappers() {
    let workshop = Workshop::new();
    let client = compile(workshop.path(), "wrapper.c", "client", &["-L.", "-lcuda"]);
    run(run_command(workshop.path(), &["--backend=cpu", "--checks=lifetime"]).arg(client))
        .assert_logged(&[
            "error[lifetime]",
            "wrapper.h:5 (called from ",
            "wrapper.c:11), freed at ",
            "wrapper.h:6 (called from ",
            "wrapper.c:12)",
        ]);
}

#[test]
fn a_program_that_links_it_with_an_rpath() {
    c_client_works(&["-L.", "-lcuda", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);
}

#[test]
fn a_program_that_opens_it_by_either_name() {
    c_client_works(&[r#"-DOPEN="libcuda.so""#, "-ldl"]);
    c_client_works(&[
        r#"-DOPEN="libcuda.so.1""#,
        "-ldl",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
    ]);
}

#[test]
fn a_program_that_resolves_everything() {
    c_client_works(&[r#"-DOPEN="libcuda.so.1""#, "-DRESOLVE=0", "-ldl"]);
}

#[test]
fn a_program_that_resolves_the_per_thread_variants() {
    let workshop = Workshop::new();
    let options = [r#"-DOPEN="libcuda.so.1""#, "-DRESOLVE=2", "-ldl"];
    let client = compile(workshop.path(), "saxpy.c", "client", &options);
    let mut command = run_command(
        workshop.path(),
        &["--log-channels=memory", "--backend=cuda"],
    );
    let ran = run(command.arg(client).env("LD_LIBRARY_PATH", workshop.path())).success();
    ran.assert_logged(&[
        "cuMemcpyHtoD host -> buf#1 16 B stream=1",
        "cuMemcpyDtoH buf#2 -> host 16 B stream=0",
    ]);
    assert!(reached(&ran).contains("cuMemcpyHtoD_ptds 16"));
}

#[test]
fn a_program_without_debug_information_gets_one_hint() {
    let workshop = Workshop::new();
    let client = compile(
        workshop.path(),
        "saxpy.c",
        "client",
        &["-g0", "-L.", "-lcuda"],
    );
    let ran =
        run(run_command(workshop.path(), &["--backend=cpu", "--log-channels=all"]).arg(client))
            .success();
    assert_eq!(
        ran.stderr
            .matches("hint: call sites are function names")
            .count(),
        1
    );
    ran.assert_logged(&["cuMemAlloc buf#1 16 B", " ms  main\n"]);
}

#[test]
#[ignore = "needs Python with cuda-bindings"]
fn needs_python_cuda_bindings() {
    works_everywhere(
        &Workshop::new(),
        &["python3", &format!("{CLIENTS}/saxpy.py")],
    );
}

#[test]
#[ignore = "needs Python with nvidia-cuda-runtime"]
fn needs_python_a_stripped_cudart_is_told_once_why_it_cannot_run_on_the_cpu() {
    let workshop = Workshop::new();
    let script = "from cuda.bindings import runtime as r; print(r.cudaMalloc(8)[0] != 0, r.cudaMalloc(8)[0] != 0)";
    let ran = run(run_command(workshop.path(), &["--backend=cpu"]).args(["python3", "-c", script]))
        .success();
    assert_eq!(ran.stdout, "True True\n");
    assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
    ran.assert_logged(&["runtime.cpython", "uses the CUDA runtime (cudart)"]);
}
