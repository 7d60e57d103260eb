//! `uninit`: a read of global or shared memory that nothing wrote.
//!
//! It keeps the set of bytes that are *not* written, so memory that we know nothing of counts as
//! written, and a buffer costs nothing once it is. A load of such bytes marks its result, and is
//! reported when that reaches a store, an address or a branch.

use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashSet;

use super::findings::words::{self, Target, Who, counted};
use super::shadow::{ByteSet, Marks, each_range};
use super::tally::Tally;
use super::{Draft, Setup, Severity, analysis, not_checked};
use crate::abi::Function;
use crate::driver::{self, Call, Proceed, model};
use crate::op::{BufferId, MemoryKind, Op, Place};
use crate::probe::{Cause, Inspector, Probe, Run};
use crate::ptx::ir::Action;
use crate::ptx::math::Operation;
use crate::ptx::{
    Access, AccessKind, BlockId, InstructionId, Listing, Observer, Outcome, Site, Space, Step,
    StepKind, Steps,
};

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
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if !matches!(call.op, Op::Alloc(_) | Op::Free { .. })
            || !(self.on_cpu)()
            || !proceed().status.is_success()
        {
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
        (shared_bytes > 0 || !self.unwritten().is_empty()).then(|| {
            let (shared, loaded, marks, deciding, reads) = Default::default();
            let stored = None;
            Box::new(UninitProbe {
                check: self,
                run,
                listing,
                shared_bytes,
                shared,
                loaded,
                stored,
                marks,
                deciding,
                reads,
            }) as _
        })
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

/// One lane's load of an element that is not wholly written.
struct Read {
    site: Site,
    space: Space,
    address: u64,
    size: u64,
    /// The bytes that are not written, from the element's start.
    gaps: Vec<Range<u64>>,
    /// Whether the load may be a piece of a struct with padding, which it is fine to copy.
    may_be_padded: bool,
}

/// A value that depends on a read, and whether it is still that very value.
#[derive(Clone)]
struct Mark {
    read: Rc<Read>,
    is_copy: bool,
}

struct UninitProbe<'a> {
    check: &'a Uninit,
    run: &'a Run<'a>,
    listing: Listing,
    shared_bytes: u64,
    /// The unwritten shared memory of every open block.
    shared: ByteSet,
    /// What the access of the coming step read, with each lane and element.
    loaded: Vec<(usize, usize, Read)>,
    /// Or where it stored, while any register is marked.
    stored: Option<(Space, [u64; 32])>,
    marks: Marks<Mark>,
    deciding: Option<FxHashSet<InstructionId>>,
    /// Each with the instruction that used it.
    reads: Tally<InstructionId, (Rc<Read>, InstructionId)>,
}

/// Where a block's shared memory lies in the set.
fn shared_base(block: BlockId) -> u64 {
    block.index << 24
}

impl UninitProbe<'_> {
    /// Gives `work` the unwritten bytes of a space, and what to add to an address in it.
    fn with_set(&mut self, space: Space, block: BlockId, work: impl FnOnce(&mut ByteSet, u64)) {
        match space {
            Space::Shared => work(&mut self.shared, shared_base(block)),
            Space::Global if self.run.is_real() => work(&mut self.check.unwritten(), 0),
            _ => {}
        }
    }

    fn used(&mut self, read: Rc<Read>, by: InstructionId) {
        self.reads.add(read.site.instruction, 1, || (read, by));
    }

    fn store(&mut self, step: &Step<'_>) {
        let Some((space, addresses)) = self.stored.take() else {
            return;
        };
        for (element, value) in (0..).zip(&step.sources[1..]) {
            for (lane, Mark { read, is_copy }) in
                self.marks.among(step.site, std::slice::from_ref(value))
            {
                if !(is_copy && read.may_be_padded && read.size == u64::from(value.ty.bytes())) {
                    self.used(read, step.site.instruction);
                    continue;
                }
                self.with_set(space, step.site.block, |set, base| {
                    let start = base + addresses[lane] + element * read.size;
                    read.gaps
                        .iter()
                        .for_each(|gap| set.insert(start + gap.start..start + gap.end));
                });
            }
        }
    }
}

