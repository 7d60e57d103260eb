//! Loads, stores, atomics and asynchronous copies.

use super::Translator;
use super::operands::{Address, Elements};
use crate::ir::{Access, Action, Constant, Copies, Reg, Regs, Route};
use crate::math::{Comparison, Flags, Function, Operation, mbarrier};
use crate::parse::{Kind, Result, invalid};
use crate::types::Type::{self, *};
use crate::types::{Order, Scope, Space};

impl Address {
    /// An access to `ty` at this address, with no ordering.
    pub(super) fn access(&self, ty: Type) -> Access {
        Access {
            space: self.space,
            ty,
            offset: self.offset,
            alignment: 1,
            order: Order::Weak,
            scope: Scope::Device,
            route: Route::Direct,
        }
    }
}

/// What `ld` and `st` say before their operands.
struct TransferModifiers {
    space: Option<Space>,
    ty: Type,
    count: usize,
    order: Order,
    scope: Scope,
    route: Route,
    has_policy: bool,
}

impl Access {
    /// The piece from the element at `index` on, where this is to a vector of `count`.
    pub(super) fn piece(self, index: usize, count: usize) -> Access {
        let bytes = self.ty.bytes() as usize;
        Access {
            offset: self.offset.wrapping_add((index * bytes) as u64),
            alignment: if index == 0 { (count * bytes) as u8 } else { 1 },
            ..self
        }
    }
}

impl TransferModifiers {
    /// The transfer in pieces of up to four elements, which is what one operation holds. Where a
    /// vector of 32 bytes has `_` for some elements, those are left out.
    fn pieces<'e>(
        &self,
        address: &Address,
        elements: &'e Elements,
        sinks: u8,
    ) -> impl Iterator<Item = (Access, &'e [Reg])> + use<'e> {
        let access = Access {
            order: self.order,
            scope: self.scope,
            route: self.route,
            ..address.access(self.ty)
        };
        let length = if sinks == 0 { 4 } else { 1 };
        let pieces = (0..).step_by(length).zip(elements.chunks(length));
        pieces
            .filter(move |&(index, _)| sinks >> index & 1 == 0)
            .map(move |(index, piece)| (access.piece(index, elements.len()), piece))
    }
}

