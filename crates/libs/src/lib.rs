//! Our own versions of the libraries that NVIDIA builds on its driver.

pub mod cudart;
