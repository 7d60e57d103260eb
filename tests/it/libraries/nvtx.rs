//! NVTX's ranges, names and memory calls, and what is said of a framework's pool.

use super::cubins::FROZEN;
use super::{CHECKOUT, DATA, Script};
use crate::runtime::{Project, toolkit};
use crate::support;

/// Builds a program of `tests/data/libraries` as `nvtx`.
fn built(source: &str) -> Project {
    let (project, include) = (Project::new(), toolkit().join("include"));
    let script = format!(
        "cc -g {DATA}/{source} -I{} -lcudart -lcuda -ldl -pthread -o nvtx",
        include.display()
    );
    project.run(&[], &script).success();
    project
}

#[test]
#[ignore = "needs the headers of NVTX and of the CUDA runtime"]
fn needs_python_an_annotated_program_gives_the_same_result_and_its_ranges_reach_the_log() {
    let project = built("../clients/annotated.c");
    let script = format!("cp {CHECKOUT}/examples/kernels/saxpy.ptx .; ./nvtx");
    let with_no_tool = project.run(&[], &format!("unset NVTX_INJECTION64_PATH; {script}"));
    let logged = project.run(&["--log-level=debug"], &script).success();
    assert_eq!(with_no_tool.success().stdout, "12 24 36 48\n");
    assert_eq!(logged.stdout, "12 24 36 48\n");
    logged.assert_logged(&[
        "job starts",
        "[+]|- client: saxpy",
        "saxpy<<<",
        "[-]|- client: saxpy",
        "job ends",
    ]);
}

#[test]
#[ignore = "needs the headers of NVTX and of the CUDA runtime"]
fn needs_python_each_function_does_what_its_header_promises() {
    let project = built("nvtx_promises.c");
    let run = |case| {
        project.run(
            &["--checks=all", "--log-level=debug"],
            &format!("./nvtx {case}"),
        )
    };
    let ranges = run("ranges").success();
    ranges.assert_logged(&[
        "mark 1",
        "mark 2 🚀",
        "δ: mark 3",
        &format!("<{}", "é".repeat(199)),
        "one starts",
        "δ: two starts",
        "δ: range starts",
        "one ends",
        "δ: two ends",
        "δ: range ends",
        "[+]|- outer",
        "[+]|--- inner",
        "[+]|----- δ: range",
        "[+]|- on another thread",
        "handed ends",
        "[-]|--- inner",
    ]);
    assert!(!ranges.stderr.contains(&"é".repeat(200)));
    for index in 0..4 {
        ranges.assert_logged(&[&format!("cudaEventRecord e{index} stream=s{index}")]);
    }

    let clean = "0 errors and 0 warnings";
    for (case, lines) in [
        ("layout", &["nvtxMemRegionsUnregister buf#2", clean][..]),
        (
            "process_wide",
            &[
                "nvtxMemHeapReset buf#3",
                "nvtxMemRegionsUnregister buf#2",
                clean,
            ],
        ),
        (
            "nested",
            &[
                "lies within another",
                "nvtxMemRegionsUnregister buf#2 1.0 KiB",
                clean,
            ],
        ),
        (
            "empty",
            &[
                "nvtxMemRegionsResize buf#2 100 B in",
                "nvtxMemRegionsRegister buf#3",
                clean,
            ],
        ),
        ("array", &[clean]),
    ] {
        run(case).success().assert_logged(lines);
    }
    run("unknown").assert_logged(&[
        "error[lifetime]: nvtxMemRegionsResize was given an address at which no part starts",
        "nvtxMemRegionsRegister buf#2 200 B",
        "1 error and 0 warnings",
    ]);
}

