//! alpaka's five channels, which sort lines by subject rather than by level of detail.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;

use super::SpecError;

/// A set of channels. It remembers the first that was named, which labels its lines.
///
/// ```
/// use ocannl_debug::Channel;
///
/// let allocation = Channel::MEMORY + Channel::DEVICE;
/// assert_eq!((allocation.bits(), allocation.label()), (5, "Memory"));
/// assert_eq!("20".parse(), Ok(Channel::MEMORY + Channel::KERNEL));
/// ```
#[derive(Clone, Copy)]
pub struct Channel(
    /// The set in the low five bits, and above them the index of the first channel.
    u8,
);

const NAMES: [&str; 5] = ["device", "event", "memory", "queue", "kernel"];
const LABELS: [&str; 5] = ["Device", "Event", "Memory", "Queue", "Kernel"];
const MASK: u8 = 0x1f;

impl Channel {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// Devices and contexts: 1.
    pub const DEVICE: Self = Self::from_bits(1);
    /// Events: 2.
    pub const EVENT: Self = Self::from_bits(2);
    /// Allocations, copies and fills: 4.
    pub const MEMORY: Self = Self::from_bits(4);
    /// Streams and synchronization: 8.
    pub const QUEUE: Self = Self::from_bits(8);
    /// Modules and launches: 16.
    pub const KERNEL: Self = Self::from_bits(16);
    /// All five.
    pub const ALL: Self = Self::from_bits(MASK);

    /// The set with this sum, labelled by its lowest channel. Bits above 16 are dropped.
    pub const fn from_bits(bits: u8) -> Self {
        match bits & MASK {
            0 => Self::NONE,
            bits => Self(bits | (bits.trailing_zeros() as u8) << 5),
        }
    }

    /// The sum of the channels' numbers.
    #[inline]
    pub const fn bits(self) -> u8 {
        self.0 & MASK
    }

    /// The set and its label in one byte, for storing.
    pub const fn to_byte(self) -> u8 {
        self.0
    }

    /// The inverse of [`to_byte`](Self::to_byte). Any byte gives a valid set.
    pub const fn from_byte(byte: u8) -> Self {
        Self::from_bits(byte & 1 << (byte >> 5)).plus(Self::from_bits(byte))
    }

    /// `+`, for constants.
    #[inline]
    pub const fn plus(self, other: Self) -> Self {
        if self.is_empty() {
            other
        } else {
            Self(self.0 | other.bits())
        }
    }

    /// Whether the set has no channel.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.bits() == 0
    }

    /// Whether the two sets share a channel.
    pub const fn intersects(self, other: Self) -> bool {
        self.bits() & other.bits() != 0
    }

    /// The first channel's name, as lines carry it: `Memory`. It is empty for the empty set.
    pub const fn label(self) -> &'static str {
        if self.is_empty() {
            ""
        } else {
            LABELS[self.first()]
        }
    }

    /// The channels' names in lower case, starting with the first.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let others = (0..NAMES.len()).filter(move |&index| index != self.first());
        std::iter::once(self.first())
            .chain(others)
            .filter(move |index| self.bits() & 1 << index != 0)
            .map(|index| NAMES[index])
    }

    pub(super) const fn first(self) -> usize {
        (self.0 >> 5) as usize
    }

    /// Parses in constants too, for `OCANNL_STATIC_LOG`. The error is the term at fault.
    pub(super) const fn parse(mut text: &str) -> Result<Self, &str> {
        let mut sum = Self::NONE;
        loop {
            let mut end = 0;
            while end < text.len() && !matches!(text.as_bytes()[end], b'+' | b',' | b'|') {
                end += 1;
            }
            let (term, rest) = text.split_at(end);
            match Self::parse_term(term.trim_ascii()) {
                Some(channels) => sum = sum.plus(channels),
                None => return Err(term.trim_ascii()),
            }
            if rest.trim_ascii().len() <= 1 {
                return Ok(sum);
            }
            text = rest.split_at(1).1;
        }
    }

    const fn parse_term(term: &str) -> Option<Self> {
        let number = match term.as_bytes() {
            [b'0', b'x' | b'X', ..] => u8::from_str_radix(term.split_at(2).1, 16),
            _ => u8::from_str_radix(term, 10),
        };
        if let Ok(bits @ 0..=MASK) = number {
            return Some(Self::from_bits(bits));
        }
        if term.eq_ignore_ascii_case("all") {
            return Some(Self::ALL);
        }
        if term.eq_ignore_ascii_case("none") || term.eq_ignore_ascii_case("off") {
            return Some(Self::NONE);
        }
        let mut index = 0;
        while index < NAMES.len() {
            if term.eq_ignore_ascii_case(NAMES[index]) {
                return Some(Self::from_bits(1 << index));
            }
            index += 1;
        }
        None
    }
}

impl Add for Channel {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        self.plus(other)
    }
}

/// Sets are equal when they hold the same channels, whichever came first.
impl PartialEq for Channel {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Channel {}

/// The names joined by `+`, or `none`.
impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.pad("none");
        }
        f.pad(&self.names().collect::<Vec<_>>().join("+"))
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Channel({self})")
    }
}

impl FromStr for Channel {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        Self::parse(text).map_err(|term| {
            let allowed = "device, event, memory, queue, kernel, all, none, or a sum from 0 to 31";
            SpecError::expected(allowed, text, term)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_set_gives_its_sum() {
        for text in [
            "20",
            "0x14",
            "memory+kernel",
            "Kernel | MEMORY",
            "memory,kernel,",
            "4+16",
        ] {
            assert_eq!(text.parse::<Channel>().unwrap().bits(), 20, "{text}");
        }
        assert_eq!("all".parse::<Channel>().unwrap().bits(), 31);
        assert_eq!("none".parse::<Channel>().unwrap().bits(), 0);
    }

    #[test]
    fn an_error_points_at_its_term() {
        for (text, offset) in [
            ("memory+kernl", 7),
            ("32", 0),
            ("queue, é", 7),
            ("", 0),
            ("1++2", 2),
        ] {
            assert_eq!(
                text.parse::<Channel>().unwrap_err().offset(),
                offset,
                "{text}"
            );
        }
    }

    #[test]
    fn the_first_channel_survives_storing() {
        let stored = (Channel::KERNEL + Channel::QUEUE).to_byte();
        assert_eq!(Channel::from_byte(stored).to_string(), "kernel+queue");
        for byte in 0..=u8::MAX {
            let channels = Channel::from_byte(byte);
            assert_eq!(channels.bits(), byte & 31);
            assert_eq!(channels.label().is_empty(), channels.is_empty());
        }
    }
}
