//! A piece's header, whose last word commits the records behind it.
//!
//! A writer completes a frame and only then counts it in the header, with a single store. So
//! whenever the process dies, or another one looks, all that the header counts is whole.

use super::VERSION;
use super::frame::{WORD, check_bits, word_at};

/// The bytes before a piece's first frame.
pub const HEADER: usize = 3 * WORD;
/// Where the header has the time at which the piece was opened.
pub const OPENED_AT: usize = WORD;
/// Where it has the [`Fill`].
pub const FILL_AT: usize = 2 * WORD;
/// The size of the smallest piece. All sizes are powers of two.
pub const SMALLEST: usize = 16 << 10;
/// The size of the largest.
pub const LARGEST: usize = 256 << 10;

const MAGIC: &[u8; 6] = b"OCJRNL";

/// The first word of every piece.
pub fn signature(size: usize) -> u64 {
    let [a, b, c, d, e, f] = *MAGIC;
    u64::from_le_bytes([a, b, c, d, e, f, VERSION, size.ilog2() as u8])
}

/// The size of piece that `header` claims, if it starts with a signature of our version.
pub fn size(header: &[u8]) -> Option<usize> {
    let word = word_at(header, 0)?;
    let size = 1usize.checked_shl((word >> 56) as u32)?;
    ((SMALLEST..=LARGEST).contains(&size) && word == signature(size)).then_some(size)
}

/// How much of a piece is committed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fill {
    /// The bytes of frames.
    pub bytes: usize,
    /// The records among them that users see.
    pub records: u32,
}

impl Fill {
    /// 20 bits each of bytes and records, and 24 of a check that covers the opening time too.
    /// An empty piece's does not, so that the time can change while it is empty.
    #[inline]
    pub fn word(self, opened: u64) -> u64 {
        let low = self.bytes as u64 | u64::from(self.records) << 20;
        let opened = if low == 0 { 0 } else { opened };
        low | check_bits(low ^ opened.rotate_left(40), 24) << 40
    }

    /// The opening time and the fill in `header`, if they are sound.
    pub fn read(header: &[u8]) -> Option<(u64, Self)> {
        let (opened, word) = (word_at(header, OPENED_AT)?, word_at(header, FILL_AT)?);
        let fill = Self {
            bytes: word as usize & 0xf_ffff,
            records: (word >> 20) as u32 & 0xf_ffff,
        };
        (fill.word(opened) == word).then_some((opened, fill))
    }
}
