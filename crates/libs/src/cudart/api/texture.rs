//! Texture objects and surface objects.

use resource_type::{ARRAY, LINEAR, MIPMAP};
use texture_flag::*;

use super::array::describe;
use super::prelude::*;

forward! { in_context:
    cudaDestroyTextureObject(texture) => cuTexObjectDestroy;
    cudaDestroySurfaceObject(surface) => cuSurfObjectDestroy;
}

/// The driver's form of a `cudaResourceDesc`, and the format of its elements.
fn resource(rt: &Runtime, given: Ptr) -> Result<(CUDA_RESOURCE_DESC, ChannelFormat)> {
    let Resource {
        kind,
        object,
        format,
        sizes,
    } = given.read()?;
    let format = match kind {
        ARRAY => describe(rt, Ptr(object as usize))?.0,
        MIPMAP => {
            let first = ask!(rt.backend()?, |out: Ptr| cuMipmappedArrayGetLevel(
                out, object, 0
            ))?;
            describe(rt, first)?.0
        }
        _ => format,
    };
    let (code, channels) = format.for_driver(rt)?;
    let resource = CUDA_RESOURCE_DESC {
        kind,
        object,
        format: code,
        channels,
        sizes,
        reserved: [0; 22],
        flags: 0,
    };
    Ok((resource, format))
}

fn give_resource(out: Ptr, resource: CUDA_RESOURCE_DESC) -> Result {
    let CUDA_RESOURCE_DESC {
        kind,
        object,
        sizes,
        ..
    } = resource;
    let format = ChannelFormat::of(resource.format, resource.channels);
    out.write(Resource {
        kind,
        object,
        format,
        sizes,
    })
}

pub fn cudaCreateTextureObject(
    rt: &Runtime,
    out: Ptr,
    given: Ptr,
    sampling: Ptr,
    view: Ptr,
) -> Result {
    let (layer, (resource, format)) = (rt.in_context()?, resource(rt, given)?);
    let sampling: Sampling = sampling.read()?;
    let (has_integers, reads_fractions) = (format.kind <= 1, sampling.reads_fractions != 0);
    let is_filtered = sampling.filter_mode != 0 && resource.kind != LINEAR;
    if has_integers && reads_fractions && format.bits[0] == 32 {
        return Err(rt.refuse(
            Error::INVALID_READ_MODE,
            "only integers of 8 and 16 bits can be read as floats",
        ));
    } else if has_integers && !reads_fractions && is_filtered {
        return Err(rt.refuse(
            Error::INVALID_FILTER,
            "integers are filtered only with `cudaReadModeNormalizedFloat`",
        ));
    }
    let flags = [
        (u32::from(!reads_fractions), READ_AS_INTEGER),
        (sampling.has_unit_coordinates, NORMALIZED_COORDINATES),
        (sampling.is_srgb, SRGB),
        (sampling.is_trilinear_exact, EXACT_TRILINEAR),
        (sampling.is_seamless, SEAMLESS_CUBEMAP),
    ];
    let sampling = CUDA_TEXTURE_DESC {
        address_modes: sampling.address_modes,
        filter_mode: sampling.filter_mode,
        flags: flags.iter().filter(|it| it.0 != 0).map(|it| it.1).sum(),
        max_anisotropy: sampling.max_anisotropy,
        mipmap_filter_mode: sampling.mipmap_filter_mode,
        level_bias: sampling.level_bias,
        level_range: sampling.level_range,
        border: sampling.border,
        reserved: [0; 12],
    };
    call!(
        layer,
        cuTexObjectCreate(out, &raw const resource, &raw const sampling, view)
    )
}

pub fn cudaCreateSurfaceObject(rt: &Runtime, out: Ptr, given: Ptr) -> Result {
    let (layer, (resource, _)) = (rt.in_context()?, resource(rt, given)?);
    call!(layer, cuSurfObjectCreate(out, &raw const resource))
}

/// Defines the function that gives an object's resource, for CUDA 12 and for 13, whose struct ends in flags.
macro_rules! resource_getters {
    ($($old:ident, $new:ident => $function:ident;)*) => {$(
        pub fn $old(rt: &Runtime, out: Ptr, object: Ptr) -> Result {
            give_resource(out, ask!(rt.in_context()?, |out: CUDA_RESOURCE_DESC| $function(out, object))?)
        }

        pub fn $new(rt: &Runtime, out: Ptr, object: Ptr) -> Result {
            $old(rt, out, object)?;
            out.field(std::mem::offset_of!(CUDA_RESOURCE_DESC, flags)).write(0_u32)
        }
    )*};
}

resource_getters! {
    cudaGetTextureObjectResourceDesc_12, cudaGetTextureObjectResourceDesc => cuTexObjectGetResourceDesc;
    cudaGetSurfaceObjectResourceDesc_12, cudaGetSurfaceObjectResourceDesc => cuSurfObjectGetResourceDesc;
}

pub fn cudaGetTextureObjectTextureDesc(rt: &Runtime, out: Ptr, texture: Ptr) -> Result {
    let layer = rt.in_context()?;
    let sampling = ask!(layer, |out: CUDA_TEXTURE_DESC| cuTexObjectGetTextureDesc(
        out, texture
    ))?;
    let has = |flag| u32::from(sampling.flags & flag != 0);
    out.write(Sampling {
        address_modes: sampling.address_modes,
        filter_mode: sampling.filter_mode,
        reads_fractions: 1 - has(READ_AS_INTEGER),
        is_srgb: has(SRGB),
        border: sampling.border,
        has_unit_coordinates: has(NORMALIZED_COORDINATES),
        max_anisotropy: sampling.max_anisotropy,
        mipmap_filter_mode: sampling.mipmap_filter_mode,
        level_bias: sampling.level_bias,
        level_range: sampling.level_range,
        is_trilinear_exact: has(EXACT_TRILINEAR),
        is_seamless: has(SEAMLESS_CUBEMAP),
    })
}
