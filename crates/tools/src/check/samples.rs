//! Bytes that a launch is certain to touch, for when its execution cannot be watched.

use std::ops::Range;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{AccessKind, Sampler};
use ocannl_debug_trace::op::KernelId;
use rustc_hash::FxHashMap;

use crate::params;

/// How many kernels and launches are kept ready.
const CACHED: usize = 256;

/// A kernel, its grid and block, and its arguments.
type LaunchKey = (KernelId, [[u32; 3]; 2], Vec<u8>);
type Access = (AccessKind, Range<u64>);

#[derive(Default)]
pub struct Samples {
    samplers: FxHashMap<KernelId, Option<Sampler>>,
    launches: FxHashMap<LaunchKey, Vec<Access>>,
}

/// What a launch means by a pointer into a buffer.
#[derive(PartialEq, Eq)]
pub enum Meaning {
    Buffer,
    /// The end of the buffer before it.
    EndOfNeighbour,
    Either,
}

impl Samples {
    /// Some of the accesses that a launch makes to `buffer`.
    pub fn within(&mut self, doer: &Cause, buffer: &Buffer) -> Vec<Access> {
        let (Some(launch), Some(kernel)) = (doer.launch(), &doer.kernel) else {
            return Vec::new();
        };
        if self.launches.len() >= CACHED {
            self.launches.clear();
            self.samplers.retain(|&id, _| id == kernel.id);
        }
        let key = (kernel.id, [launch.grid, launch.block], doer.params.to_vec());
        let accesses = self.launches.entry(key).or_insert_with(|| {
            let prepare = || {
                kernel.usage()?;
                Sampler::of(kernel.module.as_ref()?.parsed()?, kernel.declaration()?)
            };
            let sampler = self
                .samplers
                .entry(kernel.id)
                .or_insert_with(prepare)
                .iter();
            sampler
                .flat_map(|it| it.accesses(launch.grid, launch.block, &doer.params))
                .collect()
        });
        let is_inside =
            |(_, range): &&Access| buffer.start <= range.start && range.end <= buffer.end();
        accesses.iter().filter(is_inside).cloned().collect()
    }

    /// A real driver packs buffers end to end, so a pointer to the start of one is also that to the end
    /// of another. Only the launch's accesses tell which it means.
    pub fn meaning(&mut self, doer: &Cause, buffer: &Buffer) -> Meaning {
        let before = model()
            .buffers
            .holding(buffer.start.wrapping_sub(1))
            .copied();
        let is_inside = |(_, word)| (buffer.start + 1..buffer.end()).contains(&word);
        match before
            .filter(|_| doer.launch().is_some() && !params::words(&doer.params).any(is_inside))
        {
            Some(before) if self.within(doer, buffer).is_empty() => {
                match self.within(doer, &before).is_empty() {
                    true => Meaning::Either,
                    false => Meaning::EndOfNeighbour,
                }
            }
            _ => Meaning::Buffer,
        }
    }
}
