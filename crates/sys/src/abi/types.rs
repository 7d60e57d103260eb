//! The driver's C types, under their C names.
//!
//! They are declared here because cudarc's vary with the CUDA version that the user picks. Enums
//! are plain integers, since a program may pass a value that is newer than we are.

#![allow(non_camel_case_types, missing_docs)]

pub use std::ffi::{c_char, c_void};

pub type CUdevice = i32;
pub type CUdeviceptr = u64;
/// A function pointer that we pass on and never call.
pub type Callback = *const c_void;
pub type CUhostFn = Option<unsafe extern "C" fn(*mut c_void)>;
pub type CUstreamCallback = Option<unsafe extern "C" fn(CUstream, super::Status, *mut c_void)>;
pub type CUoccupancyB2DSize = Option<unsafe extern "C" fn(i32) -> usize>;

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub usize);
    )*};
}

handles! {
    CUcontext CUstream CUevent CUmodule CUfunction CUlibrary CUkernel CUlinkState
    CUgraph CUgraphExec CUgraphNode CUmemoryPool Opaque
}

impl CUstream {
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUuuid(pub [u8; 16]);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUipcEventHandle(pub [u8; 64]);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUipcMemHandle(pub [u8; 64]);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUmemLocation {
    pub kind: u32,
    pub id: i32,
}

/// The values of the `memory_type` fields of a copy.
pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const UNIFIED: u32 = 4;
}

/// The source or the destination fields of a 2D copy.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Side2D {
    pub x_in_bytes: usize,
    pub y: usize,
    pub memory_type: u32,
    pub host: *mut c_void,
    pub device: CUdeviceptr,
    pub array: Opaque,
    pub pitch: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_MEMCPY2D {
    pub src: Side2D,
    pub dst: Side2D,
    pub width_in_bytes: usize,
    pub height: usize,
}

/// The source or the destination fields of a 3D copy.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Side3D {
    pub x_in_bytes: usize,
    pub y: usize,
    pub z: usize,
    pub lod: usize,
    pub memory_type: u32,
    pub host: *mut c_void,
    pub device: CUdeviceptr,
    pub array: Opaque,
    /// Reserved, except in a peer copy.
    pub context: CUcontext,
    pub pitch: usize,
    pub height: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_MEMCPY3D {
    pub src: Side3D,
    pub dst: Side3D,
    pub width_in_bytes: usize,
    pub height: usize,
    pub depth: usize,
}

impl CUDA_MEMCPY2D {
    /// The same copy, in three dimensions.
    pub fn one_slice(self) -> CUDA_MEMCPY3D {
        let side = |Side2D {
                        x_in_bytes,
                        y,
                        memory_type,
                        host,
                        device,
                        array,
                        pitch,
                    }| Side3D {
            x_in_bytes,
            y,
            z: 0,
            lod: 0,
            memory_type,
            host,
            device,
            array,
            context: CUcontext(0),
            pitch,
            height: 0,
        };
        CUDA_MEMCPY3D {
            src: side(self.src),
            dst: side(self.dst),
            width_in_bytes: self.width_in_bytes,
            height: self.height,
            depth: 1,
        }
    }
}

