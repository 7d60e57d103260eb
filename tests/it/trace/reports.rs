//! What other systems read: SARIF, JUnit and OTLP, each by an outside reader, and the table of findings.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use ocannl_debug::check::{Finding, Severity};
use ocannl_debug_trace::{Ending, Placement};
use serde_json::{Value as Json, json};

use super::fixture::*;
use super::formats::{HOSTILE, hostile_run};
use super::job::*;
use crate::support::{self, command_path, example_path, isolated};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");
/// The example of the W3C's specification.
const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

/// Exports `log_files`, and gives what that format's script makes of it.
fn read_outside(project: &Project, format: &str) -> Vec<Json> {
    project
        .command(&["export", "--all-ranks", "--format", format, "-o", "out"])
        .success();
    let mut python = Command::new("python3");
    python
        .arg("-I")
        .arg(format!("{CHECKOUT}/tests/data/reports/{format}.py"));
    let output = python
        .stdin(File::open(project.path("out")).unwrap())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let values = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    values.map(Result::unwrap).collect()
}

fn create(project: &Project, name: &str) {
    fs::create_dir_all(project.path(name).parent().unwrap()).unwrap();
    fs::write(project.path(name), "").unwrap();
}

fn changed(change: impl FnOnce(&mut Finding)) -> Finding {
    let mut finding = overrun(1);
    change(&mut finding);
    finding
}

/// Rank 0 has findings of every shape, rank 1 has one of them and is killed, and rank 2 left no run.
fn troubled_job() -> Project {
    let project = Project::new();
    let [zero, one] = [0, 1].map(|rank| project.start_placed(placement(rank, 3)));
    let hostile = format!("{HOSTILE}\0\u{ffff}]]> {{0}}");
    zero.find(&[
        overrun(1),
        changed(|it| it.message = it.message.replace("wrote", "read")),
        changed(|it| {
            (it.check, it.severity, it.file, it.kernel) = ("leaks", Severity::Warning, None, None)
        }),
        changed(|it| (it.check, it.file, it.call_site) = ("races", None, Some("main".into()))),
        changed(|it| {
            (it.message, it.file, it.kernel) = (
                hostile.clone(),
                Some(hostile.clone()),
                Some(hostile.clone()),
            );
            (it.check, it.call_site, it.line, it.count) = ("a later check", None, Some(0), 0);
        }),
    ]);
    zero.finish();
    one.find(&[overrun(7)]);
    one.journal.finish(Ending::Signalled(9));
    project
}

fn place(location: &Json) -> String {
    let physical = &location["physicalLocation"];
    format!(
        "{}:{}",
        physical["artifactLocation"]["uri"].as_str().unwrap(),
        physical["region"]["startLine"]
    )
}

#[test]
#[ignore = "needs Python with the packages of .ci/requirements.txt"]
fn needs_python_sarif_is_valid_and_has_what_a_review_service_asks_for() {
    let project = troubled_job();
    let run = &read_outside(&project, "sarif")[0]["runs"][0];
    let results = run["results"].as_array().unwrap();
    let levels = results.iter().map(|it| it["level"].clone());
    assert_eq!(
        Json::from_iter(levels),
        json!(["error", "error", "error", "error", "warning"])
    );
    for result in results {
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert_eq!(rule["id"], result["ruleId"]);
        assert!(
            ["shortDescription", "fullDescription", "help"]
                .iter()
                .all(|key| rule[key]["text"].is_string())
        );
        assert!(!place(&result["locations"][0]).starts_with(':'));
    }
    assert_eq!(results[0]["occurrenceCount"], 6);
    let text = |index: usize| results[index]["message"]["text"].as_str().unwrap();
    assert!(
        text(0).starts_with("kernel `forward` wrote past the end of buf#1\n")
            && text(0).ends_with("ranks 0-1")
    );
    assert!(
        text(3).contains(r"\[a\](b)") && text(3).contains("{{0}}"),
        "{}",
        text(3)
    );
    assert_ne!(
        results[0]["partialFingerprints"],
        results[1]["partialFingerprints"]
    );
    assert_eq!(
        place(&results[2]["locations"][0]),
        "log_files/app-0/findings.jsonl:4"
    );
    assert_eq!(
        run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"],
        "rank 2 left no run"
    );

    let unchecked = trained();
    let run = &read_outside(&unchecked, "sarif")[0]["runs"][0];
    assert_eq!(
        json!([run["results"], run["invocations"][0]["executionSuccessful"]]),
        json!([[], false])
    );
}

