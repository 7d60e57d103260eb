//! What each arithmetic instruction computes, for one lane.
//!
//! This is the plain definition, written for every type at once and with no thought of speed. The
//! executor's lane loops are tested against it.

mod convert;
mod float;
mod integer;
mod matrix;
mod softfloat;
mod video;

#[cfg(feature = "executor")]
pub(crate) use float::exp2;
pub(crate) use integer::mbarrier;
pub use matrix::{Element, Factor, Product, Sparsity};
pub use video::{Primary, Secondary, Sign, Video};

use super::types::{Space, Type};
use softfloat::Format;

/// An operation with its types and modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// What it computes.
    pub operation: Operation,
    /// The type that the instruction names first.
    pub ty: Type,
    /// The type that it names second, or `ty` again.
    pub from: Type,
    /// How a floating-point result is rounded.
    pub rounding: Rounding,
    /// Its other modifiers.
    pub flags: Flags,
}

/// What is computed from the operands `a`, `b`, `c` and `d`. One with no comment is the PTX
/// instruction of that name.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Move,
    /// `a` if `c`, else `b`.
    Select,
    /// `a` in the low half of `ty`, and `b` in the high half.
    Pack,
    /// The bits of `a` from this one up.
    Extract(u8),
    Convert,
    /// A conversion that first rounds to an integer.
    ConvertIntegral,
    /// `cvt.pack`, to fields of so many bits, signed as `ty` is.
    ConvertPack(u8),
    InSpace(Space),
    Compare(Comparison),
    Add,
    Sub,
    Mul,
    /// `a * b + c`: the low half for integers, and fused for floats.
    Mad,
    Div,
    Abs,
    Neg,
    Min,
    Max,
    MulHigh,
    MulWide,
    MadWide,
    Mul24,
    Rem,
    Sad,
    /// `a + b + c`, where `c` is the carry.
    AddCarry,
    /// `a + !b + c`. As on a GPU, the flag is a carry here too: it is 1 where nothing was borrowed.
    SubBorrow,
    CarryOut,
    BorrowOut,
    And,
    Or,
    Xor,
    Not,
    LogicalNot,
    Lop3(u8),
    Shl,
    Shr,
    FunnelLeft,
    FunnelRight,
    /// `prmt`, with the selectors of a special mode for each value of `c`.
    Permute(Option<&'static [u16; 4]>),
    PopCount,
    LeadingZeros,
    FindHighest,
    FindNth,
    Reverse,
    FieldExtract,
    FieldInsert,
    FieldMask,
    ExtendField,
    Dot4,
    Dot2,
    Video(Video),
    /// The new value of an atomic whose old value is `a`.
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    /// The state of an `mbarrier` after `b` arrivals, of which `c` leave it for good.
    Arrive,
    Test(Class),
    CopySign,
    Rcp,
    Sqrt,
    Rsqrt,
    Sin,
    Cos,
    Lg2,
    Ex2,
    Tanh,
}

/// The outcomes of comparing two numbers for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison(u8);

/// The constants are PTX's names for them.
#[allow(missing_docs)]
impl Comparison {
    pub const LT: Comparison = Comparison(1);
    pub const EQ: Comparison = Comparison(2);
    pub const LE: Comparison = Comparison(3);
    pub const GT: Comparison = Comparison(4);
    pub const NE: Comparison = Comparison(5);
    pub const GE: Comparison = Comparison(6);
    pub const NUM: Comparison = Comparison(7);
    pub const NAN: Comparison = Comparison(8);
    pub const LTU: Comparison = Comparison(9);
    pub const EQU: Comparison = Comparison(10);
    pub const LEU: Comparison = Comparison(11);
    pub const GTU: Comparison = Comparison(12);
    pub const NEU: Comparison = Comparison(13);
    pub const GEU: Comparison = Comparison(14);

    /// Whether it holds for less, equal and greater, as bits 0 to 2.
    pub(crate) fn ordered_outcomes(self) -> u8 {
        self.0 & 7
    }

    /// Whether it holds for two numbers so ordered. With a NaN they have no order.
    pub fn holds(self, ordering: Option<std::cmp::Ordering>) -> bool {
        self.0 >> ordering.map_or(3, |ordering| ordering as i8 + 1) & 1 != 0
    }
}

/// What `testp` asks about, in its own words.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Finite,
    Infinite,
    Number,
    NotANumber,
    Normal,
    Subnormal,
}

/// `.rn`, `.rna`, `.rz`, `.rm` and `.rp`.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

/// The modifiers that are either there or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags(u16);

/// The constants are PTX's names for them.
#[allow(missing_docs)]
impl Flags {
    pub const NONE: Flags = Flags(0);
    pub const FTZ: Flags = Flags(1);
    pub const SAT: Flags = Flags(1 << 1);
    pub const RELU: Flags = Flags(1 << 2);
    pub const SATFINITE: Flags = Flags(1 << 3);
    pub const NAN: Flags = Flags(1 << 4);
    pub const XORSIGN: Flags = Flags(1 << 5);
    pub const ABS: Flags = Flags(1 << 6);
    pub const APPROX: Flags = Flags(1 << 7);
    pub const CLAMP: Flags = Flags(1 << 8);
    pub const HIGH: Flags = Flags(1 << 9);
    pub const SHIFT_AMOUNT: Flags = Flags(1 << 10);
    /// A video instruction's result is signed.
    pub const SIGNED: Flags = Flags(1 << 11);

