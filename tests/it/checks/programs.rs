//! Faults in what the host asks for. Each program is its own correct twin when `bug` is false.

use std::cell::Cell;

use ocannl_debug::check::{self, Finding};

use super::{BYTES, N, assert_none, checked, complaint, unwritten, zeros};
use crate::driver::harness::*;
use crate::support::{self, Child};

pub const KERNELS: &str = include_str!("../../data/checks/host.ptx");

thread_local! {
    static LINE: Cell<u32> = const { Cell::new(0) };
}

/// Makes the call that the finding belongs to.
#[collapse_debuginfo(yes)]
macro_rules! found {
    ($call:expr) => {{
        LINE.set(line!());
        // As a tail call, it would leave no frame to be found.
        let _ = std::hint::black_box(call!($call));
    }};
}

/// Stores ones in `count` elements from `first` on.
#[collapse_debuginfo(yes)]
macro_rules! fill {
    ($rig:ident, $stream:expr, $to:expr, $first:expr, $count:expr) => {{
        let (to, first, count): (CUdeviceptr, i32, i32) = ($to, $first, $count);
        let one = 1.0_f32;
        launch!($rig.fill, [1, 128, 0], $stream, to, one, first, count)
    }};
    ($rig:ident, $stream:expr, $to:expr) => {
        fill!($rig, $stream, $to, 0, N as i32)
    };
}

#[collapse_debuginfo(yes)]
macro_rules! divide {
    ($rig:ident, $stream:expr, $to:expr, $above:expr, $below:expr) => {{
        let (to, above, below, count): (CUdeviceptr, CUdeviceptr, CUdeviceptr, i32) =
            ($to, $above, $below, N as i32);
        launch!($rig.divide, [1, 128, 0], $stream, to, above, below, count)
    }};
}

/// A context with two streams that wait for no other, and three buffers: zeros, zeros and ones.
struct Rig {
    gpu: Gpu,
    module: CUmodule,
    fill: CUfunction,
    divide: CUfunction,
    a: CUstream,
    b: CUstream,
    x: CUdeviceptr,
    y: CUdeviceptr,
    ones: CUdeviceptr,
}

impl Rig {
    fn new() -> Self {
        let gpu = Gpu::new();
        let module = load(KERNELS);
        let (fill, divide) = (function(module, "fill"), function(module, "divide"));
        let (x, y, ones) = (zeros(), zeros(), upload(&[1.0_f32.to_bits(); N]));
        ocannl_debug::name(&x, "x");
        Self {
            gpu,
            module,
            fill,
            divide,
            a: non_blocking(),
            b: non_blocking(),
            x,
            y,
            ones,
        }
    }

    /// Makes `b` wait for what `a` has now.
    fn order(&self) {
        wait(self.b, self.a);
    }

    fn capture(&self, work: impl FnOnce()) -> CUgraphExec {
        ok!(cuStreamBeginCapture_v2(
            self.a,
            CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED
        ));
        work();
        let graph = get!(|out| cuStreamEndCapture(self.a, out));
        get!(|out| cuGraphInstantiateWithFlags(out, graph, 0))
    }
}

fn wait(stream: CUstream, other: CUstream) {
    let event = event();
    ok!(cuEventRecord(event, other));
    ok!(cuStreamWaitEvent(stream, event, 0));
}

fn pooled(stream: CUstream) -> CUdeviceptr {
    get!(|out| cuMemAllocAsync(out, BYTES, stream))
}

fn free_if(condition: bool, buffer: CUdeviceptr) {
    if condition {
        ok!(cuMemFree_v2(buffer));
    }
}