#[test]
fn sarif_has_paths_from_the_root_of_the_repository() {
    // The run was made in /home/me/app, and is exported from within a checkout that lies elsewhere.
    let project = Project::new();
    for name in [
        ".git/HEAD",
        "app/kernels/net.cu",
        "app/src/gpu.rs",
        "shared/a b#.cuh",
        "app/gemm.h",
    ] {
        create(&project, name);
    }
    let run = project.start();
    run.launch(1, 1, 10);
    let here = project.path("app/gemm.h").display().to_string();
    let files = [
        "kernels/net.cu",
        "/home/me/app/../shared/a b#.cuh",
        &here,
        "/usr/include/gemm.h",
        "generated.cu",
    ];
    run.find(&files.map(|file| changed(|it| it.file = Some(file.into()))));
    run.finish();
    let log = json(
        &project.path("app/src"),
        &["export", "../../log_files", "--format=sarif"],
    )
    .remove(0);
    let results = log["runs"][0]["results"].as_array().unwrap().iter();
    let places = results.map(|it| ["locations", "relatedLocations"].map(|key| place(&it[key][0])));
    let call = "app/src/gpu.rs:30";
    assert_eq!(
        Vec::from_iter(places),
        [
            ["app/kernels/net.cu:12", call],
            ["shared/a%20b%23.cuh:12", call],
            ["app/gemm.h:12", call],
            [call, "file:///usr/include/gemm.h:12"],
            [call, "generated.cu:12"],
        ]
    );
}

#[test]
#[ignore = "needs Python with the packages of .ci/requirements.txt"]
fn needs_python_junit_fails_for_errors_and_for_runs_that_ended_badly() {
    let cases = read_outside(&troubled_job(), "junit");
    let mut seen = Vec::from_iter(cases.iter().map(|it| json!([it["name"], it["verdicts"]])));
    let hostile = seen.remove(3);
    assert_eq!(
        Json::from(seen),
        json!([
            ["bounds in forward at kernels/net.cu:12", ["Failure"]],
            ["bounds in forward at kernels/net.cu:12:1", ["Failure"]],
            ["races in forward at main", ["Failure"]],
            ["leaks at src/gpu.rs:30", []],
            ["rank 0", []],
            ["rank 1", ["Error"]],
            ["rank 2", ["Skipped"]],
        ])
    );
    assert_eq!(hostile[1], json!(["Failure"]));
    let text = |index: usize| cases[index]["text"].as_str().unwrap();
    assert!(
        text(0).contains("4 bytes at offset 4000")
            && text(0).ends_with("found 6 times, in ranks 0-1")
    );
    assert!(
        text(3).contains(&HOSTILE.replace('\x1b', r"\u{1b}")),
        "{}",
        text(3)
    );
}

