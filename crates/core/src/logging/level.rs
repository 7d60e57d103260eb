//! The one scale that `log`'s levels, OCANNL's numbers, TVM's VLOG levels and Allen's verbosities
//! all map onto.

use std::fmt;
use std::str::FromStr;

use super::SpecError;

/// How much detail a statement gives, or how much a setting lets through. Greater means more.
///
/// ```
/// use ocannl_debug::Level;
///
/// assert_eq!("2".parse(), Ok(Level::DEBUG));
/// assert!(Level::ERROR < Level::WARN && Level::TRACE < Level::new(4));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(i8);

/// The named levels in rising order, which is also the order of the verbosities 0 to 5.
pub(super) const NAMES: [&str; 6] = ["off", "error", "warn", "info", "debug", "trace"];

impl Level {
    /// Nothing at all.
    pub const OFF: Self = Self(-2);
    /// Errors only.
    pub const ERROR: Self = Self(-1);
    /// Level 0.
    pub const WARN: Self = Self(0);
    /// Level 1, the default.
    pub const INFO: Self = Self(1);
    /// Level 2, from which channel lines show.
    pub const DEBUG: Self = Self(2);
    /// Level 3.
    pub const TRACE: Self = Self(3);
    /// Level 9: everything.
    pub const MAX: Self = Self(9);

    /// The level with this number. The scale ends at 9, and so do greater numbers.
    #[inline]
    pub const fn new(number: u8) -> Self {
        Self::from_i8(if number > 9 { 9 } else { number as i8 })
    }

    /// The number from 0 to 9, which `off` and `error` lack.
    pub const fn number(self) -> Option<u8> {
        if self.0 < 0 { None } else { Some(self.0 as u8) }
    }

    /// The level as it is stored: its number, -1 for `error` and -2 for `off`.
    #[inline]
    pub const fn to_i8(self) -> i8 {
        self.0
    }

    /// The inverse of [`to_i8`](Self::to_i8). A value off the scale gives the nearer end.
    #[inline]
    pub const fn from_i8(stored: i8) -> Self {
        match stored {
            ..-2 => Self::OFF,
            10.. => Self::MAX,
            _ => Self(stored),
        }
    }

    /// The level of `vlog!(n, …)`, which is n + 2. Below 0 it is `info`, which shows no `vlog!`.
    #[inline]
    pub const fn from_vlog(n: i32) -> Self {
        match n {
            ..0 => Self::INFO,
            0..7 => Self(n as i8 + 2),
            _ => Self::MAX,
        }
    }

    /// The level as a verbosity from 0 (`off`) to 5 (`trace` and beyond).
    pub const fn verbosity(self) -> u8 {
        if self.0 > 3 { 5 } else { (self.0 + 2) as u8 }
    }

    /// Whether a limit at this level lets a statement at `level` through: `>=`, for constants.
    #[inline(always)]
    pub const fn admits(self, level: Self) -> bool {
        self.0 >= level.0
    }

    /// Parses in constants too, which is how build-time gates read their variables.
    pub(super) const fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii();
        if let Ok(number @ 0..=9) = u8::from_str_radix(text, 10) {
            return Some(Self::new(number));
        }
        if text.eq_ignore_ascii_case("warning") {
            return Some(Self::WARN);
        }
        let mut index = 0;
        while index < NAMES.len() {
            if text.eq_ignore_ascii_case(NAMES[index]) {
                return Some(Self(index as i8 - 2));
            }
            index += 1;
        }
        None
    }
}

impl From<log::Level> for Level {
    fn from(level: log::Level) -> Self {
        Self(level as i8 - 2)
    }
}

/// The name where there is one, else the number.
impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.get((self.0 + 2) as usize) {
            Some(name) => f.pad(name),
            None => self.0.fmt(f),
        }
    }
}

impl FromStr for Level {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        Self::parse(text).ok_or_else(|| {
            let allowed = "a level: off, error, warn, info, debug, trace, or 0 to 9";
            SpecError::expected(allowed, text, text.trim())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_one_scale() {
        for (name, number) in [
            ("warn", "0"),
            ("Info", "1"),
            (" DEBUG ", "2"),
            ("trace", "3"),
        ] {
            assert_eq!(name.parse::<Level>().unwrap(), number.parse().unwrap());
        }
        assert_eq!(Level::from(log::Level::Error), Level::ERROR);
        assert_eq!(Level::from(log::Level::Trace), Level::TRACE);
        assert_eq!(Level::from_vlog(2), Level::new(4));
        assert_eq!(
            [Level::OFF, Level::INFO, Level::MAX].map(Level::verbosity),
            [0, 3, 5]
        );
    }

    #[test]
    fn every_level_reads_back_from_its_text() {
        for level in (-2..=9).map(Level::from_i8) {
            assert_eq!(level.to_string().parse(), Ok(level));
        }
    }

    #[test]
    fn what_is_off_the_scale_is_refused() {
        for text in ["", "10", "-1", "loud", "2.0"] {
            assert!(text.parse::<Level>().is_err(), "{text}");
        }
    }
}
