//! The last write and two earlier reads of each element of memory.
//!
//! A cell is four bytes: a lane, and the number of a [`Record`] that a whole warp shares. A page has
//! one cell for each element of the smallest size that it was accessed with, in up to three layers
//! that exist only once they are used.

use std::ops::Index;

use rustc_hash::FxHashMap;

use crate::ptx::{AccessKind, InstructionId, Order, Scope};

const PAGE: u64 = 2048;
const WIDEST: u32 = 16;
const LANE_BITS: u32 = 5;
const AGREED: u32 = 1 << LANE_BITS;
const RECORD_SHIFT: u32 = LANE_BITS + 1;
const MAX_RECORDS: usize = 1 << (32 - RECORD_SHIFT);
/// Records are not collected while there are fewer than this.
const FEW_RECORDS: usize = 4096;
const RECENT: usize = 64;

/// What one instruction of one warp did, between two of its synchronizations.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Record {
    pub block: u32,
    pub time: u32,
    pub instruction: InstructionId,
    pub warp: u8,
    pub kind: AccessKind,
    pub order: Order,
    pub scope: Scope,
}

/// One lane's access, or none.
#[derive(Clone, Copy, Default)]
pub struct Cell(u32);

impl Cell {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn lane(self) -> usize {
        (self.0 % AGREED) as usize
    }

    /// Whether other threads have stored the same value.
    pub fn is_agreed(self) -> bool {
        self.0 & AGREED != 0
    }

    pub fn agreed(self) -> Self {
        Self(self.0 | AGREED)
    }

    /// Its record's index. Numbers start at 1.
    fn index(self) -> usize {
        (self.0 >> RECORD_SHIFT) as usize - 1
    }

    fn of(index: usize, rest: u32) -> Self {
        Self(((index as u32 + 1) << RECORD_SHIFT) | (rest % (1 << RECORD_SHIFT)))
    }
}

pub struct Records {
    all: Vec<Record>,
    /// Where a record may be already, by its instruction.
    recent: [u32; RECENT],
}

impl Index<Cell> for Records {
    type Output = Record;

    fn index(&self, cell: Cell) -> &Record {
        &self.all[cell.index()]
    }
}

impl Records {
    #[inline]
    pub fn cell(&mut self, record: Record, lane: usize) -> Cell {
        let recent = &mut self.recent[record.instruction.index() % RECENT];
        if self.all.get(*recent as usize) != Some(&record) {
            *recent = self.all.len() as u32;
            self.all.push(record);
        }
        Cell::of(*recent as usize, lane as u32)
    }
}

struct Page {
    /// A cell stands for 2 to this power bytes.
    shift: u32,
    /// The write, then the reads. An unused layer is empty.
    layers: [Box<[Cell]>; 3],
}

/// The cells of one element.
pub struct Word<'a> {
    page: &'a mut Page,
    index: usize,
}

impl Word<'_> {
    fn get(&self, layer: usize) -> Cell {
        self.page.layers[layer]
            .get(self.index)
            .copied()
            .unwrap_or_default()
    }

    #[inline]
    fn set(&mut self, layer: usize, cell: Cell) {
        let cells = &mut self.page.layers[layer];
        if cells.is_empty() {
            *cells = vec![Cell::default(); (PAGE >> self.page.shift) as usize].into();
        }
        cells[self.index] = cell;
    }

    pub fn write(&self) -> Cell {
        self.get(0)
    }

    pub fn reads(&self) -> [Cell; 2] {
        [self.get(1), self.get(2)]
    }

    pub fn set_write(&mut self, cell: Cell) {
        self.set(0, cell);
    }

    pub fn set_read(&mut self, slot: usize, cell: Cell) {
        self.set(1 + slot, cell);
    }
}

/// The cells of one address space.
pub struct Cells {
    records: Records,
    pages: Vec<Page>,
    indices: FxHashMap<u64, usize>,
    /// The number and the index of the page that was last visited.
    last: (u64, usize),
    collect_at: usize,
}

impl Default for Cells {
    fn default() -> Self {
        Self {
            records: Records {
                all: Vec::new(),
                recent: [0; RECENT],
            },
            pages: Vec::new(),
            indices: FxHashMap::default(),
            last: (u64::MAX, 0),
            collect_at: FEW_RECORDS,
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
        mut visit: impl FnMut(&mut Records, Word<'_>),
    ) {
        let shift = (size | WIDEST).trailing_zeros();
        if self.last.0 != address / PAGE {
            let index = *self.indices.entry(address / PAGE).or_insert_with(|| {
                self.pages.push(Page {
                    shift,
                    layers: Default::default(),
                });
                self.pages.len() - 1
            });
            self.last = (address / PAGE, index);
        }
        let page = &mut self.pages[self.last.1];
        if shift < page.shift {
            page.refine(shift);
        }
        let first = (address % PAGE) as usize >> page.shift;
        for index in first..first + (size as usize >> page.shift) {
            visit(&mut self.records, Word { page, index });
        }
    }

    /// Drops the records that no cell refers to, once there are many.
    pub fn make_room(&mut self) {
        if self.records.all.len() < self.collect_at {
            return;
        }
        let old = std::mem::take(&mut self.records.all);
        let (mut moved, mut cells) = (vec![u32::MAX; old.len()], 0);
        for layer in self.pages.iter_mut().flat_map(|page| &mut page.layers) {
            cells += layer.len();
            for cell in layer.iter_mut().filter(|cell| !cell.is_empty()) {
                let index = &mut moved[cell.index()];
                if *index == u32::MAX {
                    *index = self.records.all.len() as u32;
                    self.records.all.push(old[cell.index()]);
                }
                *cell = Cell::of(*index as usize, cell.0);
            }
        }
        let live = self.records.all.len();
        self.collect_at = (2 * live)
            .max(cells / 32)
            .clamp(FEW_RECORDS, MAX_RECORDS - FEW_RECORDS);
        if live > MAX_RECORDS / 4 * 3 {
            crate::check::not_checked(
                "`races` between accesses far apart",
                "a launch touched gigabytes of memory",
            );
            *self = Self::default();
        }
    }
}

impl Page {
    #[cold]
    fn refine(&mut self, shift: u32) {
        let copies = 1 << (self.shift - shift);
        for layer in &mut self.layers {
            *layer = layer
                .iter()
                .flat_map(|&cell| std::iter::repeat_n(cell, copies))
                .collect();
        }
        self.shift = shift;
    }
}
