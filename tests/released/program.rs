//! A program that was written against the first release. It must never be edited: see README.md.

use std::error::Error;
use std::sync::Arc;

use clap::Parser;
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};
use ocannl_debug::check::{self, Finding, Severity};
#[allow(unused_imports)]
use ocannl_debug::config::{
    Assignment, Backend, Check, DebugBackend, Diagnostic, ElapsedTimes, FileName, Flags, Fraction,
    Globs, Key, LaunchStop, LaunchStops, LocationFormat, Origin, Program, Ranges, Settings,
    Sources, StopOn, Terms, TimeTagged,
};
#[allow(unused_imports)]
use ocannl_debug::logging::{Detail, LogFilter, SpecError, Verbosity, VlogSpec};
#[allow(unused_imports)]
use ocannl_debug::tensor::{
    self, Comparison, Element, Layout, Mismatch, Number, Scalar, Shape, Source, Summary, Tensor,
    Tolerance,
};
use ocannl_debug::{
    Builder, Channel, Level, Nameable, Profiled, Scoped, log_function, log_info, log_scope,
    log_tensor, vlog, vlog_context,
};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    let part = ocannl_debug::args().nth(1).ok_or("name a part")?;
    match part.to_str() {
        Some("builder") => return builder(),
        Some("clap") => return with_clap(),
        _ => ocannl_debug::init()?,
    }
    match part.to_str() {
        Some("macros") => macros(),
        Some("changes") => changes(),
        Some("settings") => settings(),
        Some("device") => device(),
        Some("findings") => findings(),
        Some("tensors") => tensors(),
        _ => Err("no such part".into()),
    }
}

mod gated {
    ocannl_debug::log_gate!("RELEASED_GATE", 2);

    pub fn speak() {
        ocannl_debug::vlog!(0, "below the gate");
        ocannl_debug::vlog!(1, "above the gate");
    }
}

fn macros() -> Outcome {
    log_function!(Channel::QUEUE + Channel::KERNEL, "{} steps", 2);
    log_info!(Channel::MEMORY, "extents={}x{}", 4, 256);
    let (a, b) = (12, 18);
    let sum = log_scope!(2, "add", [a, b], || a + b);
    vlog_context!("pass {}", "fold");
    vlog!(0, "sum {sum}");
    gated::speak();
    log::debug!(target: "fit", "verbosity {}", ocannl_debug::verbosity("fit"));
    log_tensor!(Channel::KERNEL, &[1, 2, 3, 4], [2, 2]);
    let _region: Profiled = ocannl_debug::profile();
    Ok(())
}

fn builder() -> Outcome {
    let builder: Builder = ocannl_debug::builder().prefixed_flags_only();
    let builder = builder.default("keep_runs", 7).default(Key::cpu_devices, 3);
    builder.start_directory("elsewhere").init()?;
    let settings = ocannl_debug::settings();
    assert_eq!(settings.origin(Key::keep_runs), &Origin::Program);
    let Settings {
        keep_runs,
        cpu_devices,
        routine_depth,
        log_level,
        ..
    } = &*settings;
    println!("{keep_runs} {cpu_devices} {routine_depth} {log_level:?}");
    assert_eq!(*log_level, Level::INFO);
    Ok(())
}

fn with_clap() -> Outcome {
    #[derive(Parser)]
    struct Cli {
        part: String,
        #[arg(long)]
        epochs: u32,
        #[command(flatten)]
        debug: Flags,
    }
    let cli = Cli::parse();
    ocannl_debug::builder().flags(cli.debug).init()?;
    println!("{} {}", cli.epochs, ocannl_debug::settings().keep_runs);
    Ok(())
}

fn changes() -> Outcome {
    ocannl_debug::set("log_channels", "memory")?;
    let scoped: Scoped = ocannl_debug::scoped("log_channels", Channel::KERNEL)?;
    log_info!(Channel::KERNEL, "inside");
    log_info!(Channel::MEMORY, "hidden");
    drop(scoped);
    log_info!(Channel::MEMORY, "after");
    let refused = ocannl_debug::set("log_channels", "gpu");
    assert!(matches!(refused, Err(ocannl_debug::Error::Settings(_))));
    Ok(())
}

/// Prints each setting that was given, and resolves some of its own.
fn settings() -> Outcome {
    let settings = ocannl_debug::settings();
    for &key in Key::ALL.iter().filter(|&&key| settings.is_set(key)) {
        println!("{}={}", key.name(), settings.get(key));
    }
    let sources = Sources {
        args: ["train", "--log-level=debug", "data.bin"]
            .map(Into::into)
            .into(),
        env: vec![
            (Key::log_level.variable().into(), "warn".into()),
            ("OCANNL_STOP_BEFORE".into(), "saxpy:3".into()),
            ("OCANNL_ROUTINE_KERNELS".into(), "a,b*".into()),
            ("OCANNL_ROUTINE_LAUNCHES".into(), "2-4".into()),
            ("OCANNL_CHECKS".into(), "bounds".into()),
        ],
        ..Sources::default()
    };
    let own = sources.resolve()?;
    assert_eq!(sources.program_args(), ["train", "data.bin"]);
    assert_eq!((own.log_level, own.backend), (Level::DEBUG, Backend::Auto));
    assert_eq!(own.history(Key::log_level)[1].value(), "warn");
    assert_eq!(own.checks, [Check::Bounds]);
    assert_eq!(own.routine_kernels.as_deref().unwrap(), ["a", "b*"]);
    assert!(own.routine_launches.as_ref().unwrap().contains(3));
    let mut stops = own.stop_before.as_ref().unwrap().iter();
    assert!(stops.any(|stop| stop.is_due("saxpy", 3)));
    assert!(own.warnings().is_empty() && own.files().next().is_none());
    Ok(())
}

