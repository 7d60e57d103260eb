//! A tile of a matrix product, for each warp of a gang.

use super::gang::Run;
use super::loops::matrix;
use super::mask::{Mask, WARPS, bits};
use super::rows::warps_mut;
use crate::ir::{Op, Reg};
use crate::math::Product;

impl Run<'_, '_> {
    #[inline(never)]
    pub fn product(&mut self, product: Product, op: &Op) {
        let (registers, active) = (&mut self.gang.registers, &self.active);
        let src: [Reg; 5] =
            std::array::from_fn(|index| op.src.get(index).copied().unwrap_or(Reg::ZERO));
        if self.job.plain || !matrix::serves(&product) {
            for warp in bits(active.warps) {
                let sources = src.map(|reg| registers.read_warp(reg, warp));
                for (result, &dst) in op.dst.iter().enumerate() {
                    let lanes = Mask::of_warp(warp, active.mask.0[warp]);
                    registers.write_lanes(dst, lanes, |lane| {
                        product.apply(result, lane % 32, &sources)
                    });
                }
            }
            return;
        }
        let (vectors, mut seconds) = (registers.vectors, [[0; 32]; WARPS]);
        let (firsts, sources) = registers.operands(false, src);
        let out = [warps_mut(firsts), &mut seconds[..]];
        matrix::multiply(product, vectors, out, &sources, active.warps);
        registers.commit(op.dst[0], active);
        let spare = warps_mut(registers.operands(false, []).0);
        bits(active.warps).for_each(|warp| spare[warp] = seconds[warp]);
        registers.commit(op.dst[1], active);
    }
}
