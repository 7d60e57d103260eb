//! The accesses that a call is certain to lead to, for when its execution cannot be watched.

use std::sync::Arc;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{ByteSet, Certainty};
use ocannl_debug_trace::op::{Arg, BufferId, Op, Operand, Pitched, Place};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::{Extent, Kind, NewWork};
use crate::check::findings::words;
use crate::check::not_checked;

/// How many rows of a 2D or 3D copy count, and how many columns of a library's operand.
const ROWS: usize = 4096;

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
        Op::Library(call) => {
            if call.is_open_ended {
                let what = format!("all of `hazards` in {}", doer.name);
                not_checked(what, "some of its arguments are on the device");
            }
            for operand in call.used() {
                let kind = if operand.writes {
                    Kind::Write
                } else {
                    Kind::Read
                };
                if let Place::Buffer { buffer, offset } = operand.place {
                    add(buffer, kind, columns(operand, buffer, offset));
                }
            }
            return;
        }
        Op::Launch(launch) => launch,
        _ => return,
    };
    let Some(usage) = doer.kernel.as_ref().and_then(|kernel| kernel.usage()) else {
        return not_checked(
            format!("`hazards` in {}", words::doer(doer)),
            "there is no PTX of the code that runs, to tell what it reads and writes",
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

/// The first columns of a library's matrices.
fn columns(operand: &Operand, buffer: BufferId, offset: u64) -> Extent {
    let start = |index| offset.wrapping_add(operand.offset_of(index));
    let starts = (0..operand.count).take(ROWS).map(start);
    let columns = starts.flat_map(|start| operand.matrix.ranges(start));
    let mut set = ByteSet::default();
    let end = model().buffers.get(buffer).map_or(0, |it| it.new.bytes);
    columns
        .take(ROWS)
        .for_each(|range| set.insert(range.start.min(end)..range.end.min(end)));
    Extent::Exact(set.ranges().into_iter().collect())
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
