//! What a kernel does through its pointer parameters.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::flow::{AccessedElement, Clue, Seen};
use crate::ir::Action;
use crate::lower::Reach;
use crate::{Kernel, Module, Param, Type, translate};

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
        Usage {
            pointers: Seen::in_body(module, &body).conclude(kernel),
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

impl Seen {
    /// From the accesses that were found, to a verdict on each pointer.
    fn conclude(mut self, kernel: &Kernel) -> Vec<PointerUse> {
        for param in kernel
            .params
            .iter()
            .filter(|param| param.align >= 8 && !param.ty.is_float())
        {
            let bytes = param.offset..param.offset + param.size;
            if self.has_unknown_instruction || self.exposed.range(bytes.clone()).next().is_some() {
                self.escaped
                    .extend(bytes.step_by(8).take(param.size as usize / 8));
            }
        }
        let mut through: BTreeMap<u32, Vec<(AccessedElement, Certainty)>> = self
            .escaped
            .iter()
            .map(|&offset| (offset, Vec::new()))
            .collect();
        for (&site, touch) in &self.touches {
            let mut pointers = touch.pointers.clone();
            // The others are then 64-bit integers that were added to it.
            if touch.access.space.is_some()
                && pointers
                    .iter()
                    .any(|offset| self.converted.contains(offset))
            {
                pointers.retain(|offset| self.converted.contains(offset));
            }
            let certainty = if pointers.len() == 1 {
                Certainty::Surely
            } else {
                Certainty::Possibly
            };
            pointers
                .into_iter()
                .for_each(|offset| through.entry(offset).or_default().push((site, certainty)));
        }
        let describe = |(offset, sites): (u32, Vec<(AccessedElement, Certainty)>)| {
            let holds_it = |param: &Param| {
                offset >= param.offset
                    && u64::from(offset) + 8 <= u64::from(param.offset + param.size)
            };
            let escapes = self.escaped.contains(&offset);
            let most = |is_of_kind: fn(&Action) -> bool| {
                let of_kind = sites
                    .iter()
                    .filter(|(site, _)| is_of_kind(&self.touches[site].action));
                let least = if escapes {
                    Certainty::Possibly
                } else {
                    Certainty::Never
                };
                of_kind
                    .map(|&(_, certainty)| certainty)
                    .fold(least, Certainty::max)
            };
            let writes = most(|action| matches!(action, Action::Store(_) | Action::Atomic(..)));
            let mut widths = sites
                .iter()
                .map(|(site, _)| self.touches[site].access.ty.bytes());
            Some(PointerUse {
                param: kernel.params.iter().position(holds_it)?,
                offset,
                element: self.element(sites.iter().map(|&(site, _)| site)),
                width: widths
                    .next()
                    .filter(|&first| widths.all(|width| width == first)),
                reads: most(|action| !matches!(action, Action::Store(_))),
                writes,
                atomic: writes != Certainty::Never
                    && most(|action| matches!(action, Action::Store(_))) == Certainty::Never,
            })
        };
        through.into_iter().filter_map(describe).collect()
    }

    /// The type that all these accesses agree on.
    fn element(&self, sites: impl Iterator<Item = AccessedElement>) -> Option<Type> {
        let (mut floats, mut integer_sizes, mut clues) =
            (FxHashSet::default(), FxHashSet::default(), Vec::new());
        for site in sites {
            let (touch, size) = (&self.touches[&site], self.touches[&site].access.ty.bytes());
            let own: Vec<Clue> = [site]
                .iter()
                .chain(&touch.copies)
                .filter_map(|site| self.clues.get(site))
                .flatten()
                .copied()
                .collect();
            let float = |clue: &Clue| match *clue {
                Clue::Float(ty) if ty.bytes() <= size => Some(ty),
                _ => None,
            };
            // Functions such as `logf` take a float apart with integer arithmetic.
            if own.iter().any(|clue| float(clue).is_some()) {
                floats.extend(own.iter().filter_map(float));
            } else if own.iter().any(|clue| !matches!(clue, Clue::Float(_))) {
                integer_sizes.insert(size);
                clues.extend(own);
            }
        }
        match (floats.len(), integer_sizes.len()) {
            (1, 0) => floats.into_iter().next(),
            (0, 1) => {
                let size = integer_sizes.into_iter().next()?;
                let is_signed =
                    clues.contains(&Clue::Signed) || (size > 1 && !clues.contains(&Clue::Unsigned));
                Type::from_name(&format!(
                    "{}{}",
                    if is_signed { 's' } else { 'u' },
                    8 * size
                ))
            }
            _ => None,
        }
    }
}
