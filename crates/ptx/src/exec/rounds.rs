//! Decides when a host thread starts another block.
//!
//! In one *round*, each block that the thread has started and not ended gets a turn. Normally that is one block. If
//! blocks keep spinning and none ends, they may be waiting for a block that has not started. Ordinary launches and
//! stepped ones both follow this rule, so they start their blocks at the same points.

use super::gang::Status;
use crate::{Launch, limits};

/// Another block starts after this many rounds in which blocks spun and none ended.
const SPINNING_ROUNDS: u32 = 32;

#[derive(Clone, Default)]
pub struct Rounds {
    /// How many have had a spinning block, since a block last started or ended.
    spinning: u32,
    /// Whether the current one has.
    has_spun: bool,
}

impl Rounds {
    /// Begins a round for so many blocks, and says whether another is to join them.
    #[inline]
    pub fn begin(&mut self, launch: &Launch<'_>, resident: usize) -> bool {
        let has_spun = std::mem::take(&mut self.has_spun);
        self.spinning = self.spinning.saturating_add(has_spun.into());
        let is_starved = if launch.cooperative {
            self.spinning > 0
        } else {
            self.spinning >= SPINNING_ROUNDS && resident < limits::RESIDENT_BLOCKS
        };
        let wants_block = resident == 0 || is_starved;
        if wants_block {
            self.spinning = 0;
        }
        wants_block
    }

    /// Notes how a block's turn ended.
    #[inline]
    pub fn note(&mut self, status: Status) {
        self.has_spun |= status == Status::Spinning;
        if status == Status::Done {
            self.spinning = 0;
        }
    }
}
