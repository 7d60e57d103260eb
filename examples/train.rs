//! Trains a small classifier on three spirals, in plain cudarc: NVRTC compiles the kernels, and one
//! stream uploads the next batch while another learns from this one.
//!
//! It needs NVRTC (`pip install nvidia-cuda-nvrtc`), and no GPU:
//! `cargo run --example train -- --ocannl_checks=all`.
//!
//! It has settings of its own, such as `--ocannl_app_steps=500`, or `app.hidden=64` in an
//! `ocannl_config`. With `watch_config=true`, an edit to `app.report_every` applies as it runs.

use std::error::Error;
use std::f32::consts::TAU;
use std::num::NonZeroU16;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaEvent, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::{CompileOptions, compile_ptx_with_opts};
use ocannl_debug::{Channel, config, log_function};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SAMPLES: i32 = 100;
const INPUTS: i32 = 2;
const CLASSES: i32 = 3;

/// The keys under `app`.
#[derive(serde::Deserialize)]
#[serde(default)]
struct Tuning {
    steps: usize,
    /// The width of the hidden layer.
    hidden: NonZeroU16,
    report_every: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            steps: 100,
            hidden: const { NonZeroU16::new(24).unwrap() },
            report_every: 25,
        }
    }
}

fn main() -> Result<()> {
    ocannl_debug::init()?;
    let mut tuning: Tuning = config::app()?;
    let (edits, edited) = std::sync::mpsc::channel();
    config::on_change(move |_| _ = edits.send(()));

    let context = CudaContext::new(0)?;
    // SAFETY: each batch's two events order every use of its buffers, and the other buffers stay
    // on one stream.
    unsafe { context.disable_event_tracking() };
    let (upload, compute) = (context.new_stream()?, context.new_stream()?);
    ocannl_debug::name(&upload, "upload");
    ocannl_debug::name(&compute, "compute");

    let mut random = Random(1);
    let mut network = Network::new(&compute, tuning.hidden.get().into(), &mut random)?;
    let mut batches = [Batch::new(&upload)?, Batch::new(&upload)?];
    let mut loss = f32::NAN;
    batches[0].fill(&upload, &mut random)?;
    for step in 1..=tuning.steps {
        let [current, next] = &mut batches;
        compute.wait(&current.filled)?;
        network.learn(current)?;
        current.used.record(&compute)?;
        next.fill(&upload, &mut random)?;
        if edited.try_recv().is_ok() {
            match config::app::<Tuning>() {
                Ok(edited) => tuning.report_every = edited.report_every,
                Err(error) => eprintln!("{error}"),
            }
        }
        if step.is_multiple_of(tuning.report_every) || step == tuning.steps {
            loss = compute.clone_dtoh(&network.loss)?[0];
            println!("step {step}: loss {loss:.2}");
        }
        batches.swap(0, 1);
    }
    context.synchronize()?;
    // Guessing has a loss of ln 3, about 1.1.
    if loss < 0.3 {
        Ok(())
    } else {
        Err("the network did not learn".into())
    }
}

/// Points and their classes, with the events by which the streams take turns on them.
struct Batch {
    points: CudaSlice<f32>,
    labels: CudaSlice<i32>,
    filled: CudaEvent,
    used: CudaEvent,
}

impl Batch {
    fn new(upload: &Arc<CudaStream>) -> Result<Self> {
        Ok(Self {
            points: upload.alloc_zeros((SAMPLES * INPUTS) as usize)?,
            labels: upload.alloc_zeros(SAMPLES as usize)?,
            filled: upload.record_event(None)?,
            used: upload.record_event(None)?,
        })
    }

    fn fill(&mut self, upload: &Arc<CudaStream>, random: &mut Random) -> Result<()> {
        log_function!(Channel::MEMORY);
        let labels: Vec<i32> = (0..SAMPLES).map(|sample| sample % CLASSES).collect();
        let point = |&label: &i32| {
            let radius = 0.1 + random.next();
            let angle = TAU * label as f32 / CLASSES as f32 + 3.0 * radius;
            [radius * angle.cos(), radius * angle.sin()]
        };
        let points: Vec<f32> = labels.iter().flat_map(point).collect();
        upload.wait(&self.used)?;
        upload.memcpy_htod(&points, &mut self.points)?;
        upload.memcpy_htod(&labels, &mut self.labels)?;
        Ok(self.filled.record(upload)?)
    }
}

struct Layer {
    inputs: i32,
    outputs: i32,
    weights: CudaSlice<f32>,
    bias: CudaSlice<f32>,
    /// The running mean of each parameter's squared gradient.
    squares: CudaSlice<f32>,
}

impl Layer {
    fn new(
        stream: &Arc<CudaStream>,
        inputs: i32,
        outputs: i32,
        random: &mut Random,
    ) -> Result<Self> {
        let weights: Vec<f32> = (0..inputs * outputs).map(|_| random.next() - 0.5).collect();
        Ok(Self {
            inputs,
            outputs,
            weights: stream.clone_htod(&weights)?,
            bias: stream.alloc_zeros(outputs as usize)?,
            squares: stream.alloc_zeros(((inputs + 1) * outputs) as usize)?,
        })
    }
}

