//! The PTX executor on its own, with no driver around it.

mod bad_ptx;
mod bases;
mod corners;
mod debug_info;
mod device;
mod fast_paths;
mod observer;
mod products;
mod random_kernel;
mod scheduling;
mod screen;
mod stepping;
mod widened_loads;

use ocannl_debug_ptx::{Call, Device, Launch, Memory, Outcome, Program};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

/// The line of [`module`] on which the body starts.
const BODY_LINE: u32 = 7;

/// A kernel `k` with a pointer in `%out`, its thread's number along x in `%t`, and spare registers.
fn module(body: &str) -> String {
    format!(
        "{HEADER}.func meet() {{ bar.sync 0; ret; }} .visible .entry k(.param .u64 out) {{
        .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %t, %r<16>; .reg .b64 %out, %d<8>;
        ld.param.u64 %out, [out]; mov.u32 %t, %tid.x;\n{body}\n}}"
    )
}

/// That kernel on a line of blocks, with `words` zeros for it to point to.
fn prepared(body: &str, blocks: u32, threads: u32, words: usize) -> (Device, Call) {
    let mut device = load(&module(body));
    let call = Call::new("k", [blocks, 1, 1], [threads, 1, 1]);
    let call = call.arg(device.upload(&vec![0_u32; words]));
    (device, call)
}

fn load(ptx: &str) -> Device {
    Device::load(ptx).unwrap_or_else(|error| panic!("{error}\n{ptx}"))
}

/// Launches on up to so many host threads, by one of the program's methods.
fn launch(
    device: &mut Device,
    call: &Call,
    threads: usize,
    method: impl FnOnce(&Program, &Launch<'_>, &dyn Memory) -> Outcome,
) -> Outcome {
    let call = Call {
        threads,
        ..call.clone()
    };
    device.launch_by(&call, method).unwrap()
}

/// The address that a call's one argument holds.
fn output(call: &Call) -> u64 {
    u64::from_le_bytes(call.arguments[0][..].try_into().unwrap())
}
