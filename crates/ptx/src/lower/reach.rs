//! What a kernel can reach through calls, and so which shared variables its blocks need.

use rustc_hash::FxHashSet;

use crate::ir::{FunctionId, VariableId};
use crate::module::Module;
use crate::parse::Storage;
use crate::types::Space;

pub struct Reach {
    /// Callees before their callers, and the kernel last.
    pub order: Vec<FunctionId>,
    pub recursive: bool,
}

#[derive(Debug)]
pub struct SharedLayout {
    pub offsets: Vec<(VariableId, u64)>,
    pub static_bytes: u64,
    dynamic_offset: u64,
}

impl SharedLayout {
    pub fn total_bytes(&self, dynamic_bytes: u32) -> u64 {
        if dynamic_bytes == 0 {
            self.static_bytes
        } else {
            self.dynamic_offset + u64::from(dynamic_bytes)
        }
    }
}

/// The functions that one may call, by name or also `indirectly`.
pub fn callees(
    module: &Module,
    id: FunctionId,
    indirectly: bool,
) -> impl Iterator<Item = FunctionId> {
    let summary = &module.function(id).summary;
    let pointed_to = if indirectly && summary.calls_indirectly {
        &module.addressed[..]
    } else {
        &[]
    };
    summary
        .callees
        .iter()
        .chain(pointed_to)
        .copied()
        .filter(|&callee| !module.function(callee).signature.is_kernel)
}

impl Reach {
    pub fn of(module: &Module, kernel: FunctionId) -> Reach {
        Reach::search(module, kernel, true)
    }

    /// The functions that the kernel reaches without calling through a pointer.
    pub fn directly(module: &Module, kernel: FunctionId) -> FxHashSet<FunctionId> {
        Reach::search(module, kernel, false)
            .order
            .into_iter()
            .collect()
    }

    fn search(module: &Module, kernel: FunctionId, indirectly: bool) -> Reach {
        let mut reach = Reach {
            order: Vec::new(),
            recursive: false,
        };
        let (mut seen, mut finished) = (FxHashSet::default(), FxHashSet::default());
        let mut stack = vec![(kernel, callees(module, kernel, indirectly))];
        while let Some((id, remaining)) = stack.last_mut() {
            match remaining.next() {
                Some(callee) if seen.insert(callee) => {
                    stack.push((callee, callees(module, callee, indirectly)))
                }
                Some(callee) => reach.recursive |= !finished.contains(&callee),
                None => {
                    finished.insert(*id);
                    reach.order.push(*id);
                    stack.pop();
                }
            }
        }
        reach
    }

    /// Static variables in the order of their declaration, and then the dynamic ones, which coincide.
    pub fn shared_layout(&self, module: &Module) -> SharedLayout {
        let declared = |id: VariableId| &module.variable(id).declaration;
        let used = self
            .order
            .iter()
            .map(|&id| module.function(id))
            .flat_map(|function| {
                function
                    .summary
                    .shared
                    .iter()
                    .chain(&function.own_variables)
            });
        let mut variables: Vec<VariableId> = used
            .copied()
            .filter(|&id| declared(id).storage == Storage::Memory(Space::Shared))
            .collect();
        variables.sort_unstable();
        variables.dedup();
        let (dynamic, fixed): (Vec<_>, Vec<_>) = variables
            .into_iter()
            .partition(|&id| declared(id).size == 0);

        let (mut offsets, mut end) = (Vec::new(), 0_u64);
        for id in fixed {
            let offset = end.next_multiple_of(declared(id).align.into());
            offsets.push((id, offset));
            end = (offset + declared(id).size).min(u32::MAX.into());
        }
        let dynamic_offset = end.next_multiple_of(
            dynamic
                .iter()
                .map(|&id| declared(id).align)
                .fold(16, u32::max)
                .into(),
        );
        offsets.extend(dynamic.into_iter().map(|id| (id, dynamic_offset)));
        SharedLayout {
            offsets,
            static_bytes: end,
            dynamic_offset,
        }
    }
}
