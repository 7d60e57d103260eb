//! Buffers as tensors: their declared types and shapes, and their bytes.

use cudarc::driver::{CudaSlice, sys};
use ocannl_debug_sys::abi::{CUstream, Driver, Status};

use super::{Element, Error, Layout, Scalar, Shape};
use crate::driver::model::Buffer;
use crate::driver::{self, model};

/// Gives a buffer its type and shape in every later output: tensors, routine logs, graphs
/// and findings.
///
/// ```
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// ocannl_debug::init()?;
/// let stream = cudarc::driver::CudaContext::new(0)?.default_stream();
/// let image = stream.alloc_zeros::<u8>(3 * 32 * 32)?;
/// ocannl_debug::tensor::declare(&image, [3, 32, 32])?;
/// # Ok(()) }
/// ```
pub fn declare<T: Scalar>(
    buffer: &CudaSlice<T>,
    shape: impl Into<Vec<usize>>,
) -> Result<(), Error> {
    let shape = Shape::from(shape.into()).fit(buffer.len())?.shape;
    if buffer.is_empty() || driver::connected().is_none() {
        return Ok(());
    }
    declare_at(crate::names::address_of(buffer), T::ELEMENT, shape)
}

/// The same for the buffer that starts at a device address, with any version of cudarc. The shape
/// may leave the buffer's end unused.
pub fn declare_at(
    address: sys::CUdeviceptr,
    element: Element,
    shape: impl Into<Vec<usize>>,
) -> Result<(), Error> {
    if driver::connected().is_none() {
        return Ok(());
    }
    let layout = Layout {
        element,
        shape: shape.into(),
    };
    let Some(buffer) = driver::buffer_at(address).filter(|buffer| buffer.start == address) else {
        return Err(Error::Device(format!("no buffer starts at {address:#x}")));
    };
    if layout.bytes() > buffer.new.bytes {
        let (needed, found) = (layout.bytes(), buffer.new.bytes);
        return Err(Error::Shape(format!(
            "{layout} takes {needed} bytes, but the buffer has {found}"
        )));
    }
    driver::declare(buffer.new.buffer, layout);
    Ok(())
}

/// The layout that was declared; else one dimension of the type `inferred`, or of bytes.
pub fn layout_of(buffer: &Buffer, inferred: Option<Element>) -> Layout {
    let declared = model().layout(buffer.new.buffer).cloned();
    declared.unwrap_or_else(|| Layout::flat(inferred.unwrap_or(Element::U8), buffer.new.bytes))
}

/// Copies memory as it is now, unobserved. This uses a stream of its own, so it waits for no work
/// and spoils no capture.
pub fn read(driver: &Driver, address: u64, bytes: u64) -> Result<Vec<u8>, Status> {
    const NON_BLOCKING: u32 = 1;
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(bytes as usize)
        .map_err(|_| Status::OUT_OF_MEMORY)?;
    contents.resize(bytes as usize, 0_u8);
    let mut stream = CUstream(0);
    // SAFETY: the stream is ours, and `contents` has `bytes` bytes and outlives the copy, which is
    // waited for. The driver checks `address`.
    driver.beside_captures(|| unsafe {
        driver.cuStreamCreate(&mut stream, NON_BLOCKING).result()?;
        let copied = driver.cuMemcpyAsync(
            contents.as_mut_ptr() as u64,
            address,
            contents.len(),
            stream,
        );
        let waited = driver.cuStreamSynchronize(stream);
        driver.cuStreamDestroy_v2(stream);
        copied.result().and(waited.result())
    })?;
    Ok(contents)
}
