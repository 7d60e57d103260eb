//! Copies and fills, in all their spellings.

use memory_type::{DEVICE, HOST};

use super::array::row_bytes;
use super::prelude::*;
use super::transfer::{BY_ADDRESS, destination_in, memory_types, source_in};
use crate::cudart::runtime::aside;

/// The stream of an `Async` call. A plain call has none.
type Stream = Option<Ptr>;

/// Calls the driver's plain function, or its `Async` one.
macro_rules! submit {
    ($rt:ident, $stream:ident, $plain:ident | $async:ident($($argument:expr),*)) => {
        match $stream {
            None => call!($rt.in_context()?, $plain($($argument),*)),
            Some(stream) => call!($rt.in_context()?, $async($($argument,)* stream)),
        }
    };
}

/// Defines a plain function and its `Async` twin from one body.
macro_rules! twins {
    ($($plain:ident, $async:ident: |$rt:ident, $stream:ident $(, $name:ident: $type:ty)*| $body:block)*) => {$(
        pub fn $plain($rt: &Runtime, $($name: $type),*) -> Result {
            let $stream: Stream = None;
            $body
        }

        pub fn $async($rt: &Runtime, $($name: $type,)* stream: Ptr) -> Result {
            let $stream: Stream = Some(stream);
            $body
        }
    )*};
}

fn linear(rt: &Runtime, dst: Ptr, src: Ptr, size: usize, kind: u32, stream: Stream) -> Result {
    match memory_types(rt, kind)? {
        [HOST, DEVICE] => submit!(
            rt,
            stream,
            cuMemcpyHtoD_v2 | cuMemcpyHtoDAsync_v2(dst, src, size)
        ),
        [DEVICE, HOST] => submit!(
            rt,
            stream,
            cuMemcpyDtoH_v2 | cuMemcpyDtoHAsync_v2(dst, src, size)
        ),
        [DEVICE, DEVICE] => submit!(
            rt,
            stream,
            cuMemcpyDtoD_v2 | cuMemcpyDtoDAsync_v2(dst, src, size)
        ),
        // Of the driver's copies, only the 2D and 3D ones can check that both ends are on the host.
        [HOST, HOST] => shaped(rt, Copy3D::linear(dst, src, size, kind), stream),
        _ => submit!(rt, stream, cuMemcpy | cuMemcpyAsync(dst, src, size)),
    }
}

fn shaped(rt: &Runtime, copy: Copy3D, stream: Stream) -> Result {
    let copy = copy.for_driver(rt)?;
    submit!(
        rt,
        stream,
        cuMemcpy3D_v2 | cuMemcpy3DAsync_v2(&raw const copy)
    )
}

/// Cuts `size` bytes, which run on from row to row of an array, into rectangles. `copy` gets the array's
/// part of each, its offset in the bytes, its width and its height.
fn by_rectangles(
    rt: &Runtime,
    (array, mut x, mut y): (Ptr, usize, usize),
    size: usize,
    copy: impl Fn(Operand, usize, usize, usize) -> Result,
) -> Result {
    let (row, mut done) = (row_bytes(rt, array)?, 0);
    valid(x < row)?;
    while let left @ 1.. = size - done {
        let (width, height) = match x == 0 && left >= row {
            true => (row, left / row),
            false => (left.min(row - x), 1),
        };
        copy(Operand::in_array(array, x, y), done, width, height)?;
        (x, y, done) = (0, y + height, done + width * height);
    }
    Ok(())
}

fn primaries(rt: &Runtime, devices: [i32; 2]) -> Result<[CUcontext; 2]> {
    aside(|| Ok([rt.primary(devices[0])?, rt.primary(devices[1])?]))
}

