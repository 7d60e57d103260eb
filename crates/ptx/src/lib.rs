#![cfg_attr(feature = "executor", doc = include_str!("../README.md"))]
#![cfg_attr(
    not(feature = "executor"),
    doc = "Parses and analyzes PTX.",
    allow(dead_code)
)]

mod byte_set;
mod debug_info;
#[cfg(feature = "executor")]
mod device;
mod error;
#[cfg(feature = "executor")]
mod exec;
mod heap;
pub mod ir;
mod launch;
mod limits;
mod listing;
mod lower;
pub mod math;
mod module;
mod observer;
mod parse;
mod program;
mod provenance;
mod sample;
#[cfg(feature = "executor")]
mod screen;
mod screening;
pub mod texture;
mod translate;
mod types;

pub use byte_set::ByteSet;
pub use debug_info::{DebugInfo, Loc};
#[cfg(feature = "executor")]
pub use device::{BadCall, Call, Device};
pub use error::{
    BadAccess, Fault, FaultKind, Location, ParseError, ParseErrorKind, SourceLine, Unsupported,
};
#[cfg(feature = "executor")]
pub use exec::{Activation, Intent, Stepper, Thread, Turn, Watch, between_screens};
pub use heap::{Heap, HeapBlock, HeapCall};
pub use ir::{InstructionId, Reg};
pub use launch::{Launch, Memory, Outcome, Region, Services};
pub use listing::{Input, Listing, SharedVariable};
pub use lower::{Register, Routine};
pub use module::{Global, Kernel, KernelId, Module, Param};
pub use observer::{
    Access, AccessKind, Arrival, BlockId, KernelObserver, LaneValues, Operand, Position, Site,
    Step, StepKind, Steps, Waiting, WarpSync,
};
pub use program::Program;
pub use provenance::{Base, Certainty, PointerUse, Usage};
pub use sample::Sampler;
pub use screening::{Alarm, Footprint, Masks, Screening};
pub use types::{Order, Scope, Space, Type, bits};

/// False when this crate was built at `opt-level = 0`, where kernels run many times slower.
pub const IS_OPTIMIZED: bool = !cfg!(unoptimized);
