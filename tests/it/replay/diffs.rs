//! `diff` on the captures of two runs.

use super::*;

/// Three launches, of which the second multiplies by `factor`.
fn run_with(child: Child, factor: f32) -> Ran {
    let piece = || {
        let rig = Rig::new(FAULTY);
        rig.launch("scale");
        let other = load(&FAULTY.replace("0f40400000", &format!("0f{:08X}", factor.to_bits())));
        let (out, count) = (floats([100.0 * factor; N]), 10);
        start(
            function(other, "scale"),
            [1, 32],
            DEFAULT,
            args![out, rig.input, count],
        );
        rig.follow_table(N);
    };
    child.set("capture_kernels", "*").run(piece).success()
}

#[test]
fn the_first_launch_whose_output_differs_is_named() {
    let (cuda, cpu) = (run_with(on_cuda(), 3.0), run_with(on_cpu(), 3.03));
    let diff = |flag: &str| {
        command(
            &cuda.directory,
            &[&"diff", &run_of(&cuda), &run_of(&cpu), &flag],
        )
    };
    let ran = diff("-C3");
    assert_eq!(ran.status().code(), Some(1));
    assert_has(
        &ran.stdout,
        "output differs is launch 2 of `scale`, after 1 captured launch alike",
    );
    // The entries that neither launch wrote differ too, and do not count.
    assert_has(
        &ran.stdout,
        "(argument 0): 9 elements of type f32, the first at index 1: 3 in the first, 3.03 in the second",
    );
    assert_has(
        &diff("--tolerance=0.02").stdout,
        "The output is the same, within the tolerance, in 3 captured launches.",
    );
}

#[test]
fn rounding_and_addresses_make_no_difference_and_no_trace_is_needed() {
    let first = run_with(on_cuda().set("debug_backend", "none"), 3.0);
    let shifted = on_cpu()
        .set("debug_backend", "none")
        .set("capture_kernels", "rows")
        .run(|| {
            drop(Rig::new(FAULTY));
            let rig = Rig::new(FAULTY);
            rig.follow_table(N);
        });
    let ran = command(
        &first.directory,
        &[&"diff", &run_of(&first), &run_of(&shifted)],
    )
    .success();
    assert_has(
        &ran.stdout,
        "in 1 captured launch.\n2 captures had no partner",
    );

    let rounded = run_with(on_cpu(), 3.000_001);
    let [ours, theirs] = [&first, &rounded].map(|ran| capture_of(ran, "0002-scale"));
    command(&first.directory, &[&"diff", &ours, &theirs]).success();
    let exact = command(
        &first.directory,
        &[&"diff", &ours, &theirs, &"--tolerance=0"],
    );
    assert_eq!(exact.status().code(), Some(1));
}
