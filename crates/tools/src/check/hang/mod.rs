//! `hang`: a launch or a wait that goes on past `hang_timeout`.
//!
//! A kernel on the CPU says itself where its warps are (`kernels`). Any other call that does not
//! return is noticed by a thread of ours. Both go on, as they may only be slow.

mod kernels;
mod loops;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Once};
use std::time::Duration;

use humantime::format_duration;
use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::Stopwatch;
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::{Cause, Ticket, order};
use ocannl_debug_trace::op::{Awaited, Op, StreamId, Subject};
use parking_lot::Mutex;

use super::findings::words;
use super::{Draft, Setup, not_checked, scope};

const CHECK: &str = "hang";
const TICK: Duration = Duration::from_millis(100);
/// How much of a stream's latest work is listed.
const LISTED: usize = 8;
const HELP: &str = "if it is only slow, raise `hang_timeout`";

pub fn install(setup: &mut Setup) {
    let hang = Hang {
        state: Arc::default(),
        watchdog: Once::new(),
    };
    let hang = Arc::new(hang);
    setup.observe_calls(hang.clone());
    setup.observe_executions(hang);
}

struct Hang {
    state: Arc<Mutex<State>>,
    watchdog: Once,
}

#[derive(Default)]
struct State {
    /// The latest work of each stream.
    latest: BTreeMap<StreamId, VecDeque<(Ticket, Arc<Cause>)>>,
    /// Those of its streams that are destroyed, oldest first.
    destroyed: VecDeque<StreamId>,
    /// The calls that are under way and not yet reported, and how long each has waited.
    calls: Vec<(Arc<Cause>, Duration)>,
    /// The launches that run on the CPU. Whoever waits for one of them has no hang of its own.
    running: Vec<kernels::Running>,
}

impl State {
    /// How long a wait may take: as long as the slowest launch in flight may. There is no limit while
    /// the check is off for one of those.
    fn timeout(&self) -> Option<Duration> {
        let limit = |(settings, number): (Arc<Settings>, _)| {
            scope::is_on(Check::Hang, &settings, number).then_some(settings.hang_timeout)
        };
        let all = self.latest.values().flatten();
        let launches = all.filter(|(ticket, cause)| {
            cause.launches().next().is_some() && !order().is_done(*ticket)
        });
        let limits: Option<Vec<_>> = launches
            .flat_map(|(_, cause)| cause.settings())
            .map(limit)
            .collect();
        limits?
            .into_iter()
            .max()
            .or_else(|| limit((settings::of(None), None)))
    }

    /// One note for each stream with work that the host has not seen finish.
    fn in_flight(&self) -> Vec<String> {
        let describe = |(&stream, latest): (&StreamId, &VecDeque<(Ticket, Arc<Cause>)>)| {
            let pending: Vec<_> = latest
                .iter()
                .filter(|(ticket, _)| !order().is_done(*ticket))
                .collect();
            let mut text = format!("in flight on {}, oldest first:", words::stream(stream));
            if pending.len() > LISTED {
                text += "\n      (earlier work is left out)";
            }
            for (_, cause) in &pending[pending.len().saturating_sub(LISTED)..] {
                let arguments = cause.op.text(&*model()).to_string();
                text += &format!(
                    "\n      {} {arguments} at {}",
                    cause.name,
                    site(cause.stack)
                );
            }
            (!pending.is_empty()).then_some(text)
        };
        self.latest.iter().filter_map(describe).collect()
    }
}

fn watch(state: &Mutex<State>) {
    let (mut stopwatch, mut last) = (Stopwatch::start(), Duration::ZERO);
    loop {
        std::thread::sleep(TICK);
        let now = stopwatch.read();
        let passed = now - std::mem::replace(&mut last, now);
        let mut state = state.lock();
        if state.running.is_empty() {
            state
                .calls
                .iter_mut()
                .for_each(|(_, waited)| *waited += passed);
        }
        let timeout = if state.calls.is_empty() {
            None
        } else {
            state.timeout()
        };
        let Some(timeout) = timeout else { continue };
        // A call may have begun just before its first tick.
        let overdue: Vec<_> = state
            .calls
            .extract_if(.., |(_, waited)| *waited > timeout + passed)
            .collect();
        let in_flight = if overdue.is_empty() {
            Vec::new()
        } else {
            state.in_flight()
        };
        drop(state);
        for (cause, _) in overdue {
            let what = match (&cause.op, cause.op.stream()) {
                (_, Some(stream)) => words::stream(stream),
                (&Op::Synchronize(Awaited::Event(event)), _) => {
                    Subject::Event(event).text(&*model()).to_string()
                }
                _ => "the device".into(),
            };
            let message = format!(
                "{} has waited for {what} for more than {}",
                cause.name,
                format_duration(timeout)
            );
            Draft::new(CHECK, "wait", message)
                .notes(in_flight.clone())
                .help(HELP)
                .caused_by(&cause)
                .report();
        }
    }
}

impl CallObserver for Hang {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let may_wait = matches!(
            call.op,
            Op::Synchronize(_)
                | Op::Query(_)
                | Op::Free { .. }
                | Op::CloseContext { .. }
                | Op::DestroyEvent { .. }
        );
        if !(may_wait || call.op.stream().is_some()) || call.captured_in.is_some() {
            return;
        }
        self.watchdog.call_once(|| {
            let state = self.state.clone();
            let thread = std::thread::Builder::new().name("ocannl-hang".into());
            if let Err(error) = thread.spawn(move || watch(&state)) {
                not_checked(
                    "`hang` in waits",
                    format!("no thread could be started: {error}"),
                );
            }
        });
        let cause = Cause::of(call);
        // An allocation or a free takes no time that is worth listing.
        let is_listed = !matches!(call.op, Op::Alloc(_) | Op::Free { .. });
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if let Some(position) = cause.position.as_ref().filter(|_| is_listed) {
            let latest = state.latest.entry(position.ticket.stream).or_default();
            latest.push_back((position.ticket, cause.clone()));
            if latest.len() > LISTED + 1 {
                latest.pop_front();
            }
        }
        state.calls.push((cause.clone(), Duration::ZERO));
        drop(guard);

        let status = proceed().status;
        let state = &mut *self.state.lock();
        state.calls.retain(|(other, _)| !Arc::ptr_eq(other, &cause));
        if !status.is_success()
            && let Some(latest) = call
                .op
                .stream()
                .and_then(|stream| state.latest.get_mut(&stream))
        {
            latest.retain(|(_, other)| !Arc::ptr_eq(other, &cause));
        }
        if let Op::DestroyStream { stream } = call.op {
            state.destroyed.push_back(stream);
            let is_busy =
                |it: &VecDeque<(Ticket, _)>| it.back().is_some_and(|it| !order().is_done(it.0));
            while let Some(over) = state
                .destroyed
                .pop_front_if(|it| !state.latest.get(it).is_some_and(is_busy))
            {
                state.latest.remove(&over);
            }
        }
    }
}
