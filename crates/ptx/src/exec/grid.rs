//! Runs a launch: hands its blocks to host threads.
//!
//! The calling thread starts alone, and hires helpers only once the launch has proved long enough to
//! pay for them. A thread runs one block at a time in the same memory, and takes on more only while
//! those that it has seem to wait for a block that has not started.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::access::Plan;
use super::block::Block;
use super::crew::Crew;
use super::gang::{Fallible, Gang, Status};
use super::host::{StandardFloats, Vectors};
use super::mask::{LANES, Mask, bits};
use super::memory::Regions;
use super::report::Recorder;
use super::rounds::Rounds;
use super::stepping::Tape;
use super::{Executable, Launch, Outcome, Watch, Watcher};
use crate::error::{Fault, FaultKind};
use crate::ir::Special;
use crate::launch::Memory;
use crate::limits;
use crate::module::Module;
use crate::observer::{BlockId, KernelObserver, Position, Site};
use crate::screen::{Screen, Trial};
use crate::screening::Alarm;

/// A launch runs alone for this long, which shows how long the rest will take.
const HIRE_AFTER: Duration = Duration::from_micros(20);
/// It then hires a helper for each so much work that it seems to have ahead.
const WORTH_A_HELPER: Duration = Duration::from_micros(150);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Blocks whose registers take no more than this are kept for later launches.
const KEPT_BLOCK_BYTES: usize = 1 << 20;

/// Blocks change lists twice in their short lives, which a box makes cheap.
type Boxed = Box<Block>;

thread_local! {
    /// The memory of the last block that this thread ran.
    static KEPT_BLOCK: Cell<Option<Boxed>> = const { Cell::new(None) };
}

/// Keeps what every thread writes out of the cache lines that they read.
#[repr(align(128))]
struct Apart<T>(T);

/// What the host threads of a launch share.
pub struct Job<'a> {
    pub module: &'a Module,
    pub executable: &'a Executable,
    pub launch: &'a Launch<'a>,
    pub memory: &'a dyn Memory,
    /// Whether to avoid every fast path.
    pub plain: bool,
    pub vectors: Vectors,
    pub block_threads: usize,
    pub gang_lanes: usize,
    pub shared_bytes: u64,
    watch: Option<Watch<'a>>,
    trial: Option<&'a Trial<'a>>,
    pub blocks: u64,
    threads: u64,
    next_block: Apart<AtomicU64>,
    stopped: AtomicBool,
}

/// One host thread's part in a launch.
pub struct Worker<'a> {
    pub job: &'a Job<'a>,
    pub observer: Option<&'a mut dyn KernelObserver>,
    pub recorder: Option<Box<Recorder<'a>>>,
    pub screen: Option<Box<Screen<'a>>>,
    /// In a stepped launch.
    pub tape: Option<Tape>,
    pub regions: Regions,
    pub texture: super::texturing::Recent,
    pub plan: Plan,
    pub report: Report,
    claimed: Range<u64>,
    resident: Vec<Boxed>,
    idle: Vec<Boxed>,
}

/// What a worker has to tell at the end.
#[derive(Default)]
pub struct Report {
    /// Output, with the block that wrote it.
    printed: Vec<(u64, Vec<u8>)>,
    printed_bytes: usize,
    pub fault: Option<Box<Fault>>,
}

impl Report {
    pub fn print(&mut self, block: BlockId, text: &[u8]) {
        self.printed_bytes = self.printed_bytes.saturating_add(text.len());
        match self.printed.last_mut() {
            _ if self.printed_bytes > limits::PRINTED_BYTES => {}
            Some((last, printed)) if *last == block.index => printed.extend(text),
            _ => self.printed.push((block.index, text.to_vec())),
        }
    }
}

pub fn run(
    module: &Module,
    executable: &Executable,
    launch: &Launch<'_>,
    memory: &dyn Memory,
    watcher: Watcher<'_>,
) -> Outcome {
    let job = Job::new(module, executable, launch, memory, &watcher);
    let observer = if let Watcher::Observer(observer) = watcher {
        Some(observer as &mut dyn KernelObserver)
    } else {
        None
    };
    let reports = if job.threads.min(job.blocks) > 1 {
        job.run_with_helpers()
    } else {
        vec![Worker::new(&job, observer).work(&mut || {})]
    };
    conclude(reports)
}

