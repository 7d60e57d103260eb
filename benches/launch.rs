//! What one small launch costs on the CPU backend, and whether live allocations add to that.
//!
//! Run it with `cargo bench --bench launch`.

mod support;

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use cudarc::driver::{
    CudaContext, CudaSlice, CudaStream, DriverError, LaunchConfig, PushKernelArg,
};

const ROUNDS: usize = 21;
const CALLS: u32 = 2000;

/// The median time of one call, in microseconds.
fn median(mut call: impl FnMut() -> Result<(), DriverError>) -> Result<f64, DriverError> {
    let mut samples = [0.0; ROUNDS];
    for sample in &mut samples {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call())?;
        *sample = start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS);
    }
    Ok(support::median(samples))
}

fn allocate(stream: &Arc<CudaStream>, count: usize) -> Result<Vec<CudaSlice<f32>>, DriverError> {
    (0..count).map(|_| stream.alloc_zeros(1024)).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let builder = ocannl_debug::builder().prefixed_flags_only();
    builder
        .default("backend", "cpu")
        .default("no_config_file", true)
        .init()?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(include_str!("../examples/kernels/saxpy.ptx").into())?;
    let saxpy = module.load_function("saxpy")?;

    // The kernel's buffers come from the middle of the table of allocations.
    let measure = |live: usize| -> Result<[f64; 4], DriverError> {
        let (mut older, newer) = (allocate(&stream, live / 2)?, allocate(&stream, live / 2)?);
        let (x, y) = (&newer[0], older.last_mut().expect("there are at least two"));
        let mut launch = |threads: u32| {
            let shape = LaunchConfig {
                grid_dim: (1, 1, 1),
                block_dim: (threads, 1, 1),
                shared_mem_bytes: 0,
            };
            median(|| {
                let mut builder = stream.launch_builder(&saxpy);
                builder.arg(&2.0_f32).arg(x).arg(&mut *y).arg(&threads);
                // SAFETY: these are the kernel's arguments, and both buffers are long enough.
                unsafe { builder.launch(shape) }.map(drop)
            })
        };
        Ok([
            launch(32)?,
            launch(256)?,
            launch(1024)?,
            median(|| allocate(&stream, 1).map(drop))?,
        ])
    };

    let (few, many) = (measure(10)?, measure(100_000)?);
    println!(
        "{:<34}{:>12}{:>12}{:>8}",
        "live allocations", 10, 100_000, "ratio"
    );
    let cases = [
        "saxpy, one block of 32",
        "saxpy, one block of 256",
        "saxpy, one block of 1024",
        "allocate, zero and free 4 KiB",
    ];
    for (case, (few, many)) in cases.into_iter().zip(few.into_iter().zip(many)) {
        println!("{case:<34}{few:>9.2} µs{many:>9.2} µs{:>8.2}", many / few);
    }
    Ok(())
}
