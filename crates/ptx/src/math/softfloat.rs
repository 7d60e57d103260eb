//! Correctly rounded arithmetic in any binary format and rounding mode, on integers. The host only
//! offers f32 and f64, rounded to nearest.

use super::Rounding;
use crate::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    top: Top,
}

/// What the largest encodings of a format mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Top {
    InfinityAndNans,
    OneNan,
    Numbers,
}

/// A number of no format. An inexact one has its lowest bit set, far below where it is rounded.
#[derive(Clone, Copy, Debug)]
pub enum Real {
    Nan,
    Infinite {
        negative: bool,
    },
    /// `significand * 2^exponent`
    Finite {
        negative: bool,
        significand: u128,
        exponent: i32,
    },
}

impl Format {
    pub const F32: Format = Format::new(8, 23, Top::InfinityAndNans);
    pub const F64: Format = Format::new(11, 52, Top::InfinityAndNans);

    const fn new(exponent_bits: u32, fraction_bits: u32, top: Top) -> Format {
        Format {
            exponent_bits,
            fraction_bits,
            top,
        }
    }

    /// The format of a floating-point type, or of each half of a pair. That of `tf32` omits the 13
    /// zero bits that a register holds below it.
    pub fn of(ty: Type) -> Format {
        match ty.element() {
            Type::F16 => Format::new(5, 10, Top::InfinityAndNans),
            Type::BF16 => Format::new(8, 7, Top::InfinityAndNans),
            Type::TF32 => Format::new(8, 10, Top::InfinityAndNans),
            Type::E5M2x2 => Format::new(5, 2, Top::InfinityAndNans),
            Type::E4M3x2 => Format::new(4, 3, Top::OneNan),
            Type::E2M3x2 => Format::new(2, 3, Top::Numbers),
            Type::E3M2x2 => Format::new(3, 2, Top::Numbers),
            Type::E2M1x2 => Format::new(2, 1, Top::Numbers),
            Type::F64 => Format::F64,
            _ => Format::F32,
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The canonical NaN, which in a format without one is the largest number, as `cvt` wants.
    pub fn nan(self) -> u64 {
        self.sign() - 1
    }

    pub fn one(self) -> u64 {
        (self.bias() as u64) << self.fraction_bits
    }

    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    pub fn largest(self) -> u64 {
        match self.top {
            Top::InfinityAndNans => self.nan() - (1 << self.fraction_bits),
            Top::OneNan => self.nan() - 1,
            Top::Numbers => self.nan(),
        }
    }

    /// Infinity, or the largest number in a format without it.
    fn infinity(self) -> u64 {
        self.largest() + u64::from(self.top == Top::InfinityAndNans)
    }

    pub fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.infinity()
    }

    /// `bits`, or a zero of the same sign if it is subnormal.
    pub fn flush(self, bits: u64) -> u64 {
        if self.magnitude(bits) >> self.fraction_bits == 0 {
            bits & self.sign()
        } else {
            bits
        }
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The exponent of the last place of a subnormal number.
    fn lowest_exponent(self) -> i32 {
        1 - self.bias() - self.fraction_bits as i32
    }

    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(bits),
            Format::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(Format::F64.encode(self.decode(bits), Rounding::Nearest)),
        }
    }

    pub fn decode(self, bits: u64) -> Real {
        let (negative, magnitude) = (bits & self.sign() != 0, self.magnitude(bits));
        if self.is_nan(bits) {
            return Real::Nan;
        }
        if magnitude > self.largest() {
            return Real::Infinite { negative };
        }
        let binades = (magnitude >> self.fraction_bits).saturating_sub(1);
        let significand = (magnitude - (binades << self.fraction_bits)).into();
        Real::Finite {
            negative,
            significand,
            exponent: self.lowest_exponent() + binades as i32,
        }
    }

    pub fn encode(self, real: Real, rounding: Rounding) -> u64 {
        let (negative, magnitude) = match real {
            Real::Nan => return self.nan(),
            Real::Infinite { negative } => (negative, self.infinity()),
            Real::Finite {
                negative,
                significand: 0,
                ..
            } => (negative, 0),
            Real::Finite {
                negative,
                significand,
                exponent,
            } => {
                let last_place = (exponent + significand.ilog2() as i32
                    - self.fraction_bits as i32)
                    .max(self.lowest_exponent());
                let rounded =
                    shift_rounding(negative, significand, last_place - exponent, rounding);
                // The implicit bit, and a carry out of the fraction, add to the exponent field.
                let magnitude = (((last_place - self.lowest_exponent()) as u128)
                    << self.fraction_bits)
                    + rounded;
                let inward = matches!(
                    (rounding, negative),
                    (Rounding::Zero, _) | (Rounding::Down, false) | (Rounding::Up, true)
                );
                let limit = if inward {
                    self.largest()
                } else {
                    self.infinity()
                };
                (negative, magnitude.min(limit.into()) as u64)
            }
        };
        if negative {
            self.sign() | magnitude
        } else {
            magnitude
        }
    }
}

