//! Making and destroying arrays and mipmaps.

use super::allocation::allocation;
use super::prelude::*;
use crate::array::{
    self, CUBEMAP, CudaArray, Format, GATHER, LAYERED, Mipmap, ROW_ALIGNMENT, SURFACE,
};
use crate::memory::{self, Kind};

pub(super) fn format(cpu: &mut Cpu, format: u32, channels: u32) -> Result<Format> {
    /// Those from here on are for compressed images and video.
    const SPECIAL: u32 = 0x50;
    match Format::from_c(format, channels) {
        Some(format) => valid(matches!(format.channels, 1 | 2 | 4)).map(|()| format),
        None if format >= SPECIAL => Err(cpu.unsupported(&format!("the array format {format:#x}"))),
        None => Err(Status::INVALID_VALUE),
    }
}

fn create(cpu: &mut Cpu, descriptor: CUDA_ARRAY3D_DESCRIPTOR, is_level: bool) -> Result<Opaque> {
    let (context, format) = (
        cpu.current()?,
        format(cpu, descriptor.format, descriptor.channels)?,
    );
    if let flags @ 1.. = descriptor.flags & !(LAYERED | SURFACE | CUBEMAP | GATHER) {
        return Err(cpu.unsupported(&format!("the array flags {flags:#x}")));
    }
    valid(array::is_possible(&descriptor))?;
    let [width, height, depth] = descriptor.extent.map(|size| size.max(1));
    let pitch = (width * format.bytes()).next_multiple_of(ROW_ALIGNMENT);
    let (memory, handle) = (
        allocation(cpu, pitch * height * depth, Kind::Device)?,
        Opaque(fresh_handle()),
    );
    cpu.arrays.insert(
        handle,
        CudaArray {
            context,
            descriptor,
            format,
            pitch,
            memory,
            is_level,
        },
    );
    Ok(handle)
}

fn destroy(cpu: &mut Cpu, handle: Opaque) {
    if let Some(array) = cpu.arrays.remove(&handle) {
        cpu.drain(array.context);
        memory::free(&array.memory);
    }
}

pub fn cuArray3DCreate_v2(cpu: &mut Cpu, handle: &mut Opaque, descriptor: Untyped) -> Result {
    *handle = create(cpu, descriptor.read()?, false)?;
    Ok(())
}

pub fn cuArrayCreate_v2(cpu: &mut Cpu, handle: &mut Opaque, descriptor: Untyped) -> Result {
    let CUDA_ARRAY_DESCRIPTOR {
        extent: [width, height],
        format,
        channels,
    } = descriptor.read()?;
    let descriptor = CUDA_ARRAY3D_DESCRIPTOR {
        extent: [width, height, 0],
        format,
        channels,
        flags: 0,
    };
    *handle = create(cpu, descriptor, false)?;
    Ok(())
}

pub fn cuArray3DGetDescriptor_v2(cpu: &mut Cpu, out: Untyped, handle: Opaque) -> Result {
    out.write(cpu.array(handle)?.descriptor)
}

pub fn cuArrayGetDescriptor_v2(cpu: &mut Cpu, out: Untyped, handle: Opaque) -> Result {
    let CUDA_ARRAY3D_DESCRIPTOR {
        extent: [width, height, depth],
        format,
        channels,
        ..
    } = cpu.array(handle)?.descriptor;
    valid(depth == 0)?;
    out.write(CUDA_ARRAY_DESCRIPTOR {
        extent: [width, height],
        format,
        channels,
    })
}

pub fn cuArrayDestroy(cpu: &mut Cpu, handle: Opaque) -> Result {
    valid(!cpu.array(handle)?.is_level)?;
    destroy(cpu, handle);
    Ok(())
}

pub fn cuMipmappedArrayCreate(
    cpu: &mut Cpu,
    handle: &mut Opaque,
    whole: Untyped,
    count: u32,
) -> Result {
    let (whole, context): (CUDA_ARRAY3D_DESCRIPTOR, _) = (whole.read()?, cpu.current()?);
    let axes = if array::has_layers(&whole) { 2 } else { 3 };
    let longest = whole.extent[..axes]
        .iter()
        .fold(1, |most, &size| size.max(most));
    let mut levels = Vec::new();
    for level in 0..count.clamp(1, 1 + longest.ilog2()) {
        let mut descriptor = whole;
        for size in descriptor.extent[..axes]
            .iter_mut()
            .filter(|size| **size > 0)
        {
            *size = (*size >> level).max(1);
        }
        let made = create(cpu, descriptor, true);
        levels.push(made.inspect_err(|_| levels.iter().for_each(|&level| destroy(cpu, level)))?);
    }
    *handle = Opaque(fresh_handle());
    cpu.mipmaps.insert(*handle, Mipmap { context, levels });
    Ok(())
}

pub fn cuMipmappedArrayGetLevel(
    cpu: &mut Cpu,
    array: &mut Opaque,
    mipmap: Opaque,
    level: u32,
) -> Result {
    *array = *(cpu.mipmap(mipmap)?.levels.get(level as usize)).ok_or(Status::INVALID_VALUE)?;
    Ok(())
}

pub fn cuMipmappedArrayDestroy(cpu: &mut Cpu, handle: Opaque) -> Result {
    let mipmap = cpu.mipmaps.remove(&handle).ok_or(Status::INVALID_HANDLE)?;
    mipmap
        .levels
        .into_iter()
        .for_each(|level| destroy(cpu, level));
    Ok(())
}

pub fn cuDeviceGetTexture1DLinearMaxWidth(
    cpu: &mut Cpu,
    width: &mut usize,
    texel: u32,
    channels: u32,
    device: CUdevice,
) -> Result {
    cpu.device(device)?;
    *width = format(cpu, texel, channels).map(|_| array::LINEAR)?;
    Ok(())
}
