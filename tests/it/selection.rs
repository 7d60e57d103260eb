//! Every key that picks kernels does so by one rule, and counts their launches alike.

use std::fs;

use crate::driver::harness::*;
use crate::support::{self, Child, Ran, child};

const SYMBOL: &str = "_Z5scaleIfEvPT_j";
/// `template <class T> __global__ void scale(T *out, unsigned value)`, in which every thread stores.
const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry _Z5scaleIfEvPT_j(.param .u64 out, .param .u32 value) { .reg .u64 p; .reg .u32 x, t;
    ld.param.u64 p, [out]; ld.param.u32 x, [value]; mov.u32 t, %tid.x; add.u32 x, x, t;
    st.global.u32 [p], x; }";

fn on(backend: &str) -> Child {
    let child = child().set("backend", backend);
    match backend {
        "cuda" => child.set(
            "cuda_driver_path",
            support::example_path("libcpu_driver.so"),
        ),
        _ => child,
    }
}

fn scale(kernel: CUfunction, stream: CUstream, threads: u32, out: CUdeviceptr, value: u32) {
    ok!(cuLaunchKernel(
        kernel,
        1,
        1,
        1,
        threads,
        1,
        1,
        0,
        stream,
        args![out, value].as_mut_ptr(),
        null_mut()
    ));
}

/// The contents of the run's files whose paths end in `end`.
fn files(ran: &Ran, end: &str) -> String {
    fn walk(path: &std::path::Path, end: &str) -> String {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|it| walk(&it.unwrap().path(), end)).collect(),
            Err(_) if path.to_string_lossy().ends_with(end) => fs::read_to_string(path).unwrap(),
            Err(_) => String::new(),
        }
    }
    walk(&ran.directory.join("log_files"), end)
}

#[test]
fn each_key_picks_a_template_by_any_of_its_spellings() {
    let globs = [
        ("scale", true),
        ("scale<float>", true),
        ("s*e", true),
        (SYMBOL, true),
        ("scal", false),
    ];
    for (glob, is_picked) in globs {
        let keys = [
            "routine_kernels",
            "capture_kernels",
            "shadow_kernels",
            "suppress",
            "stop_before",
        ];
        let child = keys
            .iter()
            .fold(on("cuda"), |child, key| child.set(key, glob));
        let child = child
            .set("verbosity", format!("{glob}=4"))
            .set("checks", "races");
        let ran = child.set("debug_log_from_routines", "true").run(|| {
            let _gpu = Gpu::new();
            scale(function(load(PTX), SYMBOL), DEFAULT, 2, upload(&[0]), 7);
        });
        let ran = ran.success();
        let said = |text| ran.stderr.contains(text);
        let picked = [
            files(&ran, ".log").contains("scale<float><<<"),
            said("captured 1 launch"),
            said("shadowed 1 launch"),
            said("`suppress` hid"),
            said("`stop_before` names launch 1 of `scale<float>`"),
            said("cuLaunchKernel scale<float><<<"),
        ];
        assert_eq!(picked, [is_picked; 6], "{glob}: {}", ran.stderr);
        assert!(!said("error[races]"), "{}", ran.stderr);

        // The trace knows a kernel by its name alone.
        let mut show = support::isolated(support::command_path(), &ran.directory);
        let shown = support::run(show.args(["show", "--kernel", glob]))
            .success()
            .stdout;
        assert_eq!(
            shown.contains("scale<float>"),
            is_picked && glob != SYMBOL,
            "{glob}"
        );
    }
}

/// Five launches, each of which stores its own number: one alone, a graph of one twice, and then two
/// alone, the last from another copy of the module.
fn five_launches() {
    let _gpu = Gpu::new();
    let (kernel, stream, out) = (function(load(PTX), SYMBOL), non_blocking(), upload(&[0]));
    scale(kernel, stream, 1, out, 1);
    ok!(cuStreamBeginCapture_v2(
        stream,
        CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
    ));
    scale(kernel, stream, 1, out, 23);
    let graph = get!(|out| cuStreamEndCapture(stream, out));
    let graph = get!(|out| cuGraphInstantiateWithFlags(out, graph, 0));
    ok!(cuGraphLaunch(graph, stream));
    ok!(cuGraphLaunch(graph, stream));
    scale(kernel, stream, 1, out, 4);
    scale(function(load(PTX), SYMBOL), stream, 1, out, 5);
    assert_eq!(download(out), [5]);
}

#[test]
fn a_launch_has_one_number_for_logs_captures_and_stops() {
    for backend in ["cpu", "cuda"] {
        for (number, arguments) in [(3, "23) in graph#1"), (4, "4)"), (5, "5)")] {
            let child = on(backend).set("routine_launches", number.to_string());
            let child = child
                .set("debug_log_from_routines", "true")
                .set("capture_kernels", "*");
            let child = child.set("stop_before", format!("scale:{number},scale:6"));
            let ran = child.run(five_launches).success();
            ran.assert_logged(&[
                &format!("names launch {number} of"),
                "as far as scale<float>:5",
            ]);
            let call = format!("scale<float><<<1, 1>>>(buf#1, {arguments}");
            let log = files(&ran, ".log");
            assert_eq!(log.matches("<<<").count(), 1, "{backend}: {log}");
            assert!(log.contains(&call), "{backend}: {log}");
            // On a GPU, what is in a graph is not captured.
            let capture = files(&ran, "capture.json");
            assert_eq!(
                capture.contains(&call),
                (backend, number) != ("cuda", 3),
                "{capture}"
            );
        }
    }
}

#[test]
fn a_table_turns_on_each_tool_for_its_kernel_alone() {
    let table = "capture_kernels = true\nshadow_kernels = true\ndebug_log_from_routines = true\n\
        routine_launches = '2'\nstop_before = 2\nverbosity = 4\ntolerance = 0.5";
    for (glob, is_picked) in [("sc*", true), ("other", false)] {
        let toml = format!("[kernel.'{glob}']\n{table}");
        let ran = on("cuda").file("ocannl_config.toml", toml).run(|| {
            ocannl_debug::builder()
                .prefixed_flags_only()
                .init()
                .unwrap();
            let _gpu = Gpu::new();
            let (kernel, out) = (function(load(PTX), SYMBOL), upload(&[0]));
            (1..=3).for_each(|value| scale(kernel, DEFAULT, 1, out, value));
        });
        let ran = ran.success();
        let said = |text| ran.stderr.contains(text);
        let log = files(&ran, ".log");
        let picked = [
            log.contains("launch 2 of")
                && !log.contains("launch 1 of")
                && !log.contains("launch 3 of"),
            said("captured 1 launch"),
            said("shadowed 1 launch"),
            said("`stop_before` names launch 2 of `scale<float>`"),
            said("cuLaunchKernel scale<float><<<"),
        ];
        assert_eq!(picked, [is_picked; 5], "{glob}: {log}{}", ran.stderr);
    }
}
