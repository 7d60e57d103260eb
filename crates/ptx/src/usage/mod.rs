//! What a kernel does through its pointer parameters, read from its code without running it.
//!
//! PTX declares a pointer as a plain 64-bit integer, and often moves floats as untyped bits. So this
//! follows where each register's value may have come from, and takes an access's type from the
//! arithmetic that makes or uses the value. It does not follow a pointer into memory or into a
//! call: from there on, anything is possible.

mod conclusion;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::ir::{Access, Action, Constant, Op, Reg};
use super::lower::Reach;
use super::math::{Comparison, Function, Operation};
use super::module::{Kernel, Module};
use super::translate::{self, Body};
use super::types::{Space, Type, window};

/// A register stops collecting clues to types when it has this many origins.
const MAX_CLUES: usize = 16;

/// How a kernel uses its parameters.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// Each 64-bit value among the parameters that may serve as an address, by offset.
    pub pointers: Vec<PointerUse>,
    /// Whether it can reach `printf`.
    pub may_print: bool,
}

/// What happens to the memory that one pointer leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerUse {
    /// The parameter that is the pointer, or the struct that holds it.
    pub param: usize,
    /// Where it lies among the launch's parameter bytes.
    pub offset: u32,
    /// The type of what is accessed, unless that varies or is only moved as bits.
    pub element: Option<Type>,
    /// The bytes in each element that is accessed, unless that varies.
    pub width: Option<u32>,
    /// Whether it is read.
    pub reads: Certainty,
    /// Whether it is written.
    pub writes: Certainty,
    /// Whether it is written, and only by atomics.
    pub atomic: bool,
}

/// How sure it is that a kernel makes some kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// No instruction can.
    Never,
    /// The pointer is stored or passed on, or is one of several that an address may come from.
    Possibly,
    /// An instruction's address comes from this pointer alone. Whether a launch gets to that
    /// instruction, past a test such as `i < n`, is not considered.
    Surely,
}

impl Usage {
    /// Analyzes one of `module`'s kernels.
    pub fn of(module: &Module, kernel: &Kernel) -> Usage {
        let reached = Reach::of(module, kernel.function).order;
        let may_print = reached
            .iter()
            .any(|&id| module.function(id).signature.name == "vprintf");
        let Ok(Some(body)) = translate::body(module, kernel.function) else {
            return Usage {
                pointers: Vec::new(),
                may_print,
            };
        };
        let mut flow = Flow {
            module,
            body: &body,
            anywhere: vec![Origins::new(); body.values.len()],
            in_block: FxHashMap::default(),
            grew: true,
            seen: Seen::default(),
        };
        while std::mem::take(&mut flow.grew) {
            flow.seen = Seen::default();
            body.ops
                .iter()
                .enumerate()
                .for_each(|(index, op)| flow.step(index, op));
        }
        Usage {
            pointers: flow.seen.conclude(kernel),
            may_print,
        }
    }

    /// The pointer at this offset among the parameter bytes.
    pub fn at(&self, offset: u32) -> Option<&PointerUse> {
        self.pointers
            .iter()
            .find(|pointer| pointer.offset == offset)
    }

    /// The pointer that a parameter is, or those that it holds.
    pub fn of_param(&self, param: usize) -> impl Iterator<Item = &PointerUse> {
        self.pointers
            .iter()
            .filter(move |pointer| pointer.param == param)
    }
}

/// One element of one access: the index of its operation, and its place in the vector.
type Site = (usize, usize);

/// Where a value may have come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    /// The 64 bits at this offset among the parameters, plus some distance.
    Pointer(u32),
    /// The address of the parameter bytes at this offset.
    Parameters(u32),
    /// These bits were loaded there.
    Loaded(Site),
    /// Arithmetic made these bits.
    Made(Clue),
}

type Origins = Vec<Origin>;

impl Origin {
    /// Returns whether it was new.
    fn add_to(self, origins: &mut Origins) -> bool {
        let is_address = matches!(self, Origin::Pointer(_) | Origin::Parameters(_));
        let is_new = !origins.contains(&self) && (is_address || origins.len() < MAX_CLUES);
        origins.extend(is_new.then_some(self));
        is_new
    }
}

/// What one instruction says of a value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clue {
    Float(Type),
    Signed,
    Unsigned,
    /// Compilers call an addition signed whatever the source says.
    Integer,
}

