//! Everything that is made from the journal, at exit or later by the command.

#[cfg(feature = "cli")]
mod checkout;
#[cfg(feature = "db")]
pub mod db;
#[cfg(feature = "cli")]
mod dot;
mod ending;
mod fields;
mod html;
#[cfg(feature = "cli")]
mod jsonl;
#[cfg(feature = "cli")]
mod junit;
pub mod line;
pub mod links;
mod markdown;
#[cfg(feature = "cli")]
mod otlp;
mod overview;
mod perfetto;
#[cfg(feature = "cli")]
mod sarif;

use std::io::{self, BufWriter, Write};
use std::slice;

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
    #[cfg(feature = "cli")]
    /// Spans for OpenTelemetry, as OTLP/JSON
    Otlp,
    #[cfg(feature = "cli")]
    /// The findings on their lines, for code review
    Sarif,
    #[cfg(feature = "cli")]
    /// The findings and how each run ended, as a test report
    Junit,
}

impl Format {
    /// Writes the whole of `trace`.
    pub fn write(self, trace: &Trace, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        match self {
            #[cfg(feature = "cli")]
            Self::Jsonl => jsonl::write(slice::from_ref(trace), &mut out),
            Self::Text => write_text(trace, style, &mut out),
            Self::Html => html::write(slice::from_ref(trace), None, style, &mut out),
            Self::Markdown => markdown::write(trace, style, &mut out),
            Self::Perfetto => perfetto::write(
                slice::from_ref(trace),
                trace.overview(),
                &trace.notices(),
                &mut out,
            ),
            #[cfg(feature = "cli")]
            Self::Dot => dot::write(trace, &mut out),
            #[cfg(feature = "cli")]
            Self::Otlp => otlp::write(slice::from_ref(trace), &mut out),
            #[cfg(feature = "cli")]
            Self::Sarif | Self::Junit => {
                self.write_job(&Trace::open(trace.journal())?.into(), style, &mut out)
            }
        }?;
        out.flush()
    }

    /// Writes all the runs of `job`.
    #[cfg(feature = "cli")]
    pub fn write_job(self, job: &Job, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        if let Some(trace) = job
            .single()
            .filter(|_| !matches!(self, Self::Sarif | Self::Junit))
        {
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
            Self::Html => html::write(&job.runs, Some(job), style, &mut out),
            Self::Jsonl => jsonl::write(&job.runs, &mut out),
            Self::Text => write_job_text(job, style, &mut out),
            Self::Perfetto => perfetto::write(&job.runs, job.overview(), &job.notices(), &mut out),
            Self::Otlp => otlp::write(&job.runs, &mut out),
            Self::Sarif => sarif::write(job, &mut out),
            Self::Junit => junit::write(job, &mut out),
            Self::Markdown | Self::Dot => one_run_only(),
        }?;
        out.flush()
    }

    /// What it lacks of `job`, beyond the job's own [notices](Job::notices).
    #[cfg(feature = "cli")]
    pub fn notices(self, job: &Job) -> Vec<String> {
        match self {
            Self::Otlp => otlp::notices(&job.runs),
            Self::Sarif | Self::Junit => job
                .findings()
                .1
                .into_iter()
                .chain(job.unchecked())
                .collect(),
            _ => Vec::new(),
        }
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
            #[cfg(feature = "cli")]
            Self::Otlp => "otlp.json",
            #[cfg(feature = "cli")]
            Self::Sarif => "sarif",
            #[cfg(feature = "cli")]
            Self::Junit => "xml",
        }
    }
}

fn write_text(trace: &Trace, style: &Style, out: &mut impl Write) -> io::Result<()> {
    trace.write_heading(out)?;
    let (printer, mut line) = (line::Printer::plain(style), String::new());
    trace.each(|event| out.write_all(printer.line(&mut line, event).as_bytes()))?;
    let notes = trace.damage().into_iter().map(|it| ("note", it));
    overview::write_comments(notes.chain([("ending", trace.ending())]), out)
}

#[cfg(feature = "cli")]
fn write_job_text(job: &Job, style: &Style, out: &mut impl Write) -> io::Result<()> {
    job.write_heading(out)?;
    let (printers, mut line) = (line::Printer::plain(style).for_each_run(job), String::new());
    job.each(|run, event| out.write_all(printers[run].line(&mut line, event).as_bytes()))?;
    overview::write_comments(job.notices().into_iter().map(|it| ("note", it)), out)?;
    job.write_endings(out)
}
