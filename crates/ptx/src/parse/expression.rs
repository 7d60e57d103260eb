//! Literals and constant expressions, which follow C on 64-bit integers and doubles.

use super::{Cursor, Kind, Result, TextPosition, invalid};
use crate::types::Type;
use crate::{limits, math};

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    /// A `0f` literal, whose bits must survive even if it is a NaN.
    Single(f32),
    Double(f64),
}

impl Number {
    fn integer(self) -> Option<u64> {
        match self {
            Number::Signed(value) => Some(value as u64),
            Number::Unsigned(value) => Some(value),
            Number::Single(_) | Number::Double(_) => None,
        }
    }

    fn float(self) -> f64 {
        match self {
            Number::Signed(value) => value as f64,
            Number::Unsigned(value) => value as f64,
            Number::Single(value) => value.into(),
            Number::Double(value) => value,
        }
    }

    /// The bits of this number as a value of type `ty`.
    pub fn bits(self, ty: Type, at: TextPosition) -> Result<u64> {
        Ok(match (self, self.integer(), ty) {
            (Number::Single(value), _, Type::F32 | Type::B32) => value.to_bits().into(),
            (_, _, Type::F32) | (_, None, Type::B32) => (self.float() as f32).to_bits().into(),
            (_, _, Type::F64) | (_, None, Type::B64) => self.float().to_bits(),
            (_, None, Type::F16 | Type::BF16) => math::from_f64(ty, self.float()),
            (_, Some(value), Type::Pred) => math::predicate(value != 0),
            (_, Some(value), _) => ty.truncate(value),
            (_, None, _) => {
                return invalid(at, format!("a floating-point number cannot be a `.{ty}`"));
            }
        })
    }

    fn parse(text: &str) -> Option<Number> {
        let (prefix, rest) = text.split_at(text.len().min(2));
        let (digits, radix) = match prefix {
            "0f" | "0F" if rest.len() == 8 => {
                return u32::from_str_radix(rest, 16)
                    .ok()
                    .map(|bits| Number::Single(f32::from_bits(bits)));
            }
            "0d" | "0D" if rest.len() == 16 => {
                return u64::from_str_radix(rest, 16)
                    .ok()
                    .map(|bits| Number::Double(f64::from_bits(bits)));
            }
            "0x" | "0X" => (rest, 16),
            "0b" | "0B" => (rest, 2),
            _ if text.contains(['.', 'e', 'E']) => return text.parse().ok().map(Number::Double),
            _ if text.starts_with('0') => (text, 8),
            _ => (text, 10),
        };
        let unsigned = digits.strip_suffix('U');
        let value = u64::from_str_radix(unsigned.unwrap_or(digits), radix).ok()?;
        Some(match i64::try_from(value) {
            Ok(value) if unsigned.is_none() => Number::Signed(value),
            _ => Number::Unsigned(value),
        })
    }
}

/// Binary operators and how tightly each binds. A longer spelling precedes its prefix.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("==", 6),
    ("!=", 6),
    ("<=", 7),
    (">=", 7),
    ("<<", 8),
    (">>", 8),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

