//! Private copies of a device's memory, at the same addresses, made as a kernel touches them.
//!
//! An allocation gets a mapping of its whole size, which costs nothing until a piece is put there.
//! So pieces that are neighbours on the device are neighbours here, and grow into one region.

use std::collections::BTreeMap;
use std::ops::Range;

use memmap2::{MmapOptions, MmapRaw};
use ocannl_debug_ptx::{Memory, Region};
use ocannl_debug_trace::op::Size;
use parking_lot::{Mutex, MutexGuard};
use xxhash_rust::xxh3::xxh3_64;

use super::original::OriginalMemory;

/// The least that is copied at once.
pub const PAGE: u64 = 4096;
/// A piece is as long as the stretch that it continues, up to this.
const LONGEST_PIECE: u64 = 4 << 20;

/// The memory that a kernel runs on.
pub struct Mirror<'a> {
    origin: &'a dyn OriginalMemory,
    limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By start.
    allocations: BTreeMap<u64, Mirrored>,
    bytes: u64,
    failure: Option<(u64, String)>,
}

/// What there is of one allocation.
pub struct Mirrored {
    /// The whole allocation.
    pub range: Range<u64>,
    /// It starts at the page that holds the allocation's first byte.
    mapping: MmapRaw,
    /// Each piece as it was fetched, with the hash of what it held then.
    pieces: Vec<(Range<u64>, u64)>,
    /// The ends of the longest stretches that the pieces make, by start.
    stretches: BTreeMap<u64, u64>,
}

/// A part of an allocation, after the launch.
pub struct Piece<'a> {
    /// Its addresses.
    pub range: Range<u64>,
    /// What it holds now.
    pub bytes: &'a [u8],
    /// Whether the launch left it other than it found it.
    pub is_changed: bool,
}

/// A mirror after its launch.
pub struct Touched {
    /// By address.
    pub allocations: Vec<Mirrored>,
    /// How much was fetched.
    pub bytes: u64,
    /// An address that could not be fetched, and why. An access to it was a fault.
    pub failure: Option<(u64, String)>,
}

impl<'a> Mirror<'a> {
    /// It fetches no more than `limit` bytes.
    pub fn new(origin: &'a dyn OriginalMemory, limit: u64) -> Self {
        Self {
            origin,
            limit,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Ends the launch's use of it.
    pub fn finish(self) -> Touched {
        let state = std::mem::take(&mut *self.state());
        Touched {
            allocations: state.allocations.into_values().collect(),
            bytes: state.bytes,
            failure: state.failure,
        }
    }

    fn find(&self, state: &mut State, address: u64) -> Result<Option<Region>, String> {
        let below = state.allocations.range(..=address).next_back();
        let start = match below.filter(|(_, it)| it.range.contains(&address)) {
            Some((&start, _)) => start,
            None => {
                let Some(range) = self.origin.allocation(address) else {
                    return Ok(None);
                };
                let start = range.start;
                // Replacing a mapping would pull it from under the kernel.
                if state.allocations.contains_key(&start) {
                    return Ok(None);
                }
                state.allocations.insert(start, Mirrored::new(range)?);
                start
            }
        };
        let mirrored = (state.allocations.get_mut(&start)).expect("it was found or added");
        if mirrored.region(address).is_none() {
            let readable = self.origin.readable(address);
            let piece = mirrored.next_piece(address, readable);
            let bytes = piece.end - piece.start;
            if state.bytes + bytes > self.limit {
                return Err(format!("it touches more than {}", Size(self.limit)));
            }
            mirrored.add(piece.clone(), &self.origin.read(piece)?);
            state.bytes += bytes;
        }
        Ok(mirrored.region(address))
    }
}

// SAFETY: a region lies in a mapping that lives as long as the mirror, and is referred to only
// after `finish`. A mapping starts at a page, as the addresses that it stands for do.
unsafe impl Memory for Mirror<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        let mut state = self.state();
        self.find(&mut state, address).unwrap_or_else(|why| {
            state.failure.get_or_insert((address, why));
            None
        })
    }
}

impl Mirrored {
    fn new(range: Range<u64>) -> Result<Self, String> {
        let length = range.end - range.start / PAGE * PAGE;
        let mut options = MmapOptions::new();
        let mapping = (options.len(length as usize).no_reserve_swap().map_anon())
            .map_err(|error| format!("{} of addresses cannot be had: {error}", Size(length)))?;
        Ok(Self {
            range,
            mapping: mapping.into(),
            pieces: Vec::new(),
            stretches: BTreeMap::new(),
        })
    }

