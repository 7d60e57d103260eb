//! `debug.log`: a line for each record, written before the program goes on.
//!
//! A call's line is written before the call, saying `in flight`. Its duration then overwrites those
//! words, so each call is one line, and a log that stops short shows what was going on.

use std::fmt::Write as _;
use std::io;
use std::os::unix::fs::FileExt;

use ocannl_debug_core::guest::KeptFile;
use ocannl_debug_core::logging::Escaped;

use super::{NewRecord, Written};
use crate::format::line::{self, Printer};
use crate::op::Op;
use crate::read::Tree;
use crate::store::catalog::{Catalog, Fact};
use crate::store::record::{Outcome, Record, ThreadId};
use crate::{Ending, Options, RunDir, RunInfo, Style, Unit};

/// The bytes that a duration may take.
const SLOT: usize = 13;

pub struct Flushing {
    file: KeptFile,
    length: u64,
    catalog: Catalog,
    tree: Tree,
    style: Style,
    in_flight: Vec<InFlight>,
}

struct InFlight {
    call: (ThreadId, u64),
    /// Where the duration goes.
    slot: u64,
    /// The line up to there, to repeat if the call fails.
    start: String,
}

impl Flushing {
    pub fn create(directory: &RunDir, options: &Options, run: &RunInfo) -> io::Result<Self> {
        let mut log = Self {
            file: directory.keep(&format!("{}.log", options.stem))?,
            length: 0,
            catalog: Catalog {
                run: run.clone(),
                ..Catalog::default()
            },
            tree: Tree::default(),
            style: options.style.clone(),
            in_flight: Vec::new(),
        };
        log.append(&format!(
            "# {}, started {}\n",
            Escaped(&run.command_line()),
            run.clock(0)
        ))?;
        Ok(log)
    }

    pub fn learn(&mut self, facts: Vec<Fact>) {
        facts.into_iter().for_each(|fact| self.catalog.apply(fact));
    }

    pub fn write(&mut self, written: Written, entry: &NewRecord<'_>) -> io::Result<()> {
        let record = Record {
            time: written.time,
            body: entry.body.clone(),
        };
        let op = entry.op.unwrap_or(&Op::Plain);
        let event = self
            .tree
            .place(&self.catalog, written.thread(), record, op, None);
        if !event.has_line() {
            return Ok(());
        }
        let printer = Printer {
            one_line: true,
            ..Printer::plain(&self.style)
        };
        let mut text = String::new();
        printer.write_subject(&mut text, &event);
        if event.op().is_some() {
            self.in_flight.push(InFlight {
                call: (written.thread(), written.time),
                slot: self.length + text.len() as u64,
                start: text.clone(),
            });
            _ = write!(text, "{:>SLOT$}", line::IN_FLIGHT);
        } else {
            printer.write_outcome(&mut text, &event);
        }
        printer.write_location(&mut text, &event);
        text.push('\n');
        self.append(&text)
    }

    pub fn complete(&mut self, call: Written, outcome: Outcome) -> io::Result<()> {
        let Some(index) = self
            .in_flight
            .iter()
            .rposition(|it| it.call == (call.thread(), call.time))
        else {
            return Ok(());
        };
        let InFlight { slot, start, .. } = self.in_flight.swap_remove(index);
        if slot + SLOT as u64 > self.length {
            return Ok(());
        }
        let shown = |style: &Style| {
            style
                .duration(outcome.duration)
                .map_or(String::new(), |it| format!(" {it}"))
        };
        let mut duration = shown(&self.style);
        if duration.len() > SLOT {
            duration = shown(&Style {
                unit: Some(Unit::Seconds),
                ..self.style.clone()
            });
        }
        if let Some(padding) = SLOT.checked_sub(duration.len()) {
            self.write_at(slot, &(" ".repeat(padding) + &duration))?;
        }
        match outcome.status.and_then(|id| self.catalog.statuses.get(&id)) {
            Some(status) if status.failure => {
                self.append(&format!("{start} -> {}\n", Escaped(&status.name)))
            }
            _ => Ok(()),
        }
    }

    pub fn finish(&mut self, ending: &Ending) -> io::Result<()> {
        self.append(&format!("# {}\n", Escaped(&ending.to_string())))
    }

    fn append(&mut self, text: &str) -> io::Result<()> {
        self.write_at(self.length, text)?;
        self.length += text.len() as u64;
        Ok(())
    }

    fn write_at(&mut self, offset: u64, text: &str) -> io::Result<()> {
        self.file.get()?.write_all_at(text.as_bytes(), offset)
    }
}
