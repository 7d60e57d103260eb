//! `mma.m8n8k4` on `f16`, in which each eight lanes make a product of their own.
//!
//! Only Volta's tensor cores work that way. Like later GPUs, we make it of shuffles and multiply-adds.

use super::product::Operands;
use crate::ir::Reg;
use crate::math::Function;
use crate::math::Operation::{Add, And, Mad, Move, Shl, Shr};
use crate::translate::Translator;
use crate::types::Type::*;

impl Translator<'_> {
    /// Takes whether `A` and `B` are by rows.
    pub(super) fn multiply_by_quads(&mut self, operands: &Operands, by_rows: [bool; 2]) {
        let Operands { d, a, b, c } = operands;
        let lane = self.lane();
        // Four lanes hold the upper four rows or columns, and those sixteen below them the lower.
        let (own_four, lower_four) = (
            self.with_number(And, lane, 28),
            self.with_number(And, lane, 12),
        );
        let mut sums = Vec::new();
        for index in 0..8 {
            // Its place among four rows and four columns.
            let [row, column] = match d.0 {
                F16x2 => [(3, 0), (0, index & 3)],
                _ => [(1, index & 2), (2, index & 1)],
            }
            .map(|(mask, more)| {
                let own = self.with_number(And, lane, mask);
                self.with_number(Add, own, more)
            });
            let b_four = self.with_number(Add, lower_four, index / 4 * 16);
            let mut sum = match c.0 {
                F16x2 => self.half_among(&c.1[index as usize / 4 * 2..], own_four, [row, column]),
                _ => c.1[index as usize],
            };
            for k in 0..4 {
                let k = self.word(k);
                let x = self.half_among(a, own_four, if by_rows[0] { [row, k] } else { [k, row] });
                let y = self.half_among(
                    b,
                    b_four,
                    if by_rows[1] { [k, column] } else { [column, k] },
                );
                sum = self.value(Mad, F32, &[x, y, sum]);
            }
            sums.push(sum);
        }
        for (index, &dst) in d.1.iter().enumerate() {
            match d.0 {
                F16x2 => self.round_to_halves(dst, [sums[2 * index], sums[2 * index + 1]]),
                _ => self.compute(Move, F32, dst, &[sums[index]]),
            }
        }
    }

    /// One of the four halves that one of four lanes holds in two registers, as an `f32`.
    fn half_among(&mut self, registers: &[Reg], four: Reg, [lane, index]: [Reg; 2]) -> Reg {
        let lane = self.value(Add, U32, &[four, lane]);
        let pair = [0, 1].map(|at| self.in_lane(registers[at], lane));
        let src = [
            self.value_of(Function::pack(B64, B32), &pair),
            self.with_number(Shl, index, 4),
        ];
        let shifted = self.value(Shr, B64, &src);
        let half = self.value_of(Function::extract(B16, B64, 0), &[shifted]);
        self.value_of(Function::convert(F32, F16), &[half])
    }
}
