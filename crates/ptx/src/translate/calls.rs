//! Frames and calls.
//!
//! A frame lies in the thread's local memory and starts with the function's results and parameters,
//! laid out by their sizes alone. So a caller can put them in place without knowing the callee.

use super::scopes::Binding;
use super::{FRAME_ALIGNMENT, Translator, kernel_offsets};
use crate::ir::{Access, Action, Reg, Route, Symbol};
use crate::limits;
use crate::math::{Function, Operation};
use crate::parse::{Declaration, Kind, Number, Result, Storage, TextPosition, invalid};
use crate::types::{Order, Scope, Space, Type};

/// Each result and parameter starts at a multiple of this, and is padded to one.
const SLOT: u64 = 16;

/// Where in a frame results and then parameters of these sizes start, followed by where they end.
pub fn argument_offsets(sizes: impl IntoIterator<Item = u64>) -> impl Iterator<Item = u64> {
    sizes.into_iter().chain([0]).scan(0, |end, size| {
        Some(std::mem::replace(end, *end + size.next_multiple_of(SLOT)))
    })
}

fn local(ty: Type, offset: u64) -> Access {
    Access {
        space: Some(Space::Local),
        ty,
        offset,
        alignment: 1,
        order: Order::Weak,
        scope: Scope::Block,
        route: Route::Direct,
    }
}

/// An argument or a result, as the caller holds it.
#[derive(Clone, Copy)]
enum Passed {
    /// So many registers in a row.
    Values(Reg, Type, u32),
    /// `_`, for a result of this size.
    Dropped(u64),
    Variable {
        offset: u64,
        size: u64,
    },
}

impl Passed {
    fn size(&self) -> u64 {
        match *self {
            Passed::Values(_, ty, count) => (ty.bytes() * count).into(),
            Passed::Variable { size, .. } | Passed::Dropped(size) => size,
        }
    }
}

/// Each of `count` registers from `first` on, with its place in a slot.
fn spread(first: Reg, ty: Type, count: u32, slot: u64) -> impl Iterator<Item = (Reg, Access)> {
    (0..count).map(move |at| {
        (
            Reg::new(first.index() + at as usize),
            local(ty, slot + u64::from(at * ty.bytes())),
        )
    })
}

