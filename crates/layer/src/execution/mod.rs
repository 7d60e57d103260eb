//! Attaches observers to a kernel's execution, wherever that happens: on the `cpu` backend, in a
//! shadow run beside a GPU, or in a replay.
//!
//! Whoever executes a kernel describes it as an [`Execution`] and calls `execute`. Each
//! [`ExecutionObserver`] is then asked for a [`KernelObserver`], to follow that kernel from inside. A
//! launch that nobody follows runs at full speed. One that is followed is [screened](ptx::Screening) first.

#[cfg(feature = "executor")]
mod fan_out;
mod library;
#[cfg(feature = "executor")]
mod reach;
#[cfg(feature = "executor")]
mod screen;
mod stepper;
mod stopwatch;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_ptx::{self as ptx, KernelObserver, Outcome, Position};
use ocannl_debug_sys::abi::{CUcontext, CUstream, Status};
use ocannl_debug_sys::host::{Stack, demangle};
use ocannl_debug_trace::op::{self, Dimensions, Op, StreamId, Subject};
use parking_lot::Mutex;

pub use library::{Afterwards, LibraryRun, MatrixUse, Sharing};
#[cfg(feature = "executor")]
pub use screen::attempt as attempt_screened;
pub use stepper::{STEPPER_VARIABLE, set_stepper, stepper_socket};
pub use stopwatch::Stopwatch;

use crate::driver::{self, Call, Named};
use crate::source::Source;
use crate::work::Cause;

/// Gives the text of a line of a kernel's source file.
pub type SourceLines<'a> = &'a (dyn Fn(&ptx::SourceLine) -> Option<String> + Sync);

/// One execution of a kernel.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    /// The kernel's module.
    pub program: &'a ptx::Program,
    /// Its shape and parameters.
    pub launch: &'a ptx::Launch<'a>,
    /// What it can address. The driver layer's model has the buffers' numbers and names.
    pub memory: &'a dyn ptx::Memory,
    /// What the execution is for.
    pub mode: Mode<'a>,
    /// The call that gave the arguments: a launch, or what made a graph's node.
    pub described: Option<&'a Arc<Cause>>,
    /// The call that put it in a stream: the launch, or that of its graph.
    pub submitted: Option<&'a Arc<Cause>>,
    /// Which of its kernel's launches it is, from 1. A replay is the first.
    pub number: u64,
    /// What applies to its kernel.
    pub settings: &'a Settings,
}

/// What an execution is for.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// It is the program's launch, on the `cpu` backend, in this stream of this context.
    Real(CUstream, CUcontext),
    /// It runs on copies of a GPU's memory, before the GPU runs it too.
    Shadow,
    /// It repeats a capture. That has its own source, and may not name files of this machine.
    Replay {
        /// The launch as a log showed it.
        call: &'a str,
        /// Its source.
        lines: SourceLines<'a>,
    },
}

