//! The host's own accesses to pinned memory that a copy is still using.
//!
//! On `cpu` a copy is over when its call returns, so a program that forgets to wait would pass. Until
//! the host has waited, the source is therefore watched for changes, and the destination does not get
//! its bytes. Whatever could tell the host that the copy is done, or needs those bytes, ends that.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Once, Weak};
use std::time::{Duration, Instant};

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::{Call, CallObserver, Detail, Proceed, model};
use ocannl_debug_layer::execution::{Afterwards, Execution, ExecutionObserver, LibraryRun};
use ocannl_debug_layer::work::{Cause, order};
use ocannl_debug_ptx::ByteSet;
use ocannl_debug_sys::host::loan::{Loan, Touch};
use ocannl_debug_trace::op::{BufferId, MemoryKind, Op, Place};
use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashSet;

use crate::check::ends::ends;
use crate::check::findings::words;
use crate::check::{Draft, Setup, not_checked, scope};

/// The latest copies are followed, up to this many and this size.
const MOST_COPIES: usize = 64;
const MOST_BYTES: u64 = 1 << 30;
/// After this long a copy counts as done, so that a host which polls its destination goes on.
const LONGEST: Duration = Duration::from_secs(2);

/// A call with one of these in its name may wait, or use memory in ways that are not decoded.
const UNFOLLOWED: [&str; 9] = [
    "Elapsed",
    "Memcpy",
    "Synchronize",
    "Launch",
    "Value",
    "MemOp",
    "Callback",
    "Semaphore",
    "Free",
];
/// After one of these, a graph may tell the host how far it has got.
const TELLING_NODES: [&str; 4] = [
    "cuGraphAddHostNode",
    "cuGraphAddNode",
    "cuGraphAddBatchMemOp",
    "cuGraphAddEvent",
];

pub fn install(setup: &mut Setup) {
    let pinned = Arc::new_cyclic(|this| Pinned {
        this: this.clone(),
        state: Mutex::default(),
        ending: ReentrantMutex::new(()),
        timer: Once::new(),
    });
    setup.observe_calls(pinned.clone());
    setup.observe_executions(pinned.clone());
    setup.at_exit(move || pinned.end(|_| true));
}

struct Pinned {
    this: Weak<Self>,
    state: Mutex<State>,
    /// Held until what was found is reported, so that the program cannot end while the timer's thread does that.
    ending: ReentrantMutex<()>,
    timer: Once,
}

#[derive(Default)]
struct State {
    /// What the calls that have yet to return have copied.
    rows: Vec<Row>,
    flights: VecDeque<Flight>,
    /// The buffers whose pages are the program's own.
    registered: FxHashSet<BufferId>,
    are_graphs_telling: bool,
}

struct Row {
    cause: Arc<Cause>,
    bytes: Range<u64>,
    is_download: bool,
}

/// The pinned memory of one call's copies, until the host has waited for them.
struct Flight {
    cause: Arc<Cause>,
    since: Instant,
    loans: Vec<(Row, Loan)>,
}

fn kind_at(address: u64) -> Option<MemoryKind> {
    Some(model().buffers.holding(address)?.new.kind)
}

impl Flight {
    fn overlaps(&self, range: &Range<u64>) -> bool {
        self.loans
            .iter()
            .any(|(row, _)| row.bytes.start < range.end && range.start < row.bytes.end)
    }

    fn bytes(&self) -> u64 {
        self.loans
            .iter()
            .map(|(row, _)| row.bytes.end - row.bytes.start)
            .sum()
    }

    /// Gives the memory back, with the first thing that the host did to it too early.
    fn land(self) -> Option<(Row, Touch)> {
        let touches = self
            .loans
            .into_iter()
            .filter_map(|(row, loan)| Some((row, loan.end()?)));
        touches.reduce(|first, _| first)
    }
}

