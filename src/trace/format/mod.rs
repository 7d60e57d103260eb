//! Everything that is made from the journal, at exit or later by the command.

#[cfg(feature = "db")]
pub mod db;
mod dot;
mod html;
mod jsonl;
pub mod line;
mod links;
mod markdown;
mod perfetto;

use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use super::directory::Listing;
use super::store::catalog::Fact;
use super::store::{CATALOG, JOURNAL};
use super::write::{append_fact, system};
use super::{Ending, Options, RunDir, Style, Trace};
use crate::config::DebugBackend;
use crate::logging::Escaped;

/// A format that is written as a stream of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// A JSON object for each call, scope or message
    Jsonl,
    /// The tree that `show` prints
    Text,
    /// A page with a summary, a timeline and a searchable tree
    Html,
    /// A nested list for each thread
    Markdown,
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// The flow of data between kernels and copies, for Graphviz
    Dot,
}

impl Format {
    /// Writes the whole of `trace`.
    pub fn write(self, trace: &Trace, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            Self::Jsonl => jsonl::write(trace, &mut out),
            Self::Text => write_text(trace, style, &mut out),
            Self::Html => html::write(trace, style, &mut out),
            Self::Markdown => markdown::write(trace, style, &mut out),
            Self::Perfetto => perfetto::write(trace, &mut out),
            Self::Dot => dot::write(trace, &mut out),
        }?;
        out.flush()
    }
}

impl Trace {
    /// The facts that head a report, each with its label.
    pub fn overview(&self) -> Vec<(&'static str, String)> {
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
        let mut facts = self.overview();
        facts.pop();
        facts
            .iter()
            .try_for_each(|(label, text)| writeln!(out, "# {label}: {}", Escaped(text)))
    }
}

fn write_text(trace: &Trace, style: &Style, out: &mut impl Write) -> io::Result<()> {
    trace.write_heading(out)?;
    let (printer, mut line) = (line::Printer::plain(style), String::new());
    trace.each(|event| out.write_all(printer.line(&mut line, event).as_bytes()))?;
    trace
        .damage()
        .iter()
        .try_for_each(|damage| writeln!(out, "# note: {}", Escaped(damage)))?;
    writeln!(out, "# ending: {}", Escaped(&trace.ending()))
}

/// Writes the formats that `options` ask for. One that fails does not stop the others.
pub(super) fn write_chosen(directory: &RunDir, options: &Options) -> io::Result<()> {
    let write = |backend: DebugBackend| {
        let (extension, format) = match backend {
            DebugBackend::Flushing => return Ok(()),
            DebugBackend::Db => ("db", None),
            DebugBackend::Text => ("txt", Some(Format::Text)),
            DebugBackend::Html => ("html", Some(Format::Html)),
            DebugBackend::Markdown => ("md", Some(Format::Markdown)),
            DebugBackend::Perfetto => ("perfetto.json", Some(Format::Perfetto)),
        };
        let name = format!("{}.{extension}", options.stem);
        let written = directory.replace(&name, |mut file, path| {
            let trace = Trace::open(&directory.path().join(format!("{}.{JOURNAL}", options.stem)))?;
            // This runs in an exit handler of someone else's program.
            let written = catch_unwind(AssertUnwindSafe(|| match format {
                Some(format) => format.write(&trace, &options.style, &mut file),
                None => write_db(&trace, path),
            }));
            written.unwrap_or_else(|_| Err(io::Error::other("a bug in ocannl-debug")))
        });
        written
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {name}: {error}")))
    };
    let mut result = Ok(());
    for &backend in &options.formats {
        result = result.and(system::survive_size_limit(|| write(backend)));
    }
    result
}

#[cfg(feature = "db")]
use db::write as write_db;

#[cfg(not(feature = "db"))]
fn write_db(_: &Trace, _: &std::path::Path) -> io::Result<()> {
    let message = "this build lacks the `db` feature; `ocannl-debug sql` reads the journal, and `debug_backend=none` ends this warning";
    Err(io::Error::new(io::ErrorKind::Unsupported, message))
}

/// Does for process `pid`, which has died, what it would have done at exit: notes its `ending` and
/// writes the formats. Returns its directory, if it has an unfinished run.
pub fn conclude(options: &Options, pid: u32, ending: Ending) -> Option<PathBuf> {
    let run = Listing::all(&options.log_dir)
        .into_iter()
        .find(|run| run.pid() == pid && !run.is_in_use())?;
    let directory = RunDir::resume(&run).ok()?;
    let trace = Trace::open(run.path())
        .ok()
        .filter(|trace| trace.catalog.ending.is_none())?;
    let stem = trace.journal().file_stem()?.to_string_lossy().into_owned();
    let concluded = append_fact(
        &trace.journal().with_extension(CATALOG),
        &Fact::Ended { time: None, ending },
    )
    .and_then(|()| {
        write_chosen(
            &directory,
            &Options {
                stem,
                ..options.clone()
            },
        )
    });
    if let Err(error) = concluded {
        (options.warn)(&format!("{}: {error}", run.path().display()));
    }
    Some(run.path().into())
}
