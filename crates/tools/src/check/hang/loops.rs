//! Finds the loops of a kernel that a thread may be trapped in.
//!
//! A loop is taken whole, with all those around it, so a thread that waits now and then in the
//! course of some longer work is in no trap.

use std::collections::BTreeSet;

use ocannl_debug_ptx::ir::{Action, Op};
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{Listing, Reg};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trap {
    /// It changes no memory, so a thread whose registers repeat cannot leave it by itself.
    Idle,
    /// It has no way out.
    Closed,
}

type Counters = BTreeSet<usize>;

pub struct Loops {
    listing: Listing,
    /// The kernel's own operations. A function's loop may be entered again and again.
    own: Counters,
    by_line: FxHashMap<u32, Option<Trap>>,
}

impl Loops {
    pub fn new(listing: Listing) -> Self {
        Self {
            own: listing.ahead(listing.entry()),
            listing,
            by_line: FxHashMap::default(),
        }
    }

    /// Whether the instruction on this PTX line is in any loop.
    pub fn repeats(&self, line: u32) -> bool {
        let ops = self.listing.ops();
        (0..ops.len())
            .filter(|&pc| self.line_of(pc) == line)
            .any(|pc| self.listing.ahead(pc).contains(&pc))
    }

    fn line_of(&self, pc: usize) -> u32 {
        let instruction = self.listing.ops()[pc].instruction;
        self.listing.location(instruction).ptx_line
    }

    /// The trap that the instruction on this PTX line is in.
    pub fn trap_at(&mut self, line: u32) -> Option<Trap> {
        if !self.by_line.contains_key(&line) {
            // An instruction may be several operations, and inlined in several places.
            let on_line = (0..self.listing.ops().len()).filter(|&pc| self.line_of(pc) == line);
            let weakest = on_line.map(|pc| self.trap_around(pc)).min().flatten();
            self.by_line.insert(line, weakest);
        }
        self.by_line[&line]
    }

    fn trap_around(&self, pc: usize) -> Option<Trap> {
        let ops = self.listing.ops();
        let ahead = self.listing.ahead(pc);
        let body = &ahead & &self.listing.behind(pc);
        // A function may end its thread.
        let calls = body
            .iter()
            .any(|&pc| matches!(ops[pc].action, Action::Call(_)));
        if body.is_empty() {
            None
        } else if body == ahead && !calls {
            Some(Trap::Closed)
        } else {
            let is_idle = self.own.contains(&pc) && body.iter().all(|&pc| self.is_idle(pc, &body));
            is_idle.then_some(Trap::Idle)
        }
    }

    /// Whether repeating an operation does nothing that others could see, and takes no news from
    /// anywhere but memory.
    fn is_idle(&self, pc: usize, body: &Counters) -> bool {
        let op = &self.listing.ops()[pc];
        let is_constant = |&reg: &Reg| self.fixed(reg, pc, body).is_some();
        match op.action {
            Action::Compute(_) | Action::Load(_) | Action::Jump(_) | Action::Branch { .. } => true,
            Action::Fence(..) | Action::Copies(_) | Action::Sleep => true,
            Action::Atomic(_, function) => match function.operation {
                Operation::CompareAndSwap | Operation::Exchange => {
                    op.src[1..].iter().all(is_constant)
                }
                Operation::Add | Operation::Or => {
                    self.fixed(op.src[1], pc, body)
                        .and_then(|reg| self.listing.literal(reg))
                        == Some(0)
                }
                _ => false,
            },
            Action::Store(_)
            | Action::Product(_)
            | Action::Texturing(_)
            | Action::LoadPrefix(_)
            | Action::Label(_)
            | Action::Call(_)
            | Action::Return
            | Action::Exit
            | Action::Trap
            | Action::Barrier(_)
            | Action::Collective(_)
            | Action::ActiveMask
            | Action::Clock
            | Action::Unsupported => false,
        }
    }

    /// If `reg` is the same at `pc` in every turn of a loop: the constant that was moved there, or
    /// else itself.
    fn fixed(&self, reg: Reg, pc: usize, body: &Counters) -> Option<Reg> {
        let ops = self.listing.ops();
        let moved = |op: &Op| {
            let is_move = op.action.computation()?.operation == Operation::Move;
            (is_move && self.listing.input(op.src[0]).is_some()).then_some(op.src[0])
        };
        let writes = |&pc: &usize| ops[pc].dst.contains(&reg);
        let is_invariant = !body.iter().any(writes);
        let latest = (0..pc)
            .rfind(writes)
            .filter(|pc| is_invariant || body.contains(pc));
        latest
            .and_then(|pc| moved(&ops[pc]))
            .or(is_invariant.then_some(reg))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ocannl_debug_ptx::{Module, Program};

    /// The trap that the second line of `body` is in.
    fn trap(body: &str) -> Option<Trap> {
        let ptx = format!(
            ".version 8.0\n.target sm_80\n.address_size 64
            .entry k(.param .u64 flag) {{ .reg .b64 a, t; .reg .b32 x, n; .reg .pred p;
            ld.param.u64 a, [flag]; mov.u32 n, %tid.x;
            again: {body}
            st.global.u32 [a], n; ret; }}"
        );
        let module = Module::parse(&ptx).unwrap();
        let kernel = module.kernels()[0].id;
        let listing = Program::new(module.into(), Vec::new())
            .listing(kernel)
            .unwrap();
        Loops::new(listing).trap_at(7)
    }

    #[test]
    fn only_loops_that_change_nothing_or_have_no_way_out_are_traps() {
        const POLL: &str = "ld.volatile.global.u32 x, [a];";
        const WHILE_ZERO: &str = "\nsetp.eq.u32 p, x, 0; @p bra again;";
        let (idle, closed) = (Some(Trap::Idle), Some(Trap::Closed));
        let cases = [
            (format!("{POLL} {WHILE_ZERO}"), idle),
            (
                format!("atom.global.cas.b32 x, [a], 1, 2; {WHILE_ZERO}"),
                idle,
            ),
            (
                format!("mov.u32 x, 1; atom.global.cas.b32 x, [a], n, x; {WHILE_ZERO}"),
                idle,
            ),
            (
                format!("add.u32 n, n, 1; atom.global.exch.b32 x, [a], n; {WHILE_ZERO}"),
                None,
            ),
            (format!("atom.global.add.u32 x, [a], 0; {WHILE_ZERO}"), idle),
            (
                "add.u32 n, n, 1;\nst.global.u32 [a], n; bra again;".into(),
                closed,
            ),
            (format!("\n{POLL}"), None),
            (format!("atom.global.add.u32 x, [a], 1; {WHILE_ZERO}"), None),
            (format!("{POLL} st.global.u32 [a+4], x; {WHILE_ZERO}"), None),
            (
                format!("mov.u64 t, %clock64; cvt.u32.u64 x, t; {WHILE_ZERO}"),
                None,
            ),
            (
                format!("{POLL} {WHILE_ZERO} st.global.u32 [a+4], x; {POLL} {WHILE_ZERO}"),
                None,
            ),
        ];
        for (body, expected) in cases {
            assert_eq!(trap(&body), expected, "{body}");
        }
    }
}