impl Pinned {
    /// Stops following the copies that `is_over` picks.
    fn end(&self, mut is_over: impl FnMut(&Flight) -> bool) {
        let (_ending, mut state) = (self.ending.lock(), self.state.lock());
        let (over, going): (VecDeque<_>, _) = state.flights.drain(..).partition(|it| is_over(it));
        state.flights = going;
        let touches: Vec<_> = over.into_iter().filter_map(Flight::land).collect();
        drop(state);
        touches.iter().for_each(report);
    }

    fn begin(&self, cause: &Arc<Cause>, state: &mut State, mut rows: Vec<Row>) {
        let bytes: u64 = rows.iter().map(|row| row.bytes.end - row.bytes.start).sum();
        if bytes + state.flights.iter().map(Flight::bytes).sum::<u64>() > MOST_BYTES {
            return not_checked(
                "`hazards` between the host and a copy",
                "over 1 GiB was in flight",
            );
        }
        // A graph may copy from a place and then to it.
        rows.sort_by_key(|row| !row.is_download);
        let (mut lent, mut loans) = (ByteSet::default(), Vec::new());
        for row in rows {
            let buffer = model().buffers.holding(row.bytes.start).copied();
            let is_new = !lent.intersects(row.bytes.clone())
                && !state.flights.iter().any(|it| it.overlaps(&row.bytes));
            let Some(buffer) = buffer.filter(|_| is_new) else {
                continue;
            };
            lent.insert(row.bytes.clone());
            let addresses = row.bytes.start as usize..row.bytes.end as usize;
            let mapping_end =
                (!state.registered.contains(&buffer.new.buffer)).then_some(buffer.end() as usize);
            // SAFETY: the program has lent these bytes to a copy, until it waits for that. A pinned buffer
            // that it did not register is a mapping of the backend's, and its loans end before it is freed.
            let loan = unsafe {
                if row.is_download {
                    Loan::withhold(addresses, mapping_end)
                } else {
                    Loan::watch(addresses)
                }
            };
            loans.extend(loan.map(|loan| (row, loan)));
        }
        state.flights.push_back(Flight {
            cause: cause.clone(),
            since: Instant::now(),
            loans,
        });
        self.timer.call_once(|| {
            let this = self.this.clone();
            let run = move || {
                while let Some(this) = this.upgrade() {
                    std::thread::sleep(LONGEST / 2);
                    this.end(|flight| flight.since.elapsed() > LONGEST);
                }
            };
            // Without it, only a host that polls is held up.
            _ = std::thread::Builder::new()
                .name("ocannl-copies".into())
                .spawn(run);
        });
    }
}

impl CallObserver for Pinned {
    fn observe(&self, call: &Call<'_>, _: Proceed<'_>) {
        let (name, is_captured) = (call.function.name(), call.captured_in.is_some());
        let mut state = self.state.lock();
        match call.op {
            Op::HostFunction { .. } | Op::Stream { .. } if is_captured => {
                state.are_graphs_telling |= !name.contains("Captur")
            }
            Op::Plain | Op::AddNode { .. } | Op::Graph { .. } => {
                state.are_graphs_telling |= TELLING_NODES.iter().any(|it| name.starts_with(it))
            }
            _ => {}
        }
        if state.flights.is_empty() || is_captured {
            return;
        }
        drop(state);
        let ends_all = match call.op {
            Op::Copy(copy) => !copy.asynchronous,
            _ if matches!(call.detail, Detail::Part(_)) => false,
            Op::Alloc(_) | Op::Free { .. } => call.op.stream().is_none(),
            Op::LaunchGraph { .. }
            | Op::HostFunction { .. }
            | Op::CloseContext { .. }
            | Op::UnloadModule { .. } => true,
            Op::Plain | Op::Stream { .. } => UNFOLLOWED.iter().any(|word| name.contains(word)),
            _ => false,
        };
        let addresses = |(place, span, _)| {
            let Place::Buffer { buffer, offset } = place else {
                return None;
            };
            let start = model().buffers.get(buffer)?.start + offset;
            Some(start..start.saturating_add(span))
        };
        let needed: Vec<_> = ends(&call.op).filter_map(addresses).collect();
        self.end(|flight| ends_all || needed.iter().any(|range| flight.overlaps(range)));
    }
}

