//! Values that are linear in a lane's coordinates, and the operations that keep them so.
//!
//! Indices and addresses nearly always are. Sums and products wrap just as the lanes' own would, so
//! only what depends on a value's magnitude, such as widening or comparing, must first make sure
//! that no active lane has wrapped.

use super::mask::Extent;
use crate::math::{Comparison, Flags, Function, Operation, predicate};
use crate::types::Type;

/// How far below and above its first value a rectangle of evenly spaced values goes. Each direction has a step
/// and a count, which is at least 1.
#[inline(always)]
pub fn rectangle_reach((dx, width): (i64, usize), (dy, rows): (i64, usize)) -> (i64, i64) {
    let (across, down) = (dx * (width as i64 - 1), dy * (rows as i64 - 1));
    let below = across.min(0) + down.min(0);
    (below, across + down - below)
}

/// `base + dx * x + dy * y`, wrapping. In a narrow register only the low 32 bits of each count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Affine {
    pub base: u64,
    pub dx: u64,
    pub dy: u64,
}

impl Affine {
    #[inline(always)]
    pub fn uniform(base: u64) -> Affine {
        Affine { base, dx: 0, dy: 0 }
    }

    #[inline(always)]
    pub fn is_uniform(&self) -> bool {
        self.dx | self.dy == 0
    }

    #[inline(always)]
    fn map(self, each: impl Fn(u64) -> u64) -> Affine {
        Affine {
            base: each(self.base),
            dx: each(self.dx),
            dy: each(self.dy),
        }
    }

    /// The same low 32 bits, with steps that keep their sign.
    #[inline(always)]
    pub fn narrowed(self) -> Affine {
        Affine {
            base: u64::from(self.base as u32),
            ..self.map(|part| part as i32 as u64)
        }
    }

    #[inline(always)]
    pub fn at(&self, x: usize, y: usize) -> u64 {
        self.base
            .wrapping_add(self.dx.wrapping_mul(x as u64))
            .wrapping_add(self.dy.wrapping_mul(y as u64))
    }

    #[inline(always)]
    pub fn plus(self, other: Affine) -> Affine {
        Affine {
            base: self.base.wrapping_add(other.base),
            dx: self.dx.wrapping_add(other.dx),
            dy: self.dy.wrapping_add(other.dy),
        }
    }

    #[inline(always)]
    fn negated(self) -> Affine {
        self.map(u64::wrapping_neg)
    }

    #[inline(always)]
    fn times(self, other: Affine) -> Option<Affine> {
        let (varying, factor) = if other.is_uniform() {
            (self, other)
        } else {
            (other, self)
        };
        factor
            .is_uniform()
            .then(|| varying.map(|part| part.wrapping_mul(factor.base)))
    }

    /// How far below and above its value at the corner of `extent` it goes there.
    #[inline(always)]
    pub fn reach(&self, extent: &Extent) -> Option<(i64, i64)> {
        // With steps of 32 bits, no gang is large enough for anything here to overflow.
        let is_short = |step: u64| step as i32 as u64 == step;
        (is_short(self.dx) && is_short(self.dy)).then(|| self.short_reach(extent))
    }

    /// The same for steps that fit in 32 bits, as those of a narrow register do.
    #[inline(always)]
    fn short_reach(&self, extent: &Extent) -> (i64, i64) {
        rectangle_reach(
            (self.dx as i64, extent.width),
            (self.dy as i64, extent.rows),
        )
    }

    /// Its least and greatest value in `extent` as a `ty`, unless it wraps there. An unsigned 64-bit
    /// number counts as wrapping if it is as large as 2^63.
    #[inline(always)]
    fn range(&self, ty: Number, extent: &Extent) -> Option<(i64, i64)> {
        if self.is_uniform() {
            let value = ty.read(self.base);
            return (ty.signed || value >= 0).then_some((value, value));
        }
        let corner = ty.read(self.at(extent.x, extent.y));
        let (least, greatest) = if ty.wide {
            let (below, above) = self.reach(extent)?;
            (corner.checked_add(below)?, corner.checked_add(above)?)
        } else {
            let (below, above) = self.short_reach(extent);
            (corner + below, corner + above)
        };
        let (lowest, highest) = ty.limits();
        (lowest <= least && greatest <= highest).then_some((least, greatest))
    }

