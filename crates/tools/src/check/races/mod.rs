//! `races` and `fences`: conflicting accesses within one launch that nothing orders.
//!
//! Each access is compared with earlier ones of the same bytes (`detector`), and the pair is a race
//! unless barriers, fences and atomics order it (`clocks`). So a race is found from the ordering,
//! whichever side happened to run first. `fences` is a second detector that excuses nothing.

mod cells;
mod clocks;
mod code;
mod copies;
mod crowd;
mod detector;
mod held;
mod judge;
mod knowledge;
mod layer;
mod library;
mod records;
mod report;

use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::{Afterwards, Execution, ExecutionObserver, LibraryRun};
use ocannl_debug_ptx::ir::{Copies, Route};
use ocannl_debug_ptx::{
    Access, AccessKind, Arrival, BlockId, KernelObserver, Order, Outcome, Scope, Screening, Site,
    Space, Step, Steps, WarpSync,
};
use rustc_hash::FxHashSet;

use super::{Setup, not_checked, scope};
use clocks::Clocks;
use code::Code;
use copies::InFlight;
use detector::Detector;
use held::Held;
use report::report_all;

pub fn install(setup: &mut Setup) {
    setup.observe_executions(Arc::new(Races));
}

struct Races;

impl ExecutionObserver for Races {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Races, run).then_some(())?;
        let code = Code::new(run.program.listing(run.launch.kernel).ok()?);
        let mut detectors = vec![Detector::new(false)];
        detectors.extend(scope::covers(Check::Fences, run).then(|| Detector::new(true)));
        let judges = Judges {
            code,
            detectors,
            in_flight: InFlight::default(),
        };
        Some(Box::new(RacesObserver {
            run,
            held: Held::default(),
            judges,
        }))
    }

    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        scope::covers_library(Check::Races, run).then(|| library::check(run));
        None
    }
}

struct RacesObserver<'a> {
    run: &'a Execution<'a>,
    held: Held,
    judges: Judges,
}

/// All that an access is shown to, once it is known to matter.
struct Judges {
    code: Code,
    /// That of `races`, and perhaps that of `fences`.
    detectors: Vec<Detector>,
    in_flight: InFlight,
}

impl Judges {
    fn judge(&mut self, access: &Access<'_>) {
        if access.space == Space::Shared {
            self.in_flight.access(access, &mut self.detectors[0].races);
        }
        for detector in &mut self.detectors {
            detector.access(&self.code, access);
        }
    }
}

impl RacesObserver<'_> {
    /// Tells each detector's clocks of something that lanes do to order their accesses.
    fn synchronize(&mut self, site: Site, tell: impl Fn(&mut Clocks)) {
        self.held.release(site, &mut self.judges);
        self.each_clocks(tell);
    }

    fn each_clocks(&mut self, tell: impl Fn(&mut Clocks)) {
        self.judges
            .detectors
            .iter_mut()
            .for_each(|it| tell(&mut it.clocks));
    }
}

impl KernelObserver for RacesObserver<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        screening.races = true;
        screening.trusts_volatile = self.judges.code.only_polls();
        self.judges.detectors.len() == 1
    }

    fn steps(&self) -> Steps {
        if self.held.is_empty() {
            Steps::None
        } else {
            Steps::All
        }
    }

    fn block_start(&mut self, block: BlockId) {
        let threads = self.run.launch.block.iter().product();
        self.each_clocks(|clocks| clocks.start(block, threads));
    }

    fn block_end(&mut self, block: BlockId) {
        self.judges.in_flight.end_block(block);
        self.judges
            .detectors
            .iter_mut()
            .for_each(|it| it.end_block(block));
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access {
            space,
            kind,
            order,
            route,
            ..
        } = *access;
        if !matches!(space, Space::Global | Space::Shared) {
            return;
        }
        if kind == AccessKind::Load && order == Order::Weak {
            return self.held.load(access, &mut self.judges);
        }
        if order != Order::Weak || space == Space::Global || route == Route::Asynchronous {
            self.held.release(access.site, &mut self.judges);
        }
        self.judges.judge(access);
    }

    fn step(&mut self, step: &Step<'_>) {
        self.held.step(step, &mut self.judges);
    }

    fn exit(&mut self, site: Site) {
        self.held.forget(site);
    }

    fn barrier_arrive(&mut self, arrival: &Arrival) {
        self.synchronize(arrival.site, |clocks| clocks.arrive(arrival));
    }

    fn barrier_release(&mut self, block: BlockId, id: u32, warps: u32) {
        self.each_clocks(|clocks| clocks.pass_barrier(block, id, warps));
    }

    fn warp_sync(&mut self, sync: &WarpSync<'_>) {
        for &site in sync.sites {
            self.held.release(site, &mut self.judges);
        }
        self.each_clocks(|clocks| clocks.meet(sync));
    }

    fn fence(&mut self, site: Site, _: Order, scope: Scope) {
        self.synchronize(site, |clocks| clocks.fence(site, scope));
    }

    /// A copy may land as late as the wait for it, so it counts as a store there too.
    fn copies(&mut self, site: Site, copies: Copies) {
        self.held.release(site, &mut self.judges);
        let Judges {
            code,
            detectors,
            in_flight,
        } = &mut self.judges;
        in_flight.follow(site, copies, |landed| {
            detectors.iter_mut().for_each(|it| it.access(code, landed))
        });
    }

    fn report_cases(&self) {
        let Judges {
            code, detectors, ..
        } = &self.judges;
        let mut reported = FxHashSet::default();
        for (detector, check) in detectors.iter().zip([Check::Races, Check::Fences]) {
            let new = (detector.races.cases()).filter(|(race, _)| reported.insert(race.key()));
            report_all(check, self.run, &code.listing, new);
        }
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
        if self.judges.detectors[0].has_forgotten {
            let what = format!(
                "`races` between some threads of kernel `{}`",
                self.run.name()
            );
            not_checked(what, "too many of them share an element to remember each");
        }
    }
}