impl ExecutionObserver for Pinned {
    fn wants_reach(&self, _: &Execution<'_>) -> bool {
        let state = self.state.lock();
        !(state.flights.is_empty() && state.rows.is_empty())
    }

    /// The kernel may read what was copied, or set a flag that the host waits for.
    fn reaching(&self, allocation: &Range<u64>) {
        if matches!(
            kind_at(allocation.start),
            Some(MemoryKind::Pinned | MemoryKind::Managed)
        ) {
            self.state.lock().rows.clear();
            self.end(|_| true);
        }
    }

    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        run.uses.iter().for_each(|used| self.reaching(&used.span()));
        None
    }

    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
        // What has queued behind a host function runs on another thread, and really is late.
        let is_now = Cause::current().is_some_and(|it| Arc::ptr_eq(&it, cause));
        if !is_now || !matches!(cause.op, Op::Copy(_) | Op::LaunchGraph { .. }) {
            return;
        }
        for (start, is_download) in [(from, false), (to, true)] {
            if let Some(start) = start.filter(|&it| kind_at(it) == Some(MemoryKind::Pinned)) {
                let rows = &mut self.state.lock().rows;
                match rows.last_mut() {
                    Some(last)
                        if Arc::ptr_eq(&last.cause, cause)
                            && (last.bytes.end, last.is_download) == (start, is_download) =>
                    {
                        last.bytes.end += bytes
                    }
                    _ => rows.push(Row {
                        cause: cause.clone(),
                        bytes: start..start + bytes,
                        is_download,
                    }),
                }
            }
        }
    }

    fn returning(&self, call: &Call<'_>, cause: Option<&Arc<Cause>>, has_failed: bool) {
        let is_done = |cause: &Cause| {
            cause
                .position
                .as_ref()
                .is_none_or(|it| order().may_be_done(it.ticket))
        };
        let mut state = self.state.lock();
        match call.op {
            Op::Alloc(new) if call.function.name().starts_with("cuMemHostRegister") => {
                _ = state.registered.insert(new.buffer)
            }
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } => _ = state.registered.remove(&buffer),
            _ => {}
        }
        if let Some(cause) = cause {
            let rows: Vec<_> = state
                .rows
                .extract_if(.., |row| Arc::ptr_eq(&row.cause, cause))
                .collect();
            let is_telling = state.are_graphs_telling && matches!(call.op, Op::LaunchGraph { .. });
            if !(rows.is_empty() || has_failed || is_telling || is_done(cause))
                && scope::covers_call(Check::Hazards, cause)
            {
                self.begin(cause, &mut state, rows);
            }
        }
        if let count @ 1.. = state.flights.len() {
            drop(state);
            let mut from_last = (0..count).rev();
            self.end(|flight| {
                has_failed || from_last.next() >= Some(MOST_COPIES) || is_done(&flight.cause)
            });
        }
    }
}

fn report((row, touch): &(Row, Touch)) {
    let Some(buffer) = model().buffers.holding(row.bytes.start).copied() else {
        return;
    };
    let (name, doer) = (words::buffer(buffer.new.buffer), words::doer(&row.cause));
    let (verb, note) = match *touch {
        Touch::Written(at) => (
            "wrote",
            format!(
                "the first byte that it changed is at offset {}",
                at as u64 - buffer.start
            ),
        ),
        Touch::Used(at) => (
            "used",
            format!(
                "it used the page at offset {}, which did not have its bytes yet",
                at as u64 - buffer.start
            ),
        ),
    };
    let side = if row.is_download { "to" } else { "from" };
    let stream = row
        .cause
        .op
        .stream()
        .map_or("its stream".into(), words::stream);
    Draft::new("hazards", format!("host {side}"), format!("the host {verb} {name} while {doer} was still copying {side} it"))
        .note(note)
        .note(words::history(&buffer))
        .help(format!("a copy of pinned memory is under way when its call returns; after {}, synchronize {stream} or wait for an event", site(row.cause.stack)))
        .caused_by(&row.cause)
        .report();
}