    fn host(&self, address: u64) -> *mut u8 {
        let offset = address - self.range.start / PAGE * PAGE;
        self.mapping.as_mut_ptr().wrapping_add(offset as usize)
    }

    /// The last stretch that starts at or before `address`.
    fn stretch_below(&self, address: u64) -> Option<Range<u64>> {
        let (&start, &end) = self.stretches.range(..=address).next_back()?;
        Some(start..end)
    }

    fn region(&self, address: u64) -> Option<Region> {
        let stretch = self.stretch_below(address).filter(|it| address < it.end)?;
        Some(Region {
            start: stretch.start,
            len: stretch.end - stretch.start,
            host: self.host(stretch.start),
        })
    }

    /// What to fetch for an address that is in no stretch. A kernel that has read a long stretch is
    /// likely to go on, so the pieces double, and at most twice what it touches is fetched.
    fn next_piece(&self, address: u64, readable: Option<Range<u64>>) -> Range<u64> {
        let (page, below) = (address / PAGE * PAGE, self.stretch_below(address));
        let continued = below.clone().filter(|it| it.end == page);
        let length = continued.map_or(0, |it| (it.end - it.start) / PAGE * PAGE);
        let above = self.stretches.range(address..).next().map(|it| *it.0);
        let free = below.map_or(self.range.start, |it| it.end)..above.unwrap_or(self.range.end);
        let readable = readable.filter(|it| it.contains(&address));
        let wanted = page..page + length.clamp(PAGE, LONGEST_PIECE);
        (readable.into_iter().chain([free])).fold(wanted, |piece, limit| {
            piece.start.max(limit.start)..piece.end.min(limit.end)
        })
    }

    fn add(&mut self, piece: Range<u64>, bytes: &[u8]) {
        assert_eq!(bytes.len() as u64, piece.end - piece.start);
        // SAFETY: the piece lies in the mapping, and in no region that has been given out.
        unsafe {
            std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.host(piece.start), bytes.len())
        };
        let before = self.stretch_below(piece.start);
        let start = (before.filter(|it| it.end == piece.start)).map_or(piece.start, |it| it.start);
        let end = self.stretches.remove(&piece.end).unwrap_or(piece.end);
        self.stretches.insert(start, end);
        self.pieces.push((piece, xxh3_64(bytes)));
    }

    /// The parts that were fetched, by address.
    pub fn stretches(&self) -> impl Iterator<Item = Range<u64>> {
        self.stretches.iter().map(|(&start, &end)| start..end)
    }

    /// The same in smaller parts, with what they hold.
    pub fn pieces(&self) -> Vec<Piece<'_>> {
        let piece = |(range, hash): &(Range<u64>, u64)| {
            let length = (range.end - range.start) as usize;
            // SAFETY: the piece lies in the mapping, and only `finish` gives out a `Mirrored`.
            let bytes = unsafe { std::slice::from_raw_parts(self.host(range.start), length) };
            Piece {
                range: range.clone(),
                bytes,
                is_changed: xxh3_64(bytes) != *hash,
            }
        };
        let mut pieces: Vec<_> = self.pieces.iter().map(piece).collect();
        pieces.sort_by_key(|piece| piece.range.start);
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: Range<u64> = 0x7f00_0000_0200..0x7f00_0123_4567;

    /// Each byte is its address modulo 251.
    struct Pattern;

    impl OriginalMemory for Pattern {
        fn allocation(&self, address: u64) -> Option<Range<u64>> {
            WHOLE.contains(&address).then_some(WHOLE)
        }

        fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
            Ok(range.map(|address| (address % 251) as u8).collect())
        }
    }

    #[test]
    fn pieces_hold_the_origins_bytes_and_never_overlap() {
        let (mirror, mut random) = (Mirror::new(&Pattern, u64::MAX), fastrand::Rng::with_seed(1));
        let scattered = std::iter::repeat_with(|| random.u64(WHOLE)).take(500);
        let in_order = (WHOLE.start..WHOLE.start + (1 << 20)).step_by(1000);
        for address in scattered.chain(in_order).chain([WHOLE.end - 1]) {
            let bytes = ocannl_debug_layer::execution::read(&mirror, address, 1).unwrap();
            assert_eq!(bytes, [(address % 251) as u8]);
        }
        assert!(mirror.region(WHOLE.end).is_none() && mirror.region(WHOLE.start - 1).is_none());
        let touched = mirror.finish();
        let pieces = touched.allocations[0].pieces();
        assert!(pieces.is_sorted_by(|a, b| a.range.end <= b.range.start));
        assert!(pieces.iter().all(|piece| !piece.is_changed));
        assert!(touched.bytes < 5 << 20 && touched.failure.is_none());
    }
}
