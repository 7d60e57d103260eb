//! The parts that an allocator has carved out of its buffers: those that it has declared, and those that
//! its copies suggest.

use std::collections::BTreeMap;
use std::ops::Range;

use ocannl_debug_trace::op::BufferId;

use super::buffers::{Buffer, Table};

/// A smaller buffer is dealt with whole, whatever lies in it.
const LARGE: u64 = 256 << 10;
/// How many ranges [`Ranges::remember`] keeps.
const MOST_REMEMBERED: usize = 1 << 16;

/// Ranges that do not overlap, by their starts.
#[derive(Default)]
pub struct Ranges<T>(BTreeMap<u64, (u64, T)>);

impl<T> Ranges<T> {
    /// No ranges.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Those that overlap `range`, from the last to the first, with their values.
    pub fn all_overlapping(
        &self,
        range: &Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &T)> + use<'_, T> {
        let before = self.0.range(..range.end).rev();
        let first = if range.is_empty() {
            u64::MAX
        } else {
            range.start
        };
        (before.map(|(&start, (end, value))| (start..*end, value)))
            .take_while(move |it| it.0.end > first)
    }

    /// The last of those.
    pub fn overlapping(&self, range: &Range<u64>) -> Option<(Range<u64>, &T)> {
        self.all_overlapping(range).next()
    }

    /// The one that holds `address`.
    pub fn holding(&self, address: u64) -> Option<(Range<u64>, &T)> {
        self.overlapping(&(address..address.saturating_add(1)))
    }

    /// The stretch around `address` that none reaches into, if none holds it.
    pub fn gap_around(&self, address: u64) -> Range<u64> {
        let before = self.0.range(..=address).next_back().map(|(_, it)| it.0);
        let after = self.0.range(address..).next().map(|(&start, _)| start);
        before.unwrap_or(0)..after.unwrap_or(u64::MAX)
    }

    /// Removes each that overlaps `range`.
    pub fn remove(&mut self, range: &Range<u64>) {
        while let Some((found, _)) = self.overlapping(range) {
            self.0.remove(&found.start);
        }
    }

    /// Adds one in place of any that it overlaps.
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        self.remove(&range);
        self.0
            .extend((!range.is_empty()).then_some((range.start, (range.end, value))));
    }

    /// The same, where the lowest makes way once there are too many.
    pub fn remember(&mut self, range: Range<u64>, value: T) {
        self.insert(range, value);
        if self.0.len() > MOST_REMEMBERED {
            self.0.pop_first();
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// What lies inside buffers.
#[derive(Default)]
pub(super) struct Parts {
    pub declared: Table,
    /// In a pool, a byte that is in no live part is nobody's.
    pub pools: Ranges<()>,
    /// Parts that were still live when their buffer was freed, by their starts.
    pub orphans: BTreeMap<(u64, BufferId), Buffer>,
    /// What was copied to a piece of a large buffer.
    pub copied: Ranges<()>,
}

impl Parts {
    /// Forgets all that lies in a buffer which has ended.
    pub fn clear(&mut self, range: &Range<u64>) {
        self.pools.remove(range);
        self.copied.remove(range);
        let live = (self.declared.remove(range).into_iter()).filter(|it| it.freed_at.is_none());
        self.orphans
            .extend(live.map(|it| ((it.start, it.new.buffer), it)));
    }
}

impl Buffer {
    /// Whether it is large enough to be a pool that nobody has declared.
    pub fn may_be_pool(&self) -> bool {
        self.part_of.is_none() && self.new.bytes >= LARGE
    }
}
