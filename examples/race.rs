//! A sum that comes out right only by luck, as its kernel has a race. The README finds that with
//! `cargo run --example race -- --backend=cpu --ocannl_checks=all`.

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const N: u32 = 256;

fn main() -> Result<(), Box<dyn Error>> {
    ocannl_debug::init()?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(include_str!("kernels/race.ptx").into())?;
    let kernel = module.load_function("sum")?;

    let values = stream.clone_htod(&[1.0f32; N as usize])?;
    let mut total = stream.alloc_zeros::<f32>(1)?;
    let shape = LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (N, 1, 1),
        shared_mem_bytes: 0,
    };
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&values).arg(&mut total);
    // SAFETY: the arguments match the kernel's, and it stays within its buffers.
    unsafe { launch.launch(shape) }?;
    println!("the sum of {N} ones is {}", stream.clone_dtoh(&total)?[0]);
    Ok(())
}
