//! Values as bytes, for the records. The encoding is `postcard`'s, as in the catalog, but going
//! through `serde` took longer than all the rest of recording a call.
//!
//! An integer of more than a byte is a varint, zigzagged if it is signed. A float is little-endian.
//! A text or a list follows its length, and an option or a variant follows a byte that tells which.

use std::num::NonZeroU32;

use smallvec::SmallVec;

/// A value that can be written.
pub trait Encode {
    /// Writes it at offset `at`, and returns the offset of its end. What lies beyond `space` is
    /// counted and not written, so one test at the end tells whether all of it fitted.
    fn encode(&self, space: &mut [u8], at: usize) -> usize;

    /// The bytes that it takes.
    fn encoded_size(&self) -> usize {
        self.encode(&mut [], 0)
    }
}

/// A value that can be read.
pub trait Decode<'a>: Sized {
    /// Takes one from the start of `input`.
    fn decode(input: &mut &'a [u8]) -> Option<Self>;
}

/// Implements both traits, from a struct's fields or an enum's numbered variants.
macro_rules! wire {
    (struct $name:ident(_)) => {
        wire!(@impl $name, |value, space, at| {
            value.0.encode(space, at)
        }, |input| {
            Decode::decode(input).map(Self)
        });
    };
    (struct $name:ident $(<$life:lifetime>)? { $($field:ident),+ }) => {
        wire!(@impl $name $(<$life>)?, |value, space, at| {
            let Self { $($field),+ } = value;
            wire!(@encode space at ($($field),+))
        }, |input| {
            wire!(@decode input ($($field),+));
            Some(Self { $($field),+ })
        });
    };
    (enum $name:ident $(<$life:lifetime>)? {
        $($tag:literal => $variant:ident $({ $($field:ident),+ })? $(($inner:ident))?,)+
    }) => {
        wire!(@impl $name $(<$life>)?, |value, space, at| {
            match value {$(
                Self::$variant $({ $($field),+ })? $(($inner))? => {
                    let tag: &u8 = &$tag;
                    wire!(@encode space at (tag $($(, $field)+)? $(, $inner)?))
                }
            )+}
        }, |input| {
            match u8::decode(input)? {
                $($tag => {
                    $(wire!(@decode input ($($field),+));)?
                    $(wire!(@decode input ($inner));)?
                    Some(Self::$variant $({ $($field),+ })? $(($inner))?)
                })+
                _ => None,
            }
        });
    };
    (@encode $space:ident $at:ident ($($field:ident),+)) => {{
        let mut end = $at;
        $(end = $field.encode($space, end);)+
        end
    }};
    (@decode $input:ident ($($field:ident),+)) => {
        $(let $field = Decode::decode($input)?;)+
    };
    // Unoptimized, a record inlined whole would take a stack frame of many pages.
    (@impl $name:ident $(<$life:lifetime>)?,
        |$value:ident, $space:ident, $at:ident| $encode:block, |$input:ident| $decode:block
    ) => {
        impl $(<$life>)? Encode for $name $(<$life>)? {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn encode(&self, $space: &mut [u8], $at: usize) -> usize {
                let $value = self;
                $encode
            }
        }

        impl<'a> Decode<'a> for $name $(<$life>)? {
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn decode($input: &mut &'a [u8]) -> Option<Self> $decode
        }
    };
}
pub(super) use wire;

/// Implements both traits for a type that is stored as another.
macro_rules! stored_as {
    ($($name:ty as $stored:ty: $to:expr, $from:expr;)+) => {$(
        impl Encode for $name {
            #[inline(always)]
            fn encode(&self, space: &mut [u8], at: usize) -> usize {
                let to: fn(Self) -> $stored = $to;
                to(*self).encode(space, at)
            }
        }

        impl Decode<'_> for $name {
            #[inline(always)]
            fn decode(input: &mut &[u8]) -> Option<Self> {
                <$stored>::decode(input).and_then($from)
            }
        }
    )+};
}

stored_as! {
    bool as u8: u8::from, |byte| (byte < 2).then_some(byte == 1);
    i8 as u8: i8::cast_unsigned, |byte| Some(byte.cast_signed());
    u16 as u64: u64::from, |it| it.try_into().ok();
    u32 as u64: u64::from, |it| it.try_into().ok();
    usize as u64: |it| it as u64, |it| it.try_into().ok();
    NonZeroU32 as u32: NonZeroU32::get, NonZeroU32::new;
    i32 as i64: i64::from, |it| it.try_into().ok();
    i64 as u64: |it| ((it << 1) ^ (it >> 63)) as u64, |it| Some((it >> 1) as i64 ^ -(it as i64 & 1));
    f32 as [u8; 4]: f32::to_le_bytes, |it| Some(f32::from_le_bytes(it));
    f64 as [u8; 8]: f64::to_le_bytes, |it| Some(f64::from_le_bytes(it));
}

impl Encode for u8 {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        match space.get_mut(at) {
            Some(byte) => *byte = *self,
            None => std::hint::cold_path(),
        }
        at + 1
    }
}

impl Decode<'_> for u8 {
    #[inline(always)]
    fn decode(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().copied()
    }
}

/// Set in each byte of a varint but the last.
const MORE: u8 = 0x80;

