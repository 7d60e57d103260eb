//! Checks the table against cudarc's declarations, at compile time.
//!
//! This is compiled with the tests only, so that a later cudarc can never break a user's build.
//! Types differ in name between the two, so it compares what the calling convention sees: the
//! number of parameters, and the size and alignment of each.

use cudarc::driver::sys;

use super::*;

/// A function that cudarc does not declare for its CUDA version is compared with itself.
macro_rules! check {
    ($($symbol:ident = $plain:ident($($name:ident: $type:ty),*),
        $since:literal, $stream:ident, $importance:ident, $channels:tt;)*) => {
        #[allow(non_snake_case, dead_code, clippy::too_many_arguments)]
        mod ours {
            use super::super::*;
            $(pub unsafe fn $symbol($(_: $type),*) -> Status { Status::SUCCESS })*
        }
        $(
            #[allow(unused_imports, non_camel_case_types, clippy::too_many_arguments)]
            const _: () = {
                const fn compare<$($name,)* R>(_: unsafe fn($($name),*) -> R) {
                    $(assert!(
                        same_layout::<$name, $type>(),
                        concat!(stringify!($symbol), " differs in ", stringify!($name)),
                    );)*
                    assert!(same_layout::<R, Status>());
                }
                use ours::$symbol;
                {
                    use sys::*;
                    compare($symbol);
                }
            };
        )*
    };
}
driver_functions!(check);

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
