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

fn current(driver: &mut Driver) -> Result<&mut Context> {
    driver.healthy(CURRENT.get())
}

fn is_primary(driver: &Driver, context: CUcontext) -> bool {
    driver
        .devices
        .iter()
        .any(|device| device.primary == context)
}

pub fn cuDevicePrimaryCtxRetain(
    driver: &mut Driver,
    context: &mut CUcontext,
    ordinal: CUdevice,
) -> Result {
    let device = driver.device(ordinal)?;
    device.primary_retains += 1;
    *context = device.primary;
    let flags = device.primary_flags;
    driver
        .contexts
        .entry(*context)
        .or_insert_with(|| Context::new(ordinal, flags));
    Ok(())
}

pub fn cuDevicePrimaryCtxRelease_v2(driver: &mut Driver, ordinal: CUdevice) -> Result {
    let device = driver.device(ordinal)?;
    let context = device.primary;
    if device.primary_retains == 1 {
        // Another thread may retain it meanwhile, so count only afterwards.
        driver.drain(context);
    }
    let device = driver.device(ordinal)?;
    device.primary_retains = device
        .primary_retains
        .checked_sub(1)
        .ok_or(Status::INVALID_CONTEXT)?;
    if device.primary_retains == 0 {
        driver.destroy_context(context);
    }
    Ok(())
}
pub use cuDevicePrimaryCtxRelease_v2 as cuDevicePrimaryCtxRelease;

pub fn cuDevicePrimaryCtxReset_v2(driver: &mut Driver, ordinal: CUdevice) -> Result {
    let context = driver.device(ordinal)?.primary;
    driver.drain(context);
    driver.destroy_context(context);
    Ok(())
}
pub use cuDevicePrimaryCtxReset_v2 as cuDevicePrimaryCtxReset;

pub fn cuDevicePrimaryCtxSetFlags_v2(driver: &mut Driver, ordinal: CUdevice, flags: u32) -> Result {
    let device = driver.device(ordinal)?;
    check_flags(flags)?;
    device.primary_flags = flags;
    let primary = device.primary;
    if let Some(context) = driver.contexts.get_mut(&primary) {
        context.flags = flags;
    }
    Ok(())
}
pub use cuDevicePrimaryCtxSetFlags_v2 as cuDevicePrimaryCtxSetFlags;

pub fn cuDevicePrimaryCtxGetState(
    driver: &mut Driver,
    ordinal: CUdevice,
    flags: &mut u32,
    active: &mut i32,
) -> Result {
    let device = driver.device(ordinal)?;
    let (primary, initial_flags) = (device.primary, device.primary_flags);
    let context = driver.contexts.get(&primary);
    *flags = context.map_or(initial_flags, |context| context.flags);
    *active = context.is_some().into();
    Ok(())
}

pub fn cuCtxCreate_v2(
    driver: &mut Driver,
    context: &mut CUcontext,
    flags: u32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    check_flags(flags)?;
    *context = CUcontext(fresh_handle());
    driver
        .contexts
        .insert(*context, Context::new(device, flags));
    driver.push_context(*context);
    Ok(())
}

pub fn cuCtxCreate_v3(
    driver: &mut Driver,
    context: &mut CUcontext,
    _affinities: Untyped,
    affinity_count: i32,
    flags: u32,
    device: CUdevice,
) -> Result {
    if affinity_count != 0 {
        return Err(Status::UNSUPPORTED_EXEC_AFFINITY);
    }
    cuCtxCreate_v2(driver, context, flags, device)
}

pub fn cuCtxCreate_v4(
    driver: &mut Driver,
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
        return Err(driver.unsupported("sharing with a graphics context"));
    }
    cuCtxCreate_v3(driver, context, params, affinity_count, flags, device)
}

pub fn cuCtxDestroy_v2(driver: &mut Driver, context: CUcontext) -> Result {
    valid(context.0 != 0)?;
    driver.context(context)?;
    if is_primary(driver, context) {
        return Err(Status::INVALID_CONTEXT);
    }
    driver.drain(context);
    driver.destroy_context(context);
    if CURRENT.get() == context {
        driver.pop_context();
    }
    Ok(())
}
pub use cuCtxDestroy_v2 as cuCtxDestroy;

pub fn cuCtxGetCurrent(driver: &mut Driver, context: &mut CUcontext) -> Result {
    driver.usable()?;
    *context = CURRENT.get();
    Ok(())
}

/// A primary context can be current while it is not active.
fn check_bindable(driver: &mut Driver, context: CUcontext) -> Result {
    if is_primary(driver, context) {
        driver.usable()
    } else {
        driver.context(context).map(drop)
    }
}

pub fn cuCtxSetCurrent(driver: &mut Driver, context: CUcontext) -> Result {
    if context.0 == 0 {
        driver.usable()?;
        driver.pop_context();
    } else {
        check_bindable(driver, context)?;
        CURRENT.set(context);
    }
    Ok(())
}

