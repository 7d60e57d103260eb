//! What answers driver calls. Each backend is a table of driver functions.

pub mod cpu;
pub mod cuda;

use crate::abi::Driver;

/// The table of the CPU backend.
pub fn cpu_driver() -> Driver {
    // SAFETY: the backend checks each of its functions against its row at compile time.
    unsafe { Driver::new(|function| Some(cpu::symbol(function) as usize)) }
}