/// Puts together what the workers of a launch have to tell.
pub fn conclude(mut reports: Vec<Report>) -> Outcome {
    let fault = reports
        .iter_mut()
        .filter_map(|report| report.fault.take())
        .min_by_key(|fault| [fault.block[2], fault.block[1], fault.block[0]]);
    let overflowed = reports
        .iter()
        .any(|report| report.printed_bytes > limits::PRINTED_BYTES);
    let mut pieces: Vec<_> = reports
        .into_iter()
        .flat_map(|report| report.printed)
        .collect();
    pieces.sort_by_key(|&(block, _)| block);
    let mut printed: Vec<u8> = pieces.into_iter().flat_map(|(_, text)| text).collect();
    if overflowed {
        printed.extend(
            format!(
                "\n[printf output past {} MiB was dropped]\n",
                limits::PRINTED_BYTES >> 20
            )
            .bytes(),
        );
    }
    Outcome {
        printed,
        fault: fault.map(|fault| *fault),
    }
}

/// As many warps as a gang can have, but where it is possible whole rows of the block or an even
/// part of one, which keeps `%tid` linear.
fn gang_lanes(width: usize, block_threads: usize) -> usize {
    let fits = |lanes: &usize| {
        width == block_threads || lanes.is_multiple_of(width) || width.is_multiple_of(*lanes)
    };
    if block_threads <= LANES {
        LANES
    } else {
        (LANES / 4..=LANES)
            .rev()
            .step_by(32)
            .find(fits)
            .unwrap_or(LANES)
    }
}

impl<'a> Job<'a> {
    pub fn new<'w: 'a>(
        module: &'a Module,
        executable: &'a Executable,
        launch: &'a Launch<'a>,
        memory: &'a dyn Memory,
        watcher: &Watcher<'w>,
    ) -> Self {
        let by_warp = matches!(
            watcher,
            Watcher::Observer(_) | Watcher::Reference | Watcher::Stepper
        );
        let block_threads = launch.block.iter().map(|&extent| extent as usize).product();
        assert!(block_threads <= 1024, "a block has at most 1024 threads");
        Job {
            module,
            executable,
            launch,
            memory,
            plain: matches!(watcher, Watcher::Reference),
            vectors: if matches!(watcher, Watcher::Portable) {
                Vectors::PORTABLE
            } else {
                Vectors::best()
            },
            block_threads,
            gang_lanes: if by_warp {
                32
            } else {
                gang_lanes(launch.block[0] as usize, block_threads)
            },
            shared_bytes: executable.code.shared.total_bytes(launch.dynamic_shared),
            watch: match *watcher {
                Watcher::Progress(watch) => Some(watch),
                Watcher::Screen(_, watch) => watch,
                _ => None,
            },
            trial: match *watcher {
                Watcher::Screen(trial, _) => Some(trial),
                _ => None,
            },
            blocks: launch
                .grid
                .iter()
                .map(|&extent| u64::from(extent))
                .fold(1, u64::saturating_mul),
            threads: if by_warp {
                1
            } else {
                launch.threads.max(1) as u64
            },
            next_block: Apart(AtomicU64::new(0)),
            stopped: AtomicBool::new(false),
        }
    }

    fn run_with_helpers(&self) -> Vec<Report> {
        let helped = Mutex::new(Vec::new());
        let help = || {
            let report = catch_unwind(AssertUnwindSafe(|| {
                Worker::new(self, None).work(&mut || {})
            }));
            helped.lock().push(report);
        };
        let own = Crew::with(&help, |crew| {
            let (started, mut rounds) = (Instant::now(), 0_u64);
            Worker::new(self, None).work(&mut || {
                rounds += 1;
                if rounds.is_power_of_two()
                    && let elapsed = started.elapsed()
                    && elapsed >= HIRE_AFTER
                {
                    let unclaimed = self.blocks.saturating_sub(self.next_block.0.load(Relaxed));
                    let ahead =
                        elapsed.div_duration_f64(WORTH_A_HELPER) * unclaimed as f64 / rounds as f64;
                    crew.grow_to((ahead as u64).min(unclaimed).min(self.threads - 1) as usize);
                }
            })
        });
        let helped = helped.into_inner();
        let reports = helped
            .into_iter()
            .map(|report| report.unwrap_or_else(|panic| resume_unwind(panic)));
        reports.chain([own]).collect()
    }