pub fn cuCtxPushCurrent_v2(driver: &mut Driver, context: CUcontext) -> Result {
    valid(context.0 != 0)?;
    check_bindable(driver, context)?;
    driver.push_context(context);
    Ok(())
}
pub use cuCtxPushCurrent_v2 as cuCtxPushCurrent;

pub fn cuCtxPopCurrent_v2(driver: &mut Driver, context: Option<&mut CUcontext>) -> Result {
    driver.usable()?;
    let popped = driver.pop_context();
    optionally(context, popped);
    if popped.0 == 0 {
        Err(Status::INVALID_CONTEXT)
    } else {
        Ok(())
    }
}
pub use cuCtxPopCurrent_v2 as cuCtxPopCurrent;

pub fn cuCtxGetDevice(driver: &mut Driver, device: &mut CUdevice) -> Result {
    cuCtxGetDevice_v2(driver, device, CURRENT.get())
}

pub fn cuCtxGetDevice_v2(driver: &mut Driver, device: &mut CUdevice, context: CUcontext) -> Result {
    *device = driver.context(or_current(context))?.device;
    Ok(())
}

pub fn cuCtxGetId(driver: &mut Driver, context: CUcontext, id: &mut u64) -> Result {
    *id = driver.context(or_current(context))?.id;
    Ok(())
}

pub fn cuCtxGetApiVersion(driver: &mut Driver, context: CUcontext, version: &mut u32) -> Result {
    driver.context(or_current(context))?;
    *version = 3020;
    Ok(())
}

pub fn cuCtxSynchronize(driver: &mut Driver) -> Result {
    cuCtxSynchronize_v2(driver, CURRENT.get())
}

pub fn cuCtxSynchronize_v2(driver: &mut Driver, context: CUcontext) -> Result {
    let context = or_current(context);
    driver.context(context)?;
    driver.captures.check_context_synchronization(context)?;
    driver.drain(context);
    driver.flush_output(context);
    driver.report_fault(context)
}

pub fn cuCtxGetFlags(driver: &mut Driver, flags: &mut u32) -> Result {
    *flags = current(driver)?.flags;
    Ok(())
}

pub fn cuCtxSetFlags(driver: &mut Driver, flags: u32) -> Result {
    check_flags(flags)?;
    current(driver)?.flags = flags;
    Ok(())
}

pub fn cuCtxGetLimit(driver: &mut Driver, value: &mut usize, limit: u32) -> Result {
    let known = current(driver)?.limits.get(limit as usize).copied();
    *value = known
        .or((limit == SHARES_WITH_GRAPHICS).then_some(0))
        .ok_or(Status::UNSUPPORTED_LIMIT)?;
    Ok(())
}

pub fn cuCtxSetLimit(driver: &mut Driver, limit: u32, value: usize) -> Result {
    let context = current(driver)?;
    valid(limit != PRINTF_FIFO_SIZE || !context.has_printed)?;
    *context
        .limits
        .get_mut(limit as usize)
        .ok_or(Status::UNSUPPORTED_LIMIT)? = value;
    Ok(())
}

pub fn cuCtxGetCacheConfig(driver: &mut Driver, config: &mut u32) -> Result {
    *config = current(driver)?.cache_config;
    Ok(())
}

pub fn cuCtxSetCacheConfig(driver: &mut Driver, config: u32) -> Result {
    check_cache_config(config)?;
    current(driver)?.cache_config = config;
    Ok(())
}

/// Banks are four bytes wide on this architecture, whatever is asked for.
pub fn cuCtxGetSharedMemConfig(driver: &mut Driver, config: &mut u32) -> Result {
    current(driver)?;
    *config = 1;
    Ok(())
}

pub fn cuCtxSetSharedMemConfig(driver: &mut Driver, config: u32) -> Result {
    current(driver)?;
    valid(config <= 2)
}

pub fn cuCtxGetStreamPriorityRange(
    driver: &mut Driver,
    least: Option<&mut i32>,
    greatest: Option<&mut i32>,
) -> Result {
    current(driver)?;
    optionally(least, STREAM_PRIORITIES[0]);
    optionally(greatest, STREAM_PRIORITIES[1]);
    Ok(())
}

pub fn cuCtxEnablePeerAccess(driver: &mut Driver, peer: CUcontext, flags: u32) -> Result {
    valid(flags == 0)?;
    let peer_device = driver.context(peer)?.device;
    let context = current(driver)?;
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

pub fn cuCtxDisablePeerAccess(driver: &mut Driver, peer: CUcontext) -> Result {
    driver.context(peer)?;
    let peers = &mut current(driver)?.peers;
    let index = peers.iter().position(|&other| other == peer);
    peers.remove(index.ok_or(Status::PEER_ACCESS_NOT_ENABLED)?);
    Ok(())
}
