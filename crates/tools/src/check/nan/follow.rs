//! Follows each NaN and infinity of a kernel from where it arises, through registers and memory, to
//! a store in global memory.

use std::rc::Rc;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::execution::{Afterwards, Execution, ExecutionObserver, LibraryRun};
use ocannl_debug_ptx::ir::{Action, Op};
use ocannl_debug_ptx::math::{Factor, Operation, Product};
use ocannl_debug_ptx::{
    Access, AccessKind, BlockId, Input, InstructionId, KernelObserver, LaneValues, Listing,
    Operand, Outcome, Screening, Site, Space, Step, StepKind, Steps, Type,
};
use ocannl_debug_trace::op::BufferId;
use rustc_hash::FxHashMap;

use super::Oddity;
use super::birth::{Birth, How, Infinities, Narrator};
use super::bits::{
    any_odd, as_float, exponents, input_oddity, may_be_odd, number, oddity, readings,
    signs_of_oddity,
};
use crate::check::marks::Marks;
use crate::check::preview;
use crate::check::scope;
use crate::check::tally::Tally;

pub struct Oddities {
    sought: Oddity,
    infinities: Infinities,
}

impl Oddities {
    pub fn new(sought: Oddity) -> Self {
        Self {
            sought,
            infinities: Infinities::default(),
        }
    }
}

impl ExecutionObserver for Oddities {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(self.sought.check(), run).then_some(())?;
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let (marks, memory, has_read_nan, stores) = Default::default();
        Some(Box::new(OddityFollower {
            check: self,
            run,
            is_always_needed: needs_every_step(&listing, run.launch.params),
            halves: half_types(&listing),
            listing,
            marks,
            memory,
            accessed: None,
            has_read_nan,
            stores,
        }))
    }

    fn library_starts<'a>(&'a self, run: &'a LibraryRun<'a>) -> Option<Afterwards<'a>> {
        scope::covers_library(self.sought.check(), run)
            .then(|| super::library::follow(self.sought, &self.infinities, run))
    }
}

