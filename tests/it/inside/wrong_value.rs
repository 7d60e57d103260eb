//! The example with a wrong value gives what its arithmetic predicts.

use super::{assert_has, command, read};
use crate::support;

#[test]
fn the_log_shows_the_entry_that_was_read_by_mistake() {
    let directory = tempfile::tempdir().unwrap();
    let mut example = support::isolated(support::example_path("wrong_value"), directory.path());
    let flags = [
        "--backend=cpu",
        "--debug-log-from-routines",
        "--log-channels=all",
    ];
    let ran = support::run(example.args(flags));
    assert_eq!(ran.status().code(), Some(1), "{}", ran.stderr);

    // Row 1 is 8, 1, 2, 9, and the centered input is -3, -2, 0, 5. The kernel starts one entry early.
    assert_has(
        &ran.stdout,
        &["2 of 3 entries differ", "first: [1] is 0, expected 19"],
    );
    let log = read(&ran, "cpu-0-0.log");
    assert_has(
        &log,
        &[
            "launch 1 of linear",
            "hidden[1] = -18 (was 0)",
            "weights[0,3]{=4}",
        ],
    );
    assert_has(
        &command(&ran, &["export", "--format", "dot"]),
        &["center", "linear", "relu", "f32[3,4]"],
    );
}
