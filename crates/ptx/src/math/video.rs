//! The video instructions, once their operands have been selected.

use super::integer::{field, ones, saturate, value};
use super::{Comparison, Flags, Function};
use crate::types::Type;

/// A video instruction. Its function's `ty` and `from` are the types of `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Video {
    /// What it does to each pair of elements.
    pub primary: Primary,
    /// What it does with those results and `c`.
    pub secondary: Secondary,
    /// Whether its sources are whole words.
    pub is_scalar: bool,
    /// The size of each element of its result.
    pub bits: u8,
    /// A bit for each element of the result that it computes.
    pub elements: u8,
}

/// The first step of a video instruction.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primary {
    Add,
    Sub,
    Average,
    AbsDiff,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    Set(Comparison),
    /// `vmad`, which uses `c` at once, and shifts the sum right by `scale`.
    Mad {
        sign: Sign,
        scale: u8,
    },
}

/// How `vmad` joins its product and `c`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Plus,
    PlusOne,
    MinusProduct,
    MinusAddend,
}

/// The second step of a video instruction.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secondary {
    /// The results replace their elements of `c`.
    Merge,
    Add,
    Min,
    Max,
}

pub fn apply(function: &Function, video: Video, [a, b, c, _]: [u64; 4]) -> u64 {
    let (flags, bits) = (function.flags, u32::from(video.bits));
    let is_signed = flags.has(Flags::SIGNED);
    let word = if is_signed { Type::S32 } else { Type::U32 };
    let result = |shift: u32| {
        let (shift, width) = if video.is_scalar {
            (0, 32)
        } else {
            (shift, bits)
        };
        let a = field(a >> shift, width, function.ty.is_signed());
        let b = field(b >> shift, width, function.from.is_signed());
        let amount = if flags.has(Flags::CLAMP) {
            b.min(32)
        } else {
            b & 31
        };
        let result = match video.primary {
            Primary::Add => a + b,
            Primary::Sub => a - b,
            Primary::Average => (a + b + i128::from(a + b >= 0)) >> 1,
            Primary::AbsDiff => (a - b).abs(),
            Primary::Min => a.min(b),
            Primary::Max => a.max(b),
            Primary::ShiftLeft => a << amount,
            Primary::ShiftRight => a >> amount,
            Primary::Set(comparison) => comparison.holds(Some(a.cmp(&b))).into(),
            Primary::Mad { sign, scale } => {
                let sum = match sign {
                    Sign::Plus => a * b + value(word, c),
                    Sign::PlusOne => a * b + value(word, c) + 1,
                    Sign::MinusProduct => value(word, c) - a * b,
                    Sign::MinusAddend => a * b - value(word, c),
                };
                sum >> scale
            }
        };
        if flags.has(Flags::SAT) {
            saturate(result, bits, is_signed)
        } else {
            result
        }
    };
    let shifts = crate::types::bits(video.elements.into()).map(|index| index as u32 * bits);
    let combined = shifts.fold(value(word, c), |c, shift| match video.secondary {
        Secondary::Merge => {
            let mask = i128::from(ones(bits) << shift);
            c & !mask | result(shift) << shift & mask
        }
        Secondary::Add => c + result(shift),
        Secondary::Min => c.min(result(shift)),
        Secondary::Max => c.max(result(shift)),
    });
    combined as u64
}
