//! User objects: something of the program's that is destroyed once no graph or launch refers to it.

use std::sync::Arc;

use ocannl_debug_sys::abi::{Opaque, Status};
use rustc_hash::FxHashMap;

use super::work::HostFunction;
use super::{Result, valid};

pub struct UserObject(pub HostFunction);

impl Drop for UserObject {
    /// As on a GPU, the destructor runs on another thread, and nothing waits for it.
    fn drop(&mut self) {
        let (destructor, thread) = (
            self.0,
            std::thread::Builder::new().name("cuda-object".into()),
        );
        _ = thread.spawn(move || destructor.call(None));
    }
}

/// The references that one owner has, with how many to each object.
#[derive(Clone, Default)]
pub struct Owned(FxHashMap<Opaque, (Arc<UserObject>, u64)>);

impl Owned {
    pub fn get(&self, handle: Opaque) -> Option<Arc<UserObject>> {
        Some(self.0.get(&handle)?.0.clone())
    }

    pub fn objects(&self) -> impl Iterator<Item = Arc<UserObject>> {
        self.0.values().map(|(object, _)| object.clone())
    }

    pub fn retain(&mut self, handle: Opaque, object: Arc<UserObject>, count: u32) {
        self.0.entry(handle).or_insert((object, 0)).1 += u64::from(count);
    }

    pub fn release(&mut self, handle: Opaque, count: u32) -> Result {
        let (_, held) = self.0.get_mut(&handle).ok_or(Status::INVALID_VALUE)?;
        valid((1..=*held).contains(&count.into()))?;
        *held -= u64::from(count);
        if *held == 0 {
            self.0.remove(&handle);
        }
        Ok(())
    }
}
