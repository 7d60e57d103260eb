//! `show`, `search`, `stats`, `sql` and `diff`, on runs whose every record is known.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use ocannl_debug::Channel;
use ocannl_debug::config::Sources;
use ocannl_debug_trace::op::{GraphId, Op};
use ocannl_debug_trace::{Ending, Journal, Options, RunInfo};
use serde_json::json;

use super::fixture::*;
use crate::support::{command_path, isolated};

fn training(lines: impl IntoIterator<Item = usize>) -> Vec<&'static str> {
    lines.into_iter().map(|index| TRAINING[index]).collect()
}

#[test]
fn show_prints_the_newest_run_as_a_tree() {
    let project = Project::new();
    project.start().finish();
    project.start().train().finish();
    assert_eq!(project.lines(&["show"]), TRAINING);
    assert_eq!(project.lines(&["show", "app.1"]), [""; 0]);

    let shown = project.command(&["show", "log_files/app"]).stdout;
    assert!(
        shown.starts_with("# command: ./app 'two words'\n"),
        "{shown}"
    );
    assert!(
        shown.ends_with(" ms  src/gpu.rs:40\n# ending: exited with status 0\n"),
        "{shown}"
    );
}

#[test]
fn show_narrows_by_each_criterion() {
    let project = trained();
    let times: Vec<_> = project
        .json(&["export", "--format=jsonl"])
        .iter()
        .map(|it| format!("{}ns", it["time_ns"]))
        .collect();
    for (flags, lines) in [
        (&["--channel", "kernel"][..], &[6, 9, 16, 19][..]),
        (&["--kernel", "up*"], &[9, 19]),
        (&["--level", "info"], &[10, 20, 22]),
        (&["--depth", "0"], &[0, 1, 2, 11, 12, 21, 22]),
        (&["--tail", "2"], &[21, 22]),
        (&["--channel", "memory", "--tail", "1"], &[17]),
        (&["--since", &times[4], "--until", &times[6]], &[4, 5, 6]),
    ] {
        assert_eq!(
            project.lines(&[&["show"], flags].concat()),
            training(lines.iter().copied()),
            "{flags:?}"
        );
    }
}

#[test]
fn show_picks_a_thread_by_number_or_name() {
    let project = Project::new();
    let run = project.start();
    run.say("from the first");
    for name in ["loader", "saver"] {
        let thread = std::thread::Builder::new().name(name.into());
        thread.spawn(move || run.say(name)).unwrap().join().unwrap();
    }
    run.finish();
    assert_eq!(project.lines(&["show", "--thread", "load*"]), ["|- loader"]);
    assert_eq!(
        project.lines(&["show", "--thread", "1", "--thread", "T3"]),
        ["|- from the first", "|- saver"]
    );
    let missing = project.command(&["show", "--thread", "99"]);
    assert_eq!(missing.status().code(), Some(2));
    missing.assert_logged(&["no thread `99`", "2 (loader), 3 (saver)"]);
    project
        .command(&["show", "--kernel", "gemm"])
        .success()
        .assert_logged(&["no line of the run matches"]);
}

#[test]
fn sql_reads_the_journal_when_the_database_is_damaged() {
    let project = Project::new();
    let run = project.start_with(|options| options.formats = vec![ocannl_debug_trace::Output::Db]);
    (0..5000).for_each(|n| run.say(&format!("step {n}")));
    run.finish();
    let file = run.path().join("debug.db");
    let mut bytes = std::fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..][..40_000].fill(0x55);
    std::fs::write(&file, bytes).unwrap();
    let ran = project
        .command(&["sql", "--no-header", "SELECT count(text) FROM messages"])
        .success();
    assert_eq!(ran.stdout, "5000\n");
    ran.assert_logged(&["debug.db is damaged"]);
}

#[test]
fn sql_prints_a_lone_column_bare_however_long_it_is() {
    let query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 10001) SELECT i FROM n";
    let ran = trained().command(&["sql", "--no-header", query]).success();
    assert!(ran.stdout.lines().eq((1..=10_001).map(|it| it.to_string())));
}

