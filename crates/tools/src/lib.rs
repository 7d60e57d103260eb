//! What ocannl-debug does with the calls and the kernels that it observes.

pub mod build_output;
pub mod callgrind;
pub mod check;
pub mod debugger;
pub mod replay;
pub mod routine;
