//! Operands. An instruction asks for each in turn, with the type it expects, and gets a [`Reg`] of
//! the right width whatever was written: a register, a number, a symbol or a special register.

use super::scopes::Binding;
use super::special::geometry;
use super::{LocalAddress, Translator};
use crate::ir::{Action, Constant, Reg, Regs, Symbol};
use crate::math::{Function, Operation};
use crate::parse::{Kind, Result, Storage, Token, invalid};
use crate::types::{Space, Type, window};

/// The elements of a vector operand.
pub type Elements = Regs<8>;

/// A memory operand.
#[derive(Clone, Copy)]
pub struct Address {
    pub base: Reg,
    pub offset: u64,
    /// `None` if it is generic.
    pub space: Option<Space>,
    /// If it names a kernel's parameter, the offset at which that ends.
    pub parameter_end: Option<u64>,
}

impl Address {
    pub fn at(base: Reg, space: Option<Space>) -> Address {
        Address {
            base,
            offset: 0,
            space,
            parameter_end: None,
        }
    }
}

impl<'a> Translator<'a> {
    /// Passes the comma before an operand.
    pub(super) fn next_operand(&mut self) -> Result<()> {
        self.operands_read += 1;
        if self.operands_read == 1 || self.cursor.eat(b',') {
            Ok(())
        } else {
            self.cursor.expected("`,` and another operand")
        }
    }

    pub(super) fn has_operand(&self) -> bool {
        self.cursor.at(b',')
    }

    /// The declared type of the operand after the comma at the cursor, if it is a register.
    pub(super) fn next_register_type(&self) -> Option<Type> {
        let mut ahead = self.cursor.clone();
        ahead.advance();
        ahead.eat(b'!');
        match self.scopes.find(ahead.token.text)? {
            Binding::Register { ty, .. } => Some(ty),
            _ => None,
        }
    }

    pub(super) fn destination(&mut self, ty: Type) -> Result<Reg> {
        self.next_operand()?;
        self.written(ty, false)
    }

    /// The `|p` after a destination.
    pub(super) fn second_destination(&mut self) -> Result<Option<Reg>> {
        if self.cursor.eat(b'|') {
            self.written(Type::Pred, false).map(Some)
        } else {
            Ok(None)
        }
    }

    pub(super) fn source(&mut self, ty: Type) -> Result<Reg> {
        self.next_operand()?;
        self.read(ty, false)
    }

    /// `count` destinations, in braces or as a vector register. With `wider`, a register may be
    /// wider than `ty`, as `ld` and `cvt` allow.
    pub(super) fn destinations(&mut self, ty: Type, count: usize, wider: bool) -> Result<Elements> {
        self.elements(ty, count, |this| this.written(ty, wider))
    }

    pub(super) fn sources(&mut self, ty: Type, count: usize, wider: bool) -> Result<Elements> {
        if count == 4
            && !ty.is_wide()
            && let mut ahead = self.cursor.clone()
            && ahead.eat(b',')
            && let Some(components) = ahead.advance().text.strip_prefix('%').and_then(geometry)
        {
            self.cursor = ahead;
            return Ok(Elements::new(
                &components.map(|component| self.constant(component, ty)),
            ));
        }
        self.elements(ty, count, |this| this.read(ty, wider))
    }

    /// The sources of a store that has `_` for some of them. Those get a register that holds nothing.
    pub(super) fn sources_or_sinks(&mut self, ty: Type, count: usize) -> Result<Elements> {
        self.elements(ty, count, |this| match this.cursor.token.text {
            "_" => this.written(ty, true),
            _ => this.read(ty, true),
        })
    }

    /// How many elements an operand has, looking past so many others.
    pub(super) fn vector_length(&self, operands_ahead: usize) -> usize {
        let mut ahead = self.cursor.clone();
        for _ in 0..operands_ahead {
            while !ahead.eat(b',') && !ahead.at(b';') && ahead.advance().kind != Kind::End {}
        }
        let first = ahead.advance();
        if first.kind != Kind::Punctuation(b'{') {
            return match self.scopes.find(first.text) {
                Some(Binding::Register { vector, .. }) if ahead.token.kind != Kind::Dotted => {
                    vector as usize
                }
                _ => 1,
            };
        }
        let inside = std::iter::from_fn(|| Some(ahead.advance().kind))
            .take_while(|kind| !matches!(kind, Kind::Punctuation(b'}' | b';') | Kind::End));
        1 + inside
            .filter(|&kind| kind == Kind::Punctuation(b','))
            .count()
    }

