//! Expressions as C writes them, with gdb's `@`, and registers such as `%r12`.

use std::str::FromStr;
use std::sync::Arc;

use ocannl_debug_trace::op::Element;

use super::{Type, Value};
use crate::Result;

/// How deep an expression may nest, where each operator counts.
const DEPTH: usize = 100;

/// The binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An expression that is well formed. Its names are looked up when it is evaluated.
#[derive(Clone)]
pub struct Expression(pub(super) Node);

#[derive(Clone)]
pub(super) enum Node {
    Constant(Value),
    Name(String),
    Unary(char, Box<Node>),
    Cast(Arc<Type>, Box<Node>),
    Binary(&'static str, Box<[Node; 2]>),
    /// `?:`
    Choice(Box<[Node; 3]>),
    Member(Box<Node>, String),
    Index(Box<Node>, Vec<Node>),
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { text, rest: text };
        let node = parser.whole(DEPTH)?;
        match parser.peek() {
            "" => Ok(Self(node)),
            rest if rest.starts_with('=') => {
                parser.fail("an operator: values cannot be changed, and `==` compares")
            }
            _ => parser.fail("an operator"),
        }
    }
}

fn is_in_name(it: char) -> bool {
    it.is_alphanumeric() || "_$#".contains(it)
}

/// A name as an expression has to spell it.
pub fn quoted(name: &str) -> String {
    match name.chars().all(is_in_name) && !name.starts_with(|it: char| it.is_ascii_digit()) {
        true => name.into(),
        false => format!("'{name}'"),
    }
}

