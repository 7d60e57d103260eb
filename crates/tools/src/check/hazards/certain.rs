//! The accesses that a call is certain to lead to, for when its execution cannot be watched.

use std::ops::Range;
use std::sync::Arc;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{AccessKind, Certainty, Sampler};
use ocannl_debug_trace::op::{Arg, BufferId, KernelId, Op, Pitched, Place};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::{Extent, Kind, NewWork, Ranges, Use};
use crate::check::findings::words;
use crate::check::not_checked;
use crate::check::shadow::ByteSet;

/// How many rows of a 2D or 3D copy count.
const ROWS: usize = 4096;
/// How many kernels and launches are kept ready.
const CACHED: usize = 256;

/// Enters the uses of a call's work: its own, or that of a graph's `node`.
pub fn uses(node: Option<&Arc<Cause>>, entry: &mut NewWork<'_>) {
    let cause = entry.cause;
    let mut add = |buffer, kind, extent| entry.add(buffer, kind, extent, node);
    let mut end = |place, kind, bytes, rows| {
        if let Place::Buffer { buffer, offset } = place
            && bytes > 0
        {
            add(buffer, kind, extent(buffer, offset, bytes, rows));
        }
    };
    let doer = node.unwrap_or(cause);
    let launch = match doer.work() {
        Op::Copy(copy) => {
            end(
                copy.from,
                Kind::Read,
                copy.bytes,
                copy.pitched.map(|shape| (shape, shape.from_strides)),
            );
            return end(
                copy.to,
                Kind::Write,
                copy.bytes,
                copy.pitched.map(|shape| (shape, shape.to_strides)),
            );
        }
        Op::Fill(fill) => {
            return end(
                fill.to,
                Kind::Write,
                fill.bytes,
                fill.pitched.map(|shape| (shape, shape.to_strides)),
            );
        }
        Op::Launch(launch) => launch,
        _ => return,
    };
    let Some(usage) = doer.kernel.as_ref().and_then(|kernel| kernel.usage()) else {
        return not_checked(
            format!("`hazards` in {}", words::doer(doer)),
            "there is no PTX to tell what it reads and writes",
        );
    };
    let hash = xxh3_64_with_seed(&doer.params, launch.kernel.0.into());
    for pointer in &usage.pointers {
        let buffer = match launch
            .args
            .as_ref()
            .and_then(|args| args.get(pointer.param))
        {
            Some(Arg::Pointer(place)) => place.buffer(),
            Some(Arg::Struct { .. }) => doer.pointer_at(pointer.offset).and_then(|address| {
                model()
                    .buffers
                    .holding(address)
                    .and_then(|buffer| buffer.place(address).buffer())
            }),
            _ => None,
        };
        let Some(buffer) = buffer else { continue };
        if pointer.writes == Certainty::Surely {
            add(
                buffer,
                if pointer.atomic {
                    Kind::Atomic
                } else {
                    Kind::Write
                },
                Extent::Somewhere(hash),
            );
        }
        if pointer.reads == Certainty::Surely && !pointer.atomic {
            add(buffer, Kind::Read, Extent::Somewhere(hash));
        }
    }
}

fn extent(buffer: BufferId, offset: u64, bytes: u64, rows: Option<(Pitched, [u64; 2])>) -> Extent {
    let Some((
        Pitched {
            extent: [width, height, depth],
            ..
        },
        [pitch, slice],
    )) = rows
    else {
        let is_whole = offset == 0
            && model()
                .buffers
                .get(buffer)
                .is_some_and(|whole| whole.new.bytes == bytes);
        return if is_whole {
            Extent::Whole
        } else {
            Extent::Exact(std::iter::once(offset..offset.saturating_add(bytes)).collect())
        };
    };
    let starts = (0..depth).flat_map(|z| (0..height).map(move |y| offset + z * slice + y * pitch));
    Extent::Exact(
        starts
            .take(ROWS)
            .map(|start| start..start + width)
            .collect(),
    )
}

/// A kernel, its grid and block, and its arguments.
type LaunchKey = (KernelId, [[u32; 3]; 2], Vec<u8>);
type Accesses = Vec<(AccessKind, Range<u64>)>;

/// Bytes that launches are certain to touch.
#[derive(Default)]
pub struct Samples {
    samplers: FxHashMap<KernelId, Option<Sampler>>,
    launches: FxHashMap<LaunchKey, Accesses>,
}

impl Samples {
    /// Offsets in `buffer` that a kernel's use of it includes.
    pub fn of(&mut self, work: &Use, buffer: BufferId) -> Ranges {
        let (doer, known) = (work.doer(), model().buffers.get(buffer).copied());
        let (Some(launch), Some(kernel), Some(buffer)) = (doer.launch(), &doer.kernel, known)
        else {
            return Ranges::new();
        };
        if self.launches.len() >= CACHED {
            self.launches.clear();
            self.samplers.retain(|&id, _| id == kernel.id);
        }
        let key = (kernel.id, [launch.grid, launch.block], doer.params.to_vec());
        let accesses = self.launches.entry(key).or_insert_with(|| {
            let prepare = || Sampler::of(kernel.module.as_ref()?.parsed()?, kernel.declaration()?);
            let sampler = self.samplers.entry(kernel.id).or_insert_with(prepare);
            sampler
                .iter()
                .flat_map(|sampler| sampler.accesses(launch.grid, launch.block, &doer.params))
                .collect()
        });
        let wanted = match work.kind {
            Kind::Write => AccessKind::Store,
            Kind::Atomic => AccessKind::Atomic,
            _ => AccessKind::Load,
        };
        let mut offsets = ByteSet::default();
        for (_, range) in accesses.iter().filter(|(kind, range)| {
            *kind == wanted && buffer.start <= range.start && range.end <= buffer.end()
        }) {
            offsets.insert(range.start - buffer.start..range.end - buffer.start);
        }
        offsets.ranges().into()
    }
}
