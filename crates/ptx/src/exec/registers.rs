//! A gang's registers. Each is either linear in the lanes' coordinates or a *row* with a value for
//! every lane, and becomes a row only when something needs one.
//!
//! A result is always made in a spare row, so that no loop's output overlaps its input. Committing it
//! swaps the rows, unless lanes that wait elsewhere still need the old values.

use std::ops::Range;

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::affine::Affine;
use super::host::{self, Vectors};
use super::mask::{Active, Geometry, Mask, WARPS, bits};
use super::rows::{self, Line, Source, Word, warps, warps_mut, with_word};
use crate::ir::{Constant, Reg};
use crate::lower::Slot;
use crate::observer::LaneValues;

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
                end += (if matches!(
                    constant,
                    None | Some(Constant::Special(_) | Constant::Hoisted(_))
                ) {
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

    /// Sets every lane. A constant that is neither special nor hoisted must be uniform.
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
        let (range, geometry) = (self.range(row, wide), &self.geometry);
        self.vectors.run(
            &mut self.lines[range],
            #[inline(always)]
            |row| with_word!(wide, W => rows::fill::<W>(row, value, geometry, warps)),
        );
    }

    #[cold]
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
        let sources = std::array::from_fn(|index| {
            let register = self.get(src[index]);
            let step = if register.shape == Shape::Uniform {
                0
            } else {
                size_of::<Line>() << usize::from(register.wide)
            };
            // SAFETY: `reset` left room for the widest row after every register's.
            unsafe { Source::new(lines.add(register.row as usize), step) }
        });
        // SAFETY: `reset` put the spare row inside `lines`, and no register owns it.
        let spare = unsafe { std::slice::from_raw_parts_mut(lines.add(spare.start), spare.len()) };
        (spare, sources)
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
        self.vectors.run(
            own,
            #[inline(always)]
            |own| with_word!(wide, W => rows::blend::<W>(own, spare, active)),
        );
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

    /// The lanes of the first warp that have all the bits of one of these masks.
    #[inline]
    pub fn lanes_with(&mut self, reg: Reg, masks: [u64; 2]) -> u32 {
        let (vectors, wide, source) = (self.vectors, self.is_wide(reg), self.source(reg));
        vectors.run(
            &mut (),
            #[inline(always)]
            |()| {
                with_word!(wide, W => {
                    let (values, [low, high]) = (source.warp::<W>(0), masks.map(W::truncate));
                    let mut found = [0; 32];
                    for (found, value) in found.iter_mut().zip(values) {
                        *found = u32::from((value & low == low) | (value & high == high)).wrapping_neg();
                    }
                    host::true_lanes(&found)
                })
            },
        )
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

    /// Copies what `finish` makes of each value in the first warp.
    #[inline(always)]
    pub fn show(&self, reg: Reg, out: &mut LaneValues, finish: impl Fn(u64) -> u64) {
        let register = self.get(reg);
        self.vectors.run(
            out,
            #[inline(always)]
            |out| {
                let held = if register.wide {
                    u64::MAX
                } else {
                    u32::MAX.into()
                };
                match register.shape {
                    Shape::Uniform => *out = [finish(register.value.base); 32],
                    Shape::Linear => {
                        rows::spread(out, 0, &register.value, &self.geometry, |value| {
                            finish(value & held)
                        })
                    }
                    Shape::Row => with_word!(register.wide, W => {
                        let row = &warps::<W>(&self.lines[register.row as usize..])[0];
                        for (out, &value) in out.iter_mut().zip(row) {
                            *out = finish(Into::<u64>::into(value));
                        }
                    }),
                }
            },
        );
    }

    #[inline]
    /// A hash of all that some lanes hold.
    pub fn hash(&self, lanes: Mask) -> u64 {
        let mut hasher = FxHasher::default();
        for reg in (0..self.registers.len()).map(Reg::new) {
            for lane in lanes.lanes() {
                hasher.write_u64(self.read_lane(reg, lane));
            }
        }
        hasher.finish()
    }

    pub fn read_lane(&self, reg: Reg, lane: usize) -> u64 {
        let register = self.get(reg);
        with_word!(register.wide, W => Into::<u64>::into(if register.shape == Shape::Row {
            warps::<W>(&self.lines[register.row as usize..]).as_flattened()[lane]
        } else {
            let (x, y) = self.geometry.coordinates(lane);
            W::truncate(register.value.at(x, y))
        }))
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
