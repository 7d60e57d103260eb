//! `uninit`: a read of global or shared memory that nothing wrote.
//!
//! It keeps the set of bytes that are *not* written, so memory that we know nothing of counts as
//! written, and a buffer costs nothing once it is. A load of such bytes marks its result, and is
//! reported when that reaches a store, an address or a branch.

mod reads;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::findings::words::{self, counted};
use super::shadow::ByteSet;
use super::{Draft, Setup, Severity, not_checked};
use crate::abi::Function;
use crate::driver::{self, Call, Proceed, model};
use crate::op::{BufferId, MemoryKind, Op, Place};
use crate::probe::{Cause, Inspector, Probe, Run};
use reads::UninitProbe;

const CHECK: &str = "uninit";
/// Fewer unwritten bytes in a row than this may be a struct's padding.
const PADDING: u64 = 8;

pub fn install(setup: &mut Setup) {
    let check = Arc::new(Uninit {
        on_cpu: setup.on_cpu,
        unwritten: Mutex::default(),
    });
    setup.observe(check.clone());
    setup.inspect(check);
}

struct Uninit {
    on_cpu: fn() -> bool,
    unwritten: Mutex<ByteSet>,
}

impl Uninit {
    fn unwritten(&self) -> MutexGuard<'_, ByteSet> {
        self.unwritten
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn extent(id: BufferId) -> Option<Range<u64>> {
    model()
        .buffers
        .get(id)
        .map(|buffer| buffer.start..buffer.end())
}

impl driver::Observer for Uninit {
    fn minds(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::Alloc(_) | Op::Free { .. }) && (self.on_cpu)()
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
                extent(new.buffer)
                    .into_iter()
                    .for_each(|range| self.unwritten().insert(range));
            }
            Op::Free {
                place: Place::Buffer { buffer, .. },
                ..
            } if call.captured_in.is_none() => {
                extent(buffer)
                    .into_iter()
                    .for_each(|range| self.unwritten().remove(range));
            }
            _ => {}
        }
    }
}

impl Inspector for Uninit {
    fn attach<'a>(&'a self, run: &'a Run<'a>) -> Option<Box<dyn Probe + 'a>> {
        if !run.is_real() {
            not_checked(
                "`uninit` in global memory",
                "what was written before a shadowed or replayed launch is not known",
            );
        }
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let shared_bytes = listing.shared_bytes(run.launch.dynamic_shared);
        (shared_bytes > 0 || !self.unwritten().is_empty())
            .then(|| Box::new(UninitProbe::new(self, run, listing)) as _)
    }

    fn moved(&self, cause: &Arc<Cause>, from: Option<u64>, to: Option<u64>, bytes: u64) {
        let is_on_device = |to| {
            model()
                .buffers
                .holding(to)
                .is_some_and(|buffer| buffer.new.kind != MemoryKind::Pinned)
        };
        let mut unwritten = self.unwritten();
        let gaps = from
            .map(|from| unwritten.within(from..from + bytes))
            .unwrap_or_default();
        to.into_iter()
            .for_each(|to| unwritten.remove(to..to + bytes));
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
        {
            drop(unwritten);
            report_download(
                cause,
                gap,
                gaps.iter().map(|gap| gap.end - gap.start).sum(),
                bytes,
            );
        }
    }
}

/// A warning, since the host may know which part to look at.
fn report_download(cause: &Cause, gap: &Range<u64>, unwritten: u64, copied: u64) {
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
    .caused_by(cause)
    .report();
}
