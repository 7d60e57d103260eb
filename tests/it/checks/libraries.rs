//! Kernels and calls that go through libraries: no false alarms, and findings on the user's lines.

use std::process::Command;

use ocannl_debug::check;
use ocannl_debug::tensor::{self, Element};

use super::{assert_none, checked, complaint, programs, zeros};
use crate::driver::harness::*;
use crate::support;

const WORDS: &str = include_str!("../../data/checks/words.cu");
const OPTIMIZED: &str = include_str!("../../data/checks/words.ptx");
const DEBUG: &str = include_str!("../../data/checks/words.debug.ptx");
const PRIMITIVES: &str = include_str!("../../data/checks/primitives.cu");

fn line_of(source: &str, comment: &str) -> Option<u32> {
    Some(
        (1..)
            .zip(source.lines())
            .find(|(_, line)| line.ends_with(comment))
            .unwrap()
            .0,
    )
}

#[test]
fn a_finding_in_a_library_stands_on_each_line_that_calls_it() {
    let header = include_str!("../../data/checks/vendor/tiles.cuh");
    let child = checked("all").file("tests/data/checks/vendor/tiles.cuh", header);
    let cases = [
        ("two_overruns", ["// first", "// second"]),
        ("two_bad_masks", ["// third", "// fourth"]),
    ];
    let ran = child.run(|| {
        for (ptx, (kernel, comments)) in [OPTIMIZED, DEBUG]
            .into_iter()
            .flat_map(|ptx| cases.map(|it| (ptx, it)))
        {
            let (_gpu, to) = (Gpu::new(), zeros());
            let _ = launch!(function(load(ptx), kernel), [1, 32, 0], DEFAULT, to);
            let _ = call!(cuCtxSynchronize());
            let mut found = check::take();
            found.retain(|it| it.check != "races");
            found.dedup_by_key(|it| it.line);
            assert_eq!(
                Vec::from_iter(found.iter().map(|it| it.line)),
                comments.map(|it| line_of(WORDS, it)),
                "{found:?}"
            );
            for text in found.iter().map(ToString::to_string) {
                assert!(!text.contains("no line information"), "{text}");
                assert_eq!(
                    text.contains("tiles.cuh:2\n  | __device__ inline void put_now"),
                    kernel == "two_overruns",
                    "{text}"
                );
            }
        }
    });
    ran.success();
}

#[test]
fn the_librarys_file_still_suppresses_it() {
    let ran = checked("bounds").set("suppress", "vendor/*.cuh").run(|| {
        let (_gpu, to) = (Gpu::new(), zeros());
        let _ = launch!(
            function(load(OPTIMIZED), "two_overruns"),
            [1, 1, 0],
            DEFAULT,
            to
        );
    });
    ran.success()
        .assert_logged(&["0 errors", "`suppress` hid 2 occurrences"]);
}

#[test]
fn an_f16_infinity_keeps_its_origin_across_launches() {
    let ran = checked("nan").run(|| {
        let (_gpu, to, module, large) = (Gpu::new(), zeros(), load(OPTIMIZED), 70_000.0_f32);
        let _ = launch!(function(module, "narrow"), [1, 64, 0], DEFAULT, to, large);
        let _ = launch!(function(module, "subtract"), [1, 16, 0], DEFAULT, to);
    });
    let line = line_of(WORDS, "// fifth").unwrap();
    ran.success().assert_logged(&[
        "kernel `subtract` made a NaN",
        &format!("kernel `narrow` had stored one there: `cvt.rn.f16.f32` of 70000.0 gave inf, at tests/data/checks/words.cu:{line}"),
    ]);
}

#[test]
fn a_buffer_used_as_another_type_is_a_warning() {
    let ran = checked("lifetime").run(|| {
        let (_gpu, count) = (Gpu::new(), 8_i32);
        let divide = function(load(programs::KERNELS), "divide");
        for (element, warnings) in [
            (Element::F32, 0),
            (Element::U8, 0),
            (Element::F16, 1),
            (Element::I32, 1),
        ] {
            let (to, from) = (zeros(), zeros());
            tensor::declare_at(to, element, [8]).unwrap();
            let _ = launch!(divide, [1, 8, 0], DEFAULT, to, from, from, count);
            assert_eq!(check::take().len(), warnings, "{element}");
        }
    });
    ran.success().assert_logged(&[
        "warning[lifetime]: kernel `divide` uses buf#5 as f32, but it was declared as f16[8]",
    ]);
}