/// An expression, ready for `[` or `.` to follow it.
pub fn enclosed(expression: &str) -> String {
    match expression.contains(|it| " *&@+-(?".contains(it)) {
        true => format!("({expression})"),
        false => expression.into(),
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let rest = self.peek().strip_prefix(token);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        match self.eat(token) {
            true => Ok(()),
            false => self.fail(&format!("`{token}`")),
        }
    }

    fn fail<T>(&mut self, wanted: &str) -> Result<T> {
        Err(match self.peek() {
            "" => format!("`{}` ends where it needs {wanted}", self.text.trim()),
            rest => format!("at `{}`, expected {wanted}", rest.trim_end()),
        })
    }

    fn take_while(&mut self, belongs: impl FnMut(char) -> bool) -> &'a str {
        let (text, rest) = (self.rest, self.rest.trim_start_matches(belongs));
        self.rest = rest;
        &text[..text.len() - rest.len()]
    }

    fn deeper(depth: usize) -> Result<usize> {
        (depth.checked_sub(1)).ok_or(format!(
            "the expression nests deeper than the limit of {DEPTH}"
        ))
    }

    fn whole(&mut self, depth: usize) -> Result<Node> {
        let test = self.binary(0, depth)?;
        if !self.eat("?") {
            return Ok(test);
        }
        let depth = Self::deeper(depth)?;
        let first = self.whole(depth)?;
        self.expect(":")?;
        Ok(Node::Choice(Box::new([test, first, self.whole(depth)?])))
    }

    fn binary(&mut self, least: usize, mut depth: usize) -> Result<Node> {
        let mut left = self.unary(depth)?;
        loop {
            let rest = self.peek();
            let all = LEVELS
                .iter()
                .enumerate()
                .flat_map(|(level, them)| them.iter().map(move |&it| (level, it)));
            let longest = all
                .filter(|it| rest.starts_with(it.1))
                .max_by_key(|it| it.1.len());
            let Some((level, operator)) = longest.filter(|it| it.0 >= least) else {
                return Ok(left);
            };
            (self.rest, depth) = (&rest[operator.len()..], Self::deeper(depth)?);
            left = Node::Binary(operator, Box::new([left, self.binary(level + 1, depth)?]));
        }
    }

    fn unary(&mut self, depth: usize) -> Result<Node> {
        let depth = Self::deeper(depth)?;
        if let Some(operator) = self
            .peek()
            .chars()
            .next()
            .filter(|&it| "-+!~*&".contains(it))
        {
            self.rest = &self.rest[1..];
            return Ok(Node::Unary(operator, self.unary(depth)?.into()));
        }
        match self.cast() {
            Some(ty) => Ok(Node::Cast(ty, self.unary(depth)?.into())),
            None => self.postfix(depth),
        }
    }

    /// A number type in parentheses, with up to two stars.
    fn cast(&mut self) -> Option<Arc<Type>> {
        let (inside, rest) = self.peek().strip_prefix('(')?.split_once(')')?;
        let stem = inside.trim_end_matches(|it: char| it == '*' || it.is_whitespace());
        let words = Vec::from_iter(stem.split_whitespace().filter(|&it| it != "const"));
        let (ty, stars) = (Type::named(&words.join(" "))?, inside.matches('*').take(2));
        // A variable may be called `half`.
        rest.trim_start()
            .starts_with(|it| is_in_name(it) || "(-+!~*&%'.".contains(it))
            .then_some(())?;
        self.rest = rest;
        Some(stars.fold(ty, |ty, _| Type::pointer(ty)))
    }

    fn postfix(&mut self, mut depth: usize) -> Result<Node> {
        let mut node = self.primary(depth)?;
        loop {
            if self.eat(".") || self.eat("->") {
                node = Node::Member(node.into(), self.name("a member's name")?);
            } else if self.eat("[") {
                let mut indices = vec![self.whole(depth)?];
                while self.eat(",") {
                    indices.push(self.whole(depth)?);
                }
                self.expect("]")?;
                node = Node::Index(node.into(), indices);
            } else if self.peek().starts_with('(') {
                return self.fail("an operator: functions cannot be called");
            } else {
                return Ok(node);
            }
            depth = Self::deeper(depth)?;
        }
    }

    fn primary(&mut self, depth: usize) -> Result<Node> {
        if self.eat("(") {
            let inner = self.whole(depth)?;
            return self.expect(")").map(|()| inner);
        }
        let digits = self.rest.strip_prefix('.').unwrap_or(self.rest);
        if digits.starts_with(|it: char| it.is_ascii_digit()) {
            return self.number().map(Node::Constant);
        }
        if let &[b'\'', letter, b'\'', ..] = self.rest.as_bytes() {
            self.rest = &self.rest[3..];
            return Ok(Node::Constant(Value::integer(Element::I8, letter.into())));
        }
        let sigil = if self.eat("%") { "%" } else { "" };
        Ok(match &*(sigil.to_owned() + &self.name("a value")?) {
            "true" => Node::Constant(Value::of_bits(Type::bool(), 1)),
            "false" => Node::Constant(Value::of_bits(Type::bool(), 0)),
            name => Node::Name(name.into()),
        })
    }

    fn name(&mut self, wanted: &str) -> Result<String> {
        if self.eat("'") {
            let name = self.take_while(|it| it != '\'');
            return self.expect("'").map(|()| name.into());
        }
        match self.take_while(is_in_name) {
            "" => self.fail(wanted),
            // Variables are known without their namespaces.
            mut name => {
                while self.eat("::") {
                    name = self.take_while(is_in_name);
                }
                Ok(name.into())
            }
        }
    }

    fn number(&mut self) -> Result<Value> {
        let (is_hexadecimal, mut last) = (
            self.rest.starts_with("0x") || self.rest.starts_with("0X"),
            ' ',
        );
        let text = self.take_while(|it| {
            let is_exponent = !is_hexadecimal && "eE".contains(std::mem::replace(&mut last, it));
            it.is_ascii_alphanumeric() || it == '.' || (is_exponent && "+-".contains(it))
        });
        let lower = text.to_ascii_lowercase();
        let digits = lower.trim_end_matches(['u', 'l']);
        let (suffix, bad) = (&lower[digits.len()..], || {
            format!("`{text}` is not a number")
        });
        let whole = match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).map_err(|_| bad())?,
            None if digits.bytes().all(|it| it.is_ascii_digit()) => {
                let radix = if digits.starts_with('0') { 8 } else { 10 };
                u64::from_str_radix(digits, radix).map_err(|_| bad())?
            }
            None => {
                let (element, bits) = match lower.strip_suffix('f') {
                    Some(digits) => (
                        Element::F32,
                        digits.parse().map(|it: f32| it.to_bits().into()),
                    ),
                    None => (Element::F64, lower.parse().map(f64::to_bits)),
                };
                return Ok(Value::integer(element, bits.map_err(|_| bad())?.into()));
            }
        };
        // The first type that holds it, as in C.
        let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
        let element = match whole {
            ..0x8000_0000 if !is_unsigned && !is_long => Element::I32,
            ..=0xffff_ffff if (is_unsigned || is_hexadecimal) && !is_long => Element::U32,
            ..0x8000_0000_0000_0000 if !is_unsigned => Element::I64,
            _ => Element::U64,
        };
        Ok(Value::integer(element, whole.into()))
    }
}
