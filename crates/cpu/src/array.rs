//! CUDA arrays. Each is rows of device memory at an address that the program is never told.

use std::sync::Arc;

use ocannl_debug_ptx::Type;
use ocannl_debug_ptx::texture::Level;
use ocannl_debug_sys::abi::*;

use super::memory::Allocation;
use super::state::State;
use super::{Result, valid};

pub const LAYERED: u32 = 1;
pub const SURFACE: u32 = 2;
pub const CUBEMAP: u32 = 4;
pub const GATHER: u32 = 8;

pub const ROW_ALIGNMENT: usize = 32;
/// The most texels of a texture over linear memory, and over pitched memory with its greatest pitch.
pub const LINEAR: usize = 1 << 28;
pub const PITCHED: [usize; 3] = [PLANE[0], 65000, 2_097_120];
const PLANE: [usize; 2] = [1 << 17, 1 << 16];
const VOLUME: usize = 1 << 14;
const LONG_VOLUME: [usize; 3] = [1 << 13, 1 << 13, 1 << 15];
/// The side of a layer, of a cubemap or of a mipmap.
const SIDE: usize = 1 << 15;
const LAYERS: usize = 2048;

/// The value of a `CUdevice_attribute` that is a limit on textures or surfaces.
pub fn attribute(attribute: u32) -> Option<usize> {
    Some(match attribute {
        21 | 22 | 56 => PLANE[0],
        23 | 57 => PLANE[1],
        24..=26 | 58..=60 => VOLUME,
        27 | 28 | 42 | 45 | 46 | 52 | 53 | 55 | 61 | 63 | 64 | 66 | 67 | 73 | 74 | 77 => SIDE,
        29 | 43 | 62 | 65 => LAYERS,
        47..=49 => LONG_VOLUME[attribute as usize - 47],
        54 | 68 => LAYERS / 6 * 6,
        69 => LINEAR,
        70..=72 => PITCHED[attribute as usize - 70],
        _ => return None,
    })
}

/// Whether an array can have this shape.
pub fn is_possible(descriptor: &CUDA_ARRAY3D_DESCRIPTOR) -> bool {
    let CUDA_ARRAY3D_DESCRIPTOR { extent, flags, .. } = *descriptor;
    let fits = |most: [usize; 3]| (0..3).all(|axis| extent[axis] <= most[axis]);
    let has_layers = fits([SIDE, SIDE, LAYERS]) && extent[2] > 0;
    match (flags & !SURFACE, extent) {
        (_, [0, ..]) => false,
        (0, [_, _, 0]) => fits([PLANE[0], PLANE[1], 0]),
        (0, [_, (1..), _]) => fits([VOLUME; 3]) || fits(LONG_VOLUME),
        (GATHER, [_, (1..), 0]) => fits([SIDE; 3]),
        (LAYERED, _) => has_layers,
        (CUBEMAP, [width, height, faces]) => has_layers && width == height && faces == 6,
        (_, [width, height, faces]) if flags & !SURFACE == LAYERED | CUBEMAP => {
            has_layers && width == height && faces % 6 == 0
        }
        _ => false,
    }
}

/// What a texel holds.
#[derive(Clone, Copy)]
pub struct Format {
    pub ty: Type,
    pub channels: u32,
    /// Whether its integers always stand for fractions.
    pub is_normalized: bool,
}

impl Format {
    /// From a `CUarray_format`, unless it is one of those for compressed images and video.
    pub fn from_c(format: u32, channels: u32) -> Option<Self> {
        use Type::*;
        let ty = match format {
            1..=3 => [U8, U16, U32][format as usize - 1],
            8..=10 => [S8, S16, S32][format as usize - 8],
            0x10 => F16,
            0x20 => F32,
            0xc0..=0xcb => [U8, U16, S8, S16][(format as usize - 0xc0) / 3],
            _ => return None,
        };
        let is_normalized = format >= 0xc0;
        Some(Self {
            ty,
            channels: if is_normalized {
                1 << (format % 3)
            } else {
                channels
            },
            is_normalized,
        })
    }

    pub fn bytes(self) -> usize {
        (self.ty.bytes() * self.channels) as usize
    }
}

#[derive(Clone)]
pub struct CudaArray {
    pub context: CUcontext,
    pub descriptor: CUDA_ARRAY3D_DESCRIPTOR,
    pub format: Format,
    pub pitch: usize,
    pub memory: Arc<Allocation>,
    /// Whether it belongs to a mipmap.
    pub is_level: bool,
}

#[derive(Clone)]
pub struct Mipmap {
    pub context: CUcontext,
    pub levels: Vec<Opaque>,
}

pub fn has_layers(descriptor: &CUDA_ARRAY3D_DESCRIPTOR) -> bool {
    descriptor.flags & (LAYERED | CUBEMAP) != 0
}

impl CudaArray {
    pub fn layers(&self) -> u32 {
        if has_layers(&self.descriptor) {
            self.descriptor.extent[2] as u32
        } else {
            0
        }
    }

    pub fn level(&self) -> Level {
        let [width, height, depth] = self.descriptor.extent.map(|size| size.max(1) as u32);
        Level {
            address: self.memory.start,
            pitch: self.pitch as u64,
            extent: [width, height, if self.layers() > 0 { 1 } else { depth }],
        }
    }

    /// One side of a copy as device memory, if it is whole texels of this array.
    pub fn as_memory(&self, side: Side3D, copied: [usize; 3]) -> Result<Side3D> {
        let ([width, height, depth], texel) = (
            self.descriptor.extent.map(|it| it.max(1)),
            self.format.bytes(),
        );
        let (start, extent) = (
            [side.x_in_bytes, side.y, side.z],
            [width * texel, height, depth],
        );
        valid((0..3).all(|axis| start[axis].saturating_add(copied[axis]) <= extent[axis]))?;
        valid(start[0].is_multiple_of(texel) && copied[0].is_multiple_of(texel))?;
        Ok(Side3D {
            memory_type: memory_type::DEVICE,
            device: self.memory.start,
            pitch: self.pitch,
            height,
            ..side
        })
    }
}

impl State {
    pub fn array(&self, handle: Opaque) -> Result<&CudaArray> {
        self.arrays.get(&handle).ok_or(Status::INVALID_HANDLE)
    }

    pub fn mipmap(&self, handle: Opaque) -> Result<&Mipmap> {
        self.mipmaps.get(&handle).ok_or(Status::INVALID_HANDLE)
    }
}
