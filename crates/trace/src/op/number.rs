//! One entry, of a type that is known only at run time.

use std::fmt;
use std::io::Write;

use half::{bf16, f16};
use serde_json::ser::{CompactFormatter, Formatter as _};

use super::Element;

/// The exact value of an entry.
///
/// It displays with the fewest digits that tell it from its neighbours, or with the given
/// precision. A number that would show as zero though it is not, or is very long, has an exponent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Any integer.
    Int(i128),
    /// An `f32`, `f16` or `bf16`.
    Single(f32),
    /// An `f64`.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Single(value) => value.into(),
            Self::Float(value) => value,
        }
    }

    /// Appends its shortest form, several times faster than `write!` would.
    #[inline]
    #[doc(hidden)]
    pub fn append_to(self, out: &mut String) {
        // SAFETY: numbers are written in ASCII, and only ASCII is taken off again.
        let (bytes, mut json) = (unsafe { out.as_mut_vec() }, CompactFormatter);
        // Writing to a `Vec` cannot fail.
        _ = match self {
            Self::Int(value) if let Ok(value) = value.try_into() => json.write_i64(bytes, value),
            Self::Int(value) => json.write_i128(bytes, value),
            Self::Single(value) if value.is_finite() => json.write_f32(bytes, value),
            Self::Float(value) if value.is_finite() => json.write_f64(bytes, value),
            _ => write!(bytes, "{}", self.to_f64()),
        };
        if !matches!(self, Self::Int(_)) && bytes.ends_with(b".0") {
            bytes.truncate(bytes.len() - 2);
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(decimals) = f.precision().filter(|_| !matches!(self, Self::Int(_))) else {
            let mut shortest = String::new();
            self.append_to(&mut shortest);
            return f.write_str(&shortest);
        };
        let (value, smallest) = (self.to_f64(), 0.5 * 0.1_f64.powi(decimals as i32));
        if value == 0.0 || (smallest..1e9).contains(&value.abs()) {
            write!(f, "{value:.decimals$}")
        } else {
            write!(f, "{value:.decimals$e}")
        }
    }
}

impl Element {
    /// The number that the low bits of `bits` stand for.
    #[inline]
    pub fn number(self, bits: u64) -> Number {
        let unused = 64 - 8 * self.size();
        match self {
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => {
                Number::Int((bits << unused >> unused).into())
            }
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Number::Int(((bits << unused) as i64 >> unused).into())
            }
            Self::F16 => Number::Single(f16::from_bits(bits as u16).into()),
            Self::BF16 => Number::Single(bf16::from_bits(bits as u16).into()),
            Self::F32 => Number::Single(f32::from_bits(bits as u32)),
            Self::F64 => Number::Float(f64::from_bits(bits)),
        }
    }
}