impl Clue {
    /// The clue in a type that an operation reads or makes.
    fn of(ty: Type, operation: Operation) -> Option<Clue> {
        use Operation::*;
        match operation {
            _ if ty.is_float() => Some(Clue::Float(ty.element())),
            // Newer compilers compare integers as bits.
            Compare(_) if ty.bytes() >= 4 && !ty.is_integer() => Some(Clue::Integer),
            _ if !ty.is_integer() => None,
            Move | Select | Exchange | CompareAndSwap => None,
            Add | Sub | Mul | Mad | Compare(Comparison::EQ | Comparison::NE) => Some(Clue::Integer),
            _ if ty.is_signed() => Some(Clue::Signed),
            _ => Some(Clue::Unsigned),
        }
    }

    /// The clue in an access's own type. Compilers store a float constant as `.u32`.
    fn of_access(ty: Type) -> Option<Clue> {
        match ty {
            Type::U8 | Type::B8 => Some(Clue::Integer),
            _ if ty.is_signed() => Some(Clue::Signed),
            _ => Clue::of(ty, Operation::Move),
        }
    }
}

/// An element of an access to global memory.
struct Touch {
    /// The offsets of the pointers that its address may come from.
    pointers: Vec<u32>,
    action: Action,
    access: Access,
    /// For a store, the loads whose bits it may write unchanged.
    copies: Vec<Site>,
}

/// What a pass over the code has found.
#[derive(Default)]
struct Seen {
    touches: BTreeMap<Site, Touch>,
    clues: FxHashMap<Site, Vec<Clue>>,
    /// The pointers that go through `cvta`, which no integer does.
    converted: FxHashSet<u32>,
    escaped: BTreeSet<u32>,
    /// Offsets into parameters whose bytes are reached in some way that is not followed.
    exposed: BTreeSet<u32>,
    has_unknown_instruction: bool,
}

struct Flow<'a> {
    module: &'a Module,
    body: &'a Body,
    /// For each register, the origins of all its definitions.
    anywhere: Vec<Origins>,
    /// Those of the latest definition, for registers that the current block has defined.
    in_block: FxHashMap<Reg, Origins>,
    grew: bool,
    seen: Seen,
}

