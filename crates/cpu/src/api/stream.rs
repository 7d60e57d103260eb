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

pub fn cuStreamCreate(cpu: &mut Cpu, handle: &mut CUstream, flags: u32) -> Result {
    cuStreamCreateWithPriority(cpu, handle, flags, 0)
}

pub fn cuStreamCreateWithPriority(
    cpu: &mut Cpu,
    handle: &mut CUstream,
    flags: u32,
    priority: i32,
) -> Result {
    let legacy = cpu.stream(CUstream::LEGACY)?;
    valid(flags <= NON_BLOCKING)?;
    *handle = CUstream(fresh_handle());
    let priority = possible_priority(priority);
    cpu.streams.insert(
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

pub fn cuStreamDestroy_v2(cpu: &mut Cpu, handle: CUstream) -> Result {
    let stream = cpu.stream(handle)?;
    cpu.streams.remove(&handle).ok_or(Status::INVALID_HANDLE)?;
    cpu.stream_attributes.remove(&stream);
    cpu.abandon_captures(|origin| origin == stream);
    Ok(())
}
pub use cuStreamDestroy_v2 as cuStreamDestroy;

pub fn cuStreamSynchronize(cpu: &mut Cpu, stream: CUstream) -> Result {
    let stream = cpu.stream(stream)?;
    let jobs = cpu.outstanding(stream)?;
    cpu.wait_for(&jobs);
    cpu.flush_output(stream.context);
    cpu.report_fault(stream.context)
}

pub fn cuStreamQuery(cpu: &mut Cpu, stream: CUstream) -> Result {
    let stream = cpu.stream(stream)?;
    let jobs = cpu.outstanding(stream)?;
    cpu.report_fault(stream.context)?;
    if jobs.is_empty() {
        Ok(())
    } else {
        Err(Status::NOT_READY)
    }
}

pub fn cuStreamGetFlags(cpu: &mut Cpu, stream: CUstream, flags: &mut u32) -> Result {
    *flags = if cpu.stream(stream)?.blocking {
        0
    } else {
        NON_BLOCKING
    };
    Ok(())
}

pub fn cuStreamGetPriority(cpu: &mut Cpu, stream: CUstream, priority: &mut i32) -> Result {
    let stream = cpu.stream(stream)?;
    let attributes = cpu.stream_attributes.get(&stream);
    let changed = attributes.and_then(|all| all.get(&launch_attribute::PRIORITY));
    *priority = changed.map_or(stream.priority, |value| possible_priority(value[0] as i32));
    Ok(())
}

pub fn cuStreamGetDevice(cpu: &mut Cpu, stream: CUstream, device: &mut CUdevice) -> Result {
    *device = cpu.stream(stream)?.device;
    Ok(())
}

pub fn cuStreamGetCtx(cpu: &mut Cpu, stream: CUstream, context: &mut CUcontext) -> Result {
    *context = cpu.stream(stream)?.context;
    Ok(())
}

pub fn cuStreamGetCtx_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    context: Option<&mut CUcontext>,
    green: Option<&mut Opaque>,
) -> Result {
    optionally(context, cpu.stream(stream)?.context);
    optionally(green, Opaque(0));
    Ok(())
}

/// A default stream has no handle of its own, so its id is made of its context's and its thread's.
pub fn cuStreamGetId(cpu: &mut Cpu, stream: CUstream, id: &mut u64) -> Result {
    let stream = cpu.stream(stream)?;
    let context = cpu.context(stream.context)?.id;
    *id = match stream.thread {
        Some(thread) => 1 << 63 | thread.0 << 32 | context,
        None if stream.is_legacy() => context,
        None => stream.handle.0 as u64,
    };
    Ok(())
}

pub fn cuStreamSetAttribute(
    cpu: &mut Cpu,
    stream: CUstream,
    attribute: u32,
    value: Untyped,
) -> Result {
    let stream = cpu.stream(stream)?;
    valid(launch_attribute::OF_STREAMS.contains(&attribute))?;
    cpu.stream_attributes
        .entry(stream)
        .or_default()
        .insert(attribute, value.read()?);
    Ok(())
}

pub fn cuStreamGetAttribute(
    cpu: &mut Cpu,
    stream: CUstream,
    attribute: u32,
    out: Untyped,
) -> Result {
    let stream = cpu.stream(stream)?;
    valid(launch_attribute::OF_STREAMS.contains(&attribute))?;
    match cpu
        .stream_attributes
        .get(&stream)
        .and_then(|attributes| attributes.get(&attribute))
    {
        Some(&value) => out.write(value),
        None if attribute == launch_attribute::PRIORITY => out.write(stream.priority),
        None => out.write([0_u64; 8]),
    }
}

pub fn cuStreamCopyAttributes(cpu: &mut Cpu, dst: CUstream, src: CUstream) -> Result {
    let (dst, src) = (cpu.stream(dst)?, cpu.stream(src)?);
    valid(dst.context == src.context)?;
    let attributes = cpu.stream_attributes.get(&src).cloned().unwrap_or_default();
    cpu.stream_attributes.insert(dst, attributes);
    Ok(())
}

pub fn cuLaunchHostFunc(
    cpu: &mut Cpu,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
) -> Result {
    let stream = cpu.stream(stream)?;
    cpu.enqueue(stream, Work::Host(HostFunction::plain(function, data)?))
}

/// The mode says whether the driver's thread sleeps or spins while it waits.
pub fn cuLaunchHostFunc_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
    mode: u32,
) -> Result {
    valid(mode <= 1)?;
    cuLaunchHostFunc(cpu, stream, function, data)
}

