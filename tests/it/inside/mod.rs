//! Seeing inside a kernel: tensors, routine logs, and graphs of the data flow.

mod graphs;
mod pointers;
mod routines;
mod tensors;
mod wrong_value;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaModule, CudaSlice, CudaStream, DeviceRepr, LaunchConfig, PushKernelArg};

use crate::support::{self, Ran};

const KERNELS: &str = include_str!("../../data/inside/kernels.ptx");

/// A stream, and the test kernels.
#[derive(Clone)]
struct Device {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
}

impl Device {
    fn new() -> Self {
        let context = support::context();
        // SAFETY: the tests order their streams themselves. A capture cannot wait for events that
        // were recorded before it began.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(KERNELS.into()).unwrap();
        Self {
            stream: context.default_stream(),
            module,
        }
    }

    fn on_new_stream(&self) -> Self {
        self.stream.synchronize().unwrap();
        Self {
            stream: self.stream.context().new_stream().unwrap(),
            ..self.clone()
        }
    }

    #[inline(always)]
    fn upload<T: DeviceRepr>(&self, name: &str, values: &[T]) -> CudaSlice<T> {
        let buffer = self.stream.clone_htod(values).unwrap();
        if !name.is_empty() {
            ocannl_debug::name(&buffer, name);
        }
        buffer
    }

    /// Launches a kernel that takes an output, an input and a number, with a thread for each input.
    fn map<T, U>(
        &self,
        kernel: &str,
        out: &CudaSlice<T>,
        input: &CudaSlice<U>,
        number: impl DeviceRepr,
    ) {
        self.launch(kernel, (1, (input.len() as u32, 1, 1)), out, input, number);
    }

    fn launch<T, U>(
        &self,
        kernel: &str,
        (blocks, block_dim): (u32, (u32, u32, u32)),
        out: &CudaSlice<T>,
        input: &CudaSlice<U>,
        number: impl DeviceRepr,
    ) {
        let kernel = self.module.load_function(kernel).unwrap();
        let shape = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim,
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(&kernel);
        // SAFETY: each test passes what its kernel takes.
        unsafe { launch.arg(out).arg(input).arg(&number).launch(shape) }.unwrap();
    }

    /// Captures what `work` puts on the stream.
    fn capture(&self, work: impl FnOnce()) -> cudarc::driver::CudaGraph {
        self.stream
            .begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)
            .unwrap();
        work();
        let graph = self
            .stream
            .end_capture(CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
        graph.unwrap().unwrap()
    }
}

/// The one run under `directory`'s `log_files`.
fn run_directory(directory: &Path) -> Option<PathBuf> {
    let entries = std::fs::read_dir(directory.join("log_files")).ok()?;
    entries
        .flatten()
        .map(|entry| entry.path())
        .find(|path| path.is_dir())
}

/// A file of the run that a child made.
#[track_caller]
fn read(ran: &Ran, name: &str) -> String {
    std::fs::read_to_string(run_directory(&ran.directory).unwrap().join(name)).unwrap()
}

/// What the command prints about the run that a child made.
#[track_caller]
fn command(ran: &Ran, args: &[&str]) -> String {
    let mut command = support::isolated(support::command_path(), &ran.directory);
    support::run(command.args(args)).success().stdout
}

#[track_caller]
fn assert_has(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        let found = rest.split_once(piece);
        rest = found
            .unwrap_or_else(|| panic!("`{piece}` is missing, or out of order, in:\n{text}"))
            .1;
    }
}
