//! Passes the executor's events on to several probes.

use std::ops::ControlFlow;

use super::Probe;
use crate::ptx::{
    Access, Arrival, BlockId, FaultKind, Observer, Order, Outcome, Position, Scope, Site, Step,
    Steps, WarpSync,
};

type Watch<'a> = &'a dyn Fn(&[Position]) -> ControlFlow<()>;

pub struct FanOut<'a> {
    /// Each with whether it wants steps.
    probes: Vec<(Box<dyn Probe + 'a>, bool)>,
    watch: Watch<'a>,
    /// What a kernel computes after a bad access means nothing.
    has_faulted: bool,
}

impl<'a> FanOut<'a> {
    pub fn new(probes: Vec<Box<dyn Probe + 'a>>, watch: Watch<'a>) -> Self {
        let with_wish = |probe: Box<dyn Probe + 'a>| {
            let wants_steps = probe.steps() != Steps::None;
            (probe, wants_steps)
        };
        Self {
            probes: probes.into_iter().map(with_wish).collect(),
            watch,
            has_faulted: false,
        }
    }

    pub fn finish(self, outcome: &mut Outcome) {
        for (mut probe, _) in self.probes {
            probe.finish(outcome);
        }
    }
}

macro_rules! to_all {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method(&mut self, $($name: $type),*) {
            if !self.has_faulted {
                self.probes.iter_mut().for_each(|(probe, _)| probe.$method($($name),*));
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
        let wishes = self.probes.iter().map(|(probe, _)| probe.steps());
        wishes.max().unwrap_or(Steps::None)
    }

    fn step(&mut self, step: &Step<'_>) {
        for (probe, wants_steps) in &mut self.probes {
            if *wants_steps && !self.has_faulted {
                probe.step(step);
            }
        }
    }

    /// Goes on if any probe wants to.
    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        self.has_faulted = true;
        let mut flow = ControlFlow::Break(());
        for (probe, _) in &mut self.probes {
            if probe.bad_access(site, faults).is_continue() {
                flow = ControlFlow::Continue(());
            }
        }
        flow
    }

    fn progress(&mut self, positions: &[Position]) -> ControlFlow<()> {
        self.probes
            .iter_mut()
            .try_for_each(|(probe, _)| probe.progress(positions))?;
        (self.watch)(positions)
    }
}
