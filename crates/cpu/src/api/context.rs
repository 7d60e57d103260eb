//! Primary and created contexts, the thread's stack of them, and their settings.

use super::function::check_cache_config;
use super::prelude::*;
use crate::context::{CURRENT, Context};
use crate::device::STREAM_PRIORITIES;

const PRINTF_FIFO_SIZE: u32 = 1;
/// `CU_LIMIT_CIG_ENABLED`, which can only be asked about.
const SHARES_WITH_GRAPHICS: u32 = 8;

/// At most one of the three scheduling flags.
fn check_flags(flags: u32) -> Result {
    valid(flags <= 0xFF && (flags & 7).count_ones() <= 1)
}

/// Functions that take a context take null for the current one.
fn or_current(context: CUcontext) -> CUcontext {
    if context.0 == 0 {
        CURRENT.get()
    } else {
        context
    }
}

fn current(cpu: &mut Cpu) -> Result<&mut Context> {
    cpu.healthy(CURRENT.get())
}

fn is_primary(cpu: &Cpu, context: CUcontext) -> bool {
    cpu.devices.iter().any(|device| device.primary == context)
}

pub fn cuDevicePrimaryCtxRetain(
    cpu: &mut Cpu,
    context: &mut CUcontext,
    ordinal: CUdevice,
) -> Result {
    let device = cpu.device(ordinal)?;
    device.primary_retains += 1;
    *context = device.primary;
    let flags = device.primary_flags;
    cpu.contexts
        .entry(*context)
        .or_insert_with(|| Context::new(ordinal, flags));
    Ok(())
}

pub fn cuDevicePrimaryCtxRelease_v2(cpu: &mut Cpu, ordinal: CUdevice) -> Result {
    let device = cpu.device(ordinal)?;
    let context = device.primary;
    if device.primary_retains == 1 {
        // Another thread may retain it meanwhile, so count only afterwards.
        cpu.drain(context);
    }
    let device = cpu.device(ordinal)?;
    device.primary_retains = device
        .primary_retains
        .checked_sub(1)
        .ok_or(Status::INVALID_CONTEXT)?;
    if device.primary_retains == 0 {
        cpu.destroy_context(context);
    }
    Ok(())
}
pub use cuDevicePrimaryCtxRelease_v2 as cuDevicePrimaryCtxRelease;

pub fn cuDevicePrimaryCtxReset_v2(cpu: &mut Cpu, ordinal: CUdevice) -> Result {
    let context = cpu.device(ordinal)?.primary;
    cpu.drain(context);
    cpu.destroy_context(context);
    Ok(())
}
pub use cuDevicePrimaryCtxReset_v2 as cuDevicePrimaryCtxReset;

pub fn cuDevicePrimaryCtxSetFlags_v2(cpu: &mut Cpu, ordinal: CUdevice, flags: u32) -> Result {
    let device = cpu.device(ordinal)?;
    check_flags(flags)?;
    device.primary_flags = flags;
    let primary = device.primary;
    if let Some(context) = cpu.contexts.get_mut(&primary) {
        context.flags = flags;
    }
    Ok(())
}
pub use cuDevicePrimaryCtxSetFlags_v2 as cuDevicePrimaryCtxSetFlags;

pub fn cuDevicePrimaryCtxGetState(
    cpu: &mut Cpu,
    ordinal: CUdevice,
    flags: &mut u32,
    active: &mut i32,
) -> Result {
    let device = cpu.device(ordinal)?;
    let (primary, initial_flags) = (device.primary, device.primary_flags);
    let context = cpu.contexts.get(&primary);
    *flags = context.map_or(initial_flags, |context| context.flags);
    *active = context.is_some().into();
    Ok(())
}

pub fn cuCtxCreate_v2(
    cpu: &mut Cpu,
    context: &mut CUcontext,
    flags: u32,
    device: CUdevice,
) -> Result {
    cpu.device(device)?;
    check_flags(flags)?;
    *context = CUcontext(fresh_handle());
    cpu.contexts.insert(*context, Context::new(device, flags));
    cpu.push_context(*context);
    Ok(())
}

