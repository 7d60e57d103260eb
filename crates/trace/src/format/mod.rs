//! Everything that is made from the journal, at exit or later by the command.

#[cfg(feature = "db")]
pub mod db;
#[cfg(feature = "cli")]
mod dot;
mod ending;
mod fields;
mod html;
#[cfg(feature = "cli")]
mod jsonl;
pub mod line;
mod links;
mod markdown;
mod perfetto;

use std::io::{self, BufWriter, Write};

use ocannl_debug_core::logging::Escaped;

pub use self::ending::{conclude, write_chosen};
#[cfg(feature = "cli")]
pub use self::fields::distinct_keys;
#[cfg(feature = "cli")]
use super::Job;
use super::{Style, Trace};

/// A format that is written as a stream of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    #[cfg(feature = "cli")]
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
    #[cfg(feature = "cli")]
    /// The flow of data between kernels and copies, for Graphviz
    Dot,
}

impl Format {
    /// Writes the whole of `trace`.
    pub fn write(self, trace: &Trace, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            #[cfg(feature = "cli")]
            Self::Jsonl => jsonl::write(trace, &mut out),
            Self::Text => write_text(trace, style, &mut out),
            Self::Html => html::write(trace, style, &mut out),
            Self::Markdown => markdown::write(trace, style, &mut out),
            Self::Perfetto => perfetto::write(trace, &mut out),
            #[cfg(feature = "cli")]
            Self::Dot => dot::write(trace, &mut out),
        }?;
        out.flush()
    }

    /// Writes all the runs of `job`.
    #[cfg(feature = "cli")]
    pub fn write_job(self, job: &Job, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        if let Some(trace) = job.single() {
            return self.write(trace, style, out);
        }
        let one_run_only = || {
            let name = format!("{self:?}").to_lowercase();
            let message =
                format!("`{name}` shows one run, and this is a job; name a rank's directory");
            Err(io::Error::new(io::ErrorKind::Unsupported, message))
        };
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            Self::Html => one_run_only(),

            Self::Jsonl | Self::Text | Self::Perfetto | Self::Markdown | Self::Dot => {
                one_run_only()
            }
        }?;
        out.flush()
    }

    fn extension(self) -> &'static str {
        match self {
            #[cfg(feature = "cli")]
            Self::Jsonl => "jsonl",
            Self::Text => "txt",
            Self::Html => "html",
            Self::Markdown => "md",
            Self::Perfetto => "perfetto.json",
            #[cfg(feature = "cli")]
            Self::Dot => "dot",
        }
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
