//! `cvt`, between any two types.

use super::softfloat::{Format, Real};
use super::{Flags, Function, Operation, Rounding, float, integer};
use crate::types::Type;

pub fn apply(function: &Function, a: u64, b: u64) -> u64 {
    let Function { ty, from, .. } = *function;
    if !ty.is_pair() {
        return one(function, from.truncate(a));
    }
    let (low, high) = if from.is_pair() {
        let (pair, half) = (from.truncate(a), from.bits() / 2);
        (pair & !(u64::MAX << half), pair >> half)
    } else {
        (from.truncate(b), from.truncate(a))
    };
    one(function, low) | one(function, high) << (ty.bits() / 2)
}

fn one(function: &Function, bits: u64) -> u64 {
    let Function {
        ty,
        from,
        rounding,
        flags,
        ..
    } = *function;
    let flush = |ty: Type, bits: u64| {
        if flags.has(Flags::FTZ) && ty == Type::F32 {
            Format::F32.flush(bits)
        } else {
            bits
        }
    };
    let real = match from {
        Type::UE8M0x2 if bits == 0xff => Real::Nan,
        Type::UE8M0x2 => Real::Finite {
            negative: false,
            significand: 1,
            exponent: bits as i32 - 127,
        },
        _ if from.is_float() => Format::of(from).decode(flush(from, bits)),
        _ if ty.is_float() => Real::from_integer(integer::value(from, bits)),
        _ if flags.has(Flags::SAT) => {
            return integer::saturate(integer::value(from, bits), ty.bits(), ty.is_signed()) as u64;
        }
        _ => return ty.extend(from.extend(bits)),
    };
    let real = if function.operation == Operation::ConvertIntegral {
        real.to_integral(rounding)
    } else {
        real
    };
    match ty {
        Type::UE8M0x2 => to_power_of_two(function, real),
        _ if ty.is_float() => {
            let format = Format::of(ty);
            let result = float::clamp(format, flags, flush(ty, format.encode(real, rounding)));
            if ty == Type::TF32 {
                result << 13
            } else {
                result
            }
        }
        _ => to_integer(function, real),
    }
}

/// An integral number as an integer, saturated.
fn to_integer(function: &Function, real: Real) -> u64 {
    let ty = function.ty;
    let (negative, magnitude) = match real {
        Real::Nan if function.from == Type::F64 || ty.is_wide() => {
            return ty.extend(1 << (ty.bits() - 1));
        }
        Real::Nan => return 0,
        Real::Infinite { negative } => (negative, i128::MAX),
        Real::Finite {
            negative,
            significand,
            exponent,
        } => (negative, (significand as i128) << exponent.min(65)),
    };
    integer::saturate(
        if negative { -magnitude } else { magnitude },
        ty.bits(),
        ty.is_signed(),
    ) as u64
}

/// The unsigned format that is all exponent, and has neither zero nor infinity.
fn to_power_of_two(function: &Function, real: Real) -> u64 {
    let limit = if function.flags.has(Flags::SATFINITE) {
        0xfe
    } else {
        0xff
    };
    match real {
        Real::Nan => 0xff,
        Real::Infinite { .. } => limit,
        Real::Finite { significand: 0, .. } => 0,
        Real::Finite {
            significand,
            exponent,
            ..
        } => {
            let up = function.rounding == Rounding::Up && !significand.is_power_of_two();
            ((exponent + significand.ilog2() as i32 + i32::from(up) + 127).max(0) as u64).min(limit)
        }
    }
}
