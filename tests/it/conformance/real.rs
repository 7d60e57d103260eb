//! Floating-point formats and exact rounding, on `rustc_apfloat`'s software floats, so that
//! expected values owe nothing to the host's arithmetic or to the executor's.

pub use rustc_apfloat::Round;
use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Status, StatusAnd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    E4m3,
    E5m2,
    F16,
    Bf16,
    F32,
    F64,
}

impl Format {
    /// The name of the PTX type.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::E4m3 | Self::E5m2 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            Self::E4m3 => 3,
            Self::E5m2 => 2,
            Self::F16 => 10,
            Self::Bf16 => 7,
            Self::F32 => 23,
            Self::F64 => 52,
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The distance from 1 to the next number.
    pub fn epsilon(self) -> f64 {
        0.5f64.powi(self.fraction_bits() as i32)
    }

    pub fn smallest_normal(self) -> f64 {
        self.decode(1 << self.fraction_bits())
    }

    pub fn largest(self) -> f64 {
        match self {
            // It has no infinity, and uses the top exponent for numbers.
            Self::E4m3 => 448.0,
            _ => self.decode(self.sign_bit() - 1 - (1 << self.fraction_bits())),
        }
    }

    /// The value of `bits`, which an `f64` always holds exactly.
    pub fn decode(self, bits: u64) -> f64 {
        fn widen<F: FloatConvert<Double>>(bits: u64) -> f64 {
            let double = F::from_bits(bits.into()).convert(&mut false).value;
            f64::from_bits(double.to_bits() as u64)
        }
        match self {
            Self::E4m3 => widen::<Float8E4M3FN>(bits),
            Self::E5m2 => widen::<Float8E5M2>(bits),
            Self::F16 => widen::<Half>(bits),
            Self::Bf16 => f32::from_bits((bits as u32) << 16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }

    /// The bits of the number nearest to `value`.
    pub fn encode(self, value: f64) -> u64 {
        self.round(value.into(), Round::NearestTiesToEven)
    }

    pub fn round(self, value: Real, mode: Round) -> u64 {
        fn narrow<F: Float>(value: Quad, mode: Round) -> u64
        where
            Quad: FloatConvert<F>,
        {
            value.convert_r(mode, &mut false).value.to_bits() as u64
        }
        let narrow = match self {
            Self::E4m3 => narrow::<Float8E4M3FN>,
            Self::E5m2 => narrow::<Float8E5M2>,
            Self::F16 => narrow::<Half>,
            Self::Bf16 => narrow::<BFloat>,
            Self::F32 => narrow::<Single>,
            Self::F64 => narrow::<Double>,
        };
        narrow(value.0, mode)
    }

    /// `value`, or a zero of its sign if it is subnormal in this format.
    pub fn flush(self, value: f64) -> f64 {
        if value.abs() < self.smallest_normal() {
            0f64.copysign(value)
        } else {
            value
        }
    }
}

/// A result before rounding: 113 bits, the last of which is set if anything was lost. Rounding
/// it to any `Format` gives what rounding the exact result would.
#[derive(Clone, Copy)]
pub struct Real(Quad);

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        let double = Double::from_bits(value.to_bits().into());
        Self(double.convert(&mut false).value)
    }
}

impl Real {
    pub fn integer(value: i128) -> Self {
        Self(Quad::from_i128(value).value)
    }

    /// `a * b + c`. The mode decides only the sign of a zero.
    pub fn fma(a: f64, b: f64, c: f64, mode: Round) -> Self {
        let (product, addend) = (Self::product(a, b).0, Self::from(c).0);
        match product.add_r(addend, Round::TowardZero) {
            sum if sum.value.is_zero() => Self(product.add_r(addend, mode).value),
            sum => Self::sticky(sum),
        }
    }

    pub fn product(a: f64, b: f64) -> Self {
        Self((Self::from(a).0 * Self::from(b).0).value)
    }

    pub fn quotient(a: f64, b: f64) -> Self {
        Self::sticky(Self::from(a).0.div_r(Self::from(b).0, Round::TowardZero))
    }

    /// The nearest `f64` root, moved a hair towards the true one.
    pub fn sqrt(a: f64) -> Self {
        let root = Self::from(a.sqrt()).0;
        match Self::product(a.sqrt(), a.sqrt())
            .0
            .partial_cmp(&Self::from(a).0)
        {
            Some(std::cmp::Ordering::Less) => Self(root.next_up().value),
            Some(std::cmp::Ordering::Greater) => Self(root.next_down().value),
            _ => Self(root),
        }
    }

    fn sticky(truncated: StatusAnd<Quad>) -> Self {
        let lost = truncated.status.contains(Status::INEXACT);
        Self(Quad::from_bits(
            truncated.value.to_bits() | u128::from(lost),
        ))
    }
}
