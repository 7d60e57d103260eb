//! The tensor cores' product, for one tile of 8 × 8 results. Every shape is made of such tiles.
//!
//! Four neighbouring lanes hold a row of `A`, or a column of `B`, in one register each. Lane `l` gets
//! the results in row `l / 4`, at column `2 * (l % 4)` and the next.

use super::{Function, Operation, Rounding, to_f64};
use crate::observer::LaneValues;
use crate::types::Type;

/// The type of the elements of `A` or `B`, by PTX's name for it.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factor {
    F16,
    BF16,
    TF32,
    F64,
    E4M3,
    E5M2,
    S8,
    U8,
    S4,
    U4,
    /// A word of single bits counts as one element.
    B1,
}

impl Factor {
    /// The size of an element.
    pub fn bits(self) -> u32 {
        use Factor::*;
        match self {
            S4 | U4 => 4,
            E4M3 | E5M2 | S8 | U8 => 8,
            F16 | BF16 => 16,
            TF32 | B1 => 32,
            F64 => 64,
        }
    }

    /// The type in which products of such elements are added up.
    pub fn sum(self) -> Type {
        use Factor::*;
        match self {
            F16 | BF16 | TF32 | E4M3 | E5M2 => Type::F32,
            F64 => Type::F64,
            S8 | U8 | S4 | U4 | B1 => Type::S32,
        }
    }

    /// The number that an element stands for.
    pub fn number(self, bits: u64) -> f64 {
        match self {
            Factor::F16 => to_f64(Type::F16, bits),
            Factor::BF16 => to_f64(Type::BF16, bits),
            Factor::TF32 => to_f64(Type::F32, bits & !0x1fff),
            Factor::F64 => to_f64(Type::F64, bits),
            Factor::E4M3 => to_f64(Type::E4M3x2, bits),
            Factor::E5M2 => to_f64(Type::E5M2x2, bits),
            Factor::S8 => (bits as i8).into(),
            Factor::S4 => ((bits << 4) as i8 >> 4).into(),
            Factor::U8 | Factor::U4 | Factor::B1 => bits as f64,
        }
    }
}

/// `D = A * B + C` for a tile. Its sources are `A`, `B`, two of `C`, and a sparse `A`'s metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// The types of `A` and `B`, which have one size.
    pub factors: [Factor; 2],
    /// How sums in `f64` are rounded.
    pub rounding: Rounding,
    /// Whether single bits are multiplied by `xor`, and not by `and`.
    pub is_xor: bool,
    /// Where a sparse `A` is. One register of it stands for two tiles.
    pub sparsity: Option<Sparsity>,
}

/// Which of the four lanes of a row hold this tile of a sparse `A`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sparsity {
    /// The first of the two that hold its elements.
    pub first: u8,
    /// The one that holds their indices.
    pub holder: u8,
    /// The bit of the metadata at which those start.
    pub shift: u8,
}

/// Where an element is in a warp's register.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// The lane that holds it.
    pub lane: usize,
    /// Its bits.
    pub mask: u64,
}

impl Element {
    /// Its value in a register.
    pub fn read(self, values: &LaneValues) -> u64 {
        (values[self.lane] & self.mask) >> self.mask.trailing_zeros()
    }
}

impl Product {
    /// The elements of `A` and `B` whose products make one of a lane's two results, in the order in
    /// which they are added.
    pub fn terms(
        self,
        result: usize,
        lane: usize,
        metadata: &LaneValues,
    ) -> impl Iterator<Item = [Element; 2]> + use<> {
        let bits = self.factors[0].bits() as usize;
        let (row, column, word) = (lane / 4, lane % 4 * 2 + result, bits.max(32));
        let element = move |line: usize, bit: usize| Element {
            lane: 4 * line + bit / word,
            mask: u64::MAX >> (64 - bits) << (bit % word),
        };
        let sparse = self.sparsity.map(|it| {
            let indices = metadata[4 * row + usize::from(it.holder)] >> it.shift;
            (usize::from(it.first) * word, indices as usize)
        });
        let stored = if sparse.is_some() { 2 } else { 4 } * word;
        (0..stored).step_by(bits).map(move |bit| match sparse {
            None => [element(row, bit), element(column, bit)],
            Some((first, indices)) => {
                // An index picks one of four units, which may be two elements or half of one.
                let unit = bits.clamp(8, 16);
                let index = indices >> (bit / unit * 2) & 3;
                let dense = (bit / unit / 2 * 4 + index) * unit + bit % unit;
                let dense = dense / bits * bits;
                [element(row, first + bit), element(column, dense)]
            }
        })
    }

    /// `sum` with the product of two elements added.
    pub fn add(self, sum: u64, [a, b]: [u64; 2]) -> u64 {
        let [x, y] = [self.factors[0].number(a), self.factors[1].number(b)];
        let integer = |term: u32| (sum as u32).wrapping_add(term).into();
        match self.factors[0].sum() {
            _ if self.factors[0] == Factor::B1 => {
                integer(if self.is_xor { a ^ b } else { a & b }.count_ones())
            }
            Type::S32 => integer((x * y) as i32 as u32),
            ty => {
                let fused = Function {
                    rounding: self.rounding,
                    ..Function::new(Operation::Mad, ty)
                };
                let [a, b] = [x, y].map(|number| super::from_f64(ty, number));
                fused.apply([a, b, sum, 0])
            }
        }
    }

    /// One of a lane's two results.
    pub fn apply(self, result: usize, lane: usize, sources: &[LaneValues; 5]) -> u64 {
        let terms = self.terms(result, lane, &sources[4]);
        terms.fold(sources[2 + result][lane], |sum, [a, b]| {
            self.add(sum, [a.read(&sources[0]), b.read(&sources[1])])
        })
    }
}
