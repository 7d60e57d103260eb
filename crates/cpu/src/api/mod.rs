//! The driver functions that are implemented, each under its C name.
//!
//! They take the locked driver and then the C arguments, as the types that `args` converts to.
//! Where an older symbol has the same signature and meaning, it is an alias of the newer.

#![allow(non_snake_case, clippy::too_many_arguments)]

mod allocation;
mod array;
mod capture;
mod conditional;
mod context;
mod copy;
mod device;
mod event;
mod function;
mod graph;
mod graph_exec;
mod graph_node;
mod launch;
mod library;
mod module;
mod pointer;
mod pool;
mod stream;
mod texture;
mod user_object;
mod virtual_memory;

pub use self::allocation::*;
pub use self::array::*;
pub use self::capture::*;
pub use self::conditional::*;
pub use self::context::*;
pub use self::copy::*;
pub use self::device::*;
pub use self::event::*;
pub use self::function::*;
pub use self::graph::*;
pub use self::graph_exec::*;
pub use self::graph_node::*;
pub use self::launch::*;
pub use self::library::*;
pub use self::module::*;
pub use self::pointer::*;
pub use self::pool::*;
pub use self::stream::*;
pub use self::texture::*;
pub use self::user_object::*;
pub use self::virtual_memory::*;

/// What nearly every file here needs.
mod prelude {
    pub(super) use crate::args::{Array, ArrayOut, Untyped};
    pub(super) use crate::state::{Cpu, fresh_handle};
    pub(super) use crate::work::Work;
    pub(super) use crate::{Result, valid};
    pub(super) use ocannl_debug_sys::abi::*;

    /// Answers through an output argument that the program may leave null.
    pub(super) fn optionally<T>(out: Option<&mut T>, value: T) {
        if let Some(out) = out {
            *out = value;
        }
    }
}
