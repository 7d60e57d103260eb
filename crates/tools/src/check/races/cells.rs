//! The last write and two earlier reads of each element of memory.
//!
//! A page has cells for each element of the smallest size that it was accessed with, in up to three
//! layers that exist only once they are used. An element's accesses fill the layers from the first,
//! and those that no longer matter are dropped from time to time, so most pages keep just one.

use rustc_hash::FxHashMap;

use super::layer::Layer;
use super::records::{Cell, Records};

const PAGE: u64 = 2048;
const WIDEST: u32 = 16;
/// Tidying waits until memory has grown by this much, and by an eighth.
const SLACK: usize = 64 << 10;
/// With numbers for fewer records than this left after tidying, all is forgotten.
const LEAST_ROOM: usize = 1 << 22;

/// The accesses of one element that a later one is compared with.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Word {
    pub write: Cell,
    pub reads: [Cell; 2],
}

impl Word {
    #[inline(always)]
    fn from_layers([first, second, third]: [Cell; 3]) -> Self {
        let (write, reads) = match first.is_write() {
            true => (first.as_read(), [second, third]),
            false => (Cell::EMPTY, [first, second]),
        };
        Self { write, reads }
    }

    #[inline(always)]
    fn to_layers(self) -> [Cell; 3] {
        let [first, second] = self.reads;
        match self.write.is_empty() {
            true => [first, second, Cell::EMPTY],
            false => [self.write.as_write(), first, second],
        }
    }
}

struct Page {
    /// An element has 2 to this power bytes.
    shift: u32,
    layers: [Layer; 3],
    /// Whether it may hold something that tidying would drop.
    is_untidy: bool,
}

impl Page {
    fn new(shift: u32) -> Self {
        Self {
            shift,
            layers: Default::default(),
            is_untidy: false,
        }
    }

    fn length(&self) -> usize {
        (PAGE >> self.shift) as usize
    }

    fn is_narrow(&self) -> bool {
        self.shift < 2
    }

    fn bytes(&self) -> usize {
        self.layers.iter().map(Layer::bytes).sum()
    }

    #[inline(always)]
    fn get(&self, index: usize) -> [Cell; 3] {
        let [first, second, third] = &self.layers;
        [first.get(index), second.get(index), third.get(index)]
    }

    /// Replaces an element's `old` cells, and gives the bytes that this has allocated.
    #[inline(always)]
    fn set(&mut self, index: usize, old: [Cell; 3], new: [Cell; 3]) -> usize {
        let mut allocated = 0;
        for depth in 0..3 {
            if old[depth] != new[depth] {
                if self.layers[depth].is_unused() {
                    allocated += self.allocate(depth);
                }
                allocated += self.layers[depth].set(index, new[depth]);
                self.is_untidy = true;
            }
        }
        allocated
    }

    #[cold]
    fn allocate(&mut self, depth: usize) -> usize {
        self.layers[depth] = match self.is_narrow() {
            true => Layer::short(self.length()),
            false => Layer::long(self.length()),
        };
        self.layers[depth].bytes()
    }

    /// Makes it anew, for elements of this size or a smaller one, with each word after `change`.
    #[cold]
    fn rebuild(&mut self, shift: u32, change: impl Fn(Word) -> Word) {
        let mut page = Self::new(shift);
        for index in 0..page.length() {
            let word = Word::from_layers(self.get(index >> (self.shift - shift)));
            page.set(index, [Cell::EMPTY; 3], change(word).to_layers());
        }
        page.is_untidy = page.has_spare_layers();
        *self = page;
    }

    fn has_spare_layers(&self) -> bool {
        !self.layers[1..].iter().all(Layer::is_unused)
    }
}

/// The cells of one address space.
pub struct Cells {
    records: Records,
    pages: Vec<Page>,
    indices: FxHashMap<u64, usize>,
    /// The number and the index of the page that was last visited.
    last: (u64, usize),
    /// The size of the pages, or somewhat more.
    bytes: usize,
    tidy_at: usize,
}

impl Default for Cells {
    fn default() -> Self {
        Self {
            records: Records::default(),
            pages: Vec::new(),
            indices: FxHashMap::default(),
            last: (u64::MAX, 0),
            bytes: 0,
            tidy_at: SLACK,
        }
    }
}

