//! What a *screen* is asked, and what it answers.
//!
//! Most launches are correct, and to show an observer every event of those is a waste. A screened launch runs
//! optimized and on every host thread, while a few cheap tests look for whatever might interest the observer. They
//! may raise a false alarm, but must miss nothing. After an alarm the launch is undone, so that it can be observed.

use std::ops::Range;

use crate::{AccessKind, ByteSet, Type};

/// Gives masks for the values of a type that a store or an atomic writes.
pub type Masks = Box<dyn Fn(AccessKind, Type) -> Vec<u64> + Sync>;

/// What raises an alarm. Any fault does, and so does a wait for another thread's store, a barrier that is not for a
/// whole block, and a call of one of the driver's functions.
#[derive(Default)]
pub struct Screening {
    /// Accesses that conflict, with no barrier of their block or their whole warp between them.
    pub races: bool,
    /// Whether volatile accesses are safe among themselves, as atomics are. This spares those an alarm.
    pub trusts_volatile: bool,
    /// A read of shared or local memory that nothing has written.
    pub unwritten: bool,
    /// Threads that meet at different places or with different masks, that store and then skip a barrier, or that
    /// shuffle from a lane which takes no part.
    pub meetings: bool,
    /// An access outside the shared or local variable that its address comes from.
    pub variables: bool,
    /// An access outside the range for the 64-bit word of the parameters that its address comes from.
    pub arguments: Vec<Option<Range<u64>>>,
    /// A value that goes to global memory, and has all the bits of one of its masks.
    pub values: Vec<Masks>,
    /// Whether [`Footprint::read`] is wanted. If not, it may lack bytes.
    pub wants_reads: bool,
    /// Whether [`Footprint::inputs`] is.
    pub wants_inputs: bool,
    /// Says whether the host may be using the memory at an address. An ordered access to that cannot be undone.
    pub is_shared_with_host: Option<fn(u64) -> bool>,
}

/// Why a launch has to be observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each has its text")]
pub enum Alarm {
    #[error("something needs to see its every step")]
    Asked,
    #[error("it ends in a fault")]
    Fault,
    #[error("an access may be outside its variable or its part")]
    Bounds,
    #[error("two accesses may race")]
    Race,
    #[error("it reads memory that nothing wrote")]
    Unwritten,
    #[error("its threads may not meet where they should")]
    Meeting,
    #[error("it may store a value that is not finite")]
    Value,
    #[error("it touches bytes that a check is watching")]
    Footprint,
    #[error("it seems to wait for another thread, another launch or the host")]
    Waits,
    #[error("it has {0}")]
    Has(&'static str),
}

/// The bytes of global and constant memory that a screened launch has touched.
#[derive(Default)]
pub struct Footprint {
    /// By plain loads.
    pub read: ByteSet,
    /// By plain stores.
    pub written: ByteSet,
    /// By atomics, and by loads and stores that are volatile or ordered.
    pub ordered: ByteSet,
    /// By any store or atomic.
    pub changed: ByteSet,
    /// All that it may have read before writing them.
    pub inputs: ByteSet,
    /// Whether it had a fence for more than a block, or acquired or released global memory.
    pub has_fenced: bool,
}