/// Whether a kernel can come by such a value with no sign of it in a load or a result: from a
/// constant or an argument, or in an atomic sum, whose operand is gone by the time of its result.
fn needs_every_step(listing: &Listing, params: &[u8]) -> bool {
    let constant = |reg| match listing.input(reg)? {
        Input::Param { offset, ty } => {
            let bytes = params
                .get(offset as usize..)?
                .iter()
                .take(ty.bytes() as usize);
            Some(bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        }
        _ => listing.literal(reg),
    };
    let is_odd = |reg, ty: Type| {
        constant(reg).is_some_and(|bits| input_oddity(ty, ty.truncate(bits)).is_some())
    };
    listing.ops().iter().any(|op| match op.action {
        Action::Compute(function) => (op.src.iter().enumerate())
            .any(|(index, &reg)| is_odd(reg, function.operand_type(index))),
        Action::Store(access) => op.src[1..].iter().any(|&reg| is_odd(reg, access.ty)),
        Action::Atomic(access, _) => access.ty.is_float(),
        Action::Product(_)
        | Action::Texturing(_)
        | Action::Load(_)
        | Action::LoadPrefix(_)
        | Action::Label(_)
        | Action::Jump(_)
        | Action::Branch { .. }
        | Action::Call(_)
        | Action::Return
        | Action::Exit
        | Action::Trap
        | Action::Barrier(_)
        | Action::Collective(_)
        | Action::ActiveMask
        | Action::Fence(..)
        | Action::Copies(_)
        | Action::Sleep
        | Action::Clock
        | Action::Unsupported => false,
    })
}

/// Whether a kernel has any floats, or a constant that may be such a value.
fn may_make_any(listing: &Listing) -> bool {
    let is_odd = |bits| {
        [Type::B32, Type::B64]
            .iter()
            .any(|&ty| input_oddity(ty, ty.truncate(bits)).is_some())
    };
    listing.ops().iter().any(|op| {
        matches!(op.action, Action::Product(_) | Action::Texturing(_))
            || (op.action.computation()).is_some_and(|it| it.ty.is_float() || it.from.is_float())
            || op.action.access().is_some_and(|it| it.ty.is_float())
            || op
                .src
                .iter()
                .filter_map(|&reg| listing.literal(reg))
                .any(is_odd)
    })
}

fn half_types(listing: &Listing) -> Vec<Type> {
    let uses = |op: &Op, (ty, factor): (Type, Factor)| {
        matches!(op.action, Action::Product(it) if it.factors[0] == factor)
            || (op.action.computation())
                .is_some_and(|it| it.ty.element() == ty || it.from.element() == ty)
    };
    let halves = [(Type::F16, Factor::F16), (Type::BF16, Factor::BF16)].into_iter();
    let used = halves.filter(|&half| listing.ops().iter().any(|op| uses(op, half)));
    used.map(|(ty, _)| ty).collect()
}

/// A value that came from an origin, and the type that it last had.
#[derive(Clone)]
struct Mark {
    origin: Rc<Birth>,
    ty: Type,
}

/// One lane's value of an operand, with its mark if it is not finite.
#[derive(Clone)]
struct Value {
    ty: Type,
    bits: u64,
    mark: Option<Mark>,
}

/// The addresses under which a value in memory has its mark. It may be read back in other sizes.
fn pieces(address: u64, ty: Type) -> impl Iterator<Item = u64> {
    (address..address + u64::from(ty.bytes())).step_by(2)
}

/// An address, with the block and thread that own it unless it is global.
type Slot = (Space, u64, u32, u64);

type Accessed = (Space, LaneValues, Option<Box<[LaneValues; 2]>>);
type StoreKey = (InstructionId, Oddity, Option<BufferId>);

struct OddityFollower<'a> {
    check: &'a Oddities,
    run: &'a Execution<'a>,
    listing: Listing,
    is_always_needed: bool,
    /// The 16-bit floats that it computes with, and so may load as untyped bits.
    halves: Vec<Type>,
    marks: Marks<Mark>,
    /// The marks of values that wait in memory.
    memory: FxHashMap<Slot, Mark>,
    /// Where the coming step's access went, and for an atomic what it found and left.
    accessed: Option<Accessed>,
    /// Library functions answer a NaN with a constant one, which is then not of their making.
    has_read_nan: bool,
    /// Each with the store, and its address.
    stores: Tally<StoreKey, (Rc<Birth>, Site, u64)>,
}

fn lane_of(site: Site, lane: usize) -> Site {
    Site {
        lanes: 1 << lane,
        ..site
    }
}

fn slot(space: Space, site: Site, lane: usize, address: u64) -> Slot {
    match space {
        Space::Shared => (space, site.block.index, 0, address),
        Space::Local => (
            space,
            site.block.index,
            32 * site.warp + lane as u32,
            address,
        ),
        _ => (Space::Global, 0, 0, address),
    }
}

