//! Copies and fills, in all their spellings.
//!
//! Each passes `None` for its stream if it is a plain call, which uses the default stream and may
//! wait, and the stream if it is an `Async` one.

use std::ops::RangeInclusive;

use ocannl_debug_sys::abi::memory_type::{ARRAY, DEVICE, HOST, UNIFIED};

use super::prelude::*;
use crate::memory::{Fill, Transfer};
use crate::stream::Stream;

pub(super) fn transfer(cpu: &mut Cpu, given: CUDA_MEMCPY3D) -> Result<Box<Transfer>> {
    let (mut resolved, extent) = (given, [given.width_in_bytes, given.height, given.depth]);
    for side in [&mut resolved.src, &mut resolved.dst] {
        if side.memory_type == ARRAY {
            *side = cpu.array(side.array)?.as_memory(*side, extent)?;
        }
    }
    Transfer::new(given, resolved).map(Box::new)
}

/// Whether this is a plain call in a context with `CU_CTX_SYNC_MEMOPS`.
fn always_waits(cpu: &Cpu, stream: Stream, handle: Option<CUstream>) -> bool {
    const SYNC_MEMOPS: u32 = 0x80;
    handle.is_none() && cpu.contexts[&stream.context].flags & SYNC_MEMOPS != 0
}

fn copy(cpu: &mut Cpu, description: CUDA_MEMCPY3D, handle: Option<CUstream>) -> Result {
    copy_from(cpu, description, handle, false)
}

/// The program may reuse a source that `is_ephemeral` once the call returns, as it always may a pageable one.
fn copy_from(
    cpu: &mut Cpu,
    description: CUDA_MEMCPY3D,
    handle: Option<CUstream>,
    is_ephemeral: bool,
) -> Result {
    let stream = cpu.stream(handle.unwrap_or_default())?;
    let mut transfer = transfer(cpu, description)?;
    if transfer.is_empty() {
        return Ok(());
    } else if handle.is_none() {
        cpu.refuse_in_capture(stream)?;
    }
    if cpu.is_capturing(stream)? {
        return cpu.enqueue(stream, Work::Copy(transfer));
    } else if transfer.blocks(handle.is_some()) || always_waits(cpu, stream, handle) {
        let result = cpu.complete(stream, Work::Copy(transfer));
        // Not a documented flush point for `Async` copies, but it is the only wait in many programs.
        cpu.flush_output(stream.context);
        return result;
    } else if cpu.queue.defers(stream) && (is_ephemeral || transfer.reads_pageable()) {
        transfer.stage()?;
    }
    cpu.enqueue(stream, Work::Copy(transfer))
}

/// Defines the plain and the `Async` function for a copy between addresses of these memory types.
macro_rules! linear_copies {
    ($($plain:ident, $async:ident: $dst:ty as $dst_type:ident, $src:ty as $src_type:ident;)*) => {$(
        pub fn $plain(cpu: &mut Cpu, dst: $dst, src: $src, len: usize) -> Result {
            copy(cpu, Transfer::linear(($dst_type, dst as u64), ($src_type, src as u64), len), None)
        }

        pub fn $async(cpu: &mut Cpu, dst: $dst, src: $src, len: usize, stream: CUstream) -> Result {
            copy(cpu, Transfer::linear(($dst_type, dst as u64), ($src_type, src as u64), len), Some(stream))
        }
    )*};
}

linear_copies! {
    cuMemcpy, cuMemcpyAsync: CUdeviceptr as UNIFIED, CUdeviceptr as UNIFIED;
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2: CUdeviceptr as DEVICE, *const c_void as HOST;
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2: *mut c_void as HOST, CUdeviceptr as DEVICE;
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2: CUdeviceptr as DEVICE, CUdeviceptr as DEVICE;
}

/// One end of a copy along a row: a memory type, an address or an array's handle, and an offset.
type End = (u32, u64, usize);

fn copy_row(cpu: &mut Cpu, dst: End, src: End, len: usize, stream: Option<CUstream>) -> Result {
    let mut description = Transfer::linear((dst.0, dst.1), (src.0, src.1), len);
    for (side, (_, handle, offset)) in [(&mut description.dst, dst), (&mut description.src, src)] {
        (side.array, side.x_in_bytes) = (Opaque(handle as usize), offset);
    }
    copy(cpu, description, stream)
}

fn in_array(array: Opaque, offset: usize) -> End {
    (ARRAY, array.0 as u64, offset)
}