/// Takes an interest in executions.
#[allow(unused_variables)]
pub trait ExecutionObserver: Send + Sync {
    /// Asked just before each execution, on the thread that runs it. After a bad access, what it
    /// gives hears only of other bad accesses, of progress and of the end.
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        None
    }

    /// Whether it wants [`Self::reaching`] and [`Self::reached`], which hardly slow a launch down.
    fn wants_reach(&self, run: &Execution<'_>) -> bool {
        false
    }

    /// Hears of an allocation before the launch first accesses it.
    fn reaching(&self, allocation: &Range<u64>) {}

    /// Hears, after a launch, of all the allocations that it may have read or written.
    fn reached(&self, allocations: &[Range<u64>]) {}

    /// Whether it wants [`Self::running`], which does not slow a launch down.
    fn watches(&self, run: &Execution<'_>) -> bool {
        false
    }

    /// Hears where a launch is, several times a second. To break is to cancel it.
    fn running(
        &self,
        run: &Execution<'_>,
        time: Duration,
        positions: &[Position],
    ) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Hears how each execution ended, after those who followed it have heard.
    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {}

    /// Hears that the `cpu` backend is about to work out a library's call, all of whose memory is there.
    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        None
    }

    /// Hears that it does not, because of this matrix.
    fn library_faulted(&self, run: &LibraryRun<'_>, used: &MatrixUse, status: Status) {}

    /// Hears that the `cpu` backend has copied or filled one row. An end is `None` when it is
    /// pageable memory, or a fill's source.
    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {}

    /// Hears that a call is about to return, once the order of work has all that it did or waited
    /// for. It `has_failed` if the device has a fault.
    fn returning(&self, call: &Call<'_>, cause: Option<&Arc<Cause>>, has_failed: bool) {}
}

static OBSERVERS: LazyLock<ArcSwap<Vec<Arc<dyn ExecutionObserver>>>> =
    LazyLock::new(ArcSwap::default);

/// Adds an observer, for the rest of the process.
pub fn add_observer(observer: Arc<impl ExecutionObserver + 'static>) {
    // No kernel can run then, and so the observer's code is left out of the build.
    if !cfg!(feature = "executor") {
        return;
    }
    let observer: Arc<dyn ExecutionObserver> = observer;
    OBSERVERS.rcu(|all| all.iter().chain([&observer]).cloned().collect::<Vec<_>>());
}

/// Runs a kernel under every observer.
#[cfg(feature = "executor")]
pub fn execute(run: &Execution<'_>) -> Outcome {
    stepper::offer(run).unwrap_or_else(|| execute_by(run, None))
}

/// Runs a kernel on this memory, and tells this observer.
pub type Runner<'a> = Box<dyn FnOnce(&dyn ptx::Memory, &mut dyn KernelObserver) -> Outcome + 'a>;

/// The same as [`execute`], where a debugger may be the one that runs it.
#[cfg(feature = "executor")]
pub fn execute_by(run: &Execution<'_>, runner: Option<Runner<'_>>) -> Outcome {
    let observers = OBSERVERS.load();
    let followers: Vec<_> = observers
        .iter()
        .filter_map(|each| each.attach(run))
        .collect();
    let is_watched = observers.iter().any(|each| each.watches(run));
    let stopwatch = is_watched.then(|| Mutex::new(Stopwatch::start()));
    let watch = |positions: &[Position]| {
        let Some(stopwatch) = &stopwatch else {
            return ControlFlow::Continue(());
        };
        let time = stopwatch.lock().read();
        observers
            .iter()
            .try_for_each(|each| each.running(run, time, positions))
    };
    let curious: Vec<_> = observers
        .iter()
        .filter(|each| each.wants_reach(run))
        .collect();
    let reaching = |range: &Range<u64>| curious.iter().for_each(|each| each.reaching(range));
    let reach = reach::Reach::new(run.memory, &reaching);
    let memory = if curious.is_empty() {
        run.memory
    } else {
        &reach
    };
    let outcome = if let Some(runner) = runner {
        runner(memory, &mut fan_out::FanOut::new(followers, &watch))
    } else if !followers.is_empty() {
        let mut all = fan_out::FanOut::new(followers, &watch);
        let screened = screen::attempt(run, memory, is_watched.then_some(&watch), &mut all);
        screened.unwrap_or_else(|| run.program.launch_observed(run.launch, memory, &mut all))
    } else if is_watched {
        run.program.launch_watched(run.launch, memory, &watch)
    } else {
        run.program.launch(run.launch, memory)
    };
    let reached = reach.into_ranges();
    curious.iter().for_each(|each| each.reached(&reached));
    observers.iter().for_each(|each| each.ended(run, &outcome));
    outcome
}

/// Tells every observer of a row that was copied or filled.
pub fn moved(cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
    for observer in OBSERVERS.load().iter() {
        observer.moved(cause, from, to, bytes);
    }
}

/// Tells every observer of a call that is about to return.
pub(crate) fn returning(call: &Call<'_>, cause: Option<&Arc<Cause>>, has_failed: bool) {
    for observer in OBSERVERS.load().iter() {
        observer.returning(call, cause, has_failed);
    }
}

/// Where the bytes of `range` are, in one piece for each allocation. `None` ends it early, at a gap.
pub fn pieces(
    memory: &dyn ptx::Memory,
    mut range: Range<u64>,
) -> impl Iterator<Item = Option<*mut [u8]>> {
    std::iter::from_fn(move || {
        let region = (!range.is_empty()).then(|| memory.region(range.start))?;
        let piece = region.map(|region| {
            let offset = range.start - region.start;
            let length = (region.len - offset).min(range.end - range.start);
            let first = region.host.wrapping_add(offset as usize);
            std::ptr::slice_from_raw_parts_mut(first, length as usize)
        });
        let piece = piece.filter(|it| !it.is_empty());
        range.start = piece.map_or(range.end, |it| range.start + it.len() as u64);
        Some(piece)
    })
}

/// Copies bytes that a kernel could read, or says why it cannot.
pub fn read(memory: &dyn ptx::Memory, start: u64, bytes: u64) -> Result<Vec<u8>, String> {
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(bytes as usize)
        .map_err(|error| error.to_string())?;
    for piece in pieces(memory, start..start + bytes) {
        // SAFETY: `Memory` promises that a region is valid for the whole of the launch.
        contents.extend_from_slice(unsafe { &*piece.ok_or("the kernel has no access to it")? });
    }
    Ok(contents)
}

impl<'a> Execution<'a> {
    /// The kernel's declaration.
    pub fn kernel(&self) -> &'a ptx::Kernel {
        &self.program.module().kernels()[self.launch.kernel.index()]
    }

    /// Its parameters as 64-bit words, any of which may be a pointer.
    pub fn words(&self) -> impl Iterator<Item = u64> + use<'a> {
        (self.launch.params.as_chunks().0.iter()).map(|&word| u64::from_le_bytes(word))
    }

    /// The kernel's name in its source.
    pub fn name(&self) -> Cow<'a, str> {
        demangle(&self.kernel().name)
    }

    /// Whether `test` holds of what the kernel is called.
    pub fn is_named(&self, test: impl FnOnce(KernelName<'_>) -> bool) -> bool {
        test(KernelName {
            name: &self.name(),
            symbol: &self.kernel().name,
        })
    }

    /// The launch as the driver layer decoded it. There is none for a node that was edited.
    pub fn op(&self) -> Option<&'a op::Launch> {
        self.described?.launch()
    }

    /// The kernel with its shape and arguments.
    pub fn describe(&self) -> String {
        let (grid, block) = (Dimensions(self.launch.grid), Dimensions(self.launch.block));
        let decoded = self.op().map(|it| it.text(&*driver::model()).to_string());
        let text = decoded.unwrap_or_else(|| format!("{}<<<{grid}, {block}>>>", self.name()));
        match (self.mode, self.submitted.map(|cause| &cause.op)) {
            (Mode::Replay { call, .. }, _) => call.into(),
            (Mode::Shadow, _) => format!("{text} in a shadow run"),
            (_, Some(Op::LaunchGraph { graph, .. })) => format!("{text} in {graph}"),
            _ => text,
        }
    }

    /// The stream that it runs on.
    pub fn stream(&self) -> StreamId {
        match (self.submitted, self.mode) {
            (Some(cause), _) => cause.op.stream().unwrap_or(StreamId::UNKNOWN),
            (None, Mode::Real(stream, context))
                if let Some(Subject::Stream(id)) =
                    driver::identify(Named::Stream(stream, context)) =>
            {
                id
            }
            (None, Mode::Replay { .. }) => StreamId {
                device: 0,
                index: 0,
            },
            _ => StreamId::UNKNOWN,
        }
    }

    /// Where the program launched it, or its graph.
    pub fn stack(&self) -> Option<&'static Stack> {
        Some(self.submitted?.stack)
    }

    /// The text of a line of the kernel's source.
    pub fn source_line(&self, line: &ptx::SourceLine) -> Option<String> {
        match self.mode {
            Mode::Replay { lines, .. } => lines(line),
            _ => source_line(self.program.module(), line),
        }
    }

    /// Whether it is the program's own launch, and not a repetition.
    pub fn is_real(&self) -> bool {
        matches!(self.mode, Mode::Real(..))
    }
}

fn source_line(module: &Arc<ptx::Module>, line: &ptx::SourceLine) -> Option<String> {
    type Known = HashMap<usize, (Weak<ptx::Module>, Vec<Source>)>;
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock();
    if known.len() == known.capacity() {
        known.retain(|_, (module, _)| module.strong_count() > 0);
    }
    // The weak pointer keeps the address from being another module's.
    known
        .entry(Arc::as_ptr(module) as usize)
        .or_insert_with(|| {
            let sources = module.texts().iter().map(|text| Source::of(text));
            (Arc::downgrade(module), sources.collect())
        })
        .1
        .iter()
        .find_map(|source| source.line(&line.file, line.line))
}
