//! Screens a block's shared memory for races, and for reads of what nothing wrote.
//!
//! Most loads read a tile that was filled before the last barrier, and that nothing writes until the next. Such a
//! load is only noted, and gets to the tags if a store comes near it after all.

use std::ops::Range;

use super::Verdict;
use super::copies::{InFlight, Store};
use super::lanes::{Lanes, Strips};
use super::owners::{CONFLICT, Clock, IN_FLIGHT, Owners, UNWRITTEN, Use, Visit};
use super::runs::{holds, overlap, widen};
use crate::ir::Copies;
use crate::{Alarm, Screening};

const MOST_NOTED: usize = 1024;
#[allow(clippy::reversed_empty_ranges, reason = "it grows by `min` and `max`")]
const NOTHING: Range<u64> = u64::MAX..0;

pub struct Shared {
    owners: Owners,
    races: bool,
    unwritten: bool,
    /// Around all that has been written since the last barrier, or was in flight then.
    fresh: Range<u64>,
    /// The loads since then that have no tags yet, each with its time and spread, and a range around them.
    noted: Vec<(Strips, u32, u32)>,
    around_noted: Range<u64>,
    /// A stretch where several warps have used every element by atomics since then.
    atomics: Range<u64>,
    /// Stretches that the block has written all of.
    filled: [Range<u64>; 4],
    in_flight: InFlight,
    grain: u32,
}

fn hull_of(&(strip, spread): &Store, grain: u32) -> Range<u64> {
    Lanes::Even(&strip.into()).hull(1 << (grain + spread))
}

impl Shared {
    pub fn new(screening: &Screening, bytes: u64, grain: u32) -> Shared {
        Shared {
            owners: Owners::new((bytes >> grain) as usize),
            races: screening.races,
            unwritten: screening.unwritten,
            fresh: NOTHING,
            noted: Vec::new(),
            around_noted: NOTHING,
            atomics: NOTHING,
            filled: [NOTHING; _],
            in_flight: InFlight::default(),
            grain,
        }
    }

    pub fn clear_tags(&mut self) {
        self.owners = Owners::new(self.owners.writers().len());
    }

    pub fn start_block(&mut self) {
        for &(strip, spread) in std::mem::take(&mut self.in_flight).stores() {
            self.owners.set_writers(strip, [self.grain, spread], |_| 0);
        }
        self.pass_barrier();
        self.filled = [NOTHING; _];
    }

    #[inline]
    pub fn pass_barrier(&mut self) {
        self.noted.clear();
        (self.fresh, self.around_noted, self.atomics) = (NOTHING, NOTHING, NOTHING);
        for store in self.in_flight.stores() {
            widen(&mut self.fresh, &hull_of(store, self.grain));
        }
    }

    /// Notes that the store which was just screened is the start of a `cp.async`.
    #[inline(never)]
    pub fn start_copy(&mut self, spread: u32, lanes: Lanes<'_>) {
        lanes.each_strip(|mut strip| {
            (self.owners).set_writers(strip, [self.grain, spread], |_| IN_FLIGHT);
            while strip.lanes > 0 {
                self.in_flight.add((strip.split_warp(), spread));
            }
        });
    }

    /// A whole warp groups its copies, or waits for them. Those that it has waited for count as stored now.
    pub fn follow_copies(&mut self, warp: usize, copies: Copies, now: u32) {
        let Copies::Wait(latest) = copies else {
            return self.in_flight.commit(warp);
        };
        while let Some((strip, spread)) = self.in_flight.next_due(warp, latest) {
            (self.owners).set_writers(strip, [self.grain, spread], |thread| now | thread);
        }
    }

    /// Whether any access of this kind within `hull` is fine, and needs no tags.
    #[inline(always)]
    pub fn vouches(&mut self, visit: &Visit<'_>, hull: &Range<u64>) -> bool {
        match visit.usage {
            Use::Read | Use::Atomic if !self.races && self.is_settled(visit, hull) => true,
            Use::Atomic => holds(&self.atomics, hull) || self.find_atomics(visit, hull),
            Use::Read | Use::Write | Use::Agree => false,
        }
    }

