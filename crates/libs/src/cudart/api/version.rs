//! Versions, the driver's entry points and the driver's log. None of these needs a device.

use super::prelude::*;
use crate::cudart::Version;

forward! { layer:
    cudaDriverGetVersion(out) => cuDriverGetVersion;
    cudaLogsRegisterCallback(function, data, out) => cuLogsRegisterCallback;
    cudaLogsUnregisterCallback(callback) => cuLogsUnregisterCallback;
}

pub fn cudaRuntimeGetVersion(_: &Runtime, out: Ptr) -> Result {
    out.write(Version::Thirteen.number())
}

pub fn cudaRuntimeGetVersion_12(_: &Runtime, out: Ptr) -> Result {
    out.write(Version::Twelve.number())
}

pub fn cudaGetDriverEntryPointByVersion(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    version: u32,
    flags: u64,
    found: Ptr,
) -> Result {
    const PER_THREAD: u64 = 2;
    let flags = match (flags, rt.stream) {
        (0, DefaultStream::PerThread) => PER_THREAD,
        _ => flags,
    };
    call!(
        rt.started()?,
        cuGetProcAddress_v2(name, out, version, flags, found)
    )
}

pub fn cudaGetDriverEntryPoint(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    flags: u64,
    found: Ptr,
) -> Result {
    cudaGetDriverEntryPointByVersion(
        rt,
        name,
        out,
        Version::Thirteen.number() as u32,
        flags,
        found,
    )
}

pub fn cudaGetDriverEntryPoint_12(
    rt: &Runtime,
    name: Ptr,
    out: Ptr,
    flags: u64,
    found: Ptr,
) -> Result {
    cudaGetDriverEntryPointByVersion(rt, name, out, Version::Twelve.number() as u32, flags, found)
}
