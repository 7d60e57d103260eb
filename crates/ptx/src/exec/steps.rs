//! Tells an observer of the steps that it wants, with their operands.

use super::gang::Run;
use super::mask::Mask;
use super::registers::Registers;
use crate::ir::{Action, Collective, Op, Reg};
use crate::lower::Slot;
use crate::math::Operation;
use crate::observer::{AccessKind, Operand, Step, StepKind, Steps};
use crate::types::Type;

/// The most operands of an operation.
pub const OPERANDS: usize = 9;

/// A bit for each source of a step whose values have been recorded.
pub type Recorded = u8;

/// How an operation looks as a step.
pub struct StepForm {
    kind: StepKind,
    /// The least that an observer must want in order to hear of it, if any can.
    wanted_by: Option<Steps>,
    /// Of the sources, and then of the results.
    types: [Type; OPERANDS],
    /// The sources that it overwrites.
    overwritten: Recorded,
}

/// For each half of a value, the bits that are all set in a NaN or an infinity, if it can be one.
fn exponents(ty: Type) -> Option<[u64; 2]> {
    use Type::*;
    let low = match ty.element() {
        F16 => 0x7c00,
        BF16 => 0x7f80,
        F32 | TF32 => 0x7f80_0000,
        F64 => 0x7ff << 52,
        E4M3x2 => 0x7f,
        E5M2x2 => 0x7c,
        UE8M0x2 => 0xff,
        _ => return None,
    };
    Some([low, low << if ty.is_pair() { ty.bits() / 2 } else { 0 }])
}

impl StepForm {
    pub fn of(op: &Op, slots: &[Slot]) -> StepForm {
        let (kind, wanted_by) = match op.action {
            Action::Compute(function) if function.operation == Operation::Move => {
                (StepKind::Copy, Some(Steps::All))
            }
            Action::Compute(function) if function.result_type().is_float() => {
                (StepKind::Compute, Some(Steps::NonFinite))
            }
            Action::Product(product) if product.factors[0].sum().is_float() => {
                (StepKind::Exchange, Some(Steps::NonFinite))
            }
            Action::Compute(_) | Action::Texturing(_) => (StepKind::Compute, Some(Steps::All)),
            Action::Load(_) | Action::LoadPrefix(_) => {
                (StepKind::Access(AccessKind::Load), Some(Steps::All))
            }
            Action::Store(_) => (StepKind::Access(AccessKind::Store), Some(Steps::All)),
            Action::Atomic(..) => (StepKind::Access(AccessKind::Atomic), Some(Steps::All)),
            Action::Collective(Collective::Sync | Collective::Whole) => (StepKind::Exchange, None),
            Action::ActiveMask | Action::Clock | Action::Collective(_) | Action::Product(_) => {
                (StepKind::Exchange, Some(Steps::All))
            }
            Action::Label(_)
            | Action::Jump(_)
            | Action::Branch { .. }
            | Action::Call(_)
            | Action::Return
            | Action::Exit
            | Action::Trap
            | Action::Barrier(_)
            | Action::Fence(..)
            | Action::Copies(_)
            | Action::Sleep
            | Action::Unsupported => (StepKind::Exchange, None),
        };
        // A prefix's operands are a count and whole registers.
        let elements = (op.action.access()).filter(|_| !matches!(op.action, Action::LoadPrefix(_)));
        let mut sum = None;
        if let Action::Product(product) = op.action {
            sum = Some(product.factors[0].sum());
        }
        let (mut types, mut overwritten) = ([Type::B32; OPERANDS], 0);
        for (index, reg) in op.src.iter().chain(op.dst.iter()).enumerate() {
            let is_source = index < op.src.len();
            types[index] = match (op.action.computation(), elements) {
                (Some(function), _) if is_source => function.operand_type(index),
                (Some(function), _) => function.result_type(),
                (_, Some(access)) if index > 0 => access.ty,
                _ if let Some(sum) = sum.filter(|_| !is_source || matches!(index, 2 | 3)) => sum,
                _ if slots[reg.index()].wide => Type::B64,
                _ => Type::B32,
            };
            if is_source && op.dst.contains(reg) {
                overwritten |= 1 << index;
            }
        }
        StepForm {
            kind,
            wanted_by,
            types,
            overwritten,
        }
    }

    #[inline(always)]
    fn is_wanted(&self, steps: Steps) -> bool {
        self.wanted_by.is_some_and(|least| least <= steps)
    }
}

fn record(registers: &Registers, reg: Reg, ty: Type, operand: &mut Operand) {
    let held = if ty.bytes() < 4 {
        ty.truncate(u64::MAX)
    } else {
        u64::MAX
    };
    (operand.reg, operand.ty) = (reg, ty);
    registers.show(reg, &mut operand.values, |value| value & held);
}

impl Run<'_, '_> {
    /// Records those sources of the operation at `pc` that will be gone after it.
    #[inline(always)]
    pub fn before_step(&mut self, pc: usize) -> Recorded {
        match &self.worker.recorder {
            Some(recorder)
                if recorder.steps != Steps::None
                    && recorder.forms[pc].is_wanted(recorder.steps) =>
            {
                self.record_overwritten(pc)
            }
            _ => 0,
        }
    }

    /// Reports that these lanes have run the operation at `pc`, if the observer wants to hear of it.
    #[inline(always)]
    pub fn after_step(&mut self, pc: usize, lanes: u32, recorded: Recorded) {
        if let Some(recorder) = &self.worker.recorder
            && recorder.steps != Steps::None
            && recorder.forms[pc].is_wanted(recorder.steps)
        {
            self.report_step(pc, lanes, recorded);
        }
    }

    #[inline(never)]
    fn record_overwritten(&mut self, pc: usize) -> Recorded {
        let Some(recorder) = &mut self.worker.recorder else {
            return 0;
        };
        let (op, form) = (&self.job.executable.code.ops[pc], &recorder.forms[pc]);
        for index in crate::types::bits(form.overwritten.into()) {
            let operand = &mut recorder.operands[index];
            record(
                &self.gang.registers,
                op.src[index],
                form.types[index],
                operand,
            );
        }
        form.overwritten
    }

    #[inline(never)]
    fn report_step(&mut self, pc: usize, lanes: u32, recorded: Recorded) {
        let (site, op) = (self.site(pc, lanes), &self.job.executable.code.ops[pc]);
        let (Some(recorder), Some(observer)) =
            (&mut self.worker.recorder, &mut self.worker.observer)
        else {
            return;
        };
        let (form, registers) = (&recorder.forms[pc], &mut self.gang.registers);
        if recorder.steps == Steps::NonFinite {
            let among = Mask::of_warp(0, lanes);
            let has = |bits| {
                op.dst
                    .iter()
                    .any(|&dst| registers.any_has(dst, bits, &among))
            };
            if !exponents(form.types[op.src.len()]).is_some_and(has) {
                return;
            }
        }
        for (index, &reg) in op.src.iter().chain(op.dst.iter()).enumerate() {
            if u32::from(recorded) >> index & 1 == 0 {
                record(
                    registers,
                    reg,
                    form.types[index],
                    &mut recorder.operands[index],
                );
            }
        }
        let (sources, results) =
            recorder.operands[..op.src.len() + op.dst.len()].split_at(op.src.len());
        observer.step(&Step {
            site,
            kind: form.kind,
            op,
            index: pc,
            sources,
            results,
        });
        recorder.steps = observer.steps();
    }
}
