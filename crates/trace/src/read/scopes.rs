//! How each scope ends, from a pass of its own, for formats that say so where the scope begins.

use std::io;

use super::{Event, Trace};
use crate::store::record::{Body, ThreadId};

/// The ends of a trace's scopes.
pub struct ScopeEnds {
    /// By the time and thread of the start, which hold even if a live run drops records meanwhile.
    ends: Vec<Stored>,
    results: Vec<Box<str>>,
    /// The time of the last record.
    pub last_time: u64,
}

struct Stored {
    start: u64,
    duration: u64,
    thread: ThreadId,
    /// Twice the index of the result, and one more for a panic.
    result: u32,
}

/// How a scope ended.
#[derive(Clone, Copy)]
pub struct ScopeEnd<'a> {
    pub duration: u64,
    /// Empty if it has none.
    pub result: &'a str,
    pub panicked: bool,
}

impl ScopeEnds {
    /// Reads the whole trace.
    pub fn of(trace: &Trace) -> io::Result<Self> {
        let mut this = Self {
            ends: Vec::new(),
            results: vec!["".into()],
            last_time: 0,
        };
        trace.each(|event| {
            this.last_time = event.time;
            if let (
                Body::Leave {
                    statement,
                    panicked,
                },
                Some(duration),
            ) = (&event.body, event.duration)
            {
                let index = if statement.text.is_empty() {
                    0
                } else {
                    this.results.len()
                };
                this.results
                    .extend((index > 0).then(|| statement.text.into()));
                let result = 2 * index as u32 + u32::from(*panicked);
                this.ends.push(Stored {
                    start: event.time - duration,
                    duration,
                    thread: event.thread,
                    result,
                });
            }
            Ok(())
        })?;
        this.ends
            .sort_unstable_by_key(|end| (end.start, end.thread));
        Ok(this)
    }

    /// The end of the scope that begins with `event`, if it is one and has ended.
    pub fn get(&self, event: &Event<'_>) -> Option<ScopeEnd<'_>> {
        let Body::Enter(_) = event.body else {
            return None;
        };
        let index = self
            .ends
            .binary_search_by_key(&(event.time, event.thread), |end| (end.start, end.thread));
        let Stored {
            duration, result, ..
        } = self.ends[index.ok()?];
        Some(ScopeEnd {
            duration,
            result: &self.results[result as usize / 2],
            panicked: result % 2 == 1,
        })
    }

    /// What a scope returned, or the name of a call's result other than success.
    pub fn result<'a>(&'a self, event: &Event<'a>) -> Option<&'a str> {
        let returned = self
            .get(event)
            .map(|end| end.result)
            .filter(|it| !it.is_empty());
        returned.or(event.status.map(|status| status.name.as_str()))
    }
}