pub type CUDA_MEMCPY3D_PEER = CUDA_MEMCPY3D;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUlaunchAttribute {
    pub id: u32,
    pub value: [u64; 8],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUlaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_mem_bytes: u32,
    pub stream: CUstream,
    pub attrs: *mut CUlaunchAttribute,
    pub num_attrs: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_KERNEL_NODE_PARAMS_v1 {
    pub func: CUfunction,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_mem_bytes: u32,
    pub kernel_params: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_KERNEL_NODE_PARAMS {
    pub launch: CUDA_KERNEL_NODE_PARAMS_v1,
    /// Used when `launch.func` is null.
    pub kernel: CUkernel,
    pub context: CUcontext,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_MEMSET_NODE_PARAMS {
    pub dst: CUdeviceptr,
    pub pitch: usize,
    pub value: u32,
    pub element_size: u32,
    pub width: usize,
    pub height: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_HOST_NODE_PARAMS {
    pub function: CUhostFn,
    pub user_data: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_MEMCPY_NODE_PARAMS {
    pub flags: i32,
    pub reserved: i32,
    pub context: CUcontext,
    pub copy: CUDA_MEMCPY3D,
}

/// The values of [`CUmemLocation::kind`].
pub mod location_type {
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    pub const HOST_NUMA_CURRENT: u32 = 4;
}

/// The `CUmemAllocationType` of memory that stays in one place.
pub const ALLOCATION_TYPE_PINNED: u32 = 1;

/// The fields that `CUmemPoolProps` and `CUmemAllocationProp` both start with.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct MemoryProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: CUmemLocation,
    pub win32_attributes: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUmemAllocationProp {
    pub memory: MemoryProperties,
    pub flags: [u8; 8],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUmemPoolProps {
    pub memory: MemoryProperties,
    pub max_size: usize,
    pub reserved: [u8; 56],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUmemAccessDesc {
    pub location: CUmemLocation,
    pub flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_MEM_ALLOC_NODE_PARAMS {
    pub pool_props: CUmemPoolProps,
    pub access_descs: *const CUmemAccessDesc,
    pub access_desc_count: usize,
    pub bytesize: usize,
    pub dptr: CUdeviceptr,
}

/// The flags of a graph's instantiation.
pub mod graph_instantiate {
    pub const AUTO_FREE_ON_LAUNCH: u64 = 1;
    pub const UPLOAD: u64 = 2;
    pub const DEVICE_LAUNCH: u64 = 4;
    pub const USE_NODE_PRIORITY: u64 = 8;
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_GRAPH_INSTANTIATE_PARAMS {
    pub flags: u64,
    pub upload_stream: CUstream,
    pub error_node: CUgraphNode,
    pub result: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct CUgraphExecUpdateResultInfo {
    pub result: u32,
    pub error_node: CUgraphNode,
    pub error_from_node: CUgraphNode,
}

/// The values of [`CUlaunchAttribute::id`] that are more than hints.
pub mod launch_attribute {
    pub const COOPERATIVE: u32 = 2;
    pub const CLUSTER_DIMENSION: u32 = 4;
    pub const PROGRAMMATIC_EVENT: u32 = 7;
    pub const PRIORITY: u32 = 8;
    pub const LAUNCH_COMPLETION_EVENT: u32 = 12;
    pub const DEVICE_UPDATABLE_KERNEL_NODE: u32 = 13;
    pub const SHARED_MEMORY_MODE: u32 = 18;

    // Where each may be set, in the table's CUDA version.
    pub const OF_STREAMS: &[u32] = &[1, 3, 8, 9, 10, 16];
    pub const OF_NODES: &[u32] = &[1, 2, 4, 5, 8, 9, 10, 11, 13, 14, 16, 17, 18];
    pub const OF_LAUNCHES: &[u32] = &[0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 18];
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_ARRAY_DESCRIPTOR {
    pub extent: [usize; 2],
    pub format: u32,
    pub channels: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_ARRAY3D_DESCRIPTOR {
    pub extent: [usize; 3],
    pub format: u32,
    pub channels: u32,
    pub flags: u32,
}

/// The values of [`CUDA_RESOURCE_DESC::kind`].
pub mod resource_type {
    pub const ARRAY: u32 = 0;
    pub const MIPMAP: u32 = 1;
    pub const LINEAR: u32 = 2;
    pub const PITCHED: u32 = 3;
}

/// The bits of [`CUDA_TEXTURE_DESC::flags`].
pub mod texture_flag {
    pub const READ_AS_INTEGER: u32 = 1;
    pub const NORMALIZED_COORDINATES: u32 = 2;
    pub const SRGB: u32 = 0x10;
    pub const EXACT_TRILINEAR: u32 = 0x20;
    pub const SEAMLESS_CUBEMAP: u32 = 0x40;
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_RESOURCE_DESC {
    pub kind: u32,
    /// An array's handle, or a device address. The next three fields go with an address.
    pub object: u64,
    pub format: u32,
    pub channels: u32,
    /// The bytes of linear memory, or the width, height and pitch of pitched memory.
    pub sizes: [usize; 3],
    pub reserved: [u32; 22],
    pub flags: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_TEXTURE_DESC {
    pub address_modes: [u32; 3],
    pub filter_mode: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter_mode: u32,
    pub level_bias: f32,
    pub level_range: [f32; 2],
    pub border: [u32; 4],
    pub reserved: [u32; 12],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct CUDA_CONDITIONAL_NODE_PARAMS {
    pub handle: u64,
    pub kind: u32,
    pub size: u32,
    pub bodies: *const CUgraph,
    pub context: CUcontext,
}
