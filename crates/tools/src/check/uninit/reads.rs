//! Follows a kernel's loads of unwritten bytes, until their values have an effect.
//!
//! Shared and local memory are a kernel's own, so a store there is no effect yet: those bytes become
//! unwritten in their turn.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::ir::{Action, Collective};
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{
    Access, AccessKind, BlockId, ByteSet, Footprint, InstructionId, KernelObserver, LaneValues,
    Listing, Outcome, Screening, Site, Space, Step, StepKind, Steps,
};
use ocannl_debug_trace::op::MemoryKind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::padding::{Likeness, Padding, Pieces, Spot};
use super::{CHECK, Uninit, bits};
use crate::check::findings::words::{self, Target, Who, counted};
use crate::check::marks::Marks;
use crate::check::preview::{self, When};
use crate::check::tally::Tally;
use crate::check::{Draft, Severity};

/// One lane's load of an element that is not wholly written.
struct Read {
    site: Site,
    when: When,
    space: Space,
    address: u64,
    size: u64,
    /// The bits that are not written.
    undefined: u64,
    /// Its value may be used many times, and counts once.
    is_counted: Cell<bool>,
}

/// A value that depends on a read.
#[derive(Clone)]
struct Mark {
    read: Rc<Read>,
    /// The bits that do.
    undefined: u64,
    padding: Padding,
}

/// The shared and local memory of a block, one after the other.
#[derive(Default)]
struct OwnMemory {
    unwritten: ByteSet,
    /// For each byte that an undefined value was stored in.
    origins: FxHashMap<u64, Origin>,
    /// What its threads have loaded, in any space.
    pieces: Pieces,
}

/// Where a byte's undefined bits came from.
struct Origin {
    read: Rc<Read>,
    bits: u8,
    /// None for the bits around a bit field, which are judged when they are loaded again.
    likeness: Option<Likeness>,
}

const PADDING_OR_NOT: &str =
    "the kernel only copies them, so if they are the padding of a struct, nothing is wrong";

pub struct UninitObserver<'a> {
    check: &'a Uninit,
    run: &'a Execution<'a>,
    listing: Listing,
    shared_bytes: u64,
    /// Where each shared variable starts.
    shared_starts: Vec<u64>,
    /// The shared memory of CUDA's own libraries, which they prepare a bit at a time.
    reserved: Range<u64>,
    blocks: FxHashMap<u64, OwnMemory>,
    /// What the access of the coming step read, with each lane and element.
    loaded: Vec<(usize, usize, Mark)>,
    /// Or where it stored, while any register is marked.
    stored: Vec<(Site, Space, LaneValues)>,
    marks: Marks<Mark>,
    /// For each operation so far, whether a branch tests its result.
    deciding: FxHashMap<usize, bool>,
    /// Each with the instruction that used it.
    reads: Tally<InstructionId, (Rc<Read>, InstructionId)>,
    /// Those of them that have read anything which cannot be padding.
    certain: FxHashSet<InstructionId>,
    /// The global memory that it was the first to write, and some beside that.
    filled: ByteSet,
}

/// The offsets of the bytes that have any of these bits.
fn bytes_of(bits: u64) -> impl Iterator<Item = u64> {
    (0..8).filter(move |byte| bits >> (8 * byte) & 0xff != 0)
}

/// Whether the host may write the byte at `address` unseen, so that it always counts as written.
fn is_open_to_host(address: u64) -> bool {
    let kind = model().buffers.holding(address).map(|it| it.new.kind);
    matches!(kind, Some(MemoryKind::Pinned | MemoryKind::Managed))
}

impl<'a> UninitObserver<'a> {
    pub(super) fn new(check: &'a Uninit, run: &'a Execution<'a>, listing: Listing) -> Self {
        let variables = listing.shared_variables();
        let reserved = variables.iter().find(|it| it.name.starts_with("%reserved"));
        Self {
            reserved: reserved.map_or(0..0, |it| it.offset..it.offset + it.size),
            check,
            run,
            shared_starts: variables.iter().map(|it| it.offset).collect(),
            shared_bytes: listing.shared_bytes(run.launch.dynamic_shared),
            listing,
            blocks: FxHashMap::default(),
            loaded: Vec::new(),
            stored: Vec::new(),
            marks: Marks::default(),
            deciding: FxHashMap::default(),
            reads: Tally::default(),
            certain: FxHashSet::default(),
            filled: ByteSet::default(),
        }
    }

    /// What to add to a lane's address, to get its place in its block's [`OwnMemory`].
    fn base(&self, space: Space, site: Site, lane: usize) -> u64 {
        match space {
            Space::Local => {
                self.shared_bytes
                    + (32 * u64::from(site.warp) + lane as u64) * self.listing.stack_bytes()
            }
            _ => 0,
        }
    }

