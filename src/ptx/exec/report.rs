//! Tells an observer what a gang does. An observed gang is one warp.

use super::access::Lattice;
use super::gang::Run;
use super::mask::{Mask, bits};
use super::memory::Request;
use super::transfer::read;
use crate::ptx::ir::{self, Action, Collective, Op, Reg};
use crate::ptx::math::Operation;
use crate::ptx::observer::{
    Access, AccessKind, LaneValues, Observer, Operand, Site, Step, StepKind, Steps,
};
use crate::ptx::types::{Space, Type};

/// Room for the values that an event shows.
pub struct Recorder {
    steps: Steps,
    /// What the step that is under way will be reported as.
    current: Option<StepKind>,
    operands: Vec<Operand>,
    old: [LaneValues; 4],
    new: [LaneValues; 4],
}

impl Recorder {
    pub fn new(steps: Steps) -> Box<Recorder> {
        Box::new(Recorder {
            steps,
            current: None,
            operands: Vec::new(),
            old: [[0; 32]; 4],
            new: [[0; 32]; 4],
        })
    }
}

/// How to report an operation, if it is one of the `wanted` steps.
fn step_kind(action: &Action, wanted: Steps) -> Option<StepKind> {
    let (kind, is_float) = match action {
        _ if wanted == Steps::None => return None,
        Action::Compute(function) if function.operation == Operation::Move => {
            (StepKind::Copy, false)
        }
        Action::Compute(function) => (StepKind::Compute, function.result_type().is_float()),
        Action::Load(_) | Action::LoadPrefix(_) => (StepKind::Access(AccessKind::Load), false),
        Action::Store(_) => (StepKind::Access(AccessKind::Store), false),
        Action::Atomic(access, _) => (StepKind::Access(AccessKind::Atomic), access.ty.is_float()),
        Action::ActiveMask | Action::Clock | Action::Collective(_) => (StepKind::Exchange, false),
        _ => return None,
    };
    (is_float || wanted == Steps::All).then_some(kind)
}

impl Run<'_, '_> {
    /// Calls `tell` for each warp of `lanes`, if there is an observer.
    #[inline]
    pub fn report(
        &mut self,
        pc: usize,
        lanes: Mask,
        mut tell: impl FnMut(&mut dyn Observer, Site),
    ) {
        if let Some(observer) = &mut self.worker.observer {
            self.job
                .sites(self.block, self.gang, pc, lanes)
                .for_each(|site| tell(*observer, site));
        }
    }

    fn record(&mut self, reg: Reg, ty: Option<Type>) {
        let ty = ty.unwrap_or(if self.gang.registers.is_wide(reg) {
            Type::B64
        } else {
            Type::B32
        });
        let mut values = self.gang.registers.read_warp(reg, 0);
        if ty.bytes() < 4 {
            values = values.map(|value| ty.truncate(value));
        }
        self.worker
            .recorder
            .iter_mut()
            .for_each(|recorder| recorder.operands.push(Operand { reg, ty, values }));
    }

    #[inline]
    pub fn before_step(&mut self, op: &Op) {
        // A collective is reported when its lanes have met.
        if self
            .worker
            .recorder
            .as_ref()
            .is_some_and(|recorder| recorder.steps != Steps::None)
            && !op.action.suspends()
        {
            self.record_sources(op);
        }
    }

    #[inline]
    pub fn after_step(&mut self, op: &Op) {
        if let Some(kind) = self
            .worker
            .recorder
            .as_mut()
            .and_then(|recorder| recorder.current.take())
        {
            self.report_step(kind, op, self.pc, self.active.mask);
        }
    }

    fn record_sources(&mut self, op: &Op) {
        let Some(recorder) = &mut self.worker.recorder else {
            return;
        };
        recorder.current = step_kind(&op.action, recorder.steps);
        recorder.operands.clear();
        if recorder.current.is_none() {
            return;
        }
        for (index, &src) in op.src.iter().enumerate() {
            let ty = match &op.action {
                Action::Compute(function) => Some(function.operand_type(index)),
                Action::Store(access) | Action::Atomic(access, _) if index > 0 => Some(access.ty),
                _ => None,
            };
            self.record(src, ty);
        }
    }

    fn report_step(&mut self, kind: StepKind, op: &Op, pc: usize, lanes: Mask) {
        let ty = match &op.action {
            Action::Compute(function) => Some(function.result_type()),
            Action::Load(access) | Action::Atomic(access, _) => Some(access.ty),
            _ => None,
        };
        op.dst.iter().for_each(|&dst| self.record(dst, ty));
        let Some(recorder) = self.worker.recorder.take() else {
            return;
        };
        let (sources, results) = recorder.operands.split_at(op.src.len());
        self.report(pc, lanes, |observer, site| {
            observer.step(&Step {
                site,
                kind,
                op,
                sources,
                results,
            })
        });
        self.worker.recorder = Some(recorder);
    }

