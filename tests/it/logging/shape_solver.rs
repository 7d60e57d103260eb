//! The example of a library whose internals read as a tree.

use tempfile::TempDir;

use super::stable;
use crate::support::{Ran, example_path, isolated, run};

fn solve(flags: &[&str]) -> Ran {
    let directory = TempDir::new().unwrap();
    let mut command = isolated(example_path("shape_solver"), directory.path());
    run(command
        .args(["--ocannl_no_config_file", "--debug-backend=none"])
        .args(flags))
    .success()
}

#[test]
fn it_solves_in_silence_unless_asked() {
    let ran = solve(&[]);
    assert!(
        ran.stdout.starts_with("w1: [784, 128], w2: [128, 10]\n"),
        "{}",
        ran.stdout
    );
    assert_eq!(ran.stderr, "");
}

#[test]
fn its_decisions_read_as_a_tree() {
    let lines = stable(&solve(&["--log-level=3"]).stderr);
    let first_product = "\
[Debug ][+]|- matmul x=[64, 784] w=[d1, 128]
[Trace ][+]|--- unify_row a=[64, 784] b=[..r5, d3]
[Trace ][-]|--- unify_row = Ok([64, 784]) T ms
[Trace ][+]|--- unify_row a=[d1, 128] b=[784, d4]
[Trace ][-]|--- unify_row = Ok([784, 128]) T ms
[Debug ][-]|- matmul = Ok([64, 128]) T ms
";
    assert!(lines.contains(first_product), "{lines}");
}

#[test]
fn asking_beyond_its_gate_warns_of_that_gate_alone() {
    let ran = solve(&["--ocannl_log_level=9"]);
    ran.assert_logged(&["rebuild with OCANNL_LOG_LEVEL_ROW=9", "[+]|- matmul"]);
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
}

#[test]
fn the_main_threads_lines_can_go_to_stdout() {
    let ran = solve(&["--log-level=2", "--ocannl_log_main_domain_to_stdout"]);
    assert!(
        ran.stdout.starts_with("[Debug ][+]|- matmul"),
        "{}",
        ran.stdout
    );
    assert!(!ran.stderr.contains("matmul"), "{}", ran.stderr);
}
