//! The commands on a directory of runs.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use ocannl_debug::check::Severity;
use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::Sink;
use ocannl_debug_trace::{Ending, Options, Placement, conclude};
use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_64;

use super::fixture::*;
use super::job::*;
use crate::support::{self, command_path, example_path, isolated};

/// Far more than the error of putting two runs on one clock.
fn pause() {
    std::thread::sleep(Duration::from_millis(30));
}

fn stats(project: &Project) -> Json {
    project.json(&["stats", "--all-ranks", "--json"]).remove(0)
}

/// Rank 1 begins last but speaks first, so by each run's own clock the order would be another.
fn conversation() -> Project {
    let project = Project::new();
    let zero = project.start_placed(placement(0, 2));
    (0..5).for_each(|_| pause());
    let one = project.start_placed(placement(1, 2));
    for (run, text) in [
        (one, "ping 1"),
        (zero, "pong 1"),
        (one, "ping 2"),
        (zero, "pong 2"),
    ] {
        pause();
        run.scope("turn", |run| run.say(text));
    }
    [zero, one].into_iter().for_each(Run::finish);
    project
}

#[test]
fn show_and_search_put_the_ranks_on_one_clock() {
    let project = conversation();
    let said = [
        "rank 1 ping 1",
        "rank 0 pong 1",
        "rank 1 ping 2",
        "rank 0 pong 2",
    ];
    let mut shown = project.ranked_lines(&["show", "--all-ranks"]);
    shown.retain(|line| !line.ends_with("turn"));
    assert_eq!(shown, said);
    let search = |args: &[&str]| project.ranked_lines(&[&["search", "--all-ranks"], args].concat());
    assert_eq!(search(&["ng ", "--no-ancestors"]), said);
    assert_eq!(
        search(&["pong 2"]),
        ["rank 0 turn", "rank 0 pong 2", "rank 0 turn"]
    );
    let counted = project.command(&["search", "--all-ranks", "-c", "ping"]);
    assert_eq!(counted.stdout, "2\n");
    assert!(
        !counted.stderr.contains("in no record"),
        "{}",
        counted.stderr
    );
    assert_eq!(
        project.ranked_lines(&["show", "--all-ranks", "--tail=2"])[0],
        said[3]
    );

    let records = project.json(&["export", "--all-ranks", "--format=jsonl"]);
    let time = |text: &str| {
        records.iter().find(|it| it["text"] == text).unwrap()["time_ns"]
            .as_u64()
            .unwrap()
    };
    assert!(
        ["ping 1", "pong 1", "ping 2", "pong 2"]
            .map(time)
            .is_sorted()
    );
    let stretch = [
        format!("--since={}ns", time("pong 1")),
        format!("--until={}ns", time("ping 2")),
    ];
    let mut shown = project.ranked_lines(&["show", "--all-ranks", &stretch[0], &stretch[1]]);
    shown.retain(|line| !line.ends_with("turn"));
    assert_eq!(shown, said[1..3]);
    let summed = project.json(&["stats", "--all-ranks", "--json", &stretch[0], &stretch[1]]);
    assert_eq!(summed[0]["records"], 3);

    let whole = project.command(&["show", "--all-ranks"]).stdout;
    assert!(
        whole.contains("# job: ranks 0-1\n")
            && whole.ends_with("# ending: ranks 0-1: exited with status 0\n"),
        "{whole}"
    );
    assert_eq!(
        project
            .command(&["export", "--all-ranks", "--format=text"])
            .stdout,
        whole
    );
}

#[test]
fn jsonl_of_one_rank_can_be_joined_with_the_others() {
    let project = conversation();
    let mut records = Vec::from_iter(
        (0..2).flat_map(|rank| project.json(&["export", &format!("app-{rank}"), "--format=jsonl"])),
    );
    records.retain(|it| it["kind"] == "message");
    records.sort_by_key(|it| it["unix_ns"].as_u64().unwrap());
    let said = records
        .iter()
        .map(|it| json!([it["rank"], it["host"], it["text"]]));
    assert_eq!(
        Json::from_iter(said),
        json!([
            [1, "node0", "ping 1"],
            [0, "node0", "pong 1"],
            [1, "node0", "ping 2"],
            [0, "node0", "pong 2"]
        ])
    );
}