#[test]
fn reports_of_findings_cover_every_program_of_a_test_suite() {
    let project = Project::new();
    let mut run = isolated(command_path(), &project.path(""));
    // As under nextest, the run with the bug is moved aside by a later one of the same program.
    let script = r#""$0" crash; "$0" nothing; "$1""#;
    run.args([
        "run",
        "--checks=all",
        "--backend=cpu",
        "--",
        "sh",
        "-c",
        script,
    ]);
    support::run(run.args(["mistakes", "saxpy"].map(example_path)));
    let log_files = project.path("log_files").display().to_string();
    let log = json(CHECKOUT.as_ref(), &["export", &log_files, "--format=sarif"]).remove(0);
    let result = &log["runs"][0]["results"][0];
    let line_with = |file: &str, text: &str| {
        let source = fs::read_to_string(Path::new(CHECKOUT).join(file)).unwrap();
        format!(
            "{file}:{}",
            1 + source.lines().position(|it| it.contains(text)).unwrap()
        )
    };
    assert_eq!(
        place(&result["locations"][0]),
        line_with("examples/kernels/mistakes.cu", "table[token")
    );
    assert_eq!(
        place(&result["relatedLocations"][0]),
        line_with("examples/mistakes.rs", "launch.launch(")
    );

    let query = "SELECT check_name, l.kernel FROM findings f JOIN launches l ON l.id = f.call";
    let rows = project.json(&["sql", "--json", "--run=mistakes.1", query]);
    assert_eq!(rows, [json!({ "check_name": "bounds", "kernel": "embed" })]);
}

#[test]
fn the_database_and_the_page_tell_a_taken_finding_from_one_that_stands() {
    let project = trained();
    let mut taken = overrun(1);
    taken.taken = true;
    let lines = [taken, overrun(2)].map(|it| serde_json::to_string(&it).unwrap());
    fs::write(
        project.path("log_files/app/findings.jsonl"),
        lines.join("\n"),
    )
    .unwrap();
    assert_eq!(
        project.json(&["sql", "--json", "SELECT id, taken FROM findings"]),
        [
            json!({ "id": 1, "taken": 1 }),
            json!({ "id": 2, "taken": 0 })
        ]
    );
    let page = project
        .command(&["export", "--format=html"])
        .success()
        .stdout;
    for standing in [r#""standing":"taken""#, r#""standing":"finding""#] {
        assert_eq!(page.matches(standing).count(), 1, "{standing}");
    }
}

