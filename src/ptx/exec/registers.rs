//! A gang's registers. Each is either linear in the lanes' coordinates or a *row* with a value for
//! every lane, and becomes a row only when something needs one.
//!
//! A result is always made in a spare row, so that no loop's output overlaps its input. Committing it
//! swaps the rows, unless lanes that are set aside still need the old values.

use super::affine::Affine;
use super::host::{self, Vectors};
use super::mask::{Active, Geometry, Mask, bits};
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
#[derive(Clone, Copy, Default)]
pub struct Source<'a> {
    lines: &'a [Line],
    /// Whether all warps share the first one's values.
    repeated: bool,
}

impl<'a> Source<'a> {
    #[inline(always)]
    pub fn warp<T: Lane>(&self, warp: usize) -> &'a [T; 32] {
        &self.warps()[if self.repeated { 0 } else { warp }]
    }

    #[inline(always)]
    pub fn warps<T: Lane>(&self) -> &'a [[T; 32]] {
        let count = size_of_val(self.lines)
            .checked_div(size_of::<[T; 32]>())
            .unwrap_or(usize::MAX);
        // SAFETY: the slice covers the same bytes, which `Lane` says are valid and aligned for `T`.
        unsafe { std::slice::from_raw_parts(self.lines.as_ptr().cast(), count) }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// Only `value` counts.
    Linear,
    /// `value` counts, and the row has the same.
    Both,
    Row,
}

#[derive(Clone, Copy, Debug)]
struct Register {
    value: Affine,
    /// The index of its row's first line. A uniform constant has no row.
    row: u32,
    form: Form,
    wide: bool,
    transient: bool,
}

pub struct Registers {
    registers: Vec<Register>,
    lines: Vec<Line>,
    /// A narrow and a wide row that no register owns.
    spare: [u32; 2],
    /// For each operand of a lane loop, one warp of a uniform value.
    repeated: [[Line; 2]; 3],
    warps: usize,
    pub geometry: Geometry,
    pub vectors: Vectors,
}

impl Registers {
    pub fn new() -> Registers {
        let (repeated, geometry) = Default::default();
        Registers {
            registers: Vec::new(),
            lines: Vec::new(),
            spare: [0; 2],
            repeated,
            warps: 0,
            geometry,
            vectors: Vectors::best(),
        }
    }

    /// Makes room for these slots, all zero, keeping the memory from earlier launches.
    pub fn reset(&mut self, slots: &[Slot], geometry: Geometry) {
        let warps = (geometry.width * geometry.rows).div_ceil(32);
        (self.warps, self.geometry, self.spare) = (warps, geometry, [0, warps as u32]);
        let mut end = 3 * warps;
        self.registers.clear();
        self.registers.extend(slots.iter().map(|slot| {
            let row = end as u32;
            if matches!(slot.constant, None | Some(Constant::Special(_))) {
                end += warps << usize::from(slot.wide);
            }
            Register {
                value: Affine::default(),
                row,
                form: Form::Linear,
                wide: slot.wide,
                transient: slot.transient,
            }
        }));
        if self.lines.len() < end {
            self.lines.resize(end, Line::default());
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.lines[..])
    }

    pub fn is_wide(&self, reg: Reg) -> bool {
        self.registers[reg.index()].wide
    }

    #[inline(always)]
    pub fn linear(&self, reg: Reg) -> Option<Affine> {
        let register = &self.registers[reg.index()];
        (register.form != Form::Row).then_some(register.value)
    }

    #[inline(always)]
    pub fn uniform(&self, reg: Reg) -> Option<u64> {
        self.linear(reg)
            .filter(Affine::is_uniform)
            .map(|value| value.base)
    }

    /// Sets every lane. A constant that is not special must be uniform.
    #[inline(always)]
    pub fn set(&mut self, reg: Reg, value: Affine) {
        let register = &mut self.registers[reg.index()];
        (register.value, register.form) = (
            if register.wide {
                value
            } else {
                value.narrowed()
            },
            Form::Linear,
        );
    }

