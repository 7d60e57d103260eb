//! Integer and bit operations of every width, computed in 128 bits so that nothing overflows.

use super::{Flags, Function, Operation, predicate, video};
use crate::types::Type;

/// The number that `raw` stands for.
pub fn value(ty: Type, raw: u64) -> i128 {
    if ty.is_signed() {
        (ty.extend(raw) as i64).into()
    } else {
        ty.truncate(raw).into()
    }
}

/// The nearest number that fits in so many bits.
pub fn saturate(number: i128, bits: u32, signed: bool) -> i128 {
    let lowest = if signed { -1 << (bits - 1) } else { 0 };
    number.clamp(lowest, lowest + (1 << bits) - 1)
}

/// The low `bits` bits of `raw`, extended.
pub fn field(raw: u64, bits: u32, signed: bool) -> i128 {
    let shifted = i128::from(raw).unbounded_shl(128 - bits);
    if signed {
        shifted.unbounded_shr(128 - bits)
    } else {
        (shifted as u128).unbounded_shr(128 - bits) as i128
    }
}

pub fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

pub fn apply(function: &Function, operands: [u64; 4]) -> u64 {
    let Function { ty, flags, .. } = *function;
    let (bits, signed) = (ty.bits(), ty.is_signed());
    let [a, b, c, _] = operands.map(|raw| value(ty, raw));
    let unsigned = |index: usize| i128::from(ty.truncate(operands[index]));
    let carry = i128::from(operands[2] & 1);
    let limited = |sum: i128| {
        if flags.has(Flags::SAT) {
            saturate(sum, bits, signed)
        } else {
            sum
        }
    };
    let rectified = |number: i128| {
        if flags.has(Flags::RELU) {
            number.max(0)
        } else {
            number
        }
    };
    let result = match function.operation {
        Operation::Compare(comparison) => return predicate(comparison.holds(Some(a.cmp(&b)))),
        Operation::Add => limited(a + b),
        Operation::Sub => limited(a - b),
        Operation::Mul | Operation::MulWide => a.wrapping_mul(b),
        Operation::Mad => a.wrapping_mul(b).wrapping_add(c),
        Operation::MadWide => a * b + i128::from(operands[2]),
        Operation::MulHigh => a.wrapping_mul(b) >> bits,
        Operation::Mul24 => {
            let product = field(operands[0], 24, signed) * field(operands[1], 24, signed);
            if flags.has(Flags::HIGH) {
                product >> 16
            } else {
                product
            }
        }
        // The ISA leaves division by zero to the machine. We give all ones.
        Operation::Div => a.checked_div(b).unwrap_or(-1),
        Operation::Rem => a.checked_rem(b).unwrap_or(-1),
        Operation::Abs => a.abs(),
        Operation::Neg => -a,
        Operation::Min => rectified(a.min(b)),
        Operation::Max => rectified(a.max(b)),
        Operation::Sad => c + (a - b).abs(),
        Operation::AddCarry => a + b + carry,
        Operation::SubBorrow => a + !b + carry,
        Operation::CarryOut => (unsigned(0) + unsigned(1) + carry) >> bits,
        Operation::BorrowOut => (unsigned(0) + carry > unsigned(1)).into(),
        Operation::LogicalNot => (a == 0).into(),
        Operation::Shl => a.unbounded_shl(operands[1] as u32),
        Operation::Shr => a.unbounded_shr(operands[1] as u32),
        Operation::CompareAndSwap => {
            if a == b {
                c
            } else {
                a
            }
        }
        Operation::Increment => {
            if a >= b {
                0
            } else {
                a + 1
            }
        }
        Operation::Decrement => {
            if a == 0 || a > b {
                b
            } else {
                a - 1
            }
        }
        Operation::Arrive => return mbarrier::arrive(operands[0], operands[1], operands[2]),
        Operation::Dot4 => c + dot(function, operands[0], 8, operands[1]),
        Operation::Dot2 => {
            c + dot(
                function,
                operands[0],
                16,
                operands[1] >> if flags.has(Flags::HIGH) { 16 } else { 0 },
            )
        }
        Operation::Video(video) => return video::apply(function, video, operands),
        Operation::ConvertPack(width) => {
            let width = u32::from(width);
            let [high, low] = [0, 1].map(|i| {
                saturate(value(Type::S32, operands[i]), width, signed) as u64 & ones(width)
            });
            return operands[2] << (2 * width) | high << width | low;
        }
        _ => return bitwise(function, operands),
    };
    result as u64
}