struct Network {
    kernels: Kernels,
    layers: [Layer; 2],
    loss: CudaSlice<f32>,
}

impl Network {
    fn new(stream: &Arc<CudaStream>, hidden: i32, random: &mut Random) -> Result<Self> {
        Ok(Self {
            kernels: Kernels::compile(stream)?,
            layers: [
                Layer::new(stream, INPUTS, hidden, random)?,
                Layer::new(stream, hidden, CLASSES, random)?,
            ],
            loss: stream.alloc_zeros(1)?,
        })
    }

    fn learn(&mut self, batch: &Batch) -> Result<()> {
        log_function!(Channel::KERNEL);
        let (kernels, [first, second]) = (&self.kernels, &mut self.layers);
        let hidden = kernels.linear(first, &batch.points, true)?;
        let mut scores = kernels.linear(second, &hidden, false)?;
        kernels.cross_entropy(&mut self.loss, &mut scores, &batch.labels)?;
        let hidden_grad = kernels.backward(second, &hidden, &scores)?;
        kernels.update(second, &hidden, &scores)?;
        kernels.update(first, &batch.points, &hidden_grad)
    }
}

/// The kernels of `kernels/train.cu`, and the stream that they run on.
struct Kernels {
    stream: Arc<CudaStream>,
    linear: CudaFunction,
    cross_entropy: CudaFunction,
    backward: CudaFunction,
    update: CudaFunction,
}

impl Kernels {
    fn compile(stream: &Arc<CudaStream>) -> Result<Self> {
        let options = CompileOptions {
            name: Some("examples/kernels/train.cu".into()),
            ..CompileOptions::default()
        };
        let ptx = compile_ptx_with_opts(include_str!("kernels/train.cu"), options)?;
        let module = stream.context().load_module(ptx)?;
        Ok(Self {
            stream: stream.clone(),
            linear: module.load_function("linear")?,
            cross_entropy: module.load_function("cross_entropy")?,
            backward: module.load_function("backward")?,
            update: module.load_function("update")?,
        })
    }

    fn linear(&self, layer: &Layer, input: &CudaSlice<f32>, relu: bool) -> Result<CudaSlice<f32>> {
        let mut output = self
            .stream
            .alloc_zeros((SAMPLES * layer.outputs) as usize)?;
        let relu = i32::from(relu);
        let mut launch = self.stream.launch_builder(&self.linear);
        launch
            .arg(&mut output)
            .arg(input)
            .arg(&layer.weights)
            .arg(&layer.bias);
        launch
            .arg(&SAMPLES)
            .arg(&layer.inputs)
            .arg(&layer.outputs)
            .arg(&relu);
        // SAFETY: the arguments are the kernel's, and the sizes are those of the buffers.
        unsafe { launch.launch(threads(SAMPLES * layer.outputs)) }?;
        Ok(output)
    }

    fn cross_entropy(
        &self,
        loss: &mut CudaSlice<f32>,
        scores: &mut CudaSlice<f32>,
        labels: &CudaSlice<i32>,
    ) -> Result<()> {
        self.stream.memset_zeros(loss)?;
        let mut launch = self.stream.launch_builder(&self.cross_entropy);
        launch
            .arg(loss)
            .arg(scores)
            .arg(labels)
            .arg(&SAMPLES)
            .arg(&CLASSES);
        // SAFETY: as in `linear`.
        unsafe { launch.launch(threads(SAMPLES)) }?;
        Ok(())
    }

    fn backward(
        &self,
        layer: &Layer,
        input: &CudaSlice<f32>,
        output_grad: &CudaSlice<f32>,
    ) -> Result<CudaSlice<f32>> {
        let mut input_grad = self.stream.alloc_zeros(input.len())?;
        let mut launch = self.stream.launch_builder(&self.backward);
        launch
            .arg(&mut input_grad)
            .arg(input)
            .arg(output_grad)
            .arg(&layer.weights);
        launch.arg(&SAMPLES).arg(&layer.inputs).arg(&layer.outputs);
        // SAFETY: as in `linear`.
        unsafe { launch.launch(threads(SAMPLES * layer.inputs)) }?;
        Ok(input_grad)
    }

    fn update(
        &self,
        layer: &mut Layer,
        input: &CudaSlice<f32>,
        output_grad: &CudaSlice<f32>,
    ) -> Result<()> {
        let mut launch = self.stream.launch_builder(&self.update);
        launch
            .arg(&mut layer.weights)
            .arg(&mut layer.bias)
            .arg(&mut layer.squares);
        launch.arg(input).arg(output_grad);
        launch.arg(&SAMPLES).arg(&layer.inputs).arg(&layer.outputs);
        // SAFETY: as in `linear`.
        unsafe { launch.launch(threads((layer.inputs + 1) * layer.outputs)) }?;
        Ok(())
    }
}

/// At least `count` threads, in blocks of 64.
fn threads(count: i32) -> LaunchConfig {
    LaunchConfig {
        grid_dim: ((count as u32).div_ceil(64), 1, 1),
        block_dim: (64, 1, 1),
        shared_mem_bytes: 0,
    }
}

/// Numbers from 0 to 1, the same on every run.
struct Random(u32);

impl Random {
    fn next(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.0 >> 8) as f32 / (1 << 24) as f32
    }
}
