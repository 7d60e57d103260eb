//! Copies and fills.

use ocannl_debug_sys::abi::*;
use ocannl_debug_trace::op::{Direction, Fill, MemoryKind, Op, Pitched, Place, StreamId, Transfer};

use super::{Decoder, raw};
use crate::driver::model;

/// One end of a copy, as the caller declares it.
#[derive(Clone, Copy)]
enum End {
    Host(u64),
    Device(CUdeviceptr),
    /// Whichever the address is.
    Unified(u64),
    Array,
}

impl End {
    /// Where it points, and whether that is the host's memory.
    fn locate(self, d: &Decoder) -> (Place, bool) {
        let (buffer, address) = match self {
            Self::Array => return (Place::Array, false),
            Self::Device(address) => return (d.place(address), false),
            Self::Unified(address) => (d.buffer(address), address),
            Self::Host(address) => (model().buffers.holding(address).copied(), address),
        };
        match buffer {
            // The program's own allocator may be using the address again.
            Some(b) if b.freed_at.is_some() && b.new.kind != MemoryKind::Device => {
                (Place::Host, true)
            }
            Some(b) => {
                let is_host = matches!(self, Self::Host(_)) || b.new.kind == MemoryKind::Pinned;
                (b.place(address), is_host)
            }
            None => (Place::Host, true),
        }
    }

    fn of(side: &Side3D) -> Self {
        let rows = side.z.wrapping_mul(side.height).wrapping_add(side.y);
        let offset = rows.wrapping_mul(side.pitch).wrapping_add(side.x_in_bytes) as u64;
        match side.memory_type {
            memory_type::HOST => Self::Host((side.host as u64).wrapping_add(offset)),
            memory_type::DEVICE => Self::Device(side.device.wrapping_add(offset)),
            memory_type::UNIFIED => Self::Unified(side.device.wrapping_add(offset)),
            _ => Self::Array,
        }
    }
}

fn transfer(d: &Decoder, to: End, from: End, bytes: u64, stream: StreamId) -> Transfer {
    let ((from, from_host), (to, to_host)) = (from.locate(d), to.locate(d));
    let direction = match (from_host, to_host) {
        (true, false) => Direction::HostToDevice,
        (false, true) => Direction::DeviceToHost,
        (false, false) => Direction::DeviceToDevice,
        (true, true) => Direction::HostToHost,
    };
    let asynchronous = d.call.function.name().ends_with("Async");
    Transfer {
        from,
        to,
        direction,
        bytes,
        pitched: None,
        stream,
        asynchronous,
    }
}

fn copy(d: &mut Decoder, to: End, from: End, bytes: usize, stream: CUstream) -> Op {
    let stream = d.stream(stream);
    let copy = transfer(d, to, from, bytes as u64, stream);
    if let Place::Buffer { buffer, offset } = copy.to {
        d.on_success(move |model| model.buffers.note_copy(buffer, offset, bytes as u64));
    }
    Op::Copy(copy)
}

pub(super) fn pitched_copy(d: &Decoder, copy: CUDA_MEMCPY3D, stream: StreamId) -> Op {
    let extent = [copy.width_in_bytes, copy.height, copy.depth].map(|n| n as u64);
    let strides =
        |side: Side3D| [side.pitch, side.pitch.wrapping_mul(side.height)].map(|n| n as u64);
    let bytes = extent.into_iter().fold(1, u64::saturating_mul);
    Op::Copy(Transfer {
        pitched: Some(Pitched {
            extent,
            from_strides: strides(copy.src),
            to_strides: strides(copy.dst),
        }),
        ..transfer(d, End::of(&copy.dst), End::of(&copy.src), bytes, stream)
    })
}

pub(super) fn fill(d: &Decoder, fill: CUDA_MEMSET_NODE_PARAMS, stream: StreamId) -> Op {
    let (row, rows) = (
        (fill.width as u64).saturating_mul(fill.element_size.into()),
        fill.height as u64,
    );
    let pitched = Pitched {
        extent: [row, rows, 1],
        from_strides: [0; 2],
        to_strides: [fill.pitch as u64, 0],
    };
    Op::Fill(Fill {
        to: d.place(fill.dst),
        bytes: row.saturating_mul(rows),
        value: fill.value,
        width: fill.element_size.min(4) as u8,
        pitched: (rows > 1).then_some(pitched),
        stream,
    })
}

/// Defines a decoder for a function, and one for its twin that takes a stream after the same
/// parameters.
macro_rules! with_async {
    ($($plain:ident, $twin:ident($d:ident, $stream:ident, $($name:tt: $type:ty),*) $body:block)*) => {$(
        pub fn $plain($d: &mut Decoder, $($name: $type),*) -> Op {
            let $stream = CUstream(0);
            $body
        }

        pub fn $twin($d: &mut Decoder, $($name: $type,)* $stream: CUstream) -> Op $body
    )*};
}

