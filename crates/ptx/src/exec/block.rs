//! Runs one block: its gangs in turn, and the barriers between them.

use super::affine::Affine;
use super::coordinates;
use super::gang::{Fallible, Gang, Next, Run, Status};
use super::grid::{Job, Worker};
use super::mask::{Mask, bits};
use super::memory::Window;
use super::paths::{Path, State};
use crate::error::{Fault, FaultKind};
use crate::ir::{Action, Barrier, Collective, Op};
use crate::math::predicate;
use crate::observer::{Arrival, BlockId};
use crate::types::Space;

const BARRIERS: usize = 16;

#[derive(Clone, Default)]
pub struct Block {
    pub id: BlockId,
    pub gangs: Vec<Gang>,
    shared: Vec<u128>,
    /// For each barrier, the warps that arrived and went on.
    arrived: [u32; BARRIERS],
}

impl Block {
    /// Gets ready to be any block of the job.
    pub fn prepare(&mut self, job: &Job<'_>) {
        self.gangs
            .resize_with(job.block_threads.div_ceil(job.gang_lanes), Gang::new);
        for (gang, first) in self.gangs.iter_mut().zip((0..).step_by(job.gang_lanes)) {
            gang.prepare(job, first, job.gang_lanes.min(job.block_threads - first));
        }
        self.shared
            .resize(job.shared_bytes.div_ceil(16) as usize, 0);
    }

    pub fn start(&mut self, job: &Job<'_>, index: u64) {
        self.id = BlockId {
            index,
            coordinates: coordinates(index, job.launch.grid),
        };
        self.gangs
            .iter_mut()
            .for_each(|gang| gang.start(job, self.id));
        // A kernel that reads it before writing gets the same on every run.
        self.shared.fill(0);
        self.arrived = [0; BARRIERS];
    }

    #[inline(always)]
    pub fn shared_window(&mut self, job: &Job<'_>) -> Window {
        Window {
            space: Space::Shared,
            start: 0,
            len: job.shared_bytes,
            host: self.shared.as_mut_ptr().cast(),
            lane_stride: 0,
        }
    }

    pub fn shared_bytes(&self, job: &Job<'_>) -> &[u8] {
        &zerocopy::IntoBytes::as_bytes(&self.shared[..])[..job.shared_bytes as usize]
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let gangs = self.gangs.iter().map(|gang| {
            gang.registers.bytes() + size_of_val(&gang.stacks[..]) + size_of_val(&gang.memos[..])
        });
        size_of_val(&self.shared[..]) + gangs.sum::<usize>()
    }

    /// Runs until the block is done, or one of its gangs pauses or spins.
    pub fn run(&mut self, worker: &mut Worker<'_>) -> Fallible<Status> {
        let shared = self.shared_window(worker.job);
        loop {
            let mut status = Status::Done;
            for gang in &mut self.gangs {
                status = status.max(gang.run(worker, self.id, shared)?);
            }
            if let Some(status) = self.end_pass(worker, status)? {
                return Ok(status);
            }
        }
    }

    /// Completes barriers, once each gang has had a turn. It gives no status if they are all to have another.
    #[inline(always)]
    pub fn end_pass(
        &mut self,
        worker: &mut Worker<'_>,
        status: Status,
    ) -> Fallible<Option<Status>> {
        let released = status != Status::Done && self.release_barriers(worker);
        match status {
            Status::Blocked if released => Ok(None),
            Status::Blocked => Err(self.deadlock(worker)),
            _ => Ok(Some(status)),
        }
    }

    fn paths(&self) -> impl Iterator<Item = (&Gang, &Path)> {
        self.gangs
            .iter()
            .flat_map(|gang| gang.paths.iter().map(move |path| (gang, path)))
    }

    #[cold]
    fn deadlock(&self, worker: &mut Worker<'_>) -> Box<Fault> {
        let ops = &worker.job.executable.code.ops;
        let meets =
            |(_, path): &(_, &Path)| ops[path.pc].action == Action::Collective(Collective::Whole);
        if let Some((gang, path)) = self.paths().filter(meets).min_by_key(|(_, path)| path.pc) {
            let warp = path.mask.warps().trailing_zeros() as usize;
            let kind = FaultKind::Diverged {
                lanes: path.mask.0[warp],
                live: gang.live.0[warp],
            };
            return (worker.job).fault(kind, self.id, gang, path.pc, path.mask.in_warps(1 << warp));
        }
        if let Some(observer) = &mut worker.observer {
            observer.deadlock(&worker.job.positions(self));
        }
        self.fault(worker.job, FaultKind::Deadlock)
    }

    /// A fault of a block that is not done, blamed on the lanes that are furthest behind.
    #[cold]
    pub fn fault(&self, job: &Job<'_>, kind: FaultKind) -> Box<Fault> {
        let (gang, path) = self
            .paths()
            .min_by_key(|(_, path)| path.pc)
            .expect("a block that is not done has a path");
        job.fault(kind, self.id, gang, path.pc, path.mask)
    }

    /// Completes the barriers that have enough warps, and returns whether any lane can go on.
    #[inline(never)]
    fn release_barriers(&mut self, worker: &mut Worker<'_>) -> bool {
        let mut ids = 0;
        for (_, path) in self.paths() {
            if let State::Barrier { id, .. } = path.state {
                ids |= 1 << id;
            }
        }
        bits(ids).fold(false, |released, id| {
            self.release(worker, id as u32) | released
        })
    }

