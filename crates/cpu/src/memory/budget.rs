//! Counting bytes against a limit: a device's memory, or a pool's.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_sys::abi::Status;

use crate::Result;

pub struct Budget {
    pub limit: u64,
    used: AtomicU64,
    peak: AtomicU64,
}

/// Bytes that count until this is dropped.
pub struct Charge {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    pub fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: 0.into(),
            peak: 0.into(),
        })
    }

    pub fn charge(self: &Arc<Self>, bytes: u64) -> Result<Charge> {
        let add = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= self.limit);
        let before = self
            .used
            .fetch_update(Relaxed, Relaxed, add)
            .or(Err(Status::OUT_OF_MEMORY))?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Ok(Charge {
            budget: Arc::clone(self),
            bytes,
        })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    pub fn peak(&self) -> u64 {
        self.peak.load(Relaxed)
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.used(), Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
