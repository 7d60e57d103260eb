//! Follows a kernel's loads of unwritten bytes, until their values have an effect.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::ir::Action;
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{
    Access, AccessKind, BlockId, InstructionId, KernelObserver, Listing, Outcome, Site, Space,
    Step, StepKind, Steps,
};
use rustc_hash::FxHashSet;

use super::{CHECK, PADDING, Uninit};
use crate::check::Draft;
use crate::check::findings::words::{self, Target, Who, counted};
use crate::check::shadow::{ByteSet, Marks, each_range};
use crate::check::tally::Tally;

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
    /// Its value may be used many times, and counts once.
    is_counted: Cell<bool>,
}

/// A value that depends on a read, and whether it is still that very value.
#[derive(Clone)]
struct Mark {
    read: Rc<Read>,
    is_copy: bool,
}

pub struct UninitObserver<'a> {
    check: &'a Uninit,
    run: &'a Execution<'a>,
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

impl<'a> UninitObserver<'a> {
    pub(super) fn new(check: &'a Uninit, run: &'a Execution<'a>, listing: Listing) -> Self {
        Self {
            check,
            run,
            shared_bytes: listing.shared_bytes(run.launch.dynamic_shared),
            listing,
            shared: ByteSet::default(),
            loaded: Vec::new(),
            stored: None,
            marks: Marks::default(),
            deciding: None,
            reads: Tally::default(),
        }
    }

    /// Gives `work` the unwritten bytes of a space, and what to add to an address in it.
    fn with_set(&mut self, space: Space, block: BlockId, work: impl FnOnce(&mut ByteSet, u64)) {
        match space {
            Space::Shared => work(&mut self.shared, shared_base(block)),
            Space::Global => work(&mut self.check.unwritten(), 0),
            _ => {}
        }
    }

    fn used(&mut self, read: Rc<Read>, by: InstructionId) {
        if !read.is_counted.replace(true) {
            self.reads.add(read.site.instruction, 1, || (read, by));
        }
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
                        is_counted: Cell::new(false),
                    },
                ));
            }
        }
    }
    found
}

impl KernelObserver for UninitObserver<'_> {
    fn steps(&self) -> Steps {
        match self.marks.is_empty() && self.loaded.is_empty() {
            true => Steps::None,
            false => Steps::All,
        }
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
                .get_or_insert_with(|| deciding_branches(&self.listing));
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

    fn launch_end(&mut self, _: &mut Outcome) {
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

/// The instructions whose result a branch tests.
fn deciding_branches(listing: &Listing) -> FxHashSet<InstructionId> {
    let ops = listing.ops();
    let decider = |(pc, branch): (usize, &ocannl_debug_ptx::ir::Op)| {
        let tested = branch
            .src
            .first()
            .filter(|_| matches!(branch.action, Action::Branch { .. }))?;
        Some(
            ops[..pc]
                .iter()
                .rfind(|op| op.dst.contains(tested))?
                .instruction,
        )
    };
    ops.iter().enumerate().filter_map(decider).collect()
}