pub fn cuMemcpyHtoA_v2(
    cpu: &mut Cpu,
    dst: Opaque,
    offset: usize,
    src: *const c_void,
    len: usize,
) -> Result {
    copy_row(cpu, in_array(dst, offset), (HOST, src as u64, 0), len, None)
}

pub fn cuMemcpyHtoAAsync_v2(
    cpu: &mut Cpu,
    dst: Opaque,
    offset: usize,
    src: *const c_void,
    len: usize,
    stream: CUstream,
) -> Result {
    copy_row(
        cpu,
        in_array(dst, offset),
        (HOST, src as u64, 0),
        len,
        Some(stream),
    )
}

pub fn cuMemcpyAtoH_v2(
    cpu: &mut Cpu,
    dst: *mut c_void,
    src: Opaque,
    offset: usize,
    len: usize,
) -> Result {
    copy_row(cpu, (HOST, dst as u64, 0), in_array(src, offset), len, None)
}

pub fn cuMemcpyAtoHAsync_v2(
    cpu: &mut Cpu,
    dst: *mut c_void,
    src: Opaque,
    offset: usize,
    len: usize,
    stream: CUstream,
) -> Result {
    copy_row(
        cpu,
        (HOST, dst as u64, 0),
        in_array(src, offset),
        len,
        Some(stream),
    )
}

pub fn cuMemcpyDtoA_v2(
    cpu: &mut Cpu,
    dst: Opaque,
    offset: usize,
    src: CUdeviceptr,
    len: usize,
) -> Result {
    copy_row(cpu, in_array(dst, offset), (DEVICE, src, 0), len, None)
}

pub fn cuMemcpyAtoD_v2(
    cpu: &mut Cpu,
    dst: CUdeviceptr,
    src: Opaque,
    offset: usize,
    len: usize,
) -> Result {
    copy_row(cpu, (DEVICE, dst, 0), in_array(src, offset), len, None)
}

pub fn cuMemcpyAtoA_v2(
    cpu: &mut Cpu,
    dst: Opaque,
    to: usize,
    src: Opaque,
    from: usize,
    len: usize,
) -> Result {
    copy_row(cpu, in_array(dst, to), in_array(src, from), len, None)
}

fn check_peers(cpu: &mut Cpu, contexts: [CUcontext; 2]) -> Result {
    let mut given = contexts.into_iter().filter(|context| context.0 != 0);
    given.try_for_each(|context| cpu.healthy(context).map(drop))
}

/// A plain copy between contexts is ordered after the work in both.
fn wait_for_peers(cpu: &mut Cpu, contexts: [CUcontext; 2]) -> Result {
    check_peers(cpu, contexts)?;
    contexts.into_iter().for_each(|context| cpu.drain(context));
    Ok(())
}

pub fn cuMemcpyPeer(
    cpu: &mut Cpu,
    dst: CUdeviceptr,
    to: CUcontext,
    src: CUdeviceptr,
    from: CUcontext,
    len: usize,
) -> Result {
    wait_for_peers(cpu, [to, from])?;
    cuMemcpyDtoD_v2(cpu, dst, src, len)
}

pub fn cuMemcpyPeerAsync(
    cpu: &mut Cpu,
    dst: CUdeviceptr,
    to: CUcontext,
    src: CUdeviceptr,
    from: CUcontext,
    len: usize,
    stream: CUstream,
) -> Result {
    check_peers(cpu, [to, from])?;
    cuMemcpyDtoDAsync_v2(cpu, dst, src, len, stream)
}

/// A `CUmemcpyAttributes`. Its first word says when the source may be read, and the others are hints.
type CopyAttributes = [u32; 6];
/// The `CUmemcpySrcAccessOrder`s. The other two let the source be read in stream order.
const ACCESS_ORDERS: RangeInclusive<u32> = 1..=3;
const DURING_CALL: u32 = 2;

/// Each of `attributes` holds from the copy at its index in `firsts`, up to the next one's.
pub fn cuMemcpyBatchAsync_v2(
    cpu: &mut Cpu,
    dsts: Array<CUdeviceptr>,
    srcs: Array<CUdeviceptr>,
    lens: Array<usize>,
    count: usize,
    attributes: Untyped,
    firsts: Array<usize>,
    groups: usize,
    handle: CUstream,
) -> Result {
    let (stream, attributes) = (cpu.stream(handle)?, attributes.array::<CopyAttributes>()?);
    let (attributes, firsts) = (attributes.first(groups)?, firsts.first(groups)?);
    valid(!stream.is_legacy() && attributes.iter().all(|it| ACCESS_ORDERS.contains(&it[0])))?;
    valid(firsts.first() == Some(&0) && firsts.iter().chain([&count]).is_sorted_by(|a, b| a < b))?;
    let (dsts, srcs, lens) = (dsts.first(count)?, srcs.first(count)?, lens.first(count)?);
    for index in 0..count {
        let description =
            Transfer::linear((UNIFIED, dsts[index]), (UNIFIED, srcs[index]), lens[index]);
        let order = attributes[firsts.partition_point(|&first| first <= index) - 1][0];
        copy_from(cpu, description, Some(handle), order == DURING_CALL)?;
    }
    Ok(())
}

