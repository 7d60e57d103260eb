//! The addresses of one access, in the shapes that let many lanes be dealt with at once.

use std::ops::Range;

use crate::exec::rectangle_reach;
use crate::{LaneValues, bits};

/// Neighbouring threads whose addresses are evenly spaced.
#[derive(Clone, Copy)]
pub struct Strip {
    pub thread: u32,
    pub lanes: u32,
    pub address: u64,
    pub step: i64,
}

impl Strip {
    /// Takes its first `lanes` off, or as many as there are.
    #[inline(always)]
    pub fn split_off(&mut self, lanes: u32) -> Strip {
        let first = Strip {
            lanes: lanes.min(self.lanes),
            ..*self
        };
        self.thread += first.lanes;
        self.lanes -= first.lanes;
        self.address = (self.address).wrapping_add_signed(self.step * i64::from(first.lanes));
        first
    }

    /// Takes off the lanes that are in its first warp.
    #[inline(always)]
    pub fn split_warp(&mut self) -> Strip {
        self.split_off(32 - self.thread % 32)
    }
}

/// Strips that are evenly spaced in their turn.
#[derive(Clone, Copy)]
pub struct Strips {
    pub first: Strip,
    pub rows: u32,
    /// The threads and the bytes from one row to the next.
    pub pitch: u32,
    pub step: i64,
}

impl From<Strip> for Strips {
    #[inline(always)]
    fn from(first: Strip) -> Strips {
        Strips {
            first,
            rows: 1,
            pitch: 0,
            step: 0,
        }
    }
}

/// Evenly spaced ranges of one length.
#[derive(Clone, Copy, Default)]
pub struct Ranges {
    start: u64,
    length: u64,
    stride: u64,
    count: u64,
}

impl Ranges {
    /// Calls `visit` with as few ranges as it can.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(Range<u64>)) {
        let it = self.merged();
        let starts = (0..it.count).map(|index| it.start + index * it.stride);
        starts.for_each(|start| visit(start..start + it.length));
    }

    #[inline(always)]
    fn merged(self) -> Ranges {
        match self.count == 1 || self.count > 1 && self.stride <= self.length {
            true => Ranges {
                length: self.length + self.stride * (self.count - 1),
                stride: 0,
                count: 1,
                ..self
            },
            false => self,
        }
    }

    /// Adds `next` if each of its ranges goes on from one of these, as in a loop along the rows of a matrix.
    #[inline(always)]
    pub fn extend(&mut self, next: &Ranges) -> bool {
        let ahead = next.start.wrapping_sub(self.start);
        let goes_on =
            (self.stride, self.count) == (next.stride, next.count) && ahead <= self.length;
        if goes_on {
            self.length = self.length.max(ahead + next.length);
        }
        goes_on
    }
}

impl Strips {
    /// Its lowest address and its highest.
    #[inline(always)]
    fn ends(&self) -> [u64; 2] {
        let Strip {
            lanes,
            address,
            step,
            ..
        } = self.first;
        let (below, above) =
            rectangle_reach((step, lanes as usize), (self.step, self.rows as usize));
        [
            address.wrapping_add_signed(below),
            address.wrapping_add_signed(above),
        ]
    }

    /// Its lowest address, and the stride and count of each direction, the shorter stride first.
    #[inline(always)]
    fn directions(&self) -> (u64, [(u64, u64); 2]) {
        let (across, down) = ((self.first.step, self.first.lanes), (self.step, self.rows));
        let rising = |(step, count): (i64, u32)| match count {
            1 => (0, 1),
            _ => (step.unsigned_abs(), u64::from(count)),
        };
        let [lowest, _] = self.ends();
        let (a, b) = (rising(across), rising(down));
        (lowest, if a.0 <= b.0 { [a, b] } else { [b, a] })
    }

    /// Calls `visit` with what together are the bytes of accesses of this size.
    #[inline(always)]
    pub fn each_ranges(&self, size: u64, mut visit: impl FnMut(Ranges)) {
        let (start, [(stride, count), (outer, rows)]) = self.directions();
        let row = Ranges {
            start,
            length: size,
            stride,
            count,
        }
        .merged();
        if row.count == 1 {
            let all = Ranges {
                stride: outer,
                count: rows,
                ..row
            };
            return visit(all.merged());
        }
        for start in (0..rows).map(|index| start + index * outer) {
            visit(Ranges { start, ..row });
        }
    }
}

/// The threads of an access, and their addresses.
#[derive(Clone, Copy)]
pub enum Lanes<'a> {
    Even(&'a Strips),
    /// Some lanes of the warp that starts with `thread`. The others have the address of one of those.
    Scattered {
        thread: u32,
        lanes: u32,
        addresses: &'a LaneValues,
    },
}

impl Lanes<'_> {
    /// From the first byte to the last.
    #[inline(always)]
    pub fn hull(self, size: u64) -> Range<u64> {
        match self {
            Lanes::Even(strips) => {
                let [lowest, highest] = strips.ends();
                lowest..highest + size
            }
            Lanes::Scattered { addresses, .. } => {
                // Device addresses are far below 2^63, and AVX2 compares only signed numbers.
                let all = || addresses.iter().map(|&it| it as i64);
                all().fold(i64::MAX, i64::min) as u64..all().fold(0, i64::max) as u64 + size
            }
        }
    }

    /// Calls `visit` with strips that together are all of them.
    #[inline(always)]
    pub fn each_strip(self, mut visit: impl FnMut(Strip)) {
        match self {
            Lanes::Even(strips) => (0..strips.rows).for_each(|row| {
                visit(Strip {
                    thread: strips.first.thread + row * strips.pitch,
                    address: (strips.first.address)
                        .wrapping_add_signed(strips.step * i64::from(row)),
                    ..strips.first
                })
            }),
            Lanes::Scattered {
                thread,
                lanes,
                addresses,
            } => bits(lanes).for_each(|lane| {
                visit(Strip {
                    thread: thread + lane as u32,
                    lanes: 1,
                    address: addresses[lane % 32],
                    step: 0,
                })
            }),
        }
    }

    /// Calls `visit` with ranges that together are their bytes.
    #[inline(always)]
    pub fn each_range(self, size: u64, mut visit: impl FnMut(Range<u64>)) {
        match self {
            Lanes::Even(strips) => strips.each_ranges(size, |ranges| ranges.each(&mut visit)),
            Lanes::Scattered { addresses, .. } => crate::byte_set::gather(addresses, size, visit),
        }
    }
}
