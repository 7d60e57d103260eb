//! The driver itself and its devices.

use std::ffi::CStr;
use std::sync::Arc;

use super::prelude::*;
use crate::device::{self, ARCHITECTURE, Device, MAX_DEVICES};
use crate::{Notice, symbol};

pub fn cuInit(driver: &mut Driver, flags: u32) -> Result {
    valid(flags == 0)?;
    if driver.devices.is_empty() {
        for ordinal in 0..driver.options.devices.clamp(1, MAX_DEVICES) {
            let device = Device::new(ordinal as CUdevice, driver.options.memory);
            driver
                .pools
                .insert(device.default_pool.handle, Arc::clone(&device.default_pool));
            driver.devices.push(device);
        }
    }
    Ok(())
}

pub fn cuDriverGetVersion(_: &mut Driver, version: &mut i32) -> Result {
    *version = TABLE_VERSION;
    Ok(())
}

pub fn cuGetErrorName(_: &mut Driver, status: Status, name: &mut *const c_char) -> Result {
    *name = status.name().map_or(std::ptr::null(), CStr::as_ptr);
    valid(!name.is_null())
}

/// Codes that this backend never returns are described by their names.
pub fn cuGetErrorString(driver: &mut Driver, status: Status, text: &mut *const c_char) -> Result {
    let description = match status {
        Status::SUCCESS => c"no error",
        Status::INVALID_VALUE => c"invalid argument",
        Status::OUT_OF_MEMORY => c"out of memory",
        Status::NOT_INITIALIZED => c"cuInit has not been called",
        Status::INVALID_DEVICE => c"invalid device ordinal",
        Status::INVALID_IMAGE => c"the module image is damaged",
        Status::INVALID_CONTEXT => c"no valid context",
        Status::NO_BINARY_FOR_GPU => c"the module has no code for this device",
        Status::INVALID_PTX => c"the PTX does not compile",
        Status::UNSUPPORTED_PTX_VERSION => c"the PTX version is not supported",
        Status::FILE_NOT_FOUND => c"file not found",
        Status::INVALID_HANDLE => c"invalid resource handle",
        Status::ILLEGAL_STATE => c"the object is in the wrong state for this operation",
        Status::NOT_FOUND => c"named symbol not found",
        Status::NOT_READY => c"the work has not finished",
        Status::ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
        Status::LAUNCH_OUT_OF_RESOURCES => c"too many resources requested for launch",
        Status::CONTEXT_IS_DESTROYED => c"the context has been destroyed",
        Status::ASSERT => c"device-side assert triggered",
        Status::HARDWARE_STACK_ERROR => c"a kernel's stack overflowed",
        Status::MISALIGNED_ADDRESS => c"misaligned address",
        Status::INVALID_ADDRESS_SPACE => c"an address is in the wrong memory space",
        Status::INVALID_PC => c"a kernel called an invalid address",
        Status::LAUNCH_FAILED => c"a kernel failed",
        Status::COOPERATIVE_LAUNCH_TOO_LARGE => c"too many blocks in cooperative launch",
        Status::NOT_PERMITTED => c"operation not permitted",
        Status::NOT_SUPPORTED => c"operation not supported",
        Status::STREAM_CAPTURE_UNSUPPORTED => c"not permitted during stream capture",
        Status::STREAM_CAPTURE_INVALIDATED => c"an earlier error invalidated the stream capture",
        Status::STREAM_CAPTURE_ISOLATION => c"a captured stream cannot wait for uncaptured work",
        Status::STREAM_CAPTURE_IMPLICIT => c"the legacy stream would depend on a captured stream",
        Status::CAPTURED_EVENT => c"the event was last recorded in a captured stream",
        _ => return cuGetErrorName(driver, status, text),
    };
    *text = description.as_ptr();
    Ok(())
}

pub fn cuGetProcAddress(
    driver: &mut Driver,
    name: &CStr,
    address: &mut *mut c_void,
    version: i32,
    flags: u64,
) -> Result {
    cuGetProcAddress_v2(driver, name, address, version, flags, None)?;
    if address.is_null() {
        Err(Status::NOT_FOUND)
    } else {
        Ok(())
    }
}

pub fn cuGetProcAddress_v2(
    _: &mut Driver,
    name: &CStr,
    address: &mut *mut c_void,
    version: i32,
    flags: u64,
    outcome: Option<&mut u32>,
) -> Result {
    valid(version <= TABLE_VERSION && flags <= 2)?;
    let stream = if flags == 2 {
        DefaultStream::PerThread
    } else {
        DefaultStream::Legacy
    };
    let offered = Function::offered(&name.to_string_lossy(), version, stream);
    *address = offered.map_or(std::ptr::null(), symbol).cast_mut();
    optionally(outcome, offered.map_or_else(|reason| reason as u32, |_| 0));
    Ok(())
}

