//! The kinds of operand, and the values drawn for each: edges, and random ones shaped to hit
//! ties, carries and cancellation, which uniform bits almost never do.

use fastrand::Rng;

use crate::conformance::real::Format;

/// An integer type.
#[derive(Clone, Copy, PartialEq)]
pub struct Int {
    pub bits: u32,
    pub signed: bool,
}

pub const U32: Int = Int::new(32, false);
pub const S32: Int = Int::new(32, true);

impl Int {
    pub const fn new(bits: u32, signed: bool) -> Self {
        Self { bits, signed }
    }

    /// The unsigned and the signed type of each width.
    pub fn of_widths(widths: &[u32]) -> Vec<Self> {
        let both = |&bits| [Self::new(bits, false), Self::new(bits, true)];
        widths.iter().flat_map(both).collect()
    }

    pub fn name(self) -> String {
        format!("{}{}", if self.signed { 's' } else { 'u' }, self.bits)
    }

    /// The number that the low bits of `raw` stand for.
    pub fn value(self, raw: u64) -> i128 {
        let low = i128::from(raw & mask(self.bits));
        if low > self.max() {
            low - (1 << self.bits)
        } else {
            low
        }
    }

    fn max(self) -> i128 {
        (1 << (self.bits - u32::from(self.signed))) - 1
    }

    pub fn saturate(self, value: i128) -> i128 {
        let min = if self.signed { -self.max() - 1 } else { 0 };
        value.clamp(min, self.max())
    }
}

pub fn mask(bits: u32) -> u64 {
    u64::MAX >> (64 - bits)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    Int(Int),
    /// Bits that must be in a register, never a literal.
    Register(u32),
    /// A 32-bit number from the first bound to the second.
    Range(i32, i32),
    /// A shift count or a bit position: mostly small, but sometimes far too large.
    Count,
    Predicate,
    Float(Format),
    /// Two floats in one register.
    Pair(Format),
}

/// Where conversions change behaviour: halves, the limits of the integers, and the limits of
/// each narrower format with the ties around them.
const THRESHOLDS: [f64; 22] = [
    0.5,
    1.5,
    2.5,
    3.0,
    127.5,
    128.0,
    255.5,
    256.0,
    448.0,
    464.0,
    32767.5,
    32768.0,
    57344.0,
    61440.0,
    65504.0,
    65520.0,
    65535.5,
    2147483647.5,
    4294967295.5,
    3.3895313892515355e38,
    3.39617752923046e38,
    3.4028235677973366e38,
];
const THRESHOLD_EXPONENTS: [i32; 20] = [
    -150, -149, -134, -133, -126, -25, -24, -17, -16, -14, -10, -9, -6, 23, 24, 31, 32, 53, 63, 64,
];

impl Operand {
    pub fn unsigned(bits: u32) -> Self {
        Self::Int(Int::new(bits, false))
    }

    /// The width of the register that holds it. Bytes travel in 16 bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::Int(int) => int.bits.max(16),
            Self::Register(bits) => bits,
            Self::Range(..) | Self::Count | Self::Predicate => 32,
            Self::Float(format) => format.bits(),
            Self::Pair(format) => 2 * format.bits(),
        }
    }

    /// How PTX spells `value`, if this kind has literals.
    pub fn literal(self, value: u64) -> Option<String> {
        match self {
            Self::Int(int) if int.signed => Some(int.value(value).to_string()),
            Self::Int(int) => Some(format!("{:#x}", int.value(value))),
            Self::Range(..) => Some(S32.value(value).to_string()),
            Self::Count if value < 32 => Some(value.to_string()),
            Self::Float(Format::F32) => Some(format!("0f{value:08X}")),
            Self::Float(Format::F64) => Some(format!("0d{value:016X}")),
            _ => None,
        }
    }

    /// The values that are tried in every combination.
    pub fn edges(self) -> Vec<u64> {
        let (all, top) = (mask(self.bits()), 1 << (self.bits() - 1));
        match self {
            Self::Int(_) | Self::Register(_) => {
                let half = mask(self.bits() / 2);
                vec![0, 1, 2, half, half + 1, top - 1, top, top + 1, all - 1, all]
            }
            Self::Range(low, high) => vec![low as u64 & all, high as u64 & all],
            Self::Count => vec![0, 1, 15, 16, 31, 32, 33, 63, 64, 65, 255, 256, top, all],
            Self::Predicate => vec![0, 1],
            Self::Float(format) => {
                let (normal, one) = (1 << format.fraction_bits(), format.encode(1.0));
                let largest = format.encode(format.largest());
                let (infinity, nan) = (largest + 1, top - 1);
                [
                    0,
                    1,
                    normal - 1,
                    normal,
                    one - 1,
                    one,
                    largest,
                    infinity,
                    nan,
                ]
                .iter()
                .flat_map(|&bits| [bits, bits | top])
                .collect()
            }
            Self::Pair(format) => {
                let edges = Self::Float(format).edges();
                let pack = |(low, high): (&u64, &u64)| low | high << format.bits();
                edges.iter().zip(edges.iter().rev()).map(pack).collect()
            }
        }
    }

    pub fn draw(self, rng: &mut Rng) -> u64 {
        let bits = self.bits();
        let drawn = match self {
            Self::Range(low, high) => rng.i32(low..=high) as u64,
            Self::Count if rng.u8(..8) > 0 => rng.u64(..72),
            Self::Predicate => rng.u64(..2),
            Self::Float(format) => draw_float(format, rng),
            Self::Pair(format) => {
                let half = Self::Float(format);
                half.draw(rng) | half.draw(rng) << format.bits()
            }
            _ => {
                let shortened = (rng.u64(..) & mask(bits)) >> rng.u32(..bits);
                match rng.u8(..5) {
                    0 => nudge(1 << rng.u32(..bits), rng),
                    1 => shortened,
                    2 => shortened.wrapping_neg(),
                    3 => near_tie(rng.u64(..), bits, rng),
                    _ => rng.u64(..),
                }
            }
        };
        drawn & mask(bits)
    }
}

/// `value` or one of its neighbours.
pub fn nudge(value: u64, rng: &mut Rng) -> u64 {
    value.wrapping_add_signed(rng.i64(-1..=1))
}

/// `value` with its last few bits at or next to one half.
fn near_tie(value: u64, within: u32, rng: &mut Rng) -> u64 {
    let position = rng.u32(..within);
    nudge((value >> position | 1) << position, rng)
}

fn draw_float(format: Format, rng: &mut Rng) -> u64 {
    let fraction = format.fraction_bits();
    let scaled = |rng: &mut Rng, exponent| format.encode((1.0 + rng.f64()) * 2f64.powi(exponent));
    let exponent = rng.choice(THRESHOLD_EXPONENTS).unwrap();
    let moderate = rng.i32(-8..8);
    let magnitude = match rng.u8(..9) {
        0 => rng.choice(Operand::Float(format).edges()).unwrap(),
        1 => nudge(format.encode(rng.choice(THRESHOLDS).unwrap()), rng),
        2 => nudge(format.encode(2f64.powi(exponent)), rng),
        3 => near_tie(scaled(rng, exponent), fraction, rng),
        4 | 5 => near_tie(scaled(rng, moderate), fraction, rng),
        6 => scaled(rng, moderate),
        7 => rng.u64(..4 << fraction),
        _ => rng.u64(..),
    };
    magnitude ^ (format.sign_bit() * rng.u64(..2))
}
