//! What the ISA allows an instruction to return. It is often one value, but a GPU may give any
//! NaN, or anything within an approximation's bound.

use super::operand::mask;
use crate::conformance::real::{Format, Real, Round};

#[derive(Debug)]
pub enum Allowed {
    Anything,
    /// These bits, cut to the width of the result.
    Bits(u64),
    Nan(Format),
    /// A number from the first bound to the second.
    Between(Format, f64, f64),
    Either(Box<[Allowed; 2]>),
    /// The low half and the high half.
    Pair(Box<[Allowed; 2]>),
}

impl Allowed {
    pub fn int(value: i128) -> Self {
        Self::Bits(value as u64)
    }

    /// A number that `format` holds exactly, or any NaN.
    pub fn float(format: Format, value: f64) -> Self {
        if value.is_nan() {
            Self::Nan(format)
        } else {
            Self::Bits(format.encode(value))
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self::Either(Box::new([self, other]))
    }

    pub fn pair(low: Self, high: Self) -> Self {
        Self::Pair(Box::new([low, high]))
    }

    pub fn admits(&self, got: u64, bits: u32) -> bool {
        match self {
            Self::Anything => true,
            Self::Bits(expected) => expected & mask(bits) == got,
            Self::Nan(format) => format.decode(got).is_nan(),
            Self::Between(format, low, high) => (*low..=*high).contains(&format.decode(got)),
            Self::Either(choices) => choices.iter().any(|choice| choice.admits(got, bits)),
            Self::Pair(halves) => {
                let half = bits / 2;
                halves[0].admits(got & mask(half), half) && halves[1].admits(got >> half, half)
            }
        }
    }
}

/// The modifiers of a floating-point instruction that shape its result.
#[derive(Clone, Copy)]
pub struct Modifiers {
    pub round: Round,
    pub ftz: bool,
    sat: bool,
    relu: bool,
    satfinite: bool,
}

impl Modifiers {
    /// Those in an opcode such as `fma.rz.ftz.f32`.
    pub fn of(opcode: &str) -> Self {
        let has = |name| opcode.split('.').any(|part| part == name);
        let round = match () {
            () if has("rz") || has("rzi") => Round::TowardZero,
            () if has("rm") || has("rmi") => Round::TowardNegative,
            () if has("rp") || has("rpi") => Round::TowardPositive,
            () => Round::NearestTiesToEven,
        };
        Self {
            round,
            ftz: has("ftz"),
            sat: has("sat"),
            relu: has("relu"),
            satfinite: has("satfinite"),
        }
    }

    /// The value that the instruction sees in `bits`.
    pub fn input(self, format: Format, bits: u64) -> f64 {
        let value = format.decode(bits);
        if self.ftz { format.flush(value) } else { value }
    }

    /// What the instruction may write when its exact result is `exact`.
    pub fn output(self, format: Format, exact: Real) -> Allowed {
        let near = Format::F64.decode(Format::F64.round(exact, Round::TowardZero));
        let rounded = if self.satfinite && near.abs() > format.largest() {
            format.largest().copysign(near)
        } else {
            format.decode(format.round(exact, self.round))
        };
        if !self.ftz {
            return self.clamp(format, rounded);
        }
        let flushed = self.clamp(format, format.flush(rounded));
        if near.abs() < format.smallest_normal() {
            // The ISA does not say whether a result is flushed before or after rounding.
            flushed.or(self.clamp(format, 0f64.copysign(near)))
        } else {
            flushed
        }
    }

    fn clamp(self, format: Format, value: f64) -> Allowed {
        let clamps = self.sat || self.relu;
        match value {
            _ if self.sat && value.is_nan() => Allowed::Bits(0),
            _ if self.sat && value > 1.0 => Allowed::float(format, 1.0),
            _ if clamps && value < 0.0 => Allowed::Bits(0),
            // Nor does it say whether -0 counts as negative.
            _ if clamps && value == 0.0 => Allowed::Bits(0).or(Allowed::float(format, value)),
            _ => Allowed::float(format, value),
        }
    }
}