#[test]
#[ignore = "needs the headers of NVTX and of the CUDA runtime"]
fn needs_python_ranges_are_scopes_and_regions_are_parts() {
    let project = built("nvtx.c");
    let run = |case| {
        project.run(
            &["--checks=all", "--log-level=debug"],
            &format!("./nvtx {FROZEN} {case}"),
        )
    };
    let right = run("right").success();
    assert_eq!(right.stdout, "0 0 0 0 -1\n");
    right.assert_logged(&[
        "nvtxMemRegionsRegister buf#2 2.0 KiB in arena",
        "nvtxMemRegionsResize buf#4 3.9 KiB in arena",
        "epoch starts",
        "[+]|- étape",
        "[+]|--- mine: forward",
        "ready\\u{1b}[2J",
        "overrun<<<4, 256>>>(out, 1000) stream=compute",
        "epoch ends",
        "nvtxMemRegionsUnregister out",
        "nvtxMemHeapReset buf#3",
        "0 errors and 0 warnings",
    ]);
    let command = support::command_path();
    let export = format!("{} export --format=html --output=-", command.display());
    let trace = project.shell(&export).success().stdout;
    assert!(
        trace.contains("trainer") && trace.contains("mine: forward"),
        "{trace}"
    );

    run("overrun").assert_logged(&["wrote past the end of out", "= in étape > mine: forward\n"]);
    run("unwritten").assert_logged(&["bytes of buf#3 that nothing wrote"]);
    run("leak").assert_logged(&[
        "warning[leaks]: 3.9 KiB in 1 buffer was never freed",
        "nvtx.c:",
    ]);
    run("twice").assert_logged(&[
        "error[lifetime]: nvtxMemRegionsUnregister was given out, which is freed already",
    ]);
}

#[test]
#[ignore = "needs the headers of NVTX and of the CUDA runtime"]
fn needs_python_nvtx_does_nothing_with_debugging_off_and_is_left_to_a_profiler() {
    let (project, command) = (built("nvtx.c"), support::command_path());
    // That is `NVTX_NO_PUSH_POP_TRACKING`.
    let untracked = "-2 -2 -2 -2 -2\n";
    assert_eq!(
        project
            .run(&[], &format!("./nvtx {FROZEN} twice"))
            .success()
            .stdout,
        untracked
    );
    let script = format!(
        "echo 'int puts(const char *); int InitializeInjectionNvtx2(void *table) {{ puts(\"profiler\"); return 1; }}' |
            cc -xc - -shared -fPIC -o profiler.so
        NVTX_INJECTION64_PATH=$PWD/profiler.so {} run --backend=cpu --checks=all -- ./nvtx {FROZEN} twice",
        command.display()
    );
    assert_eq!(
        project.shell(&script).stdout,
        format!("profiler\n{untracked}")
    );
}

#[test]
#[ignore = "needs CuPy and nvtx"]
fn needs_python_a_range_of_pythons_is_in_a_finding_and_the_summary_names_a_pools_switch() {
    Script::of("nvtx").run(&["--checks=all"], "").assert_logged(&[
        "error[bounds]",
        "= in train > step 7\n",
        "1 error and 0 warnings",
        "not checked: overruns from one argument into another, as they share a buffer of CuPy's pool; call",
    ]);
}

#[test]
#[ignore = "needs CuPy and nvtx"]
fn needs_python_a_launch_of_a_frameworks_own_thread_goes_by_its_source_and_the_programs_range() {
    let ran = Script::of("nvtx").run(&["--checks=all", "--log-level=debug"], "worker");
    ran.assert_logged(&[
        "= another thread was in train > step 7 at the time",
        "cuLaunchKernel wild<<<1, 1>>>",
        "wild.cu:1, by way of ",
    ]);
}

#[test]
#[ignore = "needs tinygrad"]
fn needs_python_run_turns_a_pool_off_for_bounds_unless_the_user_has_chosen() {
    let (script, remark) = (Script::of("tinygrad"), "`run` has set NO_MEMORY_PLANNER=1");
    script
        .run(&["--checks=bounds"], "")
        .success()
        .assert_logged(&[remark]);
    let printed = |flags: &str| {
        let command = support::command_path();
        let show = "sh -c 'echo \"$NO_MEMORY_PLANNER,$PYTORCH_NO_CUDA_MEMORY_CACHING\"'";
        let line = format!(
            "NO_MEMORY_PLANNER=0 {} run --backend=cpu {flags} -- {show}",
            command.display()
        );
        script.project.shell(&line).stdout
    };
    assert_eq!(
        ["--checks=bounds", "--checks=nan"].map(printed),
        ["0,1\n", "0,\n"]
    );
}
