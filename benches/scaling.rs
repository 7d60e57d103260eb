//! How the cost of a checked and traced run grows with streams, threads, modules and findings.
//!
//! Each pattern runs at two sizes, in processes of its own. Words after `--` pick patterns by name.

mod support;

use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier};

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg, sys};

/// Tells a child process its pattern and its size.
const CASE: &str = "OCANNL_TOOL_BENCH_CASE";
const PTX: &str = ".version 8.0\n.target sm_70\n.address_size 64
    .entry NAME(.param .u64 out) { .reg .u64 p; .reg .u32 t;
        ld.param.u64 p, [out]; mov.u32 t, %tid.x; st.global.u32 [p], t; }";

type Pattern = fn(&Arc<CudaContext>, usize);

/// Each with its smaller size.
const PATTERNS: [(&str, Pattern, usize); 6] = [
    ("fork-join", fork_and_join, 4000),
    ("fan-out", fan_out, 200),
    ("blocking", blocking_streams, 200),
    ("threads", threads, 50),
    ("findings", findings, 1600),
    ("graphs", graphs, 400),
];

fn kernel(context: &Arc<CudaContext>, name: &str) -> CudaFunction {
    let module = context
        .load_module(PTX.replace("NAME", name).into())
        .unwrap();
    module.load_function(name).unwrap()
}

fn buffer(context: &Arc<CudaContext>) -> u64 {
    context
        .default_stream()
        .alloc_zeros::<u32>(1)
        .unwrap()
        .leak()
}

fn launch(stream: &Arc<CudaStream>, kernel: &CudaFunction, threads: u32, out: u64) {
    let shape = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: the argument is the kernel's.
    unsafe { stream.launch_builder(kernel).arg(&out).launch(shape) }.unwrap();
}

/// A new stream for each turn, and no wait by the host.
fn fork_and_join(context: &Arc<CudaContext>, turns: usize) {
    let (kernel, out) = (kernel(context, "k"), buffer(context));
    let main = context.new_stream().unwrap();
    for _ in 0..turns {
        let side = main.fork().unwrap();
        launch(&side, &kernel, 1, out);
        main.join(&side).unwrap();
    }
}

/// Live streams that all wait for one, which then waits for them all.
fn fan_out(context: &Arc<CudaContext>, count: usize) {
    let (kernel, buffers) = (
        kernel(context, "k"),
        Vec::from_iter((0..count).map(|_| buffer(context))),
    );
    let main = context.new_stream().unwrap();
    let streams: Vec<_> = (0..count).map(|_| main.fork().unwrap()).collect();
    for _ in 0..20 {
        let start = main.record_event(None).unwrap();
        for (stream, &out) in streams.iter().zip(&buffers) {
            stream.wait(&start).unwrap();
            launch(stream, &kernel, 1, out);
        }
        streams.iter().for_each(|stream| main.join(stream).unwrap());
    }
}

/// Live blocking streams, which take turns with the legacy stream.
fn blocking_streams(context: &Arc<CudaContext>, count: usize) {
    let create = |_| {
        let mut stream = std::ptr::null_mut();
        // SAFETY: the pointer is to a live value.
        unsafe { sys::cuStreamCreate(&mut stream, 0) }
            .result()
            .unwrap();
        (stream, buffer(context))
    };
    let (legacy, streams) = (
        (std::ptr::null_mut(), buffer(context)),
        Vec::from_iter((0..count).map(create)),
    );
    for &(stream, out) in (0..40).flat_map(|_| streams.iter().chain([&legacy])) {
        // SAFETY: the buffer has a word.
        unsafe { sys::cuMemsetD32Async(out, 0, 1, stream) }
            .result()
            .unwrap();
    }
}

/// Threads that are alive together, each on its own default stream.
fn threads(context: &Arc<CudaContext>, count: usize) {
    let (kernel, together) = (kernel(context, "k"), Barrier::new(count));
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                let (stream, out) = (context.per_thread_stream(), buffer(context));
                together.wait();
                (0..100).for_each(|_| launch(&stream, &kernel, 1, out));
            });
        }
    });
}

/// Live modules, each with a race.
fn findings(context: &Arc<CudaContext>, count: usize) {
    let (stream, out) = (context.default_stream(), buffer(context));
    let kernels: Vec<_> = (0..count)
        .map(|n| kernel(context, &format!("k{n}")))
        .collect();
    kernels
        .iter()
        .for_each(|kernel| launch(&stream, kernel, 2, out));
}

/// Live graphs, each captured on a stream of its own.
fn graphs(context: &Arc<CudaContext>, count: usize) {
    let (kernel, main) = (kernel(context, "k"), context.new_stream().unwrap());
    let capture = |_| {
        let (out, stream) = (buffer(context), main.fork().unwrap());
        stream
            .begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            .unwrap();
        launch(&stream, &kernel, 1, out);
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        stream.end_capture(flags).unwrap().unwrap()
    };
    let graphs: Vec<_> = (0..count).map(capture).collect();
    for graph in (0..10).flat_map(|_| &graphs) {
        graph.launch().unwrap();
    }
}

fn main() {
    if let Ok(case) = std::env::var(CASE) {
        let (name, size) = case.split_once(' ').unwrap();
        let builder = ocannl_debug::builder()
            .prefixed_flags_only()
            .default("backend", "cpu");
        builder.default("checks", "all").init().unwrap();
        let context = CudaContext::new(0).unwrap();
        // SAFETY: each pattern orders its own work.
        unsafe { context.disable_event_tracking() };
        return PATTERNS.iter().find(|it| it.0 == name).unwrap().1(&context, size.parse().unwrap());
    }
    let (wanted, directory) = (
        Vec::from_iter(std::env::args().skip(1).filter(|it| it != "--bench")),
        tempfile::tempdir().unwrap(),
    );
    println!("pattern        size    ms  ten times, ms  ratio");
    for (name, _, size) in PATTERNS
        .iter()
        .filter(|it| wanted.is_empty() || wanted.contains(&it.0.into()))
    {
        let time = |size: usize| {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child
                .env(CASE, format!("{name} {size}"))
                .current_dir(&directory)
                .stderr(Stdio::null());
            1e3 * support::seconds(|| assert!(child.status().unwrap().success()))
        };
        // What any run costs, such as reading debug information, is taken off.
        let [fixed, small, large] = support::medians(5, || [1, *size, 10 * size].map(time));
        let (small, large) = (small - fixed, large - fixed);
        println!(
            "{name:12} {size:6} {small:5.0} {large:14.0} {:6.1}",
            large / small
        );
    }
}
