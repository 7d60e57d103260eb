//! What recording costs, beside env_logger, tracing-appender and a bare file mapping; and how
//! reading scales from one million records to ten.
//!
//! `cargo bench --bench trace -- PART…` runs only some of `calls`, `messages`, `search` and `db`.
//! With `quick` among them, it does not go on to ten million.

mod support;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::LazyCell;
use std::fmt::Write;
use std::fs::File;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize};

use cudarc::driver::{CudaContext, result};
use log::Log;
use ocannl_debug::{Channel, Level};
use ocannl_debug_core::logging::{CallSite, Event, Sink};
use ocannl_debug_trace::op::*;
use ocannl_debug_trace::query::search::{Context, Query};
use ocannl_debug_trace::{self as trace, Ending, Journal, Options, RunInfo, Trace};

use support::{medians, seconds};

const ROUNDS: usize = 15;
const EVENTS: u32 = 200_000;
const STREAM: StreamId = StreamId {
    device: 0,
    index: 0,
};

/// Counts the heap, while it is asked to.
struct Counting;

static IS_COUNTING: AtomicBool = AtomicBool::new(false);
static HEAP: AtomicIsize = AtomicIsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);

fn count(bytes: isize) {
    if IS_COUNTING.load(Relaxed) {
        PEAK.fetch_max(HEAP.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises hold for this call too.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn place(buffer: u32) -> Place {
    Place::Buffer {
        buffer: BufferId(buffer),
        offset: 0,
    }
}

fn launch(buffer: u32) -> Op {
    let args = [
        Arg::F32(2.0),
        Arg::Pointer(place(1)),
        Arg::Pointer(place(buffer)),
        Arg::Signed(1024),
    ];
    let args = Some(args.into_iter().collect());
    Op::Launch(Launch {
        kernel: KernelId(1),
        grid: [4, 1, 1],
        block: [256, 1, 1],
        shared: 0,
        stream: STREAM,
        args,
    })
}

/// The calls of a step in a loop: an allocation, a copy, three launches, two on events, and a free.
fn calls_of_step(step: u32) -> [Op; 8] {
    let (buffer, bytes, to, event, stream) =
        (BufferId(step), 4096, place(step), EventId(step), STREAM);
    let direction = Direction::HostToDevice;
    [
        Op::Alloc(Allocation {
            buffer,
            bytes,
            kind: MemoryKind::Device,
            context: ContextId(1),
            stream: Some(stream),
        }),
        Op::Copy(Transfer {
            from: Place::Host,
            to,
            direction,
            bytes,
            pitched: None,
            stream,
            asynchronous: true,
        }),
        Op::WaitEvent { event, stream },
        launch(step),
        launch(step),
        launch(step),
        Op::RecordEvent { event, stream },
        Op::Free {
            place: to,
            bytes,
            stream: Some(stream),
        },
    ]
}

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

/// Records steps of ten: a scope with eight calls and a message.
fn record(directory: &Path, records: u32) -> Trace {
    let settings = ocannl_debug::config::Settings::default();
    let options = Options {
        log_dir: directory.into(),
        formats: Vec::new(),
        ..Options::from(&settings)
    };
    let journal = Journal::start(
        options,
        RunInfo {
            program: records.to_string(),
            ..RunInfo::current()
        },
    )
    .unwrap();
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
    Trace::open(journal.directory().path()).unwrap()
}

fn write_db(trace: &Trace) {
    let file = tempfile::NamedTempFile::new_in(trace.journal().parent().unwrap()).unwrap();
    trace::db::write(trace, file.path()).unwrap();
}

/// Both passes of a search, which spell out every call and pick every line to show.
fn search(trace: &Trace) {
    let query = Query {
        terms: &["step 77777 ".into()],
        ignore_case: false,
        in_sites: false,
    };
    let found = query.run(trace).unwrap();
    let mut is_shown = found.selector(Context {
        ancestors: true,
        subtree: false,
    });
    let mut lines = 0;
    let shown = trace.each(|event| {
        lines += u32::from(is_shown(event));
        Ok(())
    });
    assert_eq!((shown.ok(), lines), (Some(()), 3));
}

/// Prints and returns the seconds that `work` takes.
fn read(name: &str, trace: &Trace, work: fn(&Trace)) -> f64 {
    HEAP.store(0, Relaxed);
    PEAK.store(0, Relaxed);
    // SAFETY: it takes no pointer.
    let sqlites_peak = || unsafe { rusqlite::ffi::sqlite3_memory_highwater(1) };
    sqlites_peak();
    IS_COUNTING.store(true, Relaxed);
    let [time] = medians(3, || [seconds(|| work(trace))]);
    IS_COUNTING.store(false, Relaxed);
    let heap = Size((PEAK.load(Relaxed) as i64 + sqlites_peak()) as u64);
    let records = trace.record_count();
    println!("{name:8} of {records:8} records {time:6.2} s, in {heap} of heap");
    time
}

fn main() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path();
    let is_given = |word: &str| std::env::args().any(|arg| arg == word);
    let wants_all = !["calls", "messages", "search", "db"]
        .into_iter()
        .any(is_given);
    let is_wanted = |part| wants_all || is_given(part);

    let clock = quanta::Clock::new();
    let floor = || bare_mapping(path, &clock);
    start_recording(path);
    if is_wanted("calls") {
        calls(&floor);
    }
    if is_wanted("messages") {
        messages(path, &floor);
    }
    let small = LazyCell::new(|| record(path, 1_000_000));
    let large = LazyCell::new(|| record(path, 10_000_000));
    for (name, work) in [("search", search as fn(&Trace)), ("db", write_db)] {
        if is_wanted(name) {
            let time = read(name, &small, work);
            if !is_given("quick") {
                println!("  {:.1} times as long", read(name, &large, work) / time);
            }
        }
    }
    // With its directory gone, this process does not make a database of its own run at exit.
    directory.close().unwrap();
}
