//! The facts that head a report, of a run or of a job.

use std::io::{self, Write};

use ocannl_debug_core::logging::Escaped;
use rustc_hash::FxHashMap;

use crate::{Job, Trace};

/// A fact about a run: a label, and its text.
pub type Labelled = (&'static str, String);

impl Trace {
    /// The facts that head a report, each with its label.
    pub fn overview(&self) -> Vec<Labelled> {
        let catalog = &self.catalog;
        let mut facts = vec![
            ("command", catalog.run.command_line()),
            ("directory", catalog.run.directory.clone()),
            (
                "started",
                format!("{}, as process {}", catalog.run.clock(0), catalog.run.pid),
            ),
        ];
        facts.extend(
            catalog
                .devices
                .iter()
                .map(|device| ("device", format!("{device} ({})", catalog.backend))),
        );
        let set = catalog.run.settings.iter().filter(|setting| setting.is_set);
        facts.extend(set.map(|setting| ("setting", setting.to_string())));
        facts.extend(self.omission().map(|omission| ("note", omission)));
        facts.push(("ending", self.ending()));
        facts
    }

    /// Writes the overview as comments, but for the ending, which goes after the records.
    pub fn write_heading(&self, out: &mut impl Write) -> io::Result<()> {
        write_heading(self.overview(), out)
    }
}

impl Job {
    /// As [`Trace::overview`]. A fact that only some of the runs share says which.
    pub fn overview(&self) -> Vec<Labelled> {
        if let Some(run) = self.single() {
            return run.overview();
        }
        let mut facts = vec![("job", self.name_all(0..self.runs.len()))];
        let first = self
            .runs
            .iter()
            .filter(|run| run.catalog.run.pid != 0)
            .map(|run| &run.catalog.run);
        facts.extend(
            first
                .min_by_key(|run| run.started)
                .map(|run| ("started", run.clock(0).to_string())),
        );
        let (mut order, mut sharers) = (Vec::new(), FxHashMap::<Labelled, Vec<usize>>::default());
        for (index, run) in self.runs.iter().enumerate() {
            let host = run.placement.host.clone().map(|host| ("host", host));
            let own = host.into_iter().chain(run.overview());
            for fact in own.filter(|it| !["started", "ending"].contains(&it.0)) {
                let runs = sharers.entry(fact.clone()).or_default();
                order.extend(runs.is_empty().then_some(fact));
                runs.extend((runs.last() != Some(&index)).then_some(index));
            }
        }
        let labels = Vec::from_iter(order.iter().map(|it| it.0));
        order.sort_by_cached_key(|fact| labels.iter().position(|&label| label == fact.0));
        facts.extend(order.into_iter().map(|fact| match &sharers[&fact] {
            runs if runs.len() == self.runs.len() => fact,
            runs => (
                fact.0,
                format!("{}: {}", self.name_all(runs.iter().copied()), fact.1),
            ),
        }));
        facts.extend(self.endings().into_iter().map(|it| ("ending", it.0)));
        facts
    }

    /// As [`Trace::write_heading`].
    pub fn write_heading(&self, out: &mut impl Write) -> io::Result<()> {
        write_heading(self.overview(), out)
    }

    /// Writes the comments that go after the records.
    pub fn write_endings(&self, out: &mut impl Write) -> io::Result<()> {
        write_comments(self.endings().into_iter().map(|it| ("ending", it.0)), out)
    }
}

fn write_heading(facts: Vec<Labelled>, out: &mut impl Write) -> io::Result<()> {
    write_comments(facts.into_iter().filter(|it| it.0 != "ending"), out)
}

pub fn write_comments(
    mut facts: impl Iterator<Item = Labelled>,
    out: &mut impl Write,
) -> io::Result<()> {
    facts.try_for_each(|(label, text)| writeln!(out, "# {label}: {}", Escaped(&text)))
}
