//! Runs PTX on the CPU. It knows nothing of the driver: memory is a table of address ranges, and
//! whoever wants to see a kernel run passes an [`Observer`].
//!
//! ```text
//! text ─ parse ─► Module ─ translate, lower ─► Code ─ exec ─► Outcome
//!                          (a kernel's first launch)    └───► Observer
//! ```
//!
//! `math` defines what each instruction computes, and `ir` is the form that the stages share.

mod error;
mod exec;
pub mod ir;
mod limits;
mod lower;
pub mod math;
mod module;
mod observer;
mod parse;
mod program;
mod sample;
mod translate;
mod types;
mod usage;

pub use error::{
    BadAccess, Fault, FaultKind, Location, ParseError, ParseErrorKind, SourceLine, Unsupported,
};
pub use exec::{Launch, Memory, Outcome, Region};
pub use ir::{InstructionId, Reg};
pub use module::{Global, Kernel, KernelId, Module, Param};
pub use observer::{
    Access, AccessKind, Arrival, BlockId, LaneValues, Observer, Operand, Position, Site, Step,
    StepKind, Steps, Waiting, WarpSync,
};
pub use program::{Input, Listing, Program, SharedVariable};
pub use sample::Sampler;
pub use types::{Order, Scope, Space, Type};
pub use usage::{Certainty, PointerUse, Usage};

/// False when this crate was built at `opt-level = 0`, where kernels run many times slower.
pub const IS_OPTIMIZED: bool = !cfg!(unoptimized);