/// The state of an `mbarrier`: the arrivals still pending, those that a phase expects, and the phase.
pub mod mbarrier {
    pub const COUNT_MASK: u64 = (1 << EXPECTED_SHIFT) - 1;
    pub const EXPECTED_SHIFT: u32 = 20;
    pub const PHASE_SHIFT: u32 = 63;

    pub(super) fn arrive(state: u64, arrivals: u64, leaving: u64) -> u64 {
        let pending = state.wrapping_sub(arrivals) & COUNT_MASK;
        let expected = (state >> EXPECTED_SHIFT).wrapping_sub(leaving) & COUNT_MASK;
        let phase = state >> PHASE_SHIFT ^ u64::from(pending == 0);
        phase << PHASE_SHIFT
            | expected << EXPECTED_SHIFT
            | if pending == 0 { expected } else { pending }
    }
}

fn dot(function: &Function, a: u64, width: u32, b: u64) -> i128 {
    let term = |i| {
        field(a >> (i * width), width, function.ty.is_signed())
            * field(b >> (i * 8), 8, function.from.is_signed())
    };
    (0..32 / width).map(term).sum()
}

fn bitwise(function: &Function, operands: [u64; 4]) -> u64 {
    let Function { ty, flags, .. } = *function;
    let bits = ty.bits();
    let [a, b, c, d] = operands.map(|raw| ty.truncate(raw));
    let amount = |raw: u64| {
        if flags.has(Flags::CLAMP) {
            raw.min(32) as u32
        } else {
            raw as u32 % 32
        }
    };
    match function.operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::Not => !a,
        Operation::Lop3(table) => {
            (0..8)
                .filter(|row| table >> row & 1 != 0)
                .fold(0, |result, row| {
                    let literal =
                        |operand: u64, bit: u8| if row & bit != 0 { operand } else { !operand };
                    result | literal(a, 4) & literal(b, 2) & literal(c, 1)
                })
        }
        Operation::FunnelLeft => (b << 32 | a) << amount(c) >> 32,
        Operation::FunnelRight => (b << 32 | a) >> amount(c),
        Operation::Permute(mode) => {
            let selectors = mode.map_or(c, |table| table[c as usize % 4].into());
            (0..4).fold(0, |result, i| {
                let selector = selectors >> (4 * i);
                let byte = ((b << 32 | a) >> (selector % 8 * 8)) as u8;
                let byte = if selector & 8 != 0 {
                    (byte as i8 >> 7) as u8
                } else {
                    byte
                };
                result | u64::from(byte) << (8 * i)
            })
        }
        Operation::PopCount => a.count_ones().into(),
        Operation::LeadingZeros => (a.leading_zeros() - (64 - bits)).into(),
        Operation::Reverse => a.reverse_bits() >> (64 - bits),
        Operation::FindHighest => {
            let magnitude = if value(ty, a) < 0 { ty.truncate(!a) } else { a };
            let counted = |bit| {
                if flags.has(Flags::SHIFT_AMOUNT) {
                    bits - 1 - bit
                } else {
                    bit
                }
            };
            magnitude.checked_ilog2().map_or(u32::MAX, counted).into()
        }
        Operation::FindNth => {
            let (base, offset) = (b as u32, c as i32);
            let is_set = |bit: &u32| a.unbounded_shr(*bit) & 1 != 0;
            let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
            let found = match offset {
                _ if base > 31 => None,
                0 => Some(base).filter(is_set),
                1.. => (base..32).filter(is_set).nth(skipped),
                _ => (0..=base).rev().filter(is_set).nth(skipped),
            };
            found.unwrap_or(u32::MAX).into()
        }
        Operation::FieldExtract => {
            let shifted = value(ty, a).unbounded_shr(b as u32 % 256) as u64;
            field(shifted, (c as u32 % 256).min(bits), ty.is_signed()) as u64
        }
        Operation::FieldInsert => {
            let position = c as u32 % 256;
            let mask = ones(d as u32 % 256).unbounded_shl(position);
            b & !mask | a.unbounded_shl(position) & mask
        }
        Operation::FieldMask => ones(amount(b)) << amount(a),
        Operation::ExtendField => field(a, amount(b), ty.is_signed()) as u64,
        other => unreachable!("translation gives {other:?} no integer type"),
    }
}