fn named<T: Nameable>(object: T, name: &str) -> T {
    ocannl_debug::name(&object, name);
    object
}

/// Adds `2 * x` to the first `n` elements of `y`. Gives the place of the launch.
fn saxpy(
    stream: &Arc<CudaStream>,
    x: &CudaSlice<f32>,
    y: &mut CudaSlice<f32>,
    n: i32,
) -> Outcome<String> {
    let module = stream
        .context()
        .load_module(include_str!("saxpy.ptx").into())?;
    let (kernel, a) = (module.load_function("saxpy")?, 2.0_f32);
    let mut launch = stream.launch_builder(&kernel);
    launch.arg(&a).arg(x).arg(y).arg(&n);
    let shape = LaunchConfig::for_num_elems(n as u32);
    // SAFETY: the arguments are the kernel's, and an overrun is what one caller is after.
    let (launched, line) = (unsafe { launch.launch(shape) }, line!());
    launched?;
    Ok(format!("{}:{line}", file!()))
}

fn device() -> Outcome {
    let stream = named(CudaContext::new(0)?.new_stream()?, "work");
    let (x, line) = (stream.clone_htod(&[1.0_f32, 2.0, 3.0, 4.0])?, line!());
    println!("{}:{line}", file!());
    let (x, mut y) = (
        named(x, "x"),
        named(stream.clone_htod(&[10.0_f32; 4])?, "y"),
    );
    tensor::declare(&y, [2, 2])?;
    println!(
        "{}",
        ocannl_debug::capture_stdout_logs(|| saxpy(&stream, &x, &mut y, 4))?
    );
    named(stream.record_event(None)?, "done").synchronize()?;
    tensor::print(&y, ..)?;
    ocannl_debug::build_file("notes.txt", "by the program");
    println!("{:?}", stream.clone_dtoh(&y)?);
    Ok(())
}

fn findings() -> Outcome {
    let stream = CudaContext::new(0)?.default_stream();
    let x = named(stream.alloc_zeros::<f32>(8)?, "x");
    let mut y = named(stream.alloc_zeros::<f32>(4)?, "y");
    saxpy(&stream, &x, &mut y, 4)?;
    assert_eq!(check::take(), []);
    let place = saxpy(&stream, &x, &mut y, 6)?;
    assert!(stream.synchronize().is_err());
    let found: Vec<Finding> = check::take();
    let first = &found[0];
    assert_eq!((first.check, first.severity), ("bounds", Severity::Error));
    assert_eq!(
        (first.kernel.as_deref(), first.line),
        (Some("saxpy"), Some(5))
    );
    assert_eq!((first.count, first.call_site.clone()), (2, Some(place)));
    assert!(first.file.is_some() && first.ptx_line.is_some() && !first.notes.is_empty());
    assert_eq!(check::take_all(), []);
    println!("{}", first.message);
    Ok(())
}

fn tensors() -> Outcome {
    let values = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
    let transposed = Tensor::new(&values, Shape::strided([3, 2], [1, 3]))?.named("t");
    println!("{transposed:.1}");
    transposed.save_npy("t.npy")?;
    let loaded = Tensor::load_npy("t.npy")?;
    assert_eq!(loaded.layout(), "f32[3,2]".parse::<Layout>()?);
    assert_eq!(
        (loaded.element(), loaded.shape()),
        (f32::ELEMENT, &[3, 2][..])
    );
    assert!(loaded.compare(&transposed, Tolerance::EXACT)?.matches());
    let plain = Tensor::new(&values, [3, 2])?;
    let comparison: Comparison = loaded.compare(&plain, Tolerance::default())?;
    assert_eq!(comparison.mismatches, 4);
    assert_eq!(comparison.first.map(|first| first.index), Some(vec![0, 1]));
    let summary: Summary = loaded.summary();
    assert_eq!((summary.mean, summary.nans), (Some(3.5), 0));
    assert_eq!(Element::I8.number(0xff), Number::Int(-1));
    let bytes = Tensor::from_bytes(Element::U16, &[1_u8, 1][..], ..)?;
    assert_eq!(bytes.numbers().map(Number::to_f64).sum::<f64>(), 257.0);
    assert!(matches!(
        Tensor::new(&values, [4, 2]),
        Err(tensor::Error::Shape(_))
    ));
    Ok(())
}
