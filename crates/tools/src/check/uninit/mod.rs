//! `uninit`: a read of global, shared or local memory that nothing wrote.
//!
//! It keeps the set of bytes that are *not* written, so memory that we know nothing of counts as
//! written, and a buffer costs nothing once it is. A load of such bytes marks its result, and is
//! reported when that reaches global memory, an address or a branch.

mod bits;
mod library;
mod on_gpu;
mod padding;
mod reads;
mod writers;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::{self, Call, Proceed, model};
use ocannl_debug_layer::execution::{Afterwards, Execution, ExecutionObserver, LibraryRun, Mode};
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{ByteSet, KernelObserver, Outcome};
use ocannl_debug_sys::abi::Function;
use ocannl_debug_trace::op::{Allocation, BufferId, MemoryKind, Op, Place};
use parking_lot::{Mutex, MutexGuard};

use super::findings::words::{self, counted};
use super::{Draft, Setup, Severity, not_checked, scope};
use reads::UninitObserver;
use writers::Writers;

const CHECK: &str = "uninit";
/// Fewer unwritten bytes in a row than this may be a struct's padding, in a copy to the host.
const PADDING: u64 = 8;

static INSTALLED: OnceLock<Arc<Uninit>> = OnceLock::new();

pub fn install(setup: &mut Setup) {
    let check = Arc::new(Uninit {
        on_cpu: setup.on_cpu,
        follows_gpu: setup.settings.anywhere(|it| it.shadow_kernels.is_some()),
        is_restored: false.into(),
        unwritten: Mutex::default(),
        writers: Writers::new(),
    });
    INSTALLED.get_or_init(|| check.clone());
    if check.follows_gpu {
        setup.observe_calls(Arc::new(on_gpu::Writes(check.clone())));
    }
    setup.observe_calls(check.clone());
    setup.observe_executions(check);
}

/// The parts of `range` that nothing has written, if that is known. A capture keeps them.
pub fn unwritten(range: Range<u64>) -> Option<Vec<Range<u64>>> {
    let check = INSTALLED.get()?;
    let is_known = (check.on_cpu)() || (check.follows_gpu && !on_gpu::has_unseen_writers());
    is_known.then(|| check.unwritten().within(range))
}

/// Takes them back, for a replay.
pub fn restore_unwritten(ranges: &[Range<u64>]) {
    /// The set has an entry for each page, and a capture can claim any size.
    const MOST: u64 = 16 << 30;
    let total: u64 = ranges.iter().map(|range| range.end - range.start).sum();
    if let Some(check) = INSTALLED.get().filter(|_| total <= MOST) {
        check.is_restored.store(true, Relaxed);
        ranges
            .iter()
            .for_each(|range| check.unwritten().insert(range.clone()));
    }
}

struct Uninit {
    on_cpu: fn() -> bool,
    /// Whether there may be shadow runs.
    follows_gpu: bool,
    is_restored: AtomicBool,
    unwritten: Mutex<ByteSet>,
    writers: Writers,
}

impl Uninit {
    fn unwritten(&self) -> MutexGuard<'_, ByteSet> {
        self.unwritten.lock()
    }

    /// Takes memory that has just been allocated.
    fn begin(&self, range: Range<u64>) {
        self.writers.forget(&range);
        self.unwritten().insert(range);
    }
}

fn extent(id: BufferId) -> Option<Range<u64>> {
    model().buffers.get(id).map(|buffer| buffer.range())
}

impl driver::CallObserver for Uninit {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::Alloc(_) | Op::Free { .. }) && (self.follows_gpu || (self.on_cpu)())
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if !proceed().status.is_success() {
            return;
        }
        match call.op {
            // The host writes the other kinds unseen, and a mapping may be a second view of its memory.
            Op::Alloc(new)
                if new.kind == MemoryKind::Device && call.function != Function::cuMemMap =>
            {
                extent(new.buffer).into_iter().for_each(|it| self.begin(it));
            }
            Op::Alloc(Allocation {
                buffer,
                kind: MemoryKind::Part(_),
                ..
            }) => {
                let part = model().buffers.get(buffer).copied();
                let part = part.filter(|it| it.new.kind == MemoryKind::Device);
                part.inspect(|it| self.begin(it.range()));
            }
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } if call.captured_in.is_none() => {
                if let Some(range) = extent(buffer) {
                    self.writers.forget(&range);
                    self.unwritten().remove(range);
                }
            }
            _ => {}
        }
    }

    fn written(&self, range: &Range<u64>) {
        // The set has an entry for each page, and a program can claim any size.
        let whole = model().buffers.allocation(range.start).copied();
        whole.inspect(|it| {
            self.unwritten()
                .remove(range.start..range.end.min(it.end()))
        });
    }
}

