//! Gives an expression its value in one frame of one thread.

use ocannl_debug_trace::op::{Element, Number};

use super::expression::{Expression, Node};
use super::operators::{self, truth};
use super::{Context, Member, Place, Shape, Type, Value};
use crate::Result;

fn is_address(value: &Value) -> bool {
    matches!(value.ty.shape, Shape::Pointer { .. } | Shape::Array { .. })
}

impl Context<'_, '_> {
    pub fn evaluate(&self, expression: &Expression) -> Result<Value> {
        self.node(&expression.0)
    }

    /// Whether a condition is true.
    pub fn holds(&self, condition: &Expression) -> Result<bool> {
        self.is_true(&condition.0)
    }

    fn is_true(&self, node: &Node) -> Result<bool> {
        Ok(self.number(&self.node(node)?)?.1.to_f64() != 0.0)
    }

    fn whole(&self, value: &Value) -> Result<i128> {
        match self.number(value)?.1 {
            Number::Int(value) => Ok(value),
            other => Err(format!("{other} is not an integer")),
        }
    }

    fn node(&self, node: &Node) -> Result<Value> {
        let value = match node {
            Node::Constant(value) => value.clone(),
            Node::Name(name) => self.look_up(name)?,
            Node::Unary('!', operand) => truth(!self.is_true(operand)?),
            Node::Unary(operator, operand) => self.unary(*operator, self.node(operand)?)?,
            Node::Cast(ty, operand) => self.cast(ty, self.node(operand)?)?,
            Node::Binary("&&", both) => truth(self.is_true(&both[0])? && self.is_true(&both[1])?),
            Node::Binary("||", both) => truth(self.is_true(&both[0])? || self.is_true(&both[1])?),
            Node::Binary(operator, both) => {
                self.binary(operator, self.node(&both[0])?, self.node(&both[1])?)?
            }
            Node::Choice(parts) => {
                self.node(&parts[if self.is_true(&parts[0])? { 1 } else { 2 }])?
            }
            Node::Member(whole, name) => {
                // An element of a vector register has a name of its own.
                let own = |it: &Node| match it {
                    Node::Name(register) => self.register(&format!("{register}.{name}")),
                    _ => None,
                };
                own(whole).map_or_else(|| self.member(self.node(whole)?, name), Ok)?
            }
            Node::Index(whole, indices) => {
                let indices = indices.iter().map(|it| self.whole(&self.node(it)?));
                self.index(self.node(whole)?, &indices.collect::<Result<Vec<_>>>()?)?
            }
        };
        self.referent(value)
    }

    fn unary(&self, operator: char, value: Value) -> Result<Value> {
        let with = |operator, other| {
            operators::binary(
                operator,
                self.number(&value)?,
                (Element::I32, Number::Int(other)),
            )
        };
        match (operator, &value.place) {
            ('*', _) => self.index(value, &[0]),
            ('&', &Place::Memory(address)) => Ok(Value::pointer(value.ty, address)),
            ('&', _) => Err("that value is not in memory, and has no address".into()),
            ('-', _) => with("*", -1),
            ('~', _) => with("^", -1),
            _ => with("*", 1),
        }
    }

    fn cast(&self, ty: &std::sync::Arc<Type>, value: Value) -> Result<Value> {
        match (ty.element(), &value.ty.shape) {
            // Bits that have no type are read as the one that is asked for.
            (_, Shape::Untyped) => Ok(Value::of_bits(
                ty.clone(),
                self.bits(&value, value.ty.size)?,
            )),
            (Some(element), _) => operators::convert(self.number(&value)?.1, element),
            (None, _) => Ok(Value::of_bits(ty.clone(), self.whole(&value)? as u128)),
        }
    }

    fn binary(&self, operator: &str, left: Value, right: Value) -> Result<Value> {
        match (operator, is_address(&left), is_address(&right)) {
            ("@", ..) => match (&left.place, u64::try_from(self.whole(&right)?)) {
                (&Place::Memory(address), Ok(count @ 1..)) => {
                    Ok(Value::at(Type::array(left.ty, count), address))
                }
                (Place::Memory(_), _) => Err("`@` needs a positive count".into()),
                _ => Err("`@` needs a value in memory, as in `x[0]@8`".into()),
            },
            ("+" | "-", true, false) => {
                let ((to, address), count) = (self.target(&left)?, self.whole(&right)?);
                let count = if operator == "+" { count } else { -count };
                let address = address.wrapping_add((count as u64).wrapping_mul(to.size.max(1)));
                Ok(Value::pointer(to, address))
            }
            ("+", false, true) => self.binary(operator, right, left),
            ("-", true, true) => {
                let ((to, end), (_, start)) = (self.target(&left)?, self.target(&right)?);
                let distance =
                    i128::from(end.wrapping_sub(start) as i64) / i128::from(to.size.max(1));
                Ok(Value::integer(Element::I64, distance))
            }
            ("*" | "/" | "+", true, _) | ("&", true, true) | ("*" | "/" | "-", _, true) => {
                Err(format!("`{operator}` cannot be used with a pointer there"))
            }
            _ => operators::binary(operator, self.number(&left)?, self.number(&right)?),
        }
    }

    pub(super) fn member(&self, value: Value, name: &str) -> Result<Value> {
        let value = match value.ty.shape {
            Shape::Pointer { .. } => self.index(value, &[0])?,
            _ => value,
        };
        let Shape::Struct(members) = &value.ty.shape else {
            return Err(format!("a `{}` has no members", value.ty.name));
        };
        let Some(member) = members.iter().rfind(|it| it.name == name) else {
            let names = Vec::from_iter(members.iter().map(|it| it.name.as_str())).join(", ");
            return Err(format!(
                "`{}` has no member `{name}`; it has {names}",
                value.ty.name
            ));
        };
        self.member_of(&value, member)
    }

    pub(super) fn member_of(&self, value: &Value, member: &Member) -> Result<Value> {
        let part = value.part(member.ty.clone(), member.offset);
        let Some((low, width)) = member.bits else {
            return Ok(part);
        };
        let top = self.bits(&part, (low + width).div_ceil(8).into())? << (128 - low - width);
        let bits = match member
            .ty
            .element()
            .is_some_and(|it| it.name().starts_with('i'))
        {
            true => (top as i128 >> (128 - width)) as u128,
            false => top >> (128 - width),
        };
        Ok(Value::of_bits(part.ty, bits))
    }

    pub(super) fn index(&self, value: Value, indices: &[i128]) -> Result<Value> {
        if let Some(array) = self.strided(&value) {
            return array?.element(indices);
        }
        let Some((&index, rest)) = indices.split_first() else {
            return Ok(value);
        };
        let element = match (&value.ty.shape, &value.place) {
            (Shape::Array { of, count }, Place::Held(_)) => {
                let index = u64::try_from(index).ok().filter(|it| it < count);
                value.part(
                    of.clone(),
                    index
                        .ok_or("the index is outside the array")?
                        .saturating_mul(of.size),
                )
            }
            _ => {
                let (to, address) = self.target(&value)?;
                if to.size == 0 {
                    return Err(format!(
                        "a `{}` has no size; cast the pointer, as in `(float *)`",
                        to.name
                    ));
                }
                let address = address.wrapping_add((index as u64).wrapping_mul(to.size));
                Value::at(to, address)
            }
        };
        match rest {
            [] => Ok(element),
            _ => self.index(element, rest),
        }
    }
}
