//! `ocannl-debug doctor`.

use super::*;

fn doctor(machine: &Machine, flags: &[&str]) -> (Option<i32>, String) {
    let ran = support::run(
        machine
            .command()
            .env("PATH", machine.path("bin"))
            .arg("doctor")
            .args(flags),
    );
    (
        ran.status().code(),
        ran.stdout.split_whitespace().collect::<Vec<_>>().join(" "),
    )
}

#[test]
fn it_reports_sources_runs_a_kernel_and_gives_a_remedy_for_what_is_missing() {
    let machine = Machine::new();
    fs::write(machine.path("ocannl_config"), "cpu_devices=2").unwrap();
    fs::create_dir(machine.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/sh", machine.path("bin/gdb")).unwrap();
    let (_, report) = doctor(&machine, &[]);
    assert_in_order(
        &report,
        &[
            "cpu_devices=2",
            "ocannl_config:1",
            "Backend cpu ok device 0:",
            "ok device 1:",
            "ok a small kernel runs",
            "nvcc",
            "ok gdb at",
            "missing valgrind help: install",
        ],
    );
}

#[test]
fn what_was_asked_for_and_does_not_work_fails_it() {
    let machine = Machine::new();
    let (status, report) = doctor(
        &machine,
        &[
            "--cuda-driver-path=gone.so",
            "--nvrtc-path=gone",
            "--debugger=gone",
        ],
    );
    assert_eq!(status, Some(1));
    assert_in_order(
        &report,
        &[
            "NVRTC failed",
            "help: `pip install",
            "failed no driver",
            "help: install",
            "ok a small kernel runs",
            "failed `debugger`",
        ],
    );
}

#[test]
fn it_runs_the_kernel_through_a_driver_library_and_checks_the_result() {
    let machine = Machine::new();
    // This driver answers every call, and computes nothing.
    machine.cc(
        "stand_in.c",
        "driver.so",
        &["-shared", "-fPIC", "-Wl,-Bsymbolic"],
    );
    let (status, report) = doctor(&machine, &["--cuda-driver-path=driver.so"]);
    assert_eq!(status, Some(1));
    assert_in_order(
        &report,
        &[
            "ok driver for CUDA",
            "driver.so",
            "ok device 0",
            "failed a small kernel does not run",
            "Backend cpu",
        ],
    );
}

#[test]
fn bad_settings_are_reported_with_the_rest() {
    let (status, report) = doctor(&Machine::new(), &["--log-level=loud"]);
    assert_eq!(status, Some(2));
    assert_in_order(&report, &["Settings failed", "ok a small kernel runs"]);
}
