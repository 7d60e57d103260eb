//! Texture objects and surface objects.

use std::sync::Arc;

use ocannl_debug_ptx::texture::{Edge, Level, Sampler, Texture};
use resource_type::*;
use texture_flag::*;

use super::array::format;
use super::prelude::*;
use crate::array::{self, Format, ROW_ALIGNMENT};
use crate::device::PITCH_ALIGNMENT;
use crate::resources::{Object, Resources};

fn resources(cpu: &mut Cpu) -> Result<Arc<Resources>> {
    let context = cpu.current()?;
    Ok(cpu.context(context)?.resources.clone())
}

/// The levels of a resource, its format and its number of layers.
fn images(cpu: &mut Cpu, resource: &CUDA_RESOURCE_DESC) -> Result<(Vec<Level>, Format, u32)> {
    let (address, handle) = (resource.object, Opaque(resource.object as usize));
    let handles = match resource.kind {
        ARRAY => vec![handle],
        MIPMAP => cpu.mipmap(handle)?.levels.clone(),
        LINEAR | PITCHED => {
            let (format, sizes) = (
                format(cpu, resource.format, resource.channels)?,
                resource.sizes,
            );
            let [width, height, pitch] = if resource.kind == LINEAR {
                valid(sizes[0] / format.bytes() <= array::LINEAR)?;
                [sizes[0] / format.bytes(), 1, 0]
            } else {
                valid((0..3).all(|index| sizes[index] <= array::PITCHED[index]))?;
                valid(
                    sizes[2].is_multiple_of(ROW_ALIGNMENT) && sizes[0] * format.bytes() <= sizes[2],
                )?;
                sizes
            };
            valid(
                width * height > 0
                    && address != 0
                    && address.is_multiple_of(PITCH_ALIGNMENT as u64),
            )?;
            valid(address < ocannl_debug_ptx::Heap::ADDRESSES.start)?;
            let level = Level {
                address,
                pitch: pitch as u64,
                extent: [width as u32, height as u32, 1],
            };
            return Ok((vec![level], format, 0));
        }
        _ => return Err(Status::INVALID_VALUE),
    };
    let levels = handles.iter().map(|&handle| Ok(cpu.array(handle)?.level()));
    let first = cpu.array(handles[0])?;
    Ok((levels.collect::<Result<_>>()?, first.format, first.layers()))
}

fn sampler(sampling: &CUDA_TEXTURE_DESC, format: Format, is_linear: bool) -> Result<Sampler> {
    let has = |flag| sampling.flags & flag != 0;
    valid(sampling.address_modes.iter().all(|&mode| mode < 4))?;
    valid(sampling.filter_mode < 2 && sampling.mipmap_filter_mode < 2)?;
    valid(!has(!(READ_AS_INTEGER
        | NORMALIZED_COORDINATES
        | SRGB
        | EXACT_TRILINEAR)))?;
    let reads_fractions = format.is_normalized || !has(READ_AS_INTEGER) && format.ty.bytes() < 4;
    let plain = Sampler {
        edges: [Edge::Border; 3],
        reads_fractions,
        is_srgb: has(SRGB),
        ..Sampler::default()
    };
    if is_linear {
        return Ok(plain);
    }
    let edge = |mode| match (mode, has(NORMALIZED_COORDINATES)) {
        (0, true) => Edge::Wrap,
        (2, true) => Edge::Mirror,
        (3, _) => Edge::Border,
        _ => Edge::Clamp,
    };
    let gives_floats = reads_fractions || format.ty.is_float();
    Ok(Sampler {
        edges: sampling.address_modes.map(edge),
        border: sampling.border,
        has_unit_coordinates: has(NORMALIZED_COORDINATES),
        mixes_texels: gives_floats && sampling.filter_mode == 1,
        mixes_levels: gives_floats && sampling.mipmap_filter_mode == 1,
        level_bias: sampling.level_bias,
        level_range: sampling.level_range,
        ..plain
    })
}

fn create(
    cpu: &mut Cpu,
    resource: CUDA_RESOURCE_DESC,
    sampling: Option<CUDA_TEXTURE_DESC>,
) -> Result<u64> {
    let (resources, (levels, format, layers)) = (resources(cpu)?, images(cpu, &resource)?);
    valid(resource.flags == 0)?;
    let sampler = sampling
        .map(|it| sampler(&it, format, resource.kind == LINEAR))
        .transpose()?;
    let texture = Arc::new(Texture {
        levels,
        layers,
        ty: format.ty,
        channels: format.channels,
        sampler,
    });
    let handle = fresh_handle() as u64;
    resources.objects.lock().insert(
        handle,
        Object {
            texture,
            resource,
            sampling,
        },
    );
    Ok(handle)
}

fn find(cpu: &mut Cpu, handle: u64, is_texture: bool) -> Result<Object> {
    let object = resources(cpu)?.objects.lock().get(&handle).cloned();
    object
        .filter(|it| it.sampling.is_some() == is_texture)
        .ok_or(Status::INVALID_VALUE)
}

/// Like a null pointer, the handle 0 can always be given back.
fn destroy(cpu: &mut Cpu, handle: u64, is_texture: bool) -> Result {
    if handle != 0 {
        find(cpu, handle, is_texture)?;
        resources(cpu)?.objects.lock().remove(&handle);
    }
    Ok(())
}

pub fn cuTexObjectCreate(
    cpu: &mut Cpu,
    handle: &mut u64,
    resource: Untyped,
    sampling: Untyped,
    view: Untyped,
) -> Result {
    let sampling: CUDA_TEXTURE_DESC = sampling.read()?;
    if !view.is_null() {
        return Err(cpu.unsupported("resource views"));
    } else if sampling.flags & SEAMLESS_CUBEMAP != 0 {
        return Err(cpu.unsupported("seamless cubemaps"));
    }
    *handle = create(cpu, resource.read()?, Some(sampling))?;
    Ok(())
}

pub fn cuSurfObjectCreate(cpu: &mut Cpu, handle: &mut u64, resource: Untyped) -> Result {
    let resource: CUDA_RESOURCE_DESC = resource.read()?;
    valid(resource.kind == ARRAY)?;
    *handle = create(cpu, resource, None)?;
    Ok(())
}

pub fn cuTexObjectDestroy(cpu: &mut Cpu, handle: u64) -> Result {
    destroy(cpu, handle, true)
}

pub fn cuSurfObjectDestroy(cpu: &mut Cpu, handle: u64) -> Result {
    destroy(cpu, handle, false)
}

pub fn cuTexObjectGetResourceDesc(cpu: &mut Cpu, out: Untyped, handle: u64) -> Result {
    out.write(find(cpu, handle, true)?.resource)
}

pub fn cuSurfObjectGetResourceDesc(cpu: &mut Cpu, out: Untyped, handle: u64) -> Result {
    out.write(find(cpu, handle, false)?.resource)
}

pub fn cuTexObjectGetTextureDesc(cpu: &mut Cpu, out: Untyped, handle: u64) -> Result {
    out.write(
        find(cpu, handle, true)?
            .sampling
            .ok_or(Status::INVALID_VALUE)?,
    )
}