#[test]
fn perfetto_gives_each_rank_its_own_tracks_on_one_clock() {
    let project = Project::new();
    let runs = project.start_job::<3>();
    for (rank, run) in runs.iter().enumerate().rev() {
        pause();
        run.say(&format!("from {rank}"));
        run.launch(1, 1, 1000);
    }
    runs.into_iter().for_each(Run::finish);
    let trace = project
        .json(&["export", "--all-ranks", "--format=perfetto"])
        .remove(0);
    let with = |key: &str, value: &str| {
        let events = trace["traceEvents"].as_array().unwrap().iter();
        Vec::from_iter(events.filter(|it| it[key] == value))
    };
    let name_of = |event: &Json| {
        let names = with("name", "process_name");
        let own = Vec::from_iter(names.iter().filter(|it| it["pid"] == event["pid"]));
        assert_eq!(own.len(), 1);
        own[0]["args"]["name"].clone()
    };
    let messages = [2, 1, 0].map(|rank| with("name", &format!("from {rank}"))[0]);
    assert!(messages.is_sorted_by_key(|it| it["ts"].as_f64()));
    assert_eq!(
        messages.map(name_of),
        [
            "rank 2: app on node1",
            "rank 1: app on node0",
            "rank 0: app on node0"
        ]
    );
    let kernels = with("cat", "stream");
    assert_eq!(name_of(kernels[1]), "rank 1: device 0 Test device");
    let distinct =
        |events: &[&Json], key| BTreeSet::from_iter(events.iter().map(|it| it[key].as_u64())).len();
    assert_eq!(distinct(&[&messages[..], &kernels].concat(), "tid"), 6);
    assert_eq!(distinct(&with("ph", "s"), "id"), 3);
}

#[test]
fn stats_blames_the_rank_that_died_and_not_those_that_waited_for_it() {
    let project = Project::new();
    let runs = project.start_job::<4>();
    // A probe that fails, after which the program goes on, is no failure.
    let probe = runs[0].begin_launch(&launch(1, 1));
    runs[0].journal.end(probe, Some(ILLEGAL_ADDRESS));
    for (rank, run) in runs.iter().enumerate() {
        run.alloc(1, 1000 * (1 + rank as u64 % 2), 10);
        run.launch(1, 1, [2_000_000, 9_000_000, 3_000_000, 4_000_000][rank]);
    }
    for rank in [0, 1, 3] {
        runs[rank]
            .journal
            .enter(&runs[rank].event("allreduce", "step=7"));
        runs[rank].inside().begin_launch(&launch(1, 1));
    }
    pause();
    runs[2].say("loading batch 7");
    runs[2].journal.finish(Ending::Signalled(11));
    for rank in [0, 1, 3] {
        (0..3).for_each(|_| pause());
        runs[rank].journal.finish(Ending::Signalled(15));
    }

    let sums = stats(&project);
    assert_eq!(sums["failed_first"], 2);
    assert_eq!(
        sums["slowest_on_device"],
        json!({ "run": 1, "ns": 9_000_000, "median_ns": 3_000_000 })
    );
    assert_eq!(sums["kernels"][0]["total_ns"], 18_000_000);
    assert_eq!(
        json!([sums["peak_bytes"], sums["growth"][0]["bytes"]]),
        json!([2000, 6000])
    );
    let text = project.command(&["stats", "--all-ranks"]).stdout;
    for expected in [
        "Failed first: rank 2 on node1, at ",
        " s: killed by signal 11\n",
        "Slowest on the device: rank 1 on node0, 9.000 ms; the median is 3.000 ms\n",
        "  rank 2: killed by signal 11\n    last: loading batch 7 at src/main.rs:7\n  \
        ranks 0-1, 3: killed by signal 15\n    in allreduce step=7\n    \
        in flight: cuLaunchKernel forward<<<4, 256>>>(buf#1) stream=0 at src/gpu.rs:30\n",
    ] {
        assert!(text.contains(expected), "{expected}\n{text}");
    }
}

