//! What the checks need to know about a kernel's code, beyond the instruction at hand.

use ocannl_debug_ptx::ir::{Action, Op};
use ocannl_debug_ptx::math::Operation;
use ocannl_debug_ptx::{InstructionId, Listing, Reg, SharedVariable, Space};
use rustc_hash::{FxHashMap, FxHashSet};

/// The instructions whose result a branch tests.
pub fn deciding_branches(listing: &Listing) -> FxHashSet<InstructionId> {
    let ops = listing.ops();
    let decider = |(pc, branch): (usize, &Op)| {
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

/// For each access whose address comes from one base on every path, that base's index.
pub struct Bases(FxHashMap<InstructionId, usize>);

/// The registers that point into a known base, before some operation.
type Pointers = Vec<(Reg, usize)>;

impl Bases {
    /// The bases are the shared variables.
    pub fn of_shared(listing: &Listing, variables: &[SharedVariable]) -> Self {
        // Lowering has turned a variable's address into a number, so only the text still names it.
        Self::of(listing, Space::Shared, |op, _| {
            let is_separator = |c: char| !(c.is_alphanumeric() || "_$".contains(c));
            let mut words = listing.text(op.instruction).split(is_separator).skip(1);
            words.find_map(|word| variables.iter().position(|variable| variable.name == word))
        })
    }

    /// `named` tells which base in `space` a constant operand is, if any.
    pub fn of(listing: &Listing, space: Space, named: impl Fn(&Op, Reg) -> Option<usize>) -> Self {
        let ops = listing.ops();
        let base_of = |pointers: &Pointers, op: &Op, reg: &Reg| match listing.input(*reg) {
            Some(_) => named(op, *reg),
            None => pointers
                .iter()
                .find(|(own, _)| own == reg)
                .map(|&(_, base)| base),
        };

        let mut before: Vec<Option<Pointers>> = vec![None; ops.len()];
        while let Some(entry) = before.iter().position(Option::is_none) {
            before[entry] = Some(Vec::new());
            let mut pending = vec![entry];
            while let Some(pc) = pending.pop() {
                let (op, mut pointers) = (&ops[pc], before[pc].clone().unwrap_or_default());
                // A constant that follows a variable's address is its offset.
                let sources = offset_sources(op).iter().enumerate();
                let mut bases = sources
                    .filter(|&(index, &reg)| index == 0 || listing.input(reg).is_none())
                    .map(|(_, reg)| reg)
                    .filter_map(|reg| base_of(&pointers, op, reg));
                let base = bases.next().filter(|_| bases.next().is_none());
                pointers.retain(|(reg, _)| !op.dst.contains(reg));
                pointers.extend(op.dst.first().copied().zip(base));
                let following = (!op.action.ends_block() && pc + 1 < ops.len()).then_some(pc + 1);
                for next in op
                    .action
                    .targets()
                    .map(|target| target.index())
                    .chain(following)
                {
                    let known = before[next].as_ref().map(Vec::len);
                    let merged = before[next].get_or_insert_with(|| pointers.clone());
                    merged.retain(|pointer| pointers.contains(pointer));
                    pending.extend((known != Some(merged.len())).then_some(next));
                }
            }
        }

        let accessed = ops.iter().zip(&before).filter_map(|(op, pointers)| {
            let (Action::Load(access) | Action::Store(access) | Action::Atomic(access, _)) =
                op.action
            else {
                return None;
            };
            let base = base_of(pointers.as_ref()?, op, &op.src[0])?;
            access
                .space
                .is_none_or(|it| it == space)
                .then_some((op.instruction, base))
        });
        Self(accessed.collect())
    }

    pub fn at(&self, instruction: InstructionId) -> Option<usize> {
        self.0.get(&instruction).copied()
    }
}

/// The sources of which one may be a pointer that the result is an offset from.
fn offset_sources(op: &Op) -> &[Reg] {
    let Action::Compute(function) = op.action else {
        return &[];
    };
    match function.operation {
        Operation::Move | Operation::Convert | Operation::Add => &op.src,
        Operation::Mad | Operation::MadWide => &op.src[2..],
        _ => &[],
    }
}
