//! The accesses of an element beyond the two that its cells hold.
//!
//! Where only whole warps and whole blocks meet, the two that are furthest apart stand for all: whoever
//! comes after both comes after the rest. With fences or smaller groups, each has to be kept.

use std::ops::Range;

use ocannl_debug_ptx::ByteSet;
use rustc_hash::FxHashMap;

use super::records::Record;

const GRANULE: u64 = 16;
/// A granule keeps its first entries and its latest, this many of each.
const KEPT: usize = 256;
/// There are no more entries than this in all.
const MOST: usize = 1 << 17;

/// Some lanes of one record, which accessed the same bytes of a granule.
#[derive(Clone, Copy)]
struct Accessors {
    record: Record,
    lanes: u32,
    bytes: u16,
}

#[derive(Default)]
struct Granule {
    entries: Vec<Accessors>,
    latest: usize,
}

#[derive(Default)]
pub struct Crowd {
    granules: FxHashMap<u64, Granule>,
    entries: usize,
    /// The bytes with accesses that there was no room for.
    forgotten: ByteSet,
}

/// The granules of a range, each with a bit for each of its bytes in the range.
fn granules(range: &Range<u64>) -> impl Iterator<Item = (u64, u16)> {
    (range.start / GRANULE..range.end.div_ceil(GRANULE)).map(|index| {
        let below =
            |address: u64| (1_u32 << address.saturating_sub(index * GRANULE).min(GRANULE)) - 1;
        (index, (below(range.end) - below(range.start)) as u16)
    })
}

impl Crowd {
    pub fn is_empty(&self) -> bool {
        self.granules.is_empty() && self.forgotten.is_empty()
    }

    pub fn add(&mut self, range: Range<u64>, record: Record, lane: usize) {
        if self.entries >= MOST {
            return self.forgotten.insert(range);
        }
        for (index, bytes) in granules(&range) {
            let Granule { entries, latest } = self.granules.entry(index).or_default();
            let new = Accessors {
                record,
                lanes: 1 << lane,
                bytes,
            };
            // A warp's lanes come by turns for the elements of a granule.
            let recent = entries.iter_mut().take(*latest + 1).rev();
            if let Some(same) = recent
                .take_while(|it| it.record == record)
                .find(|it| it.bytes == bytes)
            {
                same.lanes |= new.lanes;
            } else if entries.len() < 2 * KEPT {
                *latest = entries.len();
                entries.push(new);
                self.entries += 1;
            } else {
                *latest = KEPT + (*latest + 1) % KEPT;
                let lost = std::mem::replace(&mut entries[*latest], new).bytes;
                let (first, end) = (lost.trailing_zeros(), u16::BITS - lost.leading_zeros());
                self.forgotten
                    .insert(index * GRANULE + u64::from(first)..index * GRANULE + u64::from(end));
            }
        }
    }

    /// Visits each access of these bytes, and returns whether some were forgotten.
    pub fn visit(&self, range: Range<u64>, mut visit: impl FnMut(&Record, usize)) -> bool {
        for (index, bytes) in granules(&range) {
            let entries = self
                .granules
                .get(&index)
                .into_iter()
                .flat_map(|it| &it.entries);
            for entry in entries.filter(|it| it.bytes & bytes != 0) {
                ocannl_debug_ptx::bits(entry.lanes).for_each(|lane| visit(&entry.record, lane));
            }
        }
        self.forgotten.intersects(range)
    }

    pub fn clear(&mut self, range: Range<u64>) {
        for (index, bytes) in granules(&range) {
            let Some(granule) = self.granules.get_mut(&index) else {
                continue;
            };
            self.entries -= granule.entries.len();
            granule.entries.iter_mut().for_each(|it| it.bytes &= !bytes);
            granule.entries.retain(|it| it.bytes != 0);
            self.entries += granule.entries.len();
            if granule.entries.is_empty() {
                self.granules.remove(&index);
            }
        }
        self.forgotten.remove(range);
    }
}
