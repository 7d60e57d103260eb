//! The pass over a function's code that follows its values.
//!
//! Compilers write nearly every register in one place only. So beyond the block that defines it, a
//! register stands for all of its definitions at once.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Access, Action, Collective, Constant, Op, Reg};
use crate::math::{Comparison, Function, Operation};
use crate::module::Module;
use crate::translate::{Body, LocalAddress};
use crate::types::{Space, Type, window};

/// A register stops collecting clues to types when it has this many origins.
const MAX_CLUES: usize = 16;

/// One element of one access: the index of its operation, and its place in the vector.
pub type AccessedElement = (usize, usize);

/// Where a value may have come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Provenance {
    /// The 64 bits at this offset among the parameters, plus some distance.
    Pointer(u32),
    /// The address of the parameter bytes at this offset.
    Parameters(u32),
    /// These bits were loaded there.
    Loaded(AccessedElement),
    /// Arithmetic made these bits.
    Made(Clue),
}

type Provenances = Vec<Provenance>;

/// Something that a value is an offset from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addend {
    /// A parameter or a symbol's address.
    Constant(Constant),
    /// The local variable that starts at the first offset in the frame, and ends by the second.
    Local(u64, u64),
    /// The very start of the array that all local variables were merged into. The compiler gets the
    /// address of each by an `add.u64` to this, and does all other sums with `add.s64`.
    Merged(u64, u64),
}

/// What a value is an offset from, whichever path led to it. It is `None` while the pass has yet to
/// reach any definition of the value.
type Addends = Option<Vec<Addend>>;

impl Provenance {
    /// Returns whether it was new.
    fn add_to(self, origins: &mut Provenances) -> bool {
        let is_address = matches!(self, Provenance::Pointer(_) | Provenance::Parameters(_));
        let is_new = !origins.contains(&self) && (is_address || origins.len() < MAX_CLUES);
        origins.extend(is_new.then_some(self));
        is_new
    }
}

/// What one instruction says of a value's type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clue {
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
pub struct Touch {
    /// The offsets of the pointers that its address may come from.
    pub pointers: Vec<u32>,
    pub action: Action,
    pub access: Access,
    /// For a store, the loads whose bits it may write unchanged.
    pub copies: Vec<AccessedElement>,
}

/// What a pass over the code has found.
#[derive(Default)]
pub struct Seen {
    pub touches: BTreeMap<AccessedElement, Touch>,
    pub clues: FxHashMap<AccessedElement, Vec<Clue>>,
    /// The pointers that go through `cvta`, which no integer does.
    pub converted: FxHashSet<u32>,
    pub escaped: BTreeSet<u32>,
    /// Offsets into parameters whose bytes are reached in some way that is not followed.
    pub exposed: BTreeSet<u32>,
    pub has_unknown_instruction: bool,
    /// For each operation that accesses memory, by its index: what its address is an offset from.
    pub addends: Vec<(usize, Vec<Addend>)>,
    /// Where local variables start in the frame.
    pub local_starts: BTreeSet<u64>,
}

impl Seen {
    /// Goes over the code until nothing more is learned.
    pub fn in_body(module: &Module, body: &Body) -> Seen {
        let mut flow = Flow {
            module,
            body,
            anywhere: vec![Default::default(); body.values.len()],
            in_block: FxHashMap::default(),
            changed: true,
            seen: Seen::default(),
        };
        while std::mem::take(&mut flow.changed) {
            flow.seen = Seen::default();
            flow.in_block.clear();
            for (index, op) in body.ops.iter().enumerate() {
                flow.step(index, op);
            }
        }
        flow.seen
    }
}

struct Flow<'a> {
    module: &'a Module,
    body: &'a Body,
    /// For each register, what all of its definitions come to.
    anywhere: Vec<(Provenances, Addends)>,
    /// The latest definition, for registers that the current block has defined.
    in_block: FxHashMap<Reg, (Provenances, Addends)>,
    changed: bool,
    seen: Seen,
}

