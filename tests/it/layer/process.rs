//! Under `run`, a program's input, output, arguments, signals and exit status stay its own.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use tempfile::TempDir;

use super::{Workshop, compile, labels, run_command};
use crate::driver::harness::*;
use crate::support::{self, run};

/// `run` gives its process to the program, unless it has a trace to finish.
const BOTH_WAYS: [&[&str]; 2] = [&["--backend=cpu"], &["--backend=cpu", "--log-level=debug"]];

#[test]
fn a_program_that_never_uses_cuda_is_unaffected() {
    let directory = TempDir::new().unwrap();
    for flags in BOTH_WAYS {
        let script = r#"read line; printf '%s|' "$line" "$@"; echo own >&2; exit 7"#;
        let mut command = run_command(directory.path(), flags);
        command.args([
            "sh",
            "-c",
            script,
            "sh",
            "a b",
            "\"c\"",
            "--log-level=nonsense",
            "--",
        ]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(b"typed\n").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.stdout, b"typed|a b|\"c\"|--log-level=nonsense|--|");
        assert_eq!(
            (&*output.stderr, output.status.code()),
            (&b"own\n"[..], Some(7))
        );
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_signal_reaches_the_program_and_a_death_by_one_shows() {
    let directory = TempDir::new().unwrap();
    for flags in BOTH_WAYS {
        let script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.02; done";
        let mut command = run_command(directory.path(), flags);
        let mut child = command
            .args(["sh", "-c", script])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        assert_eq!(child.wait().unwrap().code(), Some(42));

        let ran = run(run_command(directory.path(), flags).args(["sh", "-c", "kill -USR1 $$"]));
        assert_eq!(ran.status().signal(), Some(libc::SIGUSR1));
    }
}

#[test]
fn misuse_is_told_apart_from_the_programs_own_failure() {
    let directory = TempDir::new().unwrap();
    let status = |flags: &[&str], program: &[&str]| {
        run(run_command(directory.path(), flags).args(program))
            .status()
            .code()
    };
    assert_eq!(status(&["--log-level=loud"], &["true"]), Some(2));
    assert_eq!(status(&[], &["true", "--ocannl_log_level=loud"]), Some(2));
    assert_eq!(status(&["--cuda-driver-path=/nowhere"], &["true"]), Some(2));
    assert_eq!(status(&[], &["no-such-program"]), Some(127));
}

#[test]
fn only_prefixed_flags_are_read_from_the_programs_arguments() {
    let directory = TempDir::new().unwrap();
    let saxpy = |flag| {
        run(run_command(directory.path(), &[])
            .arg(support::example_path("saxpy"))
            .arg(flag))
        .success()
    };
    assert_eq!(labels(&saxpy("--log-channels=kernel")), [""; 0]);
    assert_eq!(labels(&saxpy("--ocannl_log_channels=kernel")), ["Kernel"]);
}

#[test]
fn children_are_covered_and_share_one_log_dir() {
    let workshop = Workshop::new();
    compile(workshop.path(), "saxpy.c", "client", &["-L.", "-lcuda"]);
    let script = "mkdir below && cp saxpy.ptx below && cd below && ../client";
    let mut command = run_command(workshop.path(), &["--backend=cpu", "--log-level=debug"]);
    run(command.args(["sh", "-c", script]))
        .success()
        .assert_logged(&["cuLaunchKernel saxpy"]);
    assert!(workshop.path().join("log_files/client/debug.db").is_file());
    assert!(!workshop.path().join("log_files/sh").exists());
}

fn run_directories(ran: &support::Ran) -> usize {
    let entries = ran.directory.join("log_files").read_dir().unwrap();
    entries
        .filter(|entry| entry.as_ref().unwrap().path().is_dir())
        .count()
}

#[test]
fn a_program_that_calls_init_has_one_runtime_and_one_trace() {
    let directory = TempDir::new().unwrap();
    let mut command = run_command(directory.path(), &["--log-level=debug"]);
    let ran = run(command.arg(support::example_path("saxpy"))).success();
    assert_eq!(ran.stderr.matches("cuLaunchKernel").count(), 1);
    ran.assert_logged(&[
        "[Queue ][+]|- saxpy::saxpy",
        "[Kernel]   |--- cuLaunchKernel",
    ]);
    assert_eq!(run_directories(&ran), 1);
}

#[test]
fn an_init_after_the_first_driver_call_keeps_what_the_program_holds() {
    let wrapper = [
        support::command_path().into_os_string(),
        "run".into(),
        "--backend=cpu".into(),
        "--log-level=debug".into(),
        "--".into(),
    ];
    let ran = support::child().under(wrapper).run(|| {
        let stream = cudarc::driver::CudaContext::new(0)
            .unwrap()
            .default_stream();
        let early = stream.clone_htod(&[1, 2]).unwrap();
        support::init();
        assert_eq!(stream.clone_dtoh(&early).unwrap(), [1, 2]);
    });
    let ran = ran.success();
    ran.assert_logged(&[
        "`init()` came after the program's first driver call",
        "buf#1 -> host",
    ]);
    assert_eq!(run_directories(&ran), 1);
}

#[test]
fn init_points_to_run_when_the_driver_was_opened_before_it() {
    let workshop = Workshop::new();
    let child = workshop
        .child()
        .env("LD_LIBRARY_PATH", workshop.path())
        .set("log_channels", "all");
    let ran = child.run(|| {
        cudarc::driver::result::init().unwrap();
        support::init();
    });
    ran.success()
        .assert_logged(&["used it before `init()`", "ocannl-debug run"]);
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_group_or_to_us() {
    let directory = TempDir::new().unwrap();
    let program = compile(directory.path(), "signals.c", "signals", &[]);
    for to_group in [true, false] {
        let mut command = run_command(directory.path(), BOTH_WAYS[1]);
        let mut child = command
            .arg(&program)
            .process_group(0)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut next = || lines.next().unwrap().unwrap();
        assert_eq!(next(), "ready");
        let id = child.id() as i32;
        // SAFETY: the process is our child, leads its group, and has not been waited for.
        let send = |to, signal| unsafe { libc::kill(to, signal) };
        // Unlike SIGTERM, these are queued, so that none can hide behind another.
        for _ in 0..5 {
            send(if to_group { -id } else { id }, libc::SIGRTMIN());
        }
        send(id, libc::SIGRTMIN() + 1);
        assert_eq!(next(), "5");
        child.wait().unwrap();
    }
}

#[test]
fn sigpipe_stays_ignored_or_not_as_it_was() {
    let directory = TempDir::new().unwrap();
    for flags in BOTH_WAYS {
        for (trap, survives) in [("trap '' PIPE", true), (":", false)] {
            let mut command = support::isolated("sh", directory.path());
            command
                .args(["-c", &format!("{trap}; exec \"$@\""), "sh"])
                .arg(support::command_path());
            command
                .arg("run")
                .args(flags)
                .args(["--", "sh", "-c", "kill -PIPE $$"]);
            assert_eq!(
                run(&mut command).status().success(),
                survives,
                "{trap} {flags:?}"
            );
        }
    }
}

#[test]
fn a_driver_that_only_the_program_would_find_is_used() {
    let workshop = Workshop::new();
    let (here, runpath) = (
        workshop.path(),
        format!("-Wl,-rpath,{}", workshop.path().display()),
    );
    let plain = compile(here, "saxpy.c", "plain", &["-L.", "-lcuda"]);
    let with_runpath = compile(
        here,
        "saxpy.c",
        "with_runpath",
        &["-L.", "-lcuda", &runpath],
    );
    let script = format!(
        "LD_LIBRARY_PATH={} exec {}",
        here.display(),
        plain.display()
    );
    for program in [
        &[with_runpath.to_str().unwrap()][..],
        &["sh", "-c", &script],
    ] {
        let ran = run(run_command(here, &["--log-channels=kernel"]).args(program)).success();
        assert!(
            super::reached(&ran).contains("cuLaunchKernel saxpy"),
            "{ran:?}"
        );
        ran.assert_logged(&["cuLaunchKernel saxpy<<<"]);
    }
}

#[test]
fn auto_waits_for_cu_init_to_choose() {
    let workshop = Workshop::new();
    let child = workshop
        .child()
        .set("backend", "auto")
        .env("STAND_IN_HAS_NO_DEVICE", "1");
    let ran = child.run(|| {
        support::init();
        assert_eq!(get!(|out| cuDriverGetVersion(out)), 12040);
        assert!(!std::path::Path::new("stand-in.log").exists());
        let _gpu = Gpu::new();
    });
    ran.success()
        .assert_logged(&["has no device, so kernels run on the CPU"]);
}

#[test]
fn a_program_that_cannot_be_started_gets_the_likely_remedy() {
    let workshop = Workshop::new();
    compile(workshop.path(), "saxpy.c", "client", &["-L.", "-lcuda"]);
    for source in ["app.py", "app.cu"] {
        std::fs::write(workshop.path().join(source), "").unwrap();
    }
    for (program, remedy) in [
        ("client", "try `./client`"),
        ("app.py", "try `python3 app.py`"),
        ("./app.cu", "run -- nvcc ./app.cu"),
        ("./client --size=4", "words of their own"),
        ("SIZE=4", "set a variable before"),
    ] {
        run(run_command(workshop.path(), &[]).arg(program)).assert_logged(&["cannot run", remedy]);
    }
    let mut bare = support::isolated(support::command_path(), workshop.path());
    run(bare.arg("./client")).assert_logged(&["`ocannl-debug run -- ./client`"]);
    let mut bare = support::isolated(support::command_path(), workshop.path());
    let said = run(bare.args(["config", "sh"])).stderr;
    assert!(
        said.contains("'sh'") && !said.contains("to start a program"),
        "{said}"
    );
}

#[test]
fn checks_after_the_programs_name_are_not_ignored_in_silence() {
    let directory = TempDir::new().unwrap();
    for (line, warns) in [
        ("run true --checks=all", true),
        ("run true -- --checks all", true),
        ("run -- true --checks=all", false),
        ("run --checks=all true --checks=all", false),
    ] {
        let mut command = support::isolated(support::command_path(), directory.path());
        let ran = run(command.args(line.split(' '))).success();
        assert_eq!(ran.stderr.contains("turns no check on"), warns, "{line}");
    }
}

#[test]
fn we_are_never_taken_for_the_real_driver() {
    let workshop = Workshop::new();
    let client = compile(workshop.path(), "saxpy.c", "client", &["-L.", "-lcuda"]);
    // A script drops the variable that names the real driver, and the path that led to it.
    let forgetful = ["env", "-u", "OCANNL_TOOL_DRIVER", "-u", "LD_LIBRARY_PATH"];
    let mut command = run_command(workshop.path(), &["--backend=cuda"]);
    command.env("LD_LIBRARY_PATH", workshop.path());
    let ran = run(command.args(forgetful).arg(&client)).success();
    assert!(super::reached(&ran).contains("cuLaunchKernel"));

    let mut command = run_command(workshop.path(), &[]);
    command.env("OCANNL_CUDA_DRIVER_PATH", support::command_path());
    run(command.arg(&client)).assert_logged(&["is ocannl-debug's own library"]);
}
