//! `bounds`: an access outside its buffer.
//!
//! The executor faults on these whether or not the check is on, and [`Faults`] words every fault.
//! The check adds exact counts, the other places in the same launch, and overruns from one shared
//! variable into the next, which no hardware notices.

mod extent;
mod faults;
mod spills;

use std::mem::{Discriminant, discriminant};
use std::ops::ControlFlow;
use std::sync::Arc;

use ocannl_debug_layer::probe::{Inspector, Probe, Run};
use ocannl_debug_ptx::{
    Access, AccessKind, BadAccess, FaultKind, InstructionId, Listing, Observer, Outcome, Position,
    SharedVariable, Site, Space,
};

pub use faults::Faults;

use super::Setup;
use super::analysis::Bases;
use super::findings::words::Who;
use super::tally::Tally;
use extent::{Extent, shared_range};
use faults::{overrun, report};

const CHECK: &str = "bounds";
/// After a fault, a kernel may well never end. It runs on for this many reports of progress.
const PATIENCE: u32 = 5;

pub fn install(setup: &mut Setup) {
    setup.inspect(Arc::new(Bounds));
    setup.inspect(Arc::new(spills::Spills));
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
    bases: Option<Bases>,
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
            .get_or_insert_with(|| Bases::of_shared(&self.listing, &self.variables));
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
