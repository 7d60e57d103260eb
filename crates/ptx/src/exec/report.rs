//! Tells an observer what a gang does. An observed gang is one warp.

use super::Executable;
use super::access::Lattice;
use super::gang::Run;
use super::mask::{Mask, bits};
use super::memory::Request;
use super::places::Places;
use super::steps::{OPERANDS, StepForm};
use crate::ir::{self, Collective, Op, Reg};
use crate::observer::{
    Access, AccessKind, KernelObserver, LaneValues, Operand, Site, Steps, WarpSync,
};
use crate::types::{Space, Type};

/// Room for the values that an event shows.
#[repr(C, align(64))]
pub struct Recorder<'a> {
    addresses: LaneValues,
    pub old: [LaneValues; 4],
    pub new: [LaneValues; 4],
    pub operands: [Operand; OPERANDS],
    /// For each operation.
    pub forms: &'a [StepForm],
    /// What the observer last said that it wants.
    pub steps: Steps,
}

impl<'a> Recorder<'a> {
    pub fn new(executable: &'a Executable, steps: Steps) -> Box<Recorder<'a>> {
        let code = &executable.code;
        let forms = || {
            code.ops
                .iter()
                .map(|op| StepForm::of(op, &code.slots))
                .collect()
        };
        let blank = Operand {
            reg: Reg::ZERO,
            ty: Type::B32,
            values: [0; 32],
        };
        Box::new(Recorder {
            addresses: [0; 32],
            old: [[0; 32]; 4],
            new: [[0; 32]; 4],
            operands: [blank; OPERANDS],
            forms: executable.prepared.forms.get_or_init(forms),
            steps,
        })
    }
}

impl Run<'_, '_> {
    /// Calls `tell` for each warp of `lanes`, if there is an observer.
    #[inline]
    pub fn report(
        &mut self,
        pc: usize,
        lanes: Mask,
        mut tell: impl FnMut(&mut dyn KernelObserver, Site),
    ) {
        if let Some(observer) = &mut self.worker.observer {
            self.job
                .sites(self.block, self.gang, pc, lanes)
                .for_each(|site| tell(*observer, site));
        }
    }

    /// Some lanes of an observed gang, at `pc`.
    #[inline(always)]
    pub fn site(&self, pc: usize, lanes: u32) -> Site {
        Site {
            block: self.block,
            warp: (self.gang.first_thread / 32) as u32,
            lanes,
            instruction: self.job.executable.code.ops[pc].instruction,
        }
    }

    /// Reports that the lanes which gave `mask` have met.
    pub fn report_meeting(&mut self, sites: &[Site], mask: u32, collective: Collective) {
        if let (Some(recorder), Some(observer)) =
            (&mut self.worker.recorder, &mut self.worker.observer)
        {
            observer.warp_sync(&WarpSync {
                sites,
                mask,
                live: self.gang.live.0[0],
                orders_memory: collective == Collective::Sync,
            });
            recorder.steps = observer.steps();
        }
    }

    /// Reports a load or a store that has been planned and is about to happen.
    #[inline(never)]
    pub fn report_transfer(
        &mut self,
        access: &ir::Access,
        request: &Request,
        lattice: Option<&Lattice>,
        op: &Op,
    ) {
        let Some(recorder) = &mut self.worker.recorder else {
            return;
        };
        let (registers, stored, bytes) = (&self.gang.registers, &op.src[1..], access.ty.bytes());
        for (index, old) in recorder.old[..op.dst.len() + stored.len()]
            .iter_mut()
            .enumerate()
        {
            let places = Places {
                lattice,
                plan: &self.worker.plan,
                active: &self.active,
                geometry: registers.geometry,
                offset: index * bytes as usize,
            };
            // SAFETY: the places were checked for all of the elements, and the gang is one warp.
            unsafe { places.peek(bytes, old) };
        }
        for (new, &src) in recorder.new.iter_mut().zip(stored) {
            let held = access.ty.truncate(u64::MAX);
            registers.show(src, new, |value| value & held);
        }
        self.report_access(
            access,
            request,
            op,
            self.active.mask.0[0],
            lattice.is_some(),
        );
    }

    /// Reports the loads of a `cp.async`, whose lanes may read different numbers of bytes.
    pub fn report_prefixes(
        &mut self,
        access: &ir::Access,
        whole: &Request,
        op: &Op,
        loaded: &[u128],
    ) {
        let Some(recorder) = &mut self.worker.recorder else {
            return;
        };
        for (word, old) in recorder.old.iter_mut().enumerate() {
            for (old, bytes) in old.iter_mut().zip(loaded) {
                *old = u64::from((bytes >> (32 * word)) as u32);
            }
        }
        let sizes = self
            .gang
            .registers
            .read_warp(op.src[1], 0)
            .map(|size| size.min(whole.size));
        let faulted = self.worker.plan.faulted;
        for size in 1..=whole.size {
            let lanes = bits(self.active.mask.0[0] & !faulted.0[0])
                .filter(|&lane| sizes[lane] == size)
                .fold(0, |lanes, lane| lanes | 1 << lane);
            self.report_access(access, &Request { size, ..*whole }, op, lanes, false);
        }
    }

    /// Reports the accesses of those `lanes` that did not fault, a space at a time, with the values
    /// that the recorder holds. `together` promises that they are all in one space.
    #[inline]
    pub fn report_access(
        &mut self,
        access: &ir::Access,
        request: &Request,
        op: &Op,
        lanes: u32,
        together: bool,
    ) {
        let mut remaining = lanes & !std::mem::take(&mut self.worker.plan.faulted).0[0];
        let site = self.site(self.pc, lanes);
        let (Some(recorder), Some(observer)) =
            (&mut self.worker.recorder, &mut self.worker.observer)
        else {
            return;
        };
        let (registers, base) = (&self.gang.registers, op.src[0]);
        let address = |lane| registers.read_lane(base, lane).wrapping_add(access.offset);
        let bytes = access.ty.bytes();
        let elements = ((request.size as u32 + bytes - 1) >> bytes.trailing_zeros()) as usize;
        while remaining != 0 {
            // An address in its own space is `(base + offset) & kept`.
            let (space, offset, kept) = match request.space {
                Some(space @ (Space::Shared | Space::Local)) => {
                    (space, access.offset, u32::MAX.into())
                }
                Some(space @ (Space::Global | Space::Const)) => (space, access.offset, u64::MAX),
                _ => {
                    let first = address(remaining.trailing_zeros() as usize);
                    let (space, within) = request.place(first);
                    (
                        space,
                        access.offset.wrapping_add(within).wrapping_sub(first),
                        u64::MAX,
                    )
                }
            };
            let lanes = if together || request.space.is_some() {
                remaining
            } else {
                bits(remaining)
                    .filter(|&lane| Space::of_generic(address(lane)) == space)
                    .fold(0, |lanes, lane| lanes | 1 << lane)
            };
            registers.show(base, &mut recorder.addresses, |base| {
                base.wrapping_add(offset) & kept
            });
            observer.access(&Access {
                site: Site { lanes, ..site },
                space,
                kind: request.kind,
                order: access.order,
                scope: access.scope,
                route: access.route,
                index: self.pc,
                ty: access.ty,
                size: request.size as u32,
                addresses: &recorder.addresses,
                old: &recorder.old[..elements],
                new: &recorder.new[..if request.kind == AccessKind::Load {
                    0
                } else {
                    elements
                }],
            });
            remaining &= !lanes;
        }
        recorder.steps = observer.steps();
    }
}