/// The check, a piece of its finding, whether `cuda` finds it too, and the program.
type Case = (&'static str, &'static str, bool, fn(&Rig, bool));

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("uninit", "other bytes of it were written by kernel `fill`, from tests/it/checks/programs.rs", false, |r, bug| {
        let fresh = unwritten();
        let _ = fill!(r, DEFAULT, fresh, 0, if bug { N / 2 } else { N } as i32);
        found!(cuMemcpyDtoH_v2([0_u32; N].as_mut_ptr().cast(), fresh, BYTES));
        ok!(cuMemFree_v2(fresh));
    }),
    ("lifetime", "kernel `fill` was given x, which is freed", true, |r, bug| {
        free_if(bug, r.x);
        found!(fill!(r, r.a, r.x));
    }),
    ("bounds", "wrote x after it was freed", false, |r, bug| {
        free_if(bug, r.x);
        found!(fill!(r, r.a, r.x));
    }),
    ("lifetime", "kernel `clear` was given x, which is freed", true, |r, bug| {
        let view = [N as u64, r.x];
        free_if(bug, r.x);
        found!(launch!(function(r.module, "clear"), [1, 128, 0], r.a, view));
    }),
    ("lifetime", "a pointer to the host's memory", true, |r, bug| {
        let on_host = vec![0.0_f32; N];
        found!(fill!(r, r.a, if bug { on_host.as_ptr() as u64 } else { r.x }));
    }),
    ("bounds", "wrote an address of the host's", false, |r, bug| {
        let on_host = vec![0.0_f32; N];
        let pinned: *mut c_void = get!(|out| cuMemAllocHost_v2(out, BYTES));
        found!(fill!(r, r.a, if bug { on_host.as_ptr() as u64 } else { pinned as u64 }));
    }),
    ("lifetime", "x, which is freed already", true, |r, bug| {
        free_if(bug, r.x);
        found!(cuMemFree_v2(r.x));
    }),
    ("lifetime", "an address 16 bytes into x", true, |r, bug| {
        found!(cuMemFree_v2(if bug { r.x + 16 } else { r.x }));
    }),
    ("lifetime", "cuMemcpyDtoD was given x, which is freed", true, |r, bug| {
        free_if(bug, r.x);
        found!(cuMemcpyDtoD_v2(r.y, r.x, BYTES));
    }),
    ("lifetime", "past the end of its destination, x", true, |r, bug| {
        let doubles = [0.0_f64; N];
        found!(cuMemcpyHtoD_v2(r.x, doubles.as_ptr().cast(), if bug { 2 * BYTES } else { BYTES }));
    }),
    ("lifetime", "which is 1200 too many", true, |r, bug| {
        found!(cuMemsetD32_v2(r.x, 0, if bug { BYTES } else { N }));
    }),
    ("lifetime", "as its source a pointer to the host's memory", true, |r, bug| {
        let on_host = vec![0.0_f32; N];
        found!(cuMemcpyDtoD_v2(r.x, if bug { on_host.as_ptr() as u64 } else { r.y }, BYTES));
    }),
    ("lifetime", "kernel `fill` in a graph uses x, which is freed", true, |r, bug| {
        let graph = r.capture(|| _ = fill!(r, r.a, r.x));
        free_if(bug, r.x);
        found!(cuGraphLaunch(graph, r.a));
    }),
    ("lifetime", "belongs to another context", true, |r, bug| {
        let own = event();
        let other = Gpu::new();
        let foreign = event();
        ok!(cuCtxSetCurrent(r.gpu.context));
        found!(cuEventRecord(if bug { foreign } else { own }, r.a));
        drop(other);
    }),
    ("lifetime", "kernel `fill`, which belongs to another context", true, |r, bug| {
        let _other = Gpu::new();
        let (foreign, to) = (non_blocking(), zeros());
        if !bug { ok!(cuCtxSetCurrent(r.gpu.context)); }
        found!(fill!(r, if bug { foreign } else { r.a }, if bug { to } else { r.x }));
    }),
    ("lifetime", "kernel `fill` was given buf#", true, |r, bug| {
        let _other = Gpu::new();
        let foreign = zeros();
        ok!(cuCtxSetCurrent(r.gpu.context));
        found!(fill!(r, r.a, if bug { foreign } else { r.x }));
    }),
    ("lifetime", "a stream that is destroyed", true, |r, bug| {
        ok!(cuStreamDestroy_v2(if bug { r.a } else { r.b }));
        found!(cuStreamSynchronize(r.a));
    }),

    ("hazards", "x is written on stream", true, |r, bug| {
        fill!(r, r.a, r.x);
        if !bug { r.order() }
        found!(divide!(r, r.b, r.y, r.x, r.ones));
    }),
    ("hazards", "x is read on stream", true, |r, bug| {
        ok!(cuMemcpyDtoDAsync_v2(r.y, r.x, BYTES, r.a));
        if !bug { ok!(cuStreamSynchronize(r.a)); }
        found!(cuMemsetD8Async(r.x, 0, BYTES, r.b));
    }),
    // The event is recorded too early.
    ("hazards", "help: record an event on", true, |r, bug| {
        if bug { r.order() }
        fill!(r, r.a, r.x);
        if !bug { r.order() }
        found!(fill!(r, r.b, r.x));
    }),
    // The halves overlap by one element.
    ("hazards", "offsets 200..204", false, |r, bug| {
        fill!(r, r.a, r.x, 0, if bug { 51 } else { 50 });
        found!(fill!(r, r.b, r.x, 50, 50));
    }),
    // The second half was given no offset.
    ("hazards", "both touch the bytes at offsets 0..", true, |r, bug| {
        fill!(r, r.a, r.x, 0, 50);
        found!(fill!(r, r.b, r.x, if bug { 0 } else { 50 }, 50));
    }),
    // The default stream waits only for blocking streams.
    ("hazards", "cuMemcpyDtoH reads it", true, |r, bug| {
        let (blocking, mut values) = (stream(CUstream_flags::CU_STREAM_DEFAULT), [0.0_f32; N]);
        fill!(r, if bug { r.a } else { blocking }, r.x);
        found!(cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), r.x, BYTES));
    }),
    ("hazards", "and freed on stream", true, |r, bug| {
        let scratch = pooled(r.a);
        r.order();
        fill!(r, r.b, scratch);
        if !bug { wait(r.a, r.b) }
        found!(cuMemFreeAsync(scratch, r.a));
    }),
    ("hazards", "does not wait for memory from a pool", true, |r, bug| {
        let scratch = if bug { pooled(r.a) } else { unwritten() };
        fill!(r, r.a, scratch);
        found!(cuMemFree_v2(scratch));
    }),
    ("hazards", "is allocated on stream", true, |r, bug| {
        let scratch = pooled(r.a);
        if !bug { r.order() }
        found!(fill!(r, r.b, scratch));
    }),
    // Atomics on two streams are fine, and zeroing beside them is not.
    ("hazards", "kernel `tally` atomically accesses it", true, |r, bug| {
        let (tally, count) = (function(r.module, "tally"), N as i32);
        launch!(tally, [1, 128, 0], r.a, r.x, count);
        launch!(tally, [1, 128, 0], r.b, r.x, count);
        if !bug { ok!(cuCtxSynchronize()); }
        found!(cuMemsetD32Async(r.x, 0, 1, r.b));
    }),
    ("hazards", "kernel `fill` in a graph writes it", true, |r, bug| {
        let graph = r.capture(|| _ = fill!(r, r.a, r.x));
        ok!(cuGraphLaunch(graph, r.a));
        ok!(cuGraphLaunch(graph, r.b));
        found!(divide!(r, if bug { r.a } else { r.b }, r.y, r.x, r.ones));
    }),
    ("hazards", "whose branches run side by side", true, |r, bug| {
        let graph = r.capture(|| {
            r.order();
            fill!(r, r.a, r.x);
            found!(fill!(r, r.b, if bug { r.x } else { r.y }));
            wait(r.a, r.b);
        });
        ok!(cuGraphLaunch(graph, r.a));
    }),
    // This launch runs on another thread, after its call has returned.
    ("hazards", "kernel `divide` reads it", true, |r, bug| {
        let held = gate(r.b);
        fill!(r, r.a, r.x);
        if !bug { r.order() }
        found!(divide!(r, r.b, r.y, r.x, r.ones));
        drop(held);
        ok!(cuStreamSynchronize(r.b));
    }),

    // A size in elements, and then a copy of the whole.
    ("uninit", "at offset 100, by thread (25,0,0) of block (0,0,0), and 74 more", false, |r, bug| {
        let (first, second) = (unwritten(), unwritten());
        ok!(cuMemsetD8Async(first, 0, if bug { N } else { BYTES }, r.a));
        ok!(cuMemcpyDtoDAsync_v2(second, first, BYTES, r.a));
        found!(divide!(r, r.a, r.y, second, r.ones));
    }),
    ("uninit", "that nothing wrote to the host", false, |r, bug| {
        let (result, mut values) = (unwritten(), [0.0_f32; N]);
        let graph = r.capture(|| _ = fill!(r, r.a, result, 0, if bug { 96 } else { N as i32 }));
        ok!(cuGraphLaunch(graph, r.a));
        found!(cuMemcpyDtoHAsync_v2(values.as_mut_ptr().cast(), result, BYTES, r.a));
    }),

    // Only the first of these makes a NaN. The second passes it on.
    ("nan", "a NaN", true, |r, bug| {
        found!(divide!(r, r.a, r.x, r.y, if bug { r.y } else { r.ones }));
        divide!(r, r.a, r.y, r.x, r.ones);
        ok!(cuStreamSynchronize(r.a));
    }),
    ("nan", "kernel `divide` had stored one there: `div.rn.f32` of 1.0, 0.0 gave inf", false, |r, bug| {
        divide!(r, r.a, r.x, r.ones, if bug { r.y } else { r.ones });
        found!(divide!(r, r.a, r.y, r.x, r.x));
    }),
];

