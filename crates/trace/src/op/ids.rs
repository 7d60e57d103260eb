//! The numbers that stand for the driver's objects. They count up in order of creation and are
//! never reused, so that two runs of a program read alike.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::spell::{Spell, display, spell};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident $prefix:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// Stands for a handle that is null, or that we never saw being made.
            pub const UNKNOWN: Self = Self(0);
        }

        impl Spell for $name {
            fn spell(&self, out: &mut impl Write) -> fmt::Result {
                match *self {
                    Self::UNKNOWN => concat!($prefix, "#?").spell(out),
                    Self(number) => spell!(out, concat!($prefix, "#"), number),
                }
            }
        }

        display!($name);
    )*};
}

ids! {
    /// An allocation.
    BufferId "buf",
    /// A context.
    ContextId "ctx",
    /// An event.
    EventId "event",
    /// A graph, and the executable graphs made from it.
    GraphId "graph",
    /// A kernel of one module.
    KernelId "kernel",
    /// A module or a library.
    ModuleId "module",
}

/// A stream. Each device numbers its own, from 0 for the default stream of its first context.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamId {
    pub device: u16,
    pub index: u32,
}

impl StreamId {
    /// Stands for a handle that we never saw being made, and for the stream of a graph's node.
    pub const UNKNOWN: Self = Self {
        device: 0,
        index: u32::MAX,
    };
}

impl Spell for StreamId {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        match (*self, self.device) {
            (Self::UNKNOWN, _) => "?".spell(out),
            (_, 0) => self.index.spell(out),
            (_, device) => spell!(out, self.index, "@device", u32::from(device)),
        }
    }
}

/// Something that can have a name.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Subject {
    Buffer(BufferId),
    Stream(StreamId),
    Event(EventId),
    Kernel(KernelId),
}

impl Spell for Subject {
    fn spell(&self, out: &mut impl Write) -> fmt::Result {
        match self {
            Self::Buffer(id) => id.spell(out),
            Self::Stream(id) => id.spell(out),
            Self::Event(id) => id.spell(out),
            Self::Kernel(id) => id.spell(out),
        }
    }
}

display!(StreamId, Subject);
