//! The job of docs/ci.md, with its `run:` steps in a shell. GitHub's own actions are left out.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::desk::Desk;
use super::scripts::script_for;
use super::{CHECKOUT, page, read};
use crate::support;

fn workflow() -> String {
    let mut blocks = page::blocks(&read("docs/ci.md"), "yaml");
    assert_eq!(blocks.len(), 1);
    blocks.remove(0)
}

/// The lines of each step that has `run:`.
fn steps() -> Vec<Vec<String>> {
    let workflow = workflow();
    let scripts = workflow.split("\n      - ").filter_map(|step| {
        let script = step.split_once(" run:")?.1.strip_prefix(" |\n").unwrap();
        Some(script.lines().map(|line| line.trim().into()).collect())
    });
    scripts.collect()
}

/// Runs the steps on a project whose test passes in spite of a race.
fn run_job(is_run: impl Fn(&str) -> bool, prepare: impl Fn(&mut Command)) {
    let desk = Desk::new();
    let (project, temporary) = (desk.project(), tempfile::tempdir().unwrap());
    let program = project.join("any-cuda-program");
    fs::remove_file(&program).unwrap();
    symlink(support::example_path("race"), program).unwrap();
    fs::create_dir(project.join("third_party")).unwrap();
    symlink(CHECKOUT, project.join("third_party/ocannl-debug")).unwrap();
    let added_to_path = temporary.path().join("path");
    fs::write(&added_to_path, "").unwrap();

    let mut failed = Vec::new();
    for mut lines in steps() {
        lines.retain(|line| is_run(line));
        let runner = r#"set -e; while read -r it; do PATH=$it:$PATH; done <"$GITHUB_PATH""#;
        let mut shell = desk.shell(&format!("{runner}\n{}", lines.join("\n")));
        shell.env("RUNNER_TEMP", temporary.path());
        prepare(shell.env("GITHUB_PATH", &added_to_path));
        let ran = support::run(&mut shell);
        if !ran.status().success() {
            failed.push(ran.stdout);
        }
    }
    let [tests] = &failed[..] else {
        panic!("the tests should be the one step that fails: {failed:#?}");
    };
    assert!(tests.contains("test result: ok. 1 passed"), "{tests}");
    assert!(tests.contains("the checks found 1 error"), "{tests}");

    let workflow = workflow();
    let uploaded = |input: &str| {
        let (_, rest) = workflow.rsplit_once(&format!(" {input}: ")).unwrap();
        project.join(rest.lines().next().unwrap())
    };
    let sarif: serde_json::Value =
        serde_json::from_slice(&fs::read(uploaded("sarif_file")).unwrap()).unwrap();
    assert_eq!(sarif["runs"][0]["results"][0]["ruleId"], "races");
    let has_findings = |run: &Path| run.join("findings.jsonl").exists();
    let mut runs = fs::read_dir(uploaded("path")).unwrap();
    assert!(runs.any(|run| has_findings(&run.unwrap().path())));
}

#[test]
fn the_ci_job_fails_for_a_race_and_leaves_what_it_uploads() {
    run_job(|line| script_for(line).is_none(), |_| ());
}

#[test]
#[ignore = "builds the wheel, and installs it with pip"]
fn needs_minutes_the_ci_job_builds_and_installs_the_wheel() {
    // pip and cargo need the settings and the caches of the real home.
    let at_home = |shell: &mut Command| {
        shell.env("HOME", std::env::var_os("HOME").unwrap());
        shell.env_remove("XDG_CONFIG_HOME");
    };
    run_job(|_| true, at_home);
}
