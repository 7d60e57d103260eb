//! Names the launches that may have caused a sticky error.
//!
//! A kernel's fault is returned by whichever call comes after it, so the call that fails is seldom
//! the culprit. The culprit is among the launches that no wait has yet seen through.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::site;
use crate::abi::Status;
use crate::driver::order::{Order, Ticket};
use crate::driver::{Call, Observer, Proceed, model};
use crate::logging::{self, Level};
use crate::op::{Awaited, Op};
use crate::probe::Cause;

/// How many places of launching are listed.
const LISTED: usize = 32;

/// Follows launches until they are known to have ended well.
pub struct Suspects {
    /// `launch_blocking`: wait after each launch, so that there is only ever one.
    blocking: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    order: Order,
    pending: VecDeque<Suspect>,
    /// The last launch that did not fit in the list.
    left_out: Option<Ticket>,
    reported: bool,
}

/// The launches of one kernel, on one stream, from one place.
struct Suspect {
    latest: Arc<Cause>,
    ticket: Ticket,
    repeated: bool,
}

impl Suspects {
    /// With `blocking`, it waits for each launch.
    pub fn new(blocking: bool) -> Self {
        Self {
            blocking,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_for(&self, call: &Call<'_>, awaited: Awaited) {
        if !call.driver.runs_work(call.stream) {
            return;
        }
        let status = call.driver.wait_for_stream(call.stream);
        if status.is_success() {
            self.state().order.finish(call, awaited);
        } else if status.is_sticky() && !std::mem::replace(&mut self.state().reported, true) {
            let (launch, site) = (call.op.text(&*model()).to_string(), site(call.stack));
            let text = format!("error: {status} in {launch}\n  = launched at {site}");
            logging::report(Level::ERROR, text);
        }
    }
}

impl Observer for Suspects {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let status = proceed().status;
        if status.is_sticky() {
            let report = self.state().report(call, status);
            return report
                .into_iter()
                .for_each(|text| logging::report(Level::ERROR, text));
        }
        if !status.is_success() || call.captured_in.is_some() {
            return;
        }
        let mut state = self.state();
        match (&call.op, call.op.stream()) {
            (Op::Launch(_) | Op::LaunchGraph { .. }, Some(stream)) => {
                let ticket = state.order.submit(call, stream).ticket;
                state.add(call, ticket);
                drop(state);
                if self.blocking {
                    self.wait_for(call, Awaited::Stream(stream));
                }
            }
            (op, _) => {
                // A fresh context starts with a clean slate.
                state.reported &= !matches!(op, Op::CloseContext { last: true, .. });
                state.order.note(call);
            }
        }
    }
}

impl State {
    fn add(&mut self, call: &Call<'_>, ticket: Ticket) {
        let is_same = |old: &Suspect| {
            old.ticket.stream == ticket.stream
                && std::ptr::eq(old.latest.stack, call.stack)
                && old.latest.op.kernel() == call.op.kernel()
        };
        let same = self.pending.iter().position(is_same);
        let same = same.and_then(|index| self.pending.remove(index));
        self.pending.push_back(Suspect {
            latest: Cause::of(call),
            ticket,
            repeated: same.is_some_and(|old| !self.order.is_done(old.ticket)),
        });
        if self.pending.len() > LISTED {
            self.pending.retain(|old| !self.order.is_done(old.ticket));
        }
        if self.pending.len() > LISTED {
            self.left_out = self.pending.pop_front().map(|oldest| oldest.ticket);
        }
    }

    /// The report, the first time. Every later call returns the same error.
    fn report(&mut self, call: &Call<'_>, status: Status) -> Option<String> {
        if std::mem::replace(&mut self.reported, true) {
            return None;
        }
        self.pending
            .retain(|suspect| !self.order.is_done(suspect.ticket));
        let (function, place) = (call.function.name(), site(call.stack));
        let mut text = format!(
            "error: {function} at {place} returned {status}, a fault in earlier work on the device"
        );
        if self.pending.is_empty() {
            text += "\n  = no launch was seen since the last good synchronization, so it came \
                     from work that is not logged, such as a library's own";
            return Some(text);
        }
        text += "\n  = launched since the last good synchronization, oldest first:";
        if self
            .left_out
            .is_some_and(|ticket| !self.order.is_done(ticket))
        {
            text += "\n      (earlier launches are left out)";
        }
        for suspect in &self.pending {
            let launch = suspect.latest.op.text(&*model()).to_string();
            let again = if suspect.repeated {
                " (and before, from the same place)"
            } else {
                ""
            };
            let _ = write!(
                text,
                "\n      {launch} at {}{again}",
                site(suspect.latest.stack)
            );
        }
        if self.pending.len() > 1 || self.pending[0].repeated {
            text += "\n  = help: run with `--ocannl_launch_blocking` to pin it on one";
        }
        Some(text)
    }
}
