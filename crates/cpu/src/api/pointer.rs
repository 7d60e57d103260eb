//! Questions about an address.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::memory::{self, Allocation, Kind};

const HOST_POINTER: u32 = 4;
const SYNC_MEMOPS: u32 = 6;

fn find(cpu: &Cpu, address: CUdeviceptr) -> Result<Option<std::sync::Arc<Allocation>>> {
    cpu.usable()?;
    Ok(memory::find(address).filter(|allocation| allocation.is_held()))
}

/// Writes a `CUpointer_attribute`. For an address in no allocation that is a null value.
fn write_attribute(
    cpu: &mut Cpu,
    out: Untyped,
    attribute: u32,
    address: u64,
    found: Option<&Allocation>,
) -> Result {
    let wide = |value: &dyn Fn(&Allocation) -> u64| out.write(found.map_or(0, value));
    let narrow = |value: &dyn Fn(&Allocation) -> u32| out.write(found.map_or(0, value));
    match attribute {
        // CONTEXT
        1 => wide(&|found| found.owner.context.unwrap_or_default().0 as u64),
        // MEMORY_TYPE
        2 => narrow(&|found| {
            if found.kind.is_host() {
                memory_type::HOST
            } else {
                memory_type::DEVICE
            }
        }),
        // DEVICE_POINTER
        3 => wide(&|_| address),
        HOST_POINTER => wide(&|found| if found.kind.is_shared() { address } else { 0 }),
        SYNC_MEMOPS => narrow(&|found| found.sync_copies.load(Relaxed).into()),
        // BUFFER_ID and MEMORY_BLOCK_ID
        7 | 20 => wide(&|found| found.id),
        // IS_MANAGED
        8 => narrow(&|found| found.kind.is_managed().into()),
        // DEVICE_ORDINAL, or CU_DEVICE_INVALID
        9 => out.write(found.map_or(-2, |found| found.owner.device)),
        // Ways of sharing it with other processes and devices
        10 | 14 | 15 => out.write(0_u32),
        // IS_HW_DECOMPRESS_CAPABLE
        21 => out.write(false),
        // LOCALITY_DOMAIN_ORDINAL
        22 => out.write(-1_i32),
        // RANGE_START_ADDR and MAPPING_BASE_ADDR
        11 | 19 => wide(&|found| found.start),
        // RANGE_SIZE and MAPPING_SIZE
        12 | 18 => wide(&|found| found.len),
        // MAPPED
        13 => narrow(&|_| 1),
        // ACCESS_FLAGS
        16 => {
            let handle = cpu.current()?;
            let context = &cpu.contexts[&handle];
            narrow(&|found| {
                if found.is_visible(handle, context.device, &context.peers) {
                    3
                } else {
                    0
                }
            })
        }
        // MEMPOOL_HANDLE
        17 => wide(&|found| match &found.kind {
            Kind::Pooled(pool) => pool.handle.0 as u64,
            _ => 0,
        }),
        5 => Err(cpu.unsupported("CU_POINTER_ATTRIBUTE_P2P_TOKENS")),
        _ => Err(Status::INVALID_VALUE),
    }
}

pub fn cuPointerGetAttribute(
    cpu: &mut Cpu,
    out: Untyped,
    attribute: u32,
    address: CUdeviceptr,
) -> Result {
    let found = find(cpu, address)?.ok_or(Status::INVALID_VALUE)?;
    valid(attribute != HOST_POINTER || found.kind.is_shared())?;
    write_attribute(cpu, out, attribute, address, Some(&found))
}

pub fn cuPointerGetAttributes(
    cpu: &mut Cpu,
    count: u32,
    attributes: Array<u32>,
    outs: Array<Untyped>,
    address: CUdeviceptr,
) -> Result {
    let found = find(cpu, address)?;
    let mut pairs = attributes
        .first(count as usize)?
        .iter()
        .zip(outs.first(count as usize)?);
    pairs.try_for_each(|(&attribute, &out)| {
        write_attribute(cpu, out, attribute, address, found.as_deref())
    })
}

pub fn cuPointerSetAttribute(
    cpu: &mut Cpu,
    value: Untyped,
    attribute: u32,
    address: CUdeviceptr,
) -> Result {
    let found = find(cpu, address)?.ok_or(Status::INVALID_VALUE)?;
    valid(attribute == SYNC_MEMOPS)?;
    found.sync_copies.store(value.read::<u8>()? != 0, Relaxed);
    Ok(())
}

pub fn cuMemGetAddressRange_v2(
    cpu: &mut Cpu,
    start: Option<&mut CUdeviceptr>,
    len: Option<&mut usize>,
    address: CUdeviceptr,
) -> Result {
    let found = find(cpu, address)?.ok_or(Status::NOT_FOUND)?;
    optionally(start, found.start);
    optionally(len, found.len as usize);
    Ok(())
}
