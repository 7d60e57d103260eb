//! The tests of a screened launch: see [`Screening`].
//!
//! A [`Trial`] is what the host threads share, and each of them has a [`Screen`] of its own, which hears of whole
//! gangs' accesses. A screen runs one block at a time, since a block that waits for another is an alarm.

mod copies;
mod duties;
mod global;
mod lanes;
mod local;
mod owners;
mod runs;
mod shared;
mod survey;
mod undo;

use std::ops::Range;

use parking_lot::Mutex;

pub use lanes::{Lanes, Strip, Strips};
pub use survey::Survey;

use crate::exec::Vectors;
use crate::ir::{Access, Copies, Op, Route};
use crate::{
    AccessKind, Alarm, ByteSet, Footprint, Launch, Listing, Memory, Order, Scope, Screening, Space,
};
use duties::Duties;
use global::{Gathered, Global};
use local::Local;
use owners::{CONFLICT, Clock, UNWRITTEN, Use, Visit, WRITTEN};
use runs::holds;
use shared::Shared;
use undo::Undo;

pub type Verdict = Result<(), Alarm>;

impl Alarm {
    #[inline(always)]
    pub(crate) fn raise_if(self, holds: bool) -> Verdict {
        if holds { Err(self) } else { Ok(()) }
    }
}

/// A screened launch.
pub struct Trial<'a> {
    pub screening: &'a Screening,
    listing: &'a Listing,
    survey: &'a Survey,
    launch: &'a Launch<'a>,
    /// The shared variables, if there are several to keep apart.
    variables: Vec<Range<u64>>,
    /// Whether global memory has tags.
    has_tags: bool,
    undo: Undo<'a>,
    gathered: Mutex<Gathered>,
}

impl<'a> Trial<'a> {
    pub fn new(
        screening: &'a Screening,
        listing: &'a Listing,
        survey: &'a Survey,
        launch: &'a Launch<'a>,
        memory: &'a dyn Memory,
    ) -> Trial<'a> {
        let variables = listing.shared_variables();
        let all = variables.iter().filter(|_| variables.len() > 1);
        Trial {
            screening,
            listing,
            survey,
            launch,
            variables: (all.map(|it| listing.shared_range(it, launch.dynamic_shared))).collect(),
            has_tags: screening.races || screening.wants_inputs,
            undo: Undo::new(memory),
            gathered: Mutex::default(),
        }
    }

    /// Whether the launch seems to write what an access through these parameters reads.
    fn may_write(&self, params: &[u32]) -> bool {
        // Smaller numbers are null pointers, sizes and strides.
        let pointer = |&offset: &u32| {
            let bytes = self.launch.params.get(offset as usize..)?.first_chunk()?;
            Some(u64::from_le_bytes(*bytes)).filter(|&it| it > u32::MAX.into())
        };
        let written = (self.survey.written.as_ref()).filter(|_| !params.is_empty());
        written.is_none_or(|all| {
            (params.iter().filter_map(pointer))
                .any(|it| all.iter().any(|other| pointer(other) == Some(it)))
        })
    }

    /// Lets the launch stand, or else puts its memory back as it was.
    pub fn conclude(self, accept: impl FnOnce(&Footprint) -> bool) -> Result<Footprint, Alarm> {
        let (footprint, alarm) = self.gathered.into_inner().conclude(self.screening);
        match alarm.or_else(|| (!accept(&footprint)).then_some(Alarm::Footprint)) {
            None => Ok(footprint),
            Some(alarm) => {
                self.undo.restore(&footprint.changed);
                Err(alarm)
            }
        }
    }
}

/// An access that is about to happen, and that does not fault.
pub struct Event<'a> {
    /// The number of its operation's duties.
    pub duties: usize,
    pub access: &'a Access,
    pub kind: AccessKind,
    pub size: u64,
    /// For a store, whether lanes that have one address have one value.
    pub agrees: bool,
}

/// One host thread's part in a trial.
pub struct Screen<'a> {
    pub trial: &'a Trial<'a>,
    vectors: Vectors,
    /// For each operation, whether it is known to be a load that is of no interest. Its duties say so too, but
    /// every load asks, and this takes one look-up.
    ignored: Vec<bool>,
    /// For each operation, 0, or the number of its duties plus 1.
    numbers: Vec<u32>,
    duties: Vec<Duties>,
    clock: Clock,
    global: Global,
    shared: Shared,
    local: Local,
    /// The pages that are known not to be the host's.
    private: ByteSet,
    /// For each warp, the lanes that have stored since the last barrier.
    pub storers: [u32; 32],
}

