//! `ocannl-debug export`: a run or a job in another format, made from its journal.

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use ocannl_debug_core::config::Sources;
use ocannl_debug_trace::Format;

use super::reading::{Ranks, Reader};
use super::{Misuse, Outcome, settings};

#[derive(clap::Args)]
pub struct Args {
    /// A run's directory, or one that holds a job's runs [default: the newest run, or for sarif and junit
    /// the latest of each program]
    run: Option<PathBuf>,
    #[command(flatten)]
    ranks: Ranks,
    /// The format to write
    #[arg(long, short, ignore_case = true)]
    format: Format,
    /// Where to write it [default: stdout]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let reader = Reader::new(&settings(sources)?);
        let run = self.run.as_deref();
        let job = match self.format {
            Format::Sarif | Format::Junit => reader.open_all(run)?,
            Format::Markdown | Format::Dot if self.ranks.all_ranks => {
                return Err(Misuse("`markdown` and `dot` show one run; name a rank's directory and leave out `--all-ranks`".into()).into());
            }
            Format::Markdown | Format::Dot => reader.open(run)?.into(),
            _ => reader.open_job(run, &self.ranks)?,
        };
        match self.output.filter(|path| path.as_os_str() != "-") {
            None => self
                .format
                .write_job(&job, &reader.style, &mut reader.stdout())?,
            Some(path) if job.is_stored_in(&path) => {
                return Err(Misuse(format!(
                    "{} is part of the journal that is being read",
                    path.display()
                ))
                .into());
            }
            Some(path) => File::create(&path)
                .and_then(|mut file| self.format.write_job(&job, &reader.style, &mut file))
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?,
        }
        reader.warn_of_gaps_in(&job);
        reader.warn(&self.format.notices(&job));
        Ok(ExitCode::SUCCESS)
    }
}
