//! Who made an access, and when.
//!
//! The lanes of a warp share one [`Record`], so that memory's cells need only its number and a lane.

use std::ops::Index;

use ocannl_debug_ptx::{Access, AccessKind, InstructionId, LaneValues, Order, Scope, Site};

const LANE_BITS: u32 = 5;
const AGREED: u32 = 1 << LANE_BITS;
const WRITE: u32 = 2 << LANE_BITS;
/// A cell has this many bits beneath its record's number.
pub const TAG_BITS: u32 = LANE_BITS + 2;
const MAX_RECORDS: usize = (1 << (u32::BITS - TAG_BITS)) - 1;
/// Records are allocated this many at a time, so that growing copies nothing and wastes little.
const CHUNK: usize = 256;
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

/// The smallest group that holds two threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    Thread,
    Warp,
    Block,
    Grid,
}

impl Record {
    pub fn of(access: &Access<'_>, time: u32) -> Self {
        let Access {
            site,
            kind,
            order,
            scope,
            ..
        } = *access;
        Self {
            block: site.block.index as u32,
            warp: site.warp as u8,
            time,
            instruction: site.instruction,
            kind,
            order,
            scope,
        }
    }

    /// How far its lanes are from other lanes of `other`.
    #[inline(always)]
    pub fn distance(&self, other: &Self) -> Distance {
        match (self.block == other.block, self.warp == other.warp) {
            (true, true) => Distance::Warp,
            (true, false) => Distance::Block,
            (false, _) => Distance::Grid,
        }
    }
}

/// An access that is kept for later, without its values.
pub struct Kept {
    access: Access<'static>,
    addresses: LaneValues,
}

impl Kept {
    pub fn whole(access: &Access<'_>) -> Self {
        let Access {
            site,
            space,
            kind,
            order,
            scope,
            route,
            index,
            ty,
            size,
            ..
        } = *access;
        Self {
            addresses: *access.addresses,
            access: Access {
                site,
                space,
                kind,
                order,
                scope,
                route,
                index,
                ty,
                size,
                addresses: &[0; 32],
                old: &[],
                new: &[],
            },
        }
    }

    /// One element of a vector.
    pub fn element(access: &Access<'_>, element: u64) -> Self {
        let (whole, size) = (Self::whole(access), access.ty.bytes());
        Self {
            access: Access {
                size,
                ..whole.access
            },
            addresses: whole
                .addresses
                .map(|it| it.wrapping_add(element * u64::from(size))),
        }
    }

    pub fn site(&self) -> Site {
        self.access.site
    }

    /// The access of those of its lanes that are among `lanes`.
    pub fn of_lanes(&self, lanes: u32) -> Access<'_> {
        let site = Site {
            lanes: self.site().lanes & lanes,
            ..self.site()
        };
        Access {
            site,
            addresses: &self.addresses,
            ..self.access
        }
    }
}

/// One lane's access, or none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cell(u32);

impl Cell {
    pub const EMPTY: Self = Self(0);

    pub fn new(number: u32, tag: u32) -> Self {
        Self(number << TAG_BITS | tag)
    }

    /// Its record's number. They start at 1.
    pub fn number(self) -> u32 {
        self.0 >> TAG_BITS
    }

    /// Its lane and its flags.
    pub fn tag(self) -> u32 {
        self.0 % (1 << TAG_BITS)
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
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

    pub fn disputed(self) -> Self {
        Self(self.0 & !AGREED)
    }

    /// Whether it stands as its element's last write.
    pub fn is_write(self) -> bool {
        self.0 & WRITE != 0
    }

    pub fn as_write(self) -> Self {
        Self(self.0 | WRITE)
    }

    pub fn as_read(self) -> Self {
        Self(self.0 & !WRITE)
    }
}

pub struct Records {
    chunks: Vec<Box<[Record; CHUNK]>>,
    /// The highest number that was given out.
    highest: usize,
    free: Vec<u32>,
    /// The number that a record may have already, by its instruction.
    recent: [u32; RECENT],
}

impl Default for Records {
    fn default() -> Self {
        Self {
            chunks: Vec::new(),
            highest: 0,
            free: Vec::new(),
            recent: [0; RECENT],
        }
    }
}

impl Index<Cell> for Records {
    type Output = Record;

    fn index(&self, cell: Cell) -> &Record {
        let index = cell.number() as usize - 1;
        &self.chunks[index / CHUNK][index % CHUNK]
    }
}

impl Records {
    #[inline]
    pub fn cell(&mut self, record: Record, lane: usize) -> Cell {
        let slot = record.instruction.index() % RECENT;
        if self.recent[slot] == 0 || self[Cell::new(self.recent[slot], 0)] != record {
            self.recent[slot] = self.add(record);
        }
        Cell::new(self.recent[slot], lane as u32)
    }

    fn add(&mut self, record: Record) -> u32 {
        let number = self.free.pop().unwrap_or_else(|| {
            if self.highest.is_multiple_of(CHUNK) {
                self.chunks.push(Box::new([record; CHUNK]));
            }
            self.highest += 1;
            self.highest as u32
        });
        let index = number as usize - 1;
        self.chunks[index / CHUNK][index % CHUNK] = record;
        number
    }

    /// The size of those that are in use.
    pub fn bytes(&self) -> usize {
        (self.highest - self.free.len()) * size_of::<Record>()
    }

    /// How many more there are numbers for.
    pub fn room(&self) -> usize {
        MAX_RECORDS - self.highest + self.free.len()
    }

    /// Frees all but those whose numbers `cells` gives to its argument.
    pub fn retain(&mut self, cells: impl FnOnce(&mut Used)) {
        let mut used = Used(vec![false; self.highest + 1]);
        cells(&mut used);
        let unused = (1..=self.highest as u32).filter(|&number| !used.0[number as usize]);
        self.free.clear();
        self.free.extend(unused);
        self.recent.fill(0);
    }
}

/// The records that cells still refer to.
pub struct Used(Vec<bool>);

impl Used {
    pub fn add(&mut self, number: u32) {
        self.0[number as usize] = true;
    }
}
