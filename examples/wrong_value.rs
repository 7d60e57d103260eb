//! A small layer that gives a wrong answer, and exits with 1. docs/wrong-value.md finds out why.

use std::error::Error;
use std::process::ExitCode;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use ocannl_debug::tensor::{self, Tensor, Tolerance};
use ocannl_debug::{Channel, log_tensor, name};

const ROWS: usize = 3;
const COLUMNS: usize = 4;
const WEIGHTS: [[f32; COLUMNS]; ROWS] = [
    [1.0, 2.0, 3.0, 4.0],
    [8.0, 1.0, 2.0, 9.0],
    [1.0, 5.0, 2.0, 7.0],
];
const INPUT: [f32; COLUMNS] = [1.0, 2.0, 4.0, 9.0];
const MEAN: f32 = 4.0;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    ocannl_debug::init()?;
    let expected = WEIGHTS.map(|row| {
        let products = row.iter().zip(INPUT).map(|(w, x)| w * (x - MEAN));
        products.sum::<f32>().max(0.0)
    });
    let (actual, expected) = (forward()?, Tensor::new(&expected, ..)?);
    let comparison = Tensor::new(&actual, ..)?.compare(&expected, Tolerance::default())?;
    println!("{comparison}");
    Ok(u8::from(!comparison.matches()).into())
}

fn forward() -> Result<Vec<f32>, Box<dyn Error>> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(include_str!("kernels/wrong_value.ptx").into())?;
    let [center, linear, relu] = ["center", "linear", "relu"].map(|it| module.load_function(it));
    let (center, linear, relu) = (center?, linear?, relu?);
    let threads = |count: usize| LaunchConfig {
        grid_dim: (1, 1, 1),
        block_dim: (count as u32, 1, 1),
        shared_mem_bytes: 0,
    };

    let input = stream.clone_htod(&INPUT)?;
    let weights = stream.clone_htod(WEIGHTS.as_flattened())?;
    let mut centered = stream.alloc_zeros::<f32>(COLUMNS)?;
    let mut hidden = stream.alloc_zeros::<f32>(ROWS)?;
    let mut output = stream.alloc_zeros::<f32>(ROWS)?;
    name(&input, "input");
    name(&weights, "weights");
    name(&centered, "centered");
    name(&hidden, "hidden");
    name(&output, "output");
    tensor::declare(&weights, [ROWS, COLUMNS])?;
    log_tensor!(Channel::KERNEL, &weights);

    let mut launch = stream.launch_builder(&center);
    launch.arg(&mut centered).arg(&input).arg(&MEAN);
    // SAFETY: the arguments match the kernel's, and it has a thread for each entry.
    unsafe { launch.launch(threads(COLUMNS)) }?;

    let (rows, columns) = (ROWS as i32, COLUMNS as i32);
    let mut launch = stream.launch_builder(&linear);
    launch.arg(&mut hidden).arg(&weights).arg(&centered);
    // SAFETY: as above. Its bug stays within the buffers.
    unsafe { launch.arg(&rows).arg(&columns).launch(threads(ROWS)) }?;

    let mut launch = stream.launch_builder(&relu);
    // SAFETY: as above.
    unsafe { launch.arg(&mut output).arg(&hidden).launch(threads(ROWS)) }?;
    Ok(stream.clone_dtoh(&output)?)
}