#[test]
fn a_refused_launch_was_not_checked() {
    let ran = checked("bounds").run(|| {
        let (_gpu, to) = (Gpu::new(), zeros());
        let _ = launch!(
            function(load(OPTIMIZED), "two_overruns"),
            [1, 2048, 0],
            DEFAULT,
            to
        );
    });
    ran.success().assert_logged(&["not checked: a launch of kernel `two_overruns`, as the driver refused it with CUDA_ERROR_INVALID_VALUE"]);
}

#[test]
#[ignore = "needs Python"]
fn needs_python_bugs_at_one_call_site_stay_apart_and_what_a_library_holds_is_no_leak() {
    const SCRIPT: &str = "
from ctypes import *
cuda, context, buffers = CDLL('libcuda.so.1'), c_void_p(), [c_uint64(), c_uint64()]
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0), cuda.cuCtxSetCurrent(context)
for buffer in buffers:
    cuda.cuMemAlloc_v2(byref(buffer), c_size_t(512))
    cuda.cuMemcpyHtoD_v2(buffer, bytes(600), c_size_t(600))";
    let directory = tempfile::TempDir::new().unwrap();
    let mut command = support::isolated(support::command_path(), directory.path());
    let ran = support::run(command.args([
        "run",
        "--backend=cpu",
        "--checks=all",
        "--",
        "python3",
        "-c",
        SCRIPT,
    ]));
    ran.assert_logged(&[
        "2 errors and 0 warnings",
        "libraries still held 1.0 KiB in 2 buffers",
    ]);
}

fn compile_primitives(option: &str) -> String {
    const SCRIPT: &str = "
import sys, nvrtc
it = nvrtc.Nvrtc.find(13)
options = [sys.argv[1], '-arch=compute_80']
print(it.compile('primitives.cu', sys.argv[2], options))";
    let mut python = Command::new("python3");
    python.env(
        "PYTHONPATH",
        concat!(env!("CARGO_MANIFEST_DIR"), "/scripts"),
    );
    support::run(python.args(["-B", "-c", SCRIPT, option, PRIMITIVES]))
        .success()
        .stdout
}

fn expected(kernel: &str, input: &[u32]) -> Vec<u32> {
    let mut output = input.to_vec();
    match kernel.split('_').next().unwrap() {
        "sorted" => output.sort_unstable(),
        "runs" => output.chunks_mut(64).for_each(<[u32]>::sort_unstable),
        "sum" => output = vec![input.iter().sum()],
        "scan" => (1..input.len()).for_each(|at| output[at] += output[at - 1]),
        "steps" => {
            (1..input.len()).for_each(|at| output[at] = input[at].wrapping_sub(input[at - 1]))
        }
        other => assert_eq!(other, "copy"),
    }
    output
}

fn primitives_are_right_and_have_no_finding(option: &str) {
    let ran = checked("all").set("suppress", "leaks").run(|| {
        let (_gpu, module) = (Gpu::new(), load(&compile_primitives(option)));
        let mut random = fastrand::Rng::with_seed(3);
        let input: Vec<_> = (0..512).map(|_| random.u32(..256)).collect();
        let run = |kernel: &str, count: i32| {
            let (to, from) = (upload(&[0; 512]), upload(&input));
            let _ = launch!(
                function(module, kernel),
                [1, 128, 0],
                DEFAULT,
                to,
                from,
                count
            );
            (download::<512>(to), check::take())
        };
        let kernels = PRIMITIVES
            .lines()
            .filter_map(|line| Some(line.strip_prefix("KERNEL(")?.split_once(')')?.0));
        let correct = kernels
            .filter(|it| *it != "faulty_scans")
            .flat_map(|it| [(it, 512), (it, 437)]);
        assert_none(correct.filter_map(|(kernel, count)| {
            let (output, found) = run(kernel, count);
            assert!(
                output.starts_with(&expected(kernel, &input[..count as usize])),
                "{kernel} of {count}"
            );
            (!found.is_empty()).then(|| complaint(kernel, "nothing", &found))
        }));
        let found = run("faulty_scans", 512).1;
        let is_it = |it: &check::Finding| {
            it.line == line_of(PRIMITIVES, "// found")
                && it.to_string().contains("block_scan_warp_scans.cuh:")
        };
        assert!(found.iter().any(is_it), "{found:?}");
    });
    ran.success();
}

#[test]
#[ignore = "needs NVRTC, and CUDA's headers from pip"]
fn needs_nvrtc_cub_and_cooperative_groups_have_no_finding() {
    primitives_are_right_and_have_no_finding("-lineinfo");
}

#[test]
#[ignore = "needs NVRTC, and CUDA's headers from pip"]
fn needs_nvrtc_nor_have_they_unoptimized() {
    primitives_are_right_and_have_no_finding("-G");
}
