//! Device memory: one address space, in which allocations lie far apart.
//!
//! A device address is no host address, so neither can be taken for the other. Memory that both
//! sides use (pinned, managed, registered) has its host address on the device too.

mod allocation;
mod budget;
mod space;
mod storage;
mod transfer;
mod view;
mod virtual_memory;

pub use allocation::{Allocation, DeviceSet, Kind, Owner, Pool};
pub use budget::Budget;
pub use space::{GraphAllocation, allocate, find, free, free_all_of, inspect, register};
pub use transfer::{Fill, Row, Transfer, Word};
pub use view::View;
pub use virtual_memory::{GRANULARITY, VirtualMemory};
