//! Arithmetic for a gang, by the cheapest way that applies: once for a linear or uniform result, in a
//! vector loop, or lane by lane.

use super::affine::{Affine, Rule};
use super::gang::Run;
use super::loops::{self, LaneLoop};
use super::mask::{Mask, bits};
use super::registers::{Shape, warps, with_word};
use crate::ptx::ir::{Action, Op, Reg};
use crate::ptx::math::{Function, Operation};

/// An operation with up to three sources, and its fast paths.
pub struct Computation {
    dst: Reg,
    /// Padded with zeros.
    src: [Reg; 3],
    rule: Option<Rule>,
    lanes: Option<LaneLoop>,
}

impl Computation {
    pub fn of(function: &Function, op: &Op) -> Computation {
        let src = std::array::from_fn(|index| op.src.get(index).copied().unwrap_or(Reg::ZERO));
        Computation {
            dst: op.dst[0],
            src,
            rule: Rule::of(function),
            lanes: loops::choose(function),
        }
    }
}

impl Run<'_, '_> {
    #[inline(always)]
    pub fn compute(&mut self, computation: &Computation) {
        let (registers, active, &Computation { dst, src, .. }) =
            (&mut self.gang.registers, &self.active, computation);
        let (a, b, c) = (
            registers.get(src[0]),
            registers.get(src[1]),
            registers.get(src[2]),
        );
        let shape = a.shape.max(b.shape).max(c.shape);
        if shape != Shape::Row {
            if let Some(rule) = &computation.rule
                && let Some(result) = rule.apply([&a.value, &b.value, &c.value], &active.extent)
            {
                return registers.write(dst, result, active);
            }
            if shape == Shape::Uniform {
                return self.compute_once(computation);
            }
        }
        let Some(lanes) = &computation.lanes else {
            return self.compute_each();
        };
        let vectors = registers.vectors;
        let (out, sources) = registers.operands(registers.is_wide(dst), src);
        lanes.run(vectors, out, &sources, active.warps);
        registers.commit(dst, active);
    }

    #[inline(never)]
    fn compute_once(
        &mut self,
        &Computation {
            dst,
            src,
            ref lanes,
            ..
        }: &Computation,
    ) {
        use Operation::*;
        let Action::Compute(function) = &self.job.executable.code.ops[self.pc].action else {
            return;
        };
        let registers = &mut self.gang.registers;
        let result = match lanes {
            // A warp's worth in vectors is quicker than one lane of the plain definition.
            Some(lanes)
                if !matches!(
                    function.operation,
                    Div | Rem | MulHigh | Sin | Cos | Lg2 | Tanh
                ) =>
            {
                let (vectors, wide) = (registers.vectors, registers.is_wide(dst));
                let (out, sources) = registers.operands(wide, src);
                lanes.run(vectors, out, &sources, 1);
                with_word!(wide, W => Into::<u64>::into(warps::<W>(out)[0][0]))
            }
            _ => {
                let [a, b, c] = src.map(|src| registers.get(src).value.base);
                function.apply([a, b, c, 0])
            }
        };
        registers.write(dst, Affine::uniform(result), &self.active);
    }

    /// The plain way, which serves every function.
    #[inline(never)]
    pub fn compute_each(&mut self) {
        let op = &self.job.executable.code.ops[self.pc];
        let Action::Compute(function) = &op.action else {
            return;
        };
        let registers = &mut self.gang.registers;
        let mut operands = [[0; 32]; 4];
        for warp in bits(self.active.warps) {
            for (operand, &src) in operands.iter_mut().zip(op.src.iter()) {
                *operand = registers.read_warp(src, warp);
            }
            let [a, b, c, d] = &operands;
            let lanes = Mask::of_warp(warp, self.active.mask.0[warp]);
            registers.write_lanes(op.dst[0], lanes, |lane| {
                function.apply([a[lane % 32], b[lane % 32], c[lane % 32], d[lane % 32]])
            });
        }
    }
}
