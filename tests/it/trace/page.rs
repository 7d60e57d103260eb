//! The HTML page, in a real browser. Each test makes a run, and has its namesake in `tests/page/`
//! use the page with the mouse and the keyboard.

use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use ocannl_debug::{Channel, Level, check};
use ocannl_debug_core::logging::{CallSite, Event, Sink};
use ocannl_debug_trace::op::{BufferId, KernelId, Op, Subject};
use ocannl_debug_trace::{Code, Ending, Placement};
use serde_json::{Value as Json, json};

use super::fixture::*;
use super::formats::{HOSTILE, hostile_run};
use crate::checks::kernels::{self, FAULTY, marked};
use crate::driver::harness::{CUresult, CUuuid, Gpu, cuGetExportTable, null};
use crate::support::{self, Ran};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Exports `run` from `directory`, and has the test called `name` use that page. It is told `facts`.
fn browse(name: &str, directory: &Path, run: &[&str], facts: Json) {
    let page = directory.join("page.html");
    let export = ["export", "--format=html", "-o", page.to_str().unwrap()];
    command(directory, &[&export, run].concat()).success();
    let mut pytest = Command::new("python3");
    pytest.args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]);
    pytest.arg(format!("{ROOT}/tests/page/test_{name}"));
    support::run(
        pytest
            .env("TEST_PAGE", page)
            .env("TEST_FACTS", facts.to_string()),
    )
    .success();
}

fn browse_run(name: &str, project: &Project, run: Run) {
    run.finish();
    browse(name, &project.path(""), &[], Json::Null);
}

/// Runs the `mistakes` example in `project`, which gets the source of its kernels.
fn mistake(project: &Project, args: &[&str], variables: &[(&str, &str)]) -> Ran {
    let source = "examples/kernels/mistakes.cu";
    fs::create_dir_all(project.path("examples/kernels")).unwrap();
    fs::copy(Path::new(ROOT).join(source), project.path(source)).unwrap();
    let mut example = support::isolated(support::example_path("mistakes"), &project.path(""));
    example
        .args(args)
        .args(["--backend=cpu", "--log-level=debug"]);
    support::run(example.envs(variables.iter().copied()))
}

/// A child that exits with 0 after a race, a read of unwritten memory and a race that only earns a
/// warning. It asks for a private table first, as NVRTC does.
fn two_errors(afterwards: impl FnOnce()) -> Ran {
    let child = crate::checks::checked("races,uninit").set("log_level", "debug");
    let ran = child.run(|| {
        let _gpu = Gpu::new();
        let bytes = 0xda91_51d3_3ae6_cc41_a5c0_4f26_d533_e328_u128.to_be_bytes();
        let table = CUuuid {
            bytes: bytes.map(|it| it as _),
        };
        // SAFETY: both pointers are to live values.
        let status = unsafe { cuGetExportTable(&mut null(), &table) };
        assert_eq!(status, CUresult::CUDA_ERROR_NOT_SUPPORTED);
        kernels::run(FAULTY, "every_block_writes_the_total", [4, 32]);
        afterwards();
        kernels::run(FAULTY, "accumulator_not_zeroed", [1, 32]);
        kernels::run(FAULTY, "volatile_warp_sum", [1, 32]);
    });
    ran.success()
}

