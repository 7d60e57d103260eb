//! What a profile holds, under a real valgrind.

use std::hint::black_box;
use std::process::Command;

use ocannl_debug::{Channel, log_function, log_scope};

use super::{Saxpy, through};
use crate::support::{Ran, child, init, run};

const STEPS: u64 = 20_000;

/// Functions that differ, so that the compiler cannot merge them.
macro_rules! work {
    ($($name:ident $factor:literal),*) => {$(
        #[inline(never)]
        fn $name() {
            let mut step = 0;
            while step < STEPS {
                black_box(step * $factor);
                step += 1;
            }
        }
    )*};
}
work!(work_first 3, work_second 5, work_third 7, work_fourth 11);

/// Profiles `program`, and gives what `callgrind_annotate` makes of the file that was named.
fn profile(flags: &[&str], program: impl FnOnce()) -> (Ran, String) {
    let ran = child()
        .under(through("profile", flags))
        .run(program)
        .success();
    let (_, rest) = ran.stdout.split_once("The profile is ").expect(&ran.stdout);
    let (path, _) = rest.split_once(';').unwrap();
    assert!(
        path.starts_with(ran.directory.join("callgrind.out.").to_str().unwrap()),
        "{path}"
    );
    let mut annotate = Command::new("callgrind_annotate");
    let annotated = run(annotate.args(["--threshold=100", "--auto=no", path]))
        .success()
        .stdout;
    (ran, annotated)
}

/// Which of the four functions a listing has.
fn counted(listing: &str) -> Vec<&'static str> {
    ["first", "second", "third", "fourth"]
        .into_iter()
        .filter(|name| listing.contains(&format!("work_{name}")))
        .collect()
}

#[test]
#[ignore = "needs valgrind"]
fn needs_valgrind_marks_hold_their_work_and_not_the_rest() {
    let (ran, annotated) = profile(&[], || {
        init();
        let _saxpy = Saxpy::new();
        work_first();
        let outer = ocannl_debug::profile();
        drop(ocannl_debug::profile());
        work_second();
        drop(outer);
        work_third();
        let _again = ocannl_debug::profile();
        work_fourth();
    });
    assert_eq!(counted(&annotated), ["second", "fourth"]);
    assert_eq!(counted(&ran.stdout), ["second", "fourth"]);

    // Our total is callgrind's own.
    let total = |listing: &str, marker| {
        let line = listing.lines().find(|line| line.contains(marker)).unwrap();
        line.split_whitespace()
            .next()
            .unwrap()
            .replace(',', "")
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(
        total(&ran.stdout, "in all"),
        total(&annotated, "PROGRAM TOTALS")
    );
    assert!(total(&ran.stdout, "work_second") >= STEPS);
}

#[test]
#[ignore = "needs valgrind"]
fn needs_valgrind_keys_name_scopes_and_kernels_even_when_they_are_not_logged() {
    fn train() {
        log_function!(Channel::QUEUE);
        work_second();
    }
    let flags = [
        "--profile-scopes=train,so*,absent",
        "--profile-kernels=saxpy",
    ];
    let (ran, annotated) = profile(&flags, || {
        init();
        let mut saxpy = Saxpy::new();
        work_first();
        train();
        log_scope!(5, "other", [], work_third);
        log_scope!(5, "solve", [], work_fourth);
        saxpy.launch(2.0, 8);
    });
    assert_eq!(counted(&annotated), ["second", "fourth"]);
    assert!(annotated.contains("ocannl_debug_ptx::"), "{annotated}");
    assert_eq!(
        ran.stderr,
        "ocannl-debug: warning: the `profile_scopes` entry `absent` matched nothing that ran\n"
    );
}

#[test]
#[ignore = "needs valgrind"]
fn needs_valgrind_with_nothing_named_it_counts_from_the_first_driver_call() {
    let (_, annotated) = profile(&[], || {
        work_first();
        cudarc::driver::result::init().unwrap();
        work_second();
    });
    assert_eq!(counted(&annotated), ["second"]);
}
