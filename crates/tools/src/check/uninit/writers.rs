//! Who last wrote fresh bytes of each buffer. A gap is usually that writer's mistake, and not the reader's.

use std::ops::Range;
use std::sync::Arc;

use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::{Buffer, Ranges};
use ocannl_debug_layer::work::Cause;
use parking_lot::Mutex;

use crate::check::findings::words;

/// By the buffer's addresses.
pub struct Writers(Mutex<Ranges<Arc<Cause>>>);

impl Writers {
    pub fn new() -> Self {
        Self(Mutex::new(Ranges::new()))
    }

    /// Notes that `cause` was the first to write the bytes at these addresses.
    pub fn note(&self, cause: &Arc<Cause>, addresses: impl IntoIterator<Item = u64>) {
        let mut last = 0..0;
        for address in addresses {
            if !last.contains(&address) {
                let buffer = model().buffers.holding(address).map(Buffer::range);
                last = buffer.unwrap_or(0..0);
                self.0.lock().remember(last.clone(), cause.clone());
            }
        }
    }

    /// Forgets those of memory that is freed, or handed out anew.
    pub fn forget(&self, range: &Range<u64>) {
        self.0.lock().remove(range);
    }

    /// The note for a finding about the unwritten byte at `address`.
    pub fn describe(&self, address: u64) -> Option<String> {
        let cause = self.0.lock().holding(address)?.1.clone();
        let (doer, site) = (words::doer(&cause), site(cause.stack));
        Some(format!(
            "other bytes of it were written by {doer}, from {site}"
        ))
    }
}
