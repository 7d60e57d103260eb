//! Loading and launching through cudarc, with arguments as plain bytes.

use std::sync::Arc;

use cudarc::driver::sys::CUstreamCaptureMode;
use cudarc::driver::{
    CudaModule, CudaSlice, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg, result,
};
use cudarc::nvrtc::Ptx;

pub struct Device {
    stream: Arc<CudaStream>,
}

impl Device {
    pub fn open() -> Self {
        Self {
            stream: crate::support::context().default_stream(),
        }
    }

    pub fn is_gpu() -> bool {
        std::env::var_os("OCANNL_BACKEND").is_some_and(|backend| backend == "cuda")
    }

    pub fn load(&self, ptx: &str) -> Result<Module, DriverError> {
        Ok(Module {
            module: self.stream.context().load_module(Ptx::from_src(ptx))?,
            stream: self.stream.clone(),
        })
    }

    /// Loads PTX that has no header yet. It may use anything up to sm_90; `None` says that a
    /// real GPU is too old for it.
    pub fn load_statements(&self, statements: &str) -> Result<Option<Module>, String> {
        let (major, minor) = self.stream.context().compute_capability().unwrap();
        let old_gpu = Self::is_gpu() && major < 9;
        let sm = if old_gpu { 10 * major + minor } else { 90 };
        let ptx = format!(".version 8.2\n.target sm_{sm}\n.address_size 64\n{statements}");
        match self.load(&ptx) {
            Ok(module) => Ok(Some(module)),
            Err(_) if old_gpu => {
                println!("skipped, as sm_{sm} lacks it:\n{statements}");
                Ok(None)
            }
            Err(error) => Err(format!("does not load: {error}")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shape(LaunchConfig);

impl Shape {
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self(LaunchConfig {
            grid_dim: grid.into(),
            block_dim: block.into(),
            shared_mem_bytes: 0,
        })
    }

    pub fn line(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }

    pub fn with_shared(mut self, bytes: u32) -> Self {
        self.0.shared_mem_bytes = bytes;
        self
    }
}

/// A number for which any bytes are a value.
pub trait Number: DeviceRepr + Copy + Default {}
impl Number for u8 {}
impl Number for i32 {}
impl Number for u32 {}
impl Number for i64 {}
impl Number for u64 {}
impl Number for f32 {}
impl Number for f64 {}

pub fn bytes<T: Number>(values: &[T]) -> Vec<u8> {
    // SAFETY: numbers have no padding.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }.to_vec()
}

pub fn values<T: Number>(bytes: &[u8]) -> Vec<T> {
    // SAFETY: a chunk is as long as a `T`, and any bytes are one.
    let read = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
    bytes.chunks_exact(size_of::<T>()).map(read).collect()
}

#[derive(Clone)]
pub enum Arg {
    Value(Vec<u8>),
    /// A pointer to a copy of these bytes on the device.
    Buffer(Vec<u8>),
}

impl Arg {
    pub fn value<T: Number>(value: T) -> Self {
        Self::Value(bytes(&[value]))
    }

    pub fn buffer<T: Number>(values: &[T]) -> Self {
        Self::Buffer(bytes(values))
    }

    pub fn zeros(bytes: usize) -> Self {
        Self::Buffer(vec![0; bytes])
    }
}

/// Room for a value of any size. The driver reads only as much as the kernel declares.
#[repr(C, align(16))]
struct Parameter([u8; 64]);

// SAFETY: it is plain bytes.
unsafe impl DeviceRepr for Parameter {}

enum Staged {
    Value(Parameter),
    Buffer(CudaSlice<u8>),
}

pub struct Module {
    module: Arc<CudaModule>,
    stream: Arc<CudaStream>,
}

impl Module {
    /// Runs a kernel to its end, and returns the contents of each argument that is a buffer.
    pub fn try_run(
        &self,
        kernel: &str,
        shape: Shape,
        args: &[Arg],
    ) -> Result<Vec<Vec<u8>>, DriverError> {
        let function = self.module.load_function(kernel)?;
        let mut staged = Vec::new();
        for arg in args {
            staged.push(match arg {
                Arg::Buffer(bytes) => Staged::Buffer(self.stream.clone_htod(bytes)?),
                Arg::Value(bytes) => {
                    let mut parameter = Parameter([0; _]);
                    parameter.0[..bytes.len()].copy_from_slice(bytes);
                    Staged::Value(parameter)
                }
            });
        }
        let mut launch = self.stream.launch_builder(&function);
        for arg in &mut staged {
            match arg {
                Staged::Value(parameter) => launch.arg(&*parameter),
                Staged::Buffer(slice) => launch.arg(slice),
            };
        }
        // SAFETY: the kernel can reach only device memory, and each test passes what it declares.
        unsafe { launch.launch(shape.0) }?;
        self.stream.synchronize()?;
        let mut buffers = Vec::new();
        for arg in &staged {
            if let Staged::Buffer(slice) = arg {
                buffers.push(self.stream.clone_dtoh(slice)?);
            }
        }
        Ok(buffers)
    }

    #[track_caller]
    pub fn run(&self, kernel: &str, shape: Shape, args: &[Arg]) -> Vec<Vec<u8>> {
        match self.try_run(kernel, shape, args) {
            Ok(buffers) => buffers,
            Err(error) => panic!("`{kernel}` failed: {error}"),
        }
    }

    /// Has the driver make a kernel ready without running it, by capturing a launch. No other
    /// test may share the process, since a capture forbids their calls.
    pub fn lower(&self, kernel: &str) -> Result<(), DriverError> {
        let function = self.module.load_function(kernel)?;
        let stream = self.stream.context().new_stream()?;
        let zeros = Parameter([0; _]);
        let mut launch = stream.launch_builder(&function);
        for _ in 0..32 {
            launch.arg(&zeros);
        }
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
        // SAFETY: the graph is never launched, and no kernel here takes more arguments.
        let launched = unsafe { launch.launch(Shape::line(1, 1).0) };
        // SAFETY: the stream is alive, and so is the graph that it returns.
        let ended = unsafe {
            result::stream::end_capture(stream.cu_stream())
                .and_then(|graph| result::graph::destroy(graph))
        };
        launched.and(ended)
    }

    /// Runs one block of a kernel whose only argument is `count` zeroed results.
    #[track_caller]
    pub fn results<T: Number>(&self, kernel: &str, threads: u32, count: u32) -> Vec<T> {
        let out = Arg::zeros(count as usize * size_of::<T>());
        values(&self.run(kernel, Shape::line(1, threads), &[out])[0])
    }
}