/// Each lane's elements that are not wholly written.
fn unwritten_elements(access: &Access<'_>, set: &ByteSet, base: u64) -> Vec<(usize, usize, Read)> {
    let (whole, element_size) = (u64::from(access.size), u64::from(access.ty.bytes()));
    let mut found = Vec::new();
    for lane in access.site.each_lane() {
        let first = base + access.addresses[lane];
        let is_struct = whole >= PADDING && !(access.ty.is_float() && whole == element_size);
        let may_be_padded = is_struct && !set.intersects(first..first + 1);
        for (element, start) in (first..first + whole)
            .step_by(element_size as usize)
            .enumerate()
        {
            let size = element_size.min(first + whole - start);
            let gaps: Vec<_> = set
                .within(start..start + size)
                .iter()
                .map(|gap| gap.start - start..gap.end - start)
                .collect();
            if !gaps.is_empty() {
                let site = Site {
                    lanes: 1 << lane,
                    ..access.site
                };
                found.push((
                    lane,
                    element,
                    Read {
                        site,
                        space: access.space,
                        address: start - base,
                        size,
                        gaps,
                        may_be_padded,
                    },
                ));
            }
        }
    }
    found
}

impl Observer for UninitProbe<'_> {
    fn steps(&self) -> Steps {
        Steps::All
    }

    fn block_start(&mut self, block: BlockId) {
        self.shared
            .insert(shared_base(block)..shared_base(block) + self.shared_bytes);
    }

    fn block_end(&mut self, block: BlockId) {
        self.shared
            .remove(shared_base(block)..shared_base(block) + self.shared_bytes);
        self.marks.end_block(block);
    }

    fn access(&mut self, access: &Access<'_>) {
        let mut loaded = Vec::new();
        self.with_set(access.space, access.site.block, |set, base| {
            if access.kind != AccessKind::Store && !set.is_empty() {
                let mut is_hit = false;
                each_range(access, |range| {
                    is_hit |= set.intersects(base + range.start..base + range.end)
                });
                if is_hit {
                    loaded = unwritten_elements(access, set, base);
                }
            }
            if access.kind != AccessKind::Load {
                each_range(access, |range| {
                    set.remove(base + range.start..base + range.end)
                });
            }
        });
        self.loaded.append(&mut loaded);
        if access.kind == AccessKind::Store && !self.marks.is_empty() {
            self.stored = Some((access.space, *access.addresses));
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        if self.marks.is_empty() && self.loaded.is_empty() {
            return;
        }
        let (site, instruction) = (step.site, step.site.instruction);
        let mut inherited = self.marks.inherited(step);
        let mut used = match step.kind {
            StepKind::Access(AccessKind::Store) => self.marks.among(site, &step.sources[..1]),
            StepKind::Access(_) => self.marks.among(site, step.sources),
            _ => Vec::new(),
        };
        if !inherited.is_empty() {
            let deciding = self
                .deciding
                .get_or_insert_with(|| analysis::deciding_branches(&self.listing));
            if deciding.contains(&instruction) {
                used = std::mem::take(&mut inherited);
            }
        }
        used.into_iter()
            .for_each(|(_, mark)| self.used(mark.read, instruction));
        if step.kind == StepKind::Access(AccessKind::Store) {
            self.store(step);
        }
        inherited
            .iter_mut()
            .for_each(|(_, mark)| mark.is_copy &= step.kind == StepKind::Copy);
        self.marks.replace(step, inherited);

        // Every atomic but an exchange leaves a value that depends on the old one.
        let updates = matches!(step.op.action, Action::Atomic(_, function) if function.operation != Operation::Exchange);
        for (lane, element, read) in std::mem::take(&mut self.loaded) {
            let read = Rc::new(read);
            if updates {
                self.used(read, instruction);
            } else if let Some(result) = step.results.get(element) {
                self.marks.set(
                    site,
                    result.reg,
                    lane,
                    Mark {
                        read,
                        is_copy: true,
                    },
                );
            }
        }
    }
}

impl Probe for UninitProbe<'_> {
    fn finish(&mut self, _: &mut Outcome) {
        let run = self.run;
        for ((read, user), count) in self.reads.take() {
            let Target {
                name,
                offset,
                history,
            } = Target::of(run, &self.listing, read.space, read.address);
            let (who, location) = (
                Who::first(run, read.site),
                self.listing.location(read.site.instruction),
            );
            let mut draft = Draft::new(
                CHECK,
                "read",
                format!(
                    "kernel `{}` read bytes of {name} that nothing wrote",
                    run.name()
                ),
            )
            .note(format!(
                "{} at offset {offset}, by {}",
                counted(read.size, "byte"),
                who.among(count)
            ));
            let unwritten: u64 = read.gaps.iter().map(|gap| gap.end - gap.start).sum();
            if unwritten < read.size {
                draft = draft.note(format!(
                    "the unwritten part is {} from offset {}",
                    counted(unwritten, "byte"),
                    offset + read.gaps[0].start
                ));
            }
            let used = self.listing.location(user);
            if words::line(&used) != words::line(&location) {
                draft = draft.note(format!(
                    "the value was used at {}",
                    words::quoted_line(run, &used)
                ));
            }
            draft
                .notes(history)
                .count(count)
                .in_kernel(run, &location, who)
                .report();
        }
    }
}
