//! What is left of a run that died, hung, forked or ran out of room.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use ocannl_debug::config::Settings;
use ocannl_debug::{Channel, Level, log_function};
use ocannl_debug_trace::op::{Arg, Op};
use ocannl_debug_trace::{self as trace, Ending, Listing, Options, Trace};

use super::fixture::{command, contents, json, launch};
use crate::support::{Child, child, init};

fn recording() -> Child {
    child()
        .set("log_level", "debug")
        .set("console_level", "warn")
}

fn run_in(directory: &Path) -> PathBuf {
    Listing::all(&directory.join("log_files"))[0].path().into()
}

fn kill() -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(libc::SIGKILL) };
    unreachable!()
}

/// Logs and calls on four threads, counting in a shared file what has returned, until it is killed.
fn log_until_killed(seed: u64) {
    init();
    let journal = ocannl_debug_trace::Journal::current().unwrap();
    let function = journal.function("cuLaunchKernel", Channel::KERNEL);
    let file = File::create_new("returned").unwrap();
    file.set_len(4 * 8).unwrap();
    let map = memmap2::MmapRaw::map_raw(&file).unwrap();
    // SAFETY: the mapping is aligned, zeroed, large enough, and outlives the threads.
    let returned = unsafe { &*map.as_ptr().cast::<[AtomicU64; 4]>() };
    let ready = &Barrier::new(5);
    std::thread::scope(|scope| {
        for (worker, returned) in (0..).zip(returned) {
            scope.spawn(move || {
                ready.wait();
                // The bound keeps the journal small when the killer is slow to wake.
                for step in (0..20_000u64).step_by(2) {
                    log::info!("{worker} {step} {}", "x".repeat(step as usize % 61));
                    returned.store(step + 1, Ordering::Release);
                    let mut op = launch(1, 1);
                    if let Op::Launch(launch) = &mut op {
                        launch.args =
                            Some([worker, step + 1].map(Arg::Unsigned).into_iter().collect());
                    }
                    journal.end(journal.begin(function, Level::DEBUG, None, 0, &op), None);
                    returned.store(step + 2, Ordering::Release);
                }
            });
        }
        ready.wait();
        std::thread::sleep(Duration::from_micros(
            fastrand::Rng::with_seed(seed).u64(..2000),
        ));
        kill();
    });
}

#[test]
fn no_record_that_had_returned_is_lost_or_torn_by_sigkill() {
    let kill_one = |seed: u64| {
        recording()
            .set("log_max_size", ["1GiB", "128KiB"][seed as usize % 2])
            .run(|| log_until_killed(seed))
    };
    let count = if crate::support::is_full() { 200 } else { 30 };
    let runs: Vec<_> = (0..count).map(kill_one).collect();
    let mut in_all = 0;
    for (seed, ran) in runs.iter().enumerate() {
        assert_eq!(ran.status().signal(), Some(libc::SIGKILL), "{ran:?}");
        let trace = Trace::open(&run_in(&ran.directory)).unwrap();
        // Only the small journal can fill, and only what is older than it says may be missing.
        assert!(seed % 2 == 1 || trace.omission().is_none(), "seed {seed}");
        let dropped = trace.catalog.dropped;
        // For each worker, the next step, how many steps are known to have ended, and when.
        let mut seen = BTreeMap::<u64, (u64, u64, u64)>::new();
        let visited = trace.each(|event| {
            let (worker, step) = match (event.op(), event.content()) {
                (Some(Op::Launch(launch)), _) => match launch.args.as_deref() {
                    Some(&[Arg::Unsigned(worker), Arg::Unsigned(step)]) => (worker, step),
                    other => panic!("{other:?}"),
                },
                (_, text) if event.level() == Level::INFO && event.name() != "ocannl_debug" => {
                    let words: Vec<_> = text.split(' ').collect();
                    let [worker, step] = [0, 1].map(|index| words[index].parse::<u64>().unwrap());
                    assert_eq!(words[2], "x".repeat(step as usize % 61));
                    (worker, step)
                }
                _ => return Ok(()),
            };
            let (next, ended, time) = seen.entry(worker).or_default();
            assert!(
                step == *next || (step > *next && *time < dropped.until),
                "seed {seed}: {step} for {next}"
            );
            (*next, *ended) = (step + 1, step + u64::from(!event.is_in_flight()));
            *time = event.time;
            Ok(())
        });
        visited.unwrap();
        assert_eq!(trace.damage(), [""; 0], "seed {seed}");
        for (worker, word) in (0..).zip(
            fs::read(ran.directory.join("returned"))
                .unwrap()
                .as_chunks()
                .0,
        ) {
            let (returned, ended) = (
                u64::from_ne_bytes(*word),
                seen.get(&worker).map_or(0, |it| it.1),
            );
            // However full the journal, each thread has its newest record.
            assert!(
                (returned..=returned + 1).contains(&ended),
                "seed {seed}: {ended} of {returned}"
            );
            in_all += returned;
        }
        let made: u64 = seen.values().map(|it| it.0).sum();
        assert!(
            trace.record_count() + dropped.records >= made,
            "seed {seed}"
        );
    }
    assert!(in_all > count);
}