fn findings(program: fn(&Rig, bool), bug: bool) -> Vec<Finding> {
    let rig = Rig::new();
    program(&rig, bug);
    let _ = call!(cuCtxSynchronize());
    check::take()
}

fn complaints(&(check, piece, _, program): &Case) -> Vec<String> {
    let found = findings(program, true);
    let site = Some(format!("tests/it/checks/programs.rs:{}", LINE.get()));
    let is_it = |finding: &Finding| {
        finding.check == check && finding.call_site == site && finding.to_string().contains(piece)
    };
    // A NaN that is passed on must not be counted again.
    let is_found = found.iter().any(is_it)
        && found
            .iter()
            .all(|finding| finding.check != "nan" || finding.count == N as u64);
    let alarms = findings(program, false);
    let miss = (!is_found).then(|| complaint(piece, &format!("{check} at {site:?}"), &found));
    miss.into_iter()
        .chain((!alarms.is_empty()).then(|| complaint(piece, "nothing", &alarms)))
        .collect()
}

/// A child on `cuda`, with the CPU backend as the real driver.
pub fn on_cuda(checks: &str) -> Child {
    let driver = support::example_path("libcpu_driver.so");
    checked(checks)
        .set("backend", "cuda")
        .set("cuda_driver_path", driver)
}

