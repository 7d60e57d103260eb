//! What a buffer holds: the type of its elements, and its shape.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! elements {
    ($($variant:ident $name:literal $size:literal,)*) => {
        /// The type of a tensor's entries.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Element {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Element {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in Rust, such as `f32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The bytes that one entry takes.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$variant => $size,)*
                }
            }
        }
    };
}

elements! {
    U8 "u8" 1, U16 "u16" 2, U32 "u32" 4, U64 "u64" 8,
    I8 "i8" 1, I16 "i16" 2, I32 "i32" 4, I64 "i64" 8,
    F16 "f16" 2, BF16 "bf16" 2, F32 "f32" 4, F64 "f64" 8,
}

impl Element {
    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_it = |element: &&Self| element.name().eq_ignore_ascii_case(text.trim());
        Self::ALL.iter().find(is_it).copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|element| element.name()).collect();
            format!("`{text}` is not one of the types {}", names.join(", "))
        })
    }
}

/// An element type and a row-major shape, written `f32[2,3]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The type of each entry.
    pub element: Element,
    /// The length of each dimension, outermost first.
    pub shape: Vec<usize>,
}

impl Layout {
    /// One dimension, with as many entries as fit in `bytes`.
    pub fn flat(element: Element, bytes: u64) -> Self {
        let shape = vec![bytes as usize / element.size()];
        Self { element, shape }
    }

    /// The bytes that it takes, or `u64::MAX` if they cannot be counted.
    pub fn bytes(&self) -> u64 {
        let lengths = self.shape.iter().map(|&length| length as u64);
        lengths.fold(self.element.size() as u64, u64::saturating_mul)
    }

    /// The coordinates of the entry at position `flat`. Beyond the end, the first one grows.
    pub fn index_of(&self, mut flat: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (axis, &length) in self.shape.iter().enumerate().skip(1).rev() {
            (index[axis], flat) = (flat % length.max(1), flat / length.max(1));
        }
        if let Some(first) = index.first_mut() {
            *first = flat;
        }
        index
    }
}

/// A shape or an index, written `[2,3]`.
pub struct Axes<'a>(pub &'a [usize]);

impl fmt::Display for Axes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (axis, number) in self.0.iter().enumerate() {
            write!(f, "{}{number}", if axis > 0 { "," } else { "" })?;
        }
        f.write_str("]")
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.element, Axes(&self.shape))
    }
}

impl FromStr for Layout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let malformed = || format!("`{text}` is not a type and a shape, such as `f32[2,3]`");
        let parts = text
            .trim()
            .strip_suffix(']')
            .and_then(|text| text.split_once('['));
        let (element, lengths) = parts.ok_or_else(malformed)?;
        let lengths = lengths.trim().split_terminator(',');
        let shape = lengths.map(|length| length.trim().parse().map_err(|_| malformed()));
        Ok(Self {
            element: element.parse()?,
            shape: shape.collect::<Result<_, _>>()?,
        })
    }
}

/// What a kernel does with the memory that one of its parameters points to, going by its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParameterUse {
    /// The type that it accesses there, if the code tells.
    pub element: Option<Element>,
    /// Whether it may read.
    pub reads: bool,
    /// Whether it may write.
    pub writes: bool,
}