    fn elements(
        &mut self,
        ty: Type,
        count: usize,
        element: impl Fn(&mut Self) -> Result<Reg>,
    ) -> Result<Elements> {
        self.next_operand()?;
        let mut elements = Elements::new(&[]);
        if self.cursor.eat(b'{') {
            for index in 0..count {
                if index > 0 {
                    self.cursor.expect(b',')?;
                }
                elements.push(element(self)?);
            }
            self.cursor.expect(b'}')?;
        } else if count == 1 {
            elements.push(element(self)?);
        } else {
            match self.scopes.find(self.cursor.token.text) {
                Some(Binding::Register {
                    first,
                    ty: declared,
                    vector,
                }) if vector as usize == count && declared.bytes() == ty.bytes() => {
                    (0..count).for_each(|index| elements.push(Reg::new(first.index() + index)));
                    self.cursor.advance();
                }
                _ => {
                    return self
                        .cursor
                        .expected(&format!("a vector of {count} `.{ty}` elements"));
                }
            }
        }
        Ok(elements)
    }

    fn written(&mut self, ty: Type, wider: bool) -> Result<Reg> {
        if self.cursor.token.text == "_" {
            self.cursor.advance();
            return Ok(self.register(ty.is_wide()));
        }
        let (reg, declared) = self.named_register(ty, wider)?;
        if declared.is_wide() == ty.is_wide() {
            return Ok(reg);
        }
        let narrow = self.register(false);
        let extend = if ty.is_signed() {
            Function::convert(Type::S64, Type::S32)
        } else {
            Function::convert(Type::U64, Type::U32)
        };
        self.afterwards
            .push(self.op(Action::Compute(extend), &[reg], &[narrow]));
        Ok(narrow)
    }

    /// A declared register that can hold a `ty`, and its declared type.
    pub(super) fn named_register(&mut self, ty: Type, wider: bool) -> Result<(Reg, Type)> {
        let name = self.cursor.expect_kind(Kind::Name, "a register")?;
        match self.scopes.find(name.text) {
            Some(Binding::Register {
                first,
                ty: declared,
                vector,
            }) => {
                check_fit(name, declared, ty, wider)?;
                Ok((self.component(name, first, vector)?, declared))
            }
            Some(_) => invalid(name.at, format!("`{}` is not a register", name.text)),
            None => invalid(
                name.at,
                format!("`{}` is not a declared register", name.text),
            ),
        }
    }

    /// The register itself, or the `.x` of a vector register.
    fn component(&mut self, name: Token<'a>, first: Reg, vector: u32) -> Result<Reg> {
        if vector == 1 {
            return Ok(first);
        }
        match self.axis() {
            Some(axis) if u32::from(axis) < vector => {
                Ok(Reg::new(first.index() + usize::from(axis)))
            }
            _ => invalid(
                name.at,
                format!("`{}` is a vector, and one value is needed here", name.text),
            ),
        }
    }

    pub(super) fn axis(&mut self) -> Option<u8> {
        let axis = ["x", "y", "z", "w", "r", "g", "b", "a"]
            .iter()
            .position(|name| self.cursor.eat_dotted(name))?;
        Some(axis as u8 % 4)
    }

