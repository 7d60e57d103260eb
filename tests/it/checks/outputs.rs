//! Where findings go: the console, the files, the summary and the exit code.

use std::ffi::OsString;

use ocannl_debug::check;
use ocannl_debug_trace::RunDir;
use serde_json::Value;

use super::kernels::{FAULTY, marked, run};
use super::{N, checked, unwritten, zeros};
use crate::driver::harness::*;
use crate::support::{self, Child, Ran};

const FROZEN: &str = include_str!("../../data/checks/findings-v1.jsonl");

fn race() {
    run(FAULTY, "every_block_writes_the_total", [4, 32]);
}

/// A file of the run that a child made.
fn file(ran: &Ran, name: &str) -> String {
    let mut runs = ran
        .directory
        .join("log_files")
        .read_dir()
        .unwrap()
        .map(|run| run.unwrap().path().join(name));
    std::fs::read_to_string(runs.find(|path| path.exists()).unwrap()).unwrap()
}

fn objects(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// `ocannl-debug run FLAGS -- WRAPPER`, around a child.
fn under_run(flags: &[&str], wrapper: &[&str]) -> Child {
    let words = ["run"]
        .iter()
        .chain(flags)
        .chain(&["--"])
        .chain(wrapper)
        .map(OsString::from);
    support::child()
        .set("backend", "cpu")
        .under([support::command_path().into()].into_iter().chain(words))
}

#[test]
fn a_fault_reads_the_same_with_no_checks() {
    for checks in ["none", "bounds"] {
        let ran = checked(checks)
            .run(|| run(FAULTY, "missing_guard", [1, 128]))
            .success();
        ran.assert_logged(&[
            &format!(
                "error[bounds]: kernel `missing_guard` wrote past the end of out\n --> tests/data/checks/faults.cu:{}\n  \
                 |         out[I] = 2.0f; // found\n  = 4 bytes at offset 400, by thread (100,0,0) of block (0,0,0), and 27 more\n  \
                 = out has 400 bytes, allocated at tests/it/",
                marked("missing_guard", "// found").unwrap()
            ),
            "= launched at tests/it/checks/kernels.rs:",
            " on stream 0\n",
        ]);
        assert_eq!(ran.stderr.matches("error[").count(), 1);
        assert_eq!(ran.stderr.contains("summary"), checks != "none");
        assert_eq!(ran.directory.join("log_files").exists(), checks != "none");
    }
}

#[test]
fn a_place_is_reported_once_and_counted_in_every_output() {
    let ran = checked("races")
        .set("debug_backend", "html,text")
        .run(|| (0..5).for_each(|_| race()))
        .success();
    assert_eq!(ran.stderr.matches("error[races]").count(), 1);
    // In each launch, three blocks overwrite what the one before wrote.
    ran.assert_logged(&[
        "summary: 1 error and 0 warnings in 5 launches",
        "15 × races at tests/data/checks/faults.cu:",
    ]);
    for name in ["debug.html", "debug.txt"] {
        assert!(
            file(&ran, name).contains("error[races]: threads of kernel"),
            "{name}"
        );
    }
    let (found, frozen) = (objects(&file(&ran, "findings.jsonl")), objects(FROZEN));
    assert_eq!(found.len(), 1);
    for (key, value) in frozen[0].as_object().unwrap() {
        match key.as_str() {
            "line" => assert_eq!(
                found[0][key],
                marked("every_block_writes_the_total", "// found").unwrap()
            ),
            "ptx_line" | "call_site" | "notes" => assert_eq!(
                std::mem::discriminant(&found[0][key]),
                std::mem::discriminant(value)
            ),
            _ => assert_eq!(&found[0][key], value, "{key}"),
        }
    }
}

/// Two instructions on line 3 of `FILE` store each thread's number in the same two words.
const TWO_STORES: &str = r#".version 8.0
    .target sm_70
    .address_size 64
    .file 1 "FILE"
    .entry twice(.param .u64 out) { .reg .u64 p; .reg .u32 t;
        ld.param.u64 p, [out]; mov.u32 t, %tid.x;
        .loc 1 3 0
        st.global.u32 [p], t; st.global.u32 [p+4], t; }"#;

#[test]
fn a_race_is_counted_by_its_line_and_shown_from_the_working_directory() {
    let ran = checked("races").run(|| {
        let file = std::env::current_dir().unwrap().join("src/k.cu");
        let ptx = TWO_STORES.replace("FILE", file.to_str().unwrap());
        let (_gpu, out) = (Gpu::new(), zeros());
        let _ = launch!(function(load(&ptx), "twice"), [1, 3, 0], DEFAULT, out);
    });
    // In each word, two threads overwrite what the one before wrote.
    let ran = ran.success();
    ran.assert_logged(&[
        " --> src/k.cu:3\n",
        "and 3 more like it",
        "on the same line",
        "4 × races at src/k.cu:3",
    ]);
    let found = objects(&file(&ran, "findings.jsonl"));
    assert!(found[0]["file"].as_str().unwrap().starts_with('/'));
}

#[test]
fn findings_outlive_a_kill_and_need_no_trace() {
    let ran = checked("races").set("debug_backend", "none").run(|| {
        race();
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(objects(&file(&ran, "findings.jsonl"))[0]["check"], "races");
}

#[test]
fn suppress_hides_by_check_kernel_or_file() {
    let line = format!(
        "faults.cu:{}",
        marked("every_block_writes_the_total", "// found").unwrap()
    );
    let hiding = [
        "races",
        "every_*",
        "leaks, faults.cu",
        &line,
        "races:checks/*.cu",
        "kernels.rs",
    ];
    let others = ["uninit", "every", "faults.cu:1", "nan:every_*", "aults.cu"];
    for rule in hiding.into_iter().chain(others) {
        let ran = checked("races")
            .set("debug_backend", "none")
            .set("suppress", rule)
            .run(race)
            .success();
        assert_eq!(
            ran.stderr.contains("error[races]"),
            others.contains(&rule),
            "{rule}"
        );
        assert_eq!(
            ran.stderr.contains("`suppress` hid 3 occurrences"),
            hiding.contains(&rule),
            "{rule}"
        );
    }
}

#[test]
fn without_line_information_a_finding_gives_the_ptx_line() {
    let ptx = include_str!("../../data/checks/host.bare.ptx");
    let ran = checked("bounds").run(|| {
        let _gpu = Gpu::new();
        let (to, value, first, count) = (zeros(), 1.0_f32, 100_i32, 1_i32);
        launch!(
            function(load(ptx), "fill"),
            [1, 1, 0],
            DEFAULT,
            to,
            value,
            first,
            count
        );
    });
    let line = 1 + ptx
        .lines()
        .position(|line| line.contains("st.global"))
        .unwrap();
    ran.success().assert_logged(&[
        &format!(" --> PTX line {line}\n  | st.global.f32"),
        "`-lineinfo`",
    ]);
}

#[test]
fn each_thread_takes_its_own_findings() {
    let ran = checked("races").run(|| {
        std::thread::spawn(race).join().unwrap();
        assert_eq!(check::take(), []);
        race();
        assert_eq!(check::take()[0].count, 3);
        assert_eq!(check::take_all()[0].count, 3);
        assert_eq!(check::take_all(), []);
    });
    ran.success()
        .assert_logged(&["summary: 0 errors", "the program took 1 finding"]);
}

#[test]
fn reports_leave_out_a_finding_that_was_taken_and_did_not_come_back() {
    for comes_back in [false, true] {
        let ran = checked("races").run(|| {
            race();
            assert_eq!(check::take().len(), 1);
            if comes_back {
                race();
            }
        });
        let ran = ran.success();
        let stored = objects(&file(&ran, "findings.jsonl"));
        assert_eq!(stored[0]["taken"] == true, !comes_back);
        for format in ["sarif", "junit"] {
            let mut export = support::isolated(support::command_path(), &ran.directory);
            let report = support::run(export.args(["export", "--format", format])).success();
            assert_eq!(report.stdout.contains("threads of kernel"), comes_back);
        }
    }
}

#[test]
fn one_kernel_that_reads_unwritten_buffers_is_reported_for_each_line_that_launches_it() {
    let ran = checked("uninit").run(|| {
        let _gpu = Gpu::new();
        let kernel = function(load(FAULTY), "accumulator_not_zeroed");
        let (x, n) = (zeros(), N as i32);
        for _ in 0..2 {
            _ = launch!(kernel, [1, 32, 0], DEFAULT, x, x, x, unwritten(), n);
            _ = launch!(kernel, [1, 32, 0], DEFAULT, x, x, x, unwritten(), n);
        }
        ok!(cuCtxSynchronize());
        let [first, second] = &ocannl_debug::check::take()[..] else {
            panic!("there should be two findings");
        };
        assert!(first.line == second.line && first.call_site != second.call_site);
    });
    ran.success();
}

#[test]
fn findings_outlive_later_starts_of_their_program_until_the_next_run() {
    let script = "for bug in 1 '' '' ''; do BUG=$bug \"$0\" \"$@\"; done";
    let ran = under_run(&["--checks=races"], &["sh", "-c", script]).run(|| {
        crate::support::init();
        if std::env::var("BUG").unwrap() == "1" {
            race();
        }
    });
    let results = || {
        let log =
            crate::trace::fixture::json(&ran.directory, &["export", "--format=sarif"]).remove(0);
        log["runs"][0]["results"].as_array().unwrap().len()
    };
    assert_eq!(results(), 1);

    // The same program starts once more, outside that `run`.
    let program = std::env::current_exe().unwrap();
    let name = program.file_name().unwrap().to_str().unwrap();
    RunDir::claim(&ran.directory.join("log_files"), name, None, Some(1)).unwrap();
    assert_eq!(results(), 0);
}

#[test]
fn run_fails_for_an_error_in_any_process() {
    // The shell hides how its child ended, as a test harness may.
    let shell = ["sh", "-c", "\"$0\" \"$@\"; true"];
    let ran = under_run(&["--checks=all"], &shell).run(race);
    assert_eq!(ran.status().code(), Some(1), "{ran:#?}");
    ran.assert_logged(&["error[races]", "the checks found 1 error in 1 of 1 process"]);
    let ran = under_run(&["--checks=races", "--error-exitcode=7"], &shell).run(|| {
        race();
        // SAFETY: it has no preconditions.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(ran.status().code(), Some(7));
}

#[test]
fn run_gives_the_outcome_of_a_process_whose_output_was_hidden() {
    let under = |script: &str| under_run(&["--checks=all"], &["sh", "-c", script]);
    let (hiding, showing) = ("\"$0\" \"$@\" 2>/dev/null", "\"$0\" \"$@\"; true");
    // Only the test's own thread tells which test it is.
    let faulty = || std::thread::spawn(race).join().unwrap();
    let doubtful = || run(FAULTY, "volatile_warp_sum", [1, 32]);
    let correct = || run(FAULTY, "every_block_writes_the_total", [1, 1]);
    let no_error = "the checks found no error in 1 process";
    let listed = ": races at tests/data/checks/faults.cu:";

    (under(hiding).run(faulty)).assert_logged(&["the checks found 1 error", listed, "`ctest -V`"]);
    let off_the_tests_thread = || std::thread::spawn(doubtful).join().unwrap();
    let ran = under(hiding).run(off_the_tests_thread).success();
    ran.assert_logged(&[no_error, "= warning in ", listed]);
    let said = under(hiding).run(correct).success().stderr;
    assert!(said.contains(no_error) && !said.contains(listed), "{said}");
    let said = under(showing).run(doubtful).success().stderr;
    assert!(
        said.contains("warning[races]") && !said.contains(no_error),
        "{said}"
    );
    let shown = under(showing).run(faulty).stderr;
    assert!(
        shown.contains("error[races]") && !shown.contains(listed),
        "{shown}"
    );
}

#[test]
fn run_otherwise_exits_as_the_program_did() {
    let code = |flags: &[&str], piece: fn()| under_run(flags, &[]).run(piece).status().code();
    let fails_itself = || {
        race();
        std::process::exit(3);
    };
    let takes_its_finding = || {
        race();
        assert_eq!(check::take().len(), 1);
    };
    assert_eq!(code(&["--checks=all"], fails_itself), Some(3));
    assert_eq!(code(&["--checks=all"], takes_its_finding), Some(0));
    assert_eq!(code(&["--checks=all", "--suppress=races"], race), Some(0));
    assert_eq!(
        code(&["--checks=all"], || run(
            FAULTY,
            "volatile_warp_sum",
            [1, 32]
        )),
        Some(0)
    );
    assert_eq!(
        code(&[], || run(FAULTY, "missing_guard", [1, 128])),
        Some(0)
    );
}

#[test]
fn silence_is_not_taken_for_health() {
    let ran = under_run(&["--checks=all"], &[]).run(|| ()).success();
    ran.assert_logged(&["nothing was checked"]);
    let ran = checked("all").run(support::init).success();
    ran.assert_logged(&["not checked: anything, as no call of the CUDA driver was seen"]);
}
