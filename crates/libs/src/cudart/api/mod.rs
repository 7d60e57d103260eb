//! The runtime's functions that are implemented, each under the name that the table gives its body.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod array;
mod copy;
mod device;
mod graph;
mod graph_node;
mod kernel;
mod launch;
mod memory;
mod stream;
mod texture;
mod transfer;
mod version;

pub use self::array::*;
pub use self::copy::*;
pub use self::device::*;
pub use self::graph::*;
pub use self::graph_node::*;
pub use self::kernel::*;
pub use self::launch::*;
pub use self::memory::*;
pub use self::stream::*;
pub use self::texture::*;
pub use self::transfer::BY_ADDRESS;
pub use self::version::*;

/// What nearly every file here needs.
mod prelude {
    pub(super) use ocannl_debug_sys::abi::*;

    pub(super) use crate::cudart::Result;
    pub(super) use crate::cudart::args::{Ptr, ask, call, forward};
    pub(super) use crate::cudart::errors::Error;
    pub(super) use crate::cudart::runtime::Runtime;
    pub(super) use crate::cudart::types::*;

    /// The runtime's answer to most bad arguments, unless `condition` holds.
    pub(super) fn valid(condition: bool) -> Result {
        condition.then_some(()).ok_or(Error::INVALID_VALUE)
    }
}
