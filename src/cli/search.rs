//! `ocannl-debug search`: terms in their place in the tree.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use ocannl_debug_core::config::Sources;
use ocannl_debug_trace::query::search::{Context, MAX_TERMS, Query};

use super::reading::Reader;
use super::{Misuse, Outcome, settings};

#[derive(clap::Args)]
pub struct Args {
    /// Text to find. Several terms find the smallest subtrees that hold them all
    #[arg(required = true, value_name = "TERM", value_parser = NonEmptyStringValueParser::new())]
    terms: Vec<String>,
    /// A run's directory [default: the newest under log_dir]
    #[arg(long)]
    run: Option<PathBuf>,
    /// Show all that is inside each result
    #[arg(long, short)]
    subtree: bool,
    /// Leave out the scopes around each result
    #[arg(long)]
    no_ancestors: bool,
    /// Take upper and lower case to be the same
    #[arg(long, short)]
    ignore_case: bool,
    /// Search call sites and targets too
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
        let trace = reader.open(self.run.as_deref())?;
        let found = Query {
            terms: &self.terms,
            ignore_case: self.ignore_case,
            in_sites: self.sites,
        }
        .run(&trace)?;

        let mut out = reader.stdout();
        if self.count {
            writeln!(out, "{}", found.count)?;
        } else if found.count > 0 {
            if reader.printer().colour {
                reader.style.highlights.extend_from_slice(&self.terms);
            }
            let mut is_shown = found.selector(Context {
                ancestors: !self.no_ancestors,
                subtree: self.subtree,
            });
            let (printer, mut line) = (reader.printer(), String::new());
            trace.each(|event| match is_shown(event) {
                true => out.write_all(printer.line(&mut line, event).as_bytes()),
                false => Ok(()),
            })?;
        }
        out.flush()?;

        reader.warn_of_gaps(&trace);
        for &index in &found.missing {
            reader.note("note", &format!("`{}` is in no record", self.terms[index]));
        }
        if found.is_whole_run {
            reader.note(
                "note",
                "no scope holds all the terms, only the run as a whole",
            );
        }
        Ok(if found.count > 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}