impl Cursor<'_> {
    pub fn expression(&mut self) -> Result<Number> {
        self.conditional(0)
    }

    pub fn integer_expression(&mut self) -> Result<u64> {
        let at = self.token.at;
        self.expression()?.bits(Type::U64, at)
    }

    /// A single integer literal that is at most `limit`.
    pub fn literal(&mut self, what: &str, limit: u64) -> Result<u64> {
        let token = self.expect_kind(Kind::Number, what)?;
        match Number::parse(token.text).and_then(Number::integer) {
            Some(value) if value <= limit => Ok(value),
            _ => invalid(
                token.at,
                format!("{what} must be a whole number up to the limit of {limit}"),
            ),
        }
    }

    pub fn literal_u32(&mut self, what: &str) -> Result<u32> {
        Ok(self.literal(what, u32::MAX.into())? as u32)
    }

    fn conditional(&mut self, depth: usize) -> Result<Number> {
        let condition = self.binary(1, depth)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let yes = self.conditional(depth + 1)?;
        self.expect(b':')?;
        let no = self.conditional(depth + 1)?;
        Ok(if condition.float() != 0.0 { yes } else { no })
    }

    fn binary(&mut self, weakest: u8, depth: usize) -> Result<Number> {
        let mut left = self.unary(depth)?;
        while let Kind::Punctuation(first) = self.token.kind
            && !matches!(first, b',' | b';' | b']')
            && let ahead = [first, self.following()]
            && let Some(&(operator, strength)) = OPERATORS
                .iter()
                .find(|(text, _)| ahead.starts_with(text.as_bytes()))
            && strength >= weakest
        {
            let at = self.advance().at;
            if operator.len() == 2 {
                self.advance();
            }
            let right = self.binary(strength + 1, depth + 1)?;
            let Some(result) = apply(operator, left, right) else {
                return invalid(
                    at,
                    format!("`{operator}` cannot be applied to these numbers"),
                );
            };
            left = result;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: usize) -> Result<Number> {
        let token = self.token;
        if depth > limits::EXPRESSION_DEPTH {
            return invalid(
                token.at,
                format!(
                    "an expression nests deeper than the limit of {}",
                    limits::EXPRESSION_DEPTH
                ),
            );
        }
        let number = match token.kind {
            Kind::Number => Number::parse(token.text),
            Kind::Dotted if token.text.starts_with(|c: char| c.is_ascii_digit()) => {
                Number::parse(&format!("0.{}", token.text))
            }
            Kind::Name if token.text == "WARP_SZ" => Some(Number::Signed(32)),
            Kind::Punctuation(b'(') => return self.parenthesized(depth + 1),
            Kind::Punctuation(sign @ (b'+' | b'-' | b'!' | b'~')) => {
                self.advance();
                return Ok(match (sign, self.unary(depth + 1)?) {
                    (b'+', number) => number,
                    (b'-', Number::Signed(value)) => Number::Signed(value.wrapping_neg()),
                    (b'-', Number::Unsigned(value)) => Number::Unsigned(value.wrapping_neg()),
                    (b'-', Number::Single(value)) => Number::Single(-value),
                    (b'-', Number::Double(value)) => Number::Double(-value),
                    (b'!', number) => Number::Signed((number.float() == 0.0).into()),
                    (_, number) => Number::Unsigned(!number.bits(Type::U64, token.at)?),
                });
            }
            _ => return self.expected("a number"),
        };
        self.advance();
        number.map_or_else(
            || invalid(token.at, format!("`{}` is not a valid number", token.text)),
            Ok,
        )
    }

    /// A cast or a subexpression.
    fn parenthesized(&mut self, depth: usize) -> Result<Number> {
        let at = self.advance().at;
        let signed = self.eat_dotted("s64");
        if signed || self.eat_dotted("u64") {
            self.expect(b')')?;
            let bits = self.unary(depth)?.bits(Type::U64, at)?;
            return Ok(if signed {
                Number::Signed(bits as i64)
            } else {
                Number::Unsigned(bits)
            });
        }
        let inner = self.conditional(depth)?;
        self.expect(b')')?;
        Ok(inner)
    }
}

fn apply(operator: &str, left: Number, right: Number) -> Option<Number> {
    let truth = |holds: bool| Some(Number::Signed(holds.into()));
    let signed = matches!((left, right), (Number::Signed(_), Number::Signed(_)));
    let integers = left.integer().zip(right.integer());
    let ordering = match integers {
        Some((a, b)) if signed => Some((a as i64).cmp(&(b as i64))),
        Some((a, b)) => Some(a.cmp(&b)),
        None => left.float().partial_cmp(&right.float()),
    };
    match operator {
        "==" => return truth(ordering?.is_eq()),
        "!=" => return truth(ordering?.is_ne()),
        "<" => return truth(ordering?.is_lt()),
        "<=" => return truth(ordering?.is_le()),
        ">" => return truth(ordering?.is_gt()),
        ">=" => return truth(ordering?.is_ge()),
        _ => {}
    }
    let Some((a, b)) = integers else {
        let (a, b) = (left.float(), right.float());
        return Some(Number::Double(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return None,
        }));
    };
    let bits = match operator {
        "||" => return truth(a != 0 || b != 0),
        "&&" => return truth(a != 0 && b != 0),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "<<" => a.unbounded_shl(b as u32),
        ">>" if matches!(left, Number::Signed(_)) => (a as i64).unbounded_shr(b as u32) as u64,
        ">>" => a.unbounded_shr(b as u32),
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" if signed => (a as i64).checked_div(b as i64)? as u64,
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    Some(if signed {
        Number::Signed(bits as i64)
    } else {
        Number::Unsigned(bits)
    })
}
