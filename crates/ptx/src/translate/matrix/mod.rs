//! The tensor cores' instructions.
//!
//! Each begins with a meeting of the whole warp. Products become one [`Action::Product`] for each tile,
//! and all the rest is ordinary accesses and shuffles, which observers already understand.

mod fragments;
mod product;
mod quads;
mod rows;

use super::Translator;
use crate::ir::{Action, Collective, Constant, Reg, Shuffle, Special};
use crate::math::{Factor, Operation};
use crate::parse::Result;
use crate::types::Type::{self, *};

/// A type that a matrix has in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Element {
    Factor(Factor),
    /// One that only `C` and `D` have.
    Sum(Type),
}

impl Element {
    const HALF: Element = Element::Factor(Factor::F16);

    fn from_name(name: &str) -> Option<Element> {
        Some(Element::Factor(match name {
            "f16" => Factor::F16,
            "bf16" => Factor::BF16,
            "tf32" => Factor::TF32,
            "f64" => Factor::F64,
            "e4m3" => Factor::E4M3,
            "e5m2" => Factor::E5M2,
            "s8" => Factor::S8,
            "u8" => Factor::U8,
            "s4" => Factor::S4,
            "u4" => Factor::U4,
            "b1" => Factor::B1,
            "f32" => return Some(Element::Sum(F32)),
            "s32" => return Some(Element::Sum(S32)),
            _ => return None,
        }))
    }

    /// That of the registers of `C` or `D`, if they can have this type.
    fn accumulator(self) -> Option<Type> {
        match self {
            Element::Sum(ty) => Some(ty),
            Element::HALF => Some(F16x2),
            Element::Factor(factor) => (factor == Factor::F64).then_some(F64),
        }
    }
}

/// The size of one number in memory.
fn bits_of(factor: Factor) -> usize {
    if factor == Factor::B1 {
        1
    } else {
        factor.bits() as usize
    }
}

fn register_type(factor: Factor) -> Type {
    if factor == Factor::F64 { F64 } else { B32 }
}

/// How many registers hold a lane's two results in a tile.
fn registers_in_tile(accumulator: Type) -> usize {
    if accumulator == F16x2 { 1 } else { 2 }
}

/// `A` is `m` × `k`, and `B` is `k` × `n`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Shape([usize; 3]);

impl Shape {
    fn from_name(name: &str) -> Option<Shape> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let size = |digits: &str| digits.parse::<u16>().ok().map(usize::from);
        Some(Shape([size(m)?, size(n)?, size(k)?]))
    }

    /// How many tiles lie along `m`, `n` and `k`.
    fn tiles(self, factor: Factor) -> [usize; 3] {
        let ([m, n, k], register) = (self.0, register_type(factor).bits() as usize);
        [m / 8, n / 8, k * bits_of(factor) / (4 * register)]
    }

    /// Whether `wmma` has it for `factor`.
    fn is_of_wmma(self, factor: Factor) -> bool {
        use Factor::*;
        match self.0 {
            [16, 16, 16] | [8, 32, 16] | [32, 8, 16] => matches!(factor, F16 | BF16 | S8 | U8),
            [16, 16, 8] => factor == TF32,
            [8, 8, 4] => factor == F64,
            [8, 8, 32] => matches!(factor, S4 | U4),
            [8, 8, 128] => factor == B1,
            _ => false,
        }
    }
}

impl Translator<'_> {
    pub(super) fn matrix(&mut self, opcode: &str) -> Result<()> {
        self.modifiers.require("sync")?;
        self.modifiers.take("aligned");
        self.meet();
        match opcode {
            "mma" => return self.multiply(false),
            "wmma" if self.modifiers.take("mma") => return self.multiply(true),
            "movmatrix" => return self.movmatrix(),
            "wmma" => self.transfer_fragment()?,
            _ => self.transfer_rows(opcode == "stmatrix")?,
        }
        // No lane goes on before all have made their accesses.
        self.meet();
        Ok(())
    }

    fn meet(&mut self) {
        let all = self.word(u32::MAX.into());
        self.emit(Action::Collective(Collective::Whole), &[], &[all]);
    }

    fn shape(&mut self) -> Result<Shape> {
        let shape = self.modifiers.pick(Shape::from_name);
        shape.map_or_else(|| self.modifiers.missing("a shape"), Ok)
    }

    /// Takes `.row` or `.col`, and returns whether it was the first.
    fn is_by_rows(&mut self) -> Result<bool> {
        self.modifiers.must_choose(&[("row", true), ("col", false)])
    }

    fn lane(&mut self) -> Reg {
        self.constant(Constant::Special(Special::Lane), U32)
    }

    /// A lane's row in a tile, and its place among the four lanes of that row.
    fn place_in_tile(&mut self) -> [Reg; 2] {
        let lane = self.lane();
        [
            self.with_number(Operation::Shr, lane, 2),
            self.with_number(Operation::And, lane, 3),
        ]
    }

    /// What `reg` holds in another lane.
    fn in_lane(&mut self, reg: Reg, lane: Reg) -> Reg {
        let dst = self.register(false);
        let src = [reg, lane, self.word(31), self.word(u32::MAX.into())];
        let shuffle = Collective::Shuffle(Shuffle::Index);
        self.emit(Action::Collective(shuffle), &[dst], &src);
        dst
    }

    /// `word * factor + base`, as wide as `base`.
    fn step_from(&mut self, base: Reg, word: Reg, factor: Reg) -> Reg {
        let is_wide = self.body.values[base.index()].wide;
        let operation = if is_wide {
            Operation::MadWide
        } else {
            Operation::Mad
        };
        self.value(operation, U32, &[word, factor, base])
    }
}