impl Cells {
    /// Visits the elements of one lane's access, which is aligned and so lies in one page.
    #[inline(always)]
    pub fn visit(
        &mut self,
        address: u64,
        size: u32,
        mut visit: impl FnMut(&mut Records, &mut Word),
    ) {
        let shift = (size | WIDEST).trailing_zeros();
        if self.last.0 != address / PAGE {
            let index = *self.indices.entry(address / PAGE).or_insert_with(|| {
                self.pages.push(Page::new(shift));
                self.pages.len() - 1
            });
            self.last = (address / PAGE, index);
        }
        let page = &mut self.pages[self.last.1];
        if shift < page.shift {
            page.rebuild(shift, |word| word);
            self.bytes += page.bytes();
        }
        let first = (address % PAGE) as usize >> page.shift;
        for index in first..first + (size as usize >> page.shift) {
            let old = page.get(index);
            let mut word = Word::from_layers(old);
            visit(&mut self.records, &mut word);
            self.bytes += page.set(index, old, word.to_layers());
        }
    }

    /// Once memory has grown, drops what `prune` takes from each word, and the records that are then
    /// unused. Call it before each access.
    #[inline]
    pub fn make_room(&mut self, prune: impl Fn(&Records, Word) -> Word) {
        if self.bytes + self.records.bytes() >= self.tidy_at || self.records.room() == 0 {
            self.tidy(prune);
        }
    }

    #[inline(never)]
    fn tidy(&mut self, prune: impl Fn(&Records, Word) -> Word) {
        for page in &mut self.pages {
            if page.is_untidy && (page.is_narrow() || page.has_spare_layers()) {
                page.rebuild(page.shift, |word| prune(&self.records, word));
            }
        }
        let layers = self.pages.iter_mut().flat_map(|page| &mut page.layers);
        self.records
            .retain(|used| layers.for_each(|layer| layer.keep(used)));
        self.bytes = self.pages.iter().map(Page::bytes).sum();
        let all = self.bytes + self.records.bytes();
        self.tidy_at = all + SLACK.max(all / 8);
        if self.records.room() < LEAST_ROOM {
            crate::check::not_checked(
                "`races` between accesses far apart",
                "a launch touched a billion elements or so",
            );
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::records::Record;
    use super::*;
    use ocannl_debug_ptx::{AccessKind, Order, Scope};

    #[test]
    fn it_agrees_with_a_word_for_each_byte() {
        const SIZE: u64 = 3 * PAGE;
        let mut random = fastrand::Rng::with_seed(9);
        let (mut cells, mut model) = (Cells::default(), vec![[None; 3]; SIZE as usize]);
        for time in 0..40_000 {
            let record = Record {
                block: 0,
                time,
                instruction: Default::default(),
                warp: 0,
                kind: AccessKind::Load,
                order: Order::Weak,
                scope: Scope::Block,
            };
            // Elements shrink as time goes on, so each page is refined several times.
            let size = 1 << random.u32(4_u32.saturating_sub(time / 4000)..5);
            let address = random.u64(..SIZE) & !u64::from(size - 1);
            let (slot, lane, is_cleared) = (random.usize(..3), random.usize(..32), time % 7 == 0);
            let mut seen = Vec::new();
            cells.make_room(|_, word| word);
            cells.visit(address, size, |records, word| {
                let mut all = [word.write, word.reads[0], word.reads[1]];
                let tell =
                    |cell: Cell| (!cell.is_empty()).then(|| (records[cell].time, cell.lane()));
                seen.push(all.map(tell));
                all[slot] = if is_cleared {
                    Cell::EMPTY
                } else {
                    records.cell(record, lane)
                };
                (word.write, word.reads) = (all[0], [all[1], all[2]]);
            });
            let bytes = &mut model[address as usize..][..size as usize];
            let element = bytes.len() / seen.len();
            for (index, byte) in bytes.iter_mut().enumerate() {
                assert_eq!(*byte, seen[index / element], "at time {time}");
                byte[slot] = (!is_cleared).then_some((time, lane));
            }
        }
    }
}
