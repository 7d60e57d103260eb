//! Streams, and what can be put in one besides kernels, copies and events.

use super::prelude::*;
use crate::device::STREAM_PRIORITIES;
use crate::memory::Word;
use crate::stream::Stream;
use crate::work::{Condition, HostFunction};

const NON_BLOCKING: u32 = 1;

fn possible_priority(wanted: i32) -> i32 {
    wanted.clamp(STREAM_PRIORITIES[1], STREAM_PRIORITIES[0])
}

pub fn cuStreamCreate(driver: &mut Driver, handle: &mut CUstream, flags: u32) -> Result {
    cuStreamCreateWithPriority(driver, handle, flags, 0)
}

pub fn cuStreamCreateWithPriority(
    driver: &mut Driver,
    handle: &mut CUstream,
    flags: u32,
    priority: i32,
) -> Result {
    let legacy = driver.stream(CUstream::LEGACY)?;
    valid(flags <= NON_BLOCKING)?;
    *handle = CUstream(fresh_handle());
    let priority = possible_priority(priority);
    driver.streams.insert(
        *handle,
        Stream {
            handle: *handle,
            blocking: flags != NON_BLOCKING,
            priority,
            ..legacy
        },
    );
    Ok(())
}

pub fn cuStreamDestroy_v2(driver: &mut Driver, handle: CUstream) -> Result {
    let stream = driver.stream(handle)?;
    driver
        .streams
        .remove(&handle)
        .ok_or(Status::INVALID_HANDLE)?;
    driver.stream_attributes.remove(&stream);
    driver.abandon_captures(|origin| origin == stream);
    Ok(())
}
pub use cuStreamDestroy_v2 as cuStreamDestroy;

pub fn cuStreamSynchronize(driver: &mut Driver, stream: CUstream) -> Result {
    let stream = driver.stream(stream)?;
    let jobs = driver.outstanding(stream)?;
    driver.wait_for(&jobs);
    driver.flush_output(stream.context);
    driver.report_fault(stream.context)
}

pub fn cuStreamQuery(driver: &mut Driver, stream: CUstream) -> Result {
    let stream = driver.stream(stream)?;
    let jobs = driver.outstanding(stream)?;
    driver.report_fault(stream.context)?;
    if jobs.is_empty() {
        Ok(())
    } else {
        Err(Status::NOT_READY)
    }
}

pub fn cuStreamGetFlags(driver: &mut Driver, stream: CUstream, flags: &mut u32) -> Result {
    *flags = if driver.stream(stream)?.blocking {
        0
    } else {
        NON_BLOCKING
    };
    Ok(())
}

pub fn cuStreamGetPriority(driver: &mut Driver, stream: CUstream, priority: &mut i32) -> Result {
    let stream = driver.stream(stream)?;
    let attributes = driver.stream_attributes.get(&stream);
    let changed = attributes.and_then(|all| all.get(&launch_attribute::PRIORITY));
    *priority = changed.map_or(stream.priority, |value| possible_priority(value[0] as i32));
    Ok(())
}

pub fn cuStreamGetDevice(driver: &mut Driver, stream: CUstream, device: &mut CUdevice) -> Result {
    *device = driver.stream(stream)?.device;
    Ok(())
}

pub fn cuStreamGetCtx(driver: &mut Driver, stream: CUstream, context: &mut CUcontext) -> Result {
    *context = driver.stream(stream)?.context;
    Ok(())
}

pub fn cuStreamGetCtx_v2(
    driver: &mut Driver,
    stream: CUstream,
    context: Option<&mut CUcontext>,
    green: Option<&mut Opaque>,
) -> Result {
    optionally(context, driver.stream(stream)?.context);
    optionally(green, Opaque(0));
    Ok(())
}

/// A default stream has no handle of its own, so its id is made of its context's and its thread's.
pub fn cuStreamGetId(driver: &mut Driver, stream: CUstream, id: &mut u64) -> Result {
    let stream = driver.stream(stream)?;
    let context = driver.context(stream.context)?.id;
    *id = match stream.thread {
        Some(thread) => 1 << 63 | thread.0 << 32 | context,
        None if stream.is_legacy() => context,
        None => stream.handle.0 as u64,
    };
    Ok(())
}

