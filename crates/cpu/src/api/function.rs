//! Questions about a kernel: its name, parameters, attributes and occupancy.

use super::prelude::*;
use crate::context::CURRENT;
use crate::device::*;
use crate::jit::constant_bytes;
use crate::launch::occupancy;
use crate::module::{LoadedKernel, ParsedKernel, Tuning};

const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;

fn function(cpu: &mut Cpu, handle: CUfunction) -> Result<&mut LoadedKernel> {
    let handle = cpu.resolve_function(handle, CURRENT.get())?;
    cpu.functions.get_mut(&handle).ok_or(Status::INVALID_HANDLE)
}

fn tuned(cpu: &mut Cpu, handle: CUfunction) -> Result<(ParsedKernel, Tuning)> {
    let function = function(cpu, handle)?.clone();
    let tuning = cpu.tuning(&function);
    Ok((function.entry, tuning))
}

/// The value of a `CUfunction_attribute`.
pub(super) fn attribute(entry: &ParsedKernel, tuning: Tuning, attribute: u32) -> Result<i32> {
    let value = match attribute {
        0 => entry.max_threads(),
        1 => entry.kernel().shared_bytes,
        2 => constant_bytes(entry.module()) as u32,
        3 => entry.kernel().local_bytes,
        // No registers are allocated. This many would leave room for every thread.
        4 => 32,
        // The architectures of the PTX and of the machine code.
        5 => entry.module().sm(),
        6 => model().architecture.0,
        MAX_DYNAMIC_SHARED => tuning.dynamic_shared_limit(entry),
        CARVEOUT => return Ok(tuning.carveout.unwrap_or(-1)),
        // Cache modes, clusters and updates from the device.
        7 | 10..=17 => 0,
        _ => return Err(Status::INVALID_VALUE),
    };
    Ok(value as i32)
}

pub(super) fn tune(
    entry: &ParsedKernel,
    tuning: &mut Tuning,
    attribute: u32,
    value: i32,
) -> Result {
    let room = model().most_shared() - entry.kernel().shared_bytes;
    match attribute {
        MAX_DYNAMIC_SHARED if (0..=room as i32).contains(&value) => {
            tuning.max_dynamic_shared = Some(value as u32)
        }
        CARVEOUT if (-1..=100).contains(&value) => tuning.carveout = Some(value),
        _ => return Err(Status::INVALID_VALUE),
    }
    Ok(())
}

pub(super) fn parameter(
    entry: &ParsedKernel,
    index: usize,
    offset: &mut usize,
    size: Option<&mut usize>,
) -> Result {
    let param = entry
        .kernel()
        .params
        .get(index)
        .ok_or(Status::INVALID_VALUE)?;
    *offset = param.offset as usize;
    optionally(size, param.size as usize);
    Ok(())
}

pub(super) fn check_cache_config(config: u32) -> Result {
    valid(config <= 3)
}

pub fn cuFuncGetAttribute(
    cpu: &mut Cpu,
    value: &mut i32,
    which: u32,
    handle: CUfunction,
) -> Result {
    let (entry, tuning) = tuned(cpu, handle)?;
    *value = attribute(&entry, tuning, which)?;
    Ok(())
}

pub fn cuFuncSetAttribute(cpu: &mut Cpu, handle: CUfunction, which: u32, value: i32) -> Result {
    let function = function(cpu, handle)?;
    tune(&function.entry, &mut function.tuning, which, value)
}

pub fn cuFuncSetCacheConfig(cpu: &mut Cpu, handle: CUfunction, config: u32) -> Result {
    function(cpu, handle)?;
    check_cache_config(config)
}

pub fn cuFuncSetSharedMemConfig(cpu: &mut Cpu, handle: CUfunction, config: u32) -> Result {
    function(cpu, handle)?;
    valid(config <= 2)
}

pub fn cuFuncGetName(cpu: &mut Cpu, name: &mut *const c_char, handle: CUfunction) -> Result {
    *name = function(cpu, handle)?.entry.c_name.as_ptr();
    Ok(())
}

pub fn cuFuncGetModule(cpu: &mut Cpu, module: &mut CUmodule, handle: CUfunction) -> Result {
    *module = function(cpu, handle)?.module;
    Ok(())
}

pub fn cuFuncGetParamCount(cpu: &mut Cpu, handle: CUfunction, count: &mut usize) -> Result {
    *count = function(cpu, handle)?.entry.kernel().params.len();
    Ok(())
}

