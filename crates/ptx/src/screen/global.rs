//! Gathers what one host thread does to global memory, and screens that for races.
//!
//! Within a block, tags tell who owns an element. Two blocks conflict when their sets of bytes do. Loads from
//! arguments that the kernel does not seem to write are *loose*: they skip both, and in the end it is made sure that
//! nothing wrote their bytes.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Verdict;
use super::lanes::{Lanes, Ranges, Strip};
use super::owners::{Met, Owners, Visit};
use super::runs::Runs;
use super::undo::Saver;
use crate::{Alarm, Footprint, Screening};

/// The logarithm of the elements in a page of tags.
const PAGE: u32 = 8;
/// A block that needs more pages raises an alarm, as they would take more than 64 MiB.
const MOST_PAGES: usize = 1 << 15;

/// The bytes that some blocks have touched.
#[derive(Default)]
pub struct Touched {
    pub read: Runs,
    pub written: Runs,
    pub ordered: Runs,
}

impl Touched {
    fn conflicts_with(&self, other: &Touched) -> bool {
        let (changes, uses) = (
            [&other.written, &other.ordered],
            [&other.read, &other.written],
        );
        (uses.iter()).any(|it| self.written.meets(it) || self.ordered.meets(it))
            || changes.iter().any(|it| self.read.meets(it))
            || self.written.meets(&other.ordered)
    }

    /// Empties `other` into it, and says whether the two conflict, if that `is_asked`.
    fn absorb(&mut self, other: &mut Touched, is_asked: bool) -> Verdict {
        let conflicts = is_asked && self.conflicts_with(other);
        self.read.absorb(&mut other.read);
        self.written.absorb(&mut other.written);
        self.ordered.absorb(&mut other.ordered);
        Alarm::Race.raise_if(conflicts)
    }
}

/// What one host thread has gathered, or all of them.
#[derive(Default)]
pub struct Gathered {
    touched: Touched,
    loose: Runs,
    /// What other loads may have read before their block wrote it.
    pub inputs: Runs,
    /// What atomics and ordered stores have written.
    pub updated: Runs,
    pub has_fenced: bool,
    pub alarm: Option<Alarm>,
}

impl Gathered {
    #[inline]
    pub fn note(&mut self, verdict: Verdict) {
        self.alarm = self.alarm.or(verdict.err());
    }

    pub fn absorb(&mut self, mut other: Gathered, races: bool) {
        let verdict = self.touched.absorb(&mut other.touched, races);
        self.alarm = self.alarm.or(other.alarm).or(verdict.err());
        self.has_fenced |= other.has_fenced;
        self.loose.absorb(&mut other.loose);
        self.inputs.absorb(&mut other.inputs);
        self.updated.absorb(&mut other.updated);
    }

    /// The footprint, and the first alarm.
    pub fn conclude(self, screening: &Screening) -> (Footprint, Option<Alarm>) {
        let mut all = Footprint {
            read: self.touched.read.into_set(),
            written: self.touched.written.into_set(),
            ordered: self.touched.ordered.into_set(),
            changed: self.updated.into_set(),
            inputs: self.inputs.into_set(),
            has_fenced: self.has_fenced,
        };
        let mut loose = self.loose.into_set();
        all.changed.absorb(&mut all.written.clone());
        let races = screening.races && loose.meets(&all.changed);
        let alarm = self.alarm.or(races.then_some(Alarm::Race));
        if screening.wants_inputs {
            all.inputs.absorb(&mut loose.clone());
        }
        if screening.wants_reads {
            all.read.absorb(&mut loose);
        }
        (all, alarm)
    }
}

#[derive(Default)]
pub struct Global {
    pub gathered: Gathered,
    /// What the current block has touched, or all so far where races do not matter.
    pub block: Touched,
    /// The latest loose loads through each argument, which the next may go on from.
    latest: Vec<Ranges>,
    pub saver: Saver,
    pages: FxHashMap<u64, Owners>,
    spare_pages: Vec<Owners>,
}

impl Global {
    /// Notes a loose load. Those of one `argument` should have the same small number.
    #[inline(always)]
    pub fn load_loosely(&mut self, argument: usize, lanes: Lanes<'_>, size: u64) {
        let loose = &mut self.gathered.loose;
        let strips = match lanes {
            Lanes::Even(strips) => strips,
            Lanes::Scattered { addresses, .. } => return loose.insert_each(addresses, size),
        };
        if argument >= self.latest.len() {
            self.latest.resize(argument + 1, Ranges::default());
        }
        let latest = &mut self.latest[argument];
        strips.each_ranges(size, |next| {
            if !latest.extend(&next) {
                std::mem::replace(latest, next).each(|range| loose.insert(range));
            }
        });
    }

    pub fn load_bytes_loosely(&mut self, bytes: Range<u64>) {
        self.gathered.loose.insert(bytes);
    }

    #[inline(never)]
    pub fn tag(&mut self, visit: &Visit<'_>, lanes: Lanes<'_>) -> Result<Met, Alarm> {
        let (mut met, shift) = (0, PAGE + visit.grain);
        lanes.each_strip(|mut strip| {
            while strip.lanes > 0 {
                let (page, address) = (strip.address >> shift, strip.address % (1 << shift));
                let inside = match strip.step {
                    0 => u32::MAX,
                    ..0 => (address / strip.step.unsigned_abs()) as u32 + 1,
                    _ => ((1 << shift) - address).div_ceil(strip.step as u64) as u32,
                };
                let spare = || (self.spare_pages.pop()).unwrap_or_else(|| Owners::new(1 << PAGE));
                let part = strip.split_off(inside);
                let owners = self.pages.entry(page).or_insert_with(spare);
                met |= owners.visit(visit, Strip { address, ..part });
            }
        });
        Alarm::Has("a very large block").raise_if(self.pages.len() > MOST_PAGES)?;
        Ok(met)
    }

    pub fn clear_tags(&mut self) {
        self.spare_pages.clear();
    }

    pub fn end_block(&mut self, races: bool) {
        if !self.pages.is_empty() {
            self.spare_pages.extend(self.pages.drain().map(|it| it.1));
        }
        if races {
            let verdict = self.gathered.touched.absorb(&mut self.block, true);
            self.gathered.note(verdict);
        }
    }

    pub fn finish(mut self) -> Gathered {
        _ = self.gathered.touched.absorb(&mut self.block, false);
        for ranges in self.latest {
            ranges.each(|range| self.gathered.loose.insert(range));
        }
        self.gathered
    }
}
