//! What a statement costs when it is off, beside an atomic load, log, env_logger and tracing.
//!
//! Run it with `cargo bench --bench logging --no-default-features`.

mod support;

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use log::Log;
use ocannl_debug::{Channel, log_function, log_info, log_scope, vlog, vlog_context};
use ocannl_debug_core::logging::{self, Options};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const ROUNDS: usize = 31;
const ITERATIONS: u64 = 100_000;

static FLAG: AtomicBool = AtomicBool::new(false);

/// A row of the table: its name, and a function that runs one round and gives ns per statement.
type Case<'a> = (&'static str, Box<dyn Fn() -> f64 + 'a>);

/// Eight statements to an iteration, so that the loop and its alignment count for little.
macro_rules! case {
    ($name:expr, |$i:ident| $statement:stmt) => {
        ($name, Box::new(|| {
            let start = Instant::now();
            for $i in 0..black_box(ITERATIONS) {
                case!(@repeat $statement; 1 2 3 4 5 6 7 8);
            }
            start.elapsed().as_secs_f64() * 1e9 / (8 * ITERATIONS) as f64
        }) as Box<dyn Fn() -> f64>)
    };
    (@repeat $statement:stmt; $($copy:literal)*) => { $({ let _ = $copy; $statement })* };
}

fn main() {
    black_box(&FLAG);
    println!("nothing is on");
    logging::install(Options::default());
    let mut cases = our_macros();
    cases.push(case!("vlog_context!", |i| {
        vlog_context!("step {i}");
    }));
    cases.push(case!("log::debug!", |i| log::debug!("step {i}")));
    cases.push(case!("a mark for callgrind", |_i| drop(
        ocannl_debug::profile()
    )));
    compare(&cases);

    let targets: Targets = "info,other0=trace".parse().expect("a valid filter");
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(targets))
        .expect("no subscriber yet");

    for count in [1, 10] {
        println!("\nothers are on: {count} module directives and as many files");
        let list = |entry: fn(usize) -> String| (0..count).map(entry).collect::<Vec<_>>().join(",");
        let directives = list(|n| format!("other{n}=trace"));
        logging::install(Options {
            filter: directives.parse().expect("a valid filter"),
            vlog: list(|n| format!("other{n}.rs=3"))
                .parse()
                .expect("a valid spec"),
            channels: Some(Channel::EVENT),
            ..Options::default()
        });
        let env_logger = env_logger::Builder::new()
            .parse_filters(&format!("info,{directives}"))
            .build();
        // A process has one global logger, so all are reached the same other way.
        let [ours, theirs, empty]: [&dyn Log; 3] = black_box([log::logger(), &env_logger, &Empty]);

        let mut cases = our_macros();
        cases.push(case!("tracing::debug!", |i| tracing::debug!("step {i}")));
        cases.push(case!(
            "log::debug!, our logger",
            |i| log::debug!(logger: ours, "step {i}")
        ));
        cases.push(case!(
            "log::debug!, env_logger",
            |i| log::debug!(logger: theirs, "step {i}")
        ));
        cases.push(case!(
            "log::debug!, an empty logger",
            |i| log::debug!(logger: empty, "step {i}")
        ));
        compare(&cases);
    }
}

/// Shows what `log` itself spends on building a record, before any logger sees it.
struct Empty;

impl Log for Empty {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        false
    }

    fn log(&self, _: &log::Record<'_>) {}

    fn flush(&self) {}
}

/// The floor, then each macro.
fn our_macros<'a>() -> Vec<Case<'a>> {
    vec![
        case!("an atomic load and a branch", |i| if FLAG.load(Relaxed) {
            never(i)
        }),
        case!("vlog!", |i| vlog!(1, "step {i}")),
        case!("log_info!", |i| log_info!(
            Channel::MEMORY + Channel::DEVICE,
            "step {i}"
        )),
        case!("log_function!", |i| {
            log_function!(Channel::MEMORY, "step {i}");
        }),
        case!("log_scope!", |i| log_scope!(3, "step", [i], || ())),
    ]
}

#[cold]
#[inline(never)]
fn never(i: u64) {
    println!("step {i}");
}

/// Prints each case's median, and its ratio to the first. Rounds alternate, so load hits all alike.
fn compare(cases: &[Case<'_>]) {
    let mut samples = vec![Vec::new(); cases.len()];
    for _ in 0..ROUNDS {
        for ((_, round), samples) in cases.iter().zip(&mut samples) {
            samples.push(round());
        }
    }
    let medians: Vec<f64> = samples.into_iter().map(support::median).collect();
    for ((name, _), nanoseconds) in cases.iter().zip(&medians) {
        println!(
            "  {name:30}{nanoseconds:7.2} ns{:8.1}x",
            nanoseconds / medians[0]
        );
    }
}
