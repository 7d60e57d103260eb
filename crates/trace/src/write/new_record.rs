//! A record on its way into a piece, and the receipt for it.

use std::num::NonZeroU64;

use crate::op::Op;
use crate::store::frame::{AFFECTS_CATALOG, HAS_OUTCOME};
use crate::store::record::{Body, ThreadId};
use crate::store::wire::Encode;

/// All of a frame but its time.
pub struct NewRecord<'a> {
    pub body: Body<'a>,
    /// What a call does.
    pub op: Option<&'a Op>,
}

impl NewRecord<'_> {
    /// The flags of its frame.
    #[inline(always)]
    pub fn flags(&self) -> u8 {
        match self.op {
            None => 0,
            Some(
                Op::Alloc(_)
                | Op::Free { .. }
                | Op::CloseContext { last: true, .. }
                | Op::DestroyEvent { .. }
                | Op::DestroyStream { .. },
            ) => HAS_OUTCOME | AFFECTS_CATALOG,
            Some(_) => HAS_OUTCOME,
        }
    }
}

impl<'a> From<Body<'a>> for NewRecord<'a> {
    #[inline(always)]
    fn from(body: Body<'a>) -> Self {
        Self { body, op: None }
    }
}

impl Encode for NewRecord<'_> {
    #[inline(always)]
    fn encode(&self, space: &mut [u8], at: usize) -> usize {
        #[inline(never)]
        fn encode_op(op: &Op, space: &mut [u8], at: usize) -> usize {
            op.encode(space, at)
        }
        let at = self.body.encode(space, at);
        self.op.map_or(at, |op| encode_op(op, space, at))
    }
}

/// Where a record went. As two words, it is passed in registers.
#[derive(Clone, Copy, Debug)]
pub struct Written {
    pub time: u64,
    thread_and_offset: NonZeroU64,
}

impl Written {
    #[inline(always)]
    pub fn new(thread: ThreadId, time: u64, last_word: usize) -> Self {
        Self {
            time,
            thread_and_offset: NonZeroU64::from(thread.0) | (last_word as u64) << 32,
        }
    }

    #[inline(always)]
    pub fn thread(self) -> ThreadId {
        ThreadId::from_raw(self.thread_and_offset.get() as u32).unwrap_or(ThreadId::UNKNOWN)
    }

    /// The offset of its last word in its piece.
    #[inline(always)]
    pub fn last_word(self) -> usize {
        (self.thread_and_offset.get() >> 32) as usize
    }
}