pub fn cuStreamSetAttribute(
    driver: &mut Driver,
    stream: CUstream,
    attribute: u32,
    value: Untyped,
) -> Result {
    let stream = driver.stream(stream)?;
    valid(launch_attribute::OF_STREAMS.contains(&attribute))?;
    driver
        .stream_attributes
        .entry(stream)
        .or_default()
        .insert(attribute, value.read()?);
    Ok(())
}

pub fn cuStreamGetAttribute(
    driver: &mut Driver,
    stream: CUstream,
    attribute: u32,
    out: Untyped,
) -> Result {
    let stream = driver.stream(stream)?;
    valid(launch_attribute::OF_STREAMS.contains(&attribute))?;
    match driver
        .stream_attributes
        .get(&stream)
        .and_then(|attributes| attributes.get(&attribute))
    {
        Some(&value) => out.write(value),
        None if attribute == launch_attribute::PRIORITY => out.write(stream.priority),
        None => out.write([0_u64; 8]),
    }
}

pub fn cuStreamCopyAttributes(driver: &mut Driver, dst: CUstream, src: CUstream) -> Result {
    let (dst, src) = (driver.stream(dst)?, driver.stream(src)?);
    valid(dst.context == src.context)?;
    let attributes = driver
        .stream_attributes
        .get(&src)
        .cloned()
        .unwrap_or_default();
    driver.stream_attributes.insert(dst, attributes);
    Ok(())
}

pub fn cuLaunchHostFunc(
    driver: &mut Driver,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
) -> Result {
    let stream = driver.stream(stream)?;
    driver.enqueue(stream, Work::Host(HostFunction::plain(function, data)?))
}

/// The mode says whether the driver's thread sleeps or spins while it waits.
pub fn cuLaunchHostFunc_v2(
    driver: &mut Driver,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
    mode: u32,
) -> Result {
    valid(mode <= 1)?;
    cuLaunchHostFunc(driver, stream, function, data)
}

pub fn cuStreamAddCallback(
    driver: &mut Driver,
    handle: CUstream,
    callback: CUstreamCallback,
    data: *mut c_void,
    flags: u32,
) -> Result {
    let stream = driver.stream(handle)?;
    valid(flags == 0)?;
    driver.refuse_in_capture(stream)?;
    let callback = HostFunction::Callback(
        callback.ok_or(Status::INVALID_VALUE)?,
        handle,
        data as usize,
    );
    driver.enqueue(stream, Work::Host(callback))
}

fn wait_value<T: Into<u64>>(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: u32,
) -> Result {
    let stream = driver.stream(stream)?;
    let conditions = [
        Condition::AtLeast,
        Condition::Equal,
        Condition::AnySet,
        Condition::AnyClear,
    ];
    let condition = conditions
        .get(flags as usize)
        .ok_or(Status::INVALID_VALUE)?(value.into());
    driver.enqueue(
        stream,
        Work::WaitValue(Word::new(address, size_of::<T>())?, condition),
    )
}

fn write_value<T: Into<u64>>(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: u32,
) -> Result {
    let stream = driver.stream(stream)?;
    valid(flags <= 1)?;
    let word = Word::new(address, size_of::<T>())?;
    driver.enqueue(stream, Work::Copy(Box::new(word.write(value.into()))))
}

pub fn cuStreamWaitValue32_v2(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: u32,
    flags: u32,
) -> Result {
    wait_value(driver, stream, address, value, flags)
}
pub use cuStreamWaitValue32_v2 as cuStreamWaitValue32;

pub fn cuStreamWaitValue64_v2(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: u64,
    flags: u32,
) -> Result {
    wait_value(driver, stream, address, value, flags)
}
pub use cuStreamWaitValue64_v2 as cuStreamWaitValue64;

pub fn cuStreamWriteValue32_v2(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: u32,
    flags: u32,
) -> Result {
    write_value(driver, stream, address, value, flags)
}
pub use cuStreamWriteValue32_v2 as cuStreamWriteValue32;

pub fn cuStreamWriteValue64_v2(
    driver: &mut Driver,
    stream: CUstream,
    address: CUdeviceptr,
    value: u64,
    flags: u32,
) -> Result {
    write_value(driver, stream, address, value, flags)
}
pub use cuStreamWriteValue64_v2 as cuStreamWriteValue64;
