//! Sets of a gang's lanes.

use std::ops::{BitAnd, BitOr, Not};

/// The most warps in a gang.
pub const WARPS: usize = 8;
/// The most lanes in a gang.
pub const LANES: usize = 32 * WARPS;

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
pub fn bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        (set != 0).then(|| {
            let lowest = set.trailing_zeros() as usize;
            set &= set - 1;
            lowest
        })
    })
}

/// A word for each warp, with a bit for each lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(pub [u32; WARPS]);

impl Mask {
    pub fn first(lanes: usize) -> Mask {
        Mask(std::array::from_fn(|warp| {
            !u32::MAX.unbounded_shl(lanes.saturating_sub(32 * warp) as u32)
        }))
    }

    pub fn of_warp(warp: usize, lanes: u32) -> Mask {
        let mut mask = Mask::default();
        mask.0[warp] = lanes;
        mask
    }

    pub fn of_lane(lane: usize) -> Mask {
        Mask::of_warp(lane / 32, 1 << (lane % 32))
    }

    pub fn is_empty(&self) -> bool {
        *self == Mask::default()
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|lanes| lanes.count_ones()).sum()
    }

    /// A bit for each warp that has a lane in the set.
    pub fn warps(&self) -> u32 {
        self.0.iter().enumerate().fold(0, |warps, (warp, &lanes)| {
            warps | u32::from(lanes != 0) << warp
        })
    }

    /// The part that lies in these warps.
    pub fn in_warps(&self, warps: u32) -> Mask {
        Mask(std::array::from_fn(|warp| {
            if warps >> warp & 1 != 0 {
                self.0[warp]
            } else {
                0
            }
        }))
    }

    pub fn lanes(self) -> impl Iterator<Item = usize> {
        bits(self.warps())
            .flat_map(move |warp| bits(self.0[warp]).map(move |lane| 32 * warp + lane))
    }
}

impl BitAnd for Mask {
    type Output = Mask;

    fn bitand(self, other: Mask) -> Mask {
        Mask(std::array::from_fn(|warp| self.0[warp] & other.0[warp]))
    }
}

impl BitOr for Mask {
    type Output = Mask;

    fn bitor(self, other: Mask) -> Mask {
        Mask(std::array::from_fn(|warp| self.0[warp] | other.0[warp]))
    }
}

impl Not for Mask {
    type Output = Mask;

    fn not(self) -> Mask {
        Mask(self.0.map(|lanes| !lanes))
    }
}

/// How a gang's lanes form rows: lane `y * width + x` has the coordinates `(x, y)`. Where the block's
/// shape allows, these differ from `%tid.x` and `%tid.y` only by a constant.
#[derive(Clone, Copy, Debug, Default)]
pub struct Geometry {
    pub width: usize,
    pub rows: usize,
}

/// A rectangle of lanes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub rows: usize,
}

/// The lanes that run the current operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Active {
    pub mask: Mask,
    /// The same as `mask.warps()`.
    pub warps: u32,
    /// Whether no live lane is left out, so that a write need not preserve anything.
    pub whole: bool,
    /// A rectangle around them.
    pub extent: Extent,
}

impl Active {
    /// `mask` is not empty.
    pub fn new(mask: Mask, live: &Mask, geometry: Geometry) -> Active {
        let warps = mask.warps();
        let (low, high) = (warps.trailing_zeros() as usize, warps.ilog2() as usize);
        let (first, last) = (
            32 * low as u32 + mask.0[low].trailing_zeros(),
            32 * high as u32 + mask.0[high].ilog2(),
        );
        let width = geometry.width as u32;
        let (top, bottom) = if geometry.rows == 1 {
            (0, 0)
        } else {
            (first / width, last / width)
        };
        let (x, width) = if top == bottom {
            (first - top * width, last - first + 1)
        } else {
            (0, width)
        };
        let extent = Extent {
            x: x as usize,
            y: top as usize,
            width: width as usize,
            rows: (bottom - top + 1) as usize,
        };
        Active {
            mask,
            warps,
            whole: mask == *live,
            extent,
        }
    }

    /// Whether every lane of the rectangle is active.
    pub fn is_dense(&self) -> bool {
        self.mask.count() as usize == self.extent.width * self.extent.rows
    }
}
