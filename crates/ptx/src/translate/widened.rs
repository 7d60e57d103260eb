//! Takes back a compiler's widening of loads.
//!
//! To read three floats at a multiple of 16, a compiler loads a vector of four and ignores the last. That is safe on a
//! GPU even if the array ends after the third, but here it would be an overrun which the source does not have. So the
//! elements at the end of a vector that nothing reads are not loaded.

use super::Body;
use crate::ir::{Access, Action, Op, Regs};
use crate::types::Order;

impl Body {
    /// Cuts each plain load of a vector down to the last element that is read.
    pub fn trim_widened_loads(&mut self) {
        if self.is_unoptimized {
            return;
        }
        let mut is_read = vec![false; self.values.len()];
        let sources = self.ops.iter().flat_map(|op| op.src.iter());
        sources.for_each(|src| is_read[src.index()] = true);
        for op in std::mem::take(&mut self.ops) {
            // A load of which nothing is read has not been widened, and stays as it is.
            if let Action::Load(access) = op.action
                && access.order == Order::Weak
                && let Some(last) = op.dst.iter().rposition(|dst| is_read[dst.index()])
                && last + 1 < op.dst.len()
            {
                self.ops.extend(first_elements(&op, access, last + 1));
            } else {
                self.ops.push(op);
            }
        }
    }
}

/// The loads of a vector's first `count` elements. The size of an access is a power of two, so three take two loads.
fn first_elements(load: &Op, access: Access, count: usize) -> Vec<Op> {
    let whole = Access {
        alignment: (access.alignment).max(access.ty.bytes() as u8 * load.dst.len() as u8),
        ..access
    };
    let pieces = (0..).step_by(2).zip(load.dst[..count].chunks(2));
    let mut loads = Vec::from_iter(pieces.map(|(index, dst)| Op {
        action: Action::Load(match index {
            0 => whole,
            _ => whole.piece(index, load.dst.len()),
        }),
        dst: Regs::new(dst),
        ..*load
    }));
    // One that replaces the address goes last.
    loads.sort_by_key(|it| it.dst.contains(&load.src[0]));
    loads
}
