//! Checks the table against cudarc's declarations, at compile time.
//!
//! This is compiled with the tests only, so that a later cudarc can never break a user's build.
//! Types differ in name between the two, so it compares what the calling convention sees: the
//! number of parameters, and the size of each.

use cudarc::driver::sys;

use super::*;

/// A function that cudarc does not declare for its CUDA version is compared with itself.
macro_rules! check {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {
        #[allow(nonstandard_style, dead_code, clippy::too_many_arguments)]
        const _: () = {
            $(unsafe fn $symbol($(_: $type),*) -> Status { Status::SUCCESS })*
            let mut ours: &[&[usize]] = &[$(&[$(size_of::<$type>()),*]),*];
            {
                use sys::*;
                $({
                    const fn sizes<$($name,)* R>(_: unsafe fn($($name),*) -> R) -> &'static [usize] {
                        &const { [$(size_of::<$name>()),*] }
                    }
                    let (first, rest) = ours.split_first().unwrap();
                    assert!(equal(first, sizes($symbol)), concat!(stringify!($symbol), " differs"));
                    ours = rest;
                })*
            }
            assert!(ours.is_empty());
        };
    };
}
driver_functions!(check);

const fn equal(ours: &[usize], theirs: &[usize]) -> bool {
    match (ours, theirs) {
        ([a, ours @ ..], [b, theirs @ ..]) => *a == *b && equal(ours, theirs),
        _ => ours.is_empty() && theirs.is_empty(),
    }
}

const fn same_layout<A, B>() -> bool {
    size_of::<A>() == size_of::<B>() && align_of::<A>() == align_of::<B>()
}

macro_rules! fields {
    ($($ours:ty = $theirs:ty { $($($our:ident).+ = $their:ident),* })*) => {$(
        const _: () = {
            assert!(same_layout::<$ours, $theirs>());
            $(assert!(std::mem::offset_of!($ours, $($our).+) == std::mem::offset_of!($theirs, $their));)*
        };
    )*};
}

fields! {
    CUDA_MEMCPY2D = sys::CUDA_MEMCPY2D {
        src.memory_type = srcMemoryType, src.device = srcDevice, src.pitch = srcPitch,
        dst.x_in_bytes = dstXInBytes, dst.host = dstHost, width_in_bytes = WidthInBytes, height = Height
    }
    CUDA_MEMCPY3D = sys::CUDA_MEMCPY3D_PEER {
        src.memory_type = srcMemoryType, src.context = srcContext, src.height = srcHeight,
        dst.z = dstZ, dst.device = dstDevice, dst.pitch = dstPitch, depth = Depth
    }
    CUDA_MEMSET_NODE_PARAMS = sys::CUDA_MEMSET_NODE_PARAMS {
        pitch = pitch, value = value, element_size = elementSize, height = height
    }
    CUDA_KERNEL_NODE_PARAMS_v1 = sys::CUDA_KERNEL_NODE_PARAMS_v1 {
        block = blockDimX, shared_mem_bytes = sharedMemBytes, kernel_params = kernelParams, extra = extra
    }
}