/// `significand / 2^shift`, rounded to an integer. The significand is below 2^127.
fn shift_rounding(negative: bool, significand: u128, shift: i32, rounding: Rounding) -> u128 {
    if shift <= 0 {
        return significand << -shift;
    }
    let shift = shift.min(128) as u32;
    let kept = significand.unbounded_shr(shift);
    let (lost, half) = (significand - kept.unbounded_shl(shift), 1 << (shift - 1));
    let outward = match rounding {
        Rounding::Nearest => lost > half || lost == half && kept % 2 == 1,
        Rounding::NearestAway => lost >= half,
        Rounding::Zero => false,
        Rounding::Down => lost != 0 && negative,
        Rounding::Up => lost != 0 && !negative,
    };
    kept + u128::from(outward)
}

/// The same number with its highest bit at `top`.
fn normalize(significand: u128, exponent: i32, top: u32) -> (u128, i32) {
    let shift = top - significand.ilog2();
    (significand << shift, exponent - shift as i32)
}

impl Real {
    pub fn from_integer(number: i128) -> Real {
        Real::Finite {
            negative: number < 0,
            significand: number.unsigned_abs(),
            exponent: 0,
        }
    }

    fn zero(negative: bool) -> Real {
        Real::Finite {
            negative,
            significand: 0,
            exponent: 0,
        }
    }

    fn is_zero(self) -> bool {
        matches!(self, Real::Finite { significand: 0, .. })
    }

    fn is_negative(self) -> bool {
        matches!(
            self,
            Real::Infinite { negative: true } | Real::Finite { negative: true, .. }
        )
    }

    /// The exact product of two decoded numbers.
    pub fn times(self, other: Real) -> Real {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Real::Nan, _) | (_, Real::Nan) => Real::Nan,
            (
                Real::Finite {
                    significand: a,
                    exponent: x,
                    ..
                },
                Real::Finite {
                    significand: b,
                    exponent: y,
                    ..
                },
            ) => Real::Finite {
                negative,
                significand: a * b,
                exponent: x + y,
            },
            _ if self.is_zero() || other.is_zero() => Real::Nan,
            _ => Real::Infinite { negative },
        }
    }

    /// The sum of two decoded numbers or products. The rounding gives the sign of an exact zero.
    pub fn plus(self, other: Real, rounding: Rounding) -> Real {
        let opposed = self.is_negative() != other.is_negative();
        let cancelled = Real::zero(rounding == Rounding::Down);
        let (a, b) = match (self, other) {
            (Real::Nan, _) | (_, Real::Nan) => return Real::Nan,
            (Real::Infinite { .. }, Real::Infinite { .. }) if opposed => return Real::Nan,
            (infinite @ Real::Infinite { .. }, _) | (_, infinite @ Real::Infinite { .. }) => {
                return infinite;
            }
            _ if self.is_zero() && other.is_zero() && opposed => return cancelled,
            (Real::Finite { significand: 0, .. }, number)
            | (number, Real::Finite { significand: 0, .. }) => return number,
            (
                Real::Finite {
                    significand: a,
                    exponent: x,
                    ..
                },
                Real::Finite {
                    significand: b,
                    exponent: y,
                    ..
                },
            ) => (normalize(a, x, 125), normalize(b, y, 125)),
        };
        let self_is_larger = (a.1, a.0) >= (b.1, b.0);
        let (negative, (large, exponent), (small, small_exponent)) = if self_is_larger {
            (self.is_negative(), a, b)
        } else {
            (other.is_negative(), b, a)
        };
        let gap = (exponent - small_exponent) as u32;
        let aligned = small.unbounded_shr(gap) | u128::from(small.trailing_zeros() < gap);
        match if opposed {
            large - aligned
        } else {
            large + aligned
        } {
            0 => cancelled,
            significand => Real::Finite {
                negative,
                significand,
                exponent,
            },
        }
    }

    pub fn over(self, other: Real) -> Real {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Real::Nan, _) | (_, Real::Nan) | (Real::Infinite { .. }, Real::Infinite { .. }) => {
                Real::Nan
            }
            _ if self.is_zero() && other.is_zero() => Real::Nan,
            (Real::Infinite { .. }, _) | (_, Real::Finite { significand: 0, .. }) => {
                Real::Infinite { negative }
            }
            (_, Real::Infinite { .. }) | (Real::Finite { significand: 0, .. }, _) => {
                Real::zero(negative)
            }
            (
                Real::Finite {
                    significand: a,
                    exponent: x,
                    ..
                },
                Real::Finite {
                    significand: b,
                    exponent: y,
                    ..
                },
            ) => {
                let (a, x) = normalize(a, x, 125);
                Real::Finite {
                    negative,
                    significand: (a / b) | u128::from(a % b != 0),
                    exponent: x - y,
                }
            }
        }
    }

    pub fn sqrt(self) -> Real {
        match self {
            _ if self.is_zero() => self,
            _ if self.is_negative() => Real::Nan,
            Real::Nan | Real::Infinite { .. } => self,
            Real::Finite {
                significand,
                exponent,
                ..
            } => {
                let (square, exponent) = normalize(significand, exponent, 124);
                let (square, exponent) = (square << (exponent & 1), exponent >> 1);
                let root = square.isqrt();
                Real::Finite {
                    negative: false,
                    significand: root | u128::from(root * root != square),
                    exponent,
                }
            }
        }
    }

    pub fn to_integral(self, rounding: Rounding) -> Real {
        match self {
            Real::Finite {
                negative,
                significand,
                exponent: exponent @ ..0,
            } => Real::Finite {
                negative,
                significand: shift_rounding(negative, significand, -exponent, rounding),
                exponent: 0,
            },
            _ => self,
        }
    }
}
