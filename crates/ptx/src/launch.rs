//! What a launch is given, and what comes of it.

use std::sync::Arc;

use super::error::Fault;
use super::heap::Heap;
use super::module::KernelId;
use super::texture::Texture;

/// One run of a kernel. The caller checks the device's limits on its shape.
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// What to run.
    pub kernel: KernelId,
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// Threads of a block along each axis, at most 1024 in all.
    pub block: [u32; 3],
    /// Bytes of dynamic shared memory.
    pub dynamic_shared: u32,
    /// The parameters, laid out as [`Kernel::params`](super::Kernel::params) says.
    pub params: &'a [u8],
    /// Whether all blocks must be able to run at once.
    pub cooperative: bool,
    /// The device address of zeroed memory for cooperative groups' grid barrier, or 0.
    pub workspace: u64,
    /// The most host threads to use.
    pub threads: usize,
}

impl Launch<'_> {
    /// The size of [`Self::workspace`].
    pub const WORKSPACE_BYTES: u64 = 256;

    /// `%tid` of the thread with this number in its block.
    pub fn thread(&self, number: u32) -> [u32; 3] {
        coordinates(number.into(), self.block)
    }

    /// `%ctaid` of the block with this number.
    pub fn block_at(&self, index: u64) -> [u32; 3] {
        coordinates(index, self.grid)
    }
}

pub fn coordinates(index: u64, [x, y, _]: [u32; 3]) -> [u32; 3] {
    let (x, y) = (u64::from(x), u64::from(y));
    if index < x {
        [index as u32, 0, 0]
    } else {
        [index % x, index / x % y, index / x / y].map(|along| along as u32)
    }
}

/// How a launch ended.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// What `printf` wrote, block by block, also if a fault followed.
    pub printed: Vec<u8>,
    /// What ended it early.
    pub fault: Option<Fault>,
}

/// The device's memory.
///
/// # Safety
/// A region's `len` bytes at `host` must stay valid for reads and writes until the launch returns,
/// and nothing may hold a reference to them meanwhile.
pub unsafe trait Memory: Sync {
    /// The allocation that holds `address`, or a piece of it that is cut at multiples of 32. Device
    /// addresses are below 2^56.
    fn region(&self, address: u64) -> Option<Region>;

    /// What a driver adds to it. Without those, a kernel that needs one fails as unsupported.
    fn services(&self) -> Option<&dyn Services> {
        None
    }
}

/// What a driver gives kernels besides their memory.
pub trait Services: Sync {
    /// The texture or surface that a handle stands for.
    fn texture(&self, handle: u64) -> Option<Arc<Texture>>;

    /// Where `malloc` allocates. [`Memory::region`] gives its blocks too.
    fn heap(&self) -> &Arc<Heap>;

    /// Sets the value of a graph's conditional handle, and returns whether there is one.
    fn set_condition(&self, handle: u64, value: u32) -> bool;
}

/// A range of device addresses, and where its bytes are.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The first device address.
    pub start: u64,
    /// In bytes.
    pub len: u64,
    /// The byte at `start`. The two are congruent modulo 16.
    pub host: *mut u8,
}
