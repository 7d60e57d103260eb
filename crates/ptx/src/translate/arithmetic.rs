//! Instructions that compute one value from others: which types and modifiers each takes.

use super::Translator;
use crate::ir::{Action, Reg, Regs};
use crate::math::{self, Class, Comparison, Flags, Function, Operation, Rounding};
use crate::parse::{Result, Token, invalid};
use crate::types::Type::{self, *};

const INTEGERS: &[Type] = &[S32, U32, S64, U64, S16, U16];
const INTEGERS_AND_PACKED: &[Type] = &[S32, U32, S64, U64, S16, U16, S16x2, U16x2, S8x4, U8x4];
const WORDS: &[Type] = &[S32, U32];
const LONG_INTEGERS: &[Type] = &[S32, U32, S64, U64];
const LOGICAL: &[Type] = &[B32, B64, B16, Pred];
const REALS: &[Type] = &[F32, F64];
const FLOATS: &[Type] = &[F32, F64, F16, BF16, F16x2, BF16x2, F32x2];
const SCALARS: &[Type] = &[S32, U32, B32, F32, S64, U64, B64, F64, S16, U16, B16];

/// The selectors of each special mode of `prmt`, for each value of its last operand.
const PERMUTATIONS: [(&str, &[u16; 4]); 6] = [
    ("f4e", &[0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", &[0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", &[0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", &[0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", &[0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", &[0x1010, 0x3232, 0x1010, 0x3232]),
];

impl<'a> Translator<'a> {
    pub(super) fn arithmetic(&mut self, opcode: Token<'a>) -> Result<()> {
        use Operation::*;
        let is_float = self.modifiers.peek_type().is_some_and(Type::is_float);
        let (operation, types, arity): (_, &[Type], _) = match opcode.text {
            "selp" => (Select, SCALARS, 3),
            _ if is_float => return self.float(opcode),
            "add" | "sub" | "addc" | "subc" => return self.sum(opcode.text),
            "mul" | "mad" | "madc" | "mul24" | "mad24" => return self.product(opcode.text),
            "lop3" => return self.lop3(),
            "div" => (Div, INTEGERS, 2),
            "rem" => (Rem, INTEGERS, 2),
            "abs" => (Abs, &[S32, S64, S16], 1),
            "neg" => (Neg, &[S32, S64, S16, S8x4], 1),
            "min" => (Min, INTEGERS_AND_PACKED, 2),
            "max" => (Max, INTEGERS_AND_PACKED, 2),
            "sad" => (Sad, INTEGERS, 3),
            "and" => (And, LOGICAL, 2),
            "or" => (Or, LOGICAL, 2),
            "xor" => (Xor, LOGICAL, 2),
            "not" => (Not, LOGICAL, 1),
            "cnot" => (LogicalNot, &[B32, B64, B16], 1),
            "shl" => (Shl, &[B32, B64, B16], 2),
            "shr" => (Shr, &[S32, U32, B32, S64, U64, B64, S16, U16, B16], 2),
            "shf" => (
                self.modifiers
                    .must_choose(&[("l", FunnelLeft), ("r", FunnelRight)])?,
                &[B32],
                3,
            ),
            "prmt" => (Permute(self.modifiers.choose(&PERMUTATIONS)), &[B32], 3),
            "popc" => (PopCount, &[B32, B64], 1),
            "clz" => (LeadingZeros, &[B32, B64], 1),
            "brev" => (Reverse, &[B32, B64], 1),
            "bfind" => (FindHighest, LONG_INTEGERS, 1),
            "fns" => (FindNth, &[B32], 3),
            "bfe" => (FieldExtract, LONG_INTEGERS, 3),
            "bfi" => (FieldInsert, &[B32, B64], 4),
            "bmsk" => (FieldMask, &[B32], 2),
            "szext" => (ExtendField, WORDS, 2),
            "dp4a" => (Dot4, WORDS, 3),
            "dp2a" => (Dot2, WORDS, 3),
            _ => return self.video(opcode),
        };
        let mut function = Function::new(operation, self.modifiers.ty(types)?);
        function.flags = match operation {
            Min | Max if matches!(function.ty, S32 | S16x2 | S8x4) => {
                self.modifiers.flags(&[Flags::RELU])
            }
            FindHighest => self.modifiers.flags(&[Flags::SHIFT_AMOUNT]),
            FunnelLeft | FunnelRight | FieldMask | ExtendField => self
                .modifiers
                .must_choose(&[("clamp", Flags::CLAMP), ("wrap", Flags::NONE)])?,
            Dot2 => self
                .modifiers
                .must_choose(&[("hi", Flags::HIGH), ("lo", Flags::NONE)])?,
            _ => Flags::NONE,
        };
        if matches!(operation, Dot2 | Dot4) {
            function.from = self.modifiers.ty(WORDS)?;
        }
        self.apply(function, arity)
    }

    /// Reads a destination and `arity` sources, and computes the one from the others.
    pub(super) fn apply(&mut self, function: Function, arity: usize) -> Result<()> {
        let dst = self.destination(function.result_type())?;
        let src = self.operands_of(&function, arity)?;
        self.emit(Action::Compute(function), &[dst], &src);
        Ok(())
    }

    fn operands_of(&mut self, function: &Function, arity: usize) -> Result<Regs<4>> {
        let mut src = Regs::new(&[]);
        for index in 0..arity {
            src.push(self.source(function.operand_type(index))?);
        }
        Ok(src)
    }

    fn float(&mut self, opcode: Token<'a>) -> Result<()> {
        use Operation::*;
        let classes = [
            ("finite", Class::Finite),
            ("infinite", Class::Infinite),
            ("number", Class::Number),
            ("notanumber", Class::NotANumber),
            ("normal", Class::Normal),
            ("subnormal", Class::Subnormal),
        ];
        let (operation, types, arity): (_, &[Type], _) = match opcode.text {
            "fma" => (Mad, FLOATS, 3),
            "add" => (Add, FLOATS, 2),
            "mul" => (Mul, FLOATS, 2),
            "sub" => (Sub, FLOATS, 2),
            "mad" => (Mad, REALS, 3),
            "div" => (Div, REALS, 2),
            "abs" => (Abs, FLOATS, 1),
            "neg" => (Neg, FLOATS, 1),
            "min" => (Min, FLOATS, 2),
            "max" => (Max, FLOATS, 2),
            "rcp" => (Rcp, REALS, 1),
            "sqrt" => (Sqrt, REALS, 1),
            "rsqrt" => (Rsqrt, REALS, 1),
            "sin" => (Sin, &[F32], 1),
            "cos" => (Cos, &[F32], 1),
            "lg2" => (Lg2, &[F32], 1),
            "ex2" => (Ex2, &[F32, F16, BF16, F16x2, BF16x2], 1),
            "tanh" => (Tanh, &[F32, F16, BF16, F16x2, BF16x2], 1),
            "copysign" => (CopySign, REALS, 2),
            "testp" => (Test(self.modifiers.must_choose(&classes)?), REALS, 1),
            other => {
                return invalid(
                    opcode.at,
                    format!("`{other}` is not an instruction on floating-point numbers"),
                );
            }
        };
        let ty = self.modifiers.ty(types)?;
        let is_half = ty.element().bytes() == 2;
        let flags = self.modifiers.flags(match (operation, ty) {
            (Rcp | Rsqrt, _) | (Div | Sqrt | Sin | Cos | Lg2 | Ex2, F32) | (Ex2, _) => {
                &[Flags::APPROX, Flags::FTZ]
            }
            (Tanh, _) => &[Flags::APPROX],
            (_, F64) | (CopySign | Test(_), _) => &[],
            (Mad, _) if is_half => &[Flags::FTZ, Flags::SAT, Flags::RELU],
            (Add | Sub | Mul | Mad, _) => &[Flags::FTZ, Flags::SAT],
            (Min | Max, _) => &[Flags::FTZ, Flags::NAN, Flags::XORSIGN, Flags::ABS],
            _ => &[Flags::FTZ],
        });
        let exact = !(flags.has(Flags::APPROX)
            || operation == Div && ty == F32 && self.modifiers.take("full"));
        let rounding = match operation {
            Add | Sub | Mul => self.modifiers.rounding(),
            Mad | Div | Rcp | Sqrt if exact => Some(
                self.modifiers
                    .rounding()
                    .map_or_else(|| self.modifiers.missing("a rounding mode"), Ok)?,
            ),
            Rsqrt | Sin | Cos | Lg2 | Ex2 | Tanh if exact => {
                return self.modifiers.missing("`.approx`");
            }
            _ => None,
        };
        let function = Function {
            rounding: rounding.unwrap_or(Rounding::Nearest),
            flags,
            ..Function::new(operation, ty)
        };

        let dst = self.destination(function.result_type())?;
        let mut src = Regs::<4>::new(&[]);
        if ty == F32 && matches!(operation, Add | Sub | Mad) && self.modifiers.peek_type().is_some()
        {
            // In mixed precision, all operands but the last are halves.
            let half = self.modifiers.ty(&[F16, BF16])?;
            for _ in 1..arity {
                let operand = self.source(half)?;
                src.push(self.value_of(Function::convert(F32, half), &[operand]));
            }
            src.push(self.source(ty)?);
        } else {
            src = self.operands_of(&function, arity)?;
        }
        if matches!(operation, Min | Max) && ty == F32 && self.has_operand() {
            src = Regs::new(&[self.value_of(function, &src), self.source(ty)?]);
        }
        self.emit(Action::Compute(function), &[dst], &src);
        Ok(())
    }

    fn sum(&mut self, opcode: &str) -> Result<()> {
        let (adds, carry_in, carry_out) = (
            opcode.starts_with("add"),
            opcode.ends_with('c'),
            self.modifiers.take("cc"),
        );
        let operation = if adds { Operation::Add } else { Operation::Sub };
        if !carry_in && !carry_out {
            let ty = self
                .modifiers
                .ty_if(|ty| INTEGERS_AND_PACKED.contains(&ty) && (adds || !ty.is_pair()))?;
            let saturates =
                ty == S32 || ty.bytes() == 4 && self.module.version() > super::NEWEST_KNOWN;
            let flags = self
                .modifiers
                .flags(if saturates { &[Flags::SAT] } else { &[] });
            return self.apply(
                Function {
                    flags,
                    ..Function::new(operation, ty)
                },
                2,
            );
        }
        let ty = self.modifiers.ty(LONG_INTEGERS)?;
        let (dst, terms) = (self.destination(ty)?, [self.source(ty)?, self.source(ty)?]);
        self.with_carry(
            Function::new(operation, ty),
            dst,
            terms,
            (carry_in, carry_out),
        );
        Ok(())
    }

    fn with_carry(
        &mut self,
        sum: Function,
        dst: Reg,
        [a, b]: [Reg; 2],
        (carry_in, carry_out): (bool, bool),
    ) {
        let (total, overflow) = match sum.operation {
            Operation::Add => (Operation::AddCarry, Operation::CarryOut),
            _ => (Operation::SubBorrow, Operation::BorrowOut),
        };
        let src = [
            a,
            b,
            if carry_in {
                self.carry
            } else {
                self.bits((total == Operation::SubBorrow).into(), U32)
            },
        ];
        let carried = carry_out.then(|| self.value(overflow, sum.ty, &src));
        self.compute(total, sum.ty, dst, &src);
        if let Some(carried) = carried {
            self.compute(Operation::Move, U32, self.carry, &[carried]);
        }
    }

    fn product(&mut self, opcode: &str) -> Result<()> {
        use Operation::*;
        let carries = (
            opcode == "madc",
            opcode.starts_with("mad") && self.modifiers.take("cc"),
        );
        let parts = [("lo", Mul), ("hi", MulHigh), ("wide", MulWide)];
        let short = opcode.ends_with("24");
        let part = self.modifiers.must_choose(
            &parts[..if short || carries != (false, false) {
                2
            } else {
                3
            }],
        )?;
        let ty = self.modifiers.ty(if short {
            WORDS
        } else if part == MulWide {
            &[S32, U32, S16, U16]
        } else {
            INTEGERS
        })?;
        let mut product = Function::new(if short { Mul24 } else { part }, ty);
        if short && part == MulHigh {
            product.flags = Flags::HIGH;
        }
        if opcode.starts_with("mul") {
            return self.apply(product, 2);
        }
        match (product.operation, carries) {
            (Mul, (false, false)) => return self.apply(Function::new(Mad, ty), 3),
            (MulWide, _) => return self.apply(Function::new(MadWide, ty), 3),
            _ => {}
        }
        let flags = self.modifiers.flags(if ty == S32 && part == MulHigh {
            &[Flags::SAT]
        } else {
            &[]
        });
        let sum = Function {
            flags,
            ..Function::new(Add, ty)
        };
        let dst = self.destination(ty)?;
        let factors = self.operands_of(&product, 2)?;
        let terms = [self.value_of(product, &factors), self.source(ty)?];
        match carries {
            (false, false) => self.emit(Action::Compute(sum), &[dst], &terms),
            _ => self.with_carry(sum, dst, terms, carries),
        }
        Ok(())
    }

    fn lop3(&mut self) -> Result<()> {
        let combine = self
            .modifiers
            .choose(&[("and", Operation::And), ("or", Operation::Or)]);
        let ty = self.modifiers.ty(&[B32])?;
        let dst = self.destination(ty)?;
        let predicate = match combine {
            Some(_) if !self.cursor.at(b'|') => return self.cursor.expected("`|` and a predicate"),
            Some(_) => self.second_destination()?,
            None => None,
        };
        let src = [self.source(ty)?, self.source(ty)?, self.source(ty)?];
        self.next_operand()?;
        let table = self.cursor.integer_expression()? as u8;
        self.compute(Operation::Lop3(table), ty, dst, &src);
        if let (Some(combine), Some(predicate)) = (combine, predicate) {
            let zero = self.bits(0, ty);
            let src = [
                self.value(Operation::Compare(Comparison::NE), ty, &[dst, zero]),
                self.source(Pred)?,
            ];
            self.compute(combine, Pred, predicate, &src);
        }
        Ok(())
    }

    /// The comparison of `setp` and `set`, on the next type.
    fn comparison(&mut self) -> Result<(Function, Option<Operation>)> {
        let ty = self
            .modifiers
            .ty_if(|ty| SCALARS.contains(&ty) || matches!(ty.element(), F16 | BF16))?;
        let compare = Function::new(Operation::Compare(self.modifiers.comparison(ty)?), ty);
        let flags = self
            .modifiers
            .flags(if ty.is_float() { &[Flags::FTZ] } else { &[] });
        let flags = if ty == F64 { Flags::NONE } else { flags };
        let combine = self.modifiers.choose(&[
            ("and", Operation::And),
            ("or", Operation::Or),
            ("xor", Operation::Xor),
        ]);
        Ok((Function { flags, ..compare }, combine))
    }

    /// Reads the sources of a comparison. Its outcomes are those of the two halves of a pair, or else
    /// the outcome and its opposite.
    fn outcomes(&mut self, compare: Function, combine: Option<Operation>) -> Result<[Reg; 2]> {
        let src = self.operands_of(&compare, 2)?;
        let each = Function {
            ty: compare.ty.element(),
            ..compare
        };
        let first = self.value_of(each, &src);
        let second = if compare.ty.is_pair() {
            let high = Function::extract(B16, B32, 1);
            let src = [
                self.value_of(high, &src[..1]),
                self.value_of(high, &src[1..]),
            ];
            self.value_of(each, &src)
        } else {
            self.value(Operation::Not, Pred, &[first])
        };
        let Some(combine) = combine else {
            return Ok([first, second]);
        };
        let other = self.source(Pred)?;
        Ok([first, second].map(|outcome| self.value(combine, Pred, &[outcome, other])))
    }

    pub(super) fn setp(&mut self) -> Result<()> {
        let (compare, combine) = self.comparison()?;
        let (first, second) = (self.destination(Pred)?, self.second_destination()?);
        if combine.is_none() && second.is_none() && !compare.ty.is_pair() {
            let src = self.operands_of(&compare, 2)?;
            self.emit(Action::Compute(compare), &[first], &src);
            return Ok(());
        }
        for (dst, outcome) in [Some(first), second]
            .into_iter()
            .flatten()
            .zip(self.outcomes(compare, combine)?)
        {
            self.compute(Operation::Move, Pred, dst, &[outcome]);
        }
        Ok(())
    }

    pub(super) fn set(&mut self) -> Result<()> {
        let ty = self
            .modifiers
            .ty(&[U32, S32, F32, U16, S16, F16, BF16, F16x2, BF16x2])?;
        let (compare, combine) = self.comparison()?;
        let dst = self.destination(ty)?;
        let outcomes = self.outcomes(compare, combine)?;
        let yes = if ty.is_float() {
            math::from_f64(ty, 1.0)
        } else {
            u32::MAX.into()
        };
        let (yes, no) = (self.bits(yes, ty), self.bits(0, ty));
        if compare.ty.is_pair() {
            let halves =
                outcomes.map(|outcome| self.value(Operation::Select, B16, &[yes, no, outcome]));
            self.join(B32, dst, &halves);
        } else {
            self.compute(Operation::Select, ty, dst, &[yes, no, outcomes[0]]);
        }
        Ok(())
    }

    pub(super) fn slct(&mut self) -> Result<()> {
        let (ty, sign_type) = (self.modifiers.ty(SCALARS)?, self.modifiers.ty(&[S32, F32])?);
        let flags = self
            .modifiers
            .flags(if sign_type == F32 { &[Flags::FTZ] } else { &[] });
        let (dst, a, b) = (self.destination(ty)?, self.source(ty)?, self.source(ty)?);
        let compared = [self.source(sign_type)?, self.bits(0, sign_type)];
        let outcome = self.value_of(
            Function {
                flags,
                ..Function::new(Operation::Compare(Comparison::GE), sign_type)
            },
            &compared,
        );
        self.compute(Operation::Select, ty, dst, &[a, b, outcome]);
        Ok(())
    }
}
