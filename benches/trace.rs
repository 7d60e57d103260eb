//! What recording costs, beside env_logger, tracing-appender and a bare file mapping.
//!
//! `cargo bench --bench trace -- PART` runs only `calls` or `messages`.

#[path = "../crates/trace/benches/reading/steps.rs"]
mod steps;
mod support;

use std::fmt::Write;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;

use cudarc::driver::{CudaContext, result};
use log::Log;
use ocannl_debug::{Channel, Level};
use ocannl_debug_trace::op::Op;

use steps::{calls_of_step, launch};
use support::{medians, seconds};

const ROUNDS: usize = 15;
const EVENTS: u32 = 200_000;
/// The floor: a time stamp and 48 bytes for each event, into a new file's mapping.
fn bare_mapping(directory: &Path, clock: &quanta::Clock) {
    let file = tempfile::tempfile_in(directory).unwrap();
    file.set_len(48 * u64::from(EVENTS)).unwrap();
    // SAFETY: nobody else has the file.
    let mut map = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    map.advise(memmap2::Advice::PopulateWrite).unwrap();
    for (index, record) in map.as_chunks_mut::<48>().0.iter_mut().enumerate() {
        record[..8].copy_from_slice(&clock.raw().to_le_bytes());
        record[8..].fill(index as u8);
        black_box(record);
    }
    // Deleting the file is no part of the floor.
    std::mem::forget(file);
}

fn on_two_threads(work: &(dyn Fn() + Sync)) {
    std::thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(work))
            .map(|it| it.join().unwrap())
    });
}

/// Prints and returns the nanoseconds for each event in each case. The first case is the floor.
fn compare<const N: usize>(cases: [(&str, &dyn Fn()); N]) -> [f64; N] {
    let times = medians(ROUNDS, || {
        cases.map(|(_, case)| seconds(case) * 1e9 / f64::from(EVENTS))
    });
    for ((name, _), time) in cases.iter().zip(times) {
        println!("{name:45} {time:7.1} ns {:6.2} x floor", time / times[0]);
    }
    times
}

/// Has this process record everything, with the console off.
fn start_recording(directory: &Path) {
    let builder = ocannl_debug::builder()
        .default("no_config_file", true)
        .default("backend", "cpu");
    let builder = builder
        .default("log_level", "debug")
        .default("console_level", "off");
    builder
        .default("log_dir", directory.display())
        .default("log_max_size", "4GiB")
        .init()
        .unwrap();
}

fn calls(floor: &(dyn Fn() + Sync)) {
    let journal = ocannl_debug_trace::Journal::current().unwrap();
    let (function, site) = (
        journal.function("cuLaunchKernel", Channel::KERNEL),
        journal.site("main", "main.rs", 1),
    );
    let (mixed, launches) = (calls_of_step(1000), [launch(1000)]);
    let context = CudaContext::new(0).unwrap();
    let event = context.new_event(None).unwrap();
    let (event, stream) = (event.cu_event(), context.default_stream().cu_stream());
    let calls = |ops: &[Op]| {
        for op in ops.iter().cycle().take(EVENTS as usize) {
            journal.end(
                journal.begin(function, Level::DEBUG, Some(site), 1, black_box(op)),
                None,
            );
        }
    };
    compare([
        ("floor: a bare file mapping", floor),
        ("  on each of two threads", &|| on_two_threads(floor)),
        ("a driver call, begun and ended", &|| calls(&mixed)),
        ("  on each of two threads", &|| {
            on_two_threads(&|| calls(&mixed))
        }),
        ("  launches alone", &|| calls(&launches)),
        ("cuEventRecord through cudarc, with its site", &|| {
            // SAFETY: both handles are live.
            (0..EVENTS).for_each(|_| unsafe { result::event::record(event, stream) }.unwrap());
        }),
    ]);
}

fn messages(directory: &Path, floor: &dyn Fn()) {
    let file = |name| File::create(directory.join(name)).unwrap();
    let target = env_logger::Target::Pipe(Box::new(file("env_logger.log")));
    let env_logger = env_logger::Builder::new()
        .parse_filters("info")
        .target(target)
        .build();
    let (writer, _guard) = tracing_appender::non_blocking::NonBlockingBuilder::default()
        .lossy(false)
        .finish(file("tracing.log"));
    tracing::subscriber::set_global_default(
        tracing_subscriber::fmt()
            .with_ansi(false)
            .with_writer(writer)
            .finish(),
    )
    .unwrap();

    let message = |logger: &dyn Log| {
        (0..EVENTS).for_each(
            |n| log::info!(logger: logger, "step {n} of {EVENTS} in {}", black_box("forward")),
        )
    };
    let format = || {
        let mut text = String::new();
        for n in 0..EVENTS {
            text.clear();
            write!(text, "step {n} of {EVENTS} in {}", black_box("forward")).unwrap();
            black_box(&text);
        }
    };
    let [.., ours, _, env_logger, _] = compare([
        ("floor: a bare file mapping", floor),
        ("formatting a message, and no more", &format),
        ("  on each of two threads", &|| on_two_threads(&format)),
        ("a formatted message", &|| message(log::logger())),
        ("  on each of two threads", &|| {
            on_two_threads(&|| message(log::logger()))
        }),
        ("  by env_logger, to a file", &|| message(&env_logger)),
        ("  by tracing-appender", &|| {
            (0..EVENTS)
                .for_each(|n| tracing::info!("step {n} of {EVENTS} in {}", black_box("forward")))
        }),
    ]);
    println!("env_logger takes {:.1} times as long", env_logger / ours);
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    let is_given = |word: &str| std::env::args().any(|arg| arg == word);
    let is_wanted = |part| is_given(part) || !["calls", "messages"].into_iter().any(is_given);

    let clock = quanta::Clock::new();
    let floor = || bare_mapping(path, &clock);
    start_recording(path);
    if is_wanted("calls") {
        calls(&floor);
    }
    if is_wanted("messages") {
        messages(path, &floor);
    }
    // With its directory gone, this process does not make a database of its own run at exit.
    directory.close().unwrap();
}
