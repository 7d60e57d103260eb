//! What a context's kernels can reach besides its memory. It has locks of its own, as they run without
//! the driver's.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ocannl_debug_ptx::texture::Texture;
use ocannl_debug_ptx::{Heap, Services};
use ocannl_debug_sys::abi::{CUDA_RESOURCE_DESC, CUDA_TEXTURE_DESC};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::conditional::Switch;

#[derive(Default)]
pub struct Resources {
    pub heap: Arc<Heap>,
    pub objects: Mutex<FxHashMap<u64, Object>>,
    pub switches: Mutex<FxHashMap<u64, Arc<Switch>>>,
    /// Whether the context has a fault, for work that began before that.
    pub has_faulted: AtomicBool,
}

/// A texture object, or with no `sampling` a surface object.
#[derive(Clone)]
pub struct Object {
    pub texture: Arc<Texture>,
    pub resource: CUDA_RESOURCE_DESC,
    pub sampling: Option<CUDA_TEXTURE_DESC>,
}

impl Services for Resources {
    fn texture(&self, handle: u64) -> Option<Arc<Texture>> {
        Some(self.objects.lock().get(&handle)?.texture.clone())
    }

    fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    fn set_condition(&self, handle: u64, value: u32) -> bool {
        let switches = self.switches.lock();
        switches
            .get(&handle)
            .map(|switch| switch.set(value))
            .is_some()
    }
}
