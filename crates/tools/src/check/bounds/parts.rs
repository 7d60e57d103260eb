//! An overrun that is no fault, as something else lies there: the next part of a pool, or the next buffer.
//!
//! Buffers are that close in a shadow run or a replay, since a GPU packs its allocations.

use std::collections::BTreeMap;
use std::ops::Range;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::{Buffer, Owner};
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::{
    Access, AccessKind, BadAccess, Footprint, InstructionId, KernelObserver, Listing, Outcome,
    Screening, Space,
};

use super::extent::{Extent, Targets};
use super::faults::overrun;
use crate::check::findings::words::{self, Who};
use crate::check::{Severity, not_checked, scope};

pub struct Parts;

impl ExecutionObserver for Parts {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        let may_be_packed = !run.is_real() || model().buffers.has_parts();
        (may_be_packed && scope::covers(Check::Bounds, run)).then_some(())?;
        // An allocator may end a part as soon as its last use is in a stream.
        if run
            .submitted
            .is_some_and(|it| it.thread != std::thread::current().id())
        {
            not_checked(
                "the parts of pools in a launch",
                "it had to wait behind other work",
            );
            return None;
        }
        let listing = run.program.listing(run.launch.kernel).ok()?;
        Some(Box::new(PartsObserver {
            run,
            targets: Targets::of(run, &listing),
            listing,
            seen: BTreeMap::new(),
        }))
    }
}

struct PartsObserver<'a> {
    run: &'a Execution<'a>,
    listing: Listing,
    targets: Targets,
    seen: BTreeMap<InstructionId, Seen>,
}

/// The accesses of one instruction.
struct Seen {
    /// The part or packed buffer that its address comes from.
    own: Option<Buffer>,
    was_inside: bool,
    /// The stretch that it last went to, other than its own, and whose that is.
    last: (Range<u64>, Owner),
    /// The accesses to bytes that are nobody's, and those to somebody else's.
    strays: [Option<Strays>; 2],
}

struct Strays {
    count: u64,
    who: Who,
    first: BadAccess,
    /// From the lowest address to the highest.
    span: Range<u64>,
}

impl PartsObserver<'_> {
    /// How grave it is that an instruction went to a neighbour, if that is worth a word. If it was never inside, its
    /// pointer may also have been meant as another argument, as the end of the part before, or as the whole pool.
    fn severity(&self, instruction: InstructionId, seen: &Seen) -> Option<Severity> {
        /// An access that lies within so many bytes after a part is likely to be off by one.
        const NEAR: u64 = 16;
        let (own, span) = (seen.own?, &seen.strays[1].as_ref()?.span);
        if seen.was_inside || own.part_of.is_none() {
            return seen.was_inside.then_some(Severity::Error);
        }
        let buffers = &model().buffers;
        let there = buffers.holding(span.start)?;
        let is_end = there.end() == own.start && self.run.words().any(|it| it == own.start);
        if is_end || self.targets.may_mean(instruction, there) {
            None
        } else if buffers.is_base(own.start) {
            (span.start >= own.end() && span.end < own.end() + NEAR).then_some(Severity::Warning)
        } else {
            Some(Severity::Error)
        }
    }
}

impl KernelObserver for PartsObserver<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        let limit = |buffer: &Option<Buffer>| {
            let part = buffer.filter(|it| it.part_of.is_some())?;
            Some(part.freed_at.map_or(part.range(), |_| 0..0))
        };
        screening.arguments = self.targets.buffers.iter().map(limit).collect();
        screening.wants_reads = true;
        true
    }

    /// Whether every byte was somebody's, and no access can have had a foot in two parts.
    fn accepts(&self, footprint: &Footprint) -> bool {
        const WIDEST: u64 = 32;
        let is_owned = |mut bytes: Range<u64>| loop {
            let (stretch, owner) = model().buffers.stretch_at(bytes.start);
            if owner == Owner::Nobody || stretch.end >= bytes.end || stretch.end % WIDEST != 0 {
                return owner != Owner::Nobody && stretch.end >= bytes.end;
            }
            bytes.start = stretch.end;
        };
        let all = [&footprint.read, &footprint.written, &footprint.ordered];
        all.iter().flat_map(|it| it.ranges()).all(is_owned)
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access {
            site, size, space, ..
        } = *access;
        if space != Space::Global {
            return;
        }
        let is_packed =
            |it: &Buffer| it.part_of.is_some() || !(self.run.is_real() || it.is_mapping);
        let seen = self.seen.entry(site.instruction).or_insert_with(|| Seen {
            own: (self.targets.at(site.instruction)).filter(is_packed),
            was_inside: false,
            last: (0..0, Owner::Nobody),
            strays: [None, None],
        });
        for lane in site.each_lane() {
            let address = access.addresses[lane];
            let fits = |range: &Range<u64>| {
                range.start <= address && address + u64::from(size) <= range.end
            };
            if seen
                .own
                .is_some_and(|it| it.freed_at.is_none() && fits(&it.range()))
            {
                seen.was_inside = true;
                continue;
            }
            if !seen.last.0.contains(&address) {
                seen.last = model().buffers.stretch_at(address);
            }
            let (stretch, owner) = &seen.last;
            let is_certain = match (&seen.own, owner) {
                (_, Owner::Nobody) => true,
                (_, Owner::Part) if !fits(stretch) => true,
                (None, _) => continue,
                (Some(_), _) => false,
            };
            let write = access.kind != AccessKind::Load;
            let first = || Strays {
                count: 0,
                who: Who::at(self.run, site, lane),
                first: BadAccess {
                    space,
                    address,
                    size,
                    write,
                },
                span: address..address,
            };
            let strays = seen.strays[usize::from(!is_certain)].get_or_insert_with(first);
            strays.count += 1;
            strays.span = strays.span.start.min(address)..strays.span.end.max(address);
        }
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        for (&instruction, seen) in &self.seen {
            let severity = match seen.strays[0] {
                Some(_) => Some(Severity::Error),
                None => self.severity(instruction, seen),
            };
            let Some(severity) = severity else { continue };
            let is_mixed = seen.was_inside || seen.strays[0].is_none();
            let wrong = || seen.strays[..1 + usize::from(is_mixed)].iter().flatten();
            let Some(Strays { who, first, .. }) = wrong().min_by_key(|it| it.first.address) else {
                continue;
            };
            let count = wrong().map(|it| it.count).sum();
            let (there, nearest) = {
                let buffers = &model().buffers;
                let there = buffers
                    .holding(first.address)
                    .filter(|it| it.part_of.is_some());
                (there.copied(), buffers.nearest_part(first.address).copied())
            };
            let meant = seen.own.or(nearest);
            let neighbour = there.filter(|it| meant.is_some_and(|meant| meant.start != it.start));
            let note = match neighbour {
                Some(it) if it.freed_at.is_none() => {
                    format!("{} lies there", words::buffer(it.new.buffer))
                }
                _ if meant.is_some_and(|it| it.part_of.is_none()) => {
                    "another buffer lies there".into()
                }
                _ => "that memory is still the pool's".into(),
            };
            let draft = match meant {
                Some(part) => overrun(
                    self.run,
                    first,
                    Some(Extent::of_buffer(&part)),
                    &who.among(count),
                ),
                None => super::faults::in_no_part(self.run, first, &who.among(count)),
            };
            (draft
                .severity(severity)
                .note(format!("{note}, so a GPU does not fault"))
                .count(count))
            .in_kernel(self.run, &self.listing.location(instruction), *who)
            .report();
        }
    }
}
