//! How many stores a second a routine log takes, beside writing as many lines with no kernel.
//!
//! Run it with `cargo bench --bench routine`.

mod support;

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

use support::{median, seconds};

const STORES: usize = 1 << 19;
const ROUNDS: usize = 7;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn median_seconds(mut round: impl FnMut() -> Result<()>) -> f64 {
    median((0..ROUNDS).map(|_| seconds(|| round().expect("a round succeeds"))))
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    ocannl_debug::builder()
        .prefixed_flags_only()
        .default("backend", "cpu")
        .default("debug_backend", "none")
        .default("log_dir", directory.path().display())
        .default("debug_log_from_routines", true)
        .default("routine_launches", format!("1-{ROUNDS}"))
        .default("routine_stores", STORES)
        .init()?;
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let module = context.load_module(include_str!("../examples/kernels/saxpy.ptx").into())?;
    let kernel = module.load_function("saxpy")?;

    // Numbers that need all their digits are the slowest to write.
    let values: Vec<f32> = (0..STORES).map(|_| fastrand::f32()).collect();
    let (x, mut y) = (stream.clone_htod(&values)?, stream.clone_htod(&values)?);
    let (a, n) = (0.3_f32, STORES as i32);
    let mut saxpy = || -> Result<()> {
        let mut launch = stream.launch_builder(&kernel);
        launch.arg(&a).arg(&x).arg(&mut y).arg(&n);
        // SAFETY: the arguments match the kernel's, and it stays within `n` elements.
        unsafe { launch.launch(LaunchConfig::for_num_elems(n as u32)) }?;
        Ok(stream.synchronize()?)
    };
    let logged = median_seconds(&mut saxpy);
    let unselected = median_seconds(&mut saxpy);

    let run = fs::read_dir(directory.path())?
        .flatten()
        .find(|it| it.path().is_dir());
    let log = fs::read(run.ok_or("no run was written")?.path().join("cpu-0-0.log"))?;
    let lines = log.iter().filter(|&&byte| byte == b'\n').count();
    assert!(lines > ROUNDS * STORES, "only {lines} lines were logged");

    let mut file =
        BufWriter::with_capacity(64 << 10, File::create(directory.path().join("plain"))?);
    let plain = median_seconds(|| {
        for (i, x) in values.iter().enumerate() {
            let (block, thread, new) = (i / 1024, i % 1024, a.mul_add(*x, *x));
            writeln!(
                file,
                "    saxpy.cu:5 block {block} thread {thread}: buf#2[{i}] = {new} (was {x}) = \
                 fma(buf#1[{i}]{{={x}}}, arg0{{={a}}}, buf#2[{i}]{{={x}}})"
            )?;
        }
        Ok(file.flush()?)
    });

    for (name, seconds) in [
        ("logged launch", logged),
        ("the same lines by writeln!", plain),
        ("launch that is not selected", unselected),
    ] {
        let (rate, ratio) = (STORES as f64 / seconds / 1e6, seconds / plain);
        println!("{name:28} {rate:9.2} million stores/s  {ratio:6.3} of writeln!'s time");
    }
    Ok(())
}
