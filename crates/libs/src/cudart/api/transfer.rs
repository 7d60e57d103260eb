//! Turns the runtime's descriptions of a copy into the driver's.

use memory_type::{ARRAY, DEVICE, HOST, UNIFIED};

use super::array::element_bytes;
use super::prelude::*;
use crate::cudart::registry;

/// The memory types of the source and the destination, for each `cudaMemcpyKind`.
const KINDS: [[u32; 2]; 5] = [
    [HOST, HOST],
    [HOST, DEVICE],
    [DEVICE, HOST],
    [DEVICE, DEVICE],
    [UNIFIED, UNIFIED],
];
/// `cudaMemcpyDefault`, which goes by the addresses.
pub const BY_ADDRESS: u32 = 4;

/// The `cudaMemcpyKind` of a copy between these memory types.
fn kind_of(types: [u32; 2]) -> u32 {
    let found = KINDS.iter().position(|it| *it == types);
    found.map_or(BY_ADDRESS, |index| index as u32)
}

pub fn memory_types(rt: &Runtime, kind: u32) -> Result<[u32; 2]> {
    let refuse = || {
        rt.refuse(
            Error::INVALID_DIRECTION,
            format!("{kind} is no `cudaMemcpyKind`"),
        )
    };
    KINDS.get(kind as usize).copied().ok_or_else(refuse)
}

impl Operand {
    pub fn rows(address: Ptr, pitch: usize) -> Self {
        let memory = Pitched {
            address,
            pitch,
            ..Pitched::default()
        };
        Self {
            memory,
            ..Self::default()
        }
    }

    pub fn in_array(array: Ptr, x: usize, y: usize) -> Self {
        Self {
            array,
            position: Extent([x, y, 0]),
            ..Self::default()
        }
    }

    fn side(self, rt: &Runtime, memory_type: u32, width: usize, has_rows: bool) -> Result<Side3D> {
        let (Extent([x_in_bytes, y, z]), memory) = (self.position, self.memory);
        let is_array = !self.array.is_null();
        if is_array && memory_type == HOST {
            let why = "an array is on the device, and the kind of the copy puts it on the host";
            return Err(rt.refuse(Error::INVALID_DIRECTION, why));
        } else if !is_array && has_rows && memory.pitch < width {
            let why = format!(
                "a pitch of {} bytes is less than the width of {width}",
                memory.pitch
            );
            return Err(rt.refuse(Error::INVALID_PITCH, why));
        }
        valid(!is_array || memory.address.is_null())?;
        Ok(Side3D {
            x_in_bytes,
            y,
            z,
            lod: 0,
            memory_type: if is_array { ARRAY } else { memory_type },
            host: memory.address.0 as _,
            device: memory.address.0 as u64,
            array: Opaque(self.array.0),
            context: CUcontext(0),
            pitch: if has_rows {
                memory.pitch
            } else {
                memory.pitch.max(x_in_bytes.saturating_add(width))
            },
            height: memory.height,
        })
    }
}

impl Copy3D {
    /// A copy of `height` rows. Its widths and offsets count bytes, in arrays too.
    pub fn flat(dst: Operand, src: Operand, width: usize, height: usize, kind: u32) -> Self {
        Self {
            src,
            dst,
            extent: Extent([width, height, 1]),
            kind,
        }
    }

    pub fn linear(dst: Ptr, src: Ptr, size: usize, kind: u32) -> Self {
        Self::flat(
            Operand::rows(dst, size),
            Operand::rows(src, size),
            size,
            1,
            kind,
        )
    }

    /// Multiplies or divides what counts the elements of an array by their size.
    fn scaled(mut self, rt: &Runtime, scale: fn(usize, usize) -> usize) -> Result<Self> {
        let mut element = None;
        for operand in [&mut self.src, &mut self.dst] {
            if !operand.array.is_null() {
                let bytes = element_bytes(rt, operand.array)?;
                valid(*element.get_or_insert(bytes) == bytes)?;
                operand.position.0[0] = scale(operand.position.0[0], bytes);
            }
        }
        self.extent.0[0] = scale(self.extent.0[0], element.unwrap_or(1));
        Ok(self)
    }