    /// Whether `flag` is among them.
    pub fn has(self, flag: Flags) -> bool {
        self.0 & flag.0 != 0
    }

    /// These and `flag`.
    pub const fn with(self, flag: Flags) -> Flags {
        Flags(self.0 | flag.0)
    }

    /// These but for `flag`.
    pub fn without(self, flag: Flags) -> Flags {
        Flags(self.0 & !flag.0)
    }
}

/// How a register holds a truth value.
pub fn predicate(holds: bool) -> u64 {
    if holds { u32::MAX.into() } else { 0 }
}

/// The nearest value of the floating-point type `ty`.
pub fn from_f64(ty: Type, value: f64) -> u64 {
    Format::of(ty).encode(Format::F64.decode(value.to_bits()), Rounding::Nearest)
}

/// The number that `bits` stand for in the floating-point type `ty`, or in the low half of a pair.
pub fn to_f64(ty: Type, bits: u64) -> f64 {
    Format::of(ty).to_f64(bits)
}

impl Function {
    /// An operation on one type, with no modifiers.
    pub fn new(operation: Operation, ty: Type) -> Function {
        Function {
            operation,
            ty,
            from: ty,
            rounding: Rounding::Nearest,
            flags: Flags::NONE,
        }
    }

    /// A plain conversion to `ty`.
    pub fn convert(ty: Type, from: Type) -> Function {
        Function {
            from,
            ..Function::new(Operation::Convert, ty)
        }
    }

    /// Joins two values into a `ty`, with the first in its low half.
    pub(crate) fn pack(ty: Type, from: Type) -> Function {
        Function {
            from,
            ..Function::new(Operation::Pack, ty)
        }
    }

    /// Takes the `ty` that is at this index among those in a `from`.
    pub(crate) fn extract(ty: Type, from: Type, index: usize) -> Function {
        Function {
            from,
            ..Function::new(Operation::Extract(index as u8 * ty.bits() as u8), ty)
        }
    }

    /// The result for one lane. Only the bits of each operand's type count, and likewise of the
    /// result, except that a conversion extends an integer to 64 bits.
    pub fn apply(&self, operands: [u64; 4]) -> u64 {
        let [a, b, c, _] = operands;
        let half = self.ty.bits() / 2;
        let join = |low: u64, high: u64| low & !(u64::MAX << half) | high << half;
        match self.operation {
            Operation::Move => a,
            Operation::Select => {
                if c as u32 != 0 {
                    a
                } else {
                    b
                }
            }
            Operation::Pack => join(a, b),
            Operation::Extract(shift) => a >> shift,
            Operation::Exchange => b,
            // The window of the parameters lies within that of global memory.
            Operation::InSpace(space) => {
                let home = Space::of_generic(a);
                predicate(home == space || (home, space) == (Space::Param, Space::Global))
            }
            Operation::Convert | Operation::ConvertIntegral => convert::apply(self, a, b),
            _ if self.ty.element() != self.ty => {
                let ty = self.ty.element();
                let part = |shift| {
                    ty.truncate(Function { ty, ..*self }.apply(operands.map(|it| it >> shift)))
                        << shift
                };
                (0..self.ty.bits())
                    .step_by(ty.bits() as usize)
                    .map(part)
                    .sum()
            }
            _ if self.ty.is_float() => float::apply(self, a, b, c),
            _ => integer::apply(self, operands),
        }
    }

    /// The type of the result.
    pub fn result_type(&self) -> Type {
        use Operation::*;
        match (self.operation, self.ty) {
            (Compare(_) | Test(_) | InSpace(_), _) => Type::Pred,
            (PopCount | LeadingZeros | FindHighest | CarryOut | BorrowOut | ConvertPack(_), _) => {
                Type::U32
            }
            (MulWide | MadWide, Type::U16) => Type::U32,
            (MulWide | MadWide, Type::S16) => Type::S32,
            (MulWide | MadWide, Type::U32) => Type::U64,
            (MulWide | MadWide, _) => Type::S64,
            (_, ty) => ty,
        }
    }

    /// The type of the operand at `index`.
    pub fn operand_type(&self, index: usize) -> Type {
        use Operation::*;
        match (self.operation, index) {
            (Convert | ConvertIntegral | Pack | Extract(_), _) | (Dot4 | Dot2, 1) => self.from,
            (Select, 2) => Type::Pred,
            (MadWide, 2) => self.result_type(),
            (Shl | Shr | FieldExtract, 1..)
            | (FieldInsert | AddCarry | SubBorrow | CarryOut | BorrowOut, 2..) => Type::U32,
            (ConvertPack(_), _) => Type::S32,
            _ => self.ty,
        }
    }
}
