//! The words of `cuStreamWriteValue` and `cuStreamWaitValue`.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use ocannl_debug_sys::abi::*;

use super::span::Span;
use super::transfer::Transfer;
use crate::{Result, valid};

/// Four or eight bytes that a stream writes or waits on.
#[derive(Clone, Copy)]
pub struct Word {
    address: u64,
    pub size: usize,
}

impl Word {
    pub fn new(address: u64, size: usize) -> Result<Self> {
        valid(address.is_multiple_of(size as u64))?;
        Span::locate(address, size, memory_type::DEVICE).map(|_| Self { address, size })
    }

    pub fn read(self) -> Result<u64> {
        let span = Span::locate(self.address, self.size, memory_type::DEVICE)?.live()?;
        // SAFETY: the word is within the span, and aligned.
        Ok(unsafe {
            match self.size {
                4 => AtomicU32::from_ptr(span.host.cast())
                    .load(Ordering::Acquire)
                    .into(),
                _ => AtomicU64::from_ptr(span.host.cast()).load(Ordering::Acquire),
            }
        })
    }

    pub fn write(self, value: u64) -> Transfer {
        Transfer::from_bytes(self.address, value.to_le_bytes()[..self.size].to_vec())
    }
}
