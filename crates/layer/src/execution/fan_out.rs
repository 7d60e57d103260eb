//! Passes the executor's events on to several observers.

use std::ops::{ControlFlow, Range};

use ocannl_debug_ptx::ir::Copies;
use ocannl_debug_ptx::{
    Access, AccessKind, Arrival, BlockId, FaultKind, Footprint, KernelObserver, Order, Outcome,
    Position, Scope, Screening, Site, Step, Steps, WarpSync,
};

type Watch<'a> = &'a dyn Fn(&[Position]) -> ControlFlow<()>;

pub struct FanOut<'a> {
    followers: Vec<Box<dyn KernelObserver + 'a>>,
    watch: Watch<'a>,
    /// What a kernel computes after a bad access means nothing.
    has_faulted: bool,
}

impl<'a> FanOut<'a> {
    pub fn new(followers: Vec<Box<dyn KernelObserver + 'a>>, watch: Watch<'a>) -> Self {
        Self {
            followers,
            watch,
            has_faulted: false,
        }
    }
}

macro_rules! to_all {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        fn $method(&mut self, $($name: $type),*) {
            if !self.has_faulted {
                self.followers.iter_mut().for_each(|follower| follower.$method($($name),*));
            }
        }
    )*};
}

impl KernelObserver for FanOut<'_> {
    to_all! {
        screened(footprint: &Footprint);
        block_start(block: BlockId);
        block_end(block: BlockId);
        access(access: &Access<'_>);
        barrier_arrive(arrival: &Arrival);
        barrier_release(block: BlockId, id: u32, warps: u32);
        warp_sync(sync: &WarpSync<'_>);
        fence(site: Site, order: Order, scope: Scope);
        copies(site: Site, copies: Copies);
        exit(site: Site);
        argument_access(site: Site, kind: AccessKind, bytes: &Range<u64>);
        allocated(site: Site, bytes: &Range<u64>);
        freed(site: Site, bytes: &Range<u64>);
        print(site: Site, text: &[u8]);
        deadlock(positions: &[Position]);
    }

    fn screen(&self, screening: &mut Screening) -> bool {
        self.followers.iter().all(|it| it.screen(screening))
    }

    fn accepts(&self, footprint: &Footprint) -> bool {
        self.followers.iter().all(|it| it.accepts(footprint))
    }

    fn steps(&self) -> Steps {
        let wishes = self.followers.iter().map(|follower| follower.steps());
        let most = wishes.max().filter(|_| !self.has_faulted);
        most.unwrap_or(Steps::None)
    }

    fn step(&mut self, step: &Step<'_>) {
        for follower in &mut self.followers {
            if !self.has_faulted && follower.steps() != Steps::None {
                follower.step(step);
            }
        }
    }

    fn report_cases(&self) {
        self.followers.iter().for_each(|it| it.report_cases());
    }

    fn launch_end(&mut self, outcome: &mut Outcome) {
        for follower in &mut self.followers {
            follower.launch_end(outcome);
        }
    }

    /// Goes on if any of them wants to.
    fn bad_access(&mut self, site: Site, faults: &[(u32, FaultKind)]) -> ControlFlow<()> {
        self.has_faulted = true;
        let mut flow = ControlFlow::Break(());
        for follower in &mut self.followers {
            if follower.bad_access(site, faults).is_continue() {
                flow = ControlFlow::Continue(());
            }
        }
        flow
    }

    fn progress(&mut self, positions: &[Position]) -> ControlFlow<()> {
        self.followers
            .iter_mut()
            .try_for_each(|follower| follower.progress(positions))?;
        (self.watch)(positions)
    }
}
