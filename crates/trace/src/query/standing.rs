//! Where a run stood at its end, and what went wrong first.

use std::io;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::{Body, Event, Findings, Severity, ThreadId, Trace};

/// Where one thread of a run stood at the end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Standing {
    /// The scopes that were open, outermost first.
    pub scopes: Vec<String>,
    /// The call that had not returned, or else the last record.
    pub record: Option<String>,
    /// Whether it is such a call.
    pub in_flight: bool,
    /// Whether the run is damaged, and may have got further than this.
    pub is_partial: bool,
}

/// What a run's failure began with.
#[derive(Clone, Debug, Serialize)]
pub struct Failure {
    /// When, on the job's clock.
    pub time_ns: u64,
    /// If this is false, the time is that of the last record, and the run died at some later time.
    pub is_timed: bool,
    /// A finding, a failed call, a logged error, or how the run ended.
    pub cause: String,
}

/// Where to read a record again. Formatting every record in passing would take longer than the sums.
#[derive(Clone, Copy)]
struct Spot {
    address: u64,
    thread: ThreadId,
    time: u64,
}

#[derive(Default)]
struct Thread {
    open: Vec<Spot>,
    last: Option<Spot>,
    in_flight: Option<Spot>,
}

/// Follows a pass over a run, and remembers where each thread is.
#[derive(Default)]
pub struct Tracker {
    threads: FxHashMap<ThreadId, Thread>,
    /// The first failed call or logged error since the program last got work done. Programs probe
    /// with calls that fail, and go on.
    trouble: Option<Spot>,
    /// The time of the last record.
    last_time: u64,
}

impl Tracker {
    pub fn follow(&mut self, event: &Event<'_>) {
        self.last_time = event.time;
        // Our own messages say nothing of where the program was.
        if !event.has_line() || event.is_our_report() {
            return;
        }
        let spot = Spot {
            address: event.address,
            thread: event.thread,
            time: event.time,
        };
        let thread = self.threads.entry(event.thread).or_default();
        thread.open.truncate(event.nesting);
        thread.last = Some(spot);
        if let Body::Enter(_) = event.body {
            thread.open.push(spot);
        }
        if event.is_in_flight() {
            thread.in_flight = Some(spot);
        } else if event.is_alarming() {
            self.trouble.get_or_insert(spot);
        } else if event.done().is_some() && event.work().is_some() {
            self.trouble = None;
        }
    }

    /// That of the thread which tells the most: one in a call, or else in a scope, or else the last.
    pub fn standing(&self, trace: &Trace) -> io::Result<Standing> {
        let interest = |it: &&Thread| {
            (
                it.in_flight.is_some(),
                !it.open.is_empty(),
                it.last.map(|it| it.time),
            )
        };
        let Some(thread) = self.threads.values().max_by_key(interest) else {
            return Ok(Standing::default());
        };
        let content =
            |it: &Spot| trace.revisit(it.address, it.thread, it.time, |event| event.content());
        let scopes: io::Result<Vec<_>> = thread.open.iter().map(content).collect();
        Ok(Standing {
            scopes: scopes?.into_iter().flatten().collect(),
            record: describe(thread.in_flight.or(thread.last), trace)?,
            in_flight: thread.in_flight.is_some(),
            is_partial: !trace.damage().is_empty(),
        })
    }

    /// A run has failed if a check found an error in it, or if it did not end well.
    pub fn failure(&self, trace: &Trace) -> io::Result<Option<Failure>> {
        let at = |time, is_timed, cause| Failure {
            time_ns: trace.job_time(time),
            is_timed,
            cause,
        };
        let mut findings = Findings::read(trace.directory());
        findings
            .all
            .retain(|it| it.severity == Severity::Error && !it.taken);
        findings.all.truncate(1);
        let found = findings
            .all
            .iter()
            .zip(findings.leads(trace)?)
            .map(|(finding, lead)| {
                // With no message left, it went with the oldest records or with the damaged end.
                let time = match (lead.message, trace.catalog.dropped) {
                    (Some(message), _) => message.time,
                    (None, dropped) if dropped.records > 0 => dropped.until,
                    (None, _) => self.last_time,
                };
                at(time, true, finding.in_brief())
            });
        // A finding is made during the call that fails for it, and says more.
        if let Some(found) = found.into_iter().next() {
            return Ok(Some(found));
        }
        if trace.ended_well() || trace.has_lost_ending() {
            return Ok(None);
        }
        let trouble = self.trouble.zip(describe(self.trouble, trace)?);
        let trouble = trouble.map(|(spot, cause)| at(spot.time, true, cause));
        let ended = trace.catalog.ended;
        let ending = at(
            ended.unwrap_or(self.last_time),
            ended.is_some(),
            trace.ending(),
        );
        Ok(trouble.or((!trace.is_live()).then_some(ending)))
    }
}

fn describe(spot: Option<Spot>, trace: &Trace) -> io::Result<Option<String>> {
    let Some(spot) = spot else { return Ok(None) };
    trace.revisit(spot.address, spot.thread, spot.time, |event| {
        let mut text = event.content();
        match event.body {
            Body::Enter(_) => text.insert_str(0, "the start of "),
            Body::Leave { .. } => text.insert_str(0, "the end of "),
            _ => {}
        }
        text.extend(event.status.map(|it| format!(" -> {}", it.name)));
        let site = event.site().filter(|it| !it.file.is_empty());
        text.extend(site.map(|it| format!(" at {}", it.place(true))));
        text
    })
}