    fn own(&mut self, block: BlockId) -> &mut OwnMemory {
        self.blocks.entry(block.index).or_default()
    }

    fn used(&mut self, read: Rc<Read>, by: InstructionId) {
        self.certain.insert(read.site.instruction);
        self.count(read, by);
    }

    fn count(&mut self, read: Rc<Read>, by: InstructionId) {
        if !read.is_counted.replace(true) {
            self.reads.add(read.site.instruction, 1, || (read, by));
        }
    }

    /// Follows the accesses of lanes whose addresses all have this `base`.
    fn follow(&mut self, access: &Access<'_>, base: u64) {
        let own = self.blocks.entry(access.site.block.index).or_default();
        let mut global;
        let (set, origins) = match access.space {
            Space::Global => {
                global = self.check.unwritten();
                (&mut *global, None)
            }
            _ => (&mut own.unwritten, Some(&own.origins)),
        };
        // A load next to unwritten bytes may be of a member next to some padding.
        let (mut is_hit, margin) = (false, u64::from(access.kind == AccessKind::Load));
        if !set.is_empty() {
            access.each_range(|it| {
                is_hit |=
                    set.intersects((base + it.start).saturating_sub(margin)..base + it.end + margin)
            });
        }
        if is_hit && access.kind != AccessKind::Store {
            let found = unwritten_elements(
                access,
                set,
                origins,
                base,
                &self.shared_starts,
                &mut own.pieces,
            );
            self.loaded.extend(found);
        }
        if is_hit && access.kind != AccessKind::Load {
            access.each_range(|range| set.remove(base + range.start..base + range.end));
            if access.space == Space::Global {
                access.each_range(|range| self.filled.insert(range));
            }
        }
    }

    fn store(&mut self, step: &Step<'_>, site: Site, space: Space, addresses: &LaneValues) {
        for (element, value) in (0..).zip(&step.sources[1..]) {
            for (lane, mark) in self.marks.among(site, std::slice::from_ref(value)) {
                let start = self.base(space, site, lane)
                    + addresses[lane]
                    + element * u64::from(value.ty.bytes());
                let (undefined, read) = (value.ty.truncate(mark.undefined), &mark.read);
                // A bit field is set by loading its word, and storing that back with fewer unwritten bits.
                let is_field = (read.space, read.address) == (space, start)
                    && undefined & !read.undefined == 0
                    && undefined != read.undefined;
                let likeness = self.own(site.block).pieces.likeness(mark.padding);
                let likeness = (!is_field).then_some(likeness);
                for (byte, bits) in
                    bytes_of(undefined).map(|it| (start + it, (undefined >> (8 * it)) as u8))
                {
                    let read = read.clone();
                    if space != Space::Global {
                        let own = self.own(site.block);
                        own.unwritten.insert(byte..byte + 1);
                        own.origins.insert(
                            byte,
                            Origin {
                                read,
                                bits,
                                likeness,
                            },
                        );
                    } else if likeness == Some(Likeness::None) {
                        self.used(read, site.instruction);
                    } else {
                        if likeness == Some(Likeness::Some) {
                            self.count(read, site.instruction);
                        }
                        // If it was data after all, its next use is an error.
                        if bits == u8::MAX && !is_open_to_host(byte) {
                            self.check.unwritten().insert(byte..byte + 1);
                        }
                    }
                }
            }
        }
    }

    /// The marks of a step's result, with the bits that are still undefined.
    fn inherited(&self, step: &Step<'_>) -> Vec<(usize, Mark)> {
        // What depends on data is data, as when a comparison selects one of its operands.
        let mut marks = self.marks.merged(step, |first, other| {
            if other.padding.so_far < first.padding.so_far {
                *first = other.clone();
            }
        });
        marks.retain_mut(|(lane, mark)| {
            if let Some(function) = step.op.action.computation() {
                mark.padding = mark.padding.after(function);
                let (mut values, mut undefined) = ([0; 4], [0; 4]);
                for (at, source) in step.sources.iter().enumerate() {
                    let own = self.marks.get(step.site, source.reg, *lane);
                    values[at] = source.values[*lane];
                    undefined[at] = source.ty.truncate(own.map_or(0, |it| it.undefined));
                }
                mark.undefined = match undefined {
                    [0, 0, 0, 0] => 0,
                    _ => bits::undefined(function, values, undefined),
                };
            } else if !matches!(step.op.action, Action::Collective(Collective::Shuffle(_))) {
                (mark.undefined, mark.padding) = (u64::MAX, Padding::default());
            }
            mark.undefined != 0
        });
        marks
    }

