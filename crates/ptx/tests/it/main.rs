//! The PTX executor on its own, with no driver around it.

mod bad_ptx;
mod corners;
mod device;
mod fast_paths;
mod observer;
mod random_kernel;
mod scheduling;

use device::{Call, Device};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// The line of [`module`] on which the body starts.
const BODY_LINE: u32 = 7;

/// A kernel `k` with a pointer in `%out`, its thread's number along x in `%t`, and spare registers.
fn module(body: &str) -> String {
    format!(
        "{HEADER}.visible .entry k(.param .u64 out) {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<16>; .reg .b64 %out, %d<8>;
        ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;\n{body}\n}}"
    )
}

/// That kernel on a line of blocks, with `words` zeros for it to point to.
fn prepared(body: &str, blocks: u32, threads: u32, words: usize) -> (Device, Call) {
    let mut device = Device::new(&module(body));
    let arguments = vec![device.upload(&vec![0_u32; words])];
    (
        device,
        Call {
            kernel: "k",
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            arguments,
        },
    )
}