    pub(super) fn read(&mut self, ty: Type, wider: bool) -> Result<Reg> {
        let token = self.cursor.token;
        if ty == Type::Pred && self.cursor.eat(b'!') {
            let predicate = self.read_unnegated(ty)?;
            return Ok(self.value(Operation::Not, Type::Pred, &[predicate]));
        }
        if token.kind != Kind::Name || token.text == "WARP_SZ" {
            return self.immediate(ty);
        }
        self.cursor.advance();
        let binding = self.scopes.find(token.text);
        if let Some(Binding::Register {
            first,
            ty: declared,
            vector,
        }) = binding
        {
            check_fit(token, declared, ty, wider)?;
            let reg = self.component(token, first, vector)?;
            return self.displaced(reg, declared, ty);
        }
        if binding.is_none()
            && let Some((reg, held)) = self.special(token)
        {
            check_fit(token, held, ty, true)?;
            return self.displaced(reg, held, ty);
        }

        let address = self.symbol(token, binding)?;
        if ty.bytes() < 4 || ty.is_float() || ty == Type::Pred {
            return invalid(
                token.at,
                format!("the address of `{}` cannot be a `.{ty}`", token.text),
            );
        }
        self.lacking |=
            !ty.is_wide() && !matches!(address.space, Some(Space::Shared | Space::Local));
        let offset = address.offset.wrapping_add(self.cursor.displacement()?);
        let offset = self.bits(offset, Type::U64);
        let sum = self.value(Operation::Add, Type::U64, &[address.base, offset]);
        if let Some(Binding::Frame {
            offset,
            size,
            space: Space::Local,
            ..
        }) = binding
        {
            self.body.local_addresses.push(LocalAddress {
                reg: sum,
                bytes: offset..offset + size,
                is_merged: token.text.starts_with("__local_depot"),
            });
        }
        Ok(self.narrowed(sum, Type::U64, ty))
    }

    /// A register as a `ty`, with any `+ 4` after it.
    #[inline]
    fn displaced(&mut self, reg: Reg, held: Type, ty: Type) -> Result<Reg> {
        let reg = self.narrowed(reg, held, ty);
        if !self.cursor.at(b'+') {
            return Ok(reg);
        }
        // The ISA does not say what this means for a float.
        self.lacking |= ty.is_float() || ty.is_pair() || ty == Type::Pred;
        let ty = if ty.is_wide() { Type::U64 } else { Type::U32 };
        let offset = self.cursor.displacement()?;
        let offset = self.bits(offset, ty);
        Ok(self.value(Operation::Add, ty, &[reg, offset]))
    }

    fn read_unnegated(&mut self, ty: Type) -> Result<Reg> {
        if self.cursor.at(b'!') {
            self.cursor.expected("a predicate")
        } else {
            self.read(ty, false)
        }
    }

    fn immediate(&mut self, ty: Type) -> Result<Reg> {
        let at = self.cursor.token.at;
        if matches!(
            self.cursor.token.kind,
            Kind::Punctuation(b';' | b',' | b'[' | b'{' | b'}')
        ) {
            return self.cursor.expected("a register or a number");
        }
        let bits = self.cursor.expression()?.bits(ty, at)?;
        Ok(self.bits(bits, ty))
    }

    fn narrowed(&mut self, reg: Reg, held: Type, ty: Type) -> Reg {
        if held.is_wide() && !ty.is_wide() {
            self.value_of(Function::convert(Type::U32, Type::U64), &[reg])
        } else {
            reg
        }
    }

    /// Where a variable, a parameter or a function is, in its own space, with any `[index]` after it.
    fn symbol(&mut self, name: Token<'a>, binding: Option<Binding>) -> Result<Address> {
        let (mut address, ty) = self.symbol_start(name, binding)?;
        if self.cursor.eat(b'[') {
            let size = u64::from(ty.bytes());
            let index = if let Some(Binding::Register { ty, .. }) =
                self.scopes.find(self.cursor.token.text)
            {
                let ty = if ty.is_wide() { Type::S64 } else { Type::S32 };
                let index = self.named_register(ty, false)?.0;
                let src = [
                    self.value_of(Function::convert(Type::S64, ty), &[index]),
                    self.bits(size, Type::S64),
                    address.base,
                ];
                (address.base, address.parameter_end) =
                    (self.value(Operation::Mad, Type::S64, &src), None);
                self.cursor.displacement()?
            } else {
                self.cursor.integer_expression()?
            };
            address.offset = address.offset.wrapping_add(index.wrapping_mul(size));
            self.cursor.expect(b']')?;
        }
        Ok(address)
    }

