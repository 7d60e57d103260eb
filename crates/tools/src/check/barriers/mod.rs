//! `barriers`: threads that do not meet where they should.
//!
//! A mask may name lanes that have exited, and a shuffle may read a lane that takes no part: correct
//! reductions do both. That shuffle's result is undefined, though, so it is followed, and reported
//! if it is ever stored.

mod skips;

use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::ir::{Action, Collective};
use ocannl_debug_ptx::{
    Access, AccessKind, Arrival, BlockId, FaultKind, InstructionId, KernelObserver, Listing,
    Outcome, Position, Screening, Site, Space, Step, StepKind, Steps, Waiting, WarpSync,
};
use rustc_hash::FxHashMap;

use super::findings::words::{self, Who};
use super::marks::Marks;
use super::tally::Tally;
use super::{Draft, Setup, Severity, scope};
use skips::Skips;

const CHECK: &str = "barriers";

pub fn install(setup: &mut Setup) {
    setup.observe_executions(Arc::new(Barriers));
}

/// Reports a deadlock when the check is off, as that ends a launch all the same.
pub struct Deadlocks;

impl ExecutionObserver for Deadlocks {
    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {
        if let Some(fault) = outcome.fault.as_ref().filter(|fault| {
            fault.kind == FaultKind::Deadlock && !scope::covers(Check::Barriers, run)
        }) {
            let who = Who::of_fault(fault);
            let draft = deadlock(run)
                .note(format!("{who} waits here"))
                .help("`checks=barriers` shows where the others wait");
            draft.in_kernel(run, &fault.location, who).report();
        }
    }
}

fn deadlock(run: &Execution<'_>) -> Draft {
    let message = format!(
        "kernel `{}` deadlocked: every live thread of a block waits for another",
        run.name()
    );
    Draft::new(CHECK, "deadlock", message)
}

struct Barriers;

impl ExecutionObserver for Barriers {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Barriers, run).then_some(())?;
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let has_barriers = listing
            .ops()
            .iter()
            .any(|op| matches!(op.action, Action::Barrier(_)));
        Some(Box::new(BarriersObserver {
            run,
            listing,
            skips: has_barriers.then(Skips::default),
            arrived: FxHashMap::default(),
            group: u32::MAX,
            undefined: Marks::default(),
            cases: Tally::default(),
        }))
    }
}

struct BarriersObserver<'a> {
    run: &'a Execution<'a>,
    listing: Listing,
    /// Who waits at each barrier that is for a whole block.
    arrived: FxHashMap<(u64, u32), Vec<Site>>,
    skips: Option<Skips>,
    /// The lanes of the warp operation whose step is yet to come, and else all.
    group: u32,
    undefined: Marks<Absent>,
    cases: Tally<(InstructionId, &'static str), (Site, Case)>,
}

/// A lane's shuffle read from a lane that took no part.
#[derive(Clone, Copy)]
struct Absent {
    reader: Site,
    from: usize,
}

#[derive(Clone)]
enum Case {
    /// The threads at each barrier.
    Diverged(Vec<Site>),
    /// The stores of the threads that were not at the barrier.
    Skipped(Vec<Site>),
    LeftOut {
        mask: u32,
    },
    OtherMask {
        mask: u32,
        others: u32,
    },
    Undefined {
        from: usize,
        stored: InstructionId,
    },
}

