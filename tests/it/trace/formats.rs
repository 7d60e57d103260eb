//! The files that `debug_backend` and `export` write.

use std::fs;

use ocannl_debug::Channel;
use ocannl_debug::config::DebugBackend;
use ocannl_debug_core::logging::{CallSite, Event, Sink};
use ocannl_debug_trace::op::{KernelId, Subject};
use serde_json::{Value as Json, json};

use super::fixture::*;

/// Markup, quotes, a line break and a terminal's escape.
pub const HOSTILE: &str = "</script><img src=x onerror=\"document.title='taken'\">'); DROP TABLE run;--\n# [a](b) *c* \u{1b}[2J&amp;";

/// A run with that as a message, a key's value, a scope, a kernel's name and a path.
pub fn hostile_run(project: &Project) {
    let run = project.start_with_every_format();
    run.journal.name(Subject::Kernel(KernelId(1)), HOSTILE);
    run.scope(HOSTILE, |run| {
        let event = run.event("", HOSTILE);
        run.journal.message(&Event {
            site: CallSite {
                file: HOSTILE,
                ..event.site
            },
            key_values: &[("key", HOSTILE)],
            ..event
        });
        run.launch(1, 1, 10);
    });
    run.finish();
}

#[test]
fn a_programs_text_stays_text_in_every_format() {
    let project = Project::new();
    hostile_run(&project);

    let records = project.json(&["export", "--format=jsonl"]);
    let stored = &project.json(&[
        "sql",
        "--json",
        "SELECT m.text, m.file, fields ->> 'key' value, kernel FROM messages m, launches",
    ])[0];
    let exact = [
        &records[0]["name"],
        &records[1]["text"],
        &records[1]["file"],
        &records[1]["fields"]["key"],
        &records[2]["kernel"],
    ];
    assert!(
        exact
            .into_iter()
            .chain(stored.as_object().unwrap().values())
            .all(|it| it == HOSTILE),
        "{records:?} {stored}"
    );
    let perfetto: Json =
        serde_json::from_str(&project.read("log_files/app/debug.perfetto.json")).unwrap();
    assert_eq!(
        perfetto["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["name"] == HOSTILE)
            .count(),
        3
    );

    let files = ["log", "txt", "md", "html"]
        .map(|extension| project.read(&format!("log_files/app/debug.{extension}")));
    let commands = [
        &["show"][..],
        &["search", "DROP"],
        &["stats"],
        &["sql", "SELECT * FROM events"],
    ];
    for text in commands
        .map(|args| project.command(args).success().stdout)
        .iter()
        .chain(&files)
    {
        assert!(
            text.contains("DROP TABLE") && !text.contains('\u{1b}') && !text.contains("\n# [a]"),
            "{text}"
        );
    }
    let [log, _, markdown, html] = files;
    assert_eq!(log.lines().filter(|line| !line.starts_with('#')).count(), 4);
    assert!(
        ["<img", "[a](b)", " *c*"]
            .iter()
            .all(|markup| !markdown.contains(markup)),
        "{markdown}"
    );
    assert!(!html.contains("<img"));
}

#[test]
fn the_flushing_log_has_a_call_before_it_returns() {
    let project = Project::new();
    let run = project.start_with(|options| options.formats = vec![DebugBackend::Flushing.into()]);
    let log = || project.read("log_files/app/debug.log");
    let call = run.begin_launch(&launch(1, 1));
    assert!(
        log().ends_with("(buf#1) stream=0    in flight  src/gpu.rs:30\n"),
        "{}",
        log()
    );
    run.say("meanwhile");
    run.journal.end(call, None);
    let done = log();
    let lines: Vec<_> = done.lines().skip(1).collect();
    assert!(
        matches!(lines[..], [call, said] if call.ends_with(" ms  src/gpu.rs:30") && said.contains("meanwhile")),
        "{done}"
    );

    run.journal
        .end(run.begin_launch(&launch(1, 1)), Some(ILLEGAL_ADDRESS));
    run.finish();
    assert!(
        log().ends_with("stream=0 -> CUDA_ERROR_ILLEGAL_ADDRESS\n# exited with status 0\n"),
        "{}",
        log()
    );
}

#[test]
fn what_is_written_at_exit_can_be_exported_later() {
    let project = Project::new();
    project.start_with_every_format().train().finish();
    for (format, extension) in [
        ("text", "txt"),
        ("markdown", "md"),
        ("perfetto", "perfetto.json"),
        ("html", "html"),
    ] {
        project
            .command(&["export", "--format", format, "-o", "out"])
            .success();
        assert!(
            project.read("out") == project.read(&format!("log_files/app/debug.{extension}")),
            "{format}"
        );
    }
}

#[test]
fn jsonl_has_an_object_for_each_call_scope_or_message() {
    let mut records = trained().json(&["export", "--format=jsonl"]);
    assert_eq!(
        records.len(),
        TRAINING
            .iter()
            .filter(|line| !line.starts_with("[-]"))
            .count()
    );
    assert!(records.is_sorted_by_key(|it| it["time_ns"].as_u64().unwrap()));
    let end = |it: &Json| it["time_ns"].as_u64().unwrap() + it["duration_ns"].as_u64().unwrap();
    assert!(end(&records[6]) <= end(&records[3]) && end(&records[3]) <= end(&records[2]));
    assert_eq!(
        records[0]["stack"][1],
        json!({ "function": "app::main", "file": "src/main.rs", "line": 3 })
    );

    records[6]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !key.ends_with("_ns"));
    let launch = json!({
        "id": 7, "parent": 4, "kind": "call", "name": "cuLaunchKernel", "text": "forward<<<4, 256>>>(buf#2) stream=0",
        "channels": ["kernel", "queue"], "level": 2, "thread": 1, "depth": 2, "device": 0, "stream": 0, "kernel": "forward",
        "function": "app::gpu", "file": "src/gpu.rs", "line": 30, "rank": null, "host": null, "pid": std::process::id(),
    });
    assert_eq!(records[6], launch);
}

