//! How reading scales with the records, in one run and in a job of 256.
//!
//! `cargo bench -p ocannl-debug-trace --features cli,db --bench reading -- PART` runs only `run` or `job`.

mod heap;
mod steps;

use std::fs;
use std::hint::black_box;
use std::io;
use std::path::Path;

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::{CallSite, Channel, Event, Level, Sink};
use ocannl_debug_trace::op::{KernelId, Size, Subject};
use ocannl_debug_trace::query::ranks::JobStats;
use ocannl_debug_trace::query::search::{Context, Query};
use ocannl_debug_trace::{Ending, Format, Job, Journal, Options, Placement, RunInfo};

use steps::calls_of_step;

type Case = (&'static str, fn(&Job));

/// Records steps of ten: a scope with eight calls and a message.
fn record(directory: &Path, rank: u32, records: u32) {
    let settings = Settings::default();
    let options = Options {
        log_dir: directory.into(),
        formats: Vec::new(),
        rank: Some(rank),
        placement: Placement {
            rank: Some(rank),
            ..Placement::default()
        },
        ..Options::from(&settings)
    };
    let journal = Journal::start(options, RunInfo::current()).unwrap();
    journal.name(Subject::Kernel(KernelId(1)), "saxpy");
    let (function, site) = (
        journal.function("cuFunction", Channel::KERNEL),
        journal.site("main", "main.rs", 1),
    );
    let call_site = CallSite {
        function: "step",
        target: "app",
        file: "main.rs",
        line: 2,
        id: None,
    };
    let statement = |depth| Event {
        site: call_site,
        level: Level::DEBUG,
        channels: Channel::NONE,
        depth,
        text: "",
        key_values: &None::<(&str, &str)>,
    };
    for step in 2..2 + records / 10 {
        journal.enter(&statement(0));
        for op in &calls_of_step(step) {
            journal.end(
                journal.begin(function, Level::DEBUG, Some(site), 1, op),
                None,
            );
        }
        journal.message(&Event {
            text: &format!("step {step} has a loss of 0.25"),
            ..statement(1)
        });
        journal.exit(&statement(0), false);
    }
    journal.finish(Ending::Exited(Some(0)));
}

fn cpu_seconds(work: impl FnOnce()) -> f64 {
    let now = || {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: it gets a valid `timespec`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let start = now();
    work();
    now() - start
}

/// The floor: each journal is read and checksummed, and nothing is decoded.
fn floor(job: &Job) {
    let mut piece = vec![0; 256 << 10];
    for run in &job.runs {
        let mut file = fs::File::open(run.journal()).unwrap();
        while let length @ 1.. = io::Read::read(&mut file, &mut piece).unwrap() {
            black_box(xxhash_rust::xxh3::xxh3_64(&piece[..length]));
        }
    }
}

fn decode(job: &Job) {
    let mut records = 0;
    for run in &job.runs {
        let counted = run.each(|event| {
            records += u64::from(event.kind().is_some());
            Ok(())
        });
        counted.unwrap();
    }
    assert_eq!(
        records,
        job.runs.iter().map(|run| run.record_count()).sum::<u64>()
    );
}

/// Both passes of a search, which spell out every call and pick every line to show.
fn search(job: &Job, term: &str) {
    let query = Query {
        terms: &[term.into()],
        ignore_case: false,
        in_sites: false,
    };
    let found = Vec::from_iter(job.runs.iter().map(|run| query.run(run).unwrap()));
    let context = Context {
        ancestors: true,
        subtree: false,
    };
    let mut is_shown = Vec::from_iter(found.iter().map(|it| it.selector(context)));
    let mut lines = 0;
    let shown = job.each(|run, event| {
        lines += u64::from(is_shown[run](event));
        Ok(())
    });
    // Each result is a message, between the two lines of its scope.
    let results: u64 = found.iter().map(|it| it.count).sum();
    assert!(shown.is_ok() && results > 0 && lines == 3 * results);
}

fn export(job: &Job, format: Format) {
    let style = (&Settings::default()).into();
    format.write_job(job, &style, &mut io::sink()).unwrap();
}

#[cfg(feature = "db")]
fn write_db(job: &Job) {
    let file = tempfile::NamedTempFile::new_in(job.runs[0].directory()).unwrap();
    ocannl_debug_trace::db::write(&job.runs[0], file.path()).unwrap();
}

/// Measures each case on `runs` runs of `records` records, and then of ten times as many.
fn scale(runs: u32, records: u32, cases: &[Case]) {
    for records in [records, 10 * records] {
        let directory = tempfile::tempdir().unwrap();
        (0..runs).for_each(|rank| record(directory.path(), rank, records));
        println!("{runs} x {records} records");
        for (name, work) in cases {
            let (mut time, mut least) = (0.0, f64::MAX);
            let heap = heap::peak(|| {
                let mut job = Job::of_all(directory.path()).unwrap();
                // They were recorded in turn. As if they had run together, their records interleave.
                job.runs.iter_mut().for_each(|run| run.offset = 0);
                (0..3).for_each(|_| least = least.min(cpu_seconds(|| floor(&job))));
                time = cpu_seconds(|| work(&job));
            });
            let (ratio, heap) = (time / least, Size(heap));
            println!(
                "  {name:28} {time:6.2} s {ratio:5.0} x floor of {least:.3} s, in {heap} of heap"
            );
        }
    }
}

fn main() {
    let is_given = |word: &str| std::env::args().any(|arg| arg == word);
    let rare: Case = ("search, one result in a run", |job| {
        search(job, "step 777 ")
    });
    if is_given("run") || !is_given("job") {
        let cases = [
            rare,
            #[cfg(feature = "db")]
            ("db", write_db),
        ];
        scale(1, 1_000_000, &cases);
    }
    if is_given("job") || !is_given("run") {
        let cases: [Case; _] = [
            ("decoding, and no more", decode),
            ("stats", |job| {
                drop(black_box(JobStats::of(job, 0..=u64::MAX, false).unwrap()))
            }),
            ("show", |job| export(job, Format::Text)),
            rare,
            ("search, one in each step", |job| search(job, "loss")),
            ("perfetto", |job| export(job, Format::Perfetto)),
            ("html", |job| export(job, Format::Html)),
            ("jsonl", |job| export(job, Format::Jsonl)),
            ("otlp", |job| export(job, Format::Otlp)),
        ];
        scale(256, 10_000, &cases);
    }
}
