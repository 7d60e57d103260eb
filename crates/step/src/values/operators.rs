//! Arithmetic and comparisons on numbers, by the rules of C.

use std::cmp::Ordering;

use ocannl_debug_trace::op::{Element, Number};

use super::{Type, Value};
use crate::Result;

pub type Typed = (Element, Number);

pub fn truth(holds: bool) -> Value {
    Value::of_bits(Type::bool(), holds.into())
}

/// The type that two operands are converted to.
fn common(a: Element, b: Element) -> Element {
    use Element::*;
    let promoted = |it: Element| match it {
        F16 | BF16 => F32,
        _ if it.size() < 4 => I32,
        _ => it,
    };
    let is_either = |it: &Element| [promoted(a), promoted(b)].contains(it);
    [F64, F32, U64, I64, U32]
        .into_iter()
        .find(is_either)
        .unwrap_or(I32)
}

fn bits_as(number: Number, element: Element) -> u64 {
    match (element, number) {
        (Element::F64, _) => number.to_f64().to_bits(),
        (Element::F32, _) => (number.to_f64() as f32).to_bits().into(),
        (_, Number::Int(value)) => value as u64,
        _ => number.to_f64() as i128 as u64,
    }
}

pub fn convert(number: Number, element: Element) -> Result<Value> {
    if matches!(element, Element::F16 | Element::BF16) {
        return Err(format!(
            "a number cannot be converted to {element}; cast a pointer to it instead"
        ));
    }
    Ok(Value::integer(element, bits_as(number, element).into()))
}

pub fn binary(operator: &str, (left, a): Typed, (right, b): Typed) -> Result<Value> {
    let is_shift = matches!(operator, "<<" | ">>");
    let element = common(left, if is_shift { left } else { right });
    let [a, b] = [a, b].map(|it| element.number(bits_as(it, element)));
    let order = match (a, b) {
        (Number::Int(a), Number::Int(b)) => Some(a.cmp(&b)),
        _ => a.to_f64().partial_cmp(&b.to_f64()),
    };
    let result = match (operator, a, b) {
        ("==", ..) => return Ok(truth(order.is_some_and(Ordering::is_eq))),
        ("!=", ..) => return Ok(truth(!order.is_some_and(Ordering::is_eq))),
        ("<", ..) => return Ok(truth(order.is_some_and(Ordering::is_lt))),
        ("<=", ..) => return Ok(truth(order.is_some_and(Ordering::is_le))),
        (">", ..) => return Ok(truth(order.is_some_and(Ordering::is_gt))),
        (">=", ..) => return Ok(truth(order.is_some_and(Ordering::is_ge))),
        ("/" | "%", _, Number::Int(0)) => return Err("it divides by zero".into()),
        (_, Number::Int(a), Number::Int(b)) => Number::Int(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a.wrapping_mul(b),
            "/" => a / b,
            "%" => a % b,
            "&" => a & b,
            "|" => a | b,
            "^" => a ^ b,
            "<<" => a << b.clamp(0, 64),
            _ => a >> b.clamp(0, 64),
        }),
        ("+", ..) => Number::Float(a.to_f64() + b.to_f64()),
        ("-", ..) => Number::Float(a.to_f64() - b.to_f64()),
        ("*", ..) => Number::Float(a.to_f64() * b.to_f64()),
        ("/", ..) => Number::Float(a.to_f64() / b.to_f64()),
        _ => return Err(format!("`{operator}` needs integers")),
    };
    convert(result, element)
}
