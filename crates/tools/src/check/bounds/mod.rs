//! `bounds`: an access outside its buffer.
//!
//! The executor faults on these whether or not the check is on, and [`Faults`] words every fault.
//! The check adds exact counts, the other places in the same launch, and overruns from one shared
//! or local variable into the next, which no hardware notices.

mod extent;
mod faults;
mod library;
mod parts;
mod uploads;

use std::mem::{Discriminant, discriminant};
use std::ops::ControlFlow;
use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::{
    Access, AccessKind, BadAccess, Base, FaultKind, InstructionId, KernelObserver, Listing,
    Outcome, Position, Screening, SharedVariable, Site, Space,
};

pub use faults::Faults;
pub use library::LibraryFaults;

use super::findings::words::Who;
use super::tally::Tally;
use super::{Setup, scope};
use extent::{Extent, only};
use faults::{overrun, report};

const CHECK: &str = "bounds";
/// After a fault, a kernel may well never end. It runs on for this many reports of progress.
const REPORTS_AFTER_FAULT: u32 = 5;

pub fn install(setup: &mut Setup) {
    setup.observe_executions(Arc::new(Bounds));
    setup.observe_executions(Arc::new(parts::Parts));
    setup.observe_executions(Arc::new(uploads::Uploads::new()));
    let on_cpu = setup.on_cpu;
    setup.observe_calls(Arc::new(library::Arguments { on_cpu }));
}

struct Bounds;

impl ExecutionObserver for Bounds {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Bounds, run).then_some(())?;
        let listing = run.program.listing(run.launch.kernel).ok()?;
        Some(Box::new(BoundsObserver {
            run,
            variables: listing.shared_variables(),
            listing,
            faults: Tally::default(),
            overruns: Tally::default(),
            reports_left: None,
        }))
    }
}

struct BoundsObserver<'a> {
    run: &'a Execution<'a>,
    listing: Listing,
    variables: Vec<SharedVariable>,
    faults: Tally<(InstructionId, Discriminant<FaultKind>), (InstructionId, Who, FaultKind)>,
    /// Accesses outside a shared or a local variable.
    overruns: Tally<InstructionId, (InstructionId, Who, BadAccess, Base)>,
    reports_left: Option<u32>,
}

impl KernelObserver for BoundsObserver<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        screening.variables = true;
        true
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access {
            site, size, space, ..
        } = *access;
        if !(space == Space::Local || space == Space::Shared && self.variables.len() > 1) {
            return;
        }
        let variables = self
            .listing
            .bases(site.instruction, space)
            .filter_map(|base| match base {
                Base::Shared(index) if space == Space::Shared => Some((
                    base,
                    (self.listing)
                        .shared_range(&self.variables[index], self.run.launch.dynamic_shared),
                )),
                Base::Local(start, end) if space == Space::Local => Some((base, start..end)),
                Base::Param(_) | Base::Shared(_) | Base::Local(..) => None,
            });
        let Some((base, range)) = only(variables) else {
            return;
        };
        for lane in site.each_lane() {
            let address = access.addresses[lane];
            if address < range.start || address + u64::from(size) > range.end {
                let bad = BadAccess {
                    space,
                    address,
                    size,
                    write: access.kind != AccessKind::Load,
                };
                let first = || (site.instruction, Who::at(self.run, site, lane), bad, base);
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
        self.reports_left.get_or_insert(REPORTS_AFTER_FAULT);
        ControlFlow::Continue(())
    }

    fn progress(&mut self, _: &[Position]) -> ControlFlow<()> {
        match &mut self.reports_left {
            Some(0) => return ControlFlow::Break(()),
            Some(reports_left) => *reports_left -= 1,
            None => {}
        }
        ControlFlow::Continue(())
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
    }

    fn report_cases(&self) {
        let run = self.run;
        for (&(instruction, who, access, base), count) in self.overruns.cases() {
            let extent = match base {
                Base::Shared(index) => Some(Extent::of_shared(
                    run,
                    &self.listing,
                    &self.variables[index],
                )),
                Base::Local(start, end) => Some(Extent::of_local(start..end)),
                Base::Param(_) => None,
            };
            let draft = overrun(run, &access, extent, &who.among(count)).count(count);
            draft
                .in_kernel(run, &self.listing.location(instruction), who)
                .report();
        }
        for (&(instruction, who, ref kind), count) in self.faults.cases() {
            report(run, kind, &self.listing.location(instruction), who, count);
        }
    }
}
