//! A journal at its size limit, records at theirs, and files that have been damaged.

use std::collections::HashSet;
use std::fs;

use ocannl_debug::config::Settings;
use ocannl_debug_core::logging::{Event, Sink};
use ocannl_debug_trace::op::{BufferId, KernelId, Subject};
use ocannl_debug_trace::{Format, Style};
use serde_json::json;

use super::fixture::*;

#[test]
fn a_full_journal_drops_its_oldest_records_and_keeps_what_is_live() {
    const LIMIT: u64 = 128 << 10;
    const STEPS: u32 = 20_000;
    let project = Project::new();
    let run = project.start_with(|options| options.max_size = LIMIT);
    run.journal.name(Subject::Kernel(KernelId(1)), "forward");
    run.alloc(1, 4096, 10);
    run.journal.name(Subject::Buffer(BufferId(1)), "weights");
    // Freed by this thread, whose record of that goes long before the allocation's does.
    std::thread::spawn(move || run.alloc(2, 1 << 20, 11))
        .join()
        .unwrap();
    run.free(2);
    for buffer in 3..3 + STEPS {
        run.alloc(buffer, 64, 12);
        run.journal.name(
            Subject::Buffer(BufferId(buffer)),
            "a scratch buffer with a long name",
        );
        run.free(buffer);
    }
    run.launch(1, 1, 10);
    run.finish();

    let size = |name| fs::metadata(run.path().join(name)).unwrap().len();
    assert!(
        size("debug.journal") <= LIMIT && size("debug.catalog") <= 3 * LIMIT,
        "{}",
        size("debug.catalog")
    );
    let (kept, trace) = contents(run.path());
    assert_eq!(
        kept.last().unwrap(),
        "cuLaunchKernel forward<<<4, 256>>>(weights) stream=0"
    );
    let dropped = 2 * STEPS as usize + 4 - kept.len();
    assert!(kept.len() > 1000 && trace.damage().is_empty());
    project
        .command(&["stats"])
        .assert_logged(&[&format!("the oldest {dropped} records"), "log_max_size"]);
    let live = project.json(&[
        "sql",
        "--json",
        "SELECT name, bytes, line FROM allocations WHERE freed_ns IS NULL",
    ]);
    assert_eq!(
        live,
        [json!({ "name": "weights", "bytes": 4096, "line": 10 })]
    );
}

#[test]
fn a_busy_thread_does_not_push_out_a_quiet_threads_newest_record() {
    let project = Project::new();
    let run = project.start_with(|options| options.max_size = 32 << 10);
    // The quiet thread stops at many places in its pieces.
    for round in 0..8 {
        (0..150).for_each(|n| run.say(&format!("quiet {round} {n}")));
        let flood = move || (0..2000).for_each(|n| run.say(&format!("busy {round} {n}")));
        std::thread::spawn(flood).join().unwrap();
        let (kept, _) = contents(run.path());
        assert!(kept.contains(&format!("quiet {round} 149")), "{round}");
        let busy: Vec<_> = kept
            .iter()
            .filter(|it| it.starts_with(&format!("busy {round}")))
            .collect();
        let newest = (2000 - busy.len()..2000).map(|n| format!("busy {round} {n}"));
        assert!((1..2000).contains(&busy.len()) && newest.eq(busy.into_iter().cloned()));
    }
}

#[test]
fn nor_does_it_push_out_that_of_a_thread_that_has_ended() {
    let project = Project::new();
    let run = project.start_with(|options| options.max_size = 64 << 10);
    for round in 0..6 {
        let work =
            move || (0..300 * round + 1).for_each(|n| run.say(&format!("ended {round} {n}")));
        std::thread::spawn(work).join().unwrap();
        (0..5000).for_each(|n| run.say(&format!("busy {n}")));
    }
    let (kept, trace) = contents(run.path());
    assert!((0..6).all(|round| kept.contains(&format!("ended {round} {}", 300 * round))));
    assert_eq!(
        kept.len() as u64 + trace.catalog.dropped.records,
        6 * 5000 + 300 * 15 + 6
    );
}

