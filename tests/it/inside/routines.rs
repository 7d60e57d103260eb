//! Routine logs say what each launch was given, printed and stored.

use std::path::Path;
use std::time::Duration;

use cudarc::driver::DeviceRepr;
use cudarc::driver::sys::CUlimit;
use ocannl_debug::{capture_stdout_logs, tensor};

use super::{Device, assert_has, command, read, run_directory};
use crate::support::{self, Child, child};

const LOG: &str = "cpu-0-0.log";

fn logging() -> Child {
    child()
        .set("backend", "cpu")
        .set("debug_log_from_routines", "true")
}

/// The same through the `cuda` backend.
fn on_stand_in(child: Child) -> Child {
    child.set("backend", "cuda").set(
        "cuda_driver_path",
        support::example_path("libcpu_driver.so"),
    )
}

/// The lines of stores, from the buffer's name on.
fn stores(log: &str) -> Vec<&str> {
    let lines = log.lines().filter(|line| line.contains(" (was "));
    lines.map(|line| line.split_once(": ").unwrap().1).collect()
}

/// The log of one kernel that maps `x` to `y`, which starts as nines.
fn log_of<T: DeviceRepr>(
    child: Child,
    kernel: &str,
    threads: u32,
    x: &[T],
    number: impl DeviceRepr,
) -> String {
    let ran = child.run(|| {
        let device = Device::new();
        let (y, x) = (
            device.upload("y", &vec![9.0_f32; x.len()]),
            device.upload("x", x),
        );
        device.launch(kernel, (1, (threads, 1, 1)), &y, &x, number);
    });
    read(&ran.success(), LOG)
}

#[test]
fn a_launch_logs_its_buffers_and_each_store_with_what_fed_it() {
    let log = log_of(logging(), "descend", 2, &[3.0_f32, -0.5], 2.0_f32);
    let (heading, rest) = log.split_once('\n').unwrap();
    assert!(
        heading.starts_with("launch 1 of descend<<<1, 2>>>(y, x, 2.0) at "),
        "{heading}"
    );
    let expected =
        "  before y: f32[2] [9.00, 9.00] sum=18.00 min=9.00 max=9.00 mean=9.00 nan=0 inf=0
  before x: f32[2] [3.00, -0.50] sum=2.50 min=-0.50 max=3.00 mean=1.25 nan=0 inf=0
  tests/data/inside/kernels.cu:12: weights[I] = fmaf(gradient[I], rate, weights[I]);
    kernels.cu:12 block 0 thread 0: y[0] = 15 (was 9) = fma(x[0]{=3}, arg2{=2}, y[0]{=9})
    kernels.cu:12 block 0 thread 1: y[1] = 8 (was 9) = fma(x[1]{=-0.5}, arg2{=2}, y[1]{=9})
  after  y: f32[2] [15.00, 8.00] sum=23.00 min=8.00 max=15.00 mean=11.50 nan=0 inf=0
";
    assert_eq!(rest, expected);
}

#[test]
fn lanes_that_took_different_paths_have_different_expressions() {
    let log = log_of(logging(), "by_parity", 2, &[1.0_f32, 16.0], 4.0_f32);
    assert_eq!(
        stores(&log),
        [
            "y[0] = 2 (was 9) = sqrt(arg2{=4})",
            "y[1] = 4 (was 9) = sqrt(x[1]{=16})"
        ]
    );
}

#[test]
fn a_long_history_is_cut_at_the_set_depth() {
    let x: Vec<f32> = (1..=1000).map(|i| i as f32).collect();
    let log = log_of(logging().set("routine_depth", "2"), "total", 1, &x, 1000);
    assert_eq!(
        stores(&log),
        ["y[0] = 500500 (was 9) = (...{=498501} + x[998]{=999}) + x[999]{=1000}"]
    );
    let log = log_of(logging().set("routine_depth", "0"), "total", 1, &x, 1000);
    assert_eq!(stores(&log), ["y[0] = 500500 (was 9)"]);
}

#[test]
fn values_are_followed_through_calls_conversions_and_shared_memory() {
    let log = log_of(logging(), "through_call", 1, &[16.0_f32], 0);
    assert_eq!(stores(&log), ["y[0] = 4 (was 9) = sqrt(x[0]{=16})"]);
    let log = log_of(
        logging(),
        "widen",
        1,
        &[half::f16::from_f32(1.5).to_bits()],
        0,
    );
    assert_eq!(stores(&log), ["y[0] = 1.5 (was 9) = f32(x[0]{=1.5})"]);
    let log = log_of(logging(), "reverse", 2, &[1.0_f32, 2.0], 2);
    assert_eq!(
        stores(&log),
        [
            "y[0] = 2 (was 9) = tile[1]{=2}",
            "y[1] = 1 (was 9) = tile[0]{=1}"
        ]
    );
}