pub fn cuMemcpy2D_v2(cpu: &mut Cpu, description: &CUDA_MEMCPY2D) -> Result {
    copy(cpu, description.one_slice(), None)
}
pub use cuMemcpy2D_v2 as cuMemcpy2DUnaligned_v2;

pub fn cuMemcpy2DAsync_v2(cpu: &mut Cpu, description: &CUDA_MEMCPY2D, stream: CUstream) -> Result {
    copy(cpu, description.one_slice(), Some(stream))
}

pub fn cuMemcpy3D_v2(cpu: &mut Cpu, description: &CUDA_MEMCPY3D) -> Result {
    copy(cpu, *description, None)
}

pub fn cuMemcpy3DAsync_v2(cpu: &mut Cpu, description: &CUDA_MEMCPY3D, stream: CUstream) -> Result {
    copy(cpu, *description, Some(stream))
}

pub fn cuMemcpy3DPeer(cpu: &mut Cpu, description: &CUDA_MEMCPY3D_PEER) -> Result {
    wait_for_peers(cpu, [description.dst.context, description.src.context])?;
    cuMemcpy3D_v2(cpu, description)
}

pub fn cuMemcpy3DPeerAsync(
    cpu: &mut Cpu,
    description: &CUDA_MEMCPY3D_PEER,
    stream: CUstream,
) -> Result {
    check_peers(cpu, [description.dst.context, description.src.context])?;
    cuMemcpy3DAsync_v2(cpu, description, stream)
}

fn fill<T: Into<u32>>(
    cpu: &mut Cpu,
    dst: u64,
    pitch: usize,
    value: T,
    [width, height]: [usize; 2],
    handle: Option<CUstream>,
) -> Result {
    let stream = cpu.stream(handle.unwrap_or_default())?;
    let element_size = size_of::<T>() as u32;
    let fill = Fill::new(CUDA_MEMSET_NODE_PARAMS {
        dst,
        pitch,
        value: value.into(),
        element_size,
        width,
        height,
    })?;
    if width == 0 || height == 0 {
        Ok(())
    } else if handle.is_none() && fill.blocks || always_waits(cpu, stream, handle) {
        cpu.complete(stream, Work::Fill(fill))
    } else {
        cpu.enqueue(stream, Work::Fill(fill))
    }
}

/// Defines the 1D and 2D fills with elements of a type, each plain and `Async`.
macro_rules! fills {
    ($($element:ty: $plain:ident, $async:ident, $plain_2d:ident, $async_2d:ident;)*) => {$(
        pub fn $plain(cpu: &mut Cpu, dst: CUdeviceptr, value: $element, count: usize) -> Result {
            fill(cpu, dst, 0, value, [count, 1], None)
        }

        pub fn $async(cpu: &mut Cpu, dst: CUdeviceptr, value: $element, count: usize, stream: CUstream) -> Result {
            fill(cpu, dst, 0, value, [count, 1], Some(stream))
        }

        pub fn $plain_2d(
            cpu: &mut Cpu, dst: CUdeviceptr, pitch: usize, value: $element, width: usize, height: usize,
        ) -> Result {
            fill(cpu, dst, pitch, value, [width, height], None)
        }

        pub fn $async_2d(
            cpu: &mut Cpu, dst: CUdeviceptr, pitch: usize, value: $element, width: usize, height: usize,
            stream: CUstream,
        ) -> Result {
            fill(cpu, dst, pitch, value, [width, height], Some(stream))
        }
    )*};
}

fills! {
    u8: cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8_v2, cuMemsetD2D8Async;
    u16: cuMemsetD16_v2, cuMemsetD16Async, cuMemsetD2D16_v2, cuMemsetD2D16Async;
    u32: cuMemsetD32_v2, cuMemsetD32Async, cuMemsetD2D32_v2, cuMemsetD2D32Async;
}
