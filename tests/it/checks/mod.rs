//! Each check finds its faults, on the right line, and is silent about correct code.

/// Launches one row of blocks. As a macro, it leaves the call site with its user.
#[collapse_debuginfo(yes)]
macro_rules! launch {
    ($kernel:expr, [$grid:expr, $block:expr, $shared:expr], $stream:expr, $($arg:expr),*) => {
        call!(cuLaunchKernel($kernel, $grid, 1, 1, $block, 1, 1, $shared, $stream, args![$($arg),*].as_mut_ptr(), null_mut()))
    };
}

pub mod kernels;
mod libraries;
mod model;
mod narrowed;
mod outputs;
mod packed;
mod padding;
mod pinned;
mod programs;
mod screened;
mod unusual_calls;
mod waits;

use ocannl_debug::check::Finding;

use crate::driver::harness::*;
use crate::support::{Child, child};

/// The elements in each buffer.
const N: usize = 100;
const BYTES: usize = 4 * N;

/// A child on the CPU backend, which can read the kernels' sources.
pub fn checked(checks: &str) -> Child {
    child()
        .set("backend", "cpu")
        .set("checks", checks)
        .file("tests/data/checks/faults.cu", kernels::SOURCE)
}

fn unwritten() -> CUdeviceptr {
    get!(|out| cuMemAlloc_v2(out, BYTES))
}

fn zeros() -> CUdeviceptr {
    upload(&[0; N])
}

/// Fails with every complaint of a table at once.
#[track_caller]
fn assert_none(complaints: impl Iterator<Item = String>) {
    let complaints: Vec<_> = complaints.collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}

fn complaint(name: &str, expected: &str, findings: &[Finding]) -> String {
    let found: Vec<_> = findings.iter().map(ToString::to_string).collect();
    format!(
        "!!! {name}: expected {expected}, and found:\n{}",
        found.join("\n")
    )
}