    fn note_writer(&self, filled: &[Range<u64>]) {
        if let Some(cause) = self.run.described {
            self.check
                .writers
                .note(cause, filled.iter().map(|it| it.start));
        }
    }

    /// Whether a branch tests a step's result.
    fn decides(&mut self, step: &Step<'_>) -> bool {
        let (ops, result) = (self.listing.ops(), step.op.dst[0]);
        *self.deciding.entry(step.index).or_insert_with(|| {
            let mut holding = ops[step.index + 1..]
                .iter()
                .take_while(|op| !op.dst.contains(&result));
            holding.any(|op| matches!(op.action, Action::Branch { .. }) && op.src[0] == result)
        })
    }
}

/// Each lane's elements that are not wholly written. They go into `pieces` too, with their neighbours.
fn unwritten_elements(
    access: &Access<'_>,
    set: &ByteSet,
    origins: Option<&FxHashMap<u64, Origin>>,
    base: u64,
    shared: &[u64],
    pieces: &mut Pieces,
) -> Vec<(usize, usize, Mark)> {
    let (whole, element_size) = (u64::from(access.size), u64::from(access.ty.bytes()));
    // Compilers move padding as unsigned integers, or in a vector with the members.
    let may_have_padding = !(access.ty.is_float() || access.ty.is_signed()) || whole > element_size;
    let mut found = Vec::new();
    for lane in access.site.each_lane() {
        let first = base + access.addresses[lane];
        if !set.intersects(first.saturating_sub(1)..first + whole + 1) {
            continue;
        }
        for (element, start) in (first..first + whole)
            .step_by(element_size as usize)
            .enumerate()
        {
            let size = element_size.min(first + whole - start);
            let gaps = set.within(start..start + size);
            let origin = |byte| origins?.get(&byte);
            let undefined = gaps.iter().cloned().flatten().fold(0, |bits, byte| {
                bits | u64::from(origin(byte).map_or(u8::MAX, |it| it.bits)) << (8 * (byte - start))
            });
            let thread = 32 * access.site.warp + lane as u32;
            let spot = Spot::new(thread, access.space, start - base, shared);
            let Some(gap) = gaps.first() else {
                pieces.add(spot, size, 0);
                continue;
            };
            let new = || {
                let site = Site {
                    lanes: 1 << lane,
                    ..access.site
                };
                Rc::new(Read {
                    site,
                    when: preview::now(),
                    space: access.space,
                    address: start - base,
                    size,
                    undefined,
                    is_counted: Cell::new(false),
                })
            };
            let read = origin(gap.start).map_or_else(new, |it| it.read.clone());
            let padding = if !may_have_padding {
                Padding::default()
            } else if gap.start > start || !set.intersects(first..first + 1) {
                Padding::WITH_MEMBER
            } else {
                Padding::of_load(spot, start, size, undefined, set)
            };
            let earlier = gaps
                .iter()
                .cloned()
                .flatten()
                .filter_map(|byte| origin(byte)?.likeness);
            let padding = earlier.min().map_or(padding, |it| padding.stored_with(it));
            if padding.so_far != Likeness::None {
                pieces.add(spot, size, undefined);
            }
            found.push((
                lane,
                element,
                Mark {
                    read,
                    undefined: access.ty.extend(undefined),
                    padding,
                },
            ));
        }
    }
    found
}