    /// A special register of the thread with this number, other than `%ctaid`.
    pub fn special(&self, special: Special, thread: usize) -> u64 {
        let launch = self.launch;
        match special {
            Special::Thread(axis) => launch.thread(thread as u32)[usize::from(axis)].into(),
            Special::BlockSize(axis) => launch.block[usize::from(axis)].into(),
            Special::Block(_) => 0,
            Special::GridSize(axis) => launch.grid[usize::from(axis)].into(),
            Special::Lane => thread as u64 % 32,
            Special::Warp => thread as u64 / 32,
            Special::LaneMask { below, own, above } => {
                let bit = 1_u64 << (thread % 32);
                (u64::from(below) * (bit - 1))
                    | (u64::from(own) * bit)
                    | (u64::from(above) * !(2 * bit - 1))
            }
            Special::DynamicSharedBytes => launch.dynamic_shared.into(),
            Special::TotalSharedBytes => self.shared_bytes,
            Special::GridWorkspace { high } => launch.workspace >> if high { 32 } else { 0 },
        }
    }

    /// What the device's clocks read: they run at 1 GHz.
    pub fn nanoseconds(&self) -> u64 {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        EPOCH.elapsed().as_nanos() as u64
    }

    #[cold]
    pub fn fault(
        &self,
        kind: FaultKind,
        block: BlockId,
        gang: &Gang,
        pc: usize,
        lanes: Mask,
    ) -> Box<Fault> {
        let code = &self.executable.code;
        Box::new(Fault {
            kind,
            kernel: self.module.kernels()[self.launch.kernel.index()]
                .name
                .clone(),
            thread: self
                .launch
                .thread((gang.first_thread + lanes.lanes().next().unwrap_or(0)) as u32),
            block: block.coordinates,
            others: lanes.count().saturating_sub(1),
            location: self
                .module
                .locate(&code.origins[code.ops[pc].instruction.index()]),
        })
    }

    /// Each warp's part of some lanes of a gang.
    pub fn sites(
        &self,
        block: BlockId,
        gang: &Gang,
        pc: usize,
        lanes: Mask,
    ) -> impl Iterator<Item = Site> + use<> {
        let (first_warp, instruction) = (
            gang.first_thread / 32,
            self.executable.code.ops[pc].instruction,
        );
        bits(lanes.warps()).map(move |warp| Site {
            block,
            warp: (first_warp + warp) as u32,
            lanes: lanes.0[warp],
            instruction,
        })
    }

    pub fn positions(&self, block: &Block) -> Vec<Position> {
        let mut positions = Vec::new();
        for gang in &block.gangs {
            for path in &gang.paths {
                let waiting = path.state.waiting();
                let registers = gang.registers.hash(path.mask);
                let locate = |site: Site| {
                    self.module
                        .locate(&self.executable.code.origins[site.instruction.index()])
                };
                positions.extend(self.sites(block.id, gang, path.pc, path.mask).map(|site| {
                    Position {
                        site,
                        location: locate(site),
                        waiting,
                        registers,
                    }
                }));
            }
        }
        positions
            .sort_by_key(|position| (position.site.warp, position.site.lanes.trailing_zeros()));
        positions
    }
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>, observer: Option<&'a mut dyn KernelObserver>) -> Worker<'a> {
        let recorder = observer
            .as_ref()
            .map(|observer| Recorder::new(job.executable, observer.steps()));
        let (regions, report, resident, idle) = Default::default();
        Worker {
            job,
            observer,
            recorder,
            screen: (job.trial).map(|trial| Box::new(Screen::new(trial, job.vectors))),
            tape: None,
            regions,
            texture: None,
            plan: Plan::new(),
            report,
            claimed: 0..0,
            resident,
            idle,
        }
    }

    /// What the device's clocks read for it.
    pub fn nanoseconds(&self) -> u64 {
        (self.tape.as_ref()).map_or_else(|| self.job.nanoseconds(), |tape| tape.clock)
    }

