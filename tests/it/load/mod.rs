//! Load and faults. With the trace and every check on, the program gives its usual result.

mod crowds;
mod endings;
mod memory;
mod needs_nvcc;
mod outputs;

use std::path::Path;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use ocannl_debug_trace::{Listing, Trace};

use crate::support::{Child, Ran, child};

const SAXPY: &str = include_str!("../../../examples/kernels/saxpy.ptx");
const N: usize = 32;

/// A child that records a trace and runs every check, on the CPU backend.
fn watched() -> Child {
    child()
        .set("backend", "cpu")
        .set("debug_backend", "db")
        .set("checks", "all")
        // A loaded machine must not make a hang.
        .set("hang_timeout", "1h")
}

/// A correct program: each step adds a multiple of `0, 1, 2…` to a sum, on a stream of its own.
struct Sum {
    stream: Arc<CudaStream>,
    kernel: CudaFunction,
    indices: CudaSlice<f32>,
    sum: CudaSlice<f32>,
}

impl Sum {
    fn new(context: &Arc<CudaContext>) -> Self {
        let stream = context.new_stream().unwrap();
        let module = context.load_module(SAXPY.into()).unwrap();
        Self {
            kernel: module.load_function("saxpy").unwrap(),
            indices: stream.clone_htod(&multiples(1)).unwrap(),
            sum: stream.alloc_zeros(N).unwrap(),
            stream,
        }
    }

    fn add(&mut self, factor: f32) {
        let mut launch = self.stream.launch_builder(&self.kernel);
        let count = N as i32;
        launch.arg(&factor).arg(&self.indices);
        launch.arg(&mut self.sum).arg(&count);
        let shape = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (N as u32, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the arguments match the kernel's, and it stays within `count` elements.
        unsafe { launch.launch(shape) }.unwrap();
    }

    fn read(&self) -> Vec<f32> {
        self.stream.clone_dtoh(&self.sum).unwrap()
    }
}

fn multiples(factor: usize) -> Vec<f32> {
    (0..N).map(|index| (index * factor) as f32).collect()
}

/// The whole program: it launches so many times, and checks its result.
fn compute(context: &Arc<CudaContext>, steps: usize) {
    let mut sum = Sum::new(context);
    (0..steps).for_each(|_| sum.add(1.0));
    assert_eq!(sum.read(), multiples(steps));
}

/// Asserts that it passed, that the checks found nothing, and that no panic of ours was caught.
#[track_caller]
fn assert_healthy(ran: &Ran) {
    let ran = ran.clone().success();
    ran.assert_logged(&["summary: 0 errors and 0 warnings"]);
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
}

/// What the calls, scopes and messages say, in each run under `directory`. None may be damaged.
#[track_caller]
fn traces(directory: &Path) -> Vec<Vec<String>> {
    let read = |run: Listing| {
        let (contents, trace): (_, Trace) = crate::trace::fixture::contents(run.path());
        assert_eq!(trace.damage().join("\n"), "");
        contents
    };
    let runs = Listing::all(&directory.join("log_files"));
    runs.into_iter().map(read).collect()
}

fn count(trace: &[String], text: &str) -> usize {
    trace.iter().filter(|line| line.contains(text)).count()
}