#[test]
fn show_follows_a_live_run_to_its_end() {
    let project = Project::new();
    let run = project.start();
    let call = run.begin_launch(&launch(1, 1));
    let mut command = isolated(command_path(), &project.path(""));
    let mut follower = command
        .args(["show", "--follow"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut next = || {
        lines
            .find(|line| !line.starts_with('#') || line.starts_with("# ending"))
            .unwrap()
    };

    assert!(next().contains("stream=0  in flight"));
    run.journal.end(call, Some(ILLEGAL_ADDRESS));
    assert!(next().contains("stream=0 -> CUDA_ERROR_ILLEGAL_ADDRESS"));
    // Enough for several pieces.
    (0..30_000).for_each(|n| run.say(&format!("step {n}.")));
    run.finish();
    (0..30_000).for_each(|n| assert!(next().contains(&format!("step {n}."))));
    assert_eq!(next(), "# ending: exited with status 0");
    assert!(follower.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let project = trained();
    let exports = [
        "jsonl", "text", "html", "markdown", "perfetto", "otlp", "sarif", "junit",
    ]
    .map(|format| vec!["export", "--format", format]);
    for args in [
        vec!["show"],
        vec!["search", "pass"],
        vec!["stats"],
        vec!["sql", "SELECT 1"],
    ]
    .into_iter()
    .chain(exports)
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = isolated(command_path(), &project.path(""))
            .args(&args)
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(0), vec![]),
            "{args:?}"
        );
    }
}

#[test]
fn misuse_exits_with_2_and_says_why() {
    let empty = Project::new();
    let project = trained();
    for (project, args, reason) in [
        (&empty, &["show"][..], "there is no run under"),
        (
            &empty,
            &["stats", "."],
            ". is not a run: it has no .journal file",
        ),
        (&project, &["show", "nowhere"], "nowhere is not a run"),
        (&project, &["show", "--since", "soon"], "expected a time"),
        (
            &project,
            &["stats", "--since", "2", "--until", "1.5s"],
            "later than",
        ),
        (
            &project,
            &["sql", "SELECT * FROM lunches"],
            "no such table: lunches",
        ),
        (
            &project,
            &["sql", "DELETE FROM entries"],
            "only a statement that reads",
        ),
        (
            &project,
            &[
                "export",
                "--format=text",
                "-o",
                "log_files/app/debug.journal",
            ],
            "part of the journal",
        ),
    ] {
        let ran = project.command(args);
        assert_eq!(ran.status().code(), Some(2), "{args:?}");
        ran.assert_logged(&[reason]);
    }
}

#[test]
fn search_shows_a_term_with_its_ancestors_or_its_subtree() {
    let project = trained();
    assert_eq!(
        project.lines(&["search", "buf#5"]),
        training([12, 13, 15, 18, 21])
    );
    assert_eq!(
        project.lines(&["search", "-i", "nan", "--no-ancestors"]),
        training([20])
    );
    assert_eq!(project.lines(&["search", "second"]), training([12, 21]));
    assert_eq!(
        project.lines(&["search", "second", "--subtree"]),
        training(12..=21)
    );
    assert_eq!(project.lines(&["search", "ILLEGAL"]), training([22]));
    assert_eq!(
        project
            .command(&["search", "--count", "--sites", "gpu.rs:30"])
            .stdout,
        "4\n"
    );

    let nothing = project.command(&["search", "pass", "backward"]);
    assert_eq!(
        (nothing.status().code(), nothing.stdout.as_str()),
        (Some(1), "")
    );
    nothing.assert_logged(&["`backward` is in no record"]);
}

#[test]
fn search_finds_the_smallest_subtrees_that_hold_all_terms() {
    let project = trained();
    let search = |terms: &[&str]| project.lines(&[&["search", "--no-ancestors"], terms].concat());
    assert_eq!(search(&["buf#3", "forward"]), training([3, 5, 6, 8]));
    assert_eq!(
        search(&["NaN", "forward"]),
        training([12, 13, 16, 18, 20, 21])
    );
    assert_eq!(search(&["update", "weights"]), training([9, 19]));
    project
        .command(&["search", "0.9", "NaN"])
        .success()
        .assert_logged(&["only the run as a whole"]);
}