#[test]
fn stats_names_the_rank_that_ran_longest_and_the_one_that_is_slow_in_a_scope() {
    let project = Project::new();
    let early = project.start_placed(placement(1, 2));
    early.scope("load", |_| {
        let late = project.start_placed(placement(0, 2));
        late.scope("load", |_| {});
        late.finish();
        pause();
    });
    early.finish();
    let sums = stats(&project);
    assert_eq!(
        [
            &sums["slowest"]["run"],
            &sums["slowest_by_scope"]["load"]["run"]
        ],
        [1, 1]
    );
    assert_eq!(sums["failed_first"], Json::Null);
}

#[test]
fn a_failure_begins_at_the_call_that_the_program_did_not_recover_from() {
    let project = Project::new();
    let [zero, one] = project.start_job();
    let call = one.begin_launch(&launch(1, 1));
    one.journal.end(call, Some(ILLEGAL_ADDRESS));
    pause();
    zero.journal.finish(Ending::Exited(Some(1)));
    pause();
    one.journal.finish(Ending::Exited(Some(1)));
    let sums = stats(&project);
    assert_eq!([&sums["failed_first"], &sums["died_first"]], [1, 0]);
    let text = project.command(&["stats", "--all-ranks"]).stdout;
    assert!(
        text.contains("\nDied first: rank 0 on node0, at "),
        "{text}"
    );
    let cause = sums["runs"][1]["failure"]["cause"].as_str().unwrap();
    assert!(
        cause.ends_with("-> CUDA_ERROR_ILLEGAL_ADDRESS at src/gpu.rs:30"),
        "{cause}"
    );
}

#[test]
fn a_death_that_nobody_saw_is_not_given_a_time() {
    let project = Project::new();
    let [zero, one] = project.start_job();
    one.say("last words");
    one.vanish();
    pause();
    zero.say("still here");
    zero.vanish();
    let ran = project.command(&["stats", "--all-ranks"]);
    assert!(
        ran.stdout
            .contains("Failed first: not known. The first to fall silent was rank 1 "),
        "{}",
        ran.stdout
    );
    ran.assert_logged(&["warning: ranks 0-1 did not finish"]);

    zero.journal.finish(Ending::Exited(Some(1)));
    let text = project.command(&["stats", "--all-ranks"]).stdout;
    assert!(
        text.contains("Failed first: rank 0 ")
            && text.contains("But rank 1 fell silent before that"),
        "{text}"
    );
}

#[test]
fn run_notes_when_a_rank_was_killed() {
    let project = Project::new();
    let mut run = isolated(command_path(), &project.path(""));
    // The shell becomes the program, so the process that `run` watches is the one that records.
    let script = r#"(until [ -s log_files/mistakes-1/debug.journal ]; do sleep 0.05; done; sleep 0.3; kill -9 $$) & exec "$0" hang"#;
    run.args([
        "run",
        "--log-level=debug",
        "--backend=cpu",
        "--",
        "sh",
        "-c",
        script,
    ]);
    support::run(
        run.arg(example_path("mistakes"))
            .env("RANK", "1")
            .env("WORLD_SIZE", "2"),
    );
    let query = "SELECT signal, ended_ns >= 300e6 AS is_timed FROM run";
    assert_eq!(
        project.json(&["sql", "--json", query]),
        [json!({ "signal": 9, "is_timed": 1 })]
    );
    let record = &project.json(&["export", "--format=jsonl"])[0];
    let host = support::run(std::process::Command::new("uname").arg("-n")).stdout;
    assert_eq!(
        json!([record["rank"], record["host"]]),
        json!([1, host.trim()])
    );
}

