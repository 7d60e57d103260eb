//! What a tensor can be taken from: the host's slices, and cudarc's.

use cudarc::driver::sys::CUstreamCaptureStatus;
use cudarc::driver::{CudaSlice, CudaView, CudaViewMut, DevicePtr, DriverError, result};
use ocannl_debug_trace::op::{Names, Subject};
use zerocopy::IntoBytes;

use super::{Error, Scalar, Shape, Tensor};
use crate::driver::model;

/// A `CudaSlice`, `CudaView` or `CudaViewMut`, or a slice, array or `Vec`, of any [`Scalar`].
pub trait Source {
    #[doc(hidden)]
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error>;
}

impl<T: Scalar> Source for [T] {
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
        Tensor::from_bytes(T::ELEMENT, self.as_bytes(), shape)
    }
}

impl<T: Scalar, const N: usize> Source for [T; N] {
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
        self.as_slice().snapshot(shape)
    }
}

impl<T: Scalar> Source for Vec<T> {
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
        self.as_slice().snapshot(shape)
    }
}

impl<S: Source + ?Sized> Source for &S {
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
        S::snapshot(self, shape)
    }
}

impl<S: Source + ?Sized> Source for &mut S {
    fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
        S::snapshot(self, shape)
    }
}

macro_rules! device_sources {
    ($($slice:ty),*) => {$(
        impl<T: Scalar> Source for $slice {
            fn snapshot(&self, shape: Shape) -> Result<Tensor<'_>, Error> {
                from_device(self, shape)
            }
        }
    )*};
}

device_sources!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);

fn from_device<T: Scalar>(
    slice: &impl DevicePtr<T>,
    mut shape: Shape,
) -> Result<Tensor<'static>, Error> {
    let (address, bytes) = download(slice)?;
    let model = model();
    // Only a whole buffer goes by the buffer's name and shape.
    let whole = model.buffers.holding(address).filter(|buffer| {
        buffer.freed_at.is_none()
            && (buffer.start, buffer.new.bytes) == (address, bytes.len() as u64)
    });
    let id = whole.map(|buffer| buffer.new.buffer);
    if let Some(declared) = id.and_then(|id| model.layout(id))
        && shape.is_own()
        && declared.element == T::ELEMENT
    {
        shape = Shape::strided(&*declared.shape, super::shape::row_major(&declared.shape));
    }
    let name = id
        .and_then(|id| model.name(Subject::Buffer(id)))
        .map(String::from);
    Ok(Tensor {
        name,
        ..Tensor::from_bytes(T::ELEMENT, bytes, shape)?
    })
}

/// A slice's address and bytes. This goes through cudarc, so that it waits for the last writer as
/// any other copy would.
fn download<T>(slice: &impl DevicePtr<T>) -> Result<(u64, Vec<u8>), Error> {
    let failed = |error: DriverError| {
        Error::Device(format!("cannot copy the tensor from the device: {error}"))
    };
    let stream = slice.stream();
    stream.context().bind_to_thread().map_err(failed)?;
    if stream.capture_status().map_err(failed)?
        != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE
    {
        return Err(Error::Device(
            "the tensor has no values yet, as its stream is being captured".into(),
        ));
    }
    let mut bytes = vec![0; slice.num_bytes()];
    let (address, _record_read) = slice.device_ptr(stream);
    if !bytes.is_empty() {
        // SAFETY: `bytes` is as long as the slice, and outlives the copy, which is waited for.
        unsafe { result::memcpy_dtoh_async(&mut bytes, address, stream.cu_stream()) }
            .map_err(failed)?;
        stream.synchronize().map_err(failed)?;
    }
    Ok((address, bytes))
}
