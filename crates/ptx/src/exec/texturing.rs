//! The operations that need to know a texture, lane by lane.

use std::sync::Arc;

use super::gang::{Fallible, Run};
use super::mask::{Mask, bits};
use crate::error::FaultKind;
use crate::ir::Op;
use crate::texture::{Misuse, Texture, Texturing};

/// The texture that a worker used last, by its handle.
pub type Recent = Option<(u64, Arc<Texture>)>;

impl Run<'_, '_> {
    #[inline(never)]
    pub fn texturing(&mut self, texturing: Texturing, op: &Op) -> Fallible {
        let (services, of_surface) = (self.services(op, None)?, texturing.is_of_surface());
        for warp in bits(self.active.warps) {
            let (mut sources, mut results) = ([[0; 32]; 5], [[0; 4]; 32]);
            for (values, &src) in sources.iter_mut().zip(op.src.iter()) {
                *values = self.gang.registers.read_warp(src, warp);
            }
            let (lanes, mut misuses) = (self.active.mask.0[warp], Vec::new());
            for lane in bits(lanes) {
                let (handle, recent) = (sources[0][lane], &mut self.worker.texture);
                if recent.as_ref().is_none_or(|(known, _)| *known != handle) {
                    *recent = services.texture(handle).map(|texture| (handle, texture));
                }
                let result = match recent {
                    Some((_, texture)) if texture.sampler.is_none() == of_surface => {
                        texturing.apply(texture, [1, 2, 3, 4].map(|index| sources[index][lane]))
                    }
                    _ => Err(Misuse::NoSuch { handle, of_surface }),
                };
                match result {
                    Ok(result) => results[lane] = result,
                    Err(misuse) => misuses.push((lane, misuse)),
                }
            }
            if let Some((_, first)) = misuses.first() {
                let lanes = misuses.iter().fold(0, |lanes, (lane, _)| lanes | 1 << lane);
                return Err(self.fault(
                    FaultKind::Texture(first.clone()),
                    Mask::of_warp(warp, lanes),
                ));
            }
            for (index, &dst) in op.dst.iter().enumerate() {
                let lanes = Mask::of_warp(warp, lanes);
                (self.gang.registers).write_lanes(dst, lanes, |lane| results[lane % 32][index]);
            }
        }
        Ok(())
    }
}