    /// A barrier counts warps, and a warp has arrived when all of its live lanes have.
    fn release(&mut self, worker: &mut Worker<'_>, id: u32) -> bool {
        let ops = &worker.job.executable.code.ops;
        let is_here = |path: &Path| matches!(path.state, State::Barrier { id: at, .. } if at == id);
        let (mut live, mut present, mut passing, mut wanted) = (0, 0, 0, 0);
        for gang in &self.gangs {
            let (mut here, shift) = (Mask::default(), gang.first_thread / 32);
            for path in gang.paths.iter().filter(|path| is_here(path)) {
                here = here | path.mask;
                if let State::Barrier { threads, .. } = path.state {
                    wanted = threads.div_ceil(32);
                }
                if matches!(ops[path.pc].action, Action::Barrier(Barrier::Arrive)) {
                    passing |= path.mask.warps() << shift;
                }
            }
            live |= gang.live.warps() << shift;
            present |= (here.warps() & !(gang.live & !here).warps()) << shift;
        }
        let (passing, waiting) = (present & passing, present & !passing);
        let wanted = if wanted == 0 {
            live.count_ones()
        } else {
            wanted
        };
        let arrived = &mut self.arrived[id as usize];
        *arrived += passing.count_ones();

        let mut woken = 0;
        if *arrived + waiting.count_ones() >= wanted || waiting == live {
            woken = bits(waiting)
                .take(wanted.saturating_sub(*arrived).max(1) as usize)
                .fold(0, |woken, warp| woken | 1 << warp);
            *arrived = (*arrived + u32::count_ones(woken)).saturating_sub(wanted);
            self.tally(ops, woken, is_here);
            if let Some(screen) = &mut worker.screen {
                let mut paths = self.paths().map(|(_, path)| path);
                let first = paths.next().map(|path| path.pc);
                let is_whole = woken == live && paths.all(|path| Some(path.pc) == first);
                super::screening::barrier(screen, &self.gangs, is_whole);
            }
            if let Some(observer) = &mut worker.observer {
                observer.barrier_release(self.id, id, woken);
            }
        }
        for gang in &mut self.gangs {
            gang.resume(
                gang.live
                    .in_warps((woken | passing) >> (gang.first_thread / 32)),
                is_here,
            );
        }
        woken | passing != 0
    }

    /// Gives the lanes of these warps the result of `bar.red`, if that is where they wait.
    fn tally(&mut self, ops: &[Op], warps: u32, is_here: impl Fn(&Path) -> bool) {
        let mut voters = Vec::new();
        for (index, gang) in self.gangs.iter().enumerate() {
            let voting = gang
                .paths
                .iter()
                .filter(|path| is_here(path) && !ops[path.pc].dst.is_empty());
            voters.extend(voting.map(|path| {
                (
                    index,
                    &ops[path.pc],
                    path.mask.in_warps(warps >> (gang.first_thread / 32)),
                )
            }));
        }
        let (mut ayes, mut all) = (0, 0);
        for &(gang, op, lanes) in &voters {
            ayes += (self.gangs[gang]
                .registers
                .true_lanes(op.src[2], lanes.warps())
                & lanes)
                .count();
            all += lanes.count();
        }
        for (gang, op, lanes) in voters {
            let Action::Barrier(barrier) = op.action else {
                continue;
            };
            let result = match barrier {
                Barrier::All => predicate(ayes == all),
                Barrier::Any => predicate(ayes > 0),
                Barrier::Count | Barrier::Sync | Barrier::Arrive => ayes.into(),
            };
            let gang = &mut self.gangs[gang];
            if lanes == gang.live {
                gang.registers.set(op.dst[0], Affine::uniform(result))
            } else {
                gang.registers.write_lanes(op.dst[0], lanes, |_| result)
            }
        }
    }
}

impl Run<'_, '_> {
    /// Parks the active lanes at a barrier. Each warp may name a different one.
    #[inline(never)]
    pub fn arrive(&mut self, barrier: Barrier, op: &Op) -> Fallible<Next> {
        let same = op.src[..2]
            .iter()
            .all(|&src| self.gang.registers.uniform(src).is_some());
        let mut remaining = self.active.mask;
        while let Some(lane) = remaining.lanes().next() {
            let lanes = if same {
                remaining
            } else {
                remaining.in_warps(1 << (lane / 32))
            };
            let [id, threads] =
                [0, 1].map(|index| self.gang.registers.read_lane(op.src[index], lane) as u32);
            if threads > 0 || barrier == Barrier::Arrive {
                self.refuse_if_screened("a barrier for a part of a block")?;
            }
            if id as usize >= BARRIERS {
                return Err(self.fault(FaultKind::Trap, lanes));
            }
            let (counted, waits) = ((threads > 0).then_some(threads), barrier != Barrier::Arrive);
            self.report(self.pc, lanes, |observer, site| {
                observer.barrier_arrive(&Arrival {
                    site,
                    id,
                    threads: counted,
                    waits,
                })
            });
            self.gang
                .park(self.pc, lanes, State::Barrier { id, threads });
            remaining = remaining & !lanes;
        }
        Ok(Next::Elsewhere)
    }
}
