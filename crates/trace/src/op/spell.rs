//! Writes a text part by part. A search spells out every call of a run, and `write!` would take
//! most of its time.

use std::fmt::{self, Write};

use ocannl_debug_core::size::Size;

/// A part of a text.
pub trait Spell {
    /// Appends it to `out`.
    fn spell(&self, out: &mut impl Write) -> fmt::Result;
}

/// Appends each part in turn.
macro_rules! spell {
    ($out:expr, $($part:expr),+) => {
        Ok(())$(.and_then(|()| $part.spell($out)))+
    };
}
pub(super) use spell;

/// Implements `Display` for types that can be spelled.
macro_rules! display {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.spell(f)
            }
        }
    )+};
}
pub(super) use display;

impl Spell for str {
    #[inline(always)]
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        out.write_str(self)
    }
}

impl Spell for u64 {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        let (mut digits, mut count, mut rest) = ([0; 20], 0, *self);
        while count == 0 || rest > 0 {
            digits[count] = (rest % 10) as u8;
            (count, rest) = (count + 1, rest / 10);
        }
        let mut digits = digits[..count].iter().rev();
        digits.try_for_each(|digit| out.write_char(char::from(b'0' | digit & 0xf)))
    }
}

impl Spell for u32 {
    #[inline]
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        u64::from(*self).spell(out)
    }
}

impl Spell for i64 {
    #[inline]
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        if *self < 0 {
            out.write_char('-')?;
        }
        self.unsigned_abs().spell(out)
    }
}

impl Spell for Size {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        match self.rounded() {
            None => spell!(out, self.0, " B"),
            Some((tenths, unit)) => spell!(out, tenths / 10, ".", tenths % 10, " ", unit),
        }
    }
}

/// A grid's or a block's extent, shown as `256` or `(16,16)`.
pub struct Dimensions(pub [u32; 3]);

impl Spell for Dimensions {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        match self.0 {
            [x, 1, 1] => x.spell(out),
            [x, y, 1] => spell!(out, "(", x, ",", y, ")"),
            [x, y, z] => spell!(out, "(", x, ",", y, ",", z, ")"),
        }
    }
}

display!(Dimensions);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_sizes_read_as_std_and_bytesize_write_them() {
        let mut random = fastrand::Rng::with_seed(3);
        let large = (0..5000).map(|n| random.u64(..) >> (n % 64));
        for number in (0..5000).chain(large).chain([u64::MAX]) {
            let (mut text, signed) = (String::new(), !number as i64);
            spell!(&mut text, number, " ", signed, " ", Size(number)).unwrap();
            let size = bytesize::ByteSize(number).display().iec();
            assert_eq!(text, format!("{number} {signed} {size}"));
            assert_eq!(Size(number).to_string(), size.to_string());
        }
    }

    #[test]
    fn a_size_that_rounds_up_to_the_next_unit_is_written_in_it() {
        // 1023.95 KiB is 1,048,524.8 bytes.
        for (bytes, expected) in [
            (1023, "1023 B"),
            (1_048_524, "1023.9 KiB"),
            (1_048_525, "1.0 MiB"),
            ((1 << 30) - 1, "1.0 GiB"),
            ((1 << 60) - 1, "1.0 EiB"),
        ] {
            let mut spelled = String::new();
            Size(bytes).spell(&mut spelled).unwrap();
            assert_eq!([spelled, Size(bytes).to_string()], [expected; 2]);
        }
    }
}
