//! What ocannl-debug does with the calls and the kernels that it observes.

// Without the executor, nothing installs the parts that look into a running kernel.
#![cfg_attr(not(feature = "executor"), allow(dead_code))]

pub mod build_output;
pub mod callgrind;
pub mod check;
pub mod debugger;
mod params;
#[cfg(feature = "executor")]
pub mod replay;
pub mod routine;
