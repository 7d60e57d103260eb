//! The uses of each buffer that may still be under way.

use std::ops::Range;
use std::sync::Arc;

use ocannl_debug_layer::driver::{Call, model};
use ocannl_debug_layer::work::{Cause, StreamOrder, StreamPosition, Ticket, order};
use ocannl_debug_ptx::{AccessKind, ByteSet};
use ocannl_debug_trace::op::{BufferId, StreamId};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::check::samples::{Meaning, Samples};

/// A buffer's uses beyond this many are forgotten, oldest first.
const REMEMBERED: usize = 64;

/// Offsets in a buffer, rising and apart.
pub type Ranges = SmallVec<[Range<u64>; 1]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Allocate,
    Read,
    Write,
    Atomic,
    Free,
}

#[derive(Clone, PartialEq)]
pub enum Extent {
    Whole,
    Exact(Ranges),
    /// Some bytes that a kernel's code accesses, with a hash of the kernel and its arguments. Which
    /// bytes is worked out only if it matters.
    Somewhere(u64),
}

#[derive(Clone)]
pub struct Use {
    pub kind: Kind,
    pub extent: Extent,
    pub ticket: Ticket,
    /// The call that submitted it, and for a graph the call that made the node.
    pub cause: Arc<Cause>,
    pub node: Option<Arc<Cause>>,
    /// Whether it is a kernel with fences and atomics. Two of those may order themselves.
    pub synchronizes: bool,
}

impl Use {
    /// The call that says what the work is.
    pub fn doer(&self) -> &Cause {
        self.node.as_ref().unwrap_or(&self.cause)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let is_shared = self.kind == other.kind && matches!(self.kind, Kind::Read | Kind::Atomic);
        !(is_shared || self.synchronizes && other.synchronizes)
    }

    /// Whether, coming after `earlier`, it conflicts with all that `earlier` does.
    #[inline]
    fn supersedes(&self, earlier: &Self) -> bool {
        (matches!(self.extent, Extent::Whole) || self.extent == earlier.extent)
            && (self.kind == earlier.kind || self.kind == Kind::Write)
            && earlier.kind != Kind::Allocate
    }
}

pub struct Hazard {
    pub buffer: BufferId,
    pub earlier: Use,
    pub later: Use,
    /// The first bytes that both touch, where that is known.
    pub overlap: Option<Range<u64>>,
}

/// One piece of work, while its uses are entered.
pub struct NewWork<'a> {
    pub history: &'a mut History,
    pub cause: &'a Arc<Cause>,
    pub position: &'a StreamPosition,
    /// See [`Use::synchronizes`].
    pub synchronizes: bool,
    pub hazards: Vec<Hazard>,
}

impl NewWork<'_> {
    pub fn add(&mut self, buffer: BufferId, kind: Kind, extent: Extent, node: Option<&Arc<Cause>>) {
        let new = Use {
            kind,
            extent,
            ticket: self.position.ticket,
            cause: self.cause.clone(),
            node: node.cloned(),
            synchronizes: self.synchronizes,
        };
        if let Some(hazard) = self.history.enter(buffer, new, self.position) {
            self.hazards.push(*hazard);
        }
    }
}

#[derive(Default)]
pub struct History {
    /// The order of a capture's streams. Other work has its place in that of the process.
    branches: Option<StreamOrder>,
    uses: FxHashMap<BufferId, Vec<Use>>,
    samples: Samples,
}

fn is_done(branches: &Option<StreamOrder>, ticket: Ticket) -> bool {
    match branches {
        Some(branches) => branches.is_done(ticket),
        None => order().may_be_done(ticket),
    }
}

impl History {
    pub fn of_capture() -> Self {
        Self {
            branches: Some(StreamOrder::default()),
            ..Self::default()
        }
    }

    /// Puts work on a branch, if this is a capture's history.
    pub fn submit(&mut self, call: &Call<'_>, stream: StreamId) -> Option<StreamPosition> {
        Some(self.branches.as_mut()?.submit(call, stream))
    }

    /// Follows the events that fork and join a capture's branches.
    pub fn note(&mut self, call: &Call<'_>) {
        if let Some(branches) = &mut self.branches {
            branches.note(call, None);
        }
    }