    /// Sets the active lanes.
    #[inline(always)]
    pub fn write(&mut self, reg: Reg, value: Affine, active: &Active) {
        if active.whole || self.registers[reg.index()].transient {
            self.set(reg, value)
        } else {
            self.merge_linear(reg, value, active)
        }
    }

    fn merge_linear(&mut self, reg: Reg, value: Affine, active: &Active) {
        let wide = self.is_wide(reg);
        if self.linear(reg) != Some(if wide { value } else { value.narrowed() }) {
            self.fill(self.spare[usize::from(wide)], wide, value, active.warps);
            self.commit(reg, active);
        }
    }

    fn range(&self, row: u32, wide: bool) -> std::ops::Range<usize> {
        row as usize..row as usize + (self.warps << usize::from(wide))
    }

    /// Writes out a linear value for at least these warps.
    fn fill(&mut self, row: u32, wide: bool, value: Affine, warps: u32) {
        let (range, Geometry { width, rows }) = (self.range(row, wide), self.geometry);
        self.vectors.run(&mut self.lines[range], #[inline(always)] |lines| with_word!(wide, W => {
            let lanes = warps_mut::<W>(lines);
            if value.is_uniform() {
                bits(warps).for_each(|warp| lanes[warp] = [W::truncate(value.base); 32]);
            } else if rows == 1 {
                let steps: [W; 32] = std::array::from_fn(|x| W::truncate(value.dx.wrapping_mul(x as u64)));
                for warp in bits(warps) {
                    let first = W::truncate(value.at(32 * warp, 0));
                    lanes[warp] = std::array::from_fn(|x| steps[x].wrapping_add(first));
                }
            } else {
                for (y, row) in lanes.as_flattened_mut().chunks_exact_mut(width).enumerate() {
                    let mut next = W::truncate(value.at(0, y));
                    for lane in row {
                        (*lane, next) = (next, next.wrapping_add(W::truncate(value.dx)));
                    }
                }
            }
        }));
    }

    /// Makes a register's own row hold its value.
    #[inline(always)]
    fn realize(&mut self, reg: Reg) {
        let register = &mut self.registers[reg.index()];
        if register.form == Form::Linear {
            register.form = Form::Both;
            let Register {
                row, wide, value, ..
            } = *register;
            self.fill(row, wide, value, (1 << self.warps) - 1);
        }
    }

    /// A register's values, laid out for every active warp. It may lend the spare row.
    pub fn row(&mut self, reg: Reg, active: &Active) -> Source<'_> {
        let Register {
            mut row,
            wide,
            value,
            ..
        } = self.registers[reg.index()];
        if self.uniform(reg).is_some() {
            row = self.spare[usize::from(wide)];
            self.fill(row, wide, value, active.warps);
        } else {
            self.realize(reg);
        }
        Source {
            lines: &self.lines[self.range(row, wide)],
            repeated: false,
        }
    }

    /// The spare row in which to make a result, and up to three sources.
    #[inline(always)]
    pub fn operands(&mut self, wide: bool, src: &[Reg]) -> (&mut [Line], [Source<'_>; 3]) {
        for (index, &reg) in src.iter().enumerate().take(3) {
            match self.uniform(reg) {
                Some(value) => {
                    with_word!(self.is_wide(reg), W => warps_mut(&mut self.repeated[index])[0] = [W::truncate(value); 32])
                }
                None => self.realize(reg),
            }
        }
        let spare = self.range(self.spare[usize::from(wide)], wide);
        let lines = self.lines.as_mut_ptr();
        let mut sources = [Source::default(); 3];
        for ((source, &reg), repeated) in sources.iter_mut().zip(src).zip(&self.repeated) {
            let Register { row, wide, .. } = self.registers[reg.index()];
            *source = match self.uniform(reg) {
                Some(_) => Source {
                    lines: repeated,
                    repeated: true,
                },
                // SAFETY: `reset` gave every register that can vary a row of its own inside `lines`.
                None => Source {
                    lines: unsafe {
                        std::slice::from_raw_parts(
                            lines.add(row as usize),
                            self.range(row, wide).len(),
                        )
                    },
                    repeated: false,
                },
            };
        }
        // SAFETY: the spare row is inside `lines` too, and no register owns it.
        (
            unsafe { std::slice::from_raw_parts_mut(lines.add(spare.start), spare.len()) },
            sources,
        )
    }

    /// Moves the active lanes of the spare row into `reg`.
    #[inline(always)]
    pub fn commit(&mut self, reg: Reg, active: &Active) {
        let register = &mut self.registers[reg.index()];
        if active.whole || register.transient {
            std::mem::swap(
                &mut register.row,
                &mut self.spare[usize::from(register.wide)],
            );
            register.form = Form::Row;
        } else {
            self.merge(reg, active);
        }
    }

    fn merge(&mut self, reg: Reg, active: &Active) {
        self.make_varying(reg);
        let Register { row, wide, .. } = self.registers[reg.index()];
        let ranges = [
            self.range(row, wide),
            self.range(self.spare[usize::from(wide)], wide),
        ];
        let [own, spare] = self
            .lines
            .get_disjoint_mut(ranges)
            .expect("no register owns the spare row");
        self.vectors.run(own, #[inline(always)] |own| with_word!(wide, W => {
            let (own, spare) = (warps_mut::<W>(own), warps_mut::<W>(spare));
            for warp in bits(active.warps) {
                let (own, new, lanes) = (&mut own[warp], &spare[warp], W::from(active.mask.0[warp]));
                for lane in 0..32 {
                    let chosen = if lanes & 1 << lane != 0 { W::MAX } else { 0 };
                    own[lane] = own[lane] & !chosen | new[lane] & chosen;
                }
            }
        }));
    }

    fn make_varying(&mut self, reg: Reg) {
        self.realize(reg);
        self.registers[reg.index()].form = Form::Row;
    }

    /// The lanes in these warps for which a predicate holds.
    #[inline]
    pub fn true_lanes(&mut self, reg: Reg, warps: u32) -> Mask {
        if let Some(holds) = self.uniform(reg) {
            return Mask([holds as u32; _]);
        }
        self.realize(reg);
        let row = &self.lines[self.range(self.registers[reg.index()].row, false)];
        let mut mask = Mask::default();
        bits(warps).for_each(|warp| mask.0[warp] = host::true_lanes(&row[warp].0));
        mask
    }

    pub fn read_warp(&mut self, reg: Reg, warp: usize) -> LaneValues {
        if let Some(value) = self.uniform(reg) {
            return [value; 32];
        }
        self.realize(reg);
        let Register { row, wide, .. } = self.registers[reg.index()];
        let source = Source {
            lines: &self.lines[self.range(row, wide)],
            repeated: false,
        };
        if wide {
            *source.warp(warp)
        } else {
            source.warp::<u32>(warp).map(u64::from)
        }
    }

    pub fn read_lane(&mut self, reg: Reg, lane: usize) -> u64 {
        self.uniform(reg).unwrap_or_else(|| {
            self.realize(reg);
            let Register { row, wide, .. } = self.registers[reg.index()];
            let range = self.range(row, wide);
            with_word!(wide, W => Into::<u64>::into(warps_mut::<W>(&mut self.lines[range]).as_flattened()[lane]))
        })
    }

    /// Sets some lanes one by one, and keeps the others.
    pub fn write_lanes(&mut self, reg: Reg, lanes: Mask, mut value: impl FnMut(usize) -> u64) {
        self.make_varying(reg);
        let Register { row, wide, .. } = self.registers[reg.index()];
        let range = self.range(row, wide);
        with_word!(wide, W => {
            let row = warps_mut::<W>(&mut self.lines[range]).as_flattened_mut();
            lanes.lanes().for_each(|lane| row[lane] = W::truncate(value(lane)));
        });
    }
}