#[test]
fn every_way_to_end_leaves_the_last_records() {
    let died = "did not exit: it crashed or was killed";
    let endings: [(fn(), &str); 5] = [
        (|| std::process::exit(3), "exited with status 3"),
        (
            || panic!("out of luck"),
            "panicked: out of luck (tests/it/trace/crashes.rs:",
        ),
        (|| std::process::abort(), died),
        (
            // SAFETY: none; it is meant to fault, in a process of its own.
            || unsafe { std::ptr::without_provenance_mut::<u8>(8).write_volatile(1) },
            died,
        ),
        (|| kill(), died),
    ];
    let runs = endings.map(|(end, _)| {
        recording().run(|| {
            init();
            log_function!(Channel::QUEUE);
            log::debug!(step = 7; "last words");
            end();
        })
    });
    for (ran, (_, ending)) in runs.iter().zip(endings) {
        let shown = command(&ran.directory, &["show"]).success();
        assert!(
            shown.stdout.contains("|--- last words step=7"),
            "{}",
            shown.stdout
        );
        assert!(
            shown.stdout.lines().last().unwrap().contains(ending),
            "{}",
            shown.stdout
        );
        assert_eq!(shown.stderr, "");
        assert_eq!(
            run_in(&ran.directory).join("debug.db").exists(),
            ending != died
        );
        let settings = json(
            &ran.directory,
            &[
                "sql",
                "--json",
                "SELECT * FROM settings WHERE key = 'log_level'",
            ],
        );
        assert!(
            settings[0]["origin"]
                .as_str()
                .unwrap()
                .contains("OCANNL_LOG_LEVEL")
        );
    }
}

#[test]
fn a_call_in_flight_shows_and_a_dead_run_can_be_concluded() {
    let ran = recording().run(|| {
        init();
        let journal = ocannl_debug_trace::Journal::current().unwrap();
        journal.begin(
            journal.function("cuLaunchKernel", Channel::KERNEL),
            Level::DEBUG,
            None,
            0,
            &launch(1, 1),
        );
        kill();
    });
    assert!(
        command(&ran.directory, &["stats"])
            .stdout
            .contains("In flight: cuLaunchKernel kernel#1<<<4, 256>>>")
    );

    let options = Options {
        log_dir: ran.directory.join("log_files"),
        ..Options::from(&Settings::default())
    };
    let run = trace::conclude(
        &options,
        Listing::all(&options.log_dir)[0].pid(),
        Ending::Signalled(9),
    )
    .unwrap();
    let rows = json(
        &run,
        &[
            "sql",
            "--json",
            "--run=debug.db",
            "SELECT signal, duration_ns FROM run, launches",
        ],
    );
    assert_eq!(
        rows,
        [serde_json::json!({ "signal": 9, "duration_ns": null })]
    );
}

#[test]
fn a_forked_child_does_not_touch_its_parents_trace() {
    let ran = recording().set("debug_backend", "flushing").run(|| {
        init();
        log::info!("before");
        // SAFETY: the child only logs and exits, and no other thread holds a lock that this needs.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            (0..50_000).for_each(|n| log::info!("child {n}"));
            std::process::exit(5);
        }
        log::info!("during");
        // SAFETY: the status may be null.
        assert_eq!(unsafe { libc::waitpid(pid, std::ptr::null_mut(), 0) }, pid);
        log::info!("after");
    });
    let run = run_in(&ran.success().directory);
    let (said, trace) = contents(&run);
    assert!(
        said.ends_with(&["before", "during", "after"].map(String::from)),
        "{said:?}"
    );
    assert_eq!(
        (trace.ending().as_str(), trace.notices().len()),
        ("exited with status 0", 0)
    );
    assert!(
        !fs::read_to_string(run.join("debug.log"))
            .unwrap()
            .contains("|- child")
    );
}

#[test]
fn running_out_of_room_gives_one_warning_and_keeps_the_newest_records() {
    let ran = recording()
        .set("debug_backend", "db,flushing,text")
        .run(|| {
            let limit = libc::rlimit {
                rlim_cur: 600_000,
                rlim_max: 600_000,
            };
            // SAFETY: the pointer is to a live value.
            assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
            init();
            (0..50_000).for_each(|n| log::info!("step {n}"));
        });
    let ran = ran.success();
    assert_eq!(ran.stderr.matches("warning").count(), 1, "{}", ran.stderr);
    let tail = command(&ran.directory, &["show", "--tail=1"]);
    assert!(tail.stdout.contains("step 49999"));
    tail.assert_logged(&["were dropped when the disk had no more room"]);
}

#[test]
fn a_directory_that_cannot_be_written_gives_one_warning() {
    let ran = recording().file("log_files", "a file").run(|| {
        init();
        log::info!("carrying on");
    });
    let ran = ran.success();
    assert_eq!(ran.stderr.lines().count(), 1);
    ran.assert_logged(&["warning: no trace is recorded", "log_files"]);
}
