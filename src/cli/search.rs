//! `ocannl-debug search`: terms in their place in the tree.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use ocannl_debug_core::config::Sources;
use ocannl_debug_trace::Bookmark;
use ocannl_debug_trace::query::search::{Context, MAX_TERMS, Query};

use super::reading::{Ranks, Reader};
use super::{Misuse, Outcome, settings};

#[derive(clap::Args)]
pub struct Args {
    /// Text to find. With several terms, each result is the smallest scope that holds them all
    #[arg(required = true, value_name = "TERM", value_parser = NonEmptyStringValueParser::new())]
    terms: Vec<String>,
    /// A run's directory, such as log_files/app, or one that holds a job's runs [default: the newest run]
    #[arg(long)]
    run: Option<PathBuf>,
    #[command(flatten)]
    ranks: Ranks,
    /// Also print the lines inside each result that is a scope
    #[arg(long, short)]
    subtree: bool,
    /// Leave out the scopes around each result
    #[arg(long)]
    no_ancestors: bool,
    /// Ignore the difference between upper and lower case
    #[arg(long, short)]
    ignore_case: bool,
    /// Also search the file, line and module that each line came from
    #[arg(long)]
    sites: bool,
    /// Print only the number of results
    #[arg(long, short)]
    count: bool,
}

impl Args {
    /// Exits with 1 when there is no result, as `grep` does.
    pub fn run(self, sources: &Sources) -> Outcome {
        if self.terms.len() > MAX_TERMS {
            return Err(Misuse(format!("a search can have at most {MAX_TERMS} terms")).into());
        }
        let mut reader = Reader::new(&settings(sources)?);
        let job = reader.open_job(self.run.as_deref(), &self.ranks)?;
        let query = Query {
            terms: &self.terms,
            ignore_case: self.ignore_case,
            in_sites: self.sites,
        };
        let found = job.runs.iter().map(|run| query.run(run));
        let found = found.collect::<Result<Vec<_>, _>>()?;
        let count: u64 = found.iter().map(|it| it.count).sum();

        let mut out = reader.stdout();
        if self.count {
            writeln!(out, "{count}")?;
        } else {
            if reader.printer().colour {
                reader.style.highlights.extend_from_slice(&self.terms);
            }
            let context = Context {
                ancestors: !self.no_ancestors,
                subtree: self.subtree,
            };
            let mut is_shown = Vec::from_iter(found.iter().map(|it| it.selector(context)));
            let (printers, mut line) = (reader.printer().for_each_run(&job), String::new());
            let with_results = (0..found.len()).filter(|&run| found[run].count > 0);
            let starts = with_results.map(|run| (run, Bookmark::default()));
            job.each_after(starts, |run, event| match is_shown[run](event) {
                true => out.write_all(printers[run].line(&mut line, event).as_bytes()),
                false => Ok(()),
            })?;
        }
        out.flush()?;

        reader.warn_of_gaps_in(&job);
        for (index, term) in self.terms.iter().enumerate() {
            if found.iter().all(|it| it.missing.contains(&index)) {
                reader.note("note", &format!("`{term}` is in no record"));
            }
        }
        if found.iter().any(|it| it.is_whole_run) {
            let runs = job.name_all((0..found.len()).filter(|&run| found[run].is_whole_run));
            let of = job
                .single()
                .map_or_else(|| format!("in {runs}, "), |_| String::new());
            reader.note(
                "note",
                &format!("{of}no scope holds all the terms, only the run as a whole"),
            );
        }
        Ok(if count > 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