#[test]
fn a_call_returns_after_its_piece_has_filled() {
    let project = Project::new();
    let run = project.start();
    let call = run.begin_launch(&launch(1, 1));
    (0..20_000).for_each(|_| run.say("printed by the kernel"));
    run.journal.end(call, Some(ILLEGAL_ADDRESS));
    run.finish();
    assert!(
        project.lines(&["show", "--channel=kernel"])[0].ends_with("-> CUDA_ERROR_ILLEGAL_ADDRESS")
    );
}

#[test]
fn a_message_larger_than_a_piece_loses_nothing() {
    let project = Project::new();
    let (run, long) = (project.start(), "é€x".repeat(100_000));
    run.journal.message(&Event {
        key_values: &[("key", long.as_str())],
        ..run.event("", &long)
    });
    assert!(contents(run.path()).0.concat() == format!("{long}key={long}"));
}

#[test]
fn threads_that_come_and_go_share_pieces_and_may_log_as_they_die() {
    struct Farewell(Run);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.0.launch(1, 1, 1);
        }
    }
    thread_local!(static FAREWELL: std::cell::OnceCell<Farewell> = const { std::cell::OnceCell::new() });

    let project = Project::new();
    let run = project.start();
    for _ in 0..200 {
        let work = move || {
            FAREWELL.with(|it| _ = it.set(Farewell(run)));
            run.say("hello");
        };
        std::thread::spawn(work).join().unwrap();
    }
    let records = project.json(&["export", "--format=jsonl"]);
    assert_eq!(records.len(), 400);
    for (thread, pair) in (1..).zip(records.chunks(2)) {
        assert!(
            pair.iter()
                .all(|it| it["thread"] == thread && it["in_flight"].is_null()),
            "{pair:?}"
        );
    }
    assert!(
        fs::metadata(run.path().join("debug.journal"))
            .unwrap()
            .len()
            <= 512 << 10
    );
}

#[test]
fn damage_gives_what_can_be_read_and_a_warning() {
    const MESSAGES: usize = 1500;
    let project = Project::new();
    let run = project
        .start_with(|options| options.max_size = 512 << 10)
        .train();
    (0..MESSAGES).for_each(|n| run.say(&format!("message {n}")));
    run.finish();
    let messages = |all: Vec<String>| {
        all.into_iter()
            .filter(|it| it.starts_with("message"))
            .collect::<HashSet<_>>()
    };
    let (whole, _) = contents(run.path());
    let written = messages(whole.clone());
    let style = Style::from(&Settings::default());

    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..120 {
        let path = run
            .path()
            .join(["debug.journal", "debug.catalog"][round % 2]);
        let sound = fs::read(&path).unwrap();
        let mut bytes = sound.clone();
        let at = random.usize(..bytes.iter().rposition(|&byte| byte != 0).unwrap());
        let kind = round / 2 % 4;
        match kind {
            0 => bytes.truncate(at),
            1 => bytes[at] ^= 1 << random.u8(..8),
            2 => bytes[at..].iter_mut().take(100).for_each(|byte| *byte = 0),
            _ => bytes[at..]
                .iter_mut()
                .take(100)
                .for_each(|byte| *byte = random.u8(..)),
        }
        fs::write(&path, bytes).unwrap();

        let (read, trace) = contents(run.path());
        assert!(
            read == whole || !trace.damage().is_empty(),
            "round {round}: silent damage at {at}"
        );
        let read = messages(read);
        assert!(read.is_subset(&written), "round {round}");
        // A message takes 32 bytes.
        let lost = if round % 2 == 0 && kind == 0 {
            (sound.len() - at) / 32 + 1
        } else {
            5
        };
        assert!(
            read.len() + lost >= MESSAGES,
            "round {round}: {} are left",
            read.len()
        );
        let format = [
            Format::Html,
            Format::Perfetto,
            Format::Markdown,
            Format::Jsonl,
            Format::Text,
        ][round % 5];
        format.write(&trace, &style, &mut std::io::sink()).unwrap();
        if round < 2 {
            project
                .command(&["show"])
                .success()
                .assert_logged(&["warning", "is damaged or truncated"]);
            project
                .command(&["sql", "SELECT count(*) FROM records"])
                .success()
                .assert_logged(&["is damaged"]);
        }
        fs::write(&path, sound).unwrap();
    }
}
