//! Three programs that go wrong, for the manual's pages on a crash, a hang and running out of
//! memory. Name one: `cargo run --example mistakes -- crash`.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaFunction, CudaStream, LaunchConfig, PushKernelArg};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    ocannl_debug::init()?;
    let program = match ocannl_debug::args().nth(1).unwrap_or_default().to_str() {
        Some("crash") => crash,
        Some("hang") => hang,
        Some("memory") => memory,
        _ => return Err("name a program: crash, hang or memory".into()),
    };
    program(&CudaContext::new(0)?.default_stream())
}

/// Looks up the embeddings of a padded sentence.
fn crash(stream: &Arc<CudaStream>) -> Result<()> {
    const WIDTH: i32 = 8;
    const PADDING: i32 = 50_000_000;
    let table = stream.clone_htod(&[0.5f32; 100 * WIDTH as usize])?;
    ocannl_debug::name(&table, "table");
    let tokens = stream.clone_htod(&[7, 42, 99, PADDING])?;
    ocannl_debug::name(&tokens, "tokens");
    let mut out = stream.alloc_zeros::<f32>(tokens.len() * WIDTH as usize)?;

    let embed = kernel(stream, "embed")?;
    let mut launch = stream.launch_builder(&embed);
    launch.arg(&mut out).arg(&table).arg(&tokens).arg(&WIDTH);
    // SAFETY: it is not safe, as the manual shows.
    unsafe { launch.launch(shape(4, WIDTH as u32)) }?;
    println!("{:?}", stream.clone_dtoh(&out)?);
    Ok(())
}

/// Sorts values into buckets by binary search.
fn hang(stream: &Arc<CudaStream>) -> Result<()> {
    let edges = stream.clone_htod(&[1.0f32, 2.0, 4.0, 8.0])?;
    let values = stream.clone_htod(&[0.5f32, 3.0])?;
    let mut out = stream.alloc_zeros::<i32>(values.len())?;

    let bucket = kernel(stream, "bucket")?;
    let mut launch = stream.launch_builder(&bucket);
    launch.arg(&mut out).arg(&values).arg(&edges).arg(&4);
    // SAFETY: the arguments match the kernel's, and it stays within its buffers.
    unsafe { launch.launch(shape(1, 2)) }?;
    println!("{:?}", stream.clone_dtoh(&out)?);
    Ok(())
}

/// Keeps every step's activations, where it needs only the last.
fn memory(stream: &Arc<CudaStream>) -> Result<()> {
    let _weights = stream.alloc_zeros::<f32>(4 << 20)?;
    let mut history = Vec::new();
    for _step in 0..100 {
        let _scratch = stream.alloc_zeros::<f32>(1 << 18)?;
        let activations = stream.alloc_zeros::<f32>(1 << 19)?;
        history.push(activations);
    }
    Ok(())
}

fn kernel(stream: &CudaStream, name: &str) -> Result<CudaFunction> {
    let ptx = include_str!("kernels/mistakes.ptx");
    Ok(stream
        .context()
        .load_module(ptx.into())?
        .load_function(name)?)
}

fn shape(blocks: u32, threads: u32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (threads, 1, 1),
        shared_mem_bytes: 0,
    }
}
