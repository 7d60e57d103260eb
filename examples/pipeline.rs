//! A loop with something to see in its trace: one thread uploads batches while another fits to
//! them, and each step leaks a buffer.
//!
//! ```sh
//! cargo run --example pipeline -- --debug-backend=html --log-level=debug --ocannl-console-level=warn
//! ```

use std::error::Error;
use std::sync::{Arc, mpsc};

use cudarc::driver::{CudaContext, CudaFunction, CudaSlice, CudaStream, DriverError};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use ocannl_debug::{log_scope, name};

const N: usize = 1 << 16;
const BLOCK: u32 = 256;
const STEPS: usize = 8;

struct Model {
    stream: Arc<CudaStream>,
    saxpy: CudaFunction,
    block_sums: CudaFunction,
    weights: CudaSlice<f32>,
}

fn main() -> Result<(), Box<dyn Error>> {
    ocannl_debug::init()?;
    let context = CudaContext::new(0)?;
    let (upload, stream) = (context.new_stream()?, context.new_stream()?);
    name(&upload, "upload");
    name(&stream, "compute");
    let load = |ptx: &str, kernel| context.load_module(ptx.into())?.load_function(kernel);
    let mut model = Model {
        saxpy: load(include_str!("kernels/saxpy.ptx"), "saxpy")?,
        block_sums: load(include_str!("kernels/reduction.ptx"), "block_sums")?,
        weights: stream.alloc_zeros(N)?,
        stream,
    };
    name(&model.weights, "weights");

    let (sender, batches) = mpsc::sync_channel(1);
    let loader = std::thread::Builder::new().name("loader".into());
    let loader = loader.spawn(move || {
        (0..STEPS).try_for_each(|index| sender.send(load_batch(&upload, index)).ok())
    })?;
    for (index, batch) in batches.iter().enumerate() {
        log_scope!(2, "step", [index]);
        let total = model.step(&batch?)?;
        log::info!(total; "fitted batch {index}");
        assert_eq!(total, (N * (index + 1)) as f32);
    }
    loader.join().map_err(|_| "the loader panicked")?;
    println!("{STEPS} steps, and each total is right");
    Ok(())
}

fn load_batch(stream: &Arc<CudaStream>, index: usize) -> Result<CudaSlice<f32>, DriverError> {
    log_scope!(2, "load_batch", [index]);
    let batch = stream.clone_htod(&vec![2.0; N])?;
    name(&batch, format!("batch{index}"));
    Ok(batch)
}

impl Model {
    fn step(&mut self, batch: &CudaSlice<f32>) -> Result<f32, DriverError> {
        self.update(batch)?;
        // The leak, which `ocannl-debug stats` finds.
        std::mem::forget(self.stream.clone_dtod(&self.weights)?);
        self.total()
    }

    fn update(&mut self, batch: &CudaSlice<f32>) -> Result<(), DriverError> {
        log_scope!(2, "update");
        let mut launch = self.stream.launch_builder(&self.saxpy);
        launch
            .arg(&0.5f32)
            .arg(batch)
            .arg(&mut self.weights)
            .arg(&(N as i32));
        // SAFETY: the arguments match the kernel's, and both buffers have `N` elements.
        unsafe { launch.launch(shape()) }.map(drop)
    }

    fn total(&self) -> Result<f32, DriverError> {
        log_scope!(2, "total");
        let mut sums = self.stream.alloc_zeros::<f32>(N / BLOCK as usize)?;
        let mut launch = self.stream.launch_builder(&self.block_sums);
        launch.arg(&self.weights).arg(&mut sums).arg(&(N as i32));
        // SAFETY: the arguments match the kernel's, and `sums` has an element for each block.
        unsafe { launch.launch(shape()) }?;
        Ok(self.stream.clone_dtoh(&sums)?.iter().sum())
    }
}

fn shape() -> LaunchConfig {
    LaunchConfig {
        grid_dim: (N as u32 / BLOCK, 1, 1),
        block_dim: (BLOCK, 1, 1),
        shared_mem_bytes: BLOCK * size_of::<f32>() as u32,
    }
}