impl OddityFollower<'_> {
    /// Whether every step matters. Otherwise it is enough to see such a value being made or loaded.
    fn is_following(&self) -> bool {
        self.is_always_needed || !self.marks.is_empty() || !self.memory.is_empty()
    }

    /// The mark of a constant or an argument that is not finite.
    fn input(&mut self, site: Site, operand: &Operand, lane: usize) -> Option<Mark> {
        let (input, bits) = (self.listing.input(operand.reg)?, operand.values[lane]);
        let ty = as_float(operand.ty, Type::F64);
        let oddity = input_oddity(operand.ty, bits)?;
        let how = match (input, oddity) {
            (Input::Param { offset, .. }, Oddity::Infinity) => How::Argument(offset),
            (Input::Param { .. }, Oddity::Nan) => {
                self.has_read_nan = true;
                return None;
            }
            (Input::Literal, _) => How::Constant,
            (Input::Special(_), _) => return None,
        };
        Some(Mark {
            origin: Rc::new(Birth {
                when: preview::now(),
                oddity,
                site: lane_of(site, lane),
                how,
            }),
            ty,
        })
    }

    fn narrator(&self) -> Narrator<'_> {
        Narrator {
            run: self.run,
            listing: &self.listing,
            infinities: &self.check.infinities,
        }
    }

    fn mark_of(&mut self, site: Site, operand: &Operand, lane: usize) -> Option<Mark> {
        self.marks
            .get(site, operand.reg, lane)
            .cloned()
            .or_else(|| self.input(site, operand, lane))
    }

    /// `bits` of an operand's lane, as a `ty`.
    fn value(
        &mut self,
        site: Site,
        operand: &Operand,
        lane: usize,
        (ty, bits): (Type, u64),
    ) -> Value {
        let mark = oddity(ty, bits).and_then(|_| self.mark_of(site, operand, lane));
        Value { ty, bits, mark }
    }

    fn values(&mut self, site: Site, operands: &[Operand], lane: usize) -> Vec<Value> {
        let value = |it: &Operand| self.value(site, it, lane, (it.ty, it.values[lane]));
        operands.iter().map(value).collect()
    }

    /// The mark of a result that arithmetic gave: that of an operand like it, or else a new one.
    fn computed(site: Site, lane: usize, operands: &[Value], ty: Type, bits: u64) -> Option<Mark> {
        let made = oddity(ty, bits)?;
        let like = |wanted| {
            operands
                .iter()
                .find(|it| oddity(it.ty, it.bits) == Some(wanted))
        };
        let constant = |value: &Value| {
            let origin = &value.mark.as_ref()?.origin;
            matches!(origin.how, How::Constant).then_some(origin.site.instruction)
        };
        // Library functions get an infinity or a NaN by arithmetic on a constant one.
        if let Some(operand) =
            like(made).filter(|it| made == Oddity::Nan || constant(it) != Some(site.instruction))
        {
            return Some(Mark {
                ty,
                ..operand.mark.clone()?
            });
        }
        // This is how CUDA's `log` functions make a NaN of what is below zero.
        let is_logarithm = matches!(operands, [x, a, b] if a.bits == b.bits && number(x.ty, x.bits) < 0.0
            && constant(a).and(constant(b)).is_some());
        let infinity = like(Oddity::Infinity).filter(|_| !is_logarithm);
        let infinity = infinity.and_then(|it| Some(it.mark.clone()?.origin));
        let floats = operands.iter().filter(|it| !exponents(it.ty).is_empty());
        let operands = floats.map(|it| number(it.ty, it.bits)).collect();
        let how = How::Computed {
            is_logarithm,
            operands,
            result: number(ty, bits),
            infinity,
        };
        Some(Mark {
            origin: Rc::new(Birth {
                when: preview::now(),
                oddity: made,
                site: lane_of(site, lane),
                how,
            }),
            ty,
        })
    }

    fn compute(&mut self, step: &Step<'_>, operation: Operation) {
        let (site, result) = (step.site, &step.results[0]);
        let is_arithmetic = !matches!(
            operation,
            Operation::Move | Operation::Select | Operation::Pack | Operation::Extract(_)
        );
        let mut marks = Vec::new();
        if is_arithmetic && result.ty.is_float() {
            if any_odd(result.ty, &result.values) {
                let mark = |lane: usize| {
                    oddity(result.ty, result.values[lane])?;
                    let operands = self.values(site, step.sources, lane);
                    Some((
                        lane,
                        Self::computed(site, lane, &operands, result.ty, result.values[lane])?,
                    ))
                };
                marks = site.each_lane().filter_map(mark).collect();
            }
        } else if !(is_arithmetic && (result.ty == Type::Pred || step.sources[0].ty.is_float())) {
            if !self.marks.is_empty() {
                marks = self.marks.inherited(step);
            }
            let is_moved = matches!(operation, Operation::Move | Operation::Select);
            if is_moved && any_odd(as_float(result.ty, Type::F64), &result.values) {
                for lane in site.each_lane() {
                    let chosen = &step.sources[usize::from(
                        step.sources
                            .get(2)
                            .is_some_and(|test| test.values[lane] == 0),
                    )];
                    marks.extend(self.input(site, chosen, lane).map(|mark| (lane, mark)));
                }
            }
        }
        if !marks.is_empty() || !self.marks.is_empty() {
            self.marks.replace(step, marks);
        }
    }

    /// Goes through each sum that is not finite again, term by term.
    fn multiply(&mut self, step: &Step<'_>, product: Product) {
        let (site, sources, mut marks) = (step.site, step.sources, Vec::new());
        for (index, result) in step.results.iter().enumerate() {
            let (ty, addend) = (result.ty, &sources[2 + index]);
            for lane in site
                .each_lane()
                .filter(|&lane| oddity(ty, result.values[lane]).is_some())
            {
                let mut sum = self.value(site, addend, lane, (ty, addend.values[lane]));
                for elements in product.terms(index, lane, &sources[sources.len() - 1].values) {
                    let factors = [0, 1].map(|at| elements[at].read(&sources[at].values));
                    let bits = product.add(sum.bits, factors);
                    if oddity(ty, bits) != oddity(ty, sum.bits) {
                        let [a, b] = [0, 1].map(|at| {
                            let number =
                                (Type::F64, product.factors[at].number(factors[at]).to_bits());
                            self.value(site, &sources[at], elements[at].lane, number)
                        });
                        sum.mark = Self::computed(site, lane, &[a, b, sum.clone()], ty, bits);
                    }
                    sum.bits = bits;
                }
                marks.extend(sum.mark.map(|mark| (result.reg, lane, mark)));
            }
        }
        self.marks.replace(step, Vec::new());
        for (reg, lane, mark) in marks {
            self.marks.set(site, reg, lane, mark);
        }
    }

    fn load(&mut self, step: &Step<'_>, space: Space, addresses: &LaneValues) {
        let site = step.site;
        self.marks.follow(step);
        for (element, result) in (0..).zip(step.results) {
            if !may_be_odd(result.ty, &self.halves, &result.values) && self.memory.is_empty() {
                continue;
            }
            for lane in site.each_lane() {
                let (address, bits) = (
                    addresses[lane] + element * u64::from(result.ty.bytes()),
                    result.values[lane],
                );
                let kept = |piece| self.memory.get(&slot(space, site, lane, piece)).cloned();
                let mut mark = pieces(address, result.ty).find_map(kept);
                if mark.is_none() && matches!(space, Space::Global | Space::Const) {
                    let as_a = |wanted| {
                        readings(result.ty, &self.halves)
                            .find(|&ty| oddity(ty, bits) == Some(wanted))
                    };
                    self.has_read_nan |=
                        as_a(Oddity::Nan).is_some_and(|ty| ty.bytes() == ty.element().bytes());
                    let origin = || {
                        Rc::new(Birth {
                            when: preview::now(),
                            oddity: Oddity::Infinity,
                            site: lane_of(site, lane),
                            how: How::Loaded(address),
                        })
                    };
                    mark = as_a(Oddity::Infinity).map(|ty| Mark {
                        origin: origin(),
                        ty,
                    });
                }
                mark.into_iter()
                    .for_each(|mark| self.marks.set(site, result.reg, lane, mark));
            }
        }
    }

    fn store(&mut self, step: &Step<'_>, space: Space, addresses: &LaneValues) {
        for (element, value) in (0..).zip(&step.sources[1..]) {
            let is_constant = self.listing.input(value.reg).is_some();
            if is_constant || !self.marks.is_empty() || !self.memory.is_empty() {
                for lane in step.site.each_lane() {
                    let (mark, address) = (
                        self.mark_of(step.site, value, lane),
                        addresses[lane] + element * u64::from(value.ty.bytes()),
                    );
                    self.stored(
                        step.site,
                        lane,
                        space,
                        address,
                        mark,
                        (value.ty, value.values[lane]),
                    );
                }
            }
        }
    }

    fn atomic(
        &mut self,
        step: &Step<'_>,
        space: Space,
        addresses: &LaneValues,
        [old, new]: &[LaneValues; 2],
    ) {
        let (site, Some(&value)) = (step.site, step.sources.last()) else {
            return;
        };
        let is_sum = value.ty.is_float() && any_odd(value.ty, new);
        if !is_sum && self.marks.is_empty() {
            return;
        }
        for lane in site.each_lane() {
            if old[lane] != new[lane]
                && !(oddity(value.ty, old[lane]).is_some()
                    && oddity(value.ty, old[lane]) == oddity(value.ty, new[lane]))
            {
                // The old value is in no register, so it goes under one that has no mark.
                let operands = [
                    value,
                    Operand {
                        reg: step.sources[0].reg,
                        values: *old,
                        ..value
                    },
                ];
                let mark = match is_sum {
                    true => {
                        let operands = self.values(site, &operands, lane);
                        Self::computed(site, lane, &operands, value.ty, new[lane])
                    }
                    false => self.marks.get(site, value.reg, lane).cloned(),
                };
                self.stored(
                    site,
                    lane,
                    space,
                    addresses[lane],
                    mark,
                    (value.ty, new[lane]),
                );
            }
        }
        self.marks.follow(step);
    }

    fn stored(
        &mut self,
        site: Site,
        lane: usize,
        space: Space,
        address: u64,
        mark: Option<Mark>,
        (ty, bits): (Type, u64),
    ) {
        if space != Space::Global {
            for place in pieces(address, ty).map(|piece| slot(space, site, lane, piece)) {
                match &mark {
                    Some(mark) => self.memory.insert(place, mark.clone()),
                    None => self.memory.remove(&place),
                };
            }
            return;
        }
        // Integer instructions may have made something else of it since.
        let Some(Mark { origin, .. }) =
            mark.filter(|mark| oddity(as_float(ty, mark.ty), bits) == Some(mark.origin.oddity))
        else {
            return;
        };
        let is_own = match origin.how {
            How::Computed { .. } => true,
            How::Constant => origin.oddity == Oddity::Infinity || !self.has_read_nan,
            How::Argument(_) | How::Loaded(_) => false,
        };
        if is_own {
            let is_sought = origin.oddity == self.check.sought;
            let buffer = (!is_sought)
                .then(|| {
                    model()
                        .buffers
                        .holding(address)
                        .map(|buffer| buffer.new.buffer)
                })
                .flatten();
            self.stores
                .add((origin.site.instruction, origin.oddity, buffer), 1, || {
                    (origin, lane_of(site, lane), address)
                });
        }
    }
}