    /// The quotient by a positive number, and the remainder. They are linear if, but for steps that
    /// the divisor divides evenly, all lanes have the same quotient.
    #[inline(always)]
    fn divided(&self, ty: Number, divisor: i64, extent: &Extent) -> Option<(Affine, Affine)> {
        self.range(ty, extent)
            .filter(|&(least, _)| least >= 0 && divisor > 0)?;
        let shift = (divisor & (divisor - 1) == 0).then(|| divisor.trailing_zeros());
        let divide = |number: i64| shift.map_or_else(|| number / divisor, |shift| number >> shift);
        let whole = |step: u64| {
            Some(divide(step as i64))
                .filter(|times| times.wrapping_mul(divisor) == step as i64)
                .unwrap_or(0) as u64
        };
        let mut quotient = Affine {
            base: 0,
            dx: whole(self.dx),
            dy: whole(self.dy),
        };
        let less = |quotient: Affine| {
            self.plus(quotient.map(|part| part.wrapping_mul(divisor.wrapping_neg() as u64)))
        };
        let (corner, (below, above)) = (
            ty.read(self.at(extent.x, extent.y)),
            less(quotient).reach(extent)?,
        );
        let at_corner = divide(corner + below);
        quotient.base = (at_corner as u64).wrapping_sub(quotient.at(extent.x, extent.y));
        (corner + above - at_corner * divisor < divisor).then(|| (quotient, less(quotient)))
    }

    /// A narrow value, extended to 64 bits.
    #[inline(always)]
    pub fn widened(self, signed: bool, extent: &Extent) -> Option<Affine> {
        let ty = Number {
            wide: false,
            signed,
        };
        if self.is_uniform() {
            return Some(Affine::uniform(ty.read(self.base) as u64));
        }
        self.range(ty, extent)?;
        let corner = self.at(extent.x, extent.y);
        Some(self.plus(Affine::uniform(
            (ty.read(corner) as u64).wrapping_sub(corner),
        )))
    }
}

/// How to read an integer.
#[derive(Clone, Copy, Debug)]
pub struct Number {
    pub wide: bool,
    pub signed: bool,
}

impl Number {
    /// The least and the greatest that an `i64` can stand for.
    #[inline(always)]
    fn limits(self) -> (i64, i64) {
        match (self.wide, self.signed) {
            (true, true) => (i64::MIN, i64::MAX),
            (true, false) => (0, i64::MAX),
            (false, true) => (i32::MIN.into(), i32::MAX.into()),
            (false, false) => (0, u32::MAX.into()),
        }
    }

    #[inline(always)]
    fn read(self, raw: u64) -> i64 {
        match (self.wide, self.signed) {
            (true, _) => raw as i64,
            (false, true) => (raw as i32).into(),
            (false, false) => (raw as u32).into(),
        }
    }
}

/// How an operation acts on linear operands.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    Copy,
    Add,
    Sub,
    Neg,
    Not,
    /// `a * b + c`, where a missing `c` is zero.
    Mad,
    MadWide {
        signed: bool,
    },
    Widen {
        signed: bool,
    },
    Shl {
        bits: u64,
    },
    Select,
    /// These two are for uniform operands alone.
    Or,
    Xor,
    Compare(Comparison, Number),
    /// These four are divisions.
    Div(Number),
    Rem(Number),
    Shr(Number),
    And(Number),
}