#[test]
fn a_damaged_line_of_findings_is_named_and_the_others_are_read() {
    let project = trained();
    let line = serde_json::to_string(&overrun(1)).unwrap();
    let later = line.replace(r#""version":1"#, r#""version":2"#);
    let text = format!("\u{feff}{line}\r\n\r\n{later}\n{}", &line[..40]);
    fs::write(project.path("log_files/app/findings.jsonl"), &text).unwrap();
    fs::write(
        project.path("log_files/app/findings-81.jsonl"),
        line.replace("bounds", "races"),
    )
    .unwrap();
    let query = "SELECT group_concat(check_name) FROM findings";
    for args in [
        &["sql", "--no-header", query][..],
        &["export", "--format=junit"],
    ] {
        let ran = project.command(args).success();
        assert!(ran.stdout.contains("bounds") && ran.stdout.contains("races"));
        ran.assert_logged(&[
            "findings.jsonl:3 is not a finding: it has format version 2, and this build reads version 1",
            "findings.jsonl:4 is not a finding: EOF while parsing",
        ]);
    }
    let report = project.command(&["export", "--format=junit"]).stdout;
    assert!(report.contains(r#"failures="2" errors="2""#), "{report}");
    let report = &project.json(&["export", "--format=sarif"])[0]["runs"][0];
    assert_eq!(report["invocations"][0]["executionSuccessful"], false);
    let ran = project.command(&[
        "export",
        "-f",
        "sarif",
        "-o",
        "log_files/app/findings.jsonl",
    ]);
    assert_eq!(
        (
            ran.status().code(),
            project.read("log_files/app/findings.jsonl")
        ),
        (Some(2), text)
    );
}

/// The sample is of [`Run::train`] as rank 1 of 2, with [`overrun`] after it. It never changes.
#[test]
fn version_2_of_the_catalog_and_the_database_can_still_be_read() {
    let project = trained();
    project.restore("trace-v2", "copy");
    for run in ["copy", "log_files/app"] {
        let catalog = fs::read(project.path(run).join("debug.catalog")).unwrap();
        assert!(catalog.starts_with(b"OCCATLG\x02"), "{run}");
    }
    let records = Vec::from_iter(TRAINING.iter().filter(|line| !line.starts_with("[-]")));
    let (stored, trace) = contents(&project.path("copy"));
    assert_eq!((stored.len(), trace.notices()), (records.len() + 1, vec![]));
    let record = &project.json(&["export", "copy", "--format=jsonl"])[0];
    assert_eq!(json!([record["rank"], record["host"]]), json!([1, "node0"]));

    let rows = || {
        let ran = project.command(&["sql", "--json", "--run=copy", "SELECT * FROM findings"]);
        assert_eq!(ran.stderr, "");
        serde_json::from_str::<Json>(&ran.stdout).unwrap()
    };
    let mut stored = rows();
    fs::remove_file(project.path("copy/debug.db")).unwrap();
    assert_eq!(stored, rows());
    assert!(
        stored
            .as_object_mut()
            .unwrap()
            .remove("time_ns")
            .unwrap()
            .is_u64()
    );
    // The call is the last launch of `forward`.
    let call = 1 + records
        .iter()
        .rposition(|line| line.contains("forward<<<"))
        .unwrap();
    let expected = json!({
        "id": 1, "severity": "error", "check_name": "bounds", "message": overrun(4).message, "count": 3,
        "kernel": "forward", "file": "kernels/net.cu", "line": 12, "ptx_line": null, "source": null,
        "call_site": "src/gpu.rs:30", "scope": null, "call": call, "notes": r#"["4 bytes at offset 4000"]"#, "tests": "[]",
        "taken": 0,
    });
    assert_eq!(stored, expected);
}

#[test]
fn a_database_of_version_1_has_its_findings_and_is_left_as_it_was() {
    let project = Project::new();
    project.restore("trace-v1", "log_files/app");
    let frozen = format!("{CHECKOUT}/tests/data/checks/findings-v1.jsonl");
    fs::copy(frozen, project.path("log_files/app/findings.jsonl")).unwrap();
    let bytes = || fs::read(project.path("log_files/app/debug.db")).unwrap();
    let before = bytes();
    let query = "SELECT check_name, count, line, (SELECT user_version FROM pragma_user_version) v FROM findings";
    let expected = [json!({ "check_name": "races", "count": 15, "line": 220, "v": 1 })];
    assert_eq!(project.json(&["sql", "--json", query]), expected);
    assert!(bytes() == before);

    fs::write(project.path("alone.db"), before).unwrap();
    let alone = |query| project.command(&["sql", "--no-header", "--run=alone.db", query]);
    assert_eq!(alone("SELECT count(*) FROM launches").stdout, "4\n");
    alone("SELECT * FROM findings").assert_logged(&["no such table: findings"]);
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

#[test]
#[ignore = "needs Python with the packages of .ci/requirements.txt"]
fn needs_python_otlp_puts_each_rank_under_the_jobs_traceparent() {
    let (project, before) = (Project::new(), now());
    // Only rank 1 was handed the variable.
    let zero = project.start_placed(placement(0, 2));
    let one = project.start_placed(Placement {
        traceparent: Some(TRACEPARENT.into()),
        ..placement(1, 2)
    });
    // Enough for several lines.
    (0..4000).for_each(|step| zero.say(&format!("step {step}")));
    zero.finish();
    one.train().begin_launch(&launch(1, 1));
    one.journal.finish(Ending::Signalled(9));
    let after = now();

    let spans = read_outside(&project, "otlp");
    let lengths = Vec::from_iter(project.read("out").lines().map(str::len));
    assert!(
        lengths.len() > 1 && lengths.iter().all(|&length| length < 1 << 20),
        "{lengths:?}"
    );
    let by_id = BTreeMap::from_iter(spans.iter().map(|it| (it["id"].as_str().unwrap(), it)));
    // Rank 1 has its own span, its records, four kernels that were timed, and the call in flight.
    let records = TRAINING
        .iter()
        .filter(|line| !line.starts_with("[-]"))
        .count();
    assert_eq!([spans.len(), by_id.len()], [4001 + 1 + records + 4 + 1; 2]);
    let ancestry = |span: &Json| {
        let chain =
            std::iter::successors(Some(span), |it| by_id.get(it["parent"].as_str()?).copied());
        let chain = Vec::from_iter(chain);
        assert_eq!(chain.last().unwrap()["parent"], TRACEPARENT[36..52]);
        Json::from_iter(chain.iter().map(|it| it["name"].clone()))
    };
    for span in &spans {
        ancestry(span);
        assert_eq!(span["trace"], TRACEPARENT[3..35]);
        let [start, end] = ["start", "end"].map(|key| span[key].as_u64().unwrap());
        // The second is for the drift of the run's clock.
        assert!(
            [before, start, end, after + 1_000_000_000].is_sorted(),
            "{span}"
        );
    }
    let named = |name: &str| spans.iter().find(|it| it["name"] == name).unwrap();
    let kernel = named("forward");
    assert_eq!(
        ancestry(kernel),
        json!([
            "forward",
            "cuLaunchKernel forward",
            "pass",
            "first",
            "app rank 1"
        ])
    );
    assert_eq!(
        kernel["end"].as_u64().unwrap() - kernel["start"].as_u64().unwrap(),
        3000
    );
    let keys = [
        "service.name",
        "ocannl.rank",
        "host.name",
        "ocannl.device",
        "ocannl.device.name",
    ];
    assert_eq!(
        json!(keys.map(|key| &kernel[key])),
        json!(["app", 1, "node0", 0, "Test device"])
    );
    assert_eq!(named("done")["ocannl.field.loss"], "0.9");
    assert_eq!(spans.last().unwrap()["ocannl.in_flight"], true);
    let failed = spans
        .iter()
        .filter(|it| it["failed"] == true)
        .map(|it| it["name"].clone());
    assert_eq!(
        Json::from_iter(failed),
        json!(["app rank 1", "cuStreamSynchronize"])
    );
}

#[test]
#[ignore = "needs Python with the packages of .ci/requirements.txt"]
fn needs_python_otlp_keeps_a_programs_text_and_begins_a_trace_of_its_own() {
    let project = Project::new();
    hostile_run(&project);
    let spans = read_outside(&project, "otlp");
    assert_eq!(spans[0]["parent"], "");
    assert!(spans.iter().all(|it| it["trace"] == spans[0]["trace"]));
    assert_eq!(
        [
            &spans[1]["name"],
            &spans[2]["ocannl.text"],
            &spans[2]["ocannl.field.key"]
        ],
        [HOSTILE; 3]
    );
}

#[test]
fn a_traceparent_is_taken_from_the_run_or_else_from_the_export() {
    let project = Project::new();
    let export = |traceparent: &str| {
        let mut command = isolated(command_path(), &project.path(""));
        support::run(
            command
                .args(["export", "--format=otlp"])
                .env("TRACEPARENT", traceparent),
        )
        .success()
    };
    let record = |traceparent: &str| {
        let mut saxpy = isolated(example_path("saxpy"), &project.path(""));
        support::run(
            saxpy
                .arg("--log-level=debug")
                .env("TRACEPARENT", traceparent),
        )
        .success();
    };
    let other = TRACEPARENT.replace("4bf9", "1111");
    record(TRACEPARENT);
    assert!(export(&other).stdout.contains(&TRACEPARENT[3..35]));
    record("00-nonsense");
    let ran = export(&other);
    assert!(ran.stdout.contains(&other[3..35]));
    ran.assert_logged(&["TRACEPARENT is `00-nonsense`, which is no W3C trace context"]);
}

#[test]
fn a_leak_is_not_laid_on_the_latest_call_from_its_line() {
    let project = Project::new();
    let run = project.start();
    run.launch(1, 1, 10);
    run.find(&[
        overrun(1),
        changed(|it| (it.check, it.kernel) = ("leaks", None)),
    ]);
    run.finish();
    let query = "SELECT check_name FROM findings WHERE call IS NOT NULL";
    assert_eq!(
        project.json(&["sql", "--json", query]),
        [json!({ "check_name": "bounds" })]
    );
}
