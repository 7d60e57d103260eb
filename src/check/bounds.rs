//! `bounds`: an access outside its buffer.
//!
//! The executor faults on these whether or not the check is on, and [`Faults`] words every fault.
//! The check adds exact counts, the other places in the same launch, and overruns from one shared
//! variable into the next, which no hardware notices.

use std::mem::{Discriminant, discriminant};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::analysis::SharedBases;
use super::findings::words::{self, Who, counted};
use super::tally::Tally;
use super::{Draft, Setup};
use crate::backend::cpu::status_of;
use crate::driver::model;
use crate::driver::model::Buffer;
use crate::host::peek;
use crate::probe::{Inspector, Probe, Run};
use crate::ptx::{
    Access, AccessKind, BadAccess, FaultKind, InstructionId, Listing, Location, Observer, Outcome,
    Position, SharedVariable, Site, Space,
};

const CHECK: &str = "bounds";
/// A lower address is a null pointer, perhaps with an index added.
const NEAR_NULL: u64 = 1 << 32;
/// No index takes a pointer further than this from its buffer.
const FARTHEST: u64 = 1 << 38;
/// After a fault, a kernel may well never end. It runs on for this many reports of progress.
const PATIENCE: u32 = 5;

pub fn install(setup: &mut Setup) {
    setup.inspect(Arc::new(Bounds));
}

/// Reports the fault that ends a launch.
pub struct Faults {
    /// Whether the check is on, and has reported bad accesses already.
    pub is_checked: bool,
}

impl Inspector for Faults {
    fn ended(&self, run: &Run<'_>, outcome: &Outcome) {
        let Some(fault) = &outcome.fault else { return };
        if !(self.is_checked && bad_access(&fault.kind).is_some()) {
            let who = Who {
                block: fault.block,
                thread: fault.thread,
            };
            report(
                run,
                &fault.kind,
                &fault.location,
                who,
                u64::from(fault.others) + 1,
            );
        }
    }
}

fn bad_access(kind: &FaultKind) -> Option<&BadAccess> {
    match kind {
        FaultKind::OutOfBounds(access)
        | FaultKind::Misaligned(access)
        | FaultKind::WrongSpace(access) => Some(access),
        _ => None,
    }
}

fn report(run: &Run<'_>, kind: &FaultKind, location: &Location, who: Who, count: u64) {
    let (name, by) = (run.name(), who.among(count));
    let plain = |check, what: String| {
        Draft::new(check, "fault", format!("kernel `{name}` {what}")).note(format!("in {by}"))
    };
    let draft = match kind {
        FaultKind::OutOfBounds(access) => overrun(run, access, Extent::around(run, access), &by),
        FaultKind::Misaligned(access) => {
            let extent = Extent::around(run, access);
            let place = extent
                .as_ref()
                .map_or(format!("{} memory", access.space), |extent| {
                    extent.name.clone()
                });
            let message = format!(
                "kernel `{name}` {} a misaligned address in {place}",
                verb(access)
            );
            describe(
                Draft::new(CHECK, "misaligned", message),
                access,
                extent,
                &by,
            )
            .help(format!(
                "an access of {0} bytes needs an address that is a multiple of {0}",
                access.size
            ))
        }
        FaultKind::WrongSpace(access) => plain(
            CHECK,
            format!("{access}, which that instruction may not do"),
        ),
        FaultKind::StackOverflow => plain(CHECK, "overflowed its stack".into()),
        FaultKind::BadCall { address } => plain(
            CHECK,
            format!("called {address:#x}, which is not a function"),
        ),
        FaultKind::Trap => plain("trap", "trapped".into()),
        FaultKind::Assert {
            message,
            file,
            line,
            function,
        } => plain("assert", format!("failed the assertion `{message}`"))
            .note(format!("in {function}, {file}:{line}")),
        FaultKind::Unsupported(lack) => plain(
            "unsupported",
            format!(
                "uses {}, which the CPU backend does not support",
                lack.feature
            ),
        ),
        // These two are worded by `barriers` and `hang`.
        FaultKind::Deadlock | FaultKind::Cancelled => return,
    };
    let status = run
        .is_real()
        .then(|| format!("the next synchronization returns {}", status_of(kind)));
    draft
        .notes(status)
        .count(count)
        .in_kernel(run, location, who)
        .report();
}

fn verb(access: &BadAccess) -> &'static str {
    if access.write { "wrote" } else { "read" }
}

