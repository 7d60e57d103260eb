//! How a finding tells a race, with both of its sides.

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{AccessKind, Listing, Order};
use rustc_hash::FxHashMap;

use super::judge::{Fault, Race};
use super::records::{Distance, Record};
use crate::check::findings::words::{self, Target, Who, counted};
use crate::check::preview::When;
use crate::check::{Draft, Severity};

/// Reports each pair of source lines once, however many instructions they became.
pub fn report_all<'a>(
    check: Check,
    run: &Execution<'_>,
    listing: &Listing,
    races: impl Iterator<Item = (&'a Race, u64)>,
) {
    let (mut indices, mut merged) = (FxHashMap::default(), Vec::new());
    for (race, count) in races {
        let lines = sides(race).map(|(it, _)| words::line(&listing.location(it.instruction)));
        let index = *indices.entry((race.fault, lines)).or_insert(merged.len());
        if index == merged.len() {
            merged.push((race, 0));
        }
        merged[index].1 += count;
    }
    for (race, count) in merged {
        report(check, run, listing, race, count);
    }
}

/// The side that the finding stands at, and the other.
fn sides(race: &Race) -> [(Record, usize); 2] {
    let mut sides = race.sides;
    match race.fault {
        Fault::Stale | Fault::InFlight => sides.reverse(),
        // The finding stands at a plain write if there is one, as that is what needs the order.
        Fault::Unordered | Fault::Volatile => sides.sort_by_key(|(it, _)| {
            (
                it.order != Order::Weak,
                it.kind == AccessKind::Load,
                it.instruction,
            )
        }),
    }
    sides
}

fn report(check: Check, run: &Execution<'_>, listing: &Listing, race: &Race, count: u64) {
    let [(first, first_lane), (second, second_lane)] = sides(race);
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
    let when = When::Accessing(race.space.generic(race.address));
    let kernel = run.name();
    let (severity, message) = match race.fault {
        Fault::Unordered => (
            Severity::Error,
            format!("threads of kernel `{kernel}` race on {name}"),
        ),
        Fault::Volatile => (
            Severity::Warning,
            format!("threads of kernel `{kernel}` race on {name}"),
        ),
        Fault::Stale => (
            Severity::Warning,
            format!("kernel `{kernel}` read {name} as read-only, after it had written there"),
        ),
        Fault::InFlight => (
            Severity::Error,
            format!("kernel `{kernel}` used {name} while `cp.async` may still write it"),
        ),
    };
    let other_line =
        match (words::line(&here), &here.library) == (words::line(&there), &there.library) {
            true => "on the same line".into(),
            false => format!("at {}", words::quoted_line(run, &there)),
        };
    let repeats = match count {
        1 => String::new(),
        _ => format!(", and {} more like it", count - 1),
    };
    Draft::new(
        check.word(),
        format!("{} {}", race.fault as u8, words::line(&there)),
        message,
    )
    .severity(severity)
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
        "{} by {} {other_line}",
        verb(&second),
        who(&second, second_lane)
    ))
    .notes(history)
    .help(advice(check, race.fault, &first, &second))
    .count(count)
    .when(when)
    .against(&there, who(&second, second_lane))
    .in_kernel(run, &here, who(&first, first_lane))
    .report();
}

fn advice(check: Check, fault: Fault, first: &Record, second: &Record) -> &'static str {
    match (fault, first.distance(second)) {
        (Fault::Stale, _) => {
            "`__ldg` and `const __restrict__` read through a cache that the launch's own stores do not reach"
        }
        (Fault::InFlight, _) => {
            "the thread that copies must commit and wait (`cp.async.wait_group`), and others need a barrier after that"
        }
        (Fault::Volatile, Distance::Warp) => {
            "since Volta, `volatile` does not keep a warp's lanes in step; put `__syncwarp()` between the two, or use an atomic"
        }
        (Fault::Volatile, _) => {
            "`volatile` neither orders accesses nor makes an update atomic; use a barrier, a fence and a flag, or an atomic"
        }
        _ if check == Check::Fences => {
            "`races` excuses this, but PTX does not: the writer and the reader each need a fence of their own, only `__syncwarp()` orders a warp, and all other shared accesses must be atomic"
        }
        _ if first.order != Order::Weak => {
            "an atomic of block scope is not atomic for other blocks"
        }
        _ if first.instruction == second.instruction => {
            "give each thread its own element, or use an atomic"
        }
        (_, Distance::Thread | Distance::Warp) => {
            "put `__syncwarp()` or `__syncthreads()` between the two, or use an atomic"
        }
        (_, Distance::Block) => "put `__syncthreads()` between the two, or use an atomic",
        (_, Distance::Grid) => {
            "blocks run in any order; give each its own elements, use atomics or two launches, or pass a flag after `__threadfence()`"
        }
    }
}
