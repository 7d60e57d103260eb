//! Floating-point instructions. Every NaN that one computes is the canonical NaN, so that results
//! do not depend on the host, and an approximate instruction is as exact as is cheap.

use super::softfloat::Format;
use super::{Class, Flags, Function, Operation, from_f64, predicate};
use crate::types::Type;

pub fn apply(function: &Function, a: u64, b: u64, c: u64) -> u64 {
    let Function {
        ty,
        flags,
        rounding,
        ..
    } = *function;
    let format = Format::of(ty);
    let flushed = |bits: u64| {
        if flags.has(Flags::FTZ) {
            format.flush(bits)
        } else {
            bits
        }
    };
    let [a, b, c] = [a, b, c].map(|raw| flushed(ty.truncate(raw)));
    let real = |bits| format.decode(bits);
    let number = |bits| format.to_f64(bits);
    let rounded = |real| format.encode(real, rounding);
    let single = |compute: fn(f32) -> f32| from_f64(ty, compute(number(a) as f32).into());
    let result = match function.operation {
        Operation::Compare(comparison) => {
            return predicate(comparison.holds(number(a).partial_cmp(&number(b))));
        }
        Operation::Test(class) => return predicate(is_of_class(format, a, class)),
        Operation::CopySign => return a & format.sign() | format.magnitude(b),
        Operation::Abs if ty == Type::F64 && format.is_nan(a) => return a,
        Operation::Abs => return format.magnitude(a),
        Operation::Neg => return a ^ format.sign(),
        Operation::Min | Operation::Max => return extremum(function, format, a, b),
        Operation::Add => rounded(real(a).plus(real(b), rounding)),
        Operation::Sub => rounded(real(a).plus(real(b ^ format.sign()), rounding)),
        Operation::Mul => rounded(real(a).times(real(b))),
        Operation::Mad => rounded(real(a).times(real(b)).plus(real(c), rounding)),
        // The reciprocal of a divisor this large counts as zero.
        Operation::Div if flags.has(Flags::APPROX) && number(b).abs() > 2_f64.powi(126) => {
            rounded(real(a).times(real(b & format.sign())))
        }
        Operation::Div => rounded(real(a).over(real(b))),
        Operation::Rcp | Operation::Rsqrt
            if ty == Type::F64 && flags.has(Flags::APPROX) && flags.has(Flags::FTZ) =>
        {
            const UPPER_WORD: u64 = u64::MAX << 32;
            let divisor = number(if format.is_nan(a) { a } else { a & UPPER_WORD });
            let divisor = if function.operation == Operation::Rsqrt {
                divisor.sqrt()
            } else {
                divisor
            };
            from_f64(ty, 1.0 / divisor) & UPPER_WORD
        }
        Operation::Rcp => rounded(real(format.one()).over(real(a))),
        Operation::Sqrt => rounded(real(a).sqrt()),
        Operation::Rsqrt if ty == Type::F64 => from_f64(ty, 1.0 / number(a).sqrt()),
        Operation::Rsqrt => single(|x| 1.0 / x.sqrt()),
        Operation::Sin => single(libm::sinf),
        Operation::Cos => single(libm::cosf),
        Operation::Lg2 => single(libm::log2f),
        Operation::Ex2 => single(exp2),
        Operation::Tanh => single(libm::tanhf),
        other => unreachable!("translation gives {other:?} no floating-point type"),
    };
    clamp(format, flags, flushed(result))
}

/// Applies `.sat`, `.relu` and `.satfinite` to a result.
pub fn clamp(format: Format, flags: Flags, bits: u64) -> u64 {
    let negative = bits & format.sign() != 0;
    if format.is_nan(bits) {
        if flags.has(Flags::SAT) { 0 } else { bits }
    } else if negative && flags.has(Flags::SAT.with(Flags::RELU)) {
        0
    } else if flags.has(Flags::SAT) {
        bits.min(format.one())
    } else if flags.has(Flags::SATFINITE) {
        bits & format.sign() | format.magnitude(bits).min(format.largest())
    } else {
        bits
    }
}

fn is_of_class(format: Format, bits: u64, class: Class) -> bool {
    let finite = format.magnitude(bits) <= format.largest();
    let subnormal = format.flush(bits) != bits;
    match class {
        Class::Finite => finite,
        Class::Infinite => !finite && !format.is_nan(bits),
        Class::Number => !format.is_nan(bits),
        Class::NotANumber => format.is_nan(bits),
        Class::Normal => finite && !subnormal,
        Class::Subnormal => subnormal,
    }
}

fn extremum(function: &Function, format: Format, a: u64, b: u64) -> u64 {
    let flags = function.flags;
    let sign = if flags.has(Flags::XORSIGN) {
        (a ^ b) & format.sign()
    } else {
        0
    };
    let [a, b] = [a, b].map(|bits| {
        if flags.has(Flags::ABS) {
            format.magnitude(bits)
        } else {
            bits
        }
    });
    let chosen = match (format.is_nan(a), format.is_nan(b)) {
        (false, false) => {
            let a_is_less = format.to_f64(a).total_cmp(&format.to_f64(b)).is_lt();
            if a_is_less == (function.operation == Operation::Min) {
                a
            } else {
                b
            }
        }
        (true, false) if !flags.has(Flags::NAN) => b,
        (false, true) if !flags.has(Flags::NAN) => a,
        _ => return format.nan(),
    };
    chosen | sign
}

/// Two to the power of `x`, within one unit in the last place. It has no branches or tables, so
/// that the lane loops can share it and vectorize.
#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    /// Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// A polynomial for `(2^r - 1) / r` on [-1/2, 1/2], highest degree first.
    const COEFFICIENTS: [f32; 6] = [
        1.535_336_2e-4,
        1.339_887_4e-3,
        9.618_437e-3,
        5.550_332_5e-2,
        0.240_226_48,
        std::f32::consts::LN_2,
    ];
    let x = x.clamp(-160.0, 160.0);
    let shifted = x + ROUNDER;
    let r = x - (shifted - ROUNDER);
    let power = COEFFICIENTS[1..]
        .iter()
        .fold(COEFFICIENTS[0], |sum, &next| sum.mul_add(r, next))
        .mul_add(r, 1.0);
    // Scaling in two steps reaches subnormal numbers and infinity.
    let exponent = shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
    let scale = |exponent: i32| f32::from_bits((exponent.wrapping_add(127) as u32) << 23);
    power * scale(exponent >> 1) * scale(exponent.wrapping_sub(exponent >> 1))
}
