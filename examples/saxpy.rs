//! `y = a * x + y` in plain cudarc. Try it with `-- --log-level=debug`.

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use ocannl_debug::{Channel, log_function};

const N: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    ocannl_debug::init()?;
    let x: Vec<f32> = (0..N).map(|i| i as f32).collect();
    let y = saxpy(2.0, &x, &[5.0; N])?;

    let expected: Vec<f32> = x.iter().map(|x| 2.0 * x + 5.0).collect();
    assert_eq!(y, expected);
    println!("y[3] = {}, and all {N} values are right", y[3]);
    Ok(())
}

fn saxpy(a: f32, x: &[f32], y: &[f32]) -> Result<Vec<f32>, Box<dyn Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(include_str!("kernels/saxpy.ptx").into())?;
    let kernel = module.load_function("saxpy")?;

    log_function!(Channel::QUEUE);
    let x = stream.clone_htod(x)?;
    let mut y = stream.clone_htod(y)?;
    let n = x.len() as i32;
    let shape = LaunchConfig {
        grid_dim: ((n as u32).div_ceil(256), 1, 1),
        block_dim: (256, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&a).arg(&x).arg(&mut y).arg(&n);
    // SAFETY: the arguments match the kernel's, and it stays within `n` elements.
    unsafe { launch.launch(shape) }?;
    stream.record_event(None)?.synchronize()?;
    Ok(stream.clone_dtoh(&y)?)
}