    /// Adds a use, and gives its worst hazard.
    #[inline(always)]
    fn enter(
        &mut self,
        buffer: BufferId,
        new: Use,
        position: &StreamPosition,
    ) -> Option<Box<Hazard>> {
        let uses = self.uses.entry(buffer).or_default();
        let (mut hazard, mut index) = (None, 0);
        while let Some(old) = uses.get(index) {
            let is_ordered = position.follows(old.ticket);
            let is_over = match is_ordered {
                true => new.supersedes(old),
                false => is_done(&self.branches, old.ticket),
            };
            if is_over {
                // Removing the last moves nothing, but would still call `memmove`.
                match index + 1 == uses.len() {
                    true => uses.truncate(index),
                    false => drop(uses.remove(index)),
                }
                continue;
            }
            if !is_ordered && new.conflicts_with(old) {
                compare(&mut self.samples, buffer, old, &new, &mut hazard);
            }
            index += 1;
        }
        if new.kind == Kind::Free {
            self.uses.remove(&buffer);
            return hazard;
        }
        // The rows of a 2D copy come one at a time.
        if let Some(last) = uses
            .last_mut()
            .filter(|last| (last.ticket, last.kind) == (new.ticket, new.kind))
            && let (Extent::Exact(rows), Extent::Exact(row), None) =
                (&mut last.extent, &new.extent, &new.node)
            && rows
                .last()
                .zip(row.first())
                .is_some_and(|(last, next)| last.end <= next.start)
        {
            rows.extend(row.iter().cloned());
            return hazard;
        }
        if uses.len() == REMEMBERED {
            uses.remove(0);
        }
        uses.push(new);
        hazard
    }

    /// Drops a buffer's uses, and gives the last that may be under way.
    pub fn forget(&mut self, buffer: BufferId) -> Option<Use> {
        let known = model().buffers.get(buffer).copied();
        let is_pending = |old: &Use| {
            let mut is_meant = |it| self.samples.meaning(old.doer(), &it) == Meaning::Buffer;
            old.kind != Kind::Allocate
                && !is_done(&self.branches, old.ticket)
                && (!matches!(old.extent, Extent::Somewhere(_)) || known.is_none_or(&mut is_meant))
        };
        self.uses.remove(&buffer)?.into_iter().rfind(is_pending)
    }

    /// Drops all that is done, for buffers may have gone without a free.
    pub fn tidy(&mut self) {
        self.uses
            .retain(|_, uses| uses.iter().any(|old| !is_done(&self.branches, old.ticket)));
    }
}

/// Makes two unordered uses the `worst` hazard, if they overlap and it is not one with a write.
#[cold]
fn compare(
    samples: &mut Samples,
    buffer: BufferId,
    old: &Use,
    new: &Use,
    worst: &mut Option<Box<Hazard>>,
) {
    if worst
        .as_ref()
        .is_none_or(|it| it.earlier.kind != Kind::Write)
        && let Some(overlap) = overlap(samples, buffer, old, new)
    {
        *worst = Some(Box::new(Hazard {
            buffer,
            earlier: old.clone(),
            later: new.clone(),
            overlap,
        }));
    }
}

/// Whether two uses certainly touch the same bytes, and if it is known, the first of those.
fn overlap(
    samples: &mut Samples,
    buffer: BufferId,
    a: &Use,
    b: &Use,
) -> Option<Option<Range<u64>>> {
    let known = model().buffers.get(buffer).copied();
    if a.extent == Extent::Whole || b.extent == Extent::Whole {
        let is_meant = |work: &Use| match (&work.extent, &known) {
            (Extent::Somewhere(_), Some(buffer)) => {
                samples.meaning(work.doer(), buffer) == Meaning::Buffer
            }
            _ => true,
        };
        return [a, b].into_iter().all(is_meant).then_some(None);
    }
    let mut ranges = |work: &Use| match (&work.extent, &known) {
        (Extent::Exact(ranges), _) => ranges.clone(),
        (_, None) => Ranges::new(),
        (_, Some(buffer)) => {
            let wanted = match work.kind {
                Kind::Write => AccessKind::Store,
                Kind::Atomic => AccessKind::Atomic,
                _ => AccessKind::Load,
            };
            let mut offsets = ByteSet::default();
            for (_, range) in samples
                .within(work.doer(), buffer)
                .iter()
                .filter(|it| it.0 == wanted)
            {
                offsets.insert(range.start - buffer.start..range.end - buffer.start);
            }
            offsets.ranges().into()
        }
    };
    let (a, b) = (ranges(a), ranges(b));
    a.iter().find_map(|own| {
        let other = b
            .get(b.partition_point(|other| other.end <= own.start))
            .filter(|other| other.start < own.end)?;
        Some(Some(own.start.max(other.start)..own.end.min(other.end)))
    })
}