    /// Takes a `cudaMemcpy3DParms` as the program wrote it. Unlike in a 2D copy, a kind that puts an array on
    /// the host is corrected.
    pub fn in_bytes(mut self, rt: &Runtime) -> Result<Self> {
        let mut types = memory_types(rt, self.kind)?;
        for (memory_type, operand) in types.iter_mut().zip([self.src, self.dst]) {
            if *memory_type == HOST && !operand.array.is_null() {
                *memory_type = DEVICE;
            }
        }
        self.kind = kind_of(types);
        self.scaled(rt, usize::saturating_mul)
    }

    /// Takes one that counts bytes.
    pub fn for_driver(self, rt: &Runtime) -> Result<CUDA_MEMCPY3D> {
        let ([from, to], Extent([width, height, depth])) =
            (memory_types(rt, self.kind)?, self.extent);
        let has_rows = height > 1 || depth > 1;
        Ok(CUDA_MEMCPY3D {
            src: self.src.side(rt, from, width, has_rows)?,
            dst: self.dst.side(rt, to, width, has_rows)?,
            width_in_bytes: width,
            height,
            depth,
        })
    }

    /// Gives a `cudaMemcpy3DParms` for the program to read.
    pub fn from_driver(rt: &Runtime, copy: CUDA_MEMCPY3D) -> Result<Self> {
        let operand = |side: Side3D| {
            let (array, address) = match side.memory_type {
                ARRAY => (Ptr(side.array.0), Ptr::NULL),
                HOST => (Ptr::NULL, Ptr(side.host as usize)),
                _ => (Ptr::NULL, Ptr(side.device as usize)),
            };
            let (pitch, height) = (side.pitch, side.height);
            let memory = Pitched {
                address,
                pitch,
                width: pitch,
                height,
            };
            Operand {
                array,
                position: Extent([side.x_in_bytes, side.y, side.z]),
                memory,
            }
        };
        let types = [copy.src, copy.dst].map(|side| match side.memory_type {
            ARRAY => DEVICE,
            other => other,
        });
        let kind = kind_of(types);
        let extent = Extent([copy.width_in_bytes, copy.height, copy.depth]);
        let (src, dst) = (operand(copy.src), operand(copy.dst));
        Self {
            src,
            dst,
            extent,
            kind,
        }
        .scaled(rt, |bytes, size| bytes / size)
    }
}

/// The address of `size` bytes at `offset` in a variable, which is the source or the destination of a copy.
fn in_symbol(
    rt: &Runtime,
    symbol: Ptr,
    size: usize,
    offset: usize,
    kind: u32,
    end: usize,
) -> Result<Ptr> {
    let variable = registry::variable(rt, symbol)?;
    if memory_types(rt, kind)?[end] == HOST {
        let why = "a symbol is on the device, and the kind of the copy puts it on the host";
        return Err(rt.refuse(Error::INVALID_DIRECTION, why));
    } else if offset.saturating_add(size) > variable.size {
        let why = format!(
            "{size} bytes at offset {offset} do not fit in a variable of {}",
            variable.size
        );
        return Err(rt.refuse(Error::INVALID_VALUE, why));
    }
    Ok(variable.address.field(offset))
}

pub fn source_in(rt: &Runtime, symbol: Ptr, size: usize, offset: usize, kind: u32) -> Result<Ptr> {
    in_symbol(rt, symbol, size, offset, kind, 0)
}

pub fn destination_in(
    rt: &Runtime,
    symbol: Ptr,
    size: usize,
    offset: usize,
    kind: u32,
) -> Result<Ptr> {
    in_symbol(rt, symbol, size, offset, kind, 1)
}
