//! Holds back the loads whose values may be dropped, since those race with nothing.
//!
//! Compilers load ahead of the test that makes it valid. Such a load is judged only once its value is
//! used. That changes no verdict as long as its thread has not synchronized in between, so it is also
//! judged then, unless nothing can read it any more.

use std::cell::Cell;
use std::rc::Rc;

use ocannl_debug_ptx::ir::Action;
use ocannl_debug_ptx::{Access, Reg, Site, Step};
use smallvec::{SmallVec, smallvec};

use super::Judges;
use super::records::Kept;
use crate::check::marks::Marks;

/// One element of a warp's load.
struct Load {
    access: Kept,
    /// The lanes that have used it, and those that were judged.
    used: Cell<u32>,
    judged: Cell<u32>,
}

/// Those that one lane's value comes from.
type Loads = SmallVec<[Rc<Load>; 2]>;

#[derive(Default)]
pub struct Held {
    marks: Marks<Loads>,
    /// What the coming step loads, by register.
    coming: Vec<(Reg, Rc<Load>)>,
}

fn judge(marks: Vec<(usize, Loads)>, judges: &mut Judges) {
    for (lane, loads) in &marks {
        loads
            .iter()
            .for_each(|load| load.used.update(|lanes| lanes | 1 << lane));
    }
    for load in marks.iter().flat_map(|(_, loads)| loads) {
        let lanes = load.used.get() & !load.judged.replace(load.used.get());
        if lanes != 0 {
            judges.judge(&load.access.of_lanes(lanes));
        }
    }
}

impl Held {
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.coming.is_empty()
    }

    /// Judges a plain load, but for the elements that it holds back.
    pub fn load(&mut self, access: &Access<'_>, judges: &mut Judges) {
        let (index, op) = (access.index, &judges.code.listing.ops()[access.index]);
        let results = op.dst;
        if !matches!(op.action, Action::Load(_))
            || !results.iter().any(|&reg| judges.code.may_drop(index, reg))
        {
            return judges.judge(access);
        }
        for (element, &reg) in (0..).zip(results.iter()) {
            let access = Kept::element(access, element);
            if !judges.code.may_drop(index, reg) {
                judges.judge(&access.of_lanes(u32::MAX));
            } else if judges.code.listing.is_live_after(index, reg) {
                let (used, judged) = Default::default();
                self.coming.push((
                    reg,
                    Rc::new(Load {
                        access,
                        used,
                        judged,
                    }),
                ));
            }
        }
    }

    pub fn step(&mut self, step: &Step<'_>, judges: &mut Judges) {
        let (site, index) = (step.site, step.index);
        let mut passed = Vec::new();
        if step.op.action.computation().is_none() {
            for source in step.sources {
                judge(self.marks.take(site, source.reg), judges);
            }
        } else {
            passed = self.marks.merged(step, |own, others| {
                let is_new = |load: &&Rc<Load>| !own.iter().any(|it| Rc::ptr_eq(it, load));
                let new: Loads = others.iter().filter(is_new).cloned().collect();
                own.extend(new);
            });
            if !passed.is_empty() && !judges.code.may_drop(index, step.results[0].reg) {
                judge(std::mem::take(&mut passed), judges);
            }
        }
        self.marks.replace(step, passed);
        for operand in step.sources.iter().chain(step.results) {
            if self.marks.has(site, operand.reg)
                && !judges.code.listing.is_live_after(index, operand.reg)
            {
                self.marks.take(site, operand.reg);
            }
        }
        for (reg, load) in self.coming.drain(..) {
            for lane in load.access.site().each_lane() {
                self.marks.set(site, reg, lane, smallvec![load.clone()]);
            }
        }
    }

    /// Judges all that these lanes may yet use.
    #[inline]
    pub fn release(&mut self, site: Site, judges: &mut Judges) {
        for reg in self.marks.registers(site) {
            let (listing, marks) = (&judges.code.listing, self.marks.take(site, reg));
            let index = listing.last_op(site.instruction);
            let mut own_ops = listing.ops()[..=index]
                .iter()
                .rev()
                .take_while(|op| op.instruction == site.instruction);
            // In a function, a caller's registers may be needed too.
            if index < listing.entry()
                || listing.is_live_after(index, reg)
                || own_ops.any(|op| op.src.contains(&reg))
            {
                judge(marks, judges);
            }
        }
    }

    /// Drops all that these lanes hold.
    pub fn forget(&mut self, site: Site) {
        for reg in self.marks.registers(site) {
            self.marks.take(site, reg);
        }
    }
}