twins! {
    cudaMemcpy, cudaMemcpyAsync: |rt, stream, dst: Ptr, src: Ptr, size: usize, kind: u32| {
        linear(rt, dst, src, size, kind, stream)
    }
    cudaMemcpyToSymbol, cudaMemcpyToSymbolAsync: |rt, stream, symbol: Ptr, src: Ptr, size: usize, offset: usize, kind: u32| {
        linear(rt, destination_in(rt, symbol, size, offset, kind)?, src, size, kind, stream)
    }
    cudaMemcpyFromSymbol, cudaMemcpyFromSymbolAsync: |rt, stream, dst: Ptr, symbol: Ptr, size: usize, offset: usize, kind: u32| {
        linear(rt, dst, source_in(rt, symbol, size, offset, kind)?, size, kind, stream)
    }
    cudaMemcpyPeer, cudaMemcpyPeerAsync: |rt, stream, dst: Ptr, to: i32, src: Ptr, from: i32, size: usize| {
        let [to, from] = primaries(rt, [to, from])?;
        submit!(rt, stream, cuMemcpyPeer | cuMemcpyPeerAsync(dst, to, src, from, size))
    }
    cudaMemcpy2D, cudaMemcpy2DAsync: |rt, stream, dst: Ptr, dst_pitch: usize, src: Ptr, src_pitch: usize, width: usize, height: usize, kind: u32| {
        let (dst, src) = (Operand::rows(dst, dst_pitch), Operand::rows(src, src_pitch));
        shaped(rt, Copy3D::flat(dst, src, width, height, kind), stream)
    }
    cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync: |rt, stream, dst: Ptr, x: usize, y: usize, src: Ptr, pitch: usize, width: usize, height: usize, kind: u32| {
        let (dst, src) = (Operand::in_array(dst, x, y), Operand::rows(src, pitch));
        shaped(rt, Copy3D::flat(dst, src, width, height, kind), stream)
    }
    cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync: |rt, stream, dst: Ptr, pitch: usize, src: Ptr, x: usize, y: usize, width: usize, height: usize, kind: u32| {
        let (dst, src) = (Operand::rows(dst, pitch), Operand::in_array(src, x, y));
        shaped(rt, Copy3D::flat(dst, src, width, height, kind), stream)
    }
    cudaMemcpyToArray, cudaMemcpyToArrayAsync: |rt, stream, dst: Ptr, x: usize, y: usize, src: Ptr, size: usize, kind: u32| {
        by_rectangles(rt, (dst, x, y), size, |part, offset, width, height| {
            let rows = Operand::rows(src.field(offset), width);
            shaped(rt, Copy3D::flat(part, rows, width, height, kind), stream)
        })
    }
    cudaMemcpyFromArray, cudaMemcpyFromArrayAsync: |rt, stream, dst: Ptr, src: Ptr, x: usize, y: usize, size: usize, kind: u32| {
        by_rectangles(rt, (src, x, y), size, |part, offset, width, height| {
            let rows = Operand::rows(dst.field(offset), width);
            shaped(rt, Copy3D::flat(rows, part, width, height, kind), stream)
        })
    }
    cudaMemcpy3D, cudaMemcpy3DAsync: |rt, stream, copy: Ptr| {
        shaped(rt, copy.read::<Copy3D>()?.in_bytes(rt)?, stream)
    }
    cudaMemcpy3DPeer, cudaMemcpy3DPeerAsync: |rt, stream, copy: Ptr| {
        let PeerCopy3D { ends, extent } = copy.read()?;
        let [src, dst] = ends.map(|end| end.operand);
        let mut copy = Copy3D { src, dst, extent, kind: BY_ADDRESS }.in_bytes(rt)?.for_driver(rt)?;
        [copy.src.context, copy.dst.context] = primaries(rt, ends.map(|end| end.device))?;
        submit!(rt, stream, cuMemcpy3DPeer | cuMemcpy3DPeerAsync(&raw const copy))
    }

    cudaMemset, cudaMemsetAsync: |rt, stream, dst: Ptr, value: i32, size: usize| {
        submit!(rt, stream, cuMemsetD8_v2 | cuMemsetD8Async(dst, value as u8, size))
    }
    cudaMemset2D, cudaMemset2DAsync: |rt, stream, dst: Ptr, pitch: usize, value: i32, width: usize, height: usize| {
        submit!(rt, stream, cuMemsetD2D8_v2 | cuMemsetD2D8Async(dst, pitch, value as u8, width, height))
    }
    cudaMemset3D, cudaMemset3DAsync: |rt, stream, dst: Pitched, value: i32, extent: Extent| {
        let Extent([width, height, depth]) = extent;
        valid(height <= dst.height || depth <= 1)?;
        // Whole slices follow one another as rows do.
        let (rows, calls) = if height == dst.height { (height.saturating_mul(depth), 1) } else { (height, depth) };
        (0..calls).try_for_each(|slice: usize| {
            let start = dst.address.field(slice.wrapping_mul(dst.height).wrapping_mul(dst.pitch));
            submit!(rt, stream, cuMemsetD2D8_v2 | cuMemsetD2D8Async(start, dst.pitch, value as u8, width, rows))
        })
    }
}

