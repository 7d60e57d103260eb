//! What can be stepped through: a chosen launch, a capture, and kernels that are compiled as the program runs.

use std::fs;
use std::path::Path;

use cudarc::driver::{CudaContext, DevicePtr, LaunchConfig, PushKernelArg};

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
    let never =
        "results\nThe program did not come to launch 4 of `counting` on the CPU\n`module::kernel`";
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
fn a_shadow_run_is_stepped_through_and_the_device_still_gives_the_results() {
    let driver = support::example_path("libcpu_driver.so");
    let driver = format!("--cuda-driver-path={}", driver.display());
    // The first kernel has no shadow, so it cannot stop. The second starts from what that left on the device.
    let conversation = "
        In counting<<<1, 8>>>(buf#1, 2) in a shadow run
        > print out[3]
        out[3] = 60
        > end
        > who out[3]
        it is 63, and will be 66.
        At thread (3,0,0) of block (0,0,0)
        > print round
        round = 1
        > continue
        results [63.0, 64.0, 65.0, 66.0]";
    let flags = ["--backend=cuda", &driver, "--shadow-kernels=counting"];
    let ran = converse(&flags, conversation, || {
        launch_all(
            WITH_NAMES,
            64,
            &[("reverse", 1, 64, 1), ("counting", 1, 8, 2)],
        )
    });
    ran.success().assert_logged(&["summary: shadowed 1 launch"]);
}

#[test]
fn a_launch_that_another_waits_for_can_stop() {
    let conversation =
        "> break <counting> if i == 1\n> continue\nIn launch 1 of counting\n> continue\nresults";
    converse(&["--kernel=endless"], conversation, || {
        let context = CudaContext::new(0).unwrap();
        let module = context.load_module(WITH_NAMES.into()).unwrap();
        let out = context.default_stream().alloc_zeros::<f32>(2).unwrap();
        context.synchronize().unwrap();
        let address = out.device_ptr(out.stream()).0;
        let launch = |kernel, address: u64| {
            let (stream, function) = (
                context.new_stream().unwrap(),
                module.load_function(kernel).unwrap(),
            );
            let mut launch = stream.launch_builder(&function);
            launch.arg(&address);
            let is_setter = kernel == "counting";
            is_setter.then(|| launch.arg(&1));
            let block_dim = (1 + u32::from(is_setter), 1, 1);
            // SAFETY: the arguments are the kernel's.
            unsafe {
                launch.launch(LaunchConfig {
                    block_dim,
                    ..LaunchConfig::for_num_elems(1)
                })
            }
            .unwrap();
        };
        std::thread::scope(|scope| {
            scope.spawn(|| launch("endless", address + 4));
            // The stepper has the first launch once it has written its first lines.
            while !fs::read_to_string("said")
                .unwrap_or_default()
                .contains("Breakpoint 1")
            {
                std::thread::yield_now();
            }
            launch("counting", address);
        });
        println!("results");
    })
    .success();
}

#[test]
fn kill_ends_the_program_behind_a_script_too() {
    let program = support::example_path("saxpy").display().to_string();
    let ran = step(
        &["--", "sh", "-c", &format!("'{program}'; echo after")],
        b"kill\n",
    );
    // The output has ended, so no process has been left that could write to it.
    assert!(
        ran.stdout.ends_with("The program was ended by signal 9.\n"),
        "{ran:?}"
    );
}

#[test]
#[ignore = "needs NVRTC"]
fn needs_nvrtc_classes_lambdas_and_arrays_of_arrays_read_as_in_their_source() {
    const KERNEL: &str =
        "namespace units { enum class Scale { Small, Large }; __device__ int base = 40; }
        struct Sum { int total; __device__ void add(int more) { total += more;
        } };
        extern \"C\" __global__ void summing(float *out) {
            int grid[2][3] = {{1, 2, 3}, {4, 5, 6}}, step = 2;
            Sum sum = {units::base};
            units::Scale scale = units::Scale::Large;
            auto visit = [&](int row) {
                sum.add(grid[row][step]);
            };
            visit(1);
            out[0] = sum.total * (int)scale;
        }";
    let conversation = "
        > break Sum::add
        > continue
        in Sum::add
        > print total + more
        total + more = 46
        > up
        > print grid[1]
        grid[1] = {4, 5, 6}
        > up
        > print scale
        scale = Large
        > print units::base
        units::base = 40";
    converse(&[], conversation, || {
        launch_all(
            &cudarc::nvrtc::compile_ptx(KERNEL).unwrap().to_src(),
            1,
            &[("summing", 1, 1, 0)],
        )
    });
}

#[test]
fn a_directory_is_not_taken_for_the_program_of_the_same_name() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("sh")).unwrap();
    let mut command = crate::support::isolated(crate::support::command_path(), directory.path());
    let ran = crate::support::run(command.args(["step", "sh"]));
    assert!(
        ran.stderr.contains("capture") && !ran.stderr.contains("to start a program"),
        "{ran:?}"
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
    let typed = b"print a[1, 0]\nbreak 19 if i == 35\nc\nprint x\nstep\nbt\nprint v\nend\nwho out[5]\nprint y\nprint total\nprint a[63, 1]\n";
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
        "total = 2809.5",
        "a[63, 1] = 127",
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
