//! The C side of ocannl-debug: what the CUDA driver's interface is, what a module's bytes are, and
//! what the process around us looks like.

pub mod abi;
pub mod cuda;
mod elf;
pub mod host;
pub mod image;
pub mod libraries;
