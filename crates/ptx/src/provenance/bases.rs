//! Which parameter or variable each access goes through, where that is certain.

use rustc_hash::FxHashMap;

use super::flow::{Addend, Seen};
use crate::ir::{Constant, InstructionId, Symbol};
use crate::lower::{Code, Routine};
use crate::{Module, Space, translate};

/// Something that an address is an offset from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The 64 bits at this offset among the launch's parameters.
    Param(u32),
    /// The variable with this index in [`Listing::shared_variables`](crate::Listing::shared_variables).
    Shared(usize),
    /// One of the kernel's own local variables, from the first offset in local memory up to the second.
    Local(u64, u64),
}

/// The bases of each instruction's accesses, with their spaces. A generic access has none.
#[derive(Default)]
pub struct Bases {
    certain: FxHashMap<InstructionId, Vec<(Option<Space>, Base)>>,
    /// The offsets of all the parameters that have a share in its address.
    pointers: FxHashMap<InstructionId, Vec<u32>>,
}

impl Bases {
    pub fn of(module: &Module, code: &Code) -> Self {
        let mut bases = Self::default();
        for routine in &code.routines {
            bases.add_routine(module, code, routine);
        }
        bases
    }

    fn add_routine(&mut self, module: &Module, code: &Code, routine: &Routine) {
        let (function, first) = (routine.function, routine.first_instruction);
        let Ok(Some(body)) = translate::body(module, function) else {
            return;
        };
        let Seen {
            addends,
            local_starts,
            touches,
            ..
        } = Seen::in_body(module, &body);
        let base = |addend: Addend| {
            let symbol = match addend {
                Addend::Constant(Constant::Param { offset, .. }) => {
                    return Some(Base::Param(offset));
                }
                Addend::Constant(constant) => module.symbol_of(function, constant)?,
                // Only a kernel's frame has a fixed place.
                Addend::Local(start, end) if module.function(function).signature.is_kernel => {
                    let next = local_starts.range(start + 1..).next();
                    return Some(Base::Local(start, next.map_or(end, |&next| next.min(end))));
                }
                Addend::Local(..) | Addend::Merged(..) => return None,
            };
            let mut shared = code.shared.offsets.iter();
            shared
                .position(|&(id, _)| Symbol::Variable(id) == symbol)
                .map(Base::Shared)
        };
        let instruction =
            |index: usize| InstructionId::new(first + body.ops[index].instruction.index());
        for ((index, _), touch) in touches {
            self.pointers.insert(instruction(index), touch.pointers);
        }
        for (index, addends) in addends {
            let op = &body.ops[index];
            let space = op.action.access().and_then(|access| access.space);
            let known = self.certain.entry(instruction(index)).or_default();
            for base in addends.into_iter().filter_map(base) {
                // A wide vector takes several operations.
                if !known.contains(&(space, base)) {
                    known.push((space, base));
                }
            }
        }
    }

    pub fn pointers(&self, instruction: InstructionId) -> &[u32] {
        self.pointers.get(&instruction).map_or(&[], Vec::as_slice)
    }

    pub fn at(&self, instruction: InstructionId, space: Space) -> impl Iterator<Item = Base> {
        let known = self.certain.get(&instruction).into_iter().flatten();
        known
            .filter(move |(own, _)| own.is_none_or(|own| own == space))
            .map(|&(_, base)| base)
    }
}
