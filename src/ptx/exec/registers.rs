//! A gang's registers. Each is either linear in the lanes' coordinates or a *row* with a value for
//! every lane, and becomes a row only when something needs one.
//!
//! A result is always made in a spare row, so that no loop's output overlaps its input. Committing it
//! swaps the rows, unless lanes that wait elsewhere still need the old values.

use std::marker::PhantomData;
use std::ops::Range;

use super::affine::Affine;
use super::host::{self, Vectors};
use super::mask::{Active, Geometry, Mask, WARPS, bits};
use crate::ptx::ir::{Constant, Reg};
use crate::ptx::lower::Slot;
use crate::ptx::observer::LaneValues;

/// What a lane holds: any four or eight bytes, or nothing for an operand that is not there.
///
/// # Safety
/// Every bit pattern is a value, and its alignment is at most 8.
pub unsafe trait Lane: Copy + 'static {}

macro_rules! lanes {
    ($($ty:ty),*) => {$(
        // SAFETY: it is a plain number or empty.
        unsafe impl Lane for $ty {}
    )*};
}
lanes!((), u32, i32, f32, u64, i64, f64);

/// The two ways in which a register holds its lanes.
pub trait Word: Lane + Into<u64> + PartialEq {
    fn truncate(raw: u64) -> Self;
}

impl Word for u32 {
    #[inline(always)]
    fn truncate(raw: u64) -> u32 {
        raw as u32
    }
}

impl Word for u64 {
    #[inline(always)]
    fn truncate(raw: u64) -> u64 {
        raw
    }
}

/// Runs `$body` with `$word` as the [`Word`] of a register that is `$wide` or not.
macro_rules! with_word {
    ($wide:expr, $word:ident => $body:expr) => {
        if $wide {
            type $word = u64;
            $body
        } else {
            type $word = u32;
            $body
        }
    };
}
pub(super) use with_word;

/// One warp's part of a narrow row, or half of its part of a wide one.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Line([u32; 32]);

/// The values of one operand, for each warp.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// It has room after it for the widest row.
    first: *const Line,
    /// The bytes from one warp to the next, which is zero if all share the first one's values.
    step: usize,
    lines: PhantomData<&'a [Line]>,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn warp<T: Lane>(&self, warp: usize) -> &'a [T; 32] {
        // SAFETY: this lies within the widest row, and `Lane` says that its bytes are valid for `T`.
        unsafe { &*self.first.byte_add(warp % WARPS * self.step).cast() }
    }
}

#[inline(always)]
pub fn warps<T: Lane>(lines: &[Line]) -> &[[T; 32]] {
    // SAFETY: the slice covers the same bytes, and both types allow every bit pattern.
    unsafe {
        std::slice::from_raw_parts(
            lines.as_ptr().cast(),
            size_of_val(lines) / size_of::<[T; 32]>(),
        )
    }
}

#[inline(always)]
pub fn warps_mut<T: Lane>(lines: &mut [Line]) -> &mut [[T; 32]] {
    // SAFETY: the slice covers the same bytes, and both types allow every bit pattern.
    unsafe {
        std::slice::from_raw_parts_mut(
            lines.as_mut_ptr().cast(),
            size_of_val(lines) / size_of::<[T; 32]>(),
        )
    }
}

/// How much a register varies among lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Uniform,
    Linear,
    Row,
}

#[derive(Clone, Copy, Debug)]
pub struct Register {
    /// Its value, unless its shape is `Row`.
    pub value: Affine,
    pub shape: Shape,
    /// Whether its row holds its value: for the first warp if it is uniform, and else for all.
    filled: bool,
    wide: bool,
    bit: u8,
    /// The index of its row's first line. The row of a uniform constant is one warp long.
    row: u32,
}