#[test]
fn stats_sums_time_bytes_and_memory() {
    let project = trained();
    let stats = &project.json(&["stats", "--json"])[0];
    let column = |list: &str, fields: [&str; 3]| {
        json!(
            stats[list]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| fields.map(|field| &it[field]))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        column("kernels", ["name", "count", "total_ns"]),
        json!([["forward", 2, 6000], ["update", 2, 1000]])
    );
    assert_eq!(
        column("copies", ["name", "count", "bytes"]),
        json!([["host to device", 1, 4096]])
    );
    assert_eq!(stats["peak_bytes"], 4096 + 1024 + 2 * 100);
    let by_site = ["site", "bytes", "buffers"];
    assert_eq!(
        column("at_peak", by_site),
        json!([
            ["src/gpu.rs:10", 4096, 1],
            ["src/gpu.rs:11", 1024, 1],
            ["src/gpu.rs:12", 200, 2]
        ])
    );
    assert_eq!(
        column("growth", by_site),
        json!([["src/gpu.rs:10", 4096, 1], ["src/gpu.rs:12", 200, 2]])
    );

    let scope = |name: &str, field: &str| {
        stats["scopes"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()[field]
            .as_u64()
            .unwrap()
    };
    let in_steps = |field| scope("first", field) + scope("second", field);
    assert_eq!(
        in_steps("total_ns") - in_steps("self_ns"),
        scope("pass", "total_ns")
    );
}

#[test]
fn stats_shows_what_grew_between_two_times() {
    let project = trained();
    let second = &project.json(&[
        "sql",
        "--json",
        "SELECT time_ns FROM scopes WHERE name = 'second'",
    ])[0];
    let report = project
        .command(&[
            "stats",
            "--stacks",
            "--since",
            &format!("{}ns", second["time_ns"]),
        ])
        .stdout;
    let growth: Vec<_> = report
        .split_once("Memory growth")
        .unwrap()
        .1
        .lines()
        .skip(2)
        .map(str::trim)
        .collect();
    assert_eq!(
        growth,
        [
            "+100 B       +1  src/gpu.rs:12  app::gpu",
            "app::gpu at src/gpu.rs:12",
            "app::main at src/main.rs:3"
        ]
    );
}

#[test]
fn work_that_is_captured_into_a_graph_has_not_run() {
    let project = Project::new();
    let (run, graph) = (project.start(), GraphId(1));
    run.call(
        "cuStreamBeginCapture",
        Channel::QUEUE,
        1,
        &Op::BeginCapture {
            stream: STREAM,
            graph,
        },
    );
    run.upload(1, 8);
    run.call(
        "cuStreamEndCapture",
        Channel::QUEUE,
        2,
        &Op::EndCapture {
            stream: STREAM,
            graph,
        },
    );
    run.upload(1, 100);
    run.finish();
    assert_eq!(
        project.json(&["stats", "--json"])[0]["copies"][0]["bytes"],
        100
    );
}

#[test]
fn sql_has_views_of_launches_allocations_and_copies_while_the_run_goes_on() {
    let project = Project::new();
    project.start().train();
    let query = |sql| json!(project.json(&["sql", "--json", sql]));
    assert_eq!(
        query(
            "SELECT kernel, count(*) n, sum(device_ns) ns, grid_x * block_x threads, line FROM launches GROUP BY 1"
        ),
        json!([
            { "kernel": "forward", "n": 2, "ns": 6000, "threads": 1024, "line": 30 },
            { "kernel": "update", "n": 2, "ns": 1000, "threads": 1024, "line": 30 },
        ])
    );
    assert_eq!(
        query("SELECT name, bytes FROM allocations WHERE freed_ns IS NULL ORDER BY buffer"),
        json!([{ "name": "weights", "bytes": 4096 }, { "name": "buf#3", "bytes": 100 }, { "name": "buf#5", "bytes": 100 }])
    );
    assert_eq!(
        query("SELECT direction, bytes, destination FROM copies"),
        json!([{ "direction": "host to device", "bytes": 4096, "destination": 1 }])
    );
    assert_eq!(
        query(
            "SELECT s.name FROM messages m JOIN scopes s ON s.id = m.parent WHERE m.fields ->> 'loss' = 'NaN'"
        ),
        json!([{ "name": "second" }])
    );
    assert_eq!(
        project
            .command(&["sql", "SELECT ending, 42 n FROM run"])
            .stdout,
        "ending          n\nstill running  42\n"
    );
}

#[test]
fn diff_ignores_addresses_times_and_the_order_of_threads() {
    let project = Project::new();
    for (address, took, workers) in [
        (0x7f00_0000_1000u64, "1.5ms", ["a", "b"]),
        (0x7e00_0000_2000, "900µs", ["b", "a"]),
    ] {
        let run = project.start().train();
        run.say(&format!("mapped {address:#x} in {took}"));
        for (buffer, worker) in (10..).zip(workers) {
            std::thread::spawn(move || run.scope(worker, |run| run.alloc(buffer, 8, 1)))
                .join()
                .unwrap();
        }
        run.finish();
    }
    assert!(
        project
            .command(&["diff", "app.1", "app"])
            .success()
            .stdout
            .starts_with("The runs have the same")
    );
}

#[test]
fn diff_shows_where_two_runs_first_part() {
    let project = Project::new();
    for (buffer, more) in [(1, true), (3, false)] {
        let run = project.start().train();
        run.launch(2, buffer, 1);
        if more {
            run.say("saved");
        }
        run.finish();
    }
    let ran = project.command(&[
        "diff",
        "app.1",
        "app",
        "-C1",
        "--time-tagged=not_tagged",
        "--elapsed-times=not_reported",
        "--location-format=no_location",
    ]);
    assert_eq!(ran.status().code(), Some(1));
    let expected = "--- app.1\n+++ app\nThe runs first differ after 23 lines of a thread:\n  \
        T1  [Queue ]   |- cuStreamSynchronize stream=0 -> CUDA_ERROR_ILLEGAL_ADDRESS\n\
        - T1  [Kernel]   |- cuLaunchKernel update<<<4, 256>>>(weights) stream=0\n\
        - T1  [Debug ]   |- saved\n\
        + T1  [Kernel]   |- cuLaunchKernel update<<<4, 256>>>(buf#3) stream=0\n";
    assert_eq!(ran.stdout, expected);
}

#[test]
fn diff_lists_the_programs_keys_and_kernels_tables_among_the_settings_that_differ() {
    let project = Project::new();
    let runs = [
        ["app_rate=1", "app_tile=16", "app_fused=true"],
        ["app_rate=1", "app_tile=32", "kernel.gemm.checks=all"],
    ];
    for (status, flags) in (0..).zip(runs) {
        let mut sources = Sources::default();
        sources.args.push("app".into());
        sources
            .args
            .extend(flags.map(|it| format!("--ocannl_{it}").into()));
        let settings = sources.resolve().unwrap();
        let options = Options {
            log_dir: project.path("log_files"),
            formats: Vec::new(),
            rank: None,
            ..Options::from(&settings)
        };
        let info = RunInfo {
            program: "app".into(),
            ..RunInfo::from(&settings)
        };
        let journal = Journal::start(options, info).unwrap();
        journal.finish(Ending::Exited(Some(status)));
    }
    let ran = project.command(&["diff", "app.1", "app"]);
    let expected = "- app.fused=true (flag --ocannl_app_fused)\n\
        - app.tile=16 (flag --ocannl_app_tile)\n\
        + app.tile=32 (flag --ocannl_app_tile)\n\
        + kernel.gemm.checks=all (flag --ocannl_kernel.gemm.checks)\n";
    assert_eq!(ran.stdout.split_once("Settings:\n").unwrap().1, expected);
}

#[test]
fn ocannl_keys_shape_times_locations_links_and_highlights() {
    let project = trained();
    let last = |flags: &[&str]| {
        project
            .command(&[&["show", "--tail=1"], flags].concat())
            .success()
            .stdout
    };
    assert!(
        last(&[])
            .trim_start()
            .starts_with(|c: char| c.is_ascii_digit())
    );
    assert!(
        last(&["--time-tagged=clock"])
            .split(' ')
            .next()
            .is_some_and(|it| humantime::parse_rfc3339(it).is_ok())
    );
    assert!(
        last(&["--elapsed-times=nanoseconds", "--location-format=file_only"])
            .ends_with(" ns  src/gpu.rs\n")
    );
    assert!(last(&["--debug-highlights=other|Synchronize"]).contains("stream=0  <=="));

    let markdown = |flag| {
        project
            .command(&["export", "--format=markdown", flag])
            .success()
            .stdout
    };
    assert!(
        markdown("--debug-highlights=NaN")
            .contains("loss=<mark>NaN</mark> [src/main.rs:7](file:///home/me/app/src/main.rs#L7)")
    );
    assert!(
        markdown("--hyperlink-prefix=vscode://file/w/").contains("(vscode://file/w/src/gpu.rs:40)")
    );
    assert!(
        markdown("--hyperlink-prefix=https://example.org/blob/main/")
            .contains("(https://example.org/blob/main/src/gpu.rs#L40)")
    );
    assert!(!markdown("--hyperlink-prefix=JavaScript:x//").contains("]("));
}