impl KernelObserver for UninitObserver<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        screening.unwritten = true;
        screening.wants_inputs = !self.check.unwritten().is_empty();
        true
    }

    fn accepts(&self, footprint: &Footprint) -> bool {
        !self.check.unwritten().meets(&footprint.inputs)
    }

    fn screened(&mut self, footprint: &Footprint) {
        let mut unwritten = self.check.unwritten();
        if !unwritten.is_empty() {
            let mut filled = footprint.changed.ranges();
            filled.retain(|it| unwritten.intersects(it.clone()));
            filled.iter().for_each(|it| unwritten.remove(it.clone()));
            drop(unwritten);
            self.note_writer(&filled);
        }
    }

    fn steps(&self) -> Steps {
        match self.marks.is_empty() && self.loaded.is_empty() {
            true => Steps::None,
            false => Steps::All,
        }
    }

    fn block_start(&mut self, block: BlockId) {
        let threads: u32 = self.run.launch.block.iter().product();
        let bytes = self.shared_bytes + u64::from(threads) * self.listing.stack_bytes();
        let (reserved, unwritten) = (self.reserved.clone(), &mut self.own(block).unwritten);
        unwritten.insert(0..bytes);
        unwritten.remove(reserved);
    }

    fn block_end(&mut self, block: BlockId) {
        self.blocks.remove(&block.index);
        self.marks.end_block(block);
    }

    fn access(&mut self, access: &Access<'_>) {
        let Access { site, space, .. } = *access;
        match space {
            Space::Global | Space::Shared => self.follow(access, 0),
            Space::Local => site.each_lane().for_each(|lane| {
                let site = Site {
                    lanes: 1 << lane,
                    ..site
                };
                self.follow(&Access { site, ..*access }, self.base(space, site, lane));
            }),
            Space::Const | Space::Param => {}
        }
        if access.kind == AccessKind::Store && !self.marks.is_empty() {
            self.stored.push((site, space, *access.addresses));
        }
    }

    fn allocated(&mut self, _: Site, bytes: &Range<u64>) {
        self.check.unwritten().insert(bytes.clone());
    }

    fn freed(&mut self, _: Site, bytes: &Range<u64>) {
        self.check.unwritten().remove(bytes.clone());
    }

    fn argument_access(&mut self, site: Site, kind: AccessKind, bytes: &Range<u64>) {
        let base = self.base(Space::Local, site, site.lanes.trailing_zeros() as usize);
        let (bytes, own) = (base + bytes.start..base + bytes.end, self.own(site.block));
        if kind == AccessKind::Store {
            own.unwritten.remove(bytes);
        } else if let Some(read) = own
            .unwritten
            .within(bytes)
            .first()
            .and_then(|gap| Some(own.origins.get(&gap.start)?.read.clone()))
        {
            self.used(read, site.instruction);
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        let (site, instruction) = (step.site, step.site.instruction);
        if let Action::Product(product) = step.op.action {
            return self.marks.follow_product(step, product, |mark, bits| {
                (mark.undefined & bits != 0).then(|| Mark {
                    read: mark.read.clone(),
                    undefined: u64::MAX,
                    padding: Padding::default(),
                })
            });
        }
        let mut inherited = self.inherited(step);
        let used = match step.kind {
            StepKind::Access(AccessKind::Store) => self.marks.among(site, &step.sources[..1]),
            StepKind::Access(_) => self.marks.among(site, step.sources),
            _ if !inherited.is_empty() && self.decides(step) => std::mem::take(&mut inherited),
            _ => Vec::new(),
        };
        used.into_iter()
            .for_each(|(_, mark)| self.used(mark.read, instruction));
        for (site, space, addresses) in std::mem::take(&mut self.stored) {
            self.store(step, site, space, &addresses);
        }
        self.marks.replace(step, inherited);

        // Every atomic but an exchange leaves a value that depends on the old one.
        let updates = matches!(step.op.action, Action::Atomic(_, function) if function.operation != Operation::Exchange);
        for (lane, element, mark) in std::mem::take(&mut self.loaded) {
            if updates {
                self.used(mark.read, instruction);
            } else if let Some(result) = step.results.get(element) {
                self.marks.set(site, result.reg, lane, mark);
            }
        }
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
        self.note_writer(&self.filled.ranges());
    }

    fn report_cases(&self) {
        let run = self.run;
        for ((read, user), count) in self.reads.cases() {
            let Target {
                name,
                offset,
                history,
            } = Target::of(run, &self.listing, read.space, read.address);
            let (who, location) = (
                Who::first(run, read.site),
                self.listing.location(read.site.instruction),
            );
            let gaps: Vec<_> = bytes_of(read.undefined).collect();
            let part = (gaps.len() < read.size as usize).then(|| {
                format!(
                    "the unwritten part is {} from offset {}",
                    counted(gaps.len() as u64, "byte"),
                    offset + gaps[0]
                )
            });
            let used = Some(self.listing.location(*user))
                .filter(|it| words::line(it) != words::line(&location));
            let writer = self
                .check
                .writers
                .describe(read.address)
                .filter(|_| read.space == Space::Global);
            let is_certain = self.certain.contains(&read.site.instruction);
            // A gap in a buffer is its caller's fault, and a library's kernel serves all its callers.
            let caller = run.stack().filter(|_| read.space == Space::Global);
            Draft::new(
                CHECK,
                format!("read {}", caller.map(site).unwrap_or_default()),
                format!(
                    "kernel `{}` read bytes of {name} that nothing wrote",
                    run.name()
                ),
            )
            .note(format!(
                "{} at offset {offset}, by {}",
                counted(read.size, "byte"),
                who.among(count)
            ))
            .notes(part)
            .notes(used.map(|it| format!("the value was used at {}", words::quoted_line(run, &it))))
            .notes(history)
            .notes(writer)
            .notes((!is_certain).then(|| PADDING_OR_NOT.into()))
            .severity(if is_certain {
                Severity::Error
            } else {
                Severity::Warning
            })
            .count(count)
            .when(read.when)
            .in_kernel(run, &location, who)
            .report();
        }
    }
}
