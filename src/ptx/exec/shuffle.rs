//! Shuffles in which every warp moves its values in the same way.

use super::host::Vectors;
use super::mask::{Active, bits};
use super::registers::{Line, Source, warps_mut};
use crate::ptx::ir::Shuffle;

/// Which lane each lane reads.
pub struct Pattern {
    sources: [u32; 32],
    /// If each eight lanes read from among eight neighbours, as they nearly always do: where those
    /// start, and which of them each lane reads.
    eights: Option<[(usize, [u32; 8]); 4]>,
}

impl Pattern {
    pub fn new(mode: Shuffle, b: u64, c: u64) -> Pattern {
        let sources: [u32; 32] =
            std::array::from_fn(|lane| mode.source(lane, b, c).unwrap_or(lane) as u32);
        let eights: [_; 4] = std::array::from_fn(|eight| {
            let sources = sources.as_chunks::<8>().0[eight];
            let start = sources.into_iter().fold(24, u32::min);
            (start as usize, sources.map(|source| source - start))
        });
        let compact = eights
            .iter()
            .all(|(_, indices)| indices.iter().all(|&index| index < 8));
        Pattern {
            sources,
            eights: compact.then_some(eights),
        }
    }

    /// The active lanes of each warp are all that take part.
    pub fn apply(&self, vectors: Vectors, out: &mut [Line], values: Source<'_>, active: &Active) {
        vectors.run(
            out,
            #[inline(always)]
            |out| {
                for warp in bits(active.warps) {
                    let (out, values, group) = (
                        &mut warps_mut::<u32>(out)[warp],
                        values.warp::<u32>(warp),
                        active.mask.0[warp],
                    );
                    let Some(eights) = self.eights.as_ref().filter(|_| group == u32::MAX) else {
                        self.move_each(out, values, group);
                        continue;
                    };
                    for (out, (start, indices)) in out.as_chunks_mut::<8>().0.iter_mut().zip(eights)
                    {
                        if let Some(neighbours) = values[*start..].first_chunk() {
                            *out = vectors.permute(neighbours, indices);
                        }
                    }
                }
            },
        );
    }

    #[inline(never)]
    fn move_each(&self, out: &mut [u32; 32], values: &[u32; 32], group: u32) {
        for (out, &from) in out.iter_mut().zip(&self.sources) {
            *out = values[from as usize % 32] * (group >> (from % 32) & 1);
        }
    }
}
