//! Writes a text part by part. A search spells out every call of a run, and `write!` would take
//! most of its time.

use std::fmt::{self, Write};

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

/// A number of bytes, shown as `4.0 KiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl Spell for Size {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        const UNITS: [&str; 6] = [" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"];
        match self.0.max(1).ilog2() / 10 {
            0 => spell!(out, self.0, " B"),
            power => {
                let units = self.0 as f64 / (1u64 << (10 * power)) as f64;
                let tenths = (10.0 * units).round_ties_even() as u64;
                let unit = UNITS[power as usize - 1];
                spell!(out, tenths / 10, ".", tenths % 10, unit)
            }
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

display!(Size, Dimensions);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_sizes_read_as_std_and_bytesize_write_them() {
        let mut random = fastrand::Rng::with_seed(3);
        let large = (0..5000).map(|n| random.u64(..) >> (n % 64));
        for number in (0..5000).chain(large).chain([(1 << 20) - 1, u64::MAX]) {
            let (mut text, signed) = (String::new(), !number as i64);
            spell!(&mut text, number, " ", signed, " ", Size(number)).unwrap();
            let size = bytesize::ByteSize(number).display().iec();
            assert_eq!(text, format!("{number} {signed} {size}"));
        }
    }
}