pub fn cudaMemcpy2DArrayToArray(
    rt: &Runtime,
    dst: Ptr,
    dst_x: usize,
    dst_y: usize,
    src: Ptr,
    src_x: usize,
    src_y: usize,
    width: usize,
    height: usize,
    kind: u32,
) -> Result {
    let (dst, src) = (
        Operand::in_array(dst, dst_x, dst_y),
        Operand::in_array(src, src_x, src_y),
    );
    shaped(rt, Copy3D::flat(dst, src, width, height, kind), None)
}

/// The bytes run on from row to row in both arrays, whose widths may differ.
pub fn cudaMemcpyArrayToArray(
    rt: &Runtime,
    dst: Ptr,
    dst_x: usize,
    dst_y: usize,
    src: Ptr,
    src_x: usize,
    src_y: usize,
    size: usize,
    kind: u32,
) -> Result {
    let (mut to, mut from, mut left) = ([dst_x, dst_y], [src_x, src_y], size);
    let (to_row, from_row) = (row_bytes(rt, dst)?, row_bytes(rt, src)?);
    valid(dst_x < to_row && src_x < from_row)?;
    while left > 0 {
        let width = left.min(to_row - to[0]).min(from_row - from[0]);
        cudaMemcpy2DArrayToArray(rt, dst, to[0], to[1], src, from[0], from[1], width, 1, kind)?;
        let after = |[x, y]: [usize; 2], row| [(x + width) % row, y + (x + width) / row];
        (to, from, left) = (after(to, to_row), after(from, from_row), left - width);
    }
    Ok(())
}

forward! { in_context:
    cudaMemcpyBatchAsync(dsts, srcs, sizes, count, attributes, firsts, groups, stream) => cuMemcpyBatchAsync_v2;
}

/// CUDA 12 also tells which copy has failed. The driver does not say, so an error is that of no one copy.
pub fn cudaMemcpyBatchAsync_12(
    rt: &Runtime,
    dsts: Ptr,
    srcs: Ptr,
    sizes: Ptr,
    count: usize,
    attributes: Ptr,
    firsts: Ptr,
    groups: usize,
    failed: Ptr,
    stream: Ptr,
) -> Result {
    cudaMemcpyBatchAsync(
        rt, dsts, srcs, sizes, count, attributes, firsts, groups, stream,
    )
    .inspect_err(|_| failed.write_if_wanted(usize::MAX))
}

/// Only one of the attributes binds us: that the source must have been read when the call returns.
pub fn cudaMemcpyWithAttributesAsync(
    rt: &Runtime,
    dst: Ptr,
    src: Ptr,
    size: usize,
    attributes: Ptr,
    stream: Ptr,
) -> Result {
    const DURING_CALL: u32 = 2;
    if attributes.read::<u32>()? != DURING_CALL {
        return linear(rt, dst, src, size, BY_ADDRESS, Some(stream));
    } else if rt.stream.resolve(CUstream(stream.0)) == CUstream::LEGACY {
        // A batch cannot go to this stream, and a plain copy also reads its source before it returns.
        return linear(rt, dst, src, size, BY_ADDRESS, None);
    }
    let (dsts, srcs, sizes, firsts) = (&dst, &src, &size, &0_usize);
    call!(
        rt.in_context()?,
        cuMemcpyBatchAsync_v2(
            dsts, srcs, sizes, 1_usize, attributes, firsts, 1_usize, stream
        )
    )
}
