//! Writes one lane's history as an expression, with the value of each leaf: `x[3]{=3} * arg0{=2}`.

use std::fmt::Write;

use ocannl_debug_layer::tensor::element_of;
use ocannl_debug_ptx::math::{Comparison, Flags, Function, Operation};
use ocannl_debug_ptx::{Input, InstructionId, Kernel, Listing, Type};
use ocannl_debug_trace::op::Element;
use rustc_hash::FxHashMap;

use super::history::{Derivation, Node, Value};
use super::pattern::{Form, Pattern};
use super::places::Places;
use crate::params;

/// The parts of an opcode that say little about its result.
const UNSPOKEN: &[&str] = &[
    "rn", "ftz", "noftz", "approx", "full", "lo", "sync", "global", "relaxed", "gpu",
];

/// Knows the names in one launch.
pub struct Writer<'a> {
    pub listing: Listing,
    pub places: Places,
    kernel: &'a Kernel,
    mnemonics: FxHashMap<InstructionId, String>,
}

/// How to read bits of the type `ty` that are used as a `wanted`. PTX often moves numbers as bare
/// bits, or as unsigned ones, so only a float type speaks for itself.
pub fn reading(ty: Type, wanted: Option<Element>) -> Element {
    let own = element_of(ty);
    let fits = |wanted: &Element| {
        wanted.size() == ty.bytes() as usize
            || (wanted.is_float() && wanted.size() < ty.bytes() as usize)
    };
    let unsigned = match ty.bytes() {
        1 => Element::U8,
        2 => Element::U16,
        4 => Element::U32,
        _ => Element::U64,
    };
    own.filter(|own| own.is_float())
        .or(wanted.filter(fits))
        .or(own)
        .unwrap_or(unsigned)
}

/// C's operator for a function, if it has one.
fn operator(function: &Function) -> Option<&'static str> {
    use Operation::*;
    Some(match function.operation {
        _ if function.flags.has(Flags::SAT) => return None,
        Add => " + ",
        Sub => " - ",
        Mul | MulWide => " * ",
        Div => " / ",
        Rem => " % ",
        And => " & ",
        Or => " | ",
        Xor => " ^ ",
        Shl => " << ",
        Shr => " >> ",
        Compare(Comparison::LT) => " < ",
        Compare(Comparison::LE) => " <= ",
        Compare(Comparison::GT) => " > ",
        Compare(Comparison::GE) => " >= ",
        Compare(Comparison::EQ) => " == ",
        Compare(Comparison::NEU) => " != ",
        Compare(Comparison::NE) if !function.ty.is_float() => " != ",
        _ => return None,
    })
}

/// Where in an expression a value stands.
#[derive(Clone, Copy)]
pub struct Position {
    /// The levels of operations that may still be shown.
    pub depth: u8,
    /// What it is used as.
    pub wanted: Option<Element>,
    /// Whether an operator stands beside it.
    pub is_operand: bool,
}

impl<'a> Writer<'a> {
    pub fn new(listing: Listing, places: Places, kernel: &'a Kernel) -> Self {
        Self {
            listing,
            places,
            kernel,
            mnemonics: FxHashMap::default(),
        }
    }

    /// An instruction's name, such as `fma` or `shfl.down`.
    pub fn mnemonic(&mut self, instruction: InstructionId) -> &str {
        self.mnemonics.entry(instruction).or_insert_with(|| {
            let is_spoken =
                |part: &&str| Type::from_name(part).is_none() && !UNSPOKEN.contains(part);
            let parts: Vec<_> = self
                .listing
                .opcode(instruction)
                .split('.')
                .filter(is_spoken)
                .collect();
            parts.join(".")
        })
    }

    pub fn write(&mut self, out: &mut Pattern, value: &Value, at: Position) {
        let Some((lanes, node @ &Node { ty, .. })) = value.of_lane(out.lane) else {
            out.narrow(1 << out.lane);
            return out.push("?");
        };
        out.narrow(lanes);
        let mut element = reading(ty, at.wanted);
        match node.origin {
            Derivation::Computed(ref function, instruction, ref operands) if at.depth > 0 => {
                return self.write_operation(out, function, instruction, operands, at);
            }
            Derivation::Input(Input::Literal) => {
                return out.push_values(Form::Bits(ty, element), &node.values);
            }
            Derivation::Input(Input::Param { offset, .. }) => self.write_parameter(out, offset),
            Derivation::Input(Input::Special(name)) => write_special(out, name),
            Derivation::Loaded(space, ref addresses) => {
                element = self
                    .places
                    .write(out, space, addresses, ty.bytes())
                    .unwrap_or(element);
            }
            Derivation::Exchanged(instruction) => out.push(self.mnemonic(instruction)),
            Derivation::Computed(..) | Derivation::Forgotten => out.push("..."),
        }
        out.push("{=");
        out.push_values(Form::Bits(ty, element), &node.values);
        out.push("}");
    }

    fn write_operation(
        &mut self,
        out: &mut Pattern,
        function: &Function,
        instruction: InstructionId,
        operands: &[Value],
        at: Position,
    ) {
        let is_select = function.operation == Operation::Select;
        let write_operand = |this: &mut Self, out: &mut Pattern, index: usize, is_operand: bool| {
            let own = element_of(function.operand_type(index));
            let is_passed_on =
                is_select || matches!(function.operation, Operation::Pack | Operation::Extract(_));
            let wanted = if is_passed_on { own.or(at.wanted) } else { own };
            this.write(
                out,
                &operands[index],
                Position {
                    depth: at.depth - 1,
                    wanted,
                    is_operand,
                },
            );
        };
        let infix: &[(usize, &str)] = match (operator(function), operands.len()) {
            (Some(operator), 2) => &[(0, operator), (1, "")],
            (_, 3) if is_select => &[(2, " ? "), (0, " : "), (1, "")],
            _ => &[],
        };
        if !infix.is_empty() {
            out.text.extend(at.is_operand.then_some('('));
            for &(index, after) in infix {
                write_operand(self, out, index, true);
                out.push(after);
            }
            return out.text.extend(at.is_operand.then_some(')'));
        }
        match function.operation {
            Operation::Pack => out.push("pack"),
            Operation::Extract(shift) => {
                _ = write!(
                    out.text,
                    "bits{shift}to{}",
                    u32::from(shift) + function.ty.bits() - 1
                )
            }
            Operation::Convert if function.ty != function.from => {
                out.push(element_of(function.ty).map_or(function.ty.name(), Element::name));
            }
            _ => out.push(self.mnemonic(instruction)),
        }
        for index in 0..operands.len() {
            out.push(if index == 0 { "(" } else { ", " });
            write_operand(self, out, index, false);
        }
        out.push(")");
    }

    /// `arg2`, or for a struct's field its offset too: `arg2@8`.
    fn write_parameter(&self, out: &mut Pattern, offset: u32) {
        let (index, inside) = params::locate(self.kernel, offset);
        _ = write!(out.text, "arg{index}");
        if (self.kernel.params.get(index)).is_some_and(|it| it.size > it.ty.bytes()) {
            _ = write!(out.text, "@{inside}");
        }
    }
}

/// A special register, by its name in CUDA C++ if it has one.
fn write_special(out: &mut Pattern, name: &str) {
    let (register, axis) = name.split_at(name.find('.').unwrap_or(name.len()));
    let register = match register {
        "%tid" => "threadIdx",
        "%ntid" => "blockDim",
        "%ctaid" => "blockIdx",
        "%nctaid" => "gridDim",
        other => other,
    };
    out.text.extend([register, axis]);
}
