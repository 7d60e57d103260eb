//! Frames: values with a length and a checksum, so that damage costs only the frames it touches.
//!
//! A frame is a little-endian word (24 bits of length, 8 of flags, 32 of checksum), then the value,
//! padded to a whole word. A call's frame has one more word, which is set when the call returns.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::record::{Body, Outcome, Record, StatusId};
use super::wire::{Decode, Encode};
use crate::op::Op;

/// Frames start at multiples of this many bytes.
pub const WORD: usize = 8;
/// Flag: an outcome word follows.
pub const HAS_OUTCOME: u8 = 1;
/// Flag: the record creates or destroys an object, so the catalog must learn of it before it is dropped.
pub const AFFECTS_CATALOG: u8 = 2;

/// A frame whose checksum is right.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub flags: u8,
    /// The bytes that it takes, with its header and padding.
    pub size: usize,
    pub payload: &'a [u8],
    outcome: u64,
}

/// The word at `offset`, if `bytes` go that far.
#[inline]
pub fn word_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A hash of `value` in `bits` bits, for words that carry their own check. Zero does not give zero.
#[inline]
pub fn check_bits(value: u64, bits: u32) -> u64 {
    (!value).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)
}

#[inline(always)]
fn header(payload: &[u8], flags: u8) -> u64 {
    let low = payload.len() as u64 | u64::from(flags) << 24;
    low | (xxh3_64(payload) ^ check_bits(low, 32)) << 32
}

#[inline]
fn size(payload: usize, flags: u8) -> usize {
    WORD + payload.next_multiple_of(WORD) + WORD * usize::from(flags & HAS_OUTCOME)
}

/// Writes `value` as a frame at the start of `space`, and returns its size if it fits.
#[inline(always)]
pub fn encode(space: &mut [u8], flags: u8, value: &impl Encode) -> Option<usize> {
    let end = value.encode(space, WORD);
    let size = size(end - WORD, flags);
    let frame = space.get_mut(..size)?;
    *frame.first_chunk_mut()? = header(frame.get(WORD..end)?, flags).to_le_bytes();
    if flags & HAS_OUTCOME != 0 {
        *frame.last_chunk_mut()? = [0; WORD];
    }
    Some(size)
}

/// Adds `value` to `bytes` as a frame of the catalog.
pub fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    let start = bytes.len();
    bytes.extend([0; WORD]);
    // Writing to a vector cannot fail.
    _ = postcard::to_io(value, &mut *bytes);
    let (head, payload) = bytes[start..].split_at_mut(WORD);
    head.copy_from_slice(&header(payload, 0).to_le_bytes());
    bytes.resize(bytes.len().next_multiple_of(WORD), 0);
}

impl<'a> Frame<'a> {
    /// The frame that `bytes` start with, if it is whole and sound.
    #[inline(always)]
    pub fn at(bytes: &'a [u8]) -> Option<Self> {
        let head = word_at(bytes, 0)?;
        let frame = Self::trusted(bytes)?;
        (head == header(frame.payload, frame.flags)).then_some(frame)
    }

    /// The same without the checksum, for bytes that were checked before or never left memory.
    #[inline(always)]
    pub fn trusted(bytes: &'a [u8]) -> Option<Self> {
        let head = word_at(bytes, 0)?;
        let (length, flags) = ((head & 0xff_ffff) as usize, (head >> 24) as u8);
        if length == 0 || flags > HAS_OUTCOME | AFFECTS_CATALOG {
            return None;
        }
        let size = size(length, flags);
        let last = word_at(bytes, size - WORD)?;
        Some(Self {
            flags,
            size,
            payload: &bytes[WORD..WORD + length],
            outcome: if flags & HAS_OUTCOME == 0 { 0 } else { last },
        })
    }

    /// The first sound frame at or after `offset`, with its own offset.
    #[inline(always)]
    pub fn find(bytes: &'a [u8], mut offset: usize) -> Option<(usize, Self)> {
        while offset < bytes.len() {
            if let Some(frame) = Self::at(&bytes[offset..]) {
                return Some((offset, frame));
            }
            offset += WORD;
        }
        None
    }

    /// The record in a frame of the journal. For a call, this sets `op` too, which is large enough
    /// that handing it back with the record would take as long as decoding it.
    #[inline(always)]
    pub fn record(&self, op: &mut Op) -> Option<Record<'a>> {
        #[inline(never)]
        fn read_op(mut input: &[u8], op: &mut Op) -> Option<()> {
            *op = Op::decode(&mut input)?;
            Some(())
        }
        let mut input = self.payload;
        let record = Record::decode(&mut input)?;
        if let Body::Call { .. } = record.body {
            read_op(input, op)?;
        }
        Some(record)
    }

    /// The time of that record.
    #[inline]
    pub fn time(&self) -> Option<u64> {
        u64::decode(&mut { self.payload })
    }

    /// The value in a frame of the catalog.
    pub fn decode<T: Deserialize<'a>>(&self) -> Option<T> {
        postcard::from_bytes(self.payload).ok()
    }

    /// How the call returned, if the frame says.
    #[inline]
    pub fn outcome(&self) -> Option<Outcome> {
        let outcome = Outcome {
            duration: self.outcome & ((1 << DURATION_BITS) - 1),
            status: StatusId::from_raw((self.outcome >> DURATION_BITS) as u32 & 0xff),
        };
        (outcome_word(outcome) == Some(self.outcome)).then_some(outcome)
    }

    /// Whether the outcome word is neither blank nor sound.
    pub fn outcome_is_damaged(&self) -> bool {
        self.outcome != 0 && self.outcome().is_none()
    }
}

/// Enough for 18 minutes. The outcome of a longer call goes to the catalog.
const DURATION_BITS: u32 = 40;

/// `outcome` as one word (duration, 8 bits of status, 16 of check), if it fits.
#[inline]
pub fn outcome_word(outcome: Outcome) -> Option<u64> {
    let status = u64::from(outcome.status.map_or(0, StatusId::get));
    let low = outcome.duration | status << DURATION_BITS;
    (outcome.duration >> DURATION_BITS == 0 && status <= 0xff)
        .then(|| low | check_bits(low, 16) << 48)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_costs_only_its_own_frame() {
        let mut bytes = Vec::new();
        append(&mut bytes, &"seven b");
        append(&mut bytes, &"second");
        for bit in 0..2 * WORD * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let (offset, frame) = Frame::find(&damaged, 0).unwrap();
            assert_eq!((offset, frame.decode()), (2 * WORD, Some("second")));
        }
    }

    #[test]
    fn an_instant_success_differs_from_no_outcome() {
        let mut space = [0xff; 3 * WORD];
        assert_eq!(encode(&mut space, HAS_OUTCOME, &1u8), Some(3 * WORD));
        assert_eq!(Frame::at(&space).unwrap().outcome(), None);

        let instant = Outcome {
            duration: 0,
            status: None,
        };
        space[2 * WORD..].copy_from_slice(&outcome_word(instant).unwrap().to_le_bytes());
        assert_eq!(Frame::at(&space).unwrap().outcome(), Some(instant));
    }
}