impl Flow<'_> {
    fn literal(&self, reg: Reg) -> Option<u64> {
        match self.body.values[reg.index()].constant? {
            Constant::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    fn origins(&self, reg: Reg) -> Origins {
        match self.body.values[reg.index()].constant {
            Some(Constant::Param { offset, ty }) if ty.bytes() == 8 && !ty.is_float() => {
                vec![Origin::Pointer(offset)]
            }
            Some(Constant::Bits(window::PARAM)) => vec![Origin::Parameters(0)],
            Some(Constant::Special(_)) => vec![Origin::Made(Clue::Integer)],
            _ => self
                .in_block
                .get(&reg)
                .unwrap_or(&self.anywhere[reg.index()])
                .clone(),
        }
    }

    fn define(&mut self, reg: Reg, origins: Origins) {
        let mut latest = Origins::new();
        for origin in origins {
            origin.add_to(&mut latest);
            self.grew |= origin.add_to(&mut self.anywhere[reg.index()]);
        }
        self.in_block.insert(reg, latest);
    }

    /// Notes what the use of a value says about the loads that it came from.
    fn note(&mut self, reg: Reg, clue: Option<Clue>) {
        for origin in self.origins(reg) {
            if let Origin::Loaded(site) = origin {
                self.seen.clues.entry(site).or_default().extend(clue);
            }
        }
    }

    fn escape(&mut self, reg: Reg) {
        for origin in self.origins(reg) {
            match origin {
                Origin::Pointer(offset) => _ = self.seen.escaped.insert(offset),
                Origin::Parameters(offset) => _ = self.seen.exposed.insert(offset),
                Origin::Loaded(_) | Origin::Made(_) => {}
            }
        }
    }

    fn pointers(&self, reg: Reg) -> Vec<u32> {
        let offset = |origin| {
            if let Origin::Pointer(offset) = origin {
                Some(offset)
            } else {
                None
            }
        };
        self.origins(reg).into_iter().filter_map(offset).collect()
    }

    fn step(&mut self, index: usize, op: &Op) {
        match op.action {
            Action::Label(_) => self.in_block.clear(),
            Action::Compute(function) => {
                let origins = self.compute(&function, op);
                op.dst
                    .iter()
                    .for_each(|&dst| self.define(dst, origins.clone()));
            }
            Action::Load(access) if access.space == Some(Space::Param) => {
                self.load_parameter(access, op)
            }
            Action::Load(access)
            | Action::LoadPrefix(access)
            | Action::Store(access)
            | Action::Atomic(access, _) => self.access(index, access, op),
            Action::Unsupported => self.seen.has_unknown_instruction = true,
            _ => {
                op.src.iter().for_each(|&src| self.escape(src));
                op.dst
                    .iter()
                    .for_each(|&dst| self.define(dst, Origins::new()));
            }
        }
    }

    /// The origins of a result.
    fn compute(&mut self, function: &Function, op: &Op) -> Origins {
        use Operation::*;
        let operation = function.operation;
        for (index, &src) in op.src.iter().enumerate() {
            self.note(src, Clue::of(function.operand_type(index), operation));
        }
        let mut result: Origins = Clue::of(function.result_type(), operation)
            .map(Origin::Made)
            .into_iter()
            .collect();
        match (operation, &op.src[..]) {
            (Add, &[base, offset]) if self.literal(base) == Some(window::PARAM) => {
                return vec![Origin::Parameters(self.literal(offset).unwrap_or(0) as u32)];
            }
            // Before sm_90, this is how a `bf16` becomes an `f32`.
            (Pack, &[low, high]) if function.from == Type::B16 && self.literal(low) == Some(0) => {
                self.note(high, Some(Clue::Float(Type::BF16)));
            }
            (Move | Select | Pack | Extract(_), sources) => {
                for &src in sources.iter().take(2) {
                    result.extend(self.origins(src));
                }
                let origin = &self.body.origins[op.instruction.index()];
                if operation == Move && self.module.opcode_of(origin).starts_with("cvta") {
                    self.seen.converted.extend(self.pointers(op.src[0]));
                    self.note(op.src[0], Some(Clue::Unsigned));
                }
            }
            (_, sources) => {
                let bases = match operation {
                    Add | And | Or | Xor | Min | Max => sources,
                    Sub => &sources[..1],
                    Mad | MadWide => &sources[2..],
                    _ => &[],
                };
                for origin in bases
                    .iter()
                    .flat_map(|&base| self.origins(base))
                    .collect::<Origins>()
                {
                    match origin {
                        Origin::Pointer(_) => result.push(origin),
                        Origin::Parameters(offset) => _ = self.seen.exposed.insert(offset),
                        Origin::Loaded(_) | Origin::Made(_) => {}
                    }
                }
            }
        }
        result
    }

    /// A load from a struct among the parameters, by way of its address.
    fn load_parameter(&mut self, access: Access, op: &Op) {
        let origins = self.origins(op.src[0]);
        for (element, &dst) in (0..).zip(op.dst.iter()) {
            let pointer = |origin: &Origin| match *origin {
                Origin::Parameters(start) if access.ty.bytes() == 8 => Some(Origin::Pointer(
                    start
                        .wrapping_add(access.offset as u32)
                        .wrapping_add(8 * element),
                )),
                _ => None,
            };
            self.define(dst, origins.iter().filter_map(pointer).collect());
        }
    }

    fn access(&mut self, index: usize, access: Access, op: &Op) {
        let (address, operands) = (op.src[0], &op.src[1..]);
        let stored = if matches!(op.action, Action::LoadPrefix(_)) {
            &[]
        } else {
            operands
        };
        let is_global = matches!(access.space, None | Some(Space::Global));
        let pointers = if is_global {
            self.pointers(address)
        } else {
            Vec::new()
        };
        if pointers.is_empty() {
            self.escape(address);
        }
        let (elements, own_clue) = match op.action {
            Action::Atomic(_, function) => (1, Clue::of(access.ty, function.operation)),
            _ => (stored.len().max(op.dst.len()), Clue::of_access(access.ty)),
        };
        for element in 0..elements {
            let site = (index, element);
            let (mut clues, mut copies) = (Vec::from_iter(own_clue), Vec::new());
            for origin in stored
                .get(element)
                .map(|&value| self.origins(value))
                .unwrap_or_default()
            {
                match origin {
                    Origin::Made(clue) => clues.push(clue),
                    Origin::Loaded(source) => copies.push(source),
                    Origin::Pointer(_) | Origin::Parameters(_) => {}
                }
            }
            self.seen.clues.entry(site).or_default().extend(clues);
            self.seen.touches.insert(
                site,
                Touch {
                    pointers: pointers.clone(),
                    action: op.action,
                    access,
                    copies,
                },
            );
        }
        for &value in stored {
            self.note(value, own_clue.filter(|_| access.ty.bytes() > 1));
            self.escape(value);
        }
        for (element, &dst) in op.dst.iter().enumerate() {
            self.define(dst, vec![Origin::Loaded((index, element))]);
        }
    }
}
