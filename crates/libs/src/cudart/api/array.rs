//! Arrays and mipmaps, and the formats of their elements.

use super::prelude::*;

/// Each plain `CUarray_format`, with its `cudaChannelFormatKind` and the bits of a channel.
const PLAIN: [(u32, u32, i32); 8] = [
    (0x01, 1, 8),
    (0x02, 1, 16),
    (0x03, 1, 32),
    (0x08, 0, 8),
    (0x09, 0, 16),
    (0x0a, 0, 32),
    (0x10, 2, 16),
    (0x20, 2, 32),
];
/// The normalized kinds, and the first of their formats. Both go through 1, 2 and 4 channels of 8 bits and
/// then of 16, unsigned and then signed.
const NORMALIZED_KINDS: std::ops::RangeInclusive<u32> = 5..=16;
const FIRST_NORMALIZED_FORMAT: u32 = 0xc0;
/// The one kind for video that comes before the normalized ones.
const NV12: u32 = 4;

pub extern "C" fn channel_format(x: i32, y: i32, z: i32, w: i32, kind: u32) -> ChannelFormat {
    ChannelFormat {
        bits: [x, y, z, w],
        kind,
    }
}

impl ChannelFormat {
    /// Takes the driver's format and number of channels.
    pub fn of(format: u32, channels: u32) -> Self {
        let normalized = format.wrapping_sub(FIRST_NORMALIZED_FORMAT);
        let (kind, size) = match PLAIN.iter().find(|it| it.0 == format) {
            Some(&(_, kind, size)) => (kind, size),
            None => (
                NORMALIZED_KINDS.start().wrapping_add(normalized),
                8 << (normalized / 3 % 2),
            ),
        };
        let bits = [0, 1, 2, 3].map(|index| if index < channels { size } else { 0 });
        Self { bits, kind }
    }

    /// Gives the driver's format and number of channels.
    pub fn for_driver(self, rt: &Runtime) -> Result<(u32, u32)> {
        let plain = PLAIN
            .iter()
            .find(|it| (it.1, it.2) == (self.kind, self.bits[0]));
        let format = match plain {
            _ if self.kind == NV12 || self.kind > *NORMALIZED_KINDS.end() => {
                let why = "the cpu backend has no compressed or video formats";
                return Err(rt.refuse(Error::NOT_SUPPORTED, why));
            }
            None if NORMALIZED_KINDS.contains(&self.kind) => {
                Some(FIRST_NORMALIZED_FORMAT + self.kind - NORMALIZED_KINDS.start())
            }
            _ => plain.map(|it| it.0),
        };
        let channels = self.bits.iter().filter(|bits| **bits != 0).count() as u32;
        let format = format.filter(|&it| channels != 3 && Self::of(it, channels) == self);
        format.map(|it| (it, channels)).ok_or_else(|| {
            let why = format!(
                "channels of {:?} bits are no format; there are 1, 2 or 4 of one size",
                self.bits
            );
            rt.refuse(Error::INVALID_CHANNELS, why)
        })
    }
}

pub(super) fn describe(
    rt: &Runtime,
    array: Ptr,
) -> Result<(ChannelFormat, CUDA_ARRAY3D_DESCRIPTOR)> {
    rt.in_context()?;
    let shape = ask!(rt.backend()?, |out: CUDA_ARRAY3D_DESCRIPTOR| {
        cuArray3DGetDescriptor_v2(out, array)
    })?;
    Ok((ChannelFormat::of(shape.format, shape.channels), shape))
}

pub(super) fn element_bytes(rt: &Runtime, array: Ptr) -> Result<usize> {
    Ok(describe(rt, array)?.0.bits.iter().sum::<i32>() as usize / 8)
}

pub(super) fn row_bytes(rt: &Runtime, array: Ptr) -> Result<usize> {
    Ok(describe(rt, array)?.1.extent[0] * element_bytes(rt, array)?)
}

fn descriptor(
    rt: &Runtime,
    format: Ptr,
    extent: Extent,
    flags: u32,
) -> Result<CUDA_ARRAY3D_DESCRIPTOR> {
    let (format, channels) = format.read::<ChannelFormat>()?.for_driver(rt)?;
    Ok(CUDA_ARRAY3D_DESCRIPTOR {
        extent: extent.0,
        format,
        channels,
        flags,
    })
}

pub fn cudaMalloc3DArray(
    rt: &Runtime,
    out: Ptr,
    format: Ptr,
    extent: Extent,
    flags: u32,
) -> Result {
    let (layer, shape) = (rt.in_context()?, descriptor(rt, format, extent, flags)?);
    call!(layer, cuArray3DCreate_v2(out, &raw const shape))
}

pub fn cudaMallocArray(
    rt: &Runtime,
    out: Ptr,
    format: Ptr,
    width: usize,
    height: usize,
    flags: u32,
) -> Result {
    cudaMalloc3DArray(rt, out, format, Extent([width, height, 0]), flags)
}

pub fn cudaMallocMipmappedArray(
    rt: &Runtime,
    out: Ptr,
    format: Ptr,
    extent: Extent,
    levels: u32,
    flags: u32,
) -> Result {
    let (layer, shape) = (rt.in_context()?, descriptor(rt, format, extent, flags)?);
    call!(layer, cuMipmappedArrayCreate(out, &raw const shape, levels))
}

forward! { in_context:
    cudaGetMipmappedArrayLevel(out, mipmap, level) => cuMipmappedArrayGetLevel;
}

pub fn cudaGetChannelDesc(rt: &Runtime, out: Ptr, array: Ptr) -> Result {
    out.write(describe(rt, array)?.0)
}

pub fn cudaArrayGetInfo(rt: &Runtime, format: Ptr, extent: Ptr, flags: Ptr, array: Ptr) -> Result {
    let (channels, shape) = describe(rt, array)?;
    format.write_if_wanted(channels);
    extent.write_if_wanted(shape.extent);
    flags.write_if_wanted(shape.flags);
    Ok(())
}

pub fn cudaDeviceGetTexture1DLinearMaxWidth(
    rt: &Runtime,
    out: Ptr,
    format: Ptr,
    device: i32,
) -> Result {
    let (layer, (format, channels)) = (
        rt.started()?,
        format.read::<ChannelFormat>()?.for_driver(rt)?,
    );
    call!(
        layer,
        cuDeviceGetTexture1DLinearMaxWidth(out, format, channels, device)
    )
}
