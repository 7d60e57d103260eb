//! Keeps the names that a function declares, for a debugger.

use super::Translator;
use super::scopes::Binding;
use crate::ir::Reg;
use crate::lower::Register;
use crate::math::Operation;
use crate::parse::Declaration;
use crate::types::Type;

#[derive(Debug, Default)]
pub struct Names {
    pub registers: Vec<Register>,
    /// With their offsets in the frame.
    pub locals: Vec<(String, u64)>,
    /// What holds the frame's address, unless the function is a kernel.
    pub frame: Option<Reg>,
}

impl Translator<'_> {
    pub(super) fn keep_name(&mut self, declared: &Declaration, binding: Binding) {
        let Some(names) = &mut self.body.names else {
            return;
        };
        for number in 0..declared.range.unwrap_or(1) {
            let name = match declared.range {
                Some(_) => format!("{}{number}", declared.name),
                None => declared.name.clone(),
            };
            match binding.nth(number) {
                Binding::Register { first, ty, vector } => {
                    let element = |(index, axis): (usize, char)| Register {
                        name: match vector {
                            1 => name.clone(),
                            _ => format!("{name}.{axis}"),
                        },
                        ty,
                        reg: Reg::new(first.index() + index),
                    };
                    let axes = "xyzw".chars().take(vector as usize);
                    names.registers.extend(axes.enumerate().map(element));
                }
                Binding::Frame { offset, .. } => names.locals.push((name, offset)),
                Binding::KernelParam { .. } | Binding::Own(_) | Binding::Targets(_) => {}
            }
        }
    }

    /// Lowering drops most jumps, but a jump may be all the code of a line such as `return;`.
    pub(super) fn keep_jump(&mut self) {
        if self.body.names.is_some() {
            let zero = self.word(0);
            self.value(Operation::Move, Type::U32, &[zero]);
        }
    }
}
