//! What our other libraries take from the runtime, as NVIDIA's do from a copy of their own.

use std::ffi::CStr;

use ocannl_debug_layer::driver::behalf;
use ocannl_debug_sys::abi::{DefaultStream, Status};

use super::api;
use super::args::Ptr;
use super::runtime::Runtime;

fn runtime(name: &'static CStr) -> Runtime {
    let stream = DefaultStream::Legacy;
    Runtime { name, stream }
}

/// Starts the driver, and so the log, for a message that may come before any other call.
pub fn start_log() {
    _ = runtime(c"").started();
}

/// Gives the thread a context, if it has none.
pub fn enter_context(name: &'static CStr) -> Result<(), Status> {
    runtime(name)
        .in_context()
        .map(drop)
        .map_err(|error| Status(error.0))
}

/// Copies so many rows of so many bytes, between two places that each have a pitch. With a stream, it does
/// not wait.
pub fn copy_rows(
    name: &'static CStr,
    (to, to_pitch): (usize, usize),
    (from, from_pitch): (usize, usize),
    [width, height]: [usize; 2],
    stream: Option<usize>,
) -> Result<(), Status> {
    let (rt, to, from) = (&runtime(name), Ptr(to), Ptr(from));
    let kind = api::BY_ADDRESS;
    let copy = || match stream {
        Some(it) => api::cudaMemcpy2DAsync(
            rt,
            to,
            to_pitch,
            from,
            from_pitch,
            width,
            height,
            kind,
            Ptr(it),
        ),
        None => api::cudaMemcpy2D(rt, to, to_pitch, from, from_pitch, width, height, kind),
    };
    behalf::of(Some(name), copy).map_err(|error| Status(error.0))
}