impl Rule {
    pub fn of(function: &Function) -> Option<Rule> {
        let is_word = |ty: Type| {
            matches!(
                ty,
                Type::Pred | Type::B32 | Type::U32 | Type::S32 | Type::B64 | Type::U64 | Type::S64
            )
        };
        let Function { ty, from, .. } = *function;
        let (number, signed) = (
            Number {
                wide: ty.is_wide(),
                signed: ty.is_signed(),
            },
            from.is_signed(),
        );
        Some(match function.operation {
            Operation::Move => Rule::Copy,
            Operation::Select => Rule::Select,
            _ if !is_word(ty) || !is_word(from) || function.flags != Flags::NONE => return None,
            Operation::Add => Rule::Add,
            Operation::Sub => Rule::Sub,
            Operation::Neg => Rule::Neg,
            Operation::Not => Rule::Not,
            Operation::Or => Rule::Or,
            Operation::Xor => Rule::Xor,
            Operation::Mul | Operation::Mad => Rule::Mad,
            Operation::MulWide | Operation::MadWide => Rule::MadWide { signed },
            Operation::Convert if ty.is_wide() && !from.is_wide() => Rule::Widen { signed },
            Operation::Convert | Operation::Extract(0) => Rule::Copy,
            Operation::Shl => Rule::Shl {
                bits: ty.bits().into(),
            },
            Operation::Compare(comparison) => Rule::Compare(comparison, number),
            Operation::Div => Rule::Div(number),
            Operation::Rem => Rule::Rem(number),
            Operation::Shr => Rule::Shr(number),
            Operation::And => Rule::And(number),
            _ => return None,
        })
    }

    /// The result for the lanes in `extent`, if it is linear too.
    #[inline(always)]
    pub fn apply(self, [&a, &b, &c]: [&Affine; 3], extent: &Extent) -> Option<Affine> {
        let constant = |operand: Affine| operand.is_uniform().then_some(operand.base);
        match self {
            Rule::Copy => Some(a),
            Rule::Add => Some(a.plus(b)),
            Rule::Sub => Some(a.plus(b.negated())),
            Rule::Neg => Some(a.negated()),
            Rule::Not => Some(a.negated().plus(Affine::uniform(u64::MAX))),
            Rule::Mad => Some(a.times(b)?.plus(c)),
            Rule::MadWide { signed } => Some(
                a.widened(signed, extent)?
                    .times(b.widened(signed, extent)?)?
                    .plus(c),
            ),
            Rule::Widen { signed } => a.widened(signed, extent),
            Rule::Shl { bits } => constant(b)
                .filter(|&shift| shift < bits)
                .map(|shift| a.map(|part| part << shift)),
            Rule::Select => constant(c).map(|holds| if holds != 0 { a } else { b }),
            Rule::Compare(comparison, ty) => {
                let ((a_least, a_greatest), (b_least, b_greatest)) =
                    (a.range(ty, extent)?, b.range(ty, extent)?);
                let (less, greater) = (a_least < b_greatest, a_greatest > b_least);
                let equal = a_least <= b_greatest && b_least <= a_greatest;
                let possible = u8::from(less) | u8::from(equal) << 1 | u8::from(greater) << 2;
                let holding = possible & comparison.ordered_outcomes();
                (holding == 0 || holding == possible)
                    .then_some(Affine::uniform(predicate(holding != 0)))
            }
            Rule::Or => Some(Affine::uniform(constant(a)? | constant(b)?)),
            Rule::Xor => Some(Affine::uniform(constant(a)? ^ constant(b)?)),
            Rule::And(_) if a.is_uniform() && b.is_uniform() => {
                Some(Affine::uniform(a.base & b.base))
            }
            Rule::Div(ty) => Some(a.divided(ty, ty.read(constant(b)?), extent)?.0),
            Rule::Rem(ty) => Some(a.divided(ty, ty.read(constant(b)?), extent)?.1),
            Rule::Shr(ty) => Some(
                a.divided(ty, 1 << constant(b).filter(|&shift| shift < 63)?, extent)?
                    .0,
            ),
            Rule::And(ty) => {
                // A mask of low bits keeps the remainder, and its complement takes the remainder away.
                let mask = Number { signed: true, ..ty }.read(constant(b)?);
                let divisor = (if mask < 0 { !mask } else { mask })
                    .checked_add(1)
                    .filter(|divisor| divisor & (divisor - 1) == 0)?;
                let remainder = a.divided(ty, divisor, extent)?.1;
                Some(if mask < 0 {
                    a.plus(remainder.negated())
                } else {
                    remainder
                })
            }
        }
    }
}
