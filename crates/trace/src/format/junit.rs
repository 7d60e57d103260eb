//! JUnit's XML: a test case for each finding, and one for the way in which each run ended.
//!
//! An error is a failure, and a warning passes with its text as output. That is how they bear on the
//! exit code of `ocannl-debug run`.

use std::io::{self, Write};

use ocannl_debug_core::logging::Escaped;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::checkout::Checkout;
use super::fields::distinct_keys;
use crate::{Format, Job, Severity};

const TOOL: &str = "ocannl-debug";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Passed,
    Failure,
    Error,
    Skipped,
}

struct Case {
    class: &'static str,
    name: String,
    file: Option<String>,
    verdict: Verdict,
    message: String,
    text: String,
}

impl Case {
    fn of_run(name: &str, verdict: Verdict, message: String) -> Self {
        let (name, text) = (name.into(), message.clone());
        Self {
            class: "runs",
            name,
            file: None,
            verdict,
            message,
            text,
        }
    }
}

/// `text` without what XML forbids even when it is escaped.
fn legal(text: &str) -> String {
    let lines = Vec::from_iter(text.split('\n').map(|line| Escaped(line).to_string()));
    lines
        .join("\n")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn cases(job: &Job) -> Vec<Case> {
    let checkout = Checkout::find(job.runs.first());
    let (findings, damage) = job.findings();
    let mut cases = Vec::from_iter(findings.into_iter().map(|mut merged| {
        let (run, file) = (job.runs.get(merged.runs[0].0), &mut merged.finding.file);
        if let Some(path) = file.as_deref().and_then(|file| checkout.locate(file, run)) {
            *file = Some(path.display().to_string());
        }
        let finding = &merged.finding;
        let kernel = finding
            .kernel
            .iter()
            .map(|it| format!(" in {}", finding.shortened(it)));
        let place = finding.place().map(|it| format!(" at {it}"));
        Case {
            class: finding.check,
            // Reports follow a case from one run to the next by its name, so that has no sizes.
            name: finding.check.to_owned() + &String::from_iter(kernel.chain(place)),
            file: finding.file.clone(),
            verdict: match finding.severity {
                Severity::Error => Verdict::Failure,
                Severity::Warning => Verdict::Passed,
            },
            message: finding.headline(),
            text: merged.describe(job),
        }
    }));
    // It may have been an error, so the report must not pass.
    cases.extend(
        damage
            .into_iter()
            .map(|it| Case::of_run("unreadable finding", Verdict::Error, it)),
    );
    cases.extend(job.runs.iter().map(|run| {
        let verdict = match (run.ended_well(), run.is_live() || run.has_lost_ending()) {
            (true, _) => Verdict::Passed,
            (_, true) => Verdict::Skipped,
            _ => Verdict::Error,
        };
        Case::of_run(&run.title, verdict, run.ending())
    }));
    // A run that keeps no trace has nothing wrong with it, but how it ended is not known.
    let unread = job.unread.iter();
    cases.extend(unread.map(|it| Case::of_run(&it.title, Verdict::Skipped, it.error.to_string())));
    cases.extend(
        job.absent()
            .map(|it| Case::of_run(&it, Verdict::Skipped, "left no run".into())),
    );
    cases.extend(
        job.unchecked()
            .map(|why| Case::of_run("checks", Verdict::Skipped, why)),
    );
    cases
}

pub fn write(job: &Job, out: &mut impl Write) -> io::Result<()> {
    let cases = cases(job);
    let count = |verdict| {
        cases
            .iter()
            .filter(|it| it.verdict == verdict)
            .count()
            .to_string()
    };
    let totals = [
        ("name", TOOL.to_owned()),
        ("tests", cases.len().to_string()),
        ("failures", count(Verdict::Failure)),
        ("errors", count(Verdict::Error)),
        ("skipped", count(Verdict::Skipped)),
    ];
    let totals = totals.iter().map(|(key, value)| (*key, value.as_str()));
    let notices = [job.notices(), Format::Junit.notices(job)]
        .concat()
        .join("\n");

    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = xml
        .create_element("testsuites")
        .with_attributes(totals.clone().take(4));
    all.write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite.write_inner_content(|xml| {
            // Reports keep only one of the cases that have one name.
            let names = distinct_keys(cases.iter().map(|it| it.name.as_str()));
            cases
                .iter()
                .zip(names)
                .try_for_each(|(case, name)| write_case(xml, case, &name))?;
            let notes = xml.create_element("system-err");
            notes
                .write_text_content(BytesText::new(&legal(&notices)))
                .map(drop)
        })?;
        Ok(())
    })?;
    out.write_all(b"\n")
}

fn write_case(xml: &mut Writer<impl Write>, case: &Case, name: &str) -> io::Result<()> {
    let mut element = xml.create_element("testcase");
    let class = format!("{TOOL}.{}", case.class);
    for (key, value) in [
        ("classname", Some(&*class)),
        ("name", Some(name)),
        ("file", case.file.as_deref()),
    ] {
        element = element.with_attributes(value.map(legal).as_deref().map(|value| (key, value)));
    }
    let with_outcome = element.write_inner_content(|xml| {
        let (tag, message) = match case.verdict {
            Verdict::Passed => ("system-out", None),
            Verdict::Failure => ("failure", Some(legal(&case.message))),
            Verdict::Error => ("error", Some(legal(&case.message))),
            Verdict::Skipped => ("skipped", Some(legal(&case.message))),
        };
        let outcome = xml
            .create_element(tag)
            .with_attributes(message.as_deref().map(|it| ("message", it)));
        outcome
            .write_text_content(BytesText::new(&legal(&case.text)))
            .map(drop)
    });
    with_outcome.map(drop)
}
