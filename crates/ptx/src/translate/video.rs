//! The video instructions, whose operands may name bytes and halves of their registers.

use super::Translator;
use crate::ir::{Action, Reg};
use crate::math::{Flags, Function, Operation, Primary, Secondary, Sign, Video};
use crate::parse::{Kind, Result, Token, invalid};
use crate::types::Type::{self, B32, S32, U32};

/// A suffix such as `.b3` or `.h10`.
struct Selector {
    bits: u8,
    /// Lowest first.
    indices: Vec<u8>,
}

impl<'a> Translator<'a> {
    pub(super) fn video(&mut self, opcode: Token<'a>) -> Result<()> {
        let stem = opcode.text.trim_end_matches(['2', '4']);
        let (count, bits) = match &opcode.text[stem.len()..] {
            "4" => (4, 8),
            "2" => (2, 16),
            _ => (1, 32),
        };
        let mut primary = match (stem, count) {
            ("vadd", _) => Primary::Add,
            ("vsub", _) => Primary::Sub,
            ("vavrg", 2..) => Primary::Average,
            ("vabsdiff", _) => Primary::AbsDiff,
            ("vmin", _) => Primary::Min,
            ("vmax", _) => Primary::Max,
            ("vset", _) => Primary::Set(self.modifiers.comparison(S32)?),
            ("vshl", 1) => Primary::ShiftLeft,
            ("vshr", 1) => Primary::ShiftRight,
            ("vmad", 1) => Primary::Mad {
                sign: (self.modifiers.choose(&[("po", Sign::PlusOne)])).unwrap_or(Sign::Plus),
                scale: (self.modifiers.choose(&[("shr7", 7), ("shr15", 15)])).unwrap_or(0),
            },
            _ => return invalid(opcode.at, format!("unknown instruction `{}`", opcode.text)),
        };
        let mut flags = self.modifiers.flags(&[Flags::SAT]);
        if matches!(primary, Primary::ShiftLeft | Primary::ShiftRight) {
            let modes = [("clamp", Flags::CLAMP), ("wrap", Flags::NONE)];
            flags = flags.with(self.modifiers.must_choose(&modes)?);
        }
        let secondary = self.modifiers.choose(&[
            ("add", Secondary::Add),
            ("min", Secondary::Min),
            ("max", Secondary::Max),
        ]);
        let mut is_signed = stem != "vset" && self.modifiers.ty(&[S32, U32])? == S32;
        let (ty, from) = (
            self.modifiers.ty(&[S32, U32])?,
            self.modifiers.ty(&[S32, U32])?,
        );

        let dst = self.destination(B32)?;
        let written = self.selector(count, 1, 1..=count)?;
        let (is_a_negated, a) = self.signed_source(primary)?;
        let a_parts = self.selector(count, count.min(2), count..=count)?;
        let (is_b_negated, b) = self.signed_source(primary)?;
        let b_parts = self.selector(count, count.min(2), count..=count)?;
        let has_c = count > 1 || stem == "vmad" || secondary.is_some() || written.is_some();
        let (is_c_negated, c) = match has_c {
            true => self.signed_source(primary)?,
            false => (false, self.bits(0, B32)),
        };
        if let Primary::Mad { sign, .. } = &mut primary {
            if is_a_negated != is_b_negated {
                *sign = Sign::MinusProduct;
            } else if is_c_negated {
                *sign = Sign::MinusAddend;
            }
            is_signed = [ty, from].contains(&S32) || !matches!(sign, Sign::Plus | Sign::PlusOne);
        }

        let video = Video {
            primary,
            secondary: secondary.unwrap_or(Secondary::Merge),
            is_scalar: count == 1,
            bits: written.as_ref().map_or(bits, |it| it.bits),
            elements: written.map_or((1 << count) - 1, |it| {
                it.indices.iter().fold(0, |set, index| set | 1 << index)
            }),
        };
        let function = Function {
            from,
            flags: flags.with(if is_signed {
                Flags::SIGNED
            } else {
                Flags::NONE
            }),
            ..Function::new(Operation::Video(video), ty)
        };
        let src = [
            a_parts.map_or(a, |parts| self.select(&parts, ty, a, [a, b])),
            b_parts.map_or(b, |parts| self.select(&parts, from, b, [a, b])),
            c,
        ];
        self.emit(Action::Compute(function), &[dst], &src);
        Ok(())
    }

    /// A source, and whether `vmad` is to negate it.
    fn signed_source(&mut self, primary: Primary) -> Result<(bool, Reg)> {
        self.next_operand()?;
        let is_negated = matches!(primary, Primary::Mad { .. }) && self.cursor.eat(b'-');
        Ok((is_negated, self.read(B32, false)?))
    }

    /// Any suffix of an operand, in an instruction on `count` elements. It picks among those of so many
    /// `registers`.
    fn selector(
        &mut self,
        count: usize,
        registers: usize,
        lengths: std::ops::RangeInclusive<usize>,
    ) -> Result<Option<Selector>> {
        if self.cursor.token.kind != Kind::Dotted {
            return Ok(None);
        }
        let (size, digits) = self.cursor.token.text.as_bytes().split_at(1);
        let bits = match (size, count) {
            (b"b", 1 | 4) => 8,
            (b"h", 1 | 2) => 16,
            _ => u8::MAX,
        };
        let indices: Vec<u8> = digits
            .iter()
            .rev()
            .map(|it| it.wrapping_sub(b'0'))
            .collect();
        let is_inside = |&index: &u8| index < registers as u8 * 32 / bits;
        if !lengths.contains(&indices.len()) || !indices.iter().all(is_inside) {
            return self.cursor.expected("a choice of bytes or halves");
        }
        self.cursor.advance();
        Ok(Some(Selector { bits, indices }))
    }

    /// One part of `own`, extended as a `ty`, or else several from among those of `both`.
    fn select(&mut self, parts: &Selector, ty: Type, own: Reg, [a, b]: [Reg; 2]) -> Reg {
        let bits = u64::from(parts.bits);
        if let [index] = parts.indices[..] {
            let src = [own, self.word(u64::from(index) * bits), self.word(bits)];
            return self.value(Operation::FieldExtract, ty, &src);
        }
        let bytes = |&index: &u8| u64::from(index) * bits / 8..u64::from(index + 1) * bits / 8;
        let choice = parts.indices.iter().flat_map(bytes);
        let choice = self.word(choice.rfold(0, |all, byte| all << 4 | byte));
        self.value(Operation::Permute(None), B32, &[a, b, choice])
    }
}