#[test]
fn markdown_nests_each_thread_by_itself() {
    let project = Project::new();
    let run = project.start();
    run.scope("outer", |inner| {
        let other = std::thread::Builder::new().name("other".into());
        other
            .spawn(move || run.say("elsewhere"))
            .unwrap()
            .join()
            .unwrap();
        inner.say("snake_case _x_");
    });
    run.finish();
    let flags = [
        "export",
        "--format=markdown",
        "--time-tagged=not_tagged",
        "--elapsed-times=not_reported",
        "--location-format=no_location",
    ];
    let markdown = project.command(&flags).stdout;
    let expected = "\n\n- `Debug` outer\n  - `Debug` snake_case \\_x\\_\n\n## Thread 2: other\n\n- `Debug` elsewhere\n";
    assert!(markdown.ends_with(expected), "{markdown}");
}

#[test]
fn markdown_makes_no_link_and_closes_no_heading_with_a_programs_text() {
    let project = Project::new();
    let run = project.start();
    let worker = std::thread::Builder::new().name("worker #".into());
    let say = move || run.say("see http://a.example/~b or www.example.org, buf#1");
    worker.spawn(say).unwrap().join().unwrap();
    let prefix = "--hyperlink-prefix=https://example.org/?at=main&path=";
    let markdown = project
        .command(&["export", "--format=markdown", prefix])
        .stdout;
    for expected in [
        "## Thread 1: worker \\#\n",
        r"see http\://a.example/\~b or www\.example.org, buf#1",
        "(https://example.org/?at=main&amp;path=src/main.rs#L7)",
    ] {
        assert!(markdown.contains(expected), "{markdown}");
    }
}

#[test]
fn no_json_object_has_a_key_twice() {
    let project = Project::new();
    let run = project.start();
    run.journal.message(&Event {
        key_values: &[("a", "1"), ("a", "2"), ("a:1", "3"), ("a", "4")],
        ..run.event("", "")
    });
    let fields = json!({ "a": "1", "a:1": "2", "a:1:1": "3", "a:2": "4" });
    assert_eq!(
        project.json(&["export", "--format=jsonl"])[0]["fields"],
        fields
    );
    let query = "SELECT fields ->> '$.\"a:2\"' x, 5 x FROM messages";
    assert_eq!(
        project.json(&["sql", "--json", query]),
        [json!({ "x": "4", "x:1": 5 })]
    );
}

#[test]
fn the_database_has_the_end_of_a_scope_of_any_length() {
    let project = Project::new();
    let run = project.start();
    for length in 0..150 {
        run.journal.enter(&run.event("scope", ""));
        let inner = Event {
            depth: 1,
            ..run.event("", "inside")
        };
        (0..length).for_each(|_| run.journal.message(&inner));
        run.journal
            .exit(&run.event("scope", &length.to_string()), length % 2 == 1);
    }
    let query = "SELECT count(*) n FROM scopes s LEFT JOIN (SELECT parent, count(*) n FROM messages GROUP BY 1) m \
        ON m.parent = s.id WHERE duration_ns > 0 AND failed = result % 2 AND 0 + result = coalesce(m.n, 0)";
    assert_eq!(
        project.json(&["sql", "--json", query]),
        [json!({ "n": 150 })]
    );
}

