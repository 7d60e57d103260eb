//! The layer between a program and its CUDA driver and compiler. It decodes each call, keeps a
//! model of what is alive, and passes both to observers.

pub mod driver;
pub mod exports;
pub mod names;
pub mod nvrtc;
pub mod observers;
pub mod probe;
pub mod source;
pub mod tensor;
