//! What these tests share: a started runtime, and all that the other crates' tests have too.

use std::sync::Arc;

use cudarc::driver::CudaContext;
pub use test_support::*;

/// Starts the runtime on the CPU backend, unless `OCANNL_BACKEND` says otherwise.
pub fn init() {
    let builder = ocannl_debug::builder().prefixed_flags_only();
    builder
        .default("backend", "cpu")
        .default("no_config_file", true)
        .init()
        .unwrap();
}

/// The primary context of device 0, after [`init`].
pub fn context() -> Arc<CudaContext> {
    init();
    CudaContext::new(0).unwrap()
}