impl KernelObserver for BarriersObserver<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        screening.meetings = true;
        true
    }

    fn steps(&self) -> Steps {
        match self.group == u32::MAX && self.undefined.is_empty() {
            true => Steps::None,
            false => Steps::All,
        }
    }

    fn block_end(&mut self, block: BlockId) {
        self.arrived.retain(|&(own, _), _| own != block.index);
        self.undefined.end_block(block);
        self.skips.iter_mut().for_each(|it| it.end_block(block));
    }

    fn access(&mut self, access: &Access<'_>) {
        self.skips.iter_mut().for_each(|it| it.access(access));
    }

    fn barrier_arrive(&mut self, arrival: &Arrival) {
        if arrival.threads.is_none() {
            let key = (arrival.site.block.index, arrival.id);
            self.arrived.entry(key).or_default().push(arrival.site);
        }
    }

    fn barrier_release(&mut self, block: BlockId, id: u32, _: u32) {
        let Some(sites) = self.arrived.get_mut(&(block.index, id)) else {
            return;
        };
        // Whole warps may meet at a named barrier from different places, as producers and consumers do.
        let clash =
            |a: &Site, b: &Site| a.instruction != b.instruction && (id == 0 || a.warp == b.warp);
        let are_apart = sites
            .iter()
            .any(|site| site.instruction != sites[0].instruction);
        if are_apart && sites.iter().any(|a| sites.iter().any(|b| clash(a, b))) {
            sites.sort_by_key(|site| (site.instruction, site.warp));
            let first = sites[0];
            self.cases.add((first.instruction, "diverged"), 1, || {
                (first, Case::Diverged(sites.clone()))
            });
        }
        let skipped = self
            .skips
            .as_mut()
            .map(|it| it.complete(&self.listing, sites));
        if let Some(mut stores) = skipped.filter(|it| !it.is_empty() && !are_apart) {
            let first = stores[0];
            stores.retain(|it| it.instruction == first.instruction);
            let count = stores.iter().map(|it| it.lanes.count_ones()).sum();
            let barrier = Site {
                instruction: sites[0].instruction,
                ..first
            };
            self.cases.add((barrier.instruction, "skipped"), count, || {
                (barrier, Case::Skipped(stores))
            });
        }
        sites.clear();
    }

    fn warp_sync(&mut self, sync: &WarpSync<'_>) {
        self.group = sync.sites.iter().fold(0, |lanes, site| lanes | site.lanes);
        let (mask, others) = (sync.mask, sync.mask & sync.live & !self.group);
        for &site in sync.sites {
            let outside = Site {
                lanes: site.lanes & !mask,
                ..site
            };
            if outside.lanes != 0 {
                let count = outside.lanes.count_ones();
                self.cases.add((site.instruction, "left out"), count, || {
                    (outside, Case::LeftOut { mask })
                });
            } else if others != 0 {
                let count = site.lanes.count_ones();
                self.cases.add((site.instruction, "other mask"), count, || {
                    (site, Case::OtherMask { mask, others })
                });
            }
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        let (site, group) = (step.site, self.group);
        // Lanes that met from different branches have a step for each.
        if step.kind != StepKind::Exchange {
            self.group = u32::MAX;
        }
        let is_local =
            matches!(step.op.action, Action::Store(access) if access.space == Some(Space::Local));
        if matches!(
            step.kind,
            StepKind::Access(AccessKind::Store | AccessKind::Atomic)
        ) && !is_local
        {
            for (_, Absent { reader, from }) in self.undefined.among(site, step.sources) {
                let case = || {
                    (
                        reader,
                        Case::Undefined {
                            from,
                            stored: site.instruction,
                        },
                    )
                };
                self.cases.add((reader.instruction, "undefined"), 1, case);
            }
        }
        self.undefined.follow(step);
        if let Action::Collective(Collective::Shuffle(mode)) = step.op.action {
            for lane in site.each_lane() {
                let from = mode.source(
                    lane,
                    step.sources[1].values[lane],
                    step.sources[2].values[lane],
                );
                if let Some(from) = from.filter(|from| group >> from & 1 == 0) {
                    let reader = Site {
                        lanes: 1 << lane,
                        ..site
                    };
                    self.undefined
                        .set(site, step.results[0].reg, lane, Absent { reader, from });
                }
            }
        }
    }

    fn deadlock(&mut self, positions: &[Position]) {
        // A warp operation that waits for lanes which are elsewhere is the likelier mistake.
        let in_warp = positions
            .iter()
            .find(|position| position.waiting == Some(Waiting::Warp));
        let Some(blamed) = in_warp.or(positions.first()) else {
            return;
        };
        let draft = deadlock(self.run).notes(words::whereabouts(self.run, positions));
        let help =
            in_warp.map(|_| "a warp operation waits for every live lane that its mask names");
        let who = Who::first(self.run, blamed.site);
        draft
            .maybe_help(help)
            .in_kernel(self.run, &blamed.location, who)
            .report();
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
    }

    fn report_cases(&self) {
        for (&(site, ref case), count) in self.cases.cases() {
            let (who, location) = (
                Who::first(self.run, site),
                self.listing.location(site.instruction),
            );
            self.draft(site, case.clone(), &who.among(count))
                .count(count)
                .in_kernel(self.run, &location, who)
                .report();
        }
    }
}

impl BarriersObserver<'_> {
    fn draft(&self, site: Site, case: Case, by: &str) -> Draft {
        let (name, opcode) = (self.run.name(), self.listing.opcode(site.instruction));
        let quote = |instruction| words::quoted_line(self.run, &self.listing.location(instruction));
        let lane = site.lanes.trailing_zeros();
        match case {
            Case::Diverged(sites) => {
                let [x, y, z] = site.block.coordinates;
                let message =
                    format!("threads of one block of kernel `{name}` waited at different barriers");
                let groups = sites
                    .chunk_by(|a, b| a.instruction == b.instruction)
                    .map(|group| {
                        let who = words::threads(group.iter().copied());
                        format!(
                            "{who} of block ({x},{y},{z}): at {}",
                            quote(group[0].instruction)
                        )
                    });
                Draft::new(CHECK, "diverged", message)
                    .notes(groups)
                    .help("every thread that has not exited must reach the same `__syncthreads()`")
            }
            Case::Skipped(stores) => {
                let ([x, y, z], store) = (site.block.coordinates, quote(stores[0].instruction));
                Draft::new(CHECK, "skipped", format!("threads of kernel `{name}` skipped a barrier, and went on working"))
                    .severity(Severity::Warning)
                    .note(format!("{} of block ({x},{y},{z}) did not wait here, and wrote at {store}", words::threads(stores)))
                    .help("a `__syncthreads()` under a condition must be reached by all threads of the block that go on")
            }
            Case::LeftOut { mask } => {
                let message =
                    format!("kernel `{name}` ran `{opcode}` in a lane that its mask leaves out");
                Draft::new(CHECK, "left out", message).note(format!(
                    "the mask is {mask:#010x}, and lanes {:#010x} ran it too: {by}",
                    site.lanes
                ))
            }
            Case::OtherMask { mask, others } => {
                let message = format!(
                    "lanes of one warp of kernel `{name}` ran `{opcode}` with different masks"
                );
                Draft::new(CHECK, "other mask", message)
                    .note(format!("the mask is {mask:#010x} in {by}"))
                    .note(format!("it names lanes {others:#010x}, which gave another mask or ran another operation"))
            }
            Case::Undefined { from, stored } => {
                let message =
                    format!("kernel `{name}` used a value shuffled from a lane that took no part");
                Draft::new(CHECK, "undefined", message)
                    .note(format!("lane {lane} read lane {from}, which had exited, does not exist or is not in the mask: {by}"))
                    .note(format!("the result is undefined, and went into a store at {}", quote(stored)))
            }
        }
    }
}