/// What an access was meant for.
struct Extent {
    name: String,
    range: Range<u64>,
    history: String,
    is_freed: bool,
}

impl Extent {
    fn new(name: String, range: Range<u64>) -> Self {
        let history = format!("{name} has {}", counted(range.end - range.start, "byte"));
        Self {
            name,
            range,
            history,
            is_freed: false,
        }
    }

    fn of_buffer(buffer: &Buffer) -> Self {
        Self {
            name: words::buffer(buffer.new.buffer),
            range: buffer.start..buffer.end(),
            history: words::history(buffer),
            is_freed: buffer.freed_at.is_some(),
        }
    }

    fn of_shared(run: &Run<'_>, listing: &Listing, variable: &SharedVariable) -> Self {
        let mut extent = Self::new(
            words::shared(variable),
            shared_range(run, listing, variable),
        );
        if variable.size == 0 {
            extent.history += ", the launch's dynamic shared memory";
        }
        extent
    }

    /// The likeliest target of an access that faulted.
    fn around(run: &Run<'_>, access: &BadAccess) -> Option<Self> {
        let address = access.address;
        match access.space {
            Space::Global | Space::Const => Self::on_device(run, address),
            Space::Shared => {
                let listing = run.program.listing(run.launch.kernel).ok()?;
                let variables = listing.shared_variables();
                let before = variables
                    .iter()
                    .rfind(|variable| variable.offset as i64 <= address as i64);
                Some(Self::of_shared(
                    run,
                    &listing,
                    before.or(variables.first())?,
                ))
            }
            Space::Local => Some(Self::new(
                "its local memory".into(),
                0..run.kernel().local_bytes.into(),
            )),
            Space::Param => Some(Self::new(
                "its parameters".into(),
                0..run.kernel().param_bytes.into(),
            )),
        }
    }

    /// A buffer among the arguments is preferred, however many others lie between.
    fn on_device(run: &Run<'_>, address: u64) -> Option<Self> {
        const ADJACENT: u64 = 1 << 20;
        let distance = |range: &Range<u64>| {
            range
                .start
                .saturating_sub(address)
                .max(address.saturating_sub(range.end))
        };
        let (nearest, arguments): (Option<Buffer>, Vec<Buffer>) = {
            let model = model();
            let words = run
                .launch
                .params
                .as_chunks()
                .0
                .iter()
                .map(|&word| u64::from_le_bytes(word));
            let arguments = words.filter_map(|word| model.buffers.holding(word).copied());
            (model.buffers.nearest(address).copied(), arguments.collect())
        };
        let globals = run
            .program
            .module()
            .globals()
            .iter()
            .zip(run.program.addresses());
        let globals = globals.map(|(global, &start)| {
            Self::new(words::variable(&global.name), start..start + global.size)
        });
        let closest = |extents: Vec<Self>| {
            extents
                .into_iter()
                .min_by_key(|extent| distance(&extent.range))
        };
        let given = closest(arguments.iter().map(Self::of_buffer).collect());
        let any = closest(nearest.iter().map(Self::of_buffer).chain(globals).collect());
        let within = |limit| move |extent: &Self| distance(&extent.range) < limit;
        if any.as_ref().is_some_and(within(ADJACENT)) {
            return any;
        }
        given
            .filter(within(FARTHEST))
            .or(any.filter(within(FARTHEST)))
            .filter(|_| !is_host(address))
    }
}

fn is_host(address: u64) -> bool {
    peek::read(address as usize, &mut [0])
}

fn shared_range(run: &Run<'_>, listing: &Listing, variable: &SharedVariable) -> Range<u64> {
    let end = match variable.size {
        0 => listing
            .shared_bytes(run.launch.dynamic_shared)
            .max(variable.offset),
        size => variable.offset + size,
    };
    variable.offset..end
}

fn overrun(run: &Run<'_>, access: &BadAccess, extent: Option<Extent>, by: &str) -> Draft {
    let (address, verb) = (access.address, verb(access));
    let end = address.wrapping_add(access.size.into());
    let (what, help) = match &extent {
        Some(Extent {
            name,
            range,
            is_freed,
            ..
        }) => {
            let what = if *is_freed {
                format!("{name} after it was freed")
            } else if (address.wrapping_sub(range.start) as i64) < 0 {
                format!("before the start of {name}")
            } else if end > range.end {
                format!("past the end of {name}")
            } else {
                format!("{name}, which is not accessible from its context at that point")
            };
            (what, None)
        }
        None if access.space == Space::Shared => ("outside its shared memory".into(), None),
        None if is_host(address) => {
            let help = "copy the data to a buffer on the device, or use pinned or managed memory";
            ("an address of the host's".into(), Some(help))
        }
        None if address < NEAR_NULL => ("through a null pointer".into(), None),
        None => ("an address that is in no buffer".into(), None),
    };
    let draft = Draft::new(
        CHECK,
        verb,
        format!("kernel `{}` {verb} {what}", run.name()),
    );
    help.into_iter()
        .fold(describe(draft, access, extent, by), Draft::help)
}

