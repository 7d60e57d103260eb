//! Instructions that change a value's form: `mov` with its packing, `cvt`, and address conversions.

use super::Translator;
use crate::ir::{Action, Constant, Reg, Symbol, VariableId};
use crate::math::{Comparison, Flags, Function, Operation, Rounding};
use crate::parse::{Result, Storage, invalid};
use crate::types::Space;
use crate::types::Type::{self, *};

fn bits_of_size(bytes: u32) -> Option<Type> {
    [B8, B16, B32, B64]
        .into_iter()
        .find(|ty| ty.bytes() == bytes)
}

impl Translator<'_> {
    pub(super) fn mov(&mut self) -> Result<()> {
        let (count, ty) = (self.modifiers.vector(), self.modifiers.ty_if(|_| true)?);
        if ty == B128 && (self.vector_length(0) == 4 || self.vector_length(1) == 4) {
            return self.mov_words();
        }
        if count > 1 || ty == B128 {
            let (count, ty) = if ty == B128 { (2, B64) } else { (count, ty) };
            let dst = self.destinations(ty, count, false)?;
            let copies: Vec<Reg> = self
                .sources(ty, count, false)?
                .iter()
                .map(|&src| self.value(Operation::Move, ty, &[src]))
                .collect();
            dst.iter()
                .zip(copies)
                .for_each(|(&dst, copy)| self.compute(Operation::Move, ty, dst, &[copy]));
            return Ok(());
        }
        let at = self.cursor.token.at;
        let (unpacked, packed) = if matches!(ty, B16 | B32 | B64) {
            (self.vector_length(0), self.vector_length(1))
        } else {
            (1, 1)
        };
        let count = if unpacked > 1 { unpacked } else { packed };
        let Some(part) =
            bits_of_size(ty.bytes() / count as u32).filter(|_| matches!(count, 1 | 2 | 4))
        else {
            return invalid(at, format!("a `.{ty}` cannot be split into {count} parts"));
        };
        if unpacked > 1 {
            let (parts, whole) = (self.destinations(part, count, false)?, self.source(ty)?);
            for (index, &dst) in parts.iter().enumerate() {
                let extract = Function::extract(part, ty, index);
                self.emit(Action::Compute(extract), &[dst], &[whole]);
            }
            return Ok(());
        }
        let dst = self.destinations(ty, 1, false)?[0];
        let src = self.sources(if count == 1 { ty } else { part }, count, false)?;
        self.join(ty, dst, &src);
        Ok(())
    }

    /// Joins one, two or four `parts` into a `ty`.
    pub(super) fn join(&mut self, ty: Type, dst: Reg, parts: &[Reg]) {
        match (parts.len(), bits_of_size(ty.bytes() / 2)) {
            (2, Some(half)) => self.emit(Action::Compute(Function::pack(ty, half)), &[dst], parts),
            (4, Some(half)) => {
                let halves = [self.register(false), self.register(false)];
                self.join(half, halves[0], &parts[..2]);
                self.join(half, halves[1], &parts[2..]);
                self.join(ty, dst, &halves);
            }
            _ => self.compute(Operation::Move, ty, dst, parts),
        }
    }

    /// `mov.b128` to or from four words. Such a register is a vector of two here.
    fn mov_words(&mut self) -> Result<()> {
        if self.vector_length(0) == 4 {
            let (words, halves) = (
                self.destinations(B32, 4, false)?,
                self.sources(B64, 2, false)?,
            );
            for (index, &word) in words.iter().enumerate() {
                let extract = Function::extract(B32, B64, index % 2);
                self.emit(Action::Compute(extract), &[word], &[halves[index / 2]]);
            }
        } else {
            let (halves, words) = (
                self.destinations(B64, 2, false)?,
                self.sources(B32, 4, false)?,
            );
            let pack = Function::pack(B64, B32);
            for (&half, words) in halves.iter().zip(words.chunks(2)) {
                self.emit(Action::Compute(pack), &[half], words);
            }
        }
        Ok(())
    }

    pub(super) fn cvt(&mut self) -> Result<()> {
        if self.modifiers.take("pack") {
            return self.cvt_pack();
        }
        let is_number =
            |ty: Type| ty.is_float() && ty != F32x2 || ty.is_integer() && ty.element() == ty;
        let ty = self.modifiers.ty_if(is_number)?;
        let from = self.modifiers.ty_if(|from| match (ty, from) {
            (_, TF32) => false,
            (TF32, _) => from == F32,
            _ if ty.is_pair() => from == F32 || is_number(from) && from.is_pair(),
            _ => is_number(from) && !from.is_pair(),
        })?;
        let to_integral = [
            ("rni", Rounding::Nearest),
            ("rzi", Rounding::Zero),
            ("rmi", Rounding::Down),
            ("rpi", Rounding::Up),
        ];
        let (operation, rounding) = match (ty.is_float(), from.is_float()) {
            (false, false) => (Operation::Convert, None),
            (false, true) => (
                Operation::ConvertIntegral,
                Some(self.modifiers.must_choose(&to_integral)?),
            ),
            (true, _)
                if ty == from
                    && let Some(rounding) = self.modifiers.choose(&to_integral) =>
            {
                (Operation::ConvertIntegral, Some(rounding))
            }
            (true, _) if ty == UE8M0x2 => {
                let modes = [("rz", Rounding::Zero), ("rp", Rounding::Up)];
                (
                    Operation::Convert,
                    Some(self.modifiers.must_choose(&modes)?),
                )
            }
            (true, _) if self.modifiers.take("rna") => {
                (Operation::Convert, Some(Rounding::NearestAway))
            }
            (true, _) => match self.modifiers.rounding() {
                None if from.is_integer() || ty.bytes() < from.bytes() => {
                    return self.modifiers.missing("a rounding mode");
                }
                rounding => (Operation::Convert, rounding),
            },
        };
        let mut flags = self.modifiers.flags(match ty {
            UE8M0x2 => &[Flags::SATFINITE],
            F32 | F64 => &[Flags::SAT],
            _ if ty.is_float() => &[Flags::SAT, Flags::RELU, Flags::SATFINITE],
            _ => &[Flags::SAT],
        });
        if ty == F32 || from == F32 {
            flags = flags.with(self.modifiers.flags(&[Flags::FTZ]));
        }
        let function = Function {
            operation,
            ty,
            from,
            rounding: rounding.unwrap_or(Rounding::Nearest),
            flags,
        };

        let dst = self.destinations(ty, 1, true)?;
        let mut src = self.sources(from, 1, true)?;
        if ty.is_pair() && !from.is_pair() {
            src.push(self.source(from)?);
        }
        self.emit(Action::Compute(function), &dst, &src);
        Ok(())
    }

    fn cvt_pack(&mut self) -> Result<()> {
        self.modifiers.require("sat")?;
        let (width, ty) = match self.modifiers.choose(&[
            ("u2", (2, U32)),
            ("s2", (2, S32)),
            ("u4", (4, U32)),
            ("s4", (4, S32)),
        ]) {
            Some(narrow) => narrow,
            None => self
                .modifiers
                .ty(&[U8, S8, U16, S16])
                .map(|ty| (ty.bits() as u8, if ty.is_signed() { S32 } else { U32 }))?,
        };
        self.modifiers.ty(&[S32])?;
        if width < 16 {
            self.modifiers.ty(&[B32])?;
        }
        self.apply(
            Function::new(Operation::ConvertPack(width), ty),
            if width < 16 { 3 } else { 2 },
        )
    }

    fn required_space(&mut self) -> Result<Space> {
        self.modifiers
            .space()
            .map_or_else(|| self.modifiers.missing("a state space"), Ok)
    }

    pub(super) fn cvta(&mut self) -> Result<()> {
        let operation = if self.modifiers.take("to") {
            Operation::Sub
        } else {
            Operation::Add
        };
        let (space, ty) = (self.required_space()?, self.modifiers.ty(&[U64, U32])?);
        if ty == U32 {
            self.lacking = true;
            return Ok(());
        }
        let (dst, src) = (self.destination(ty)?, self.source(ty)?);
        match space.generic_offset() {
            0 => self.compute(Operation::Move, ty, dst, &[src]),
            window => {
                let window = self.bits(window, ty);
                self.compute(operation, ty, dst, &[src, window]);
            }
        }
        Ok(())
    }

    pub(super) fn isspacep(&mut self) -> Result<()> {
        let space = self.required_space()?;
        let dst = self.destination(Pred)?;
        if self.next_register_type().is_some_and(|ty| ty.bytes() == 4) {
            self.lacking = true;
            return Ok(());
        }
        let address = self.source(U64)?;
        let mut inside = self.value(Operation::InSpace(space), U64, &[address]);
        // Constant variables lie among the global ones, so only their own addresses tell them apart.
        if matches!(space, Space::Global | Space::Const) {
            let (test, combine) = if space == Space::Const {
                (Comparison::LT, Operation::Or)
            } else {
                (Comparison::GE, Operation::And)
            };
            for (index, variable) in self.module.variables.iter().enumerate() {
                if variable.declaration.storage == Storage::Memory(Space::Const) {
                    let start = self.constant(
                        Constant::Address(Symbol::Variable(VariableId::new(index))),
                        U64,
                    );
                    let src = [
                        self.value(Operation::Sub, U64, &[address, start]),
                        self.bits(variable.declaration.size, U64),
                    ];
                    let src = [inside, self.value(Operation::Compare(test), U64, &src)];
                    inside = self.value(combine, Pred, &src);
                }
            }
        }
        self.compute(Operation::Move, Pred, dst, &[inside]);
        Ok(())
    }
}