#[test]
fn atomics_vectors_shapes_and_unnamed_buffers_are_logged() {
    let ran = logging().run(|| {
        let device = Device::new();
        device.map(
            "tally",
            &device.upload("", &[10]),
            &device.upload("", &[-3, 5]),
            0,
        );
        let (y, x) = (
            device.upload("y", &[0.0_f32; 4]),
            device.upload("x", &[1.0_f32, 2.0, 3.0, 4.5]),
        );
        tensor::declare(&y, [2, 2]).unwrap();
        device.launch("copy4", (1, (1, 1, 1)), &y, &x, 0);
        device.launch(
            "plane",
            (1, (1, 2, 1)),
            &device.upload("rows\n", &[7, 7]),
            &x,
            0,
        );
    });
    let log = read(&ran.success(), LOG);
    let expected = [
        "buf#1[0] = 7 (was 10) = atom.add(buf#1[0], buf#2[0]{=-3})",
        "buf#1[0] = 12 (was 7) = atom.add(buf#1[0], buf#2[1]{=5})",
        "y[0,0] = 1 (was 0) = x[0]{=1}",
        "y[0,1] = 2 (was 0) = x[1]{=2}",
        "y[1,0] = 3 (was 0) = x[2]{=3}",
        "y[1,1] = 4.5 (was 0) = x[3]{=4.5}",
        "rows\\n[0] = 0 (was 7) = threadIdx.y{=0}",
        "rows\\n[1] = 1 (was 7) = threadIdx.y{=1}",
    ];
    assert_eq!(stores(&log), expected);
    assert_has(&log, &["after  y: f32[2,2]", "block 0 thread (0,1): rows"]);
}

#[test]
fn a_buffer_that_is_only_moved_is_shown_as_what_it_looks_like() {
    let log = log_of(logging(), "copy_words", 3, &[-1, 70_000, 0], 0);
    assert_has(
        &log,
        &[
            "before y: 12 bytes, shown as f32 [9.00, 9.00, 9.00] sum=27.00",
            "before x: 12 bytes, shown as i32 [-1, 70000, 0] sum=69999 min=-1 max=70000",
            "after  y: 12 bytes, shown as i32 [-1, 70000, 0]",
        ],
    );
}

#[test]
fn every_lane_of_a_warp_gets_its_own_numbers_and_its_own_expression() {
    let x: Vec<f32> = (0..70).map(|i| (i * i) as f32).collect();
    let log = log_of(logging(), "by_parity", 70, &x, 4.0_f32);
    let expected = (0..70).map(|i| match i % 2 {
        0 => format!("thread {i}: y[{i}] = 2 (was 9) = sqrt(arg2{{=4}})\n"),
        _ => format!(
            "thread {i}: y[{i}] = {i} (was 9) = sqrt(x[{i}]{{={}}})\n",
            i * i
        ),
    });
    let expected: Vec<String> = expected.collect();
    assert_has(
        &log,
        &expected.iter().map(String::as_str).collect::<Vec<_>>(),
    );
}

/// Three times, 20 blocks of 64 threads run `scale` and then `descend`.
fn three_steps() {
    let device = Device::new();
    let (y, x) = (
        device.upload("y", &[0.0_f32; 1280]),
        device.upload("x", &[1.0_f32; 1280]),
    );
    for step in 1..=3 {
        device.launch("scale", (20, (64, 1, 1)), &y, &x, step as f32);
        device.launch("descend", (20, (64, 1, 1)), &y, &x, 0.5_f32);
    }
}

#[test]
fn stores_are_bounded_and_come_in_the_same_order_on_every_run() {
    let [first, second] = ["1", "4"].map(|threads| {
        read(
            &logging()
                .set("cpu_threads", threads)
                .run(three_steps)
                .success(),
            LOG,
        )
    });
    assert_eq!(first, second);
    assert_eq!(stores(&first).len(), 6 * 1024);
    assert_eq!(
        first
            .matches("  256 more stores left out (routine_stores=1024)\n")
            .count(),
        6
    );
}