impl Encode for u64 {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], mut at: usize) -> usize {
        let mut rest = *self;
        if rest >= MORE.into() {
            // Most take one byte, and then no branch is taken.
            std::hint::cold_path();
            while rest >= MORE.into() {
                at = (rest as u8 | MORE).encode(space, at);
                rest >>= 7;
            }
        }
        (rest as u8).encode(space, at)
    }
}

impl Decode<'_> for u64 {
    #[inline(always)]
    fn decode(input: &mut &[u8]) -> Option<Self> {
        let mut byte = u8::decode(input)?;
        let (mut value, mut shift) = (Self::from(byte & !MORE), 0);
        while byte >= MORE {
            (byte, shift) = (u8::decode(input)?, shift + 7);
            value |= Self::from(byte & !MORE).checked_shl(shift)?;
        }
        Some(value)
    }
}

impl Encode for str {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        let start = self.len().encode(space, at);
        if let Some(place) = space.get_mut(start..start + self.len()) {
            place.copy_from_slice(self.as_bytes());
        }
        start + self.len()
    }
}

impl<'a> Decode<'a> for &'a str {
    #[inline(always)]
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let length = usize::decode(input)?;
        str::from_utf8(input.split_off(..length)?).ok()
    }
}

impl Decode<'_> for Box<str> {
    fn decode(input: &mut &[u8]) -> Option<Self> {
        <&str>::decode(input).map(Self::from)
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        T::encode(self, space, at)
    }
}

impl<T: Encode> Encode for Option<T> {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        let at = self.is_some().encode(space, at);
        match self {
            Some(value) => value.encode(space, at),
            None => at,
        }
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline(always)]
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        match bool::decode(input)? {
            true => T::decode(input).map(Some),
            false => Some(None),
        }
    }
}

impl<A: Encode, B: Encode> Encode for (A, B) {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        let at = self.0.encode(space, at);
        self.1.encode(space, at)
    }
}

impl<'a, A: Decode<'a>, B: Decode<'a>> Decode<'a> for (A, B) {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        Some((A::decode(input)?, B::decode(input)?))
    }
}

#[inline(always)]
fn encode_each(items: &[impl Encode], space: &mut [u8], mut at: usize) -> usize {
    for item in items {
        at = item.encode(space, at);
    }
    at
}

impl<T: Encode, const N: usize> Encode for [T; N] {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        encode_each(self, space, at)
    }
}

impl<'a, T: Decode<'a> + Copy + Default, const N: usize> Decode<'a> for [T; N] {
    #[inline(always)]
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let mut items = [T::default(); N];
        for item in &mut items {
            *item = T::decode(input)?;
        }
        Some(items)
    }
}

impl<T: Encode> Encode for [T] {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        let at = self.len().encode(space, at);
        encode_each(self, space, at)
    }
}

impl<T: Encode, const N: usize> Encode for SmallVec<[T; N]>
where
    [T; N]: smallvec::Array<Item = T>,
{
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        self.as_slice().encode(space, at)
    }
}

/// A list grows as its items are read, so a false length costs no memory.
impl<'a, T: Decode<'a>, const N: usize> Decode<'a> for SmallVec<[T; N]>
where
    [T; N]: smallvec::Array<Item = T>,
{
    #[inline(always)]
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        let mut items = Self::new();
        for _ in 0..usize::decode(input)? {
            items.push(T::decode(input)?);
        }
        Some(items)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    #[inline]
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        SmallVec::<[T; 0]>::decode(input).map(SmallVec::into_vec)
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Box<[T]> {
    fn decode(input: &mut &'a [u8]) -> Option<Self> {
        Vec::<T>::decode(input).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;

    fn agrees_with_postcard<T>(value: T)
    where
        T: Encode + for<'a> Decode<'a> + serde::Serialize + PartialEq + Debug,
    {
        let expected = postcard::to_stdvec(&value).unwrap();
        let mut bytes = vec![0; value.encoded_size()];
        value.encode(&mut bytes, 0);
        assert_eq!(bytes, expected);
        assert_eq!(T::decode(&mut &bytes[..bytes.len() - 1]), None);
        assert_eq!(T::decode(&mut &bytes[..]), Some(value));
    }

    #[test]
    fn values_are_encoded_as_postcard_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in (0..64).flat_map(|shift| [u64::MAX >> shift, random.u64(..) >> shift]) {
            agrees_with_postcard((bits, [bits as u32; 3]));
            agrees_with_postcard((bits as i64, !bits as i64));
            agrees_with_postcard((bits as i32, bits as i8));
            agrees_with_postcard((bits as f32, -(bits as f64)));
            agrees_with_postcard((NonZeroU32::new(bits as u32), bits % 2 == 0));
            agrees_with_postcard(SmallVec::<[u16; 2]>::from_elem(7, bits as usize % 200));
        }
    }

    #[test]
    fn what_no_writer_gives_is_refused() {
        assert_eq!(u64::decode(&mut &[0xff; 11][..]), None);
        assert_eq!(u16::decode(&mut &[0x80, 0x80, 0x04][..]), None);
        assert_eq!(<&str>::decode(&mut &[1, 0xff][..]), None);
        assert_eq!(Vec::<u8>::decode(&mut &[0xff, 0xff, 0xff, 0x7f][..]), None);
    }
}
