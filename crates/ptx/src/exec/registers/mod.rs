//! A gang's registers. Each is either linear in the lanes' coordinates or a *row* with a value for
//! every lane, and becomes a row only when something needs one.
//!
//! A result is always made in a spare row, so that no loop's output overlaps its input. Committing it
//! swaps the rows, unless lanes that wait elsewhere still need the old values. Where every warp has
//! the same 32 values, only the first warp's are kept and computed.

mod lanes;

use std::ops::Range;

use super::affine::Affine;
use super::host::Vectors;
use super::mask::{Active, Geometry, WARPS, bits};
use super::rows::{self, Line, Source, warps_mut, with_word};
use crate::ir::{Constant, Reg};
use crate::lower::Slot;

/// How much a register varies among lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Uniform,
    Linear,
    Row,
    /// A row that has not changed since [`Registers::mark`].
    Marked,
}

/// How much of a register's row holds its value. The number is the distance from one warp's values to
/// the next one's, in units of eight bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Filled {
    /// The first warp's part, which stands for every warp's.
    First = 0,
    Narrow = 16,
    Wide = 32,
    Nothing = 128,
}

impl Filled {
    #[inline(always)]
    fn whole(wide: bool) -> Filled {
        if wide { Filled::Wide } else { Filled::Narrow }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct RegisterState {
    /// Its value, unless it is a row.
    pub value: Affine,
    pub shape: Shape,
    filled: Filled,
    wide: bool,
    bit: u8,
    /// The index of its row's first line. The row of a uniform constant is one warp long.
    row: u32,
}

#[derive(Clone)]
pub struct Registers {
    registers: Vec<RegisterState>,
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
                RegisterState {
                    value: Affine::default(),
                    shape: Shape::Uniform,
                    filled: Filled::Nothing,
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
    pub fn get(&self, reg: Reg) -> &RegisterState {
        debug_assert!(reg.index() < self.registers.len());
        // SAFETY: a gang runs only the code whose slots `reset` was given, and each operand is a slot.
        unsafe { self.registers.get_unchecked(reg.index()) }
    }

    #[inline(always)]
    fn get_mut(&mut self, reg: Reg) -> &mut RegisterState {
        debug_assert!(reg.index() < self.registers.len());
        // SAFETY: as above.
        unsafe { self.registers.get_unchecked_mut(reg.index()) }
    }

    #[inline(always)]
    pub fn is_wide(&self, reg: Reg) -> bool {
        self.get(reg).wide
    }

    #[inline(always)]
    pub fn linear(&self, reg: Reg) -> Option<Affine> {
        let register = self.get(reg);
        if register.shape >= Shape::Row {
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

    /// Marks a row until it next changes, and returns whether it had the mark already.
    #[inline(always)]
    pub fn mark(&mut self, reg: Reg) -> bool {
        let shape = &mut self.get_mut(reg).shape;
        *shape >= Shape::Row && std::mem::replace(shape, Shape::Marked) == Shape::Marked
    }

    /// Sets every lane. A constant that is neither special nor hoisted must be uniform.
    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: Affine) {
        let register = self.get_mut(reg);
        let value = if register.wide {
            value
        } else {
            value.narrowed()
        };
        (register.value, register.filled) = (value, Filled::Nothing);
        register.shape = if value.is_uniform() {
            Shape::Uniform
        } else {
            Shape::Linear
        };
    }

    /// Whether lanes that wait elsewhere need what a register holds.
    #[inline(always)]
    pub fn is_protected(&self, reg: Reg, active: &Active) -> bool {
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

    /// Writes a linear register's value into its row.
    #[inline(never)]
    fn realize(&mut self, reg: Reg) {
        let RegisterState {
            row, wide, value, ..
        } = *self.get(reg);
        let repeats = value.dy == 0 && (value.dx == 0 || self.geometry.rows_divide_warps());
        let (filled, warps) = if repeats {
            (Filled::First, 1)
        } else {
            (Filled::whole(wide), (1 << self.warps) - 1)
        };
        self.fill(row, wide, &value, warps);
        self.get_mut(reg).filled = filled;
    }

    #[cold]
    #[inline(never)]
    fn realize_all<const N: usize>(&mut self, regs: [Reg; N]) {
        for reg in regs {
            if self.get(reg).filled == Filled::Nothing {
                self.realize(reg);
            }
        }
    }

    /// The spare row in which to make a result, and the values of some registers.
    #[inline(always)]
    pub fn operands<const N: usize>(
        &mut self,
        wide: bool,
        src: [Reg; N],
    ) -> (&mut [Line], [Source<'_>; N]) {
        if src
            .iter()
            .fold(0, |all, &reg| all | self.get(reg).filled as u8)
            >= Filled::Nothing as u8
        {
            self.realize_all(src);
        }
        let lines = self.lines.as_mut_ptr();
        // SAFETY: `reset` left room for the widest row after every register's.
        let mut sources = [unsafe { Source::new(lines, 0) }; N];
        for index in 0..N {
            let register = self.get(src[index]);
            // SAFETY: as above, and the register is filled, so its step is that of a row or zero.
            sources[index] =
                unsafe { Source::new(lines.add(register.row as usize), register.filled as usize) };
        }
        let (row, len) = (
            self.spare[usize::from(wide)],
            self.warps << usize::from(wide),
        );
        // SAFETY: `reset` put the spare row inside `lines`, and no register owns it.
        let spare = unsafe { std::slice::from_raw_parts_mut(lines.add(row as usize), len) };
        (spare, sources)
    }

    #[inline(always)]
    pub fn source(&mut self, reg: Reg) -> Source<'_> {
        self.operands(false, [reg]).1[0]
    }

    /// A register's values, laid out for every active warp. It may lend the spare row.
    #[inline(always)]
    pub fn row(&mut self, reg: Reg, active: &Active) -> &[Line] {
        let wide = self.is_wide(reg);
        self.source(reg);
        let mut row = self.get(reg).row;
        if self.get(reg).filled == Filled::First {
            let spare = self.spare[usize::from(wide)];
            self.repeat(row, spare, wide, active.warps);
            row = spare;
        }
        &self.lines[self.range(row, wide)]
    }

    /// Copies the first warp's part of a row to these warps' parts of a row.
    #[inline(never)]
    fn repeat(&mut self, from: u32, to: u32, wide: bool, warps: u32) {
        self.vectors.run(
            &mut self.lines[..],
            #[inline(always)]
            |lines| {
                with_word!(wide, W => {
                    let first = rows::warps::<W>(&lines[from as usize..])[0];
                    let to = warps_mut::<W>(&mut lines[to as usize..]);
                    bits(warps).for_each(|warp| to[warp] = first);
                })
            },
        );
    }

    /// Sets the active lanes of `dst` to what `make` computes from each warp's values of `src`. It gets
    /// a row to write, the sources, and the warps that are needed.
    #[inline(always)]
    pub fn compute<const N: usize>(
        &mut self,
        dst: Reg,
        src: [Reg; N],
        active: &Active,
        make: impl FnOnce(&mut [Line], [Source<'_>; N], u32),
    ) {
        let protected = self.is_protected(dst, active);
        let (out, sources) = self.operands(self.is_wide(dst), src);
        let repeats = sources
            .iter()
            .fold(!protected, |all, source| all & source.repeats());
        make(out, sources, if repeats { 1 } else { active.warps });
        if repeats {
            self.commit_repeated(dst, src);
        } else {
            self.commit(dst, active);
        }
    }

    /// Moves the active lanes of the spare row into `reg`.
    #[inline(always)]
    pub fn commit(&mut self, reg: Reg, active: &Active) {
        if self.is_protected(reg, active) {
            return self.merge(reg, active);
        }
        self.take_spare(reg, Filled::whole(self.is_wide(reg)));
    }

    /// Gives every warp of `reg` the first warp's part of the spare row. It must not be protected.
    #[inline(always)]
    pub fn commit_first(&mut self, reg: Reg) {
        self.take_spare(reg, Filled::First);
    }

    /// The same for what was computed from `src`, which is uniform if they all are.
    #[inline(never)]
    fn commit_repeated<const N: usize>(&mut self, reg: Reg, src: [Reg; N]) {
        let is_uniform = src.iter().all(|&src| self.uniform(src).is_some());
        self.commit_first(reg);
        if is_uniform {
            let value = Affine::uniform(self.read_lane(reg, 0));
            let register = self.get_mut(reg);
            (register.shape, register.value) = (Shape::Uniform, value);
        }
    }

    #[inline(always)]
    fn take_spare(&mut self, reg: Reg, filled: Filled) {
        let RegisterState { row, wide, .. } = *self.get(reg);
        let row = std::mem::replace(&mut self.spare[usize::from(wide)], row);
        let register = self.get_mut(reg);
        (register.row, register.shape, register.filled) = (row, Shape::Row, filled);
    }

    #[inline(never)]
    fn merge(&mut self, reg: Reg, active: &Active) {
        let (range, wide) = self.make_row(reg);
        let (lines, spare) = (
            self.lines.as_mut_ptr(),
            self.spare[usize::from(wide)] as usize,
        );
        // SAFETY: `reset` put both rows inside `lines`, with room after them, and they are apart.
        let (own, spare) = unsafe {
            (
                std::slice::from_raw_parts_mut(lines.add(range.start), range.len()),
                Source::new(lines.add(spare), Filled::whole(wide) as usize),
            )
        };
        self.vectors.run(
            own,
            #[inline(always)]
            |own| with_word!(wide, W => rows::blend::<W>(own, spare, active)),
        );
    }

    /// Makes a register a whole row, and returns where that is and whether it is wide.
    #[inline(always)]
    fn make_row(&mut self, reg: Reg) -> (Range<usize>, bool) {
        let RegisterState {
            row,
            wide,
            filled,
            value,
            ..
        } = *self.get(reg);
        let everyone = (1 << self.warps) - 1;
        match filled {
            Filled::Nothing => self.fill(row, wide, &value, everyone),
            Filled::First => self.repeat(row, row, wide, everyone),
            Filled::Narrow | Filled::Wide => {}
        }
        let register = self.get_mut(reg);
        (register.shape, register.filled) = (Shape::Row, Filled::whole(wide));
        (self.range(row, wide), wide)
    }
}