pub fn cuGetExportTable(
    driver: &mut Driver,
    table: &mut *const c_void,
    id: Option<&CUuuid>,
) -> Result {
    /// NVRTC asks for this one, and compiles just as well without it.
    const ASKED_BY_NVRTC: u128 = 0xda91_51d3_3ae6_cc41_a5c0_4f26_d533_e328;
    *table = std::ptr::null();
    if id.is_none_or(|id| id.0 != ASKED_BY_NVRTC.to_be_bytes()) {
        driver.say_once(Notice::NeedsRuntime);
    }
    Err(Status::NOT_SUPPORTED)
}

/// With no profiler attached, these do nothing on a GPU either.
pub fn cuProfilerStart(driver: &mut Driver) -> Result {
    driver.current().map(drop)
}
pub use cuProfilerStart as cuProfilerStop;

pub fn cuDeviceGetCount(driver: &mut Driver, count: &mut i32) -> Result {
    driver.usable()?;
    *count = driver.devices.len() as i32;
    Ok(())
}

pub fn cuDeviceGet(driver: &mut Driver, device: &mut CUdevice, ordinal: i32) -> Result {
    driver.device(ordinal)?;
    *device = ordinal;
    Ok(())
}

pub fn cuDeviceGetName(
    driver: &mut Driver,
    name: ArrayOut<c_char>,
    capacity: i32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    name.write_text(capacity.max(0) as usize, "ocannl-debug CPU")
}

pub fn cuDeviceGetUuid_v2(driver: &mut Driver, uuid: &mut CUuuid, device: CUdevice) -> Result {
    driver.device(device)?;
    uuid.0 = *b"ocannl-debug cpu";
    uuid.0[15] = device as u8;
    Ok(())
}
pub use cuDeviceGetUuid_v2 as cuDeviceGetUuid;

pub fn cuDeviceTotalMem_v2(driver: &mut Driver, bytes: &mut usize, device: CUdevice) -> Result {
    *bytes = driver.device(device)?.memory.limit as usize;
    Ok(())
}

pub fn cuDeviceGetAttribute(
    driver: &mut Driver,
    value: &mut i32,
    attribute: u32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    *value = device::attribute(device, attribute).ok_or(Status::INVALID_VALUE)?;
    Ok(())
}

pub fn cuDeviceComputeCapability(
    driver: &mut Driver,
    major: &mut i32,
    minor: &mut i32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    (*major, *minor) = (ARCHITECTURE.0 as i32 / 10, ARCHITECTURE.0 as i32 % 10);
    Ok(())
}

pub fn cuDeviceGetPCIBusId(
    driver: &mut Driver,
    id: ArrayOut<c_char>,
    capacity: i32,
    device: CUdevice,
) -> Result {
    driver.device(device)?;
    id.write_text(
        capacity.max(0) as usize,
        &format!("0000:{:02X}:00.0", device + 1),
    )
}

/// The id is `domain:bus:device.function`, where the domain or the function may be left out.
pub fn cuDeviceGetByPCIBusId(driver: &mut Driver, device: &mut CUdevice, id: &CStr) -> Result {
    let id = id.to_string_lossy();
    let fields = id.split('.').take(1).flat_map(|id| id.split(':'));
    let fields = fields.map(|field| u16::from_str_radix(field, 16).or(Err(Status::INVALID_VALUE)));
    match fields.collect::<Result<Vec<_>>>()?[..] {
        [0, bus, 0] | [bus, 0] => cuDeviceGet(driver, device, i32::from(bus) - 1),
        _ => Err(Status::INVALID_DEVICE),
    }
}

pub fn cuDeviceCanAccessPeer(
    driver: &mut Driver,
    can: &mut i32,
    device: CUdevice,
    peer: CUdevice,
) -> Result {
    driver.device(device)?;
    driver.device(peer)?;
    *can = (device != peer).into();
    Ok(())
}

pub fn cuDeviceGetP2PAttribute(
    driver: &mut Driver,
    value: &mut i32,
    attribute: u32,
    device: CUdevice,
    peer: CUdevice,
) -> Result {
    let mut can_access = 0;
    cuDeviceCanAccessPeer(driver, &mut can_access, device, peer)?;
    *value = match attribute {
        _ if can_access == 0 => return Err(Status::INVALID_DEVICE),
        2 | 3 => 1,     // Access and atomics.
        1 | 4 | 5 => 0, // Performance rank, arrays, and partial atomics.
        _ => return Err(Status::INVALID_VALUE),
    };
    Ok(())
}