/// For each four bits of a mask, the words that they select in a narrow row.
const SELECTORS: [[u32; 4]; 16] = {
    let (mut selectors, mut index) = ([[0; 4]; 16], 0);
    while index < 64 {
        if (index / 4) >> (index % 4) & 1 != 0 {
            selectors[index / 4][index % 4] = u32::MAX;
        }
        index += 1;
    }
    selectors
};

/// Copies those words of `new` that `selector` picks for each group of four.
#[inline(always)]
fn blend(own: &mut Line, new: &Line, selector: impl Fn(usize) -> usize) {
    for quad in 0..8 {
        let (own, new) = (
            &mut own.0.as_chunks_mut::<4>().0[quad],
            new.0.as_chunks::<4>().0[quad],
        );
        let (old, chosen) = (*own, SELECTORS[selector(quad) % 16]);
        let word = |index: usize| old[index] & !chosen[index] | new[index] & chosen[index];
        *own = [word(0), word(1), word(2), word(3)];
    }
}

/// Writes out a linear value for a gang's first lanes.
#[inline(always)]
fn fill_each<W: Word>(lanes: &mut [W], value: &Affine, geometry: &Geometry) {
    let width = if geometry.rows == 1 {
        lanes.len()
    } else {
        geometry.width
    };
    for (y, row) in lanes.chunks_mut(width).enumerate() {
        let mut next = value.at(0, y);
        for lane in row {
            (*lane, next) = (W::truncate(next), next.wrapping_add(value.dx));
        }
    }
}

pub struct Registers {
    registers: Vec<Register>,
    lines: Vec<Line>,
    /// A narrow and a wide row that no register owns.
    spare: [u32; 2],
    warps: usize,
    pub geometry: Geometry,
    pub vectors: Vectors,
}

impl Registers {
    pub fn new() -> Registers {
        Registers {
            registers: Vec::new(),
            lines: Vec::new(),
            spare: [0; 2],
            warps: 0,
            geometry: Geometry::default(),
            vectors: Vectors::PORTABLE,
        }
    }