pub fn cuStreamAddCallback(
    cpu: &mut Cpu,
    handle: CUstream,
    callback: CUstreamCallback,
    data: *mut c_void,
    flags: u32,
) -> Result {
    let stream = cpu.stream(handle)?;
    valid(flags == 0)?;
    cpu.refuse_in_capture(stream)?;
    let callback = HostFunction::Callback(
        callback.ok_or(Status::INVALID_VALUE)?,
        handle,
        data as usize,
    );
    cpu.enqueue(stream, Work::Host(callback))
}

fn wait_value<T: Into<u64>>(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    let conditions = [
        Condition::AtLeast,
        Condition::Equal,
        Condition::AnySet,
        Condition::AnyClear,
    ];
    let condition = conditions
        .get(flags as usize)
        .ok_or(Status::INVALID_VALUE)?(value.into());
    cpu.enqueue(
        stream,
        Work::WaitValue(Word::new(address, size_of::<T>())?, condition),
    )
}

fn write_value<T: Into<u64>>(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: u32,
) -> Result {
    let stream = cpu.stream(stream)?;
    valid(flags <= 1)?;
    let word = Word::new(address, size_of::<T>())?;
    cpu.enqueue(stream, Work::Copy(Box::new(word.write(value.into()))))
}

pub fn cuStreamWaitValue32_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: u32,
    flags: u32,
) -> Result {
    wait_value(cpu, stream, address, value, flags)
}
pub use cuStreamWaitValue32_v2 as cuStreamWaitValue32;

pub fn cuStreamWaitValue64_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: u64,
    flags: u32,
) -> Result {
    wait_value(cpu, stream, address, value, flags)
}
pub use cuStreamWaitValue64_v2 as cuStreamWaitValue64;

pub fn cuStreamWriteValue32_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: u32,
    flags: u32,
) -> Result {
    write_value(cpu, stream, address, value, flags)
}
pub use cuStreamWriteValue32_v2 as cuStreamWriteValue32;

pub fn cuStreamWriteValue64_v2(
    cpu: &mut Cpu,
    stream: CUstream,
    address: CUdeviceptr,
    value: u64,
    flags: u32,
) -> Result {
    write_value(cpu, stream, address, value, flags)
}
pub use cuStreamWriteValue64_v2 as cuStreamWriteValue64;