#[test]
fn every_fault_is_found_and_no_twin_has_a_finding() {
    let child = checked("all").set("console_level", "off");
    child
        .run(|| assert_none(CASES.iter().flat_map(complaints)))
        .success();
}

#[test]
fn on_cuda_the_certain_faults_are_found_and_no_twin_has_a_finding() {
    let ran = on_cuda("all").run(|| {
        let (certain, others): (Vec<&Case>, Vec<&Case>) = CASES.iter().partition(|case| case.2);
        let alarms = others
            .iter()
            .flat_map(|case| findings(case.3, false))
            .map(|finding| finding.to_string());
        assert_none(certain.into_iter().flat_map(complaints).chain(alarms));
    });
    ran.success().assert_logged(&[
        "summary",
        "not checked: `bounds`, `uninit`, `races`, `barriers` in launches",
    ]);
}

#[test]
fn a_wait_that_never_ends_shows_what_is_in_flight() {
    for child in [checked("hang"), on_cuda("hang")] {
        let ran = child.set("hang_timeout", "0.2").run(|| {
            let rig = Rig::new();
            let held = gate(rig.a);
            fill!(rig, rig.a, rig.x);
            let watcher = std::thread::spawn(move || {
                let _held = held;
                let is_it = |finding: &Finding| finding.message.starts_with("cuStreamSynchronize");
                loop {
                    match check::take_all().into_iter().find(is_it) {
                        Some(finding) => return finding.to_string(),
                        None => std::thread::sleep(std::time::Duration::from_millis(20)),
                    }
                }
            });
            ok!(cuStreamSynchronize(rig.a));
            let text = watcher.join().unwrap();
            for piece in [
                "error[hang]: cuStreamSynchronize has waited for stream 1 for more than 200ms",
                "in flight on stream 1",
                "cuLaunchHostFunc",
                "fill<<<1, 128>>>(x, ",
            ] {
                assert!(text.contains(piece), "{text}");
            }
        });
        ran.success();
    }
}

#[test]
fn leaks_are_warnings_by_call_site() {
    let program = |bug: bool| {
        let _gpu = Gpu::new();
        for _ in 0..3 {
            free_if(!bug, unwritten());
        }
    };
    let ran = checked("leaks").run(|| program(true)).success();
    ran.assert_logged(&[
        "warning[leaks]: 1.2 KiB in 3 buffers were never freed",
        "allocated at tests/it/checks/mod.rs:",
        "summary: 0 errors and 1 warning",
    ]);
    let ran = checked("leaks").run(|| program(false)).success();
    ran.assert_logged(&["summary: 0 errors and 0 warnings"]);
}

/// cudarc keeps one event for a slice's readers, so a write waits only for the last of them.
#[test]
fn cudarc_orders_all_but_an_earlier_reader_on_a_third_stream() {
    let program = |readers: usize| {
        let context = support::context();
        let streams = [(); 3].map(|()| context.new_stream().unwrap());
        let mut weights = streams[0].clone_htod(&[1.0_f32; N]).unwrap();
        let copies: Vec<_> = streams[1..=readers]
            .iter()
            .map(|stream| stream.clone_dtod(&weights).unwrap())
            .collect();
        streams[0].memset_zeros(&mut weights).unwrap();
        for copy in &copies {
            assert_eq!(streams[0].clone_dtoh(copy).unwrap(), [1.0; N]);
        }
        check::take()
    };
    checked("all")
        .run(|| {
            assert_eq!(program(1), []);
            let found = program(2);
            assert_eq!(found.len(), 1, "{found:#?}");
            assert!(found[0].message.contains("is read on stream") && found[0].check == "hazards");
        })
        .success();
}