    /// Makes room for these slots, all zero, keeping the memory from earlier launches.
    pub fn reset(&mut self, slots: &[Slot], geometry: Geometry, vectors: Vectors) {
        let warps = (geometry.width * geometry.rows).div_ceil(32);
        (self.warps, self.geometry, self.vectors, self.spare) =
            (warps, geometry, vectors, [0, warps as u32]);
        let mut end = 3 * warps;
        self.registers.clear();
        self.registers.extend(slots.iter().map(
            |&Slot {
                 wide,
                 constant,
                 bit,
                 ..
             }| {
                let row = end as u32;
                end += (if matches!(constant, None | Some(Constant::Special(_))) {
                    warps
                } else {
                    1
                }) << usize::from(wide);
                Register {
                    value: Affine::default(),
                    shape: Shape::Uniform,
                    filled: false,
                    wide,
                    bit,
                    row,
                }
            },
        ));
        self.lines
            .resize(self.lines.len().max(end + 2 * WARPS), Line::default());
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.lines[..])
    }

    #[inline(always)]
    pub fn get(&self, reg: Reg) -> &Register {
        &self.registers[reg.index()]
    }

    #[inline(always)]
    pub fn is_wide(&self, reg: Reg) -> bool {
        self.get(reg).wide
    }

    #[inline(always)]
    pub fn linear(&self, reg: Reg) -> Option<Affine> {
        let register = self.get(reg);
        if register.shape == Shape::Row {
            None
        } else {
            Some(register.value)
        }
    }

    #[inline(always)]
    pub fn uniform(&self, reg: Reg) -> Option<u64> {
        let register = self.get(reg);
        if register.shape == Shape::Uniform {
            Some(register.value.base)
        } else {
            None
        }
    }

    /// Sets every lane. A constant that is not special must be uniform.
    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: Affine) {
        let register = &mut self.registers[reg.index()];
        let value = if register.wide {
            value
        } else {
            value.narrowed()
        };
        (register.value, register.filled) = (value, false);
        register.shape = if value.is_uniform() {
            Shape::Uniform
        } else {
            Shape::Linear
        };
    }

    #[inline(always)]
    fn is_protected(&self, reg: Reg, active: &Active) -> bool {
        active.protected >> (self.get(reg).bit % 64) & 1 != 0
    }

    /// Sets the active lanes.
    #[inline(always)]
    pub fn write(&mut self, reg: Reg, value: Affine, active: &Active) {
        if self.is_protected(reg, active) {
            self.merge_linear(reg, value.base, value.dx, value.dy, active)
        } else {
            self.set(reg, value)
        }
    }

    /// The value comes in parts, which keeps it out of memory on the path that does not call this.
    #[inline(never)]
    fn merge_linear(&mut self, reg: Reg, base: u64, dx: u64, dy: u64, active: &Active) {
        let (wide, value) = (self.is_wide(reg), Affine { base, dx, dy });
        if self.linear(reg) != Some(if wide { value } else { value.narrowed() }) {
            self.fill(self.spare[usize::from(wide)], wide, &value, active.warps);
            self.merge(reg, active);
        }
    }

    #[inline(always)]
    fn range(&self, row: u32, wide: bool) -> Range<usize> {
        row as usize..row as usize + (self.warps << usize::from(wide))
    }

    /// Writes out a linear value for at least these warps.
    #[inline(never)]
    fn fill(&mut self, row: u32, wide: bool, value: &Affine, warps: u32) {
        let (range, geometry) = (self.range(row, wide), self.geometry);
        with_word!(wide, W => {
            let lanes = warps_mut::<W>(&mut self.lines[range]);
            if value.is_uniform() {
                bits(warps).for_each(|warp| lanes[warp] = [W::truncate(value.base); 32]);
            } else if geometry.warps_are_alike() {
                let mut first: [W; 32] = [0; 32];
                fill_each(&mut first, value, &geometry);
                for warp in bits(warps) {
                    let (x, y) = geometry.coordinates(32 * warp);
                    let ahead = W::truncate(value.at(x, y).wrapping_sub(value.base));
                    for (own, first) in lanes[warp].iter_mut().zip(&first) {
                        *own = first.wrapping_add(ahead);
                    }
                }
            } else {
                fill_each(lanes.as_flattened_mut(), value, &geometry);
            }
        });
    }

    #[inline(never)]
    fn realize(&mut self, reg: Reg) {
        let Register {
            row,
            wide,
            value,
            shape,
            ..
        } = *self.get(reg);
        self.fill(
            row,
            wide,
            &value,
            if shape == Shape::Uniform {
                1
            } else {
                (1 << self.warps) - 1
            },
        );
        self.registers[reg.index()].filled = true;
    }

    /// The spare row in which to make a result, and the values of some registers.
    #[inline(always)]
    pub fn operands<const N: usize>(
        &mut self,
        wide: bool,
        src: [Reg; N],
    ) -> (&mut [Line], [Source<'_>; N]) {
        for reg in src {
            if !self.get(reg).filled {
                self.realize(reg);
            }
        }
        let (spare, lines) = (
            self.range(self.spare[usize::from(wide)], wide),
            self.lines.as_mut_ptr(),
        );
        let mut sources = [Source {
            first: lines,
            step: 0,
            lines: PhantomData,
        }; N];
        for index in 0..N {
            let register = self.get(src[index]);
            sources[index].first = lines.wrapping_add(register.row as usize);
            sources[index].step = if register.shape == Shape::Uniform {
                0
            } else {
                size_of::<Line>() << usize::from(register.wide)
            };
        }
        // SAFETY: `reset` put the spare row inside `lines`, and no register owns it.
        (
            unsafe { std::slice::from_raw_parts_mut(lines.add(spare.start), spare.len()) },
            sources,
        )
    }

    #[inline(always)]
    pub fn source(&mut self, reg: Reg) -> Source<'_> {
        self.operands(false, [reg]).1[0]
    }

    /// A register's values, laid out for every active warp. It may lend the spare row.
    #[inline(always)]
    pub fn row(&mut self, reg: Reg, active: &Active) -> &[Line] {
        let &Register {
            mut row,
            wide,
            shape,
            filled,
            ..
        } = self.get(reg);
        if shape == Shape::Uniform {
            row = self.spare[usize::from(wide)];
            self.fill(row, wide, &self.get(reg).value.clone(), active.warps);
        } else if !filled {
            self.realize(reg);
        }
        &self.lines[self.range(row, wide)]
    }

    /// Moves the active lanes of the spare row into `reg`.
    #[inline(always)]
    pub fn commit(&mut self, reg: Reg, active: &Active) {
        if self.is_protected(reg, active) {
            return self.merge(reg, active);
        }
        let register = &mut self.registers[reg.index()];
        std::mem::swap(
            &mut register.row,
            &mut self.spare[usize::from(register.wide)],
        );
        (register.shape, register.filled) = (Shape::Row, true);
    }

    #[inline(never)]
    fn merge(&mut self, reg: Reg, active: &Active) {
        let (range, wide) = self.make_row(reg);
        let ranges = [range, self.range(self.spare[usize::from(wide)], wide)];
        let [own, spare] = self
            .lines
            .get_disjoint_mut(ranges)
            .expect("no register owns the spare row");
        for warp in bits(active.warps) {
            let lanes = active.mask.0[warp] as usize;
            if wide {
                // Each bit selects two words, so the constant maps two bits to four.
                for (line, lanes) in [(2 * warp, lanes), (2 * warp + 1, lanes >> 16)] {
                    blend(&mut own[line], &spare[line], |quad| {
                        0xfc30 >> (4 * (lanes >> (2 * quad) & 3))
                    });
                }
            } else {
                blend(&mut own[warp], &spare[warp], |quad| lanes >> (4 * quad));
            }
        }
    }

    /// Makes a register's shape `Row`, and returns where that is and whether it is wide.
    fn make_row(&mut self, reg: Reg) -> (Range<usize>, bool) {
        let register = &mut self.registers[reg.index()];
        let Register {
            row,
            wide,
            shape,
            filled,
            ..
        } = *register;
        register.shape = Shape::Row;
        if shape == Shape::Uniform || !filled {
            self.realize(reg);
        }
        (self.range(row, wide), wide)
    }

    /// The lanes in these warps for which a predicate holds.
    #[inline]
    pub fn true_lanes(&mut self, reg: Reg, warps: u32) -> Mask {
        let (source, mut mask) = (self.source(reg), Mask::default());
        bits(warps).for_each(|warp| mask.0[warp % WARPS] = host::true_lanes(source.warp(warp)));
        mask
    }

    pub fn read_warp(&mut self, reg: Reg, warp: usize) -> LaneValues {
        if let Some(value) = self.uniform(reg) {
            return [value; 32];
        }
        if self.is_wide(reg) {
            return *self.source(reg).warp(warp);
        }
        let (narrow, mut values) = (self.source(reg).warp::<u32>(warp), [0; 32]);
        (0..32).for_each(|lane| values[lane] = narrow[lane].into());
        values
    }

    pub fn read_lane(&mut self, reg: Reg, lane: usize) -> u64 {
        self.uniform(reg).unwrap_or_else(|| with_word!(self.is_wide(reg), W => Into::<u64>::into(self.source(reg).warp::<W>(lane / 32)[lane % 32])))
    }

    /// Sets some lanes one by one, and keeps the others.
    pub fn write_lanes(&mut self, reg: Reg, lanes: Mask, mut value: impl FnMut(usize) -> u64) {
        let (range, wide) = self.make_row(reg);
        let row = &mut self.lines[range];
        for lane in lanes.lanes() {
            let value = value(lane);
            with_word!(wide, W => warps_mut::<W>(row).as_flattened_mut()[lane] = W::truncate(value));
        }
    }
}