pub fn cuCtxCreate_v3(
    cpu: &mut Cpu,
    context: &mut CUcontext,
    _affinities: Untyped,
    affinity_count: i32,
    flags: u32,
    device: CUdevice,
) -> Result {
    if affinity_count != 0 {
        return Err(Status::UNSUPPORTED_EXEC_AFFINITY);
    }
    cuCtxCreate_v2(cpu, context, flags, device)
}

pub fn cuCtxCreate_v4(
    cpu: &mut Cpu,
    context: &mut CUcontext,
    params: Untyped,
    flags: u32,
    device: CUdevice,
) -> Result {
    let (mut affinity_count, mut graphics) = (0, 0_usize);
    if !params.is_null() {
        (affinity_count, graphics) = (params.field(8).read()?, params.field(16).read()?);
    }
    if graphics != 0 {
        return Err(cpu.unsupported("sharing with a graphics context"));
    }
    cuCtxCreate_v3(cpu, context, params, affinity_count, flags, device)
}

pub fn cuCtxDestroy_v2(cpu: &mut Cpu, context: CUcontext) -> Result {
    valid(context.0 != 0)?;
    cpu.context(context)?;
    if is_primary(cpu, context) {
        return Err(Status::INVALID_CONTEXT);
    }
    cpu.drain(context);
    cpu.destroy_context(context);
    if CURRENT.get() == context {
        cpu.pop_context();
    }
    Ok(())
}
pub use cuCtxDestroy_v2 as cuCtxDestroy;

pub fn cuCtxGetCurrent(cpu: &mut Cpu, context: &mut CUcontext) -> Result {
    cpu.usable()?;
    *context = CURRENT.get();
    Ok(())
}

/// A primary context can be current while it is not active.
fn check_bindable(cpu: &mut Cpu, context: CUcontext) -> Result {
    if is_primary(cpu, context) {
        cpu.usable()
    } else {
        cpu.context(context).map(drop)
    }
}

pub fn cuCtxSetCurrent(cpu: &mut Cpu, context: CUcontext) -> Result {
    if context.0 == 0 {
        cpu.usable()?;
        cpu.pop_context();
    } else {
        check_bindable(cpu, context)?;
        CURRENT.set(context);
    }
    Ok(())
}

pub fn cuCtxPushCurrent_v2(cpu: &mut Cpu, context: CUcontext) -> Result {
    valid(context.0 != 0)?;
    check_bindable(cpu, context)?;
    cpu.push_context(context);
    Ok(())
}
pub use cuCtxPushCurrent_v2 as cuCtxPushCurrent;

pub fn cuCtxPopCurrent_v2(cpu: &mut Cpu, context: Option<&mut CUcontext>) -> Result {
    cpu.usable()?;
    let popped = cpu.pop_context();
    optionally(context, popped);
    if popped.0 == 0 {
        Err(Status::INVALID_CONTEXT)
    } else {
        Ok(())
    }
}
pub use cuCtxPopCurrent_v2 as cuCtxPopCurrent;

pub fn cuCtxGetDevice(cpu: &mut Cpu, device: &mut CUdevice) -> Result {
    cuCtxGetDevice_v2(cpu, device, CURRENT.get())
}

pub fn cuCtxGetDevice_v2(cpu: &mut Cpu, device: &mut CUdevice, context: CUcontext) -> Result {
    *device = cpu.context(or_current(context))?.device;
    Ok(())
}

pub fn cuCtxGetId(cpu: &mut Cpu, context: CUcontext, id: &mut u64) -> Result {
    *id = cpu.context(or_current(context))?.id;
    Ok(())
}

pub fn cuCtxGetApiVersion(cpu: &mut Cpu, context: CUcontext, version: &mut u32) -> Result {
    cpu.context(or_current(context))?;
    *version = 3020;
    Ok(())
}

