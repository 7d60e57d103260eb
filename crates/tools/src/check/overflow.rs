//! `overflow`: a 32-bit product that wraps, and becomes an address.
//!
//! PTX multiplies signed and unsigned numbers alike, and wraps on purpose in hashes and divisions. So a
//! product that does not fit is followed with its exact value, through sums and further products. It is
//! wrong only if widening it gives another number, and a finding only if memory is accessed there.

use std::ops::ControlFlow;
use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::math::{Function, Operation};
use ocannl_debug_ptx::{
    Access, BlockId, FaultKind, InstructionId, KernelObserver, Listing, Outcome, Site, Step, Steps,
    Type,
};

use super::findings::words::{self, Who};
use super::marks::Marks;
use super::tally::Tally;
use super::{Draft, Setup, scope};

pub fn install(setup: &mut Setup) {
    setup.observe_executions(Arc::new(Overflows));
}

struct Overflows;

impl ExecutionObserver for Overflows {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        scope::covers(Check::Overflow, run).then_some(())?;
        let listing = run.program.listing(run.launch.kernel).ok()?;
        Some(Box::new(OverflowObserver {
            run,
            listing,
            marks: Marks::default(),
            found: Tally::default(),
        }))
    }
}

/// A value that comes from a product which did not fit.
#[derive(Clone, Copy)]
struct Wrapped {
    product: InstructionId,
    factors: [i64; 2],
    /// What it should be, while it has 32 bits. Once it is wider, it is known to be wrong.
    exact: Option<i64>,
}

struct OverflowObserver<'a> {
    run: &'a Execution<'a>,
    listing: Listing,
    marks: Marks<Wrapped>,
    /// Each with its lane's access.
    found: Tally<InstructionId, (Wrapped, Who, InstructionId)>,
}

impl OverflowObserver<'_> {
    fn result(&self, step: &Step<'_>, function: Function, lane: usize) -> Option<Wrapped> {
        let mark = |source: usize| {
            self.marks
                .get(step.site, step.sources.get(source)?.reg, lane)
                .copied()
        };
        let bits = |source: usize| step.sources[source].values[lane];
        let exact = |source| {
            mark(source)
                .and_then(|it| it.exact)
                .unwrap_or((bits(source) as i32).into())
        };
        let first = || (0..step.sources.len()).find_map(mark);
        if function.operation == Operation::Select {
            return mark(usize::from(bits(2) == 0));
        }
        let is_sum = matches!(
            function.operation,
            Operation::Move
                | Operation::Convert
                | Operation::Add
                | Operation::Sub
                | Operation::Mul
                | Operation::Mad
                | Operation::Shl
                | Operation::MulWide
                | Operation::MadWide
        );
        if !is_sum || function.ty.is_float() || function.from.is_float() {
            return None;
        } else if function.result_type().bytes() == 8 {
            let is_wrong = |source: usize, it: &Wrapped| {
                it.exact != Some(step.sources[source].ty.extend(bits(source)) as i64)
            };
            let wrong = (0..step.sources.len())
                .find_map(|source| mark(source).filter(|it| is_wrong(source, it)))?;
            return Some(Wrapped {
                exact: None,
                ..wrong
            });
        } else if !matches!(function.ty, Type::S32 | Type::U32 | Type::B32)
            || function.from.bytes() != 4
        {
            return None;
        }
        let factors = match function.operation {
            Operation::Mul | Operation::Mad => Some([exact(0), exact(1)]),
            Operation::Shl => Some([exact(0), 1 << bits(1).min(32)]),
            _ => None,
        };
        let value = match (function.operation, factors) {
            (Operation::Mad, Some([a, b])) => a.saturating_mul(b).saturating_add(exact(2)),
            (_, Some([a, b])) => a.saturating_mul(b),
            (Operation::Add, _) => exact(0).saturating_add(exact(1)),
            (Operation::Sub, _) => exact(0).saturating_sub(exact(1)),
            _ => exact(0),
        };
        i32::try_from(value).err()?;
        let own = || {
            Some(Wrapped {
                product: step.site.instruction,
                factors: factors?,
                exact: None,
            })
        };
        Some(Wrapped {
            exact: Some(value),
            ..first().or_else(own)?
        })
    }

    fn accessed(&mut self, site: Site, index: usize) {
        let address = self.listing.ops()[index].src[0];
        for lane in site.each_lane() {
            if let Some(&wrapped) = self
                .marks
                .get(site, address, lane)
                .filter(|it| it.exact.is_none())
            {
                let first = || (wrapped, Who::at(self.run, site, lane), site.instruction);
                self.found.add(wrapped.product, 1, first);
            }
        }
    }
}

impl KernelObserver for OverflowObserver<'_> {
    fn steps(&self) -> Steps {
        Steps::All
    }

    fn block_end(&mut self, block: BlockId) {
        self.marks.end_block(block);
    }

    fn access(&mut self, access: &Access<'_>) {
        if !self.marks.is_empty() {
            self.accessed(access.site, access.index);
        }
    }

    fn bad_access(&mut self, site: Site, _: &[(u32, FaultKind)]) -> ControlFlow<()> {
        let is_it = |op: &ocannl_debug_ptx::ir::Op| {
            op.instruction == site.instruction && op.action.access().is_some()
        };
        if let Some(index) = self.listing.ops().iter().position(is_it) {
            self.accessed(site, index);
        }
        // No more steps are heard, so the marks are of no use from here on.
        self.marks = Marks::default();
        ControlFlow::Break(())
    }

    fn step(&mut self, step: &Step<'_>) {
        let can_mark = |it: &Function| {
            !self.marks.is_empty()
                || matches!(
                    it.operation,
                    Operation::Mul | Operation::Mad | Operation::Shl
                )
        };
        let marks = match step.op.action.computation().filter(can_mark) {
            Some(function) => (step.site.each_lane())
                .filter_map(|lane| Some((lane, self.result(step, function, lane)?)))
                .collect(),
            None => Vec::new(),
        };
        self.marks.replace(step, marks);
    }

    fn launch_end(&mut self, _: &mut Outcome) {
        self.report_cases();
    }

    fn report_cases(&self) {
        let run = self.run;
        for (
            &(
                Wrapped {
                    product,
                    factors: [a, b],
                    ..
                },
                who,
                access,
            ),
            count,
        ) in self.found.cases()
        {
            let message = format!(
                "kernel `{}` made an address from a product that overflowed",
                run.name()
            );
            Draft::new("overflow", "product", message)
                .note(format!(
                    "`{}` of {a} and {b} does not fit in 32 bits, in {}",
                    self.listing.opcode(product),
                    who.among(count)
                ))
                .note(format!(
                    "memory was accessed there at {}",
                    words::quoted_line(run, &self.listing.location(access))
                ))
                .help("make one factor 64 bits wide first, as in `(size_t)row * width`")
                .count(count)
                .in_kernel(run, &self.listing.location(product), who)
                .report();
        }
    }
}
