//! What a screen needs to know of a kernel's code, before any launch.

use std::collections::BTreeSet;

use crate::ir::{Action, Op};
use crate::{Listing, Order, Space};

pub struct Survey {
    /// The logarithm of the smallest access to global, shared and local memory.
    pub grains: [u32; 3],
    /// The offsets of the parameters that it writes through, unless some store has no such origin.
    pub written: Option<BTreeSet<u32>>,
    /// Whether it looks at what an ordered access to global memory gives, so that the order of its blocks may matter.
    pub depends_on_order: bool,
}

fn may_access(op: &Op, space: Space) -> bool {
    (op.action.access()).is_some_and(|access| access.space.is_none_or(|it| it == space))
}

impl Survey {
    pub fn of(listing: &Listing) -> Survey {
        let accesses = |space| listing.ops().iter().filter(move |op| may_access(op, space));
        let writes = || {
            accesses(Space::Global)
                .filter(|op| matches!(op.action, Action::Store(_) | Action::Atomic(..)))
        };
        let size = |op: &Op| op.transfer().map(|(_, size)| size);
        let pointers = |op: &Op| listing.pointers(op.instruction);
        let has_origin = |op: &Op| {
            !pointers(op).is_empty()
                || listing
                    .bases(op.instruction, Space::Global)
                    .next()
                    .is_some()
        };
        let ordered = || {
            accesses(Space::Global)
                .filter(|op| op.action.access().is_some_and(|it| it.order != Order::Weak))
        };
        Survey {
            grains: [Space::Global, Space::Shared, Space::Local]
                .map(|space| accesses(space).filter_map(size).min().unwrap_or(32).ilog2()),
            written: (writes().all(has_origin))
                .then(|| writes().flat_map(pointers).copied().collect()),
            depends_on_order: ordered().any(|op| !op.dst.is_empty()),
        }
    }
}
