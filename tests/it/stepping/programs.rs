//! What can be stepped through: a chosen launch, a capture, and kernels that are compiled as the program runs.

use std::fs;
use std::path::Path;

use super::{WITH_NAMES, converse, launch_all};
use crate::support::{self, Ran, command_path, isolated};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs `step` in an empty directory.
fn step(arguments: &[&str], typed: &[u8]) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("typed"), typed).unwrap();
    let mut command = isolated(command_path(), directory.path());
    command.stdin(fs::File::open(directory.path().join("typed")).unwrap());
    support::run(command.arg("step").args(arguments))
}

#[track_caller]
fn assert_said(ran: &Ran, pieces: &[&str]) {
    crate::debuggers::assert_in_order(&format!("{}{}", ran.stdout, ran.stderr), pieces);
}

fn in_checkout(path: &str) -> String {
    Path::new(CHECKOUT).join(path).display().to_string()
}

#[test]
fn the_first_stop_is_in_the_chosen_launch_and_later_ones_are_anywhere() {
    let launches = [
        ("counting", 1, 8, 1),
        ("roots", 1, 1, 9),
        ("counting", 1, 8, 2),
        ("counting", 1, 8, 3),
        ("roots", 1, 1, 8),
    ];
    let conversation = "
        In launch 2 of counting
        > print rounds
        rounds = 2
        > break roo*
        is kept for later launches
        > continue
        In launch 2 of roots
        Breakpoint 1
        > print out[3]
        out[3] = 18";
    converse(&["--kernel=count*", "--launch=2"], conversation, || {
        launch_all(WITH_NAMES, 8, &launches)
    })
    .success();
    let never = "results\nThe program did not come to launch 4 of `counting` on the CPU";
    converse(&["--kernel=counting", "--launch=4"], never, || {
        launch_all(WITH_NAMES, 8, &launches)
    })
    .success();
}

#[test]
fn a_capture_of_the_first_format_is_stepped_through_however_the_commands_were_saved() {
    let capture = in_checkout("tests/data/capture-v1");
    let clean = step(&[&capture], b"end\nwho y[3]\nprint threadIdx.x\n").success();
    assert_said(
        &clean,
        &[
            "In saxpy<<<",
            "y[i] = a * x[i] + y[i];",
            "threadIdx.x = 3",
            "The results match",
        ],
    );
    let saved =
        "\u{feff}# Comments are passed over.\r\n\r\n  END \r\nWho\ty[3]\r\nprint threadIdx.x";
    assert_eq!(step(&[&capture], saved.as_bytes()).stdout, clean.stdout);
    assert_said(
        &step(&[&capture], b"print \xff\nprint 7\n"),
        &["error: that line is not UTF-8", "7 = 7"],
    );
}

#[test]
fn what_cannot_be_stepped_through_is_named() {
    for (arguments, said) in [
        (&["nowhere"][..], "nowhere"),
        (&["sh"], "to start a program, write `step -- sh`"),
        (
            &["--backend=cuda", "--", "true"],
            "name it in `shadow_kernels`",
        ),
        (&["--", "./nowhere"], "cannot run \"./nowhere\""),
    ] {
        let ran = step(arguments, b"");
        assert!(
            !ran.status().success() && ran.stderr.contains(said),
            "{ran:?}"
        );
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_a_captures_source_is_compiled_with_names() {
    let capture = in_checkout("tests/data/capture-v1");
    let ran = step(
        &[&capture, &format!("{capture}/saxpy.cu")],
        b"end\nwho y[3]\nprint i\n",
    );
    assert_said(&ran.success(), &["i = 3"]);
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_a_kernel_that_is_compiled_at_run_time_has_names_and_is_found_in_the_programs_source()
{
    const KERNEL: &str = r#"extern "C" __global__ void tripling(float *out) {
        int tripled = 3 * threadIdx.x;
        out[threadIdx.x] = tripled;
    }"#;
    let (file, line) = (in_checkout(file!()), line!() - 2);
    let conversation = format!(
        "> break {file}:{line} if tripled == 6\n> continue\nthread (2,0,0)\nprograms.rs:{line}"
    );
    converse(&[], &conversation, || {
        let ptx = cudarc::nvrtc::compile_ptx(KERNEL).unwrap().to_src();
        launch_all(&ptx, 4, &[("tripling", 1, 4, 0)]);
    });
}

#[test]
#[ignore = "needs numba-cuda"]
fn needs_python_numba_has_python_lines_and_arrays() {
    let typed = b"print a[1, 0]\nbreak 19 if i == 35\nc\nprint x\nstep\nbt\nprint v\nend\nwho out[5]\nprint y\n";
    let ran = step(
        &["--", "python3", &in_checkout("tests/data/step/mirror.py")],
        typed,
    )
    .success();
    let expected = [
        "a[1, 0] = 2",
        "thread (3,0,0) of block (1,0,0)",
        "x = 71",
        "#0 square at",
        "mirror.py:19",
        "v = 121",
        "will be 2810",
        "y = 2809",
    ];
    assert_said(&ran, &expected);
    // With `debug=True`, Numba would raise an exception for that division.
    assert_said(&ran, &["[3970. 3722.   inf]"]);
}

#[test]
#[ignore = "needs Triton"]
fn needs_python_triton_has_python_lines() {
    let script = in_checkout("tests/data/libraries/with_triton.py");
    let ran = step(
        &["--kernel=softmax", "--", "python3", &script],
        b"end\nwho arg1[999]\nprint arg2\n",
    )
    .success();
    assert_said(
        &ran,
        &[
            "Triton has none",
            "with_triton.py:28",
            "tl.store(out + i",
            "arg2 = 1000",
            "right",
        ],
    );
}