with_async! {
    cuMemcpy, cuMemcpyAsync(d, stream, to: CUdeviceptr, from: CUdeviceptr, bytes: usize) {
        copy(d, End::Unified(to), End::Unified(from), bytes, stream)
    }
    cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2(d, stream, to: CUdeviceptr, from: *const c_void, bytes: usize) {
        copy(d, End::Device(to), End::Host(from as u64), bytes, stream)
    }
    cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2(d, stream, to: *mut c_void, from: CUdeviceptr, bytes: usize) {
        copy(d, End::Host(to as u64), End::Device(from), bytes, stream)
    }
    cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2(d, stream, to: CUdeviceptr, from: CUdeviceptr, bytes: usize) {
        copy(d, End::Device(to), End::Device(from), bytes, stream)
    }
    cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2(d, stream, _: Opaque, _: usize, from: *const c_void, bytes: usize) {
        copy(d, End::Array, End::Host(from as u64), bytes, stream)
    }
    cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2(d, stream, to: *mut c_void, _: Opaque, _: usize, bytes: usize) {
        copy(d, End::Host(to as u64), End::Array, bytes, stream)
    }
    cuMemcpyPeer, cuMemcpyPeerAsync(d, stream, to: CUdeviceptr, _: CUcontext, from: CUdeviceptr, _: CUcontext, bytes: usize) {
        copy(d, End::Device(to), End::Device(from), bytes, stream)
    }
    cuMemcpy2D_v2, cuMemcpy2DAsync_v2(d, stream, copy: *const CUDA_MEMCPY2D) {
        let stream = d.stream(stream);
        raw::read(copy).map_or(Op::Stream { stream }, |copy| pitched_copy(d, copy.one_slice(), stream))
    }
    cuMemcpy3D_v2, cuMemcpy3DAsync_v2(d, stream, copy: *const CUDA_MEMCPY3D) {
        let stream = d.stream(stream);
        raw::read(copy).map_or(Op::Stream { stream }, |copy| pitched_copy(d, copy, stream))
    }
}

pub fn cuMemcpyDtoA_v2(
    d: &mut Decoder,
    _: Opaque,
    _: usize,
    from: CUdeviceptr,
    bytes: usize,
) -> Op {
    copy(d, End::Array, End::Device(from), bytes, CUstream(0))
}

pub fn cuMemcpyAtoD_v2(d: &mut Decoder, to: CUdeviceptr, _: Opaque, _: usize, bytes: usize) -> Op {
    copy(d, End::Device(to), End::Array, bytes, CUstream(0))
}

pub fn cuMemcpyAtoA_v2(
    d: &mut Decoder,
    _: Opaque,
    _: usize,
    _: Opaque,
    _: usize,
    bytes: usize,
) -> Op {
    copy(d, End::Array, End::Array, bytes, CUstream(0))
}

/// A batch has no `Op` of its own. With its stream it has a cause, and so observers hear of each row that the
/// CPU copies for it.
pub fn cuMemcpyBatchAsync_v2(
    d: &mut Decoder,
    _: *mut CUdeviceptr,
    _: *mut CUdeviceptr,
    _: *mut usize,
    _: usize,
    _: *mut c_void,
    _: *mut usize,
    _: usize,
    stream: CUstream,
) -> Op {
    Op::Stream {
        stream: d.stream(stream),
    }
}

macro_rules! fills {
    ($($type:ty: $line:ident, $line_async:ident, $rows:ident, $rows_async:ident;)*) => {$(
        with_async! {
            $line, $line_async(d, stream, dst: CUdeviceptr, value: $type, width: usize) {
                $rows_async(d, dst, 0, value, width, 1, stream)
            }
            $rows, $rows_async(d, stream, dst: CUdeviceptr, pitch: usize, value: $type, width: usize, height: usize) {
                let (value, element_size) = (value.into(), size_of::<$type>() as u32);
                let stream = d.stream(stream);
                fill(d, CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, element_size, width, height }, stream)
            }
        }
    )*};
}

fills! {
    u8: cuMemsetD8_v2, cuMemsetD8Async, cuMemsetD2D8_v2, cuMemsetD2D8Async;
    u16: cuMemsetD16_v2, cuMemsetD16Async, cuMemsetD2D16_v2, cuMemsetD2D16Async;
    u32: cuMemsetD32_v2, cuMemsetD32Async, cuMemsetD2D32_v2, cuMemsetD2D32Async;
}

pub use cuMemcpy2D_v2 as cuMemcpy2DUnaligned_v2;
pub use cuMemcpy3D_v2 as cuMemcpy3DPeer;
pub use cuMemcpy3DAsync_v2 as cuMemcpy3DPeerAsync;
