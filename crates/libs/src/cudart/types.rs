//! The runtime's C structs, where they differ from the driver's. Each ends where CUDA 12's does, and the
//! functions that answer through one fill in what CUDA 13 has added.

use super::args::Ptr;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Dim3(pub [u32; 3]);

/// `cudaExtent`, or `cudaPos`. Its first number counts elements of an array, and else bytes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Extent(pub [usize; 3]);

/// `cudaPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pitched {
    pub address: Ptr,
    pub pitch: usize,
    pub width: usize,
    pub height: usize,
}

/// The source or the destination fields of `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub array: Ptr,
    pub position: Extent,
    pub memory: Pitched,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Copy3D {
    pub src: Operand,
    pub dst: Operand,
    pub extent: Extent,
    pub kind: u32,
}

/// `cudaMemcpy3DPeerParms`: the source and the destination, each with its device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct PeerCopy3D {
    pub ends: [OnDevice; 2],
    pub extent: Extent,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct OnDevice {
    pub operand: Operand,
    pub device: i32,
}

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct ChannelFormat {
    pub bits: [i32; 4],
    pub kind: u32,
}

/// `cudaResourceDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Resource {
    pub kind: u32,
    pub object: u64,
    pub format: ChannelFormat,
    pub sizes: [usize; 3],
}

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter_mode: u32,
    pub reads_fractions: u32,
    pub is_srgb: u32,
    pub border: [u32; 4],
    pub has_unit_coordinates: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter_mode: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub is_trilinear_exact: u32,
    pub is_seamless: u32,
}

/// `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct LaunchConfig {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared: usize,
    pub stream: Ptr,
    pub attributes: Ptr,
    pub attribute_count: u32,
}

/// `cudaPointerAttributes`.
#[repr(C)]
pub struct PointerAttributes {
    pub memory_type: u32,
    pub device: i32,
    pub on_device: Ptr,
    pub on_host: Ptr,
}

/// `cudaFuncAttributes`.
#[repr(C)]
pub struct KernelAttributes {
    pub sizes: [usize; 3],
    pub numbers: [i32; 13],
    pub reserved: [i32; 16],
}
