//! The `.ll` file: the operations that the CPU backend runs for each kernel, under the source lines
//! and beside the PTX that they came from.

use std::fmt::Write;
use std::sync::Arc;

use ocannl_debug_layer::source::Source;
use ocannl_debug_ptx::ir::{Access, Action, Op};
use ocannl_debug_ptx::math::{self, Function, Operation};
use ocannl_debug_ptx::{Input, Kernel, Listing, Module, Program, Reg, Type};
use ocannl_debug_sys::host::demangle;

use crate::params;

pub(super) fn of(module: &Arc<Module>, source: &Source) -> String {
    let mut text = String::from(
        "// The operations that the CPU backend runs while it is observed, each with its PTX line.\n\
         // `argN` is a parameter. The address of a module's variable is not known yet, and shows as 0.\n",
    );
    let program = Program::new(module.clone(), vec![0; module.globals().len()]);
    for kernel in module.kernels() {
        let _ = writeln!(text, "\nkernel {}", demangle(&kernel.name));
        match program.listing(kernel.id) {
            Ok(listing) => Printer {
                kernel,
                listing: &listing,
            }
            .print(&mut text, source),
            Err(unsupported) => drop(writeln!(text, "  // {unsupported}")),
        }
    }
    text
}

struct Printer<'a> {
    kernel: &'a Kernel,
    listing: &'a Listing,
}

impl Printer<'_> {
    fn print(&self, text: &mut String, source: &Source) {
        let mut shown = None;
        for (counter, op) in self.listing.ops().iter().enumerate() {
            let location = self.listing.location(op.instruction);
            let place = location
                .source
                .map(|place| (place.file, place.line))
                .filter(|place| place.1 > 0);
            if let Some((file, line)) = place.as_ref().filter(|_| place != shown) {
                let name = file.rsplit('/').next().unwrap_or_default();
                let code = source.line(file, *line).unwrap_or_default();
                let _ = writeln!(text, "  // {name}:{line}  {}", code.trim());
                shown = place;
            }
            let ptx = self
                .listing
                .text(op.instruction)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ");
            let _ = writeln!(
                text,
                "  {counter:5}  {:52} // {}: {ptx}",
                self.operation(op),
                location.ptx_line
            );
        }
    }

    fn operation(&self, op: &Op) -> String {
        let list = |regs: &[Reg], ty| {
            regs.iter()
                .map(|&reg| self.operand(reg, ty))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let sources = || list(&op.src, Type::U32);
        let memory = |verb: String, access: Access| {
            let space = access
                .space
                .map_or("generic".to_owned(), |space| space.to_string());
            let offset = if access.offset == 0 {
                String::new()
            } else {
                format!(" {:+}", access.offset.cast_signed())
            };
            let (address, values) = op.src.split_at(op.src.len().min(1));
            let (address, values) = (list(address, Type::U64), list(values, access.ty));
            format!(
                "{verb}.{} {}[{address}{offset}] {values}",
                access.ty.name(),
                space.trim_start_matches('.')
            )
        };
        let action = match op.action {
            Action::Compute(function) => {
                let Function { ty, from, .. } = function;
                let second = if from == ty {
                    String::new()
                } else {
                    format!(".{}", from.name())
                };
                format!(
                    "{}.{}{second} {}",
                    name(function),
                    ty.name(),
                    list(&op.src, from)
                )
            }
            Action::Load(access) => memory("load".into(), access),
            Action::LoadPrefix(access) => memory("load_prefix".into(), access),
            Action::Store(access) => memory("store".into(), access),
            Action::Atomic(access, function) => {
                memory(format!("atomic_{}", name(function)), access)
            }
            Action::Jump(target) => format!("goto {}", target.index()),
            Action::Branch { taken, other } => format!(
                "if {} goto {} else {}",
                sources(),
                taken.index(),
                other.index()
            ),
            Action::Call(_) => format!("call {}", sources()),
            Action::Collective(ocannl_debug_ptx::ir::Collective::Reduce(function)) => {
                format!("reduce_{} {}", name(function), sources())
            }
            Action::Product(product) => {
                let [a, b] = product.factors;
                format!("product.{a:?}.{b:?} ").to_lowercase() + &sources()
            }
            Action::Texturing(_)
            | Action::Label(_)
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
            | Action::Unsupported => format!(
                "{} {}",
                format!("{:?}", op.action).to_lowercase(),
                sources()
            ),
        };
        match &*op.dst {
            [] => action.trim_end().to_owned(),
            results => format!("{} = {}", list(results, Type::U32), action.trim_end()),
        }
    }

    /// A literal is shown as a value of type `ty`.
    fn operand(&self, reg: Reg, ty: Type) -> String {
        match (self.listing.input(reg), self.listing.literal(reg)) {
            (_, Some(bits)) if ty.is_float() && !ty.is_pair() => match (ty, math::to_f64(ty, bits))
            {
                (Type::F64, value) => format!("{value:?}"),
                (_, value) => format!("{:?}", value as f32),
            },
            (_, Some(bits)) if ty.is_signed() => ty.extend(bits).cast_signed().to_string(),
            (_, Some(bits @ ..=0xffff)) => bits.to_string(),
            (_, Some(bits)) => format!("{bits:#x}"),
            (Some(Input::Special(name)), _) => name.to_owned(),
            (Some(Input::Param { offset, .. }), _) => match params::locate(self.kernel, offset) {
                (index, 0) => format!("arg{index}"),
                (index, inside) => format!("arg{index}@{inside}"),
            },
            _ => format!("r{}", reg.index()),
        }
    }
}

fn name(function: Function) -> String {
    const COMPARISONS: [&str; 14] = [
        "lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu",
    ];
    use std::cmp::Ordering::{Equal, Greater, Less};
    match function.operation {
        Operation::Compare(comparison) => {
            let outcomes = [Some(Less), Some(Equal), Some(Greater), None]
                .into_iter()
                .enumerate();
            let bits: usize = outcomes
                .map(|(bit, outcome)| usize::from(comparison.holds(outcome)) << bit)
                .sum();
            COMPARISONS
                .get(bits.wrapping_sub(1))
                .unwrap_or(&"compare")
                .to_string()
        }
        Operation::Permute(_) => "permute".to_owned(),
        operation => format!("{operation:?}").to_lowercase(),
    }
}
