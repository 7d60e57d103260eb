//! The manual's hunt for a wrong value goes as it says.

use super::{assert_has, command, read};
use crate::support;

#[test]
fn every_line_of_output_in_the_manual_is_real() {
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

    let everything = [&*ran.stdout, &ran.stderr, &log].concat();
    for block in include_str!("../../../docs/wrong-value.md")
        .split("```text\n")
        .skip(1)
    {
        for line in block.lines().take_while(|line| *line != "```") {
            assert!(
                everything.contains(line.trim()),
                "`{line}` is not in:\n{everything}"
            );
        }
    }
}