    /// Runs blocks until there are none left, and calls `between_rounds` now and then.
    fn work(mut self, between_rounds: &mut dyn FnMut()) -> Report {
        let _floats = StandardFloats::enter();
        if let Err(fault) = self.rounds(between_rounds) {
            self.job.stopped.store(true, Relaxed);
            self.report.fault.get_or_insert(fault);
        }
        if let Some(mut screen) = self.screen.take() {
            let fault = self.report.fault.as_ref();
            screen.note(
                Alarm::Fault.raise_if(fault.is_some_and(|it| it.kind != FaultKind::Cancelled)),
            );
            self.job.stopped.fetch_or(screen.is_alarmed(), Relaxed);
            screen.finish();
        }
        if let Some(mut block) = self.idle.pop()
            && block.gangs.iter_mut().map(Gang::retire).sum::<usize>() <= KEPT_BLOCK_BYTES
        {
            // A thread that is ending keeps nothing.
            _ = KEPT_BLOCK.try_with(|kept| kept.set(Some(block)));
        }
        self.report
    }

    fn rounds(&mut self, between_rounds: &mut dyn FnMut()) -> Fallible {
        let job = self.job;
        let mut last_progress = (job.watch.is_some() || self.observer.is_some()).then(Instant::now);
        let mut rounds = Rounds::default();
        while !job.stopped.load(Relaxed) {
            if rounds.begin(job.launch, self.resident.len()) {
                self.admit();
            }
            if self.resident.is_empty() {
                break;
            }
            if let Some(last) = last_progress
                .as_mut()
                .filter(|last| last.elapsed() >= PROGRESS_INTERVAL)
            {
                self.report_progress()?;
                *last = Instant::now();
            }
            let (mut resident, mut index) = (std::mem::take(&mut self.resident), 0);
            while let Some(block) = resident.get_mut(index) {
                let status = block.run(self)?;
                if let Some(screen) = &mut self.screen
                    && !screen.goes_on(status == Status::Done, status == Status::Spinning)
                {
                    return Ok(());
                }
                rounds.note(status);
                if status == Status::Done {
                    self.end_block(block);
                    self.idle.push(resident.remove(index));
                } else {
                    index += 1;
                }
            }
            self.resident = resident;
            between_rounds();
        }
        Ok(())
    }

    /// Starts the next block, if there is one.
    fn admit(&mut self) {
        let job = self.job;
        if self.claimed.is_empty() {
            // Runs of blocks keep neighbours on one core, and shrink so that all cores end together.
            let length = (job.blocks.saturating_sub(job.next_block.0.load(Relaxed))
                / (4 * job.threads))
                .clamp(1, 64);
            let first = job.next_block.0.fetch_add(length, Relaxed);
            self.claimed = first..(first + length).min(job.blocks);
        }
        let Some(index) = self.claimed.next() else {
            return;
        };
        let mut block = self.idle.pop().unwrap_or_else(|| {
            let kept = KEPT_BLOCK.try_with(Cell::take).ok().flatten();
            let mut block = kept.unwrap_or_default();
            block.prepare(job);
            block
        });
        self.start_block(&mut block, index);
        self.resident.push(block);
    }

    /// Makes a prepared block the one with this number, and tells whoever looks on.
    #[inline]
    pub fn start_block(&mut self, block: &mut Block, index: u64) {
        block.start(self.job, index);
        if let Some(observer) = &mut self.observer {
            observer.block_start(block.id);
        }
        self.screen.iter_mut().for_each(|it| it.start_block());
    }

    #[inline]
    pub fn end_block(&mut self, block: &Block) {
        if let Some(observer) = &mut self.observer {
            observer.block_end(block.id);
        }
    }

    #[cold]
    fn report_progress(&mut self) -> Fallible {
        let job = self.job;
        let positions: Vec<Position> = self
            .resident
            .iter()
            .flat_map(|block| job.positions(block))
            .collect();
        let verdict = self
            .observer
            .as_mut()
            .map(|observer| observer.progress(&positions))
            .or(job.watch.map(|watch| watch(&positions)));
        if verdict.is_some_and(|verdict| verdict.is_break()) {
            Err(self.resident[0].fault(job, FaultKind::Cancelled))
        } else {
            Ok(())
        }
    }
}