impl Translator<'_> {
    pub(super) fn declare_parameters(&mut self) -> Result<()> {
        let signature = self.signature;
        if signature.is_kernel {
            for (param, offset) in kernel_offsets(&signature.params) {
                if offset + param.size > limits::PARAMETER_BYTES {
                    return invalid(
                        param.at,
                        format!(
                            "the parameters are larger than the limit of {} bytes",
                            limits::PARAMETER_BYTES
                        ),
                    );
                }
                self.declare(
                    param,
                    Binding::KernelParam {
                        offset,
                        size: param.size,
                        ty: param.ty,
                    },
                )?;
            }
            return Ok(());
        }
        for (index, param) in signature
            .results
            .iter()
            .chain(&signature.params)
            .enumerate()
        {
            let offset = self.scopes.frame_top;
            self.grow_frame(offset + param.size.next_multiple_of(SLOT), param.at)?;
            let binding = match param.storage {
                Storage::Register => self.declare_registers(param)?,
                _ => Binding::Frame {
                    offset,
                    size: param.size,
                    stride: 0,
                    ty: param.ty,
                    space: Space::Param,
                },
            };
            if let Binding::Register { first, ty, vector } = binding {
                for (register, access) in spread(first, ty, vector, offset) {
                    match index < signature.results.len() {
                        true => self.results.push((register, access)),
                        false => self.emit(Action::Load(access), &[register], &[self.frame]),
                    }
                }
            }
            self.declare(param, binding)?;
        }
        Ok(())
    }

    /// Gives a local variable or a call's parameter its place in the frame.
    pub(super) fn allocate(&mut self, declared: &Declaration, space: Space) -> Result<Binding> {
        let unit = if space == Space::Param { SLOT } else { 1 };
        let offset = self
            .scopes
            .frame_top
            .next_multiple_of(unit.max(declared.align.into()));
        let stride = declared
            .size
            .next_multiple_of(unit.max(declared.align.into()));
        let others = u64::from(declared.range.unwrap_or(1).saturating_sub(1));
        self.grow_frame(
            offset + others * stride + declared.size.next_multiple_of(unit),
            declared.at,
        )?;
        Ok(Binding::Frame {
            offset,
            size: declared.size,
            stride,
            ty: declared.ty,
            space,
        })
    }

    fn grow_frame(&mut self, top: u64, at: TextPosition) -> Result<()> {
        if top > limits::STACK_BYTES {
            return invalid(
                at,
                format!(
                    "the function's local memory is larger than the limit of {} bytes",
                    limits::STACK_BYTES
                ),
            );
        }
        self.scopes.frame_top = top;
        self.body.summary.frame_bytes = self.body.summary.frame_bytes.max(top);
        Ok(())
    }

    /// `ret`, and the end of the body.
    pub(super) fn leave(&mut self) {
        for (result, access) in self.results.clone() {
            self.emit_store(access, self.frame, &[result]);
        }
        self.emit(
            if self.signature.is_kernel {
                Action::Exit
            } else {
                Action::Return
            },
            &[],
            &[],
        );
    }

    pub(super) fn call(&mut self) -> Result<()> {
        self.modifiers.take("uni");
        let mut results = Vec::new();
        if self.cursor.at(b'(') {
            results = self.passed_list(None)?;
            self.cursor.expect(b',')?;
        }
        let name = self.cursor.token;
        let (callee, pointer) = match (
            self.scopes.find(name.text),
            self.input.symbols.get(name.text),
        ) {
            (None, Some(&Symbol::Function(id)))
                if !self.module.function(id).signature.is_kernel =>
            {
                self.cursor.advance();
                (Some(id), None)
            }
            (Some(_), _) => (None, Some(self.named_register(Type::U64, false)?.0)),
            (None, _) if self.prototypes.iter().any(|it| it == name.text) => {
                self.lacking = true;
                return Ok(());
            }
            (None, _) => return self.cursor.expected("a declared function"),
        };
        let signature = callee.map(|id| &self.module.function(id).signature);
        for (result, formal) in results
            .iter_mut()
            .zip(signature.iter().flat_map(|it| &it.results))
        {
            if let Passed::Dropped(size) = result {
                *size = formal.size;
            }
        }
        // Only the prototype could tell where the arguments go.
        self.lacking |= results.iter().any(|it| matches!(it, Passed::Dropped(0)));
        let mut arguments = Vec::new();
        let mut more = self.cursor.eat(b',');
        if more && self.cursor.at(b'(') {
            arguments =
                self.passed_list(Some(signature.map_or(&[], |signature| &signature.params)))?;
            more = self.cursor.eat(b',');
        }
        if more {
            self.cursor.expect_kind(Kind::Name, "a prototype")?;
        }
        if let Some(signature) = signature {
            // A last parameter of unstated size takes the variable arguments, if there are any.
            let optional = usize::from(signature.params.last().is_some_and(|last| last.size == 0));
            let (given, taken) = (arguments.len(), signature.params.len());
            if given > taken || given + optional < taken || results.len() != signature.results.len()
            {
                let (name, returned) = (&signature.name, signature.results.len());
                return invalid(
                    self.body.origins[self.body.origins.len() - 1].at,
                    format!(
                        "`{name}` has {taken} parameters and {returned} results, but this call has {given} and {}",
                        results.len()
                    ),
                );
            }
        }

        let offsets: Vec<u64> =
            argument_offsets(results.iter().chain(&arguments).map(Passed::size)).collect();
        let summary = &mut self.body.summary;
        summary.outgoing_bytes = summary.outgoing_bytes.max(offsets[offsets.len() - 1]);
        summary.callees.extend(callee);
        summary.calls_indirectly |= callee.is_none();
        let (frame, top) = (self.frame, self.stack_top);
        for (&argument, &slot) in arguments.iter().zip(&offsets[results.len()..]) {
            match argument {
                Passed::Values(first, ty, count) => spread(first, ty, count, slot)
                    .for_each(|(value, access)| self.emit_store(access, top, &[value])),
                Passed::Dropped(_) => {}
                Passed::Variable { offset, size } => self.copy((frame, offset), (top, slot), size),
            }
        }
        self.compute(Operation::Move, Type::U64, Reg::FRAME, &[top]);
        self.emit(Action::Call(callee), &[], pointer.as_slice());
        for (&result, &slot) in results.iter().zip(&offsets) {
            match result {
                Passed::Values(first, ty, count) => spread(first, ty, count, slot)
                    .for_each(|(dst, access)| self.emit(Action::Load(access), &[dst], &[top])),
                Passed::Dropped(_) => {}
                Passed::Variable { offset, size } => self.copy((top, slot), (frame, offset), size),
            }
        }
        Ok(())
    }

    /// Results in parentheses, or with `formals`, arguments, which may be numbers too.
    fn passed_list(&mut self, formals: Option<&[Declaration]>) -> Result<Vec<Passed>> {
        self.cursor.expect(b'(')?;
        let mut passed = Vec::new();
        while !self.cursor.eat(b')') {
            if !passed.is_empty() && !self.cursor.eat(b',') {
                return self.cursor.expected("`,` or `)`");
            }
            let token = self.cursor.token;
            passed.push(match (self.scopes.find(token.text), formals) {
                (
                    Some(Binding::Frame {
                        offset,
                        size,
                        space: Space::Param,
                        ..
                    }),
                    _,
                ) => {
                    if size > limits::PARAMETER_BYTES {
                        return invalid(
                            token.at,
                            format!(
                                "an argument is larger than the limit of {} bytes",
                                limits::PARAMETER_BYTES
                            ),
                        );
                    }
                    self.cursor.advance();
                    Passed::Variable { offset, size }
                }
                (Some(Binding::Register { first, ty, vector }), _)
                    if self.cursor.following() != b'.' =>
                {
                    self.cursor.advance();
                    Passed::Values(first, ty, vector)
                }
                (Some(Binding::Register { ty, .. }), _) => {
                    Passed::Values(self.named_register(ty, false)?.0, ty, 1)
                }
                (_, None) if token.text == "_" => {
                    self.cursor.advance();
                    Passed::Dropped(0)
                }
                (_, Some(formals)) => {
                    let single = matches!(self.cursor.clone().expression(), Ok(Number::Single(_)));
                    let ty = formals
                        .get(passed.len())
                        .map_or(if single { Type::F32 } else { Type::B64 }, |formal| {
                            formal.ty
                        });
                    let ty = if ty == Type::B128 { Type::B64 } else { ty };
                    Passed::Values(self.read(ty, false)?, ty, 1)
                }
                (_, None) => return self.cursor.expected("a register or a `.param` variable"),
            });
            if passed
                .iter()
                .map(Passed::size)
                .sum::<u64>()
                .max(passed.len() as u64 * SLOT)
                > limits::STACK_BYTES
            {
                return invalid(
                    token.at,
                    format!(
                        "the arguments are larger than the limit of {} bytes",
                        limits::STACK_BYTES
                    ),
                );
            }
        }
        Ok(passed)
    }

    /// Copies between two slots, each given as a base and an offset.
    fn copy(&mut self, from: (Reg, u64), to: (Reg, u64), size: u64) {
        let ty = match size {
            1 => Type::B8,
            2 => Type::B16,
            3 | 4 => Type::B32,
            _ => Type::B64,
        };
        for offset in (0..size).step_by(ty.bytes() as usize) {
            let piece = self.register(ty.is_wide());
            self.emit(
                Action::Load(local(ty, from.1 + offset)),
                &[piece],
                &[from.0],
            );
            self.emit_store(local(ty, to.1 + offset), to.0, &[piece]);
        }
    }

    /// `alloca`, `stacksave` and `stackrestore`.
    pub(super) fn stack(&mut self, opcode: &str) -> Result<()> {
        let ty = self.modifiers.ty(&[Type::U64, Type::U32])?;
        let (widen, narrow) = (
            Action::Compute(Function::convert(Type::U64, ty)),
            Action::Compute(Function::convert(ty, Type::U64)),
        );
        let top = self.stack_top;
        if opcode == "stackrestore" {
            let saved = self.source(ty)?;
            self.emit(widen, &[top], &[saved]);
            return Ok(());
        }
        let dst = self.destination(ty)?;
        let mut start = top;
        if opcode == "alloca" {
            self.body.summary.uses_alloca = true;
            let (size, wide_size) = (self.source(ty)?, self.register(true));
            self.emit(widen, &[wide_size], &[size]);
            let alignment = if self.cursor.eat(b',') {
                self.cursor.literal("an alignment", limits::ALIGNMENT)?
            } else {
                1
            };
            start = self.aligned(top, alignment.next_power_of_two());
            let end = self.value(Operation::Add, Type::U64, &[start, wide_size]);
            let end = self.aligned(end, FRAME_ALIGNMENT);
            self.compute(Operation::Move, Type::U64, top, &[end]);
        }
        self.emit(narrow, &[dst], &[start]);
        Ok(())
    }

    fn aligned(&mut self, address: Reg, alignment: u64) -> Reg {
        let src = [address, self.bits(alignment - 1, Type::U64)];
        let src = [
            self.value(Operation::Add, Type::U64, &src),
            self.bits(!(alignment - 1), Type::U64),
        ];
        self.value(Operation::And, Type::U64, &src)
    }
}
