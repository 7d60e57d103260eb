//! Each kind of stop, and the `ocannl` commands, in a real gdb.

use cudarc::driver::CudaContext;

use super::{Saxpy, assert_in_order, through};
use crate::support::{child, command_path, in_child, init, isolated, run};

/// `ocannl-debug debug` in batch mode.
fn debug(settings: &[&str], commands: &[&str]) -> crate::support::Child {
    let commands = commands
        .iter()
        .map(|command| format!("--debugger-arg=-ex={command}"));
    let flags = settings
        .iter()
        .chain(&["--debugger-arg=-batch"])
        .map(ToString::to_string);
    child().under(through("debug", flags.chain(commands)))
}

#[test]
#[ignore = "needs gdb"]
fn needs_gdb_stops_before_the_nth_launch_and_shows_its_state() {
    let commands = [
        "run",
        "ocannl launch",
        "ocannl buffers",
        "ocannl tensor result",
        "ocannl tensor arg1 f32[2,4]",
        "ocannl tensor buf#1+4 u32[1]",
        "ocannl tensor 1 f32[9]",
        "ocannl tensor nonesuch",
        "ocannl set stop_before sax*:4",
        "continue",
        "continue",
    ];
    let ran = debug(&["--stop-before=saxpy:3"], &commands).run(|| {
        init();
        let mut saxpy = Saxpy::new();
        ocannl_debug::name(&saxpy.y, "result");
        (1..=5).for_each(|a| saxpy.launch(a as f32, 8));
    });
    assert_in_order(
        &ran.stdout,
        &[
            "SIGTRAP",
            // The frame that the script selects.
            "at tests/it/debuggers/mod.rs:",
            "Try `ocannl launch`",
            "launch 3 of saxpy, at tests/it/debuggers/mod.rs:",
            "grid (3,1,1), block (3,1,1)",
            "arg0 = 3.0\n  arg1 = buf#1 (32 bytes",
            "arg2 = result (32 bytes",
            "arg3 = 8\n",
            "buf#2 result",
            "2 live, 64 B in all",
            // After two launches y is 5 + x + 2x.
            "5.00, 8.00, 11.00",
            "26.00",
            "[4.00, 5.00, 6.00, 7.00]",
            &1.0_f32.to_bits().to_string(),
            "SIGTRAP",
            "exited normally",
        ],
    );
    ran.assert_logged(&[
        "stopped before launch 3 of saxpy<<<3, 3>>>(3.0,",
        "f32[9] takes 36 bytes, but 1 has 32",
        "`nonesuch` is no live buffer",
        "stopped before launch 4 of saxpy<<<3, 3>>>(4.0,",
    ]);
    assert_eq!(ran.stdout.matches("SIGTRAP").count(), 2);
}

#[test]
#[ignore = "needs gdb"]
fn needs_gdb_stops_at_a_finding_in_a_program_that_never_calls_init() {
    let commands = ["run", "ocannl launch", "ocannl tensor arg1", "continue"];
    let ran = debug(&["--stop-on=findings"], &commands)
        .file(
            "examples/kernels/saxpy.cu",
            include_str!("../../../examples/kernels/saxpy.cu"),
        )
        .run(|| Saxpy::new().launch(2.0, 9));
    assert_in_order(
        &ran.stdout,
        &[
            "at tests/it/debuggers/mod.rs:",
            "stopped at error[bounds]",
            "arg3 = 9",
            // The ninth value is the last thread's.
            "thread (2,0,0) of block (2,0,0), at examples/kernels/saxpy.cu:5",
            "| y[i] = a * x[i] + y[i];",
            "6.00, 7.00",
            "exited",
        ],
    );
    assert_eq!(ran.stdout.matches("SIGTRAP").count(), 1);
}

#[test]
#[ignore = "needs gdb"]
fn needs_gdb_started_by_hand_stops_once_at_a_failed_call() {
    let script = tempfile::Builder::new().suffix(".py").tempfile().unwrap();
    let printed = std::process::Command::new(command_path())
        .args(["debug", "--gdb-script"])
        .output()
        .unwrap();
    std::fs::write(script.path(), printed.stdout).unwrap();
    let commands = ["run", "ocannl buffers", "continue"].map(|command| format!("-ex={command}"));
    let gdb = ["gdb", "-batch", "-x", script.path().to_str().unwrap()].map(String::from);

    let ran = child()
        .under(gdb.into_iter().chain(commands).chain(["--args".into()]))
        .run(|| {
            init();
            let stream = CudaContext::new(0).unwrap().default_stream();
            let _held = stream.alloc_zeros::<u8>(100).unwrap();
            for _ in 0..std::hint::black_box(3) {
                stream.alloc_zeros::<u8>(1 << 50).unwrap_err();
            }
        });
    assert_in_order(
        &ran.stdout,
        &[
            "SIGTRAP",
            "at tests/it/debuggers/gdb.rs:",
            "Try `ocannl launch`",
            "1 live, 100 B",
            "exited normally",
        ],
    );
    ran.assert_logged(&[
        "returned CUDA_ERROR_OUT_OF_MEMORY",
        "stopped after cuMemAllocAsync returned",
    ]);
    assert_eq!(ran.stdout.matches("SIGTRAP").count(), 1);
}

#[test]
fn without_a_debugger_nothing_stops_and_stop_before_says_so() {
    in_child(|| {
        init();
        Saxpy::new().launch(2.0, 9);
    });
    let ran = child().set("stop_before", "saxpy:1,saxpy:3,sxapy").run(|| {
        init();
        let mut saxpy = Saxpy::new();
        saxpy.launch(1.0, 8);
        saxpy.launch(2.0, 8);
    });
    ran.success().assert_logged(&[
        "names launch 1 of `saxpy`, but no debugger is attached",
        "`saxpy:3` was never reached; launches got as far as saxpy:2",
        "`sxapy` was never reached",
    ]);
}

/// The tests themselves have only line tables, from which gdb learns none of Rust's types.
#[test]
#[ignore = "needs gdb"]
fn needs_gdb_commands_work_with_full_debug_information() {
    const PROGRAM: &str = r#"
        extern "C" { fn dlsym(library: usize, name: *const u8) -> extern "C" fn(usize, usize) -> u32; }
        fn main() {
            let find = |name: String| unsafe { dlsym(0, name.chars().chain(['\0']).collect::<String>().as_ptr()) };
            find("cuGetExportTable".into())(0, 0);
            find("cuMemFree_v2".into())(1, 0);
        }"#;
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("app.rs"), PROGRAM).unwrap();
    let mut rustc = isolated("rustc", directory.path());
    run(rustc.args(["-g", "--edition=2021", "app.rs"])).success();

    let words = through(
        "debug",
        ["-a=-batch", "-a=-ex=run", "-a=-ex=ocannl buffers"],
    );
    let mut debug = isolated(&words[0], directory.path());
    let ran = run(debug.args(&words[1..]).arg("./app"));
    ran.assert_logged(&["stopped after cuMemFree"]);
    assert_in_order(
        &ran.stdout,
        &["app::main () at app.rs:6", "0 live, 0 B in all\n"],
    );
}
