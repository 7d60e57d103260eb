//! The layer between a program and its CUDA driver and compiler. It decodes each call, keeps a
//! model of what is alive, and passes both to observers.

pub mod call_log;
pub mod call_site;
pub mod cubins;
pub mod driver;
pub mod execution;
pub mod exports;
pub mod failures;
pub mod frameworks;
pub mod memory;
pub mod names;
pub mod nvrtc;
pub mod nvtx;
pub mod settings;
pub mod source;
pub mod tensor;
pub mod work;

/// The CUDA version that the program's cudarc was built for.
pub use cudarc::driver::sys::CUDA_VERSION as CUDARC_VERSION;

/// Whether that cudarc has its modules for cuBLAS, cuBLASLt and cuRAND.
pub fn cudarc_libraries() -> [bool; 3] {
    macro_rules! has {
        ($($module:ident::$handle:ident),*) => {[$({
            #[allow(dead_code)]
            mod $module {
                pub struct $handle;
            }
            {
                // In this scope, cudarc's module hides the empty one.
                #[allow(unused_imports)]
                use cudarc::*;
                size_of::<$module::$handle>() > 0
            }
        }),*]};
    }
    has!(cublas::CudaBlas, cublaslt::CudaBlasLT, curand::CudaRng)
}
