//! `findings.jsonl`, as two ranks of a job have it, and every report that is made from it.

use std::hint::black_box;
use std::{fs, io};

use ocannl_debug::config::Settings;
use ocannl_debug_trace::query::ranks::JobStats;
use ocannl_debug_trace::{Findings, Format, Job, Style, db};
use serde_json::{Value, json};

use super::{Target, files, in_repository, scratch};

pub const FINDINGS: Target = Target {
    name: "findings",
    read: |input| report(input).expect("damaged findings must not stop a report"),
    seeds,
    sources: &[
        "crates/trace/src/store/finding.rs",
        "crates/trace/src/read/findings.rs",
        "crates/trace/src/format/sarif.rs",
    ],
};

/// The frozen samples, alone and followed by a finding that has each optional field in turn.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = files("tests/data/checks", "findings-v1.jsonl");
    let sample = files("tests/data/trace-v2", "findings.jsonl").remove(0);
    for fields in [
        json!({"file": "tests/data/checks/faults.cu", "source": "a[i] = 0;", "ptx_line": 3}),
        json!({"file": "log_files/app/sources/k.cu", "scope": "step > forward"}),
        json!({"check": "leaks", "severity": "warning", "file": null, "kernel": null}),
        json!({"tests": ["test_a.py::test_b[1]", "c"], "taken": true}),
    ] {
        let mut finding: Value = serde_json::from_slice(&sample).unwrap();
        let fields = fields.as_object().unwrap().clone();
        finding.as_object_mut().unwrap().extend(fields);
        seeds.push([&sample, finding.to_string().as_bytes()].concat());
    }
    seeds.push(sample);
    seeds
}

fn report(input: &[u8]) -> io::Result<bool> {
    let directory = scratch("job");
    for run in ["app-0", "app-1"].map(|it| directory.join(it)) {
        if !run.exists() {
            fs::create_dir_all(&run)?;
            for name in ["debug.journal", "debug.catalog"] {
                let sample = in_repository("tests/data/trace-v2").join(name);
                fs::copy(sample, run.join(name))?;
            }
        }
        fs::write(run.join("findings.jsonl"), input)?;
    }
    let job = Job::of_all(&directory).expect("two runs");
    let write = |format: Format| {
        let mut out = Vec::new();
        format.write_job(&job, &Style::from(&Settings::default()), &mut out)?;
        assert!(!out.contains(&0x1b), "a terminal would obey it");
        io::Result::Ok(out)
    };
    // Making all of them each time would leave the fuzzer few tries.
    match input.len() % 5 {
        0 => drop(serde_json::from_slice::<Value>(&write(Format::Sarif)?)?),
        1 => drop(write(Format::Junit)?),
        2 => drop(write(Format::Html)?),
        3 => db::write(&job.runs[0], ":memory:".as_ref())?,
        _ => drop(black_box(JobStats::of(&job, 0..=u64::MAX, true)?)),
    }
    Ok(Findings::read(job.runs[0].directory()).damage.is_empty())
}
