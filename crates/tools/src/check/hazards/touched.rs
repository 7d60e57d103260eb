//! The bytes that work really touches, as it runs on the CPU.

use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::{Afterwards, Execution, ExecutionObserver, LibraryRun};
use ocannl_debug_layer::work::{Cause, StreamPosition};
use ocannl_debug_ptx::{self as ptx, AccessKind, ByteSet, Order, Outcome, Scope, Site, Space};
use ocannl_debug_trace::op::{BufferId, StreamId};

use super::Hazards;
use super::history::{Extent, Kind, NewWork, Ranges};
use crate::check::scope;

impl ExecutionObserver for Hazards {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn ptx::KernelObserver + 'a>> {
        scope::covers(Check::Hazards, run).then_some(())?;
        let cause = run.submitted.filter(|_| run.is_real())?;
        let position = position_of(cause)?;
        Some(Box::new(Toucher {
            check: self,
            run,
            cause,
            position,
            touched: Default::default(),
            has_fenced: false,
        }))
    }

    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        scope::covers_library(Check::Hazards, run).then_some(())?;
        let cause = run.submitted?;
        let node = run.described.filter(|it| !Arc::ptr_eq(it, cause));
        let mut touched = <[ByteSet; 2]>::default();
        for used in run.uses {
            let set = &mut touched[usize::from(used.writes)];
            used.ranges().for_each(|range| set.insert(range));
        }
        self.enter(None, cause, position_of(cause)?, |entry| {
            add_all(entry, &touched, node)
        });
        None
    }

    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
        let Some(position) = position_of(cause) else {
            return;
        };
        self.enter(None, cause, position, |entry| {
            for (address, kind) in [(from, Kind::Read), (to, Kind::Write)] {
                for (buffer, ranges) in by_buffer(address.map(|address| address..address + bytes)) {
                    entry.add(buffer, kind, Extent::Exact(ranges), None);
                }
            }
        });
    }
}

fn position_of(cause: &Cause) -> Option<&StreamPosition> {
    (cause.position.as_ref()).filter(|it| it.ticket.stream != StreamId::UNKNOWN)
}

/// Sorts rising ranges of addresses into the allocations that hold them, as offsets. Those outlast their
/// parts, so a part that is handed out again too early is a hazard too.
fn by_buffer(ranges: impl IntoIterator<Item = std::ops::Range<u64>>) -> Vec<(BufferId, Ranges)> {
    let (model, mut found) = (model(), Vec::<(BufferId, Ranges)>::new());
    for mut range in ranges {
        while let Some(buffer) = model
            .buffers
            .allocation(range.start)
            .filter(|_| !range.is_empty())
        {
            let (id, end) = (buffer.new.buffer, range.end.min(buffer.end()));
            let offsets = range.start - buffer.start..end - buffer.start;
            match found.last_mut() {
                Some((last, ranges)) if *last == id => ranges.push(offsets),
                _ => found.push((id, Ranges::from_iter([offsets]))),
            }
            range.start = end;
        }
    }
    found
}

/// Enters the bytes that were read, written and accessed atomically.
fn add_all(entry: &mut NewWork<'_>, touched: &[ByteSet], node: Option<&Arc<Cause>>) {
    for (touched, kind) in touched.iter().zip([Kind::Read, Kind::Write, Kind::Atomic]) {
        for (buffer, ranges) in by_buffer(touched.ranges()) {
            entry.add(buffer, kind, Extent::Exact(ranges), node);
        }
    }
}

/// Collects the bytes that a launch touches.
struct Toucher<'a> {
    check: &'a Hazards,
    run: &'a Execution<'a>,
    cause: &'a Arc<Cause>,
    position: &'a StreamPosition,
    /// Read, written, and accessed atomically.
    touched: [ByteSet; 3],
    has_fenced: bool,
}

impl ptx::KernelObserver for Toucher<'_> {
    fn screen(&self, screening: &mut ptx::Screening) -> bool {
        screening.wants_reads = true;
        true
    }

    fn screened(&mut self, all: &ptx::Footprint) {
        self.touched = [&all.read, &all.written, &all.ordered].map(ByteSet::clone);
        self.has_fenced = all.has_fenced;
    }

    fn access(&mut self, access: &ptx::Access<'_>) {
        if matches!(access.space, Space::Global | Space::Const) {
            let kind = if access.order == Order::Weak {
                usize::from(access.kind != AccessKind::Load)
            } else {
                2
            };
            self.has_fenced |=
                !matches!(access.order, Order::Weak | Order::Volatile | Order::Relaxed);
            access.each_range(|range| self.touched[kind].insert(range));
        }
    }

    fn fence(&mut self, _: Site, _: Order, scope: Scope) {
        self.has_fenced |= scope != Scope::Block;
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        let node = self
            .run
            .described
            .filter(|described| !Arc::ptr_eq(described, self.cause));
        self.check.enter(None, self.cause, self.position, |entry| {
            entry.synchronizes = self.has_fenced && !self.touched[2].is_empty();
            add_all(entry, &self.touched, node);
        });
    }
}