fn describe(draft: Draft, access: &BadAccess, extent: Option<Extent>, by: &str) -> Draft {
    let at = match &extent {
        Some(extent) => format!(
            "offset {}",
            access.address.wrapping_sub(extent.range.start) as i64
        ),
        None => format!("{:#x}", access.address),
    };
    let size = counted(access.size.into(), "byte");
    draft
        .note(format!("{size} at {at}, by {by}"))
        .notes(extent.map(|extent| extent.history))
}

struct Bounds;

impl Inspector for Bounds {
    fn attach<'a>(&'a self, run: &'a Run<'a>) -> Option<Box<dyn Probe + 'a>> {
        let listing = run.program.listing(run.launch.kernel).ok()?;
        Some(Box::new(BoundsProbe {
            run,
            variables: listing.shared_variables(),
            listing,
            bases: None,
            faults: Tally::default(),
            overruns: Tally::default(),
            patience: None,
        }))
    }
}

struct BoundsProbe<'a> {
    run: &'a Run<'a>,
    listing: Listing,
    variables: Vec<SharedVariable>,
    bases: Option<SharedBases>,
    faults: Tally<(InstructionId, Discriminant<FaultKind>), (InstructionId, Who, FaultKind)>,
    /// Accesses outside the shared variable with this index.
    overruns: Tally<InstructionId, (InstructionId, Who, BadAccess, usize)>,
    patience: Option<u32>,
}

impl BoundsProbe<'_> {
    /// The shared variable that an instruction's address is computed from, if that is certain.
    fn base(&mut self, instruction: InstructionId) -> Option<usize> {
        let bases = self
            .bases
            .get_or_insert_with(|| SharedBases::of(&self.listing, &self.variables));
        bases.at(instruction)
    }
}

impl Observer for BoundsProbe<'_> {
    fn access(&mut self, access: &Access<'_>) {
        if access.space != Space::Shared || self.variables.len() < 2 {
            return;
        }
        let Access {
            site, size, space, ..
        } = *access;
        let Some(index) = self.base(site.instruction) else {
            return;
        };
        let range = shared_range(self.run, &self.listing, &self.variables[index]);
        for lane in site.each_lane() {
            let address = access.addresses[lane];
            if address < range.start || address + u64::from(size) > range.end {
                let bad = BadAccess {
                    space,
                    address,
                    size,
                    write: access.kind != AccessKind::Load,
                };
                let first = || (site.instruction, Who::at(self.run, site, lane), bad, index);
                self.overruns.add(site.instruction, 1, first);
            }
        }
    }

    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        for (lane, kind) in faults {
            let first = || {
                (
                    site.instruction,
                    Who::at(self.run, site, *lane as usize % 32),
                    kind.clone(),
                )
            };
            self.faults
                .add((site.instruction, discriminant(kind)), 1, first);
        }
        self.patience.get_or_insert(PATIENCE);
        ControlFlow::Continue(())
    }

    fn progress(&mut self, _: &[Position]) -> ControlFlow<()> {
        match &mut self.patience {
            Some(0) => return ControlFlow::Break(()),
            Some(patience) => *patience -= 1,
            None => {}
        }
        ControlFlow::Continue(())
    }
}

impl Probe for BoundsProbe<'_> {
    fn finish(&mut self, _: &mut Outcome) {
        let run = self.run;
        for ((instruction, who, access, index), count) in self.overruns.take() {
            let extent = Extent::of_shared(run, &self.listing, &self.variables[index]);
            let draft = overrun(run, &access, Some(extent), &who.among(count)).count(count);
            draft
                .in_kernel(run, &self.listing.location(instruction), who)
                .report();
        }
        for ((instruction, who, kind), count) in self.faults.take() {
            report(run, &kind, &self.listing.location(instruction), who, count);
        }
    }
}
