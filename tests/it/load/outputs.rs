//! Nowhere to write: a closed stderr, and a full disk.

use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use super::*;
use crate::support::{self, context};

const STEPS: usize = 60;

/// Every kind of line and of file that we write.
fn with_every_output() -> Child {
    watched()
        .set("log_level", "debug")
        .set("debug_backend", "db,flushing,text,html")
        .set("debug_log_from_routines", "true")
        .set("output_debug_files_in_build_directory", "true")
}

/// Computes, and leaks a buffer so that there is a finding to write.
fn program() {
    let context = context();
    compute(&context, STEPS);
    std::mem::forget(context.default_stream().alloc_zeros::<u8>(1));
    // This line goes to the console alone.
    ocannl_debug_core::logging::print("stray");
    println!("right");
}

fn close(descriptor: i32) {
    // SAFETY: no `File` owns a standard stream, and the standard library copes with a closed one.
    assert_eq!(unsafe { libc::close(descriptor) }, 0);
}

fn redirect_stderr(to: impl AsRawFd) {
    // SAFETY: as in `close`, and `to` is open.
    assert_eq!(unsafe { libc::dup2(to.as_raw_fd(), 2) }, 2);
}

/// Asserts that the trace is whole, and that no console line has gone into any of the run's files.
#[track_caller]
fn assert_files_are_clean(ran: &Ran) {
    assert_eq!(count(&traces(&ran.directory)[0], "cuLaunchKernel"), STEPS);
    let runs = ["log_files", "build_files"].map(|root| Listing::all(&ran.directory.join(root)));
    for run in runs.iter().flatten() {
        for file in run.path().read_dir().unwrap().map(|it| it.unwrap().path()) {
            let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
            assert!(!text.contains("stray"), "{file:?}");
        }
    }
}

#[test]
fn stderr_is_closed_from_the_start() {
    let ran = with_every_output().run(|| {
        close(2);
        support::init();
        // The lowest free descriptor would make this the place where our lines go.
        let _results = fs::File::create("results").unwrap();
        program();
    });
    assert_eq!(ran.clone().success().stdout, "right\n");
    assert_eq!(fs::read(ran.directory.join("results")).unwrap(), b"");
    assert_files_are_clean(&ran);
}

#[test]
fn the_standard_streams_are_closed_on_the_way() {
    let ran = with_every_output().run(|| {
        support::init();
        (0..3).for_each(close);
        program();
        println!("stray");
        eprintln!("stray");
    });
    assert_files_are_clean(&ran.success());
}

#[test]
fn stderr_is_a_pipe_that_nobody_reads_and_sigpipe_is_fatal_as_in_c() {
    let ran = with_every_output().run(|| {
        // SAFETY: this restores the default, and installs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (_, writer) = io::pipe().unwrap();
        redirect_stderr(writer);
        program();
    });
    assert_eq!(ran.clone().success().stdout, "right\n");
    assert_files_are_clean(&ran);
}

#[test]
fn stderr_is_on_a_full_disk() {
    let ran = with_every_output().run(|| {
        redirect_stderr(fs::File::create("/dev/full").unwrap());
        program();
    });
    assert_eq!(ran.clone().success().stdout, "right\n");
    assert_files_are_clean(&ran);
}

/// Asserts a few warnings that give `reason`: at most one for each of the trace, routine logs, build files
/// and findings.
#[track_caller]
pub(super) fn assert_warns_of(ran: &Ran, reason: &str) {
    ran.assert_logged(&[reason, "summary"]);
    let warnings = ran.stderr.matches("ocannl-debug: warning").count();
    assert!((1..=4).contains(&warnings), "{}", ran.stderr);
}

/// Asserts the usual result, and those warnings.
#[track_caller]
fn assert_copes(ran: Ran, reason: &str) {
    let ran = ran.success();
    assert_eq!(ran.stdout, "right\n");
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
    ran.assert_logged(&["summary: 0 errors and 1 warning"]);
    assert_warns_of(&ran, reason);
}

pub(super) fn small_disk_library(directory: &Path) -> PathBuf {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/load/small_disk.c");
    let library = directory.join("small_disk.so");
    let mut cc = Command::new("cc");
    support::run(cc.args(["-shared", "-fPIC", source, "-o"]).arg(&library)).success();
    library
}

#[test]
fn the_disk_fills_at_any_moment() {
    let directory = TempDir::new().unwrap();
    let library = small_disk_library(directory.path());
    // From no room for a manifest, to none for the formats that are written at exit.
    for room in [0, 300, 8_000, 280_000, 500_000] {
        let ran = with_every_output()
            .env("LD_PRELOAD", &library)
            .env("SMALL_DISK_BYTES", room.to_string())
            .run(program);
        assert_copes(ran, "ocannl-debug: warning");
    }
}

#[test]
fn a_limit_on_file_sizes_does_not_kill_the_program() {
    let limit_to = |bytes| support::limit(libc::RLIMIT_FSIZE, bytes);
    let ran = with_every_output().run(|| {
        support::init();
        limit_to(0);
        program();
    });
    assert_copes(ran, "too large");
    // With no journal, others take the run's directory.
    let ran = with_every_output().set("debug_backend", "none").run(|| {
        limit_to(100_000);
        program();
    });
    assert_copes(ran, "too large");
}
