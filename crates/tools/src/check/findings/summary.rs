//! The lines that end a checked run. They say what was not checked too, so that silence is never
//! taken for health.

use std::fmt::Write;

use ocannl_debug_core::config::Check;
use ocannl_debug_core::logging::Level;

use super::Severity;
use super::ledger::{Ledger, level};
use super::outputs::from_here;
use super::words::{counted, first_few};

/// How many findings are listed, and how many things that were not checked.
const LISTED: usize = 20;
const NARROWING: &str = "`check_launches` and kernels' tables";

/// There is none when nothing was asked for.
pub fn of(ledger: &Ledger, launches: u64) -> Option<(Level, String)> {
    if ledger.checks.is_empty() && ledger.unchecked.is_empty() {
        return None;
    }
    let [errors, warnings] =
        [Severity::Error, Severity::Warning].map(|kind| ledger.standing(kind) as u64);
    let mut text = format!(
        "ocannl-debug: summary: {} and {}",
        counted(errors, "error"),
        counted(warnings, "warning")
    );
    if !ledger.checks.is_empty() {
        _ = write!(text, " in {}", counted(launches, "launch"));
        let (for_some, for_all) = ledger
            .checks
            .iter()
            .partition(|it| ledger.for_some.contains(it));
        for (heading, checks) in [("checks", for_all), ("checks for some kernels", for_some)] {
            let names: Vec<_> = Vec::into_iter(checks)
                .map(|check: &Check| check.word())
                .collect();
            if !names.is_empty() {
                _ = write!(text, "\n  = {heading}: {}", names.join(", "));
            }
        }
        let left_out = counted(ledger.left_out, "launch");
        _ = match (launches, ledger.left_out) {
            (0, 0) => write!(text, "\n  = no kernel was checked, as none was launched"),
            (0, _) => write!(
                text,
                "\n  = no kernel was checked, as {NARROWING} left out all of {left_out}"
            ),
            (_, 0) => Ok(()),
            _ => write!(text, "\n  = {NARROWING} left out {left_out}"),
        };
    }

    let standing = ledger
        .entries
        .iter()
        .filter(|entry| !entry.untaken.is_empty());
    let findings = standing.map(|entry| {
        let finding = &entry.finding;
        let tests = match finding.tests.is_empty() {
            true => String::new(),
            false => format!(" (in {})", first_few(3, finding.tests.iter().cloned())),
        };
        let brief = from_here(&finding.in_brief());
        format!("{} × {brief}{tests}", finding.count)
    });
    list(&mut text, findings);
    let taken = ledger.entries.len() as u64 - errors - warnings;
    if taken > 0 {
        let _ = write!(text, "\n  = the program took {}", counted(taken, "finding"));
    }
    if ledger.suppressed > 0 {
        let _ = write!(
            text,
            "\n  = `suppress` hid {}",
            counted(ledger.suppressed, "occurrence")
        );
    }
    list(&mut text, ledger.remarks.iter().cloned());
    let unchecked = ledger
        .unchecked
        .iter()
        .map(|((what, why), &count)| match count {
            1 => format!("not checked: {what}, as {why}"),
            _ => format!("not checked: {what} ({count} times), as {why}"),
        });
    list(&mut text, unchecked);

    let gaps = ledger.unchecked.len() as u64 + u64::from(launches == 0);
    let level = match (errors, warnings + gaps) {
        (0, 0) => Level::INFO,
        (0, _) => level(Severity::Warning),
        _ => level(Severity::Error),
    };
    Some((level, text))
}

fn list(text: &mut String, mut lines: impl Iterator<Item = String>) {
    text.extend(
        lines
            .by_ref()
            .take(LISTED)
            .map(|line| format!("\n  = {line}")),
    );
    if let more @ 1.. = lines.count() {
        let _ = write!(text, "\n  = and {more} more of those");
    }
}
