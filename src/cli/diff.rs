//! `ocannl-debug diff`: where two runs first part, in their calls and in what their kernels gave.

use std::io::{self, Write};
use std::path::PathBuf;

use ocannl_debug_core::config::{Settings, Sources};
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_tools::replay::diff::{self, captures_of};
use ocannl_debug_trace::query::diff::{Parting, differing_settings, first_parting};
use ocannl_debug_trace::{Printer, Trace};

use super::reading::Reader;
use super::{Misuse, Outcome, settings};

#[derive(clap::Args)]
pub struct Args {
    /// A run's directory, whose lines are marked with `-`
    #[arg(value_name = "RUN")]
    first: PathBuf,
    /// Another run's directory, whose lines are marked with `+`
    #[arg(value_name = "RUN")]
    second: PathBuf,
    /// How many lines to show before and after the difference
    #[arg(long, short = 'C', value_name = "N", default_value_t = 3)]
    context: usize,
}

impl Args {
    /// Exits with 1 when the runs differ, as `diff` does.
    pub fn run(self, sources: &Sources) -> Outcome {
        let settings = settings(sources)?;
        let reader = Reader::new(&settings);
        let paths = [&self.first, &self.second];
        let [first, second] = paths.map(|path| reader.open(Some(path)));
        let captures = [(&first, paths[0]), (&second, paths[1])].map(|(run, path)| {
            let directory = run.as_ref().ok().and_then(|run| run.journal().parent());
            captures_of(directory.unwrap_or(path))
        });
        // Captures need no trace around them.
        let has_captures = captures.iter().all(|all| !all.is_empty());
        let mut differ = false;
        if !has_captures || (first.is_ok() && second.is_ok()) {
            differ = self.compare_traces(&reader, [&first?, &second?])?;
            if has_captures {
                writeln!(reader.stdout())?;
            }
        }
        if has_captures {
            differ |= compare_captures(&reader, &captures, &settings)?;
        }
        Ok(u8::from(differ).into())
    }

    fn compare_traces(&self, reader: &Reader, runs: [&Trace; 2]) -> io::Result<bool> {
        let parting = first_parting(
            runs,
            Printer {
                one_line: true,
                ..reader.printer()
            },
            self.context,
        )?;
        let endings = runs.map(Trace::ending);

        let mut out = reader.stdout();
        match &parting {
            Some(parting) => self.write_parting(&mut out, parting)?,
            None => writeln!(
                out,
                "The runs have the same {} records, apart from addresses and times.",
                runs[0].record_count()
            )?,
        }
        if endings[0] != endings[1] {
            writeln!(
                out,
                "\nEndings:\n- {}\n+ {}",
                Escaped(&endings[0]),
                Escaped(&endings[1])
            )?;
        }
        let differ = parting.is_some() || endings[0] != endings[1];
        if differ {
            write_settings(&mut out, runs)?;
        }
        out.flush()?;
        runs.into_iter().for_each(|run| reader.warn_of_gaps(run));
        Ok(differ)
    }

    fn write_parting(&self, out: &mut impl Write, parting: &Parting) -> io::Result<()> {
        writeln!(
            out,
            "--- {}\n+++ {}",
            self.first.display(),
            self.second.display()
        )?;
        write!(
            out,
            "The runs first differ after {} lines of a thread",
            parting.alike
        )?;
        match parting.threads {
            1 => writeln!(out, ":"),
            threads => writeln!(out, ", the earliest of {threads} threads that differ:"),
        }?;
        parting
            .before
            .iter()
            .try_for_each(|line| write!(out, "  {line}"))?;
        for (sign, lines) in ['-', '+'].into_iter().zip(&parting.after) {
            lines
                .iter()
                .try_for_each(|line| write!(out, "{sign} {line}"))?;
            if lines.is_empty() {
                writeln!(out, "{sign} (nothing more)")?;
            }
        }
        Ok(())
    }
}

fn compare_captures(
    reader: &Reader,
    [first, second]: &[Vec<PathBuf>; 2],
    settings: &Settings,
) -> Result<bool, Box<dyn std::error::Error>> {
    let found = diff::compare([first, second], settings).map_err(|it| Misuse(it.to_string()))?;
    let mut out = reader.stdout();
    writeln!(out, "{}", found.lines.join("\n"))?;
    out.flush()?;
    Ok(found.differs)
}

/// The settings that differ, which are often the reason.
fn write_settings(out: &mut impl Write, runs: [&Trace; 2]) -> io::Result<()> {
    let mut heading = "\nSettings:\n";
    for pair in differing_settings(runs) {
        write!(out, "{}", std::mem::take(&mut heading))?;
        for (sign, setting) in ['-', '+'].into_iter().zip(pair) {
            if let Some(setting) = setting {
                writeln!(out, "{sign} {}", Escaped(&setting.to_string()))?;
            }
        }
    }
    Ok(())
}
