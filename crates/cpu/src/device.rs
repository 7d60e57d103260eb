//! The device that we pretend to be: one of NVIDIA's architectures, with fewer multiprocessors.

use std::num::NonZero;
use std::sync::{Arc, OnceLock};

use ocannl_debug_sys::abi::*;
use ocannl_debug_sys::image::Architecture;

use super::memory::{Budget, Pool};
use super::state::{State, fresh_handle};
use super::{Result, array};

/// The size of the CPU backend.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How many devices there are, from 1 to 64.
    pub devices: usize,
    /// How many threads one launch may use.
    pub threads: usize,
    /// The bytes of memory that each device has.
    pub memory: u64,
    /// Their compute capability: 75, 80, 86 or 89.
    pub architecture: Architecture,
}

impl Default for Options {
    /// One device with every core and half of the machine's memory.
    fn default() -> Self {
        // SAFETY: `sysconf` has no preconditions.
        let [pages, page_size] =
            [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        Self {
            devices: 1,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            memory: pages as u64 * page_size as u64 / 2,
            architecture: DEFAULT_MODEL.architecture,
        }
    }
}

/// Sets of devices are 64-bit masks.
pub const MAX_DEVICES: usize = 64;
/// Fixed, so that a program that sizes its grids by it computes the same on every machine.
pub const MULTIPROCESSORS: u32 = 16;
pub const WARP_SIZE: u32 = 32;
pub const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const REGISTERS_PER_MULTIPROCESSOR: u32 = 65536;
pub const SHARED_PER_BLOCK: u32 = 48 << 10;
pub const CONSTANT_MEMORY: u32 = 64 << 10;
pub const MAX_PITCH: usize = i32::MAX as usize;
pub const PITCH_ALIGNMENT: usize = 512;
/// From the least to the greatest, which is the lower number.
pub const STREAM_PRIORITIES: [i32; 2] = [0, -5];

/// The limits that differ between architectures. Those of a multiprocessor bound the blocks on it.
pub struct Model {
    pub architecture: Architecture,
    pub multiprocessor_threads: u32,
    pub multiprocessor_blocks: u32,
    pub multiprocessor_shared: u32,
    /// The shared memory that the system takes for each block.
    pub reserved_shared: u32,
    pub shared_granularity: u32,
}

impl Model {
    const fn new(architecture: u32, threads: u32, blocks: u32, shared_kib: u32) -> Self {
        Self {
            architecture: Architecture(architecture),
            multiprocessor_threads: threads,
            multiprocessor_blocks: blocks,
            multiprocessor_shared: shared_kib << 10,
            reserved_shared: if architecture < 80 { 0 } else { 1 << 10 },
            shared_granularity: if architecture < 80 { 256 } else { 128 },
        }
    }

    /// The most shared memory that a block can ask for.
    pub fn most_shared(&self) -> u32 {
        self.multiprocessor_shared - self.reserved_shared
    }
}

static MODELS: [Model; 4] = [
    Model::new(75, 1024, 16, 64),
    Model::new(80, 2048, 32, 164),
    Model::new(86, 1536, 16, 100),
    Model::new(89, 1536, 24, 100),
];
static DEFAULT_MODEL: &Model = &MODELS[1];
static MODEL: OnceLock<&Model> = OnceLock::new();

/// Fixes the model for the rest of the process, the first time.
pub fn choose_model(architecture: Architecture) -> Result {
    let chosen = MODELS.iter().find(|it| it.architecture == architecture);
    _ = MODEL.set(chosen.ok_or(Status::INVALID_DEVICE)?);
    Ok(())
}

pub fn model() -> &'static Model {
    MODEL.get().unwrap_or(&DEFAULT_MODEL)
}

pub struct Device {
    pub memory: Arc<Budget>,
    /// The handle stays the same however often the context is destroyed and made again.
    pub primary: CUcontext,
    pub primary_retains: u64,
    pub primary_flags: u32,
    pub default_pool: Arc<Pool>,
    pub current_pool: Arc<Pool>,
    /// What the allocation nodes of graphs hold.
    pub graph_memory: Arc<Budget>,
}

impl Device {
    pub fn new(ordinal: CUdevice, memory: u64) -> Self {
        let default_pool = Pool::new(ordinal, u64::MAX);
        Self {
            memory: Budget::new(memory),
            primary: CUcontext(fresh_handle()),
            primary_retains: 0,
            primary_flags: 0,
            current_pool: Arc::clone(&default_pool),
            default_pool,
            graph_memory: Budget::new(u64::MAX),
        }
    }
}

impl State {
    pub fn device(&mut self, ordinal: CUdevice) -> Result<&mut Device> {
        self.usable()?;
        self.devices
            .get_mut(ordinal as usize)
            .ok_or(Status::INVALID_DEVICE)
    }
}

/// The value of a `CUdevice_attribute`.
pub fn attribute(device: CUdevice, attribute: u32) -> Option<i32> {
    let value = match attribute {
        1 => MAX_THREADS_PER_BLOCK,
        2..=4 => MAX_BLOCK[attribute as usize - 2],
        5..=7 => MAX_GRID[attribute as usize - 5],
        8 => SHARED_PER_BLOCK,
        9 => CONSTANT_MEMORY,
        10 => WARP_SIZE,
        11 => MAX_PITCH as u32,
        12 | 82 => REGISTERS_PER_MULTIPROCESSOR,
        13 | 36 => 1_000_000, // CLOCK_RATE and MEMORY_CLOCK_RATE, in kHz
        14 | 30 => PITCH_ALIGNMENT as u32,
        16 => MULTIPROCESSORS,
        19 => 1,                 // CAN_MAP_HOST_MEMORY
        33 => device as u32 + 1, // PCI_BUS_ID
        37 => 128,               // GLOBAL_MEMORY_BUS_WIDTH
        38 => 4 << 20,           // L2_CACHE_SIZE
        39 => model().multiprocessor_threads,
        41 => 1, // UNIFIED_ADDRESSING
        51 => array::ROW_ALIGNMENT as u32,
        _ if let Some(limit) = array::attribute(attribute) => limit as u32,
        75 => model().architecture.0 / 10,
        76 => model().architecture.0 % 10,
        78..=80 => 1, // STREAM_PRIORITIES_SUPPORTED and the L1 caches
        81 => model().multiprocessor_shared,
        83 | 89 => 1,        // MANAGED_MEMORY and CONCURRENT_MANAGED_ACCESS
        85 => device as u32, // MULTI_GPU_BOARD_GROUP_ID
        87 => 2,             // SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
        91 | 99 => 1,        // CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM and HOST_REGISTER_SUPPORTED
        95 => 1,             // COOPERATIVE_LAUNCH
        97 => model().most_shared(),
        102 => 1, // VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED
        106 => model().multiprocessor_blocks,
        111 => model().reserved_shared,
        115 => 1,                     // MEMORY_POOLS_SUPPORTED
        122 | 123 => 1, // CAN_USE_64_BIT_STREAM_MEM_OPS and CAN_USE_STREAM_WAIT_VALUE_NOR
        126 => 1,       // MEM_SYNC_DOMAIN_COUNT
        149 => 1,       // LOCALITY_DOMAIN_COUNT
        157 => MULTIPROCESSORS, // LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT
        131 | 134 => return Some(-1), // NUMA_ID and HOST_NUMA_ID
        // The rest are features that we lack, and their limits: clusters, sharing with
        // other processes, overlap of copies and kernels.
        ..=161 if attribute != 0 => 0,
        _ => return None,
    };
    Some(value as i32)
}
