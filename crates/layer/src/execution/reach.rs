//! Notes which allocations a launch gets to. The executor asks for each only now and then, so this
//! costs next to nothing.

use std::ops::Range;

use ocannl_debug_ptx::{Memory, Region, Services};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

type Reaching<'a> = &'a (dyn Fn(&Range<u64>) + Sync);

pub struct Reach<'a> {
    memory: &'a dyn Memory,
    reaching: Reaching<'a>,
    reached: Mutex<FxHashSet<Range<u64>>>,
}

impl<'a> Reach<'a> {
    pub fn new(memory: &'a dyn Memory, reaching: Reaching<'a>) -> Self {
        Self {
            memory,
            reaching,
            reached: Mutex::default(),
        }
    }

    pub fn into_ranges(self) -> Vec<Range<u64>> {
        self.reached.into_inner().into_iter().collect()
    }
}

// SAFETY: it gives only the regions of another `Memory`, which outlives it.
unsafe impl Memory for Reach<'_> {
    fn region(&self, address: u64) -> Option<Region> {
        let region = self.memory.region(address)?;
        // Other threads wait here until the first has told of it.
        let (range, mut reached) = (region.start..region.start + region.len, self.reached.lock());
        if reached.insert(range.clone()) {
            (self.reaching)(&range);
        }
        Some(region)
    }

    fn services(&self) -> Option<&dyn Services> {
        self.memory.services()
    }
}