#[test]
fn perfetto_has_tracks_arrows_and_a_memory_counter() {
    let trace = &trained().json(&["export", "--format=perfetto"])[0];
    let of_phase = |phase: &'static str| {
        trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(move |it| it["ph"] == phase)
    };
    let track = |it: &Json| (it["pid"].clone(), it["tid"].clone());
    let slice_at = |point: &Json| {
        of_phase("X")
            .find(|it| track(it) == track(point) && it["ts"] == point["ts"])
            .unwrap()
    };
    let title = |slice: &Json| {
        of_phase("M")
            .find(|it| it["name"] == "thread_name" && track(it) == track(slice))
            .unwrap()["args"]["name"]
            .as_str()
            .unwrap()
    };

    let arrows = of_phase("s").map(|start| {
        let (call, kernel) = (
            slice_at(start),
            slice_at(of_phase("f").find(|it| it["id"] == start["id"]).unwrap()),
        );
        assert!(
            call["name"] == "cuLaunchKernel"
                && title(call).starts_with("T1 ")
                && title(kernel) == "stream 0"
        );
        kernel["name"].as_str().unwrap()
    });
    assert_eq!(
        arrows.collect::<Vec<_>>(),
        ["forward", "update", "forward", "update"]
    );
    let memory: Vec<_> = of_phase("C")
        .map(|it| it["args"]["bytes"].as_u64().unwrap())
        .collect();
    assert_eq!(memory, [0, 4096, 5120, 5220, 4196, 5220, 5320, 4296]);
}

#[test]
fn perfetto_can_tie_each_arrow_and_note_to_its_place() {
    let project = Project::new();
    let run = project.start_with(|options| options.max_size = 32 << 10);
    let op = launch(1, 1);
    let submit = || {
        run.call("cuLaunchKernel", Channel::KERNEL, 1, &op)
            .work(&op)
            .unwrap()
    };
    let dropped = submit();
    (0..3000).for_each(|_| run.say("enough to push that call out"));
    let kept = [submit(), submit()];
    let start = run.journal.now();
    for work in [dropped, kept[0], kept[1]] {
        run.journal.ran(work, start, start);
    }
    run.finish();

    let trace = &project.json(&["export", "--format=perfetto"])[0];
    let events = trace["traceEvents"].as_array().unwrap();
    let with = |key: &str, value: &str| Vec::from_iter(events.iter().filter(|it| it[key] == value));
    let slices = with("cat", "stream");
    assert!(slices.len() == 3 && slices.is_sorted_by(|a, b| a["ts"].as_f64() < b["ts"].as_f64()));
    assert_eq!(["s", "f"].map(|phase| with("ph", phase).len()), [2, 2]);
    assert_eq!(with("cat", "note")[0]["s"], "g");
}

/// The samples are of [`Run::train`]. They never change: a new version gets a directory of its own.
#[test]
fn version_1_of_each_stored_format_can_still_be_read() {
    let project = Project::new();
    project.restore("trace-v1", "log_files/app");
    assert_eq!(project.lines(&["show"]), TRAINING);
    assert_eq!(project.command(&["show"]).stderr, "");

    // Today's schema must have what the sample has.
    let fresh = trained();
    for view in [
        "events",
        "calls",
        "scopes",
        "messages",
        "launches",
        "copies",
        "allocations",
    ] {
        let query = format!("SELECT * FROM {view} ORDER BY 1");
        let [old, new] = [&project, &fresh].map(|it| it.json(&["sql", "--json", &query]));
        assert_eq!(old.len(), new.len(), "{view}");
        for (old, new) in old.iter().zip(new) {
            let mut columns = old
                .as_object()
                .unwrap()
                .iter()
                .filter(|(column, _)| !column.ends_with("_ns"));
            assert!(
                columns.all(|(column, value)| new[column] == *value),
                "{old} {new}"
            );
        }
    }

    project.start_with(|options| options.keep_runs = Some(0));
    assert!(!project.path("log_files/app/debug.db").exists());
}

#[test]
fn a_newer_version_is_refused_by_name() {
    let project = trained();
    for (name, offset) in [("debug.journal", 6), ("debug.catalog", 7)] {
        let path = project.path("log_files/app").join(name);
        let mut bytes = fs::read(&path).unwrap();
        bytes[offset] = 3;
        fs::write(path, bytes).unwrap();
    }
    project
        .command(&["show"])
        .assert_logged(&["it has format version 3, and this build reads up to version 2"]);
}
