//! One range of device addresses: what kind it is, who owns it and who may use it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use ocannl_debug_sys::abi::*;

use super::budget::{Budget, Charge};
use super::storage::Storage;
use super::virtual_memory::Physical;
use crate::state::{fresh_handle, fresh_id};

pub enum Kind {
    Device,
    /// A global or constant variable of a module.
    Variable {
        managed: bool,
    },
    Pooled(Arc<Pool>),
    /// Of an allocation node. Its address and storage serve every launch of the graph.
    Graph {
        access: DeviceSet,
        graph_gone: AtomicBool,
    },
    /// A part of a reserved address range.
    Mapped {
        access: DeviceSet,
        physical: Arc<Physical>,
    },
    Managed,
    Pinned {
        flags: u32,
    },
    Registered {
        flags: u32,
    },
}

impl Kind {
    pub fn is_host(&self) -> bool {
        matches!(self, Self::Pinned { .. } | Self::Registered { .. })
    }

    pub fn is_managed(&self) -> bool {
        matches!(self, Self::Managed | Self::Variable { managed: true })
    }

    /// Whether the host can use its address.
    pub fn is_shared(&self) -> bool {
        self.is_host() || self.is_managed()
    }
}

#[derive(Clone, Copy)]
pub struct Owner {
    pub device: CUdevice,
    /// The context whose end frees it, if any.
    pub context: Option<CUcontext>,
}

pub struct Allocation {
    pub id: u64,
    pub start: u64,
    pub len: u64,
    pub kind: Kind,
    pub owner: Owner,
    /// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    pub sync_copies: AtomicBool,
    storage: Arc<Storage>,
    offset: usize,
    /// In the order of the program's calls: it has not asked to free it.
    held: AtomicBool,
    /// In stream order: work may touch it.
    live: AtomicBool,
    _charges: Vec<Charge>,
}

impl Allocation {
    /// `storage` has `len` bytes from `offset`.
    pub(super) fn new(
        start: u64,
        len: u64,
        kind: Kind,
        owner: Owner,
        (storage, offset): (Arc<Storage>, usize),
        charges: Vec<Charge>,
    ) -> Self {
        let exists = !matches!(kind, Kind::Graph { .. });
        Self {
            id: fresh_id(),
            start,
            len,
            kind,
            owner,
            sync_copies: false.into(),
            storage,
            offset,
            held: exists.into(),
            live: exists.into(),
            _charges: charges,
        }
    }

    pub fn end(&self) -> u64 {
        self.start + self.len
    }

    /// Where the byte at `address` really is.
    pub(super) fn host(&self, address: u64) -> *mut u8 {
        self.storage
            .start()
            .wrapping_add(self.offset + (address - self.start) as usize)
    }

    /// Whether `next` continues it both on the device and on the host.
    pub(super) fn adjoins(&self, next: &Self) -> bool {
        self.end() == next.start && Arc::ptr_eq(&self.storage, &next.storage)
    }

    pub fn is_held(&self) -> bool {
        self.held.load(Relaxed)
    }

    pub fn hold(&self) {
        self.held.store(true, Relaxed);
    }

    /// Notes that the program has asked to free it. False if it had already.
    pub fn let_go(&self) -> bool {
        self.held.swap(false, Relaxed)
    }

    pub fn is_live(&self) -> bool {
        self.live.load(Relaxed)
    }

    /// False for registered memory that the program has unmapped. A GPU would go on with the old pages.
    pub(super) fn is_there(&self) -> bool {
        self.storage.is_there()
    }

    pub fn set_live(&self, live: bool) {
        self.live.store(live, Relaxed);
    }

    /// Whether a kernel in `context`, on `device`, may use it.
    pub fn is_visible(&self, context: CUcontext, device: CUdevice, peers: &[CUcontext]) -> bool {
        match &self.kind {
            Kind::Pooled(pool) => pool.access.contains(device),
            Kind::Graph { access, .. } | Kind::Mapped { access, .. } => access.contains(device),
            kind if kind.is_shared() => true,
            _ => self
                .owner
                .context
                .is_some_and(|owner| owner == context || peers.contains(&owner)),
        }
    }
}

/// The devices that have access to some memory.
#[derive(Default)]
pub struct DeviceSet(AtomicU64);

impl DeviceSet {
    pub fn only(device: CUdevice) -> Self {
        Self((1 << device).into())
    }

    pub fn copy(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }

    pub fn contains(&self, device: CUdevice) -> bool {
        self.0.load(Relaxed) >> device & 1 != 0
    }

    pub fn set(&self, device: CUdevice, member: bool) {
        if member {
            self.0.fetch_or(1 << device, Relaxed);
        } else {
            self.0.fetch_and(!(1 << device), Relaxed);
        }
    }
}

/// A memory pool. It keeps no freed memory for reuse, since that would hide a use after free.
pub struct Pool {
    pub handle: CUmemoryPool,
    pub device: CUdevice,
    pub budget: Arc<Budget>,
    pub access: DeviceSet,
    /// The three reuse policies and the release threshold, which are only remembered.
    pub policies: [AtomicU64; 4],
}

impl Pool {
    pub fn new(device: CUdevice, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            handle: CUmemoryPool(fresh_handle()),
            device,
            budget: Budget::new(limit),
            access: DeviceSet::only(device),
            policies: [1, 1, 1, 0].map(AtomicU64::new),
        })
    }
}