    /// Reports the collective at `pc` around `finish`, which writes the results of `lanes`.
    pub fn report_collective(&mut self, pc: usize, lanes: Mask, finish: impl FnOnce(&mut Self)) {
        let op = &self.job.executable.code.ops[pc];
        if op.action != Action::Collective(Collective::Sync) {
            self.record_sources(op);
        }
        finish(self);
        if let Some(kind) = self
            .worker
            .recorder
            .as_mut()
            .and_then(|recorder| recorder.current.take())
        {
            self.report_step(kind, op, pc, lanes);
        }
    }

    /// Reports a load or a store that has been planned and is about to happen.
    pub fn report_transfer(
        &mut self,
        access: &ir::Access,
        request: &Request,
        lattice: Option<Lattice>,
        op: &Op,
    ) {
        let Some(mut recorder) = self.worker.recorder.take() else {
            return;
        };
        let (lanes, ty) = (self.active.mask.0[0], access.ty);
        let (count, stored) = (
            (request.size / u64::from(ty.bytes())) as usize,
            &op.src[1..],
        );
        self.worker
            .plan
            .spell_out(lattice, &self.active, &self.gang.registers.geometry);
        for (index, old) in recorder.old[..count].iter_mut().enumerate() {
            bits(lanes).for_each(|lane| {
                // SAFETY: every active lane has a pointer, checked for all of the elements.
                old[lane] = unsafe {
                    read(
                        self.worker
                            .plan
                            .pointer(lane)
                            .add(index * ty.bytes() as usize),
                        ty.bytes(),
                    )
                }
            });
        }
        for (new, &src) in recorder.new.iter_mut().zip(stored) {
            *new = self
                .gang
                .registers
                .read_warp(src, 0)
                .map(|value| ty.truncate(value));
        }
        self.report_access(
            access,
            request,
            op,
            lanes,
            &recorder.old[..count],
            &recorder.new[..stored.len()],
        );
        self.worker.recorder = Some(recorder);
    }

    /// Reports the loads of a `cp.async`, whose lanes may read different numbers of bytes.
    pub fn report_prefixes(
        &mut self,
        access: &ir::Access,
        whole: &Request,
        op: &Op,
        loaded: &[u128],
    ) {
        let sizes = self
            .gang
            .registers
            .read_warp(op.src[1], 0)
            .map(|size| size.min(whole.size));
        let words: [LaneValues; 4] = std::array::from_fn(|word| {
            std::array::from_fn(|lane| {
                loaded
                    .get(lane)
                    .map_or(0, |bytes| u64::from((bytes >> (32 * word)) as u32))
            })
        });
        let faulted = self.worker.plan.faulted;
        for size in 1..=whole.size {
            let lanes = bits(self.active.mask.0[0] & !faulted.0[0])
                .filter(|&lane| sizes[lane] == size)
                .fold(0, |lanes, lane| lanes | 1 << lane);
            self.report_access(
                access,
                &Request { size, ..*whole },
                op,
                lanes,
                &words[..size.div_ceil(4) as usize],
                &[],
            );
        }
    }

    /// Reports the accesses of those `lanes` that did not fault, a space at a time.
    pub fn report_access(
        &mut self,
        access: &ir::Access,
        request: &Request,
        op: &Op,
        lanes: u32,
        old: &[LaneValues],
        new: &[LaneValues],
    ) {
        let mut remaining = lanes & !std::mem::take(&mut self.worker.plan.faulted).0[0];
        let raw = self
            .gang
            .registers
            .read_warp(op.src[0], 0)
            .map(|base| base.wrapping_add(access.offset));
        while remaining != 0 {
            let first = raw[remaining.trailing_zeros() as usize];
            let space = request.place(first).0;
            let (mut lanes, mut addresses) = (remaining, raw);
            if request.space.is_none() {
                lanes = bits(remaining)
                    .filter(|&lane| request.place(raw[lane]).0 == space)
                    .fold(0, |lanes, lane| lanes | 1 << lane);
            }
            if space != Space::Global {
                addresses = raw.map(|address| request.place(address).1);
            }
            let ir::Access {
                order, scope, ty, ..
            } = *access;
            self.report(self.pc, Mask::of_warp(0, lanes), |observer, site| {
                observer.access(&Access {
                    site,
                    space,
                    kind: request.kind,
                    order,
                    scope,
                    ty,
                    size: request.size as u32,
                    addresses: &addresses,
                    old,
                    new,
                });
            });
            remaining &= !lanes;
        }
    }
}