#[test]
fn the_same_finding_on_64_ranks_is_one() {
    let project = Project::new();
    for rank in 0..64 {
        let run = project.start_placed(placement(rank, 64));
        run.launch(1, 1, 10);
        // Each rank has its own copy of a generated source, and numbers its buffers in its own way.
        let mut generated = overrun(rank);
        generated.file = Some(format!("log_files/app-{rank}/sources/forward.cu"));
        fs::create_dir(run.path().join("sources")).unwrap();
        fs::write(run.path().join("sources/forward.cu"), "").unwrap();
        let mut read = overrun(1);
        (read.message, read.severity) = (read.message.replace("wrote", "read"), Severity::Warning);
        let findings = [overrun(rank), generated, read];
        run.find(&findings[..if [5, 6, 40].contains(&rank) { 3 } else { 2 }]);
        run.finish();
    }
    let sums = stats(&project);
    let findings = sums["findings"].as_array().unwrap().iter();
    assert_eq!(
        Json::from_iter(findings.map(|it| json!([it["count"], it["found_in"]]))),
        json!([
            [192, "ranks 0-63"],
            [192, "ranks 0-63"],
            [9, "ranks 5-6, 40"]
        ])
    );
    let log = project.json(&["export", "--format=sarif"]).remove(0);
    assert_eq!(log["runs"][0]["results"].as_array().unwrap().len(), 3);

    // Each rank keeps a file open.
    let mut shell = isolated("sh", &project.path(""));
    shell.args([
        "-c",
        r#"ulimit -Sn 32; exec "$0" search -c --all-ranks cuLaunch"#,
    ]);
    assert_eq!(support::run(shell.arg(command_path())).stdout, "64\n");
}

#[test]
fn a_damaged_or_missing_rank_is_named_and_the_others_are_read() {
    let project = Project::new();
    for rank in 0..5 {
        let run = project.start_placed(placement(rank, 7));
        (0..2000).for_each(|step| run.say(&format!("step {step} of rank {rank}")));
        run.finish();
    }
    let file = |rank: u32, name: &str| project.path(&format!("log_files/app-{rank}/{name}"));
    let journal = fs::File::options()
        .write(true)
        .open(file(1, "debug.journal"));
    journal.unwrap().set_len(20_000).unwrap();
    fs::remove_file(file(2, "debug.journal")).unwrap();
    fs::write(file(3, "debug.catalog"), "").unwrap();
    // An upload has left out the hidden files.
    fs::remove_file(file(4, ".ocannl-files")).unwrap();

    let exports = ["jsonl", "text", "perfetto", "otlp", "sarif", "junit"];
    let exports =
        exports.map(|format| vec!["export", "log_files", "--all-ranks", "--format", format]);
    let others = [
        vec!["show", "log_files", "--all-ranks"],
        vec!["stats", "log_files", "--all-ranks"],
        vec!["search", "step", "--run=log_files", "--all-ranks"],
    ];
    for args in others.iter().chain(&exports) {
        project.command(args).success().assert_logged(&[
            "warning: rank 1: log_files/app-1/debug.journal is damaged or truncated",
            "warning: rank 3: log_files/app-3/debug.catalog is damaged or truncated",
            "warning: rank 2 has no trace to read: log_files/app-2 is not a run",
            "warning: ranks 5-6 left no run",
        ]);
    }
    let mut last = project.ranked_lines(&["search", "step 1999", "--all-ranks"]);
    last.sort();
    assert_eq!(
        last,
        [0, 3, 4].map(|rank| format!("rank {rank} step 1999 of rank {rank}"))
    );
    // The damage has taken how rank 3 ended, which is no sign that it failed.
    let sums = stats(&project);
    assert_eq!(sums["failed_first"], Json::Null);
    let is_partial = |run: usize| &sums["runs"][run]["standing"]["is_partial"];
    assert_eq!([0, 1].map(is_partial), [false, true]);
}

#[test]
fn a_record_from_a_later_build_ends_the_reading_of_its_rank_alone() {
    let project = Project::new();
    for run in project.start_job::<2>() {
        run.say("hello");
        run.finish();
    }
    // The first frame gets a kind that does not exist, and a checksum to match.
    let path = project.path("log_files/app-0/debug.journal");
    let mut bytes = fs::read(&path).unwrap();
    let header = u64::from_le_bytes(bytes[24..32].try_into().unwrap());
    let payload = &mut bytes[32..][..header as usize & 0xff_ffff];
    let sound = xxh3_64(payload);
    let after_time = 1 + payload.iter().position(|&byte| byte < 0x80).unwrap();
    payload[after_time] = 99;
    let header = header ^ (sound ^ xxh3_64(payload)) << 32;
    bytes[24..32].copy_from_slice(&header.to_le_bytes());
    fs::write(path, bytes).unwrap();

    assert_eq!(
        project.ranked_lines(&["show", "--all-ranks"]),
        ["rank 1 hello"]
    );
    let ran = project.command(&["stats", "--all-ranks"]).success();
    ran.assert_logged(&[
        "rank 0: some records are missing",
        "a kind of record that this build does not know",
    ]);
    assert_eq!(
        project.command(&["stats", "app-0"]).status().code(),
        Some(1)
    );
}

