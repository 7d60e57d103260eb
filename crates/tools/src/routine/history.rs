//! How each register of a warp came by its value, a few operations deep.
//!
//! A node stands for one step of the whole warp, so the cost of remembering is shared by 32 lanes.
//! Where lanes took different paths, a register has a node for each group of them.

use std::rc::Rc;

use ocannl_debug_ptx::math::Function;
use ocannl_debug_ptx::{
    Access, AccessKind, Input, InstructionId, LaneValues, Listing, Operand, Space, Step, StepKind,
    Type,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// One value for each lane, and where they came from.
pub struct Node {
    pub origin: Derivation,
    pub ty: Type,
    pub values: LaneValues,
    /// The longest chain of operations that it remembers.
    height: u8,
}

pub enum Derivation {
    Input(Input),
    Loaded(Space, Box<LaneValues>),
    Computed(Function, InstructionId, SmallVec<[Value; 3]>),
    /// From other lanes, or from a clock.
    Exchanged(InstructionId),
    Forgotten,
}

/// Nodes, each with the lanes that it speaks for.
#[derive(Clone, Default)]
pub struct Value(SmallVec<[(u32, Rc<Node>); 1]>);

impl Value {
    fn leaf(lanes: u32, origin: Derivation, ty: Type, values: LaneValues) -> Self {
        Self(smallvec![(
            lanes,
            Rc::new(Node {
                origin,
                ty,
                values,
                height: 0
            })
        )])
    }

    /// A lane's node, with all the lanes that it speaks for.
    pub fn of_lane(&self, lane: usize) -> Option<(u32, &Node)> {
        let found = self.0.iter().find(|(lanes, _)| lanes >> lane & 1 != 0);
        found.map(|(lanes, node)| (*lanes, &**node))
    }

    /// Its part for `lanes`, if that explains `values`. A register that was restored after a
    /// recursive call, or memory that was written in pieces, holds something else by now.
    fn explaining(&self, lanes: u32, ty: Type, values: &LaneValues) -> Option<Self> {
        let (mut part, mut missing) = (Self::default(), lanes);
        for (own, node) in &self.0 {
            let common = own & lanes;
            if common != 0 {
                let lane = common.trailing_zeros() as usize;
                if ty.truncate(node.ty.truncate(node.values[lane] ^ values[lane])) != 0 {
                    return None;
                }
                part.0.push((common, node.clone()));
                missing &= !common;
            }
        }
        (missing == 0).then_some(part)
    }

    /// Takes `new` for the lanes that it has.
    fn assign(&mut self, new: Self) {
        let replaced = new.0.iter().fold(0, |all, (lanes, _)| all | lanes);
        self.0.retain(|(lanes, _)| {
            *lanes &= !replaced;
            *lanes != 0
        });
        self.0.extend(new.0);
    }

    fn height(&self) -> u8 {
        self.0
            .iter()
            .map(|(_, node)| node.height)
            .max()
            .unwrap_or(0)
    }

    /// Its part for `lanes`, without what lies more than `height` operations back.
    fn trimmed(&self, lanes: u32, height: u8) -> Self {
        let trim = |(own, node): &(u32, Rc<Node>)| {
            let lanes = own & lanes;
            let origin = match &node.origin {
                _ if node.height <= height => return (lanes, node.clone()),
                Derivation::Computed(function, instruction, operands) if height > 0 => {
                    let operands = operands.iter().map(|it| it.trimmed(lanes, height - 1));
                    Derivation::Computed(*function, *instruction, operands.collect())
                }
                _ => Derivation::Forgotten,
            };
            (
                lanes,
                Rc::new(Node {
                    origin,
                    height,
                    ..**node
                }),
            )
        };
        Self(
            self.0
                .iter()
                .filter(|(own, _)| own & lanes != 0)
                .map(trim)
                .collect(),
        )
    }
}

/// What one warp holds.
pub struct History {
    depth: u8,
    registers: Vec<Value>,
    /// By offset. Spilled values and the arguments of calls pass through here.
    locals: FxHashMap<u64, Value>,
    /// Each element of the access whose step is yet to come.
    loaded: [Value; 4],
    /// For a store of that kind to local memory, its lanes and their common offset.
    stored: Option<(u32, u64)>,
}

impl History {
    pub fn new(listing: &Listing, depth: u8) -> Self {
        let (locals, loaded, stored) = Default::default();
        Self {
            depth,
            registers: vec![Value::default(); listing.registers()],
            locals,
            loaded,
            stored,
        }
    }

    /// Where the `lanes` of an operand came from.
    pub fn operand(&mut self, listing: &Listing, lanes: u32, operand: &Operand) -> Value {
        let &Operand {
            reg,
            ty,
            ref values,
        } = operand;
        let held = &mut self.registers[reg.index()];
        if let Some(input) = listing.input(reg)
            && held.0.first().is_none_or(|(_, node)| node.ty != ty)
        {
            *held = Value::leaf(u32::MAX, Derivation::Input(input), ty, *values);
        }
        held.explaining(lanes, ty, values)
            .unwrap_or_else(|| Value::leaf(lanes, Derivation::Forgotten, ty, *values))
    }

    pub fn access(&mut self, access: &Access<'_>) {
        let (lanes, size) = (access.site.lanes, u64::from(access.ty.bytes()));
        let first = access.addresses[lanes.trailing_zeros() as usize % 32];
        let is_uniform = || {
            access
                .site
                .each_lane()
                .all(|lane| access.addresses[lane] == first)
        };
        let local = (access.space == Space::Local && is_uniform()).then_some(first);
        if access.kind == AccessKind::Store {
            self.stored = self.stored.or(local.map(|offset| (lanes, offset)));
            return;
        }
        for (element, (loaded, values)) in (0..).zip(self.loaded.iter_mut().zip(access.old)) {
            let kept = local.and_then(|offset| self.locals.get(&(offset + element * size)));
            let is_whole = |value: &Value| {
                value
                    .0
                    .iter()
                    .all(|(_, node)| u64::from(node.ty.bytes()) >= size)
            };
            let kept = kept
                .and_then(|value| value.explaining(lanes, access.ty, values))
                .filter(is_whole);
            loaded.assign(kept.unwrap_or_else(|| {
                let addresses = access
                    .addresses
                    .map(|address| address.wrapping_add(element * size));
                Value::leaf(
                    lanes,
                    Derivation::Loaded(access.space, addresses.into()),
                    access.ty,
                    *values,
                )
            }));
        }
    }

    pub fn step(&mut self, listing: &Listing, step: &Step<'_>) {
        let lanes = step.site.lanes;
        if let Some((lanes, mut offset)) = self.stored.take() {
            for source in &step.sources[1..] {
                let value = self.operand(listing, lanes, source);
                self.locals.entry(offset).or_default().assign(value);
                offset += u64::from(source.ty.bytes());
            }
        }
        for (element, result) in step.results.iter().enumerate() {
            let value = match (step.kind, step.op.action.computation()) {
                (StepKind::Copy, _) => self.operand(listing, lanes, &step.sources[0]),
                (StepKind::Access(_), _) => std::mem::take(&mut self.loaded[element]),
                (StepKind::Compute, Some(function)) => self.computed(listing, step, function),
                (StepKind::Compute, None) | (StepKind::Exchange, _) => Value::leaf(
                    lanes,
                    Derivation::Exchanged(step.site.instruction),
                    result.ty,
                    result.values,
                ),
            };
            self.registers[result.reg.index()].assign(value);
        }
        if step.kind == StepKind::Access(AccessKind::Atomic) {
            self.loaded = Default::default();
        }
    }

    fn computed(&mut self, listing: &Listing, step: &Step<'_>, function: Function) -> Value {
        let (lanes, depth) = (step.site.lanes, self.depth);
        let operand = |source| {
            let value = self.operand(listing, lanes, source);
            // Trimming copies nodes, so it waits until there is as much again to drop.
            if value.height() > 2 * depth {
                value.trimmed(lanes, depth)
            } else {
                value
            }
        };
        let operands: SmallVec<[Value; 3]> = step.sources.iter().map(operand).collect();
        let height = 1 + operands.iter().map(Value::height).max().unwrap_or(0);
        let origin = Derivation::Computed(function, step.site.instruction, operands);
        let Operand { ty, values, .. } = step.results[0];
        Value(smallvec![(
            lanes,
            Rc::new(Node {
                origin,
                ty,
                values,
                height
            })
        )])
    }
}
