//! Arithmetic for a gang, by the cheapest way that applies: once for a linear or uniform result, in a
//! vector loop, or lane by lane.
//!
//! Which ways an operation can take is known before it runs, so each gets a small function that has
//! only those. That keeps decoding short, which matters as much as the arithmetic.

use super::affine::{Affine, Rule};
use super::loops::{self, LaneLoop};
use super::mask::{Active, Mask, bits};
use super::registers::{Registers, Shape};
use super::rows::{warps, with_word};
use crate::ir::{Op, Reg};
use crate::math::{Function, Operation};

type Way = fn(&Computation, &mut Registers, &Active);

/// An arithmetic operation, and its fast paths.
pub struct Computation {
    way: Way,
    dst: Reg,
    /// Padded with zeros.
    src: [Reg; 4],
    rule: Option<Rule>,
    lanes: Option<LaneLoop>,
    function: Function,
}

impl Computation {
    pub fn of(function: Function, op: &Op) -> Computation {
        let rule = Rule::of(&function);
        macro_rules! by_rule {
            ($($arity:literal: [$($pattern:pat_param),+],)*) => {
                match rule {
                    $($(Some($pattern) => |this, registers, active| {
                        if let Some(rule @ $pattern) = this.rule {
                            this.by_rule::<$arity>(rule, registers, active);
                        }
                    },)+)*
                    None => match op.src.len() {
                        1 => Self::by_warp::<1>,
                        2 => Self::by_warp::<2>,
                        3 => Self::by_warp::<3>,
                        _ => Self::by_lane,
                    },
                }
            };
        }
        let way: Way = by_rule! {
            1: [Rule::Copy, Rule::Neg, Rule::Not, Rule::Widen { .. }],
            2: [Rule::Add, Rule::Sub, Rule::Or, Rule::Xor, Rule::Shl { .. }, Rule::Compare(..)],
            2: [Rule::Div(_), Rule::Rem(_), Rule::Shr(_), Rule::And(_)],
            3: [Rule::Mad, Rule::MadWide { .. }, Rule::Select],
        };
        Computation {
            way,
            dst: op.dst[0],
            src: std::array::from_fn(|index| op.src.get(index).copied().unwrap_or(Reg::ZERO)),
            rule,
            lanes: loops::choose(&function),
            function,
        }
    }

    #[inline(always)]
    pub fn run(&self, registers: &mut Registers, active: &Active) {
        (self.way)(self, registers, active)
    }

    /// For an operation that can keep its `N` sources linear.
    #[inline(always)]
    fn by_rule<const N: usize>(&self, rule: Rule, registers: &mut Registers, active: &Active) {
        let source = |index: usize| registers.get(self.src[index.min(N - 1)]);
        if (0..N).all(|index| source(index).shape != Shape::Row)
            && let sources = [&source(0).value, &source(1).value, &source(2).value]
            && let Some(result) = rule.apply(sources, &active.extent)
        {
            registers.write(self.dst, result, active)
        } else {
            self.by_warp::<N>(registers, active)
        }
    }

    #[inline(never)]
    fn by_warp<const N: usize>(&self, registers: &mut Registers, active: &Active) {
        let src: [Reg; N] = std::array::from_fn(|index| self.src[index]);
        if src
            .iter()
            .all(|&src| registers.get(src).shape == Shape::Uniform)
        {
            return self.once(registers, active);
        }
        let Some(lanes) = &self.lanes else {
            return self.by_lane(registers, active);
        };
        let vectors = registers.vectors;
        let (out, sources) = registers.operands(registers.is_wide(self.dst), src);
        let sources = std::array::from_fn(|index| sources[index.min(N - 1)]);
        lanes.run(vectors, out, &sources, active.warps);
        registers.commit(self.dst, active);
    }

    /// For up to three sources that are all uniform.
    #[inline(never)]
    fn once(&self, registers: &mut Registers, active: &Active) {
        use Operation::*;
        let [a, b, c, _] = self.src;
        let result = match &self.lanes {
            // A warp's worth in vectors is quicker than one lane of the plain definition.
            Some(lanes)
                if !matches!(
                    self.function.operation,
                    Div | Rem | MulHigh | Sin | Cos | Lg2 | Tanh
                ) =>
            {
                let (vectors, wide) = (registers.vectors, registers.is_wide(self.dst));
                let (out, sources) = registers.operands(wide, [a, b, c]);
                lanes.run(vectors, out, &sources, 1);
                with_word!(wide, W => Into::<u64>::into(warps::<W>(out)[0][0]))
            }
            _ => self
                .function
                .apply(self.src.map(|src| registers.get(src).value.base)),
        };
        registers.write(self.dst, Affine::uniform(result), active);
    }

    /// The plain way, which serves every function.
    #[inline(never)]
    pub fn by_lane(&self, registers: &mut Registers, active: &Active) {
        for warp in bits(active.warps) {
            let [a, b, c, d] = &self.src.map(|src| registers.read_warp(src, warp));
            let lanes = Mask::of_warp(warp, active.mask.0[warp]);
            registers.write_lanes(self.dst, lanes, |lane| {
                let lane = lane % 32;
                self.function.apply([a[lane], b[lane], c[lane], d[lane]])
            });
        }
    }
}
