//! Which tool `debug` and `profile` start, and what they hand to it.

use std::process::Command;

use tempfile::TempDir;

use super::{command, script};
use crate::support::{Ran, run};

/// Runs `debug` where the only tools are stand-ins that print their name, environment and arguments.
fn debug_with(tools: &[&str], flags: &[&str]) -> Ran {
    let directory = TempDir::new().unwrap();
    for tool in tools {
        script(
            directory.path(),
            tool,
            &format!(r#"printf '%s\n' {tool} "preload=$LD_PRELOAD" "$@""#),
        );
    }
    let mut debug = command(directory.path());
    debug.env("PATH", directory.path()).env_remove("LD_PRELOAD");
    run(debug
        .args(["debug", "--backend=cpu"])
        .args(flags)
        .args(["--", "/bin/sh", "a b"]))
}

#[test]
fn the_best_debugger_for_the_backend_is_chosen() {
    for (tools, flags, chosen) in [
        (&["gdb"][..], &[][..], "gdb\n"),
        (&["gdb", "rust-gdb", "cuda-gdb"], &[], "rust-gdb\n"),
        (&["gdb", "rocgdb"], &["--debugger=rocgdb"], "rocgdb\n"),
    ] {
        let stdout = debug_with(tools, flags).success().stdout;
        assert!(stdout.starts_with(chosen), "{stdout}");
    }
}

#[test]
fn on_cuda_that_is_cuda_gdb_if_it_is_installed() {
    let directory = TempDir::new().unwrap();
    std::fs::write(
        directory.path().join("driver.c"),
        "int cuInit(unsigned flags) { return 0; }",
    )
    .unwrap();
    run(Command::new("cc")
        .args(["-shared", "-fPIC", "driver.c", "-o", "driver.so"])
        .current_dir(&directory))
    .success();
    let driver = format!(
        "--cuda-driver-path={}/driver.so",
        directory.path().display()
    );
    for (tools, chosen) in [
        (&["gdb", "cuda-gdb"][..], "cuda-gdb\n"),
        (&["gdb"], "gdb\n"),
    ] {
        let stdout = debug_with(tools, &["--backend=cuda", &driver])
            .success()
            .stdout;
        assert!(stdout.starts_with(chosen), "{stdout}");
    }
}

#[test]
fn the_layer_goes_to_the_program_and_not_to_the_debugger() {
    for (debugger, setting, ending) in [
        (
            "gdb",
            "\nset environment LD_PRELOAD=/",
            "-tui\n-ex\nrun\n--args\n/bin/sh\na b\n",
        ),
        (
            "lldb",
            "\nsettings append target.env-vars \"LD_PRELOAD=/",
            "-tui\n-o\nrun\n--\n/bin/sh\na b\n",
        ),
    ] {
        let stdout = debug_with(&[debugger], &["--debugger", debugger, "-a=-tui"])
            .success()
            .stdout;
        assert!(
            stdout.contains("\npreload=\n") && stdout.contains(setting) && stdout.ends_with(ending),
            "{stdout}"
        );
    }
}

#[test]
fn the_program_is_not_run_for_someone_who_gives_commands() {
    for flags in [
        &["--no-run"][..],
        &["-a", "-ex", "-a", "break main"],
        &["-a=--command=mine.gdb"],
    ] {
        let stdout = debug_with(&["gdb"], flags).success().stdout;
        assert!(!stdout.contains("\nrun\n"), "{stdout}");
    }
}

#[test]
fn a_missing_tool_is_named_with_its_package() {
    let ran = debug_with(&["rust-gdb"], &[]);
    assert_eq!(ran.status().code(), Some(2));
    ran.assert_logged(&["cannot find `gdb`; install the package `gdb`"]);
    debug_with(&["gdb"], &["--debugger=rocgdb"]).assert_logged(&["`rocm-gdb`"]);

    let directory = TempDir::new().unwrap();
    let ran = run(command(directory.path())
        .env("PATH", directory.path())
        .args(["profile", "--", "/bin/sh"]));
    ran.assert_logged(&["install the package `valgrind`"]);
}

#[test]
fn a_program_without_debug_information_gets_a_warning() {
    let directory = TempDir::new().unwrap();
    script(directory.path(), "debugger", "true");
    std::fs::write(
        directory.path().join("main.c"),
        "int main(void) { return 0; }",
    )
    .unwrap();
    for (flag, warns) in [("-g", false), ("-s", true)] {
        assert!(
            Command::new("cc")
                .args([flag, "main.c"])
                .current_dir(&directory)
                .status()
                .unwrap()
                .success()
        );
        let ran = run(command(directory.path()).args([
            "debug",
            "--debugger=./debugger",
            "--",
            "./a.out",
        ]))
        .success();
        assert_eq!(
            ran.stderr.contains("no debug information") && ran.stderr.contains("`-g`"),
            warns,
            "{}",
            ran.stderr
        );
    }
}

fn assert_arguments_arrive_unchanged(flags: &[&str]) {
    let arguments = [
        "two words",
        "it's",
        "\"quoted\"",
        "$HOME `id` *",
        "",
        "back\\slash",
        "> file",
        "--flag",
    ];
    let directory = TempDir::new().unwrap();
    let ran = run(command(directory.path())
        .args(flags)
        .args(["--", "printf", "<%s>"])
        .args(arguments))
    .success();
    let expected = arguments.map(|argument| format!("<{argument}>")).concat();
    assert!(
        ran.stdout.contains(&expected),
        "{}\n{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
#[ignore = "needs gdb"]
fn needs_gdb_arguments_arrive_unchanged() {
    assert_arguments_arrive_unchanged(&["debug", "-a=-batch"]);
}

#[test]
#[ignore = "needs valgrind"]
fn needs_valgrind_arguments_arrive_unchanged() {
    assert_arguments_arrive_unchanged(&["profile"]);
}
