//! Has callgrind count the launches that `profile_kernels` names.

use ocannl_debug_core::callgrind::profile_kernel;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed};

/// Makes a region of each such launch. It is the innermost observer.
pub struct ProfiledKernels;

impl CallObserver for ProfiledKernels {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let _region = call
            .launch()
            .and_then(|it| profile_kernel(it.kernel.names()));
        proceed();
    }
}