pub fn cuCtxSynchronize(cpu: &mut Cpu) -> Result {
    cuCtxSynchronize_v2(cpu, CURRENT.get())
}

pub fn cuCtxSynchronize_v2(cpu: &mut Cpu, context: CUcontext) -> Result {
    let context = or_current(context);
    cpu.context(context)?;
    cpu.captures.check_context_synchronization(context)?;
    cpu.drain(context);
    cpu.flush_output(context);
    cpu.report_fault(context)
}

pub fn cuCtxGetFlags(cpu: &mut Cpu, flags: &mut u32) -> Result {
    *flags = current(cpu)?.flags;
    Ok(())
}

pub fn cuCtxSetFlags(cpu: &mut Cpu, flags: u32) -> Result {
    check_flags(flags)?;
    current(cpu)?.flags = flags;
    Ok(())
}

pub fn cuCtxGetLimit(cpu: &mut Cpu, value: &mut usize, limit: u32) -> Result {
    let known = current(cpu)?.limits.get(limit as usize).copied();
    *value = known
        .or((limit == SHARES_WITH_GRAPHICS).then_some(0))
        .ok_or(Status::UNSUPPORTED_LIMIT)?;
    Ok(())
}

pub fn cuCtxSetLimit(cpu: &mut Cpu, limit: u32, value: usize) -> Result {
    let context = current(cpu)?;
    valid(limit != PRINTF_FIFO_SIZE || !context.has_printed)?;
    valid(
        limit != crate::context::MALLOC_HEAP_SIZE || context.resources.heap.resize(value as u64),
    )?;
    *context
        .limits
        .get_mut(limit as usize)
        .ok_or(Status::UNSUPPORTED_LIMIT)? = value;
    Ok(())
}

pub fn cuCtxGetCacheConfig(cpu: &mut Cpu, config: &mut u32) -> Result {
    *config = current(cpu)?.cache_config;
    Ok(())
}

pub fn cuCtxSetCacheConfig(cpu: &mut Cpu, config: u32) -> Result {
    check_cache_config(config)?;
    current(cpu)?.cache_config = config;
    Ok(())
}

/// Banks are four bytes wide on this architecture, whatever is asked for.
pub fn cuCtxGetSharedMemConfig(cpu: &mut Cpu, config: &mut u32) -> Result {
    current(cpu)?;
    *config = 1;
    Ok(())
}

pub fn cuCtxSetSharedMemConfig(cpu: &mut Cpu, config: u32) -> Result {
    current(cpu)?;
    valid(config <= 2)
}

pub fn cuCtxGetStreamPriorityRange(
    cpu: &mut Cpu,
    least: Option<&mut i32>,
    greatest: Option<&mut i32>,
) -> Result {
    current(cpu)?;
    optionally(least, STREAM_PRIORITIES[0]);
    optionally(greatest, STREAM_PRIORITIES[1]);
    Ok(())
}

pub fn cuCtxEnablePeerAccess(cpu: &mut Cpu, peer: CUcontext, flags: u32) -> Result {
    valid(flags == 0)?;
    let peer_device = cpu.context(peer)?.device;
    let context = current(cpu)?;
    if peer == CURRENT.get() {
        return Err(Status::INVALID_CONTEXT);
    } else if context.device == peer_device {
        return Err(Status::PEER_ACCESS_UNSUPPORTED);
    } else if context.peers.contains(&peer) {
        return Err(Status::PEER_ACCESS_ALREADY_ENABLED);
    }
    context.peers.push(peer);
    Ok(())
}

pub fn cuCtxDisablePeerAccess(cpu: &mut Cpu, peer: CUcontext) -> Result {
    cpu.context(peer)?;
    let peers = &mut current(cpu)?.peers;
    let index = peers.iter().position(|&other| other == peer);
    peers.remove(index.ok_or(Status::PEER_ACCESS_NOT_ENABLED)?);
    Ok(())
}