#[test]
fn a_long_log_is_whole_and_in_order() {
    const STORES: usize = 20 << 10;
    let ran = logging().set("routine_stores", "100000").run(|| {
        let (device, ones) = (Device::new(), vec![1.0_f32; STORES]);
        let (y, x) = (device.upload("y", &ones), device.upload("x", &ones));
        device.launch("scale", (20, (1024, 1, 1)), &y, &x, 2.0_f32);
    });
    let log = read(&ran.success(), LOG);
    let expected = (0..STORES).map(|i| format!("y[{i}] = 2 (was 1) = x[{i}]{{=1}} * arg2{{=2}}"));
    assert!(expected.eq(stores(&log)), "{}", &log[..1000]);
    assert!(log.lines().last().unwrap().starts_with("  after  y"));
}

#[test]
fn kernels_launches_and_threads_narrow_the_log() {
    let narrowed = logging()
        .set("routine_kernels", "relu, sc*")
        .set("routine_launches", "2");
    let log = read(
        &narrowed
            .set("routine_threads", "3, 1278-")
            .run(three_steps)
            .success(),
        LOG,
    );
    assert_eq!(log.matches("launch ").count(), 1);
    let places = [
        "launch 2 of scale",
        "block 0 thread 3: y[3] = 2 (was 1.5)",
        "block 19 thread 62: y[1278]",
        "y[1279]",
    ];
    assert_has(&log, &places);
    assert_eq!(stores(&log).len(), 3);
}

#[test]
fn a_selection_of_nothing_is_explained_and_a_bad_one_refused() {
    let ran = logging()
        .set("routine_launches", "0")
        .run(three_steps)
        .success();
    ran.assert_logged(&["counts from 1, selected none of the launches: descend ×3, scale ×3"]);
    let ran = logging().set("routine_threads", "1,9-3").run(three_steps);
    assert!(!ran.status().success());
    ran.assert_logged(&["routine_threads", "such as `1,5-8,100-`"]);
}

#[test]
fn the_logs_stop_at_the_size_limit_and_say_so() {
    let ran = logging()
        .set("log_max_size", "200KiB")
        .run(three_steps)
        .success();
    let log = read(&ran, LOG);
    assert!((190 << 10..201 << 10).contains(&log.len()), "{}", log.len());
    assert!(log.ends_with("they have reached `log_max_size`, 200.0 KiB\n"));
    ran.assert_logged(&["the routine logs end here"]);
}

#[test]
fn lines_can_go_to_the_trace_instead_and_files_need_no_trace() {
    let narrow = || logging().set("routine_stores", "1");
    let ran = narrow()
        .set("debug_log_to_stream_files", "false")
        .run(three_steps)
        .success();
    assert!(!run_directory(&ran.directory).unwrap().join(LOG).exists());
    assert_has(
        &command(&ran, &["show"]),
        &[
            "cuLaunchKernel scale",
            "launch 1 of scale",
            "y[0] = 1 (was 0)",
        ],
    );
    let ran = narrow()
        .set("debug_backend", "none")
        .run(three_steps)
        .success();
    assert_eq!(stores(&read(&ran, LOG)).len(), 6);
}

#[test]
fn what_came_before_a_fault_is_in_the_log() {
    let log = log_of(logging(), "then_overrun", 1, &[0.0_f32], 1 << 20);
    assert_has(
        &log,
        &[
            "y[0] = 1088421888~7 (was 1091567616~9)\n",
            "  printf: about to overrun\n",
            "  failed: ",
            "kernels.cu:52",
        ],
    );
}