/// What the console's summary counts, such as `2 errors and 1 warning`.
fn summary(ran: &Ran) -> &str {
    let (_, rest) = ran.stderr.split_once("summary: ").expect(&ran.stderr);
    rest.split(" in ").next().unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_top_counts_as_the_summary_does() {
    let (all, taken) = (two_errors(|| ()), two_errors(|| drop(check::take())));
    assert!(summary(&all).starts_with("2 errors") && summary(&taken).starts_with("1 error "));
    for (ran, taken) in [(all, 0), (taken, 1)] {
        let facts = json!({ "summary": summary(&ran), "taken": taken });
        browse("problems.py::test_counts", &ran.directory, &[], facts);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_calls_that_a_fault_failed_are_folded_under_it() {
    let hang = ["hang", "--ocannl_checks=hang", "--ocannl_hang_timeout=1s"];
    for (args, headline) in [
        (
            &["crash", "--ocannl_checks=all"][..],
            "error[bounds]: kernel `embed`",
        ),
        (&["crash"], "error[bounds]: kernel `embed`"),
        (&hang, "[hang]: kernel `bucket`"),
    ] {
        let project = Project::new();
        mistake(&project, args, &[]);
        let shown = project.command(&["show"]).success().stdout;
        let failed = shown.lines().filter(|it| it.contains(" -> CUDA_ERROR"));
        let facts = json!({ "headline": headline, "failed": failed.count() });
        browse("problems.py::test_fault", &project.path(""), &[], facts);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_each_context_has_its_own_fault() {
    let child = crate::checks::checked("bounds").set("log_level", "debug");
    let ran = child.run(|| {
        kernels::run(FAULTY, "missing_guard", [4, 64]);
        kernels::run(FAULTY, "absent_bias", [1, 32]);
    });
    browse(
        "problems.py::test_two_faults",
        &ran.directory,
        &[],
        Json::Null,
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_what_no_check_found_is_a_problem_too() {
    let project = Project::new();
    let run = project.start();
    let report = |target, level, text: &str| {
        let event = run.event("", text);
        let site = CallSite {
            target,
            ..event.site
        };
        run.journal.message(&Event {
            site,
            level,
            ..event
        });
    };
    let fail = |function, line, code| {
        run.journal.end(
            run.begin(function, Channel::DEVICE, line, &Op::Plain),
            Some(code),
        );
    };
    (0..3).for_each(|step| report("app", Level::WARN, &format!("step {step} is slow")));
    let scopes = [run.event("outer", ""), run.inside().event("inner", "")];
    scopes.iter().for_each(|it| run.journal.enter(it));
    scopes
        .iter()
        .rev()
        .for_each(|it| run.journal.exit(it, true));
    let (number, name) = (2, "CUDA_ERROR_OUT_OF_MEMORY");
    fail(
        "cuMemAlloc",
        10,
        Code {
            number,
            name,
            failure: true,
        },
    );
    report(
        "ocannl_debug",
        Level::ERROR,
        &format!("error: no room\n  = cuMemAlloc returned {name}"),
    );
    // On a GPU no finding comes before a fault.
    fail("cuCtxSynchronize", 11, ILLEGAL_ADDRESS);
    let fault = "error: cuCtxSynchronize at src/gpu.rs:11 returned CUDA_ERROR_ILLEGAL_ADDRESS, a fault in earlier work on the device";
    report("ocannl_debug", Level::ERROR, fault);
    (0..2000).for_each(|_| fail("cuMemFree", 12, ILLEGAL_ADDRESS));
    run.begin("cuCtxDestroy", Channel::DEVICE, 13, &Op::Plain);
    run.journal.finish(Ending::Signalled(9));
    browse(
        "problems.py::test_unchecked",
        &project.path(""),
        &[],
        Json::Null,
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_a_finding_leads_to_its_launch_and_its_source() {
    let (ran, file) = (two_errors(|| ()), "tests/data/checks/faults.cu");
    let line = marked("accumulator_not_zeroed", "// found");
    let facts = json!({ "line": line, "source": kernels::SOURCE });
    browse("problems.py::test_lead", &ran.directory, &[], facts.clone());
    fs::write(ran.directory.join(file), format!("\n{}", kernels::SOURCE)).unwrap();
    browse(
        "problems.py::test_changed_source",
        &ran.directory,
        &[],
        facts,
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_a_run_of_the_first_release_opens_whole() {
    let (project, data) = (Project::new(), Path::new(ROOT).join("tests/data"));
    for name in ["debug.journal", "debug.catalog"] {
        fs::copy(data.join("trace-v1").join(name), project.path(name)).unwrap();
    }
    fs::copy(
        data.join("checks/findings-v1.jsonl"),
        project.path("findings.jsonl"),
    )
    .unwrap();
    browse(
        "problems.py::test_first_release",
        &project.path(""),
        &["."],
        Json::Null,
    );
}

/// 101 steps that each launch `gemm` on `buf#1` and `gemm_tail` on `buf#12`, and one long message.
fn steps(project: &Project) -> Run {
    let run = project.start();
    run.journal.name(Subject::Kernel(KernelId(1)), "gemm");
    run.journal.name(Subject::Kernel(KernelId(2)), "gemm_tail");
    run.alloc(1, 64, 10);
    run.alloc(12, 64, 11);
    for step in 1..=101 {
        run.scope("pass", |run| {
            run.say(&format!("loss of step {step}; gemm has used buf#1"));
            run.launch(1, 1, 1000);
            run.launch(2, 12, 1000);
        });
    }
    run.say(&format!(
        "{} needle {}",
        "hay ".repeat(500),
        "hay ".repeat(50)
    ));
    run.free(1);
    run
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_search_steps_is_exact_and_keeps_the_place() {
    let project = Project::new();
    browse_run("search.py", &project, steps(&project));
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_overlapping_bars_stay_and_zooming_keeps_the_selection() {
    let project = Project::new();
    let (run, pause) = (project.start(), || thread::sleep(Duration::from_millis(20)));
    run.journal.name(Subject::Kernel(KernelId(1)), "long");
    run.journal.name(Subject::Kernel(KernelId(2)), "short");
    run.say("early");
    pause();
    // A message lies within the call, and on the stream a short kernel within the long one.
    let ops = [launch(1, 1), launch(2, 1)];
    let (long, start) = (run.begin_launch(&ops[0]), run.journal.now());
    pause();
    let during = run.journal.now();
    run.say("meanwhile");
    pause();
    run.journal.end(long, None);
    let (end, short) = (run.journal.now(), run.begin_launch(&ops[1]));
    run.journal.end(short, None);
    run.journal.ran(long.work(&ops[0]).unwrap(), start, end);
    run.journal
        .ran(short.work(&ops[1]).unwrap(), during, during + 10);
    pause();
    run.say("late");
    browse_run("timeline.py", &project, run);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_a_long_run_leads_to_its_slowest_launch_and_its_peak() {
    let project = Project::new();
    let run = project.start();
    run.journal.name(Subject::Kernel(KernelId(1)), "forward");
    run.journal.name(Subject::Buffer(BufferId(1)), "weights");
    run.alloc(1, 1 << 20, 10);
    // The steps from 3,334 to 10,000 are left out, but for what the page leads to.
    run.scope("main", |run| {
        for step in 0..40_000 {
            run.scope("step", |run| {
                run.say(&format!("step {step}."));
                match step {
                    5000 => run
                        .journal
                        .end(run.begin_launch(&launch(1, 1)), Some(ILLEGAL_ADDRESS)),
                    6000 => run.launch(1, 7, 80_000_000),
                    9000 => run.alloc(2, 3 << 20, 11),
                    9001 => run.free(2),
                    9002 => run.alloc(3, 2 << 20, 12),
                    _ => run.launch(1, 1, 2000),
                }
            });
        }
    });
    browse_run("long_run.py", &project, run);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_timeline_is_drawn_with_a_stream_for_each_step() {
    let project = Project::new();
    let run = project.start();
    for step in 1..=3000 {
        let mut op = launch(1, 1);
        if let Op::Launch(launch) = &mut op {
            launch.stream.index = step;
        }
        let (call, start) = (run.begin_launch(&op), run.journal.now());
        run.journal.end(call, None);
        run.journal.ran(call.work(&op).unwrap(), start, start + 100);
    }
    browse_run("basics.py::test_many_streams", &project, run);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_all_works_by_keyboard() {
    let project = Project::new();
    mistake(&project, &["crash", "--ocannl_checks=all"], &[]);
    browse("keyboard.py", &project.path(""), &[], Json::Null);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_what_rounds_up_takes_the_next_unit() {
    let project = Project::new();
    let run = project.start();
    for (kernel, duration) in (1..).zip([999_999_999, 999_500, 999_499, 99_960, 9_996, 999]) {
        run.launch(kernel, 1, duration);
    }
    for (buffer, bytes) in (1..).zip([(1 << 30) - 1, (1 << 20) - 1, 1023 << 10, 1023]) {
        run.alloc(buffer, bytes, buffer);
    }
    browse_run("basics.py::test_rounding", &project, run);
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_the_page_folds_zooms_and_links() {
    let project = Project::new();
    browse_run("basics.py::test_tour", &project, project.start().train());
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_sites_that_look_alike_keep_their_own_buffers() {
    let project = Project::new();
    project.start().train().finish();
    let flags = ["--location-format=file_only"];
    browse(
        "basics.py::test_sites",
        &project.path(""),
        &flags,
        Json::Null,
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_markup_in_a_record_or_a_finding_stays_text() {
    let project = Project::new();
    hostile_run(&project);
    let line = HOSTILE.replace('\n', " ");
    let finding = json!({
        "version": 1, "check": "bounds", "severity": "error", "message": line, "count": 1,
        "file": line, "line": 1, "source": line, "notes": [line],
    });
    fs::write(
        project.path("log_files/app/findings.jsonl"),
        finding.to_string(),
    )
    .unwrap();
    browse(
        "basics.py::test_markup",
        &project.path(""),
        &[],
        json!(HOSTILE),
    );
}

#[test]
#[ignore = "needs Chromium"]
fn needs_chromium_a_job_has_one_clock_one_finding_and_names_its_damaged_runs() {
    let project = Project::new();
    // They run in turn, from rank 40 on.
    for rank in (40..64).chain(0..40) {
        let variables = [("RANK", &*rank.to_string()), ("WORLD_SIZE", "65")];
        mistake(&project, &["crash", "--ocannl_checks=all"], &variables);
    }
    fs::write(project.path("log_files/mistakes-7/debug.journal"), "damage").unwrap();
    fs::remove_file(project.path("log_files/mistakes-9/debug.journal")).unwrap();
    browse("job.py", &project.path(""), &["--all-ranks"], Json::Null);
}

#[test]
fn the_page_of_a_job_does_not_grow_with_its_records() {
    let size = |steps: u32| {
        let project = Project::new();
        for rank in 0..100 {
            let run = project.start_with(|options| {
                options.placement = Placement {
                    rank: Some(rank),
                    ..Placement::default()
                };
            });
            for step in 1000..1000 + steps {
                run.scope("step", |run| {
                    run.alloc(step, 64, 10);
                    run.launch(1, step, 1000);
                    run.free(step);
                });
            }
            run.finish();
        }
        let page = project
            .command(&["export", "--format=html", "--all-ranks"])
            .success()
            .stdout;
        assert!(page.contains(&format!(" of {} records", 100 * 4 * steps)));
        page.len()
    };
    // Times and the numbers of buffers get a digit longer.
    let (short, long) = (size(500), size(2500));
    assert!(long < short * 5 / 4, "{short} and {long} bytes");
}
