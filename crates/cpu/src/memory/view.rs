//! Memory as one launch sees it.

use std::sync::{Arc, Once};

use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::{CUcontext, CUdevice};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::allocation::Allocation;
use super::space;
use crate::embedder::{self, Notice};
use crate::work::Setting;

pub struct View<'a> {
    context: CUcontext,
    device: CUdevice,
    setting: &'a Setting,
    /// What the launch has touched, by id. Another thread may free it meanwhile.
    kept: Mutex<FxHashMap<u64, Arc<Allocation>>>,
}

impl<'a> View<'a> {
    pub fn new(context: CUcontext, device: CUdevice, setting: &'a Setting) -> Self {
        Self {
            context,
            device,
            setting,
            kept: Mutex::default(),
        }
    }
}

// SAFETY: a region is an allocation's own storage, which `kept` holds for as long as the view
// lasts. Storage is at its device address, or both are aligned to a cache line. The setting holds the heap.
unsafe impl ptx::Memory for View<'_> {
    fn region(&self, address: u64) -> Option<ptx::Region> {
        if ptx::Heap::ADDRESSES.contains(&address) {
            return self.setting.resources.heap.region(address);
        }
        let allocation = space::find(address)?;
        if !allocation.is_live()
            || !allocation.is_visible(self.context, self.device, &self.setting.peers)
        {
            return None;
        }
        let mut kept = self.kept.lock();
        if !kept.contains_key(&allocation.id) && !allocation.is_there() {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| embedder::current().notice(&Notice::Unmapped(allocation.start)));
            return None;
        }
        let (start, len) = (allocation.start, allocation.len);
        let region = ptx::Region {
            start,
            len,
            host: allocation.host(start),
        };
        kept.insert(allocation.id, allocation);
        Some(region)
    }

    fn services(&self) -> Option<&dyn ptx::Services> {
        Some(&*self.setting.resources)
    }
}