#[test]
fn the_runs_of_an_earlier_job_are_left_out() {
    let job = |project: &Project, name: &str, placements: Vec<Placement>| {
        let runs = Vec::from_iter(placements.into_iter().map(|it| project.start_placed(it)));
        runs.iter().for_each(|run| run.say(name));
        runs.into_iter().for_each(Run::finish);
        pause();
    };
    let of = |ranks: &[u32], size, id: Option<&str>| {
        let place = |&rank| Placement {
            job: id.map(Into::into),
            ..placement(rank, size)
        };
        Vec::from_iter(ranks.iter().map(place))
    };
    for (old, new) in [
        // It had more ranks.
        (of(&[2], 3, None), of(&[0, 1], 2, None)),
        // It had another id.
        (of(&[2], 3, Some("7")), of(&[0, 1], 3, Some("8"))),
        // Only the times tell, as the new job's rank 2 never began.
        (of(&[2, 0, 1], 3, None), of(&[0, 1], 3, None)),
    ] {
        let project = Project::new();
        job(&project, "old", old);
        job(&project, "new", new);
        let mut shown = project.ranked_lines(&["show", "--all-ranks"]);
        shown.sort();
        assert_eq!(shown, ["rank 0 new", "rank 1 new"]);
        let ran = project.command(&["stats", "--all-ranks"]);
        ran.assert_logged(&["log_files/app-2 is from another job"]);
    }
}

#[test]
fn two_programs_that_ran_in_turn_are_two_jobs_with_one_report() {
    for has_id in [false, true] {
        let project = Project::new();
        for program in ["prepare", "train"] {
            for rank in 0..2 {
                let job = has_id.then(|| program.into());
                let run = project.start_program(program, |options| {
                    options.placement = Placement {
                        job,
                        ..placement(rank, 2)
                    }
                });
                run.say(program);
                let mut finding = overrun(1);
                finding.kernel = Some(program.into());
                run.find(&[finding]);
                run.finish();
            }
            pause();
        }
        let found = project.ranked_lines(&["search", "--all-ranks", "r"]);
        assert!(
            found.len() == 4 && !found.concat().contains("prepare"),
            "{found:?}"
        );
        let log = project.json(&["export", "--format=sarif"]).remove(0);
        let results = log["runs"][0]["results"].as_array().unwrap().iter();
        assert_eq!(
            Json::from_iter(results.map(|it| it["occurrenceCount"].clone())),
            json!([6, 6])
        );
    }
}

#[test]
fn the_programs_of_a_batch_script_are_no_job() {
    let project = Project::new();
    let start =
        |program| project.start_program(program, |options| options.placement.rank = Some(0));
    let [first, second] = ["prepare", "train"].map(start);
    first.say("beside it");
    first.finish();
    second.train().finish();
    assert_eq!(project.lines(&["show", "--all-ranks"]), TRAINING);
}

#[test]
fn a_directory_stands_for_a_job_while_its_newest_run_is_a_rank() {
    let project = conversation();
    let on = |words: &str| project.command(&Vec::from_iter(words.split(' '))).success();
    for words in ["show", "stats --json", "search ng", "export --format=jsonl"] {
        let flag = if words.starts_with("search") {
            "--run="
        } else {
            ""
        };
        let [job, one] =
            ["log_files", "log_files/app-1"].map(|it| on(&format!("{words} {flag}{it}")));
        assert_ne!(job.stdout, one.stdout);
        assert_eq!(job.stdout, on(&format!("{words} --all-ranks")).stdout);
        job.assert_logged(&["log_files holds ranks", "which are read together"]);
        let unnamed = on(words);
        assert_eq!((&unnamed.stdout, &*one.stderr), (&one.stdout, ""));
        unnamed.assert_logged(&["log_files/app-1 is one rank of 2, and is read alone"]);
    }
    let [newest, one] =
        ["log_files", "log_files/app-1"].map(|it| on(&format!("export --format=markdown {it}")));
    assert_eq!(newest.stdout, one.stdout);
    let ran = project.command(&["export", "--all-ranks", "-f", "dot", "-o", "job.dot"]);
    assert_eq!(
        (ran.status().code(), project.path("job.dot").exists()),
        (Some(2), false)
    );

    // A later run with no rank does not hide the job.
    project.start().train().finish();
    assert_eq!(project.lines(&["show", "log_files"]), TRAINING);
    let sums = |args: &[&str]| {
        project
            .json(&[&["stats", "--json"], args].concat())
            .remove(0)
    };
    let (alone, together) = (sums(&[]), sums(&["log_files", "--all-ranks"]));
    assert_eq!(together["records"], 8);
    assert!(
        alone
            .as_object()
            .unwrap()
            .keys()
            .all(|key| together.get(key).is_some())
    );
}

