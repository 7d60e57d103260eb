//! Takes back a compiler's widening of loads.
//!
//! To read three floats at a multiple of 16, a compiler loads a vector of four and ignores the last. That is safe on a
//! GPU even if the array ends after the third, but here it would be an overrun which the source does not have. So such
//! a fourth element is not loaded.
//!
//! A compiler widens only to the shortest vector that holds what it needs. If the third element is not read either,
//! it is the source that asked for all four, and the load stays whole so that its overrun is found.

use super::Body;
use crate::ir::{Access, Action, Op, Regs};
use crate::types::Order;

impl Body {
    /// Cuts each plain load of four elements down to three, if the third is read and nothing uses the fourth.
    pub fn trim_widened_loads(&mut self) {
        if self.is_unoptimized {
            return;
        }
        // These cover the whole function, so the order in which its operations run does not matter.
        let mut is_read = vec![false; self.values.len()];
        let mut writes = vec![0_u32; self.values.len()];
        for op in &self.ops {
            op.src.iter().for_each(|src| is_read[src.index()] = true);
            op.dst.iter().for_each(|dst| writes[dst.index()] += 1);
        }
        for op in std::mem::take(&mut self.ops) {
            if let Action::Load(access) = op.action
                && access.order == Order::Weak
                && let [_, _, third, fourth] = op.dst[..]
                && is_read[third.index()]
                && !is_read[fourth.index()]
                // Otherwise a debugger would show the value from the other write.
                && writes[fourth.index()] == 1
            {
                self.ops.extend(first_three(&op, access));
            } else {
                self.ops.push(op);
            }
        }
    }
}

/// The size of an access is a power of two, so three elements take two loads.
fn first_three(load: &Op, access: Access) -> [Op; 2] {
    let part = |access, dst| Op {
        action: Action::Load(access),
        dst: Regs::new(dst),
        ..*load
    };
    let alignment = access.alignment.max(access.piece(0, 4).alignment);
    let aligned_as_whole = Access {
        alignment,
        ..access
    };
    let pair = part(aligned_as_whole, &load.dst[..2]);
    let third = part(access.piece(2, 4), &load.dst[2..3]);
    // One that replaces the address goes last.
    if pair.dst.contains(&load.src[0]) {
        [third, pair]
    } else {
        [pair, third]
    }
}
