//! How a finding tells a race, with both of its sides.

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{AccessKind, Listing, Order};

use super::judge::{Race, are_coherent};
use super::records::Record;
use crate::check::findings::words::{self, Target, Who, counted};
use crate::check::{Draft, Severity};

pub fn report(run: &Execution<'_>, listing: &Listing, race: &Race, count: u64) {
    // The finding stands at a plain write if there is one, as that is what needs the order.
    let mut sides = race.sides;
    sides.sort_by_key(|(record, _)| {
        (
            record.order != Order::Weak,
            record.kind == AccessKind::Load,
            record.instruction,
        )
    });
    let [(first, first_lane), (second, second_lane)] = sides;
    let who = |record: &Record, lane: usize| Who {
        block: run.launch.block_at(record.block.into()),
        thread: run.launch.thread(32 * u32::from(record.warp) + lane as u32),
    };
    let verb = |record: &Record| match record.kind {
        AccessKind::Load => "read",
        AccessKind::Store => "written",
        AccessKind::Atomic => "updated atomically",
    };
    let (here, there) = (
        listing.location(first.instruction),
        listing.location(second.instruction),
    );
    let Target {
        name,
        offset,
        history,
    } = Target::of(run, listing, race.space, race.address);
    let is_lockstep = are_coherent(&first, &second);
    let help = match (first.block == second.block, first.warp == second.warp) {
        _ if is_lockstep => {
            "since Volta, `volatile` does not keep a warp's lanes in step; put `__syncwarp()` between the two"
        }
        _ if first.order != Order::Weak => {
            "an atomic of block scope is not atomic for other blocks"
        }
        _ if first.instruction == second.instruction => {
            "give each thread its own element, or use an atomic"
        }
        (true, true) => "put `__syncwarp()` or `__syncthreads()` between the two, or use an atomic",
        (true, false) => "put `__syncthreads()` between the two, or use an atomic",
        (false, _) => {
            "blocks are ordered only by `__threadfence()` before an atomic; else use atomics, or two launches"
        }
    };
    let message = format!("threads of kernel `{}` race on {name}", run.name());
    let repeats = if count > 1 {
        format!(", and {} more like it", count - 1)
    } else {
        String::new()
    };
    Draft::new("races", words::line(&there), message)
        .severity(if is_lockstep {
            Severity::Warning
        } else {
            Severity::Error
        })
        .note(format!(
            "{} at offset {offset}{repeats}",
            counted(race.size.into(), "byte")
        ))
        .note(format!(
            "{} here by {}",
            verb(&first),
            who(&first, first_lane)
        ))
        .note(format!(
            "{} by {} at {}",
            verb(&second),
            who(&second, second_lane),
            words::quoted_line(run, &there)
        ))
        .notes(history)
        .help(help)
        .count(count)
        .in_kernel(run, &here, who(&first, first_lane))
        .report();
}
