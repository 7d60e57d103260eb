//! Names for buffers, streams and events.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DevicePtr, sys};
use ocannl_debug_sys::abi::{CUcontext, CUevent, CUstream};

use crate::driver::{self, Named};

/// Names a buffer, a stream or an event in every output, in place of `buf#2` or `stream=1`.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// ocannl_debug::init()?;
/// let stream = cudarc::driver::CudaContext::new(0)?.new_stream()?;
/// let weights = stream.alloc_zeros::<f32>(1024)?;
/// ocannl_debug::name(&stream, "upload");
/// ocannl_debug::name(&weights, "weights");
/// # Ok(()) }
/// ```
pub fn name(object: &impl Nameable, name: impl AsRef<str>) {
    if driver::connected().is_some() {
        driver::name(object.named(), name.as_ref());
    }
}

/// What [`name`] takes: cudarc's `CudaSlice`, `CudaStream` and `CudaEvent`, or, with any version of
/// cudarc, a device address anywhere in a buffer.
pub trait Nameable {
    #[doc(hidden)]
    fn named(&self) -> Named;
}

impl Nameable for sys::CUdeviceptr {
    fn named(&self) -> Named {
        Named::Buffer(*self)
    }
}

impl<T> Nameable for CudaSlice<T> {
    fn named(&self) -> Named {
        Named::Buffer(address_of(self))
    }
}

/// Where a buffer starts. Asking is no use of it, so this neither waits nor records an event.
pub(crate) fn address_of<T>(buffer: &CudaSlice<T>) -> sys::CUdeviceptr {
    let (address, record_use) = driver::without_waits(|| buffer.device_ptr(buffer.stream()));
    std::mem::forget(record_use);
    address
}

impl Nameable for CudaStream {
    fn named(&self) -> Named {
        Named::Stream(
            CUstream(self.cu_stream() as usize),
            CUcontext(self.context().cu_ctx() as usize),
        )
    }
}

impl Nameable for CudaEvent {
    fn named(&self) -> Named {
        Named::Event(CUevent(self.cu_event() as usize))
    }
}

impl<T: Nameable> Nameable for Arc<T> {
    fn named(&self) -> Named {
        T::named(self)
    }
}
