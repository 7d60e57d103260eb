//! Measures when work runs on the device, with a pair of events around it.
//!
//! It never waits. Pairs are collected once the driver says that they are done, which it is asked
//! at the next submission to their stream and after each of the program's own waits and queries.
//!
//! Events tell only the time between two of them. So each start is placed relative to the one
//! before it on its stream, and pulled back into the window in which it must have happened: after
//! it was submitted, and before it was seen to be done.

use std::collections::VecDeque;

use ocannl_debug_sys::abi::{CUevent, Driver, Status};
use ocannl_debug_trace::op::{ContextId, Op, StreamId};
use ocannl_debug_trace::{Journal, Work};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use crate::driver::{Call, Outcome, Proceed};

/// With this many pairs outstanding on a stream, the oldest is given up. Drivers queue far fewer.
const MAX_PENDING: usize = 8192;

pub struct DeviceTimes {
    journal: &'static Journal,
    streams: Mutex<FxHashMap<StreamId, Lane>>,
}

struct Lane {
    driver: &'static Driver,
    context: ContextId,
    pending: VecDeque<Pair>,
    /// The start event that was collected last, and its time on the journal's clock.
    anchor: Option<(CUevent, u64)>,
    unused: Vec<CUevent>,
    is_destroyed: bool,
}

struct Pair {
    work: Work,
    submitted: u64,
    events: [CUevent; 2],
}

impl DeviceTimes {
    pub fn new(journal: &'static Journal) -> Self {
        Self {
            journal,
            streams: Mutex::default(),
        }
    }

    /// Makes `call`, and measures `work` if it has any.
    pub fn observe(&self, call: &Call<'_>, work: Option<Work>, proceed: Proceed<'_>) -> Outcome {
        if let Some(work) =
            work.filter(|_| call.captured_in.is_none() && call.driver.runs_work(call.stream))
        {
            return self.measure(call, work, proceed);
        }
        if let Op::CloseContext {
            context,
            last: true,
            ..
        } = call.op
        {
            self.collect_all();
            // The context takes its events along.
            self.streams().retain(|_, lane| lane.context != context);
        }
        let outcome = proceed();
        if let Op::DestroyStream { stream } = call.op
            && let Some(lane) = self.streams().get_mut(&stream)
        {
            lane.is_destroyed = true;
        }
        if matches!(
            call.op,
            Op::Synchronize(_) | Op::Query(_) | Op::DestroyStream { .. }
        ) {
            self.collect_all();
        }
        outcome
    }

    /// Records all work that is done by now.
    fn collect_all(&self) {
        self.streams().retain(|_, lane| {
            lane.collect(self.journal);
            let is_over = lane.is_destroyed && lane.pending.is_empty();
            if is_over {
                let events = lane
                    .unused
                    .iter()
                    .copied()
                    .chain(lane.anchor.map(|anchor| anchor.0));
                // SAFETY: these events are ours, and are not used again.
                events.for_each(|event| _ = unsafe { lane.driver.cuEventDestroy_v2(event) });
            }
            !is_over
        });
    }

    fn measure(&self, call: &Call<'_>, work: Work, proceed: Proceed<'_>) -> Outcome {
        let new = || Lane {
            driver: call.driver,
            context: call.context,
            pending: VecDeque::new(),
            anchor: None,
            unused: Vec::new(),
            is_destroyed: false,
        };
        let events = self
            .streams()
            .entry(work.stream)
            .or_insert_with(new)
            .take_events();
        let Some(events @ [start, end]) = events else {
            return proceed();
        };
        // A full queue makes these calls wait, so the lock is not held across them.
        // SAFETY: the driver checks the handles.
        let record = |event| unsafe { call.driver.cuEventRecord(event, call.stream) }.is_success();
        let submitted = self.journal.now();
        let has_start = record(start);
        let outcome = proceed();
        let is_measured = has_start && outcome.status.is_success() && record(end);

        if let Some(lane) = self.streams().get_mut(&work.stream) {
            match is_measured {
                true => lane.pending.push_back(Pair {
                    work,
                    submitted,
                    events,
                }),
                false => lane.unused.extend(events),
            }
            lane.collect(self.journal);
        }
        outcome
    }

    fn streams(&self) -> MutexGuard<'_, FxHashMap<StreamId, Lane>> {
        self.streams.lock()
    }
}

impl Lane {
    fn take_events(&mut self) -> Option<[CUevent; 2]> {
        if self.pending.len() >= MAX_PENDING {
            self.pending
                .pop_front()
                .into_iter()
                .for_each(|oldest| self.unused.extend(oldest.events));
        }
        while self.unused.len() < 2 {
            let mut event = CUevent::default();
            // SAFETY: the pointer is to a live value.
            unsafe { self.driver.cuEventCreate(&mut event, 0) }
                .result()
                .ok()?;
            self.unused.push(event);
        }
        Some([self.unused.pop()?, self.unused.pop()?])
    }

    fn collect(&mut self, journal: &Journal) {
        let driver = self.driver;
        // SAFETY: the driver checks the handle.
        let is_over =
            |pair: &mut Pair| unsafe { driver.cuEventQuery(pair.events[1]) } != Status::NOT_READY;
        let between = |from, to| {
            let mut milliseconds = 0.0f32;
            // SAFETY: the pointer is to a live value, and the driver checks the handles.
            let status = unsafe { driver.cuEventElapsedTime(&mut milliseconds, from, to) };
            status
                .is_success()
                .then_some((f64::from(milliseconds) * 1e6) as u64)
        };
        driver.beside_captures(|| {
            while let Some(Pair {
                work,
                submitted,
                events: [start, end],
            }) = self.pending.pop_front_if(is_over)
            {
                self.unused.push(end);
                // After a fault on the device, events tell nothing.
                let Some(duration) = between(start, end) else {
                    self.unused.push(start);
                    continue;
                };
                let chained = self
                    .anchor
                    .and_then(|(event, time)| Some(time + between(event, start)?));
                let time = chained
                    .unwrap_or(0)
                    .min(journal.now().saturating_sub(duration))
                    .max(submitted);
                journal.ran(work, time, time + duration);
                self.unused
                    .extend(self.anchor.replace((start, time)).map(|anchor| anchor.0));
            }
        });
    }
}