    /// A symbol's address, and the type of its elements.
    fn symbol_start(
        &mut self,
        name: Token<'a>,
        binding: Option<Binding>,
    ) -> Result<(Address, Type)> {
        let (constant, storage, ty) = match (binding, self.input.symbols.get(name.text)) {
            (Some(Binding::Frame { offset, ty, .. }), _) => {
                return Ok((
                    Address {
                        offset,
                        ..Address::at(self.frame, Some(Space::Local))
                    },
                    ty,
                ));
            }
            (Some(Binding::KernelParam { offset, size, ty }), _) => {
                let start = Address::at(self.bits(window::PARAM, Type::U64), Some(Space::Param));
                return Ok((
                    Address {
                        offset,
                        parameter_end: Some(offset + size),
                        ..start
                    },
                    ty,
                ));
            }
            (Some(Binding::Own(index)), _) => {
                let declared = &self.body.own_variables[index as usize];
                (Constant::OwnVariable(index), declared.storage, declared.ty)
            }
            (None, Some(&symbol @ Symbol::Variable(id))) => {
                let declared = &self.module.variable(id).declaration;
                if declared.storage == Storage::Memory(Space::Shared) {
                    self.body.summary.shared.push(id);
                }
                (Constant::Address(symbol), declared.storage, declared.ty)
            }
            (None, Some(&symbol @ Symbol::Function(id))) => {
                self.body.summary.addressed.push(id);
                (
                    Constant::Address(symbol),
                    Storage::Memory(Space::Global),
                    Type::B8,
                )
            }
            (Some(_), _) => return invalid(name.at, format!("`{}` has no address", name.text)),
            (None, None) => return invalid(name.at, format!("`{}` is not declared", name.text)),
        };
        let space = if let Storage::Memory(space) = storage {
            Some(space)
        } else {
            None
        };
        self.lacking |= space.is_none();
        Ok((Address::at(self.constant(constant, Type::U64), space), ty))
    }

    /// `[base + offset]` or `array[index]`, for an instruction on `space`.
    pub(super) fn address(&mut self, space: Option<Space>) -> Result<Address> {
        self.next_operand()?;
        let bracketed = self.cursor.eat(b'[');
        if !bracketed && self.cursor.following() != b'[' {
            return self.cursor.expected("an address in `[ ]`");
        }
        let name = self.cursor.token;
        let binding = self.scopes.find(name.text);
        let mut address = if name.kind != Kind::Name {
            Address::at(self.immediate(Type::U64)?, space)
        } else if let Some(Binding::Register { ty, .. }) = binding {
            let short =
                !ty.is_wide() && matches!(space, Some(Space::Shared | Space::Local | Space::Const));
            let base = if space.is_none() && ty.bytes() == 4 {
                // Generic addresses of 32 bits belong to a 32-bit host.
                self.lacking = true;
                self.named_register(Type::U32, false)?.0
            } else if short && ty.bytes() == 2 {
                let half = self.named_register(Type::U16, false)?.0;
                self.value_of(Function::convert(Type::U32, Type::U16), &[half])
            } else {
                self.named_register(if short { Type::U32 } else { Type::U64 }, false)?
                    .0
            };
            // The address of a function's own parameter is a local one.
            let space = if space == Some(Space::Param) && !self.signature.is_kernel {
                Some(Space::Local)
            } else {
                space
            };
            Address::at(base, space)
        } else {
            self.cursor.advance();
            let address = self.symbol(name, binding)?;
            let declared = if let Some(Binding::Frame { space, .. }) = binding {
                Some(space)
            } else {
                address.space
            };
            if let (Some(wanted), Some(declared)) = (space, declared)
                && wanted != declared
                && Some(wanted) != address.space
            {
                return invalid(
                    name.at,
                    format!(
                        "`{}` is in {declared} memory, not {wanted} memory",
                        name.text
                    ),
                );
            }
            address
        };
        address.offset = address.offset.wrapping_add(self.cursor.displacement()?);
        if bracketed {
            self.cursor.expect(b']')?;
        }
        self.cursor.eat_dotted("unified");
        Ok(address)
    }
}

#[inline(always)]
fn check_fit(name: Token<'_>, declared: Type, ty: Type, wider: bool) -> Result<()> {
    let is_real = |ty| matches!(ty, Type::F32 | Type::F64);
    let kinds_clash = (declared == Type::Pred) != (ty == Type::Pred)
        || is_real(declared) && ty.is_integer()
        || declared.is_integer() && is_real(ty);
    if kinds_clash || declared.bytes() < ty.bytes() || declared.bytes() > ty.bytes() && !wider {
        return invalid(
            name.at,
            format!(
                "`{}` is a `.{declared}` register, but a `.{ty}` is needed here",
                name.text
            ),
        );
    }
    Ok(())
}