impl<'a> Screen<'a> {
    pub fn new(trial: &'a Trial<'a>, vectors: Vectors) -> Screen<'a> {
        let Trial {
            screening,
            listing,
            launch,
            ..
        } = *trial;
        let [_, shared_grain, local_grain] = trial.survey.grains;
        let shared_bytes = match screening.races || screening.unwritten {
            true => listing.shared_bytes(launch.dynamic_shared),
            false => 0,
        };
        Screen {
            trial,
            vectors,
            ignored: vec![false; listing.ops().len()],
            numbers: vec![0; listing.ops().len()],
            duties: Vec::new(),
            clock: Clock::ZERO,
            global: Global::default(),
            shared: Shared::new(screening, shared_bytes, shared_grain),
            local: Local::new(launch.block.iter().product::<u32>() as usize, local_grain),
            private: ByteSet::default(),
            storers: [0; 32],
        }
    }

    /// Keeps an alarm, which ends the launch soon.
    #[inline]
    pub fn note(&mut self, verdict: Verdict) {
        self.global.gathered.note(verdict);
    }

    pub fn is_alarmed(&self) -> bool {
        self.global.gathered.alarm.is_some()
    }

    pub fn start_block(&mut self) {
        if self.clock.is_late() {
            self.clock = Clock::ZERO;
            self.shared.clear_tags();
            self.global.clear_tags();
        }
        self.clock.start_block();
        self.shared.start_block();
        self.local.start_block();
        self.storers = [0; 32];
    }

    /// Hears that its block has stopped running, and says whether the launch is to go on.
    pub fn goes_on(&mut self, is_done: bool, is_spinning: bool) -> bool {
        if is_done {
            self.global.end_block(self.trial.screening.races);
        }
        self.note(Alarm::Waits.raise_if(is_spinning));
        self.note(Alarm::Has("a very long block").raise_if(self.clock.has_stopped()));
        !self.is_alarmed()
    }

    /// Every thread of the block that has not exited has passed one barrier.
    #[inline]
    pub fn pass_barrier(&mut self) {
        self.clock.pass_barrier();
        self.shared.pass_barrier();
    }

    /// All lanes have met, in each warp of the block whose bit is set.
    #[inline]
    pub fn meet(&mut self, warps: u32) {
        if self.trial.has_tags || self.trial.screening.unwritten {
            self.clock.meet(warps);
        }
    }

    pub fn copies(&mut self, warp: usize, copies: Copies) {
        self.shared.follow_copies(warp, copies, self.clock.now);
    }

    /// Screens one lane's load of a texel, or of the source of a partial `cp.async`.
    pub fn load_prefix(&mut self, duties: usize, bytes: Range<u64>) -> Verdict {
        let is_inside = holds(&self.duties[duties].limits[0], &bytes);
        self.global.load_bytes_loosely(bytes);
        Alarm::Bounds.raise_if(!is_inside)
    }

    pub fn fence(&mut self, scope: Scope) {
        self.global.gathered.has_fenced |= scope != Scope::Block;
    }

    /// Hands what it has gathered to the trial.
    pub fn finish(self) {
        let races = self.trial.screening.races;
        (self.trial.gathered.lock()).absorb(self.global.finish(), races);
    }

    /// The number of the duties for the operation at `pc`.
    #[inline(always)]
    pub fn duties(&mut self, pc: usize, op: &Op, access: &Access, kind: AccessKind) -> usize {
        if self.numbers[pc] == 0 {
            self.add_duties(pc, op, access, kind);
        }
        self.numbers[pc] as usize - 1
    }

    #[cold]
    fn add_duties(&mut self, pc: usize, op: &Op, access: &Access, kind: AccessKind) {
        self.duties.push(Duties::of(self.trial, op, access, kind));
        self.numbers[pc] = self.duties.len() as u32;
        let is_idle = |space| !self.wants(self.duties.len() - 1, space);
        self.ignored[pc] = kind == AccessKind::Load && access.space.is_some_and(is_idle);
    }

    #[inline(always)]
    pub fn ignores(&self, pc: usize) -> bool {
        self.ignored[pc]
    }

    #[inline(always)]
    pub fn wants(&self, duties: usize, space: Space) -> bool {
        duties::index(space).is_some_and(|space| self.duties[duties].wanted[space])
    }

    pub fn masks(&self, duties: usize) -> &[u64] {
        &self.duties[duties].masks
    }

    /// Whether an access to shared memory is fine, wherever in `hull` its lanes go.
    #[inline(always)]
    pub fn vouches(&mut self, event: &Event<'_>, hull: &Range<u64>) -> bool {
        let Screening {
            races, unwritten, ..
        } = *self.trial.screening;
        let visit = event.visit(self.trial, &self.clock, 1, self.vectors);
        holds(&self.duties[event.duties].limits[1], hull)
            && (!(races || unwritten) || self.shared.vouches(&visit, hull))
    }

    /// Screens some lanes' accesses to a space that it [wants](Self::wants).
    #[inline(always)]
    pub fn access(&mut self, event: &Event<'_>, space: Space, lanes: Lanes<'_>) -> Verdict {
        let (screening, size) = (self.trial.screening, event.size);
        let index = duties::index(space).unwrap_or(0);
        let duties = &self.duties[event.duties];
        let limit = &duties.limits[index];
        if index == 0 && limit.end == u64::MAX {
            return self.access_global(event, lanes);
        }
        let hull = lanes.hull(size);
        Alarm::Bounds.raise_if(!holds(limit, &hull))?;
        match space {
            Space::Shared if screening.races || screening.unwritten => {
                let visit = event.visit(self.trial, &self.clock, 1, self.vectors);
                self.shared.access(&visit, lanes, hull)?;
                if screening.races && event.access.route == Route::Asynchronous {
                    self.shared.start_copy(visit.spread, lanes);
                }
                Ok(())
            }
            Space::Local if screening.unwritten => {
                (self.local).access(event.kind == AccessKind::Store, lanes, size, hull.end)
            }
            Space::Global | Space::Const => self.access_global(event, lanes),
            Space::Shared | Space::Local | Space::Param => Ok(()),
        }
    }

    #[inline(always)]
    fn access_global(&mut self, event: &Event<'_>, lanes: Lanes<'_>) -> Verdict {
        let Some(argument) = self.duties[event.duties].loose else {
            return self.follow_global(event, lanes);
        };
        self.global.load_loosely(argument, lanes, event.size);
        Ok(())
    }

    #[inline(never)]
    fn follow_global(&mut self, event: &Event<'_>, lanes: Lanes<'_>) -> Verdict {
        let (trial, kind, size) = (self.trial, event.kind, event.size);
        let is_ordered = event.access.order != Order::Weak;
        if is_ordered {
            self.admit_ordered(event, lanes)?;
        }
        let (global, mut is_input) = (&mut self.global, false);
        if trial.has_tags {
            let visit = event.visit(self.trial, &self.clock, 0, self.vectors);
            let met = global.tag(&visit, lanes)?;
            let may_be_stale = event.access.route == Route::ReadOnly && met & WRITTEN != 0;
            Alarm::Race.raise_if(met & CONFLICT != 0 || may_be_stale && trial.screening.races)?;
            is_input =
                trial.screening.wants_inputs && kind != AccessKind::Store && met & UNWRITTEN != 0;
        }
        lanes.each_range(size, |bytes| {
            if kind != AccessKind::Load {
                global.saver.save(bytes.clone(), &trial.undo);
            }
            if is_input {
                global.gathered.inputs.insert(bytes.clone());
            }
            if is_ordered && kind != AccessKind::Load {
                global.gathered.updated.insert(bytes.clone());
            }
            match kind {
                _ if is_ordered => global.block.ordered.insert(bytes),
                AccessKind::Load => global.block.read.insert(bytes),
                AccessKind::Store | AccessKind::Atomic => global.block.written.insert(bytes),
            }
        });
        Ok(())
    }

    fn admit_ordered(&mut self, event: &Event<'_>, lanes: Lanes<'_>) -> Verdict {
        const PAGE: u64 = 4096;
        let (screening, Access { order, scope, .. }) = (self.trial.screening, *event.access);
        // The sets of bytes take all ordered accesses to be safe among themselves.
        Alarm::Has("volatile or block-wide accesses to global memory").raise_if(
            screening.races
                && (order == Order::Volatile && !screening.trusts_volatile
                    || scope == Scope::Block),
        )?;
        self.global.gathered.has_fenced |= !matches!(order, Order::Volatile | Order::Relaxed);
        let mut is_hosts = false;
        lanes.each_range(event.size, |bytes| {
            if !self.private.contains(bytes.clone()) {
                is_hosts |= screening
                    .is_shared_with_host
                    .is_some_and(|it| it(bytes.start));
                (self.private).insert(bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE));
            }
        });
        Alarm::Waits.raise_if(is_hosts)
    }
}

impl Event<'_> {
    #[inline(always)]
    fn visit<'c>(
        &self,
        trial: &Trial<'_>,
        clock: &'c Clock,
        space: usize,
        vectors: Vectors,
    ) -> Visit<'c> {
        let grain = trial.survey.grains[space];
        let usage = match (self.access.order, self.kind) {
            (Order::Volatile, _) if trial.screening.trusts_volatile => Use::Atomic,
            (Order::Weak | Order::Volatile, AccessKind::Load) => Use::Read,
            (Order::Weak, AccessKind::Store) if self.agrees => Use::Agree,
            (Order::Weak | Order::Volatile, AccessKind::Store) => Use::Write,
            _ => Use::Atomic,
        };
        Visit {
            usage,
            clock,
            time: clock.now,
            grain,
            spread: self.size.trailing_zeros() - grain,
            vectors,
        }
    }
}
