//! The types that entries have in Rust and in PTX.

use half::{bf16, f16};
use ocannl_debug_ptx::Type;

use super::Element;

/// A type that a tensor's entries can have: an integer of up to 64 bits, `f32`, `f64`, or the
/// `half` crate's `f16` and `bf16`.
pub trait Scalar: zerocopy::IntoBytes + zerocopy::Immutable {
    /// The same type as a value. It must have the same size.
    const ELEMENT: Element;
}

macro_rules! scalars {
    ($($ty:ty: $element:ident),*) => {$(
        impl Scalar for $ty {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}

scalars!(u8: U8, u16: U16, u32: U32, u64: U64, usize: U64);
scalars!(i8: I8, i16: I16, i32: I32, i64: I64, isize: I64);
scalars!(f16: F16, bf16: BF16, f32: F32, f64: F64);

/// The element that a PTX type holds one or two of. Untyped bits are none.
pub fn element_of(ty: Type) -> Option<Element> {
    Some(match ty.element() {
        Type::U8 => Element::U8,
        Type::U16 => Element::U16,
        Type::U32 => Element::U32,
        Type::U64 => Element::U64,
        Type::S8 => Element::I8,
        Type::S16 => Element::I16,
        Type::S32 => Element::I32,
        Type::S64 => Element::I64,
        Type::F16 => Element::F16,
        Type::BF16 => Element::BF16,
        Type::F32 | Type::TF32 => Element::F32,
        Type::F64 => Element::F64,
        _ => return None,
    })
}