impl Translator<'_> {
    fn transfer(&mut self) -> Result<TransferModifiers> {
        let (space, count) = (self.modifiers.space(), self.modifiers.vector());
        let ty = self.modifiers.ty_if(|ty| {
            ty != Pred && ty.bytes() as usize * count <= 32 && (ty != B128 || count == 1)
        })?;
        let (ty, count) = if ty == B128 { (B64, 2) } else { (ty, count) };
        let uncached = self.modifiers.take("cv").then_some(Order::Volatile);
        let order = self.modifiers.order().or(uncached).unwrap_or(Order::Weak);
        let scope = self.modifiers.scope().unwrap_or(Scope::System);
        Ok(TransferModifiers {
            space,
            ty,
            count,
            order,
            scope,
            route: if self.modifiers.take("nc") {
                Route::ReadOnly
            } else {
                Route::Direct
            },
            has_policy: self.modifiers.cache_hints(),
        })
    }

    /// A bit for each element of the coming vector that is `_`, if the transfer may have such.
    fn sinks(&self, transfer: &TransferModifiers) -> u8 {
        if transfer.ty.bytes() as usize * transfer.count != 32 {
            return 0;
        }
        let mut ahead = self.cursor.clone();
        ahead.eat(b',');
        let (mut sinks, mut index) = (0, 0);
        while !matches!(
            ahead.token.kind,
            Kind::Punctuation(b'}' | b'[' | b';') | Kind::End
        ) {
            index += u32::from(ahead.at(b','));
            sinks |= u8::from(ahead.advance().text == "_").unbounded_shl(index);
        }
        sinks
    }

    fn cache_policy(&mut self, has_policy: bool) -> Result<()> {
        if has_policy && self.has_operand() {
            self.source(B64)?;
        }
        Ok(())
    }

    pub(super) fn load(&mut self) -> Result<()> {
        let mut transfer = self.transfer()?;
        let (ty, sinks) = (transfer.ty, self.sinks(&transfer));
        let dst = self.destinations(ty, transfer.count, true)?;
        let mut address = self.address(transfer.space)?;
        if address.space == Some(Space::Const) {
            // No kernel writes there, so there is nothing to be ordered with.
            transfer.order = Order::Weak;
        }
        let (offset, size) = (address.offset, u64::from(ty.bytes()));
        if address
            .parameter_end
            .is_some_and(|end| offset.saturating_add(size * dst.len() as u64) <= end)
        {
            for (offset, &dst) in (offset as u32..).step_by(size as usize).zip(dst.iter()) {
                let parameter = self.constant(Constant::Param { offset, ty }, ty);
                self.compute(Operation::Move, ty, dst, &[parameter]);
            }
        } else {
            if size * dst.len() as u64 == 32 && dst.contains(&address.base) {
                // Later pieces need the address after the first has replaced it.
                let ty = if ty.is_wide() { B64 } else { B32 };
                address.base = self.value(Operation::Move, ty, &[address.base]);
            }
            for (access, dst) in transfer.pieces(&address, &dst, sinks) {
                self.emit(Action::Load(access), dst, &[address.base]);
            }
        }
        self.cache_policy(transfer.has_policy)
    }

    /// The address of an instruction that writes.
    pub(super) fn writable_address(&mut self, space: Option<Space>) -> Result<Address> {
        let at = self.cursor.token.at;
        let address = self.address(space)?;
        match address.space {
            Some(space @ (Space::Const | Space::Param)) => {
                invalid(at, format!("a kernel cannot store to its {space} memory"))
            }
            _ => Ok(address),
        }
    }

    pub(super) fn store(&mut self) -> Result<()> {
        // Like every asynchronous operation here, it completes at once.
        self.modifiers.take("async");
        let transfer = self.transfer()?;
        let address = self.writable_address(transfer.space)?;
        let (ty, sinks) = (transfer.ty, self.sinks(&transfer));
        let values = if sinks == 0 {
            self.sources(ty, transfer.count, true)?
        } else {
            self.sources_or_sinks(ty, transfer.count)?
        };
        for (access, values) in transfer.pieces(&address, &values, sinks) {
            self.emit_store(access, address.base, values);
        }
        self.cache_policy(transfer.has_policy)
    }

    pub(super) fn emit_store(&mut self, access: Access, base: Reg, values: &[Reg]) {
        let mut src = Regs::<5>::new(&[base]);
        values.iter().for_each(|&value| src.push(value));
        self.emit(Action::Store(access), &[], &src);
    }

    pub(super) fn atomic(&mut self, returns: bool) -> Result<()> {
        use Operation::*;
        const NUMBERS: &[Type] = &[U32, S32, U64, S64, F32, F64, F16, BF16, F16x2, BF16x2];
        let operations: [(&str, (Operation, &[Type])); 10] = [
            ("add", (Add, NUMBERS)),
            ("min", (Min, NUMBERS)),
            ("max", (Max, NUMBERS)),
            ("inc", (Increment, &[U32])),
            ("dec", (Decrement, &[U32])),
            ("and", (And, &[B32, B64])),
            ("or", (Or, &[B32, B64])),
            ("xor", (Xor, &[B32, B64])),
            ("exch", (Exchange, &[B32, B64, B128])),
            ("cas", (CompareAndSwap, &[B32, B64, B16, B128])),
        ];
        let (operation, types) = self.modifiers.must_choose(&operations)?;
        let ty = self.modifiers.ty(types)?;
        if ty == B128 {
            self.lacking = true;
            return Ok(());
        }
        if !returns {
            self.modifiers.take("async");
        }
        let (space, count) = (self.modifiers.space(), self.modifiers.vector());
        let order = self.modifiers.order().unwrap_or(Order::Relaxed);
        let scope = self.modifiers.scope().unwrap_or(Scope::Device);
        // The executor keeps subnormal numbers all the same where the address turns out to be shared.
        let flags = if !self.modifiers.take("noftz") && ty == F32 {
            Flags::FTZ
        } else {
            Flags::NONE
        };
        let has_policy = self.modifiers.cache_hints();

        let dst = if returns {
            self.destinations(ty, count, false)?
        } else {
            Elements::new(&[])
        };
        let address = self.writable_address(space)?;
        let values = self.sources(ty, count, false)?;
        let replacement = if operation == CompareAndSwap {
            Some(self.source(ty)?)
        } else {
            None
        };
        for (index, &value) in values.iter().enumerate() {
            let access = Access {
                order,
                scope,
                ..address.access(ty)
            };
            let action = Action::Atomic(
                access.piece(index, count),
                Function {
                    flags,
                    ..Function::new(operation, ty)
                },
            );
            let mut src = Regs::<3>::new(&[address.base, value]);
            src.extend(replacement);
            match dst.get(index) {
                Some(&dst) if count > 1 => {
                    let old = self.register(ty.is_wide());
                    self.emit(action, &[old], &src);
                    self.afterwards.push(self.op(
                        Action::Compute(Function::new(Move, ty)),
                        &[dst],
                        &[old],
                    ));
                }
                _ => self.emit(action, &dst, &src),
            }
        }
        self.cache_policy(has_policy)
    }

    /// `cp.async`, which here completes at once.
    pub(super) fn copy_async(&mut self) -> Result<()> {
        self.modifiers.require("async")?;
        if self.modifiers.take("mbarrier") {
            return self.arrive_after_copies();
        }
        if self.modifiers.take("commit_group") {
            self.emit(Action::Copies(Copies::Commit), &[], &[]);
            return Ok(());
        }
        if self.modifiers.take("wait_all") {
            self.wait_for_copies();
            return Ok(());
        }
        if self.modifiers.take("wait_group") {
            self.next_operand()?;
            let latest = self.cursor.integer_expression()? as u32;
            self.emit(Action::Copies(Copies::Wait(latest)), &[], &[]);
            return Ok(());
        }
        if (self.modifiers.space(), self.modifiers.space())
            != (Some(Space::Shared), Some(Space::Global))
        {
            return self.modifiers.missing("`.shared.global`");
        }
        let has_policy = self.modifiers.cache_hints();
        let (to, from) = (
            self.address(Some(Space::Shared))?,
            self.address(Some(Space::Global))?,
        );
        self.next_operand()?;
        let at = self.cursor.token.at;
        let size = self.cursor.integer_expression()?;
        if !matches!(size, 4 | 8 | 16) {
            return invalid(at, "`cp.async` copies 4, 8 or 16 bytes");
        }
        let words: Vec<Reg> = (0..size / 4).map(|_| self.register(false)).collect();
        let length = match self.next_register_type() {
            _ if !self.has_operand() => None,
            Some(ty) if ty.is_wide() => None,
            Some(Pred) => {
                let src = [self.bits(0, U32), self.bits(size, U32), self.source(Pred)?];
                Some(self.value(Operation::Select, U32, &src))
            }
            _ => Some(self.source(U32)?),
        };
        match length {
            Some(length) => {
                let access = from.access(B32).piece(0, words.len());
                self.emit(Action::LoadPrefix(access), &words, &[from.base, length]);
            }
            None => self.emit(Action::Load(from.access(B32)), &words, &[from.base]),
        }
        let access = Access {
            route: Route::Asynchronous,
            ..to.access(B32)
        };
        self.emit_store(access, to.base, &words);
        self.cache_policy(has_policy)
    }

    fn wait_for_copies(&mut self) {
        self.emit(Action::Copies(Copies::Commit), &[], &[]);
        self.emit(Action::Copies(Copies::Wait(0)), &[], &[]);
    }

    /// Reads the space, type and address of an `mbarrier` object.
    fn mbarrier_object(&mut self, order: Order) -> Result<(Access, Reg)> {
        let (space, ty) = (self.modifiers.space(), self.modifiers.ty(&[B64])?);
        let order = self.modifiers.order().unwrap_or(order);
        let scope = self.modifiers.scope().unwrap_or(Scope::Block);
        let address = self.writable_address(space)?;
        Ok((
            Access {
                order,
                scope,
                ..address.access(ty)
            },
            address.base,
        ))
    }

    fn arrive_after_copies(&mut self) -> Result<()> {
        self.modifiers.require("arrive")?;
        let arrivals = self.modifiers.take("noinc").into();
        let (access, base) = self.mbarrier_object(Order::Release)?;
        let src = [base, self.bits(arrivals, B64), self.bits(0, B64)];
        self.wait_for_copies();
        self.emit(
            Action::Atomic(access, Function::new(Operation::Arrive, B64)),
            &[],
            &src,
        );
        Ok(())
    }

    fn wide_count(&mut self) -> Result<Reg> {
        let count = self.source(U32)?;
        Ok(self.value_of(Function::convert(U64, U32), &[count]))
    }

    pub(super) fn mbarrier(&mut self) -> Result<()> {
        let kinds = [
            "init",
            "inval",
            "arrive",
            "arrive_drop",
            "test_wait",
            "try_wait",
            "pending_count",
        ]
        .map(|kind| (kind, kind));
        match self.modifiers.must_choose(&kinds)? {
            "init" => {
                let (access, base) = self.mbarrier_object(Order::Weak)?;
                let src = [
                    self.wide_count()?,
                    self.bits(1 | 1 << mbarrier::EXPECTED_SHIFT, U64),
                ];
                let state = self.value(Operation::Mul, U64, &src);
                self.emit_store(access, base, &[state]);
            }
            "inval" => self.ignore(),
            "pending_count" => {
                let ty = self.modifiers.ty(&[B64])?;
                let dst = self.destination(U32)?;
                let src = [self.source(ty)?, self.bits(mbarrier::COUNT_MASK, ty)];
                let pending = self.value(Operation::And, ty, &src);
                self.emit(
                    Action::Compute(Function::convert(U32, U64)),
                    &[dst],
                    &[pending],
                );
            }
            kind @ ("arrive" | "arrive_drop") => {
                self.modifiers.take("noComplete");
                let dst = self.destination(B64)?;
                let (access, base) = self.mbarrier_object(Order::Release)?;
                let arrivals = if self.has_operand() {
                    self.wide_count()?
                } else {
                    self.bits(1, B64)
                };
                let leaving = if kind == "arrive" {
                    self.bits(0, B64)
                } else {
                    arrivals
                };
                self.emit(
                    Action::Atomic(access, Function::new(Operation::Arrive, B64)),
                    &[dst],
                    &[base, arrivals, leaving],
                );
            }
            _ => {
                let dst = self.destination(Pred)?;
                let (access, base) = self.mbarrier_object(Order::Acquire)?;
                let awaited = if self.modifiers.take("parity") {
                    let src = [
                        self.wide_count()?,
                        self.bits(mbarrier::PHASE_SHIFT.into(), U32),
                    ];
                    self.value(Operation::Shl, B64, &src)
                } else {
                    self.source(B64)?
                };
                if self.has_operand() {
                    self.source(U32)?;
                }
                let state = self.register(true);
                self.emit(Action::Load(access), &[state], &[base]);
                // The phase is the sign bit.
                let src = [
                    self.value(Operation::Xor, B64, &[state, awaited]),
                    self.bits(0, S64),
                ];
                self.compute(Operation::Compare(Comparison::LT), S64, dst, &src);
            }
        }
        Ok(())
    }
}
