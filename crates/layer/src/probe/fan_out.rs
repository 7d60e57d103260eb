//! Passes the executor's events on to several probes.

use std::ops::ControlFlow;

use ocannl_debug_ptx::{
    Access, Arrival, BlockId, FaultKind, Observer, Order, Outcome, Position, Scope, Site, Step,
    Steps, WarpSync,
};

use super::Probe;

type Watch<'a> = &'a dyn Fn(&[Position]) -> ControlFlow<()>;

pub struct FanOut<'a> {
    probes: Vec<Box<dyn Probe + 'a>>,
    watch: Watch<'a>,
    /// What a kernel computes after a bad access means nothing.
    has_faulted: bool,
}

impl<'a> FanOut<'a> {
    pub fn new(probes: Vec<Box<dyn Probe + 'a>>, watch: Watch<'a>) -> Self {
        Self {
            probes,
            watch,
            has_faulted: false,
        }
    }

    pub fn finish(self, outcome: &mut Outcome) {
        for mut probe in self.probes {
            probe.finish(outcome);
        }
    }
}

macro_rules! to_all {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method(&mut self, $($name: $type),*) {
            if !self.has_faulted {
                self.probes.iter_mut().for_each(|probe| probe.$method($($name),*));
            }
        }
    )*};
}

impl Observer for FanOut<'_> {
    to_all! {
        block_start(block: BlockId);
        block_end(block: BlockId);
        access(access: &Access<'_>);
        barrier_arrive(arrival: &Arrival);
        barrier_release(block: BlockId, id: u32, warps: u32);
        warp_sync(sync: &WarpSync<'_>);
        fence(site: Site, order: Order, scope: Scope);
        exit(site: Site);
        print(site: Site, text: &[u8]);
        deadlock(positions: &[Position]);
    }

    fn steps(&self) -> Steps {
        let wishes = self.probes.iter().map(|probe| probe.steps());
        let most = wishes.max().filter(|_| !self.has_faulted);
        most.unwrap_or(Steps::None)
    }

    fn step(&mut self, step: &Step<'_>) {
        for probe in &mut self.probes {
            if !self.has_faulted && probe.steps() != Steps::None {
                probe.step(step);
            }
        }
    }

    /// Goes on if any probe wants to.
    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        self.has_faulted = true;
        let mut flow = ControlFlow::Break(());
        for probe in &mut self.probes {
            if probe.bad_access(site, faults).is_continue() {
                flow = ControlFlow::Continue(());
            }
        }
        flow
    }

    fn progress(&mut self, positions: &[Position]) -> ControlFlow<()> {
        self.probes
            .iter_mut()
            .try_for_each(|probe| probe.progress(positions))?;
        (self.watch)(positions)
    }
}