pub fn cuFuncGetParamInfo(
    cpu: &mut Cpu,
    handle: CUfunction,
    index: usize,
    offset: &mut usize,
    size: Option<&mut usize>,
) -> Result {
    parameter(&function(cpu, handle)?.entry, index, offset, size)
}

/// A function that has a handle can always be launched, with no further step by the program.
pub fn cuFuncIsLoaded(cpu: &mut Cpu, loaded: &mut u32, handle: CUfunction) -> Result {
    function(cpu, handle)?;
    *loaded = 1;
    Ok(())
}

pub fn cuFuncLoad(cpu: &mut Cpu, handle: CUfunction) -> Result {
    let function = function(cpu, handle)?.clone();
    cpu.lower(&function.program, &function.entry)
}

fn active_blocks(entry: &ParsedKernel, tuning: Tuning, threads: u32, dynamic_shared: usize) -> u32 {
    let allowed = dynamic_shared <= tuning.dynamic_shared_limit(entry) as usize;
    if allowed {
        occupancy(entry, threads, dynamic_shared as u64)
    } else {
        0
    }
}

pub fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    cpu: &mut Cpu,
    blocks: &mut i32,
    handle: CUfunction,
    threads: i32,
    dynamic_shared: usize,
) -> Result {
    let (entry, tuning) = tuned(cpu, handle)?;
    valid(threads > 0)?;
    *blocks = active_blocks(&entry, tuning, threads as u32, dynamic_shared) as i32;
    Ok(())
}

pub fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    cpu: &mut Cpu,
    blocks: &mut i32,
    handle: CUfunction,
    threads: i32,
    dynamic_shared: usize,
    flags: u32,
) -> Result {
    valid(flags <= 1)?;
    cuOccupancyMaxActiveBlocksPerMultiprocessor(cpu, blocks, handle, threads, dynamic_shared)
}

/// Of the block sizes that keep the most threads resident, this gives the largest.
pub fn cuOccupancyMaxPotentialBlockSize(
    cpu: &mut Cpu,
    min_grid: &mut i32,
    block: &mut i32,
    handle: CUfunction,
    shared_for_block: CUoccupancyB2DSize,
    dynamic_shared: usize,
    limit: i32,
) -> Result {
    let (entry, tuning) = tuned(cpu, handle)?;
    valid(limit >= 0)?;
    let limit = if limit == 0 {
        entry.max_threads()
    } else {
        entry.max_threads().min(limit as u32)
    };
    let sizes = (1..=limit.div_ceil(WARP_SIZE)).map(|warps| limit.min(warps * WARP_SIZE));
    let candidates = sizes.map(|threads| {
        // SAFETY: the program gave us the function to be called with a block size.
        let shared = shared_for_block.map_or(dynamic_shared, |function| unsafe {
            function(threads as i32)
        });
        (threads, active_blocks(&entry, tuning, threads, shared))
    });
    let best = cpu.unlocked(|| {
        candidates
            .filter(|&(_, blocks)| blocks > 0)
            .max_by_key(|(threads, blocks)| threads * blocks)
    });
    let (threads, blocks) = best.unwrap_or_default();
    (*min_grid, *block) = ((blocks * MULTIPROCESSORS) as i32, threads as i32);
    Ok(())
}

pub fn cuOccupancyMaxPotentialBlockSizeWithFlags(
    cpu: &mut Cpu,
    min_grid: &mut i32,
    block: &mut i32,
    handle: CUfunction,
    shared_for_block: CUoccupancyB2DSize,
    dynamic_shared: usize,
    limit: i32,
    flags: u32,
) -> Result {
    valid(flags <= 1)?;
    cuOccupancyMaxPotentialBlockSize(
        cpu,
        min_grid,
        block,
        handle,
        shared_for_block,
        dynamic_shared,
        limit,
    )
}

pub fn cuOccupancyAvailableDynamicSMemPerBlock(
    cpu: &mut Cpu,
    bytes: &mut usize,
    handle: CUfunction,
    blocks: i32,
    threads: i32,
) -> Result {
    let (entry, tuning) = tuned(cpu, handle)?;
    valid(blocks > 0 && threads > 0 && occupancy(&entry, threads as u32, 0) >= blocks as u32)?;
    let model = model();
    let share = model.multiprocessor_shared / blocks as u32;
    let available = share
        - share % model.shared_granularity
        - model.reserved_shared
        - entry.kernel().shared_bytes;
    *bytes = available.min(tuning.dynamic_shared_limit(&entry)) as usize;
    Ok(())
}
