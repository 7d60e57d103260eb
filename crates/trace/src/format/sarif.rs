//! SARIF 2.1.0: a result for each finding, on a line that a code review can show.
//!
//! Review services ask more than the schema does. Every result must have a file, which is matched by
//! its path from the repository's root, and every rule must have descriptions and help.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value as Json, json};
use xxhash_rust::xxh3::xxh3_128;

use super::checkout::{Checkout, tidy};
use super::links::{encode, file_url};
use crate::read::findings::wording;
use crate::{Findings, Format, Job, Merged};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "%SRCROOT%";

/// What the findings of a check have in common.
fn summary(check: &str) -> Option<&'static str> {
    Some(match check {
        "bounds" => "Access outside a buffer",
        "uninit" => "Read of memory that nothing wrote",
        "races" | "fences" => "Unordered accesses within a launch",
        "barriers" => "Threads that do not meet where they should",
        "nan" => "Launch that makes a NaN",
        "inf" => "Launch that makes an infinity",
        "lifetime" => "Pointer or handle that is not what a call needs",
        "hazards" => "Unordered uses of a buffer",
        "leaks" => "Memory that is never freed",
        "hang" => "Launch or wait that does not end",
        "overflow" => "32-bit product that wraps and becomes an address",
        "shadow" => "Results that differ between the GPU and the CPU",
        "assert" => "Failed assertion in a kernel",
        "trap" => "Kernel that stopped itself",
        "unsupported" => "Kernel that the CPU backend cannot run",
        _ => return None,
    })
}

fn rule(check: &str) -> Json {
    let summary = summary(check).map_or_else(|| format!("Finding of {check}"), Into::into);
    let help = format!(
        "Each result describes the first time that it happened. If it is intended, or in code that is not \
        yours, add `{check}:FILE` or `{check}:KERNEL` to the `suppress` setting of ocannl-debug."
    );
    json!({
        "id": check,
        "shortDescription": message(&summary),
        "fullDescription": message(&format!("{summary}, seen as the program ran under ocannl-debug.")),
        "help": message(&help),
    })
}

/// In a message, braces would be placeholders and `[text](1)` a link.
fn message(text: &str) -> Json {
    let text = text.replace('{', "{{").replace('}', "}}");
    match text.contains("](") {
        true => {
            json!({ "text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") })
        }
        false => json!({ "text": text }),
    }
}

fn location(path: &Path, line: u32) -> Json {
    let artifact = match path.is_absolute() {
        true => json!({ "uri": file_url(path) }),
        false => json!({ "uri": encode(path), "uriBaseId": ROOT }),
    };
    json!({ "physicalLocation": { "artifactLocation": artifact, "region": { "startLine": line.max(1) } } })
}

fn result(job: &Job, merged: &Merged, rule: usize, checkout: &Checkout) -> Json {
    let (finding, first) = (&merged.finding, merged.runs[0].0);
    let (run, directory) = (
        job.runs.get(first),
        job.members().nth(first).map_or(Path::new(""), |it| it.2),
    );
    let in_kernel = finding.file.as_deref().zip(finding.line);
    let of_call = finding.call_site.as_deref().and_then(|site| {
        let (file, line) = site.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    });
    let places = [(in_kernel, "the kernel's line"), (of_call, "the call")];
    let mut places = Vec::from_iter(places.into_iter().filter_map(|(place, role)| {
        let (file, line) = place?;
        let is_ours = Findings::saved_in(directory, file).is_some();
        let located = checkout.locate(file, run).filter(|_| !is_ours);
        let is_elsewhere = located.is_none();
        Some((
            is_elsewhere,
            location(&located.unwrap_or_else(|| tidy(file.as_ref())), line),
            role,
        ))
    }));
    // A kernel from a library, or one that was generated, is shown where the program launched it.
    places.sort_by_key(|it| it.0);
    let mut places = places.into_iter();
    let mut primary = places.next().map(|it| it.1).unwrap_or_else(|| {
        let file = tidy(&std::path::absolute(directory.join("findings.jsonl")).unwrap_or_default());
        location(
            file.strip_prefix(&checkout.0).unwrap_or(&file),
            merged.runs[0].1 as u32 + 1,
        )
    });
    let related = places.zip(1..).map(|((_, mut location, role), id)| {
        (location["id"], location["message"]) = (id.into(), message(role));
        location
    });
    if let Some(kernel) = &finding.kernel {
        primary["logicalLocations"] = json!([{ "name": kernel, "kind": "function" }]);
    }

    // The first line alone is shown where there is little room, and the level and the rule are known.
    let text = merged.describe(job);
    let text = text.split_once("]: ").map_or(&*text, |it| it.1);
    // It has no line's number, so that it stays the same while the file is edited.
    let file = &primary["physicalLocation"]["artifactLocation"]["uri"];
    let source = finding.source.as_deref().map(str::trim);
    let stable = json!([
        finding.check,
        finding.kernel,
        file,
        source,
        wording(finding)
    ]);
    json!({
        "ruleId": finding.check,
        "ruleIndex": rule,
        "level": finding.severity,
        "message": message(text),
        "locations": [primary],
        "relatedLocations": Vec::from_iter(related),
        "occurrenceCount": finding.count.max(1),
        "partialFingerprints": { "finding/v1": format!("{:032x}", xxh3_128(stable.to_string().as_bytes())) },
    })
}

pub fn write(job: &Job, out: &mut impl Write) -> io::Result<()> {
    let (findings, damage) = job.findings();
    let checkout = Checkout::find(job.runs.first());
    let mut checks = Vec::from_iter(findings.iter().map(|it| it.finding.check));
    checks.sort_unstable();
    checks.dedup();
    let results = findings.iter().map(|it| {
        let rule = checks.partition_point(|&check| check < it.finding.check);
        result(job, it, rule, &checkout)
    });
    let notices = job.notices().into_iter().chain(Format::Sarif.notices(job));
    let notices = notices.map(|it| json!({ "level": "warning", "message": message(&it) }));
    let root = format!("file://{}/", encode(&checkout.0).trim_end_matches('/'));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "ocannl-debug",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(checks.iter().map(|check| rule(check))),
            } },
            // A line that could not be read may have been an error.
            "invocations": [{
                "executionSuccessful": job.unchecked().is_none() && damage.is_empty(),
                "toolExecutionNotifications": Vec::from_iter(notices),
            }],
            "originalUriBaseIds": { ROOT: { "uri": root } },
            "results": Vec::from_iter(results),
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &log)?;
    out.write_all(b"\n")
}

#[cfg(test)]
mod tests {
    use ocannl_debug_core::config::Check;

    #[test]
    fn every_check_has_a_rule() {
        let all = Check::among(&[Check::All, Check::Inf, Check::Overflow, Check::Fences]);
        let lacking = Vec::from_iter(all.filter(|it| super::summary(it.word()).is_none()));
        assert_eq!(lacking, []);
    }
}