impl<'a> Flow<'a> {
    fn opcode(&self, op: &Op) -> &'a str {
        self.module
            .opcode_of(&self.body.origins[op.instruction.index()])
    }

    fn literal(&self, reg: Reg) -> Option<u64> {
        match self.body.values[reg.index()].constant? {
            Constant::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    fn origins(&self, reg: Reg) -> Provenances {
        match self.body.values[reg.index()].constant {
            Some(Constant::Param { offset, ty }) if ty.bytes() == 8 && !ty.is_float() => {
                vec![Provenance::Pointer(offset)]
            }
            Some(Constant::Bits(window::PARAM)) => vec![Provenance::Parameters(0)],
            Some(Constant::Special(_)) => vec![Provenance::Made(Clue::Integer)],
            _ => self.known(reg).0.clone(),
        }
    }

    fn addends(&self, reg: Reg) -> Addends {
        match self.body.values[reg.index()].constant {
            Some(Constant::Param { ty, .. }) if ty.bytes() != 8 => Some(Vec::new()),
            Some(
                base @ (Constant::Param { .. } | Constant::Address(_) | Constant::OwnVariable(_)),
            ) => Some(vec![Addend::Constant(base)]),
            Some(_) => Some(Vec::new()),
            None => self.known(reg).1.clone(),
        }
    }

    fn known(&self, reg: Reg) -> &(Provenances, Addends) {
        self.in_block
            .get(&reg)
            .unwrap_or(&self.anywhere[reg.index()])
    }

    /// Defines a register that is an offset from nothing.
    fn define(&mut self, reg: Reg, origins: Provenances) {
        self.define_offset(reg, origins, Some(Vec::new()));
    }

    fn define_offset(&mut self, reg: Reg, origins: Provenances, addends: Addends) {
        let (all_origins, common) = &mut self.anywhere[reg.index()];
        let mut latest = Provenances::new();
        for origin in origins {
            origin.add_to(&mut latest);
            self.changed |= origin.add_to(all_origins);
        }
        if let Some(addends) = &addends {
            let before = common.as_ref().map(Vec::len);
            let common = common.get_or_insert_with(|| addends.clone());
            common.retain(|addend| addends.contains(addend));
            self.changed |= before != Some(common.len());
        }
        self.in_block.insert(reg, (latest, addends));
    }

    /// What a result is an offset from.
    fn sum_of_addends(&mut self, operation: Operation, op: &Op) -> Addends {
        let (sources, locals) = (&op.src[..], &self.body.local_addresses);
        if let Ok(index) = locals.binary_search_by_key(&op.dst[0], |local| local.reg) {
            let LocalAddress {
                ref bytes,
                is_merged,
                ..
            } = locals[index];
            let addend = if is_merged {
                Addend::Merged
            } else {
                Addend::Local
            };
            return Some(vec![addend(bytes.start, bytes.end)]);
        }
        if let Some(&[merged @ Addend::Merged(start, end)]) = self.addends(sources[0]).as_deref() {
            let opcode = self.opcode(op);
            let offset = sources.get(1).and_then(|&it| self.literal(it));
            return Some(match offset {
                _ if operation == Operation::Move || opcode.starts_with("cvta") => vec![merged],
                Some(offset) if opcode == "add.u64" && offset < end - start => {
                    self.seen.local_starts.insert(start + offset);
                    vec![Addend::Local(start + offset, end)]
                }
                _ => Vec::new(),
            });
        }
        let added = match operation {
            Operation::Move | Operation::Convert | Operation::Add => sources,
            Operation::Mad | Operation::MadWide => &sources[2..],
            Operation::Sub if self.literal(sources[1]) == Some(window::LOCAL) => &sources[..1],
            _ => &[],
        };
        let mut sum = Vec::new();
        for &source in added {
            for addend in self.addends(source)? {
                if !sum.contains(&addend) {
                    sum.push(addend);
                }
            }
        }
        Some(sum)
    }

    /// Notes what the use of a value says about the loads that it came from.
    fn note(&mut self, reg: Reg, clue: Option<Clue>) {
        for origin in self.origins(reg) {
            if let Provenance::Loaded(site) = origin {
                self.seen.clues.entry(site).or_default().extend(clue);
            }
        }
    }

    fn escape(&mut self, reg: Reg) {
        for origin in self.origins(reg) {
            match origin {
                Provenance::Pointer(offset) => _ = self.seen.escaped.insert(offset),
                Provenance::Parameters(offset) => _ = self.seen.exposed.insert(offset),
                Provenance::Loaded(_) | Provenance::Made(_) => {}
            }
        }
    }

    fn pointers(&self, reg: Reg) -> Vec<u32> {
        let offset = |origin| {
            if let Provenance::Pointer(offset) = origin {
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
                let addends = self.sum_of_addends(function.operation, op);
                for &dst in op.dst.iter() {
                    self.define_offset(dst, origins.clone(), addends.clone());
                }
            }
            Action::Load(access) if access.space == Some(Space::Param) => {
                self.load_parameter(access, op)
            }
            Action::Load(access)
            | Action::LoadPrefix(access)
            | Action::Store(access)
            | Action::Atomic(access, _) => self.access(index, access, op),
            Action::Unsupported => self.seen.has_unknown_instruction = true,
            // A tensor core's lanes are all at one instruction, so what holds of one holds of the others.
            Action::Collective(Collective::Shuffle(_)) if !self.opcode(op).starts_with("shfl") => {
                let (origins, addends) = (self.origins(op.src[0]), self.addends(op.src[0]));
                self.define_offset(op.dst[0], origins, addends);
            }
            Action::Jump(_)
            | Action::Product(_)
            | Action::Texturing(_)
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
            | Action::Clock => {
                op.src.iter().for_each(|&src| self.escape(src));
                op.dst
                    .iter()
                    .for_each(|&dst| self.define(dst, Provenances::new()));
            }
        }
    }

    /// The origins of a result.
    fn compute(&mut self, function: &Function, op: &Op) -> Provenances {
        use Operation::*;
        let operation = function.operation;
        for (index, &src) in op.src.iter().enumerate() {
            self.note(src, Clue::of(function.operand_type(index), operation));
        }
        let mut result: Provenances = Clue::of(function.result_type(), operation)
            .map(Provenance::Made)
            .into_iter()
            .collect();
        match (operation, &op.src[..]) {
            (Add, &[base, offset]) if self.literal(base) == Some(window::PARAM) => {
                return vec![Provenance::Parameters(
                    self.literal(offset).unwrap_or(0) as u32
                )];
            }
            // Before sm_90, this is how a `bf16` becomes an `f32`.
            (Pack, &[low, high]) if function.from == Type::B16 && self.literal(low) == Some(0) => {
                self.note(high, Some(Clue::Float(Type::BF16)));
            }
            (Move | Select | Pack | Extract(_), sources) => {
                for &src in sources.iter().take(2) {
                    result.extend(self.origins(src));
                }
                if operation == Move && self.opcode(op).starts_with("cvta") {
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
                    .collect::<Provenances>()
                {
                    match origin {
                        Provenance::Pointer(_) => result.push(origin),
                        Provenance::Parameters(offset) => _ = self.seen.exposed.insert(offset),
                        Provenance::Loaded(_) | Provenance::Made(_) => {}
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
            let pointer = |origin: &Provenance| match *origin {
                Provenance::Parameters(start) if access.ty.bytes() == 8 => {
                    Some(Provenance::Pointer(
                        start
                            .wrapping_add(access.offset as u32)
                            .wrapping_add(8 * element),
                    ))
                }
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
        let addends = self.addends(address).unwrap_or_default();
        self.seen.addends.push((index, addends));
        let (elements, own_clue) = if let Action::Atomic(_, function) = op.action {
            (1, Clue::of(access.ty, function.operation))
        } else {
            (stored.len().max(op.dst.len()), Clue::of_access(access.ty))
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
                    Provenance::Made(clue) => clues.push(clue),
                    Provenance::Loaded(source) => copies.push(source),
                    Provenance::Pointer(_) | Provenance::Parameters(_) => {}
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
            self.define(dst, vec![Provenance::Loaded((index, element))]);
        }
    }
}