#[test]
fn what_came_before_a_hang_is_in_the_log_while_it_lasts() {
    let ran = logging().run(|| {
        std::thread::spawn(|| {
            let device = Device::new();
            device.map(
                "then_hang",
                &device.upload("y", &[1]),
                &device.upload("x", &[0]),
                0,
            );
        });
        let log = || std::fs::read_to_string(run_directory(Path::new("."))?.join(LOG)).ok();
        for _ in 0..6000 {
            if log().is_some_and(|log| log.contains("(was")) {
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        // SAFETY: it has no precondition.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(stores(&read(&ran, LOG)), ["y[0] = 7 (was 1)"]);
}

/// Prints from the default stream, from another, and from a graph that runs twice.
fn talking() {
    let device = Device::new();
    let [a, b, c] = [1.5_f32, 2.5, 3.5].map(|value| device.upload("x", &[value]));
    print!("before ");
    device.map("talk", &a, &a, 0);
    device.map("scale", &a, &a, 2.0_f32);
    let device = device.on_new_stream();
    device.map("talk", &b, &b, 0);
    let graph = device.capture(|| device.map("talk", &c, &c, 0));
    graph.launch().unwrap();
    graph.launch().unwrap();
    device.stream.synchronize().unwrap();
    println!("after");
}

fn assert_printf_is_by_stream(child: Child, backend: &str) {
    let ran = child.run(talking).success();
    assert_eq!(ran.stdout, "before after\n");
    let first = read(&ran, &format!("{backend}-0-0.log"));
    assert_has(
        &first,
        &[
            "launch 1 of talk<<<1, 1>>>(x, x, 0)",
            "  before x: f32[1] [1.50]",
            "\n  printf: thread 0 has 1.5\n",
        ],
    );
    assert_has(&first, &["launch 1 of scale", "  after  x: f32[1] [3.00]"]);
    let second = read(&ran, &format!("{backend}-0-1.log"));
    assert_has(
        &second,
        &[
            "launch 2 of talk",
            "has 2.5\n",
            "launch 3 of",
            " in graph#1",
            "has 3.5\n",
            "launch 4 of",
            "has 3.5\n",
        ],
    );
    assert_eq!(
        (
            first.matches("printf").count(),
            second.matches("printf").count()
        ),
        (1, 3)
    );
}

#[test]
fn printf_goes_to_its_streams_file_on_the_cpu() {
    assert_printf_is_by_stream(logging(), "cpu");
}

#[test]
fn printf_goes_to_its_streams_file_through_a_driver() {
    assert_printf_is_by_stream(on_stand_in(logging()), "cuda");
}

#[test]
#[ignore = "needs a GPU"]
fn needs_gpu_printf_goes_to_its_streams_file() {
    assert_printf_is_by_stream(logging().set("backend", "cuda"), "cuda");
}

#[test]
fn printf_stays_on_stdout_when_asked_to_or_not_selected() {
    for backend in [|child| child, on_stand_in] as [fn(Child) -> Child; 2] {
        let ran = backend(logging())
            .set("never_capture_stdout", "true")
            .run(talking)
            .success();
        assert_eq!(ran.stdout.matches("thread 0 has").count(), 4);
        let ran = backend(logging())
            .set("routine_launches", "2-")
            .run(talking)
            .success();
        assert_eq!(ran.stdout.matches("thread 0 has").count(), 1);
        assert_has(&ran.stdout, &["has 1.5"]);
    }
}

#[test]
fn a_scope_captures_printf_with_no_setting() {
    for (child, log) in [
        (child().set("backend", "cpu"), LOG),
        (on_stand_in(child()), "cuda-0-0.log"),
    ] {
        let ran = child.run(|| {
            let device = Device::new();
            let x = device.upload("x", &[1.0_f32]);
            let step = || {
                device.map("talk", &x, &x, 0);
                device.map("scale", &x, &x, 2.0_f32);
            };
            step();
            capture_stdout_logs(step);
            step();
            device.stream.synchronize().unwrap();
        });
        let ran = ran.success();
        assert_eq!(ran.stdout, "thread 0 has 1.0\nthread 0 has 4.0\n");
        let log = read(&ran, log);
        assert_has(&log, &[" of talk", "\n  printf: thread 0 has 2.0\n"]);
        assert_eq!(log.lines().count(), 2, "{log}");
    }
}

#[test]
fn a_fault_behind_a_driver_is_logged_and_still_reaches_the_program() {
    let ran = on_stand_in(logging()).run(|| {
        let device = Device::new();
        let y = device.upload("y", &[0.0_f32]);
        device.map("then_overrun", &y, &y, 1 << 20);
        assert!(device.stream.synchronize().is_err());
        println!("stdout is back");
    });
    let ran = ran.success();
    assert_has(
        &read(&ran, "cuda-0-0.log"),
        &[
            "launch 1 of then_overrun",
            "  failed: CUDA_ERROR_ILLEGAL_ADDRESS",
        ],
    );
    assert_eq!(ran.stdout, "stdout is back\n");
}

#[test]
fn the_printf_buffer_gets_the_size_that_is_set() {
    let ran = on_stand_in(child())
        .set("cuda_printf_fifo_size", "24MiB")
        .run(|| {
            let limit = Device::new()
                .stream
                .context()
                .get_limit(CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE);
            assert_eq!(limit.unwrap(), 24 << 20);
        });
    assert_eq!(run_directory(&ran.success().directory), None);
}