#[test]
fn the_other_ranks_are_missed_only_where_they_were_looked_for() {
    let project = Project::new();
    project.start_placed(placement(1, 3)).train().finish();
    let missed = "ranks 0, 2 left no run";
    project
        .command(&["stats", "--all-ranks"])
        .assert_logged(&[missed]);
    let report = |run| {
        project
            .command(&["export", run, "--format=junit"])
            .success()
            .stdout
    };
    assert!(report("log_files").contains(missed));
    assert!(!report("log_files/app-1").contains("left no run"));
}

#[test]
fn a_rank_of_mpich_is_recorded_and_does_not_name_its_directory() {
    let project = Project::new();
    let mut saxpy = isolated(example_path("saxpy"), &project.path(""));
    saxpy.envs([("PMI_RANK", "1"), ("PMI_SIZE", "2")]);
    support::run(saxpy.arg("--log-level=debug")).success();
    let records = project.json(&["export", "log_files/saxpy", "--format=jsonl"]);
    assert_eq!(records[0]["rank"], 1);
}

#[test]
fn a_death_is_not_laid_on_a_process_with_the_same_id_on_another_host() {
    let project = Project::new();
    let runs = [0, 2].map(|rank| project.start_placed(placement(rank, 3)));
    runs.into_iter().for_each(Run::vanish);
    let options = Options {
        log_dir: project.path("log_files"),
        placement: placement(0, 3),
        ..Options::from(&Settings::default())
    };
    assert_eq!(
        conclude(&options, std::process::id(), Ending::Signalled(9)),
        Some(project.path("log_files/app-0"))
    );
}

#[test]
fn ranks_that_version_1_stored_are_known_by_their_directories() {
    let project = Project::new();
    for rank in [0, 3] {
        project.restore("trace-v1", &format!("log_files/app-{rank}"));
    }
    let sums = stats(&project);
    let records = TRAINING
        .iter()
        .filter(|line| !line.starts_with("[-]"))
        .count();
    let runs = sums["runs"].as_array().unwrap().iter();
    assert_eq!(
        Json::from_iter(runs.map(|it| json!([it["rank"], it["host"], it["records"]]))),
        json!([[0, null, records], [3, null, records]])
    );
    assert_eq!(sums["notes"], json!([]));
}

#[test]
fn show_follows_a_job_until_its_last_rank_ends() {
    let project = Project::new();
    let [zero, one] = project.start_job();
    let call = one.begin_launch(&launch(1, 1));
    let mut command = isolated(command_path(), &project.path(""));
    command
        .args(["show", "--all-ranks", "--follow"])
        .stderr(Stdio::null());
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut expect = |rank: &str, text: &str| {
        let line = lines
            .find(|line| !line.starts_with('#') || line.starts_with("# ending"))
            .unwrap();
        assert!(line.contains(rank) && line.contains(text), "{line}");
    };
    expect("rank 1", "in flight");
    zero.say("goodbye");
    zero.finish();
    expect("rank 0", "goodbye");
    one.journal.end(call, Some(ILLEGAL_ADDRESS));
    expect("rank 1", "CUDA_ERROR_ILLEGAL_ADDRESS");
    one.finish();
    expect("ranks 0-1", "exited with status 0");
    assert!(follower.wait().unwrap().success());
}