impl ExecutionObserver for Uninit {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Uninit, run).then_some(())?;
        let why_not = match run.mode {
            Mode::Shadow if on_gpu::has_unseen_writers() => {
                Some("NVIDIA's libraries may write it unseen")
            }
            Mode::Replay { .. } if !self.is_restored.load(Relaxed) => {
                Some("the capture does not say what had been written")
            }
            _ => None,
        };
        if let Some(why) = why_not {
            not_checked("`uninit` in global memory", why);
            *self.unwritten() = ByteSet::default();
        }
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let shared_bytes = listing.shared_bytes(run.launch.dynamic_shared);
        (shared_bytes + listing.stack_bytes() > 0 || !self.unwritten().is_empty())
            .then(|| Box::new(UninitObserver::new(self, run, listing)) as _)
    }

    fn wants_reach(&self, run: &Execution<'_>) -> bool {
        !scope::covers(Check::Uninit, run) && !self.unwritten().is_empty()
    }

    /// A launch that was not followed may have written any byte of these.
    fn reached(&self, allocations: &[Range<u64>]) {
        let mut unwritten = self.unwritten();
        allocations
            .iter()
            .for_each(|range| unwritten.remove(range.clone()));
    }

    /// The GPU may well go on where its shadow stopped.
    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {
        if outcome.fault.is_some() && matches!(run.mode, Mode::Shadow) {
            *self.unwritten() = ByteSet::default();
        }
    }

    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        self.follow_library(run);
        None
    }

    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
        // Where no buffer is, there is an array.
        let is_on_device = |to| {
            model()
                .buffers
                .holding(to)
                .is_none_or(|buffer| buffer.new.kind != MemoryKind::Pinned)
        };
        let mut unwritten = self.unwritten();
        let gaps = from
            .map(|from| unwritten.within(from..from + bytes))
            .unwrap_or_default();
        if let Some(to) = to.filter(|&to| unwritten.intersects(to..to + bytes)) {
            unwritten.remove(to..to + bytes);
            self.writers.note(cause, [to]);
        }
        let Some(from) = from.filter(|_| !gaps.is_empty()) else {
            return;
        };
        if let Some(to) = to.filter(|&to| is_on_device(to)) {
            if model()
                .buffers
                .holding(to)
                .is_some_and(|buffer| buffer.new.kind != MemoryKind::Managed)
            {
                gaps.iter()
                    .for_each(|gap| unwritten.insert(gap.start - from + to..gap.end - from + to));
            }
        } else if let Some(gap) = gaps
            .iter()
            .find(|gap| gap.end - gap.start >= PADDING.min(bytes))
            && scope::is_on(Check::Uninit, &settings::current(), None)
        {
            drop(unwritten);
            report_download(
                cause,
                gap,
                self.writers.describe(gap.start),
                gaps.iter().map(|gap| gap.end - gap.start).sum(),
                bytes,
            );
        }
    }
}

/// A warning, since the host may know which part to look at.
fn report_download(
    cause: &Cause,
    gap: &Range<u64>,
    writer: Option<String>,
    unwritten: u64,
    copied: u64,
) {
    let Some(buffer) = model().buffers.holding(gap.start).copied() else {
        return;
    };
    let (doer, name) = (words::doer(cause), words::buffer(buffer.new.buffer));
    Draft::new(
        CHECK,
        "download",
        format!("{doer} copied bytes of {name} that nothing wrote to the host"),
    )
    .severity(Severity::Warning)
    .note(format!(
        "{unwritten} of {}, the first at offset {}",
        counted(copied, "byte"),
        gap.start - buffer.start
    ))
    .note(words::history(&buffer))
    .notes(writer)
    .caused_by(cause)
    .report();
}