    fn find_atomics(&mut self, visit: &Visit<'_>, hull: &Range<u64>) -> bool {
        let [start, end] = [hull.start, hull.end].map(|it| (it >> visit.grain) as usize);
        let is_so =
            (self.owners.writers()[start..end].iter()).all(|&it| visit.clock.is_of_atomics(it));
        match is_so {
            true if overlap(&self.atomics, hull) => widen(&mut self.atomics, hull),
            true => self.atomics = hull.clone(),
            false => {}
        }
        is_so
    }

    #[inline(always)]
    pub fn access(&mut self, visit: &Visit<'_>, lanes: Lanes<'_>, hull: Range<u64>) -> Verdict {
        let usage = visit.usage;
        if let (Use::Read, Lanes::Even(strips), true) = (usage, lanes, self.races) {
            if self.noted.len() < MOST_NOTED && self.is_settled(visit, &hull) {
                self.noted.push((*strips, visit.time, visit.spread));
                widen(&mut self.around_noted, &hull);
                return Ok(());
            }
        } else if self.vouches(visit, &hull) {
            return Ok(());
        }
        if usage != Use::Read {
            if overlap(&hull, &self.around_noted) {
                self.tag_noted(visit);
            }
            widen(&mut self.fresh, &hull);
        }
        let met = self.tag(visit, lanes);
        Alarm::Race.raise_if(met & CONFLICT != 0)?;
        match usage {
            Use::Read | Use::Atomic if self.unwritten && met & UNWRITTEN != 0 => {
                Err(Alarm::Unwritten)
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn tag(&mut self, visit: &Visit<'_>, lanes: Lanes<'_>) -> u32 {
        let mut met = 0;
        match lanes {
            Lanes::Even(_) => lanes.each_strip(|strip| met |= self.owners.visit(visit, strip)),
            Lanes::Scattered {
                thread,
                lanes,
                addresses,
            } => met = self.owners.scatter(visit, thread, lanes, addresses),
        }
        met
    }

    fn tag_noted(&mut self, visit: &Visit<'_>) {
        let mut noted = std::mem::take(&mut self.noted);
        for (strips, time, spread) in noted.drain(..) {
            let load = Visit {
                usage: Use::Read,
                time,
                spread,
                ..*visit
            };
            self.tag(&load, Lanes::Even(&strips));
        }
        (self.noted, self.around_noted) = (noted, NOTHING);
    }

    /// Whether it was all written before the last barrier, if that matters, and not since.
    #[inline(always)]
    fn is_settled(&mut self, visit: &Visit<'_>, hull: &Range<u64>) -> bool {
        !overlap(hull, &self.fresh) && self.is_filled(hull, visit)
    }

    #[inline(always)]
    fn is_filled(&mut self, hull: &Range<u64>, visit: &Visit<'_>) -> bool {
        !self.unwritten
            || self.filled.iter().any(|it| holds(it, hull))
            || self.find_filled(hull, visit.clock, visit.grain)
    }

    /// Looks at the tags, and remembers the whole stretch if `hull` lies in one.
    #[inline(never)]
    fn find_filled(&mut self, hull: &Range<u64>, clock: &Clock, grain: u32) -> bool {
        let (before, after) = self
            .owners
            .writers()
            .split_at((hull.start >> grain) as usize);
        let is_written = |tag: &&u32| clock.is_of_block(**tag);
        let are_written =
            |tags: &&[u32]| clock.is_of_block(tags.iter().fold(u32::MAX, |a, &b| a.min(b)));
        let many: usize = after
            .chunks(32)
            .take_while(are_written)
            .map(<[u32]>::len)
            .sum();
        let ahead = many + after[many..].iter().take_while(is_written).count();
        let end = hull.start + ((ahead as u64) << grain);
        if end >= hull.end {
            let behind = before.iter().rev().take_while(is_written).count();
            self.filled.rotate_right(1);
            self.filled[0] = hull.start - ((behind as u64) << grain)..end;
        }
        end >= hull.end
    }
}
