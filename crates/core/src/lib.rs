//! The settings and the logging of ocannl-debug. Programs name them through that crate.

pub mod callgrind;
pub mod config;
pub mod glob;
pub mod guest;
pub mod logging;
pub mod own_crates;
pub mod size;
