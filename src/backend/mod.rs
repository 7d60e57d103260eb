//! What answers driver calls. Each backend is a table of driver functions.

pub mod cpu;