impl KernelObserver for OddityFollower<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        let halves = self.halves.clone();
        if may_make_any(&self.listing) {
            (screening.values).push(Box::new(move |kind, ty| signs_of_oddity(kind, ty, &halves)));
        }
        true
    }

    fn steps(&self) -> Steps {
        match self.is_following() || self.accessed.is_some() {
            true => Steps::All,
            false => Steps::NonFinite,
        }
    }

    fn block_end(&mut self, block: BlockId) {
        self.marks.end_block(block);
        self.memory.retain(|&(_, own, ..), _| own != block.index);
    }

    fn access(&mut self, access: &Access<'_>) {
        let is_odd = |values| may_be_odd(access.ty, &self.halves, values);
        if !(self.is_following()
            || access.kind == AccessKind::Load && access.old.iter().any(is_odd))
        {
            return;
        }
        let change =
            (access.kind == AccessKind::Atomic).then(|| Box::new([access.old[0], access.new[0]]));
        self.accessed = Some((access.space, *access.addresses, change));
    }

    fn step(&mut self, step: &Step<'_>) {
        match (step.op.action.computation(), step.kind) {
            (Some(function), _) => self.compute(step, function.operation),
            (None, StepKind::Access(kind)) => match (self.accessed.take(), kind) {
                (Some((space, addresses, Some(change))), _) => {
                    self.atomic(step, space, &addresses, &change)
                }
                (Some((space, addresses, _)), AccessKind::Store) => {
                    self.store(step, space, &addresses)
                }
                (Some((space, addresses, _)), _) => self.load(step, space, &addresses),
                (None, _) => self.marks.follow(step),
            },
            _ if let Action::Product(product) = step.op.action => self.multiply(step, product),
            (None, StepKind::Copy | StepKind::Compute | StepKind::Exchange) => {
                self.marks.follow(step)
            }
        }
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
        for ((origin, _, address), _) in self.stores.cases() {
            if origin.oddity != self.check.sought && origin.oddity == Oddity::Infinity {
                self.narrator().remember(origin, *address);
            }
        }
    }

    fn report_cases(&self) {
        for (&(ref origin, store, address), count) in self.stores.cases() {
            if origin.oddity == self.check.sought {
                self.narrator().report(origin, store, address, count);
            }
        }
    }
}
