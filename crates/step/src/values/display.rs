//! Values in words, as gdb writes them, and the parts that an editor unfolds.

use std::ops::Range;

use ocannl_debug_layer::driver::model;
use ocannl_debug_ptx::Space;
use ocannl_debug_trace::op::Number;

use super::expression::{enclosed, quoted};
use super::strided::Strided;
use super::{Context, Shape, Value};
use crate::Result;
use crate::protocol::{Shown, Style};

/// One value shows at most this many members and elements in all.
const MOST_SHOWN: usize = 200;
/// The same for a value in a list.
const MOST_LISTED: usize = 32;
/// One answer has at most this many parts of a value.
const MOST_PARTS: u64 = 10_000;

const BRIEF: Style = Style {
    is_brief: true,
    is_hexadecimal: false,
    in_all_lanes: false,
};

impl Context<'_, '_> {
    /// The text of a value. What cannot be read within a struct or an array says so in its place.
    pub fn text(&self, value: &Value, style: Style) -> Result<String> {
        let mut room = if style.is_brief {
            MOST_LISTED
        } else {
            MOST_SHOWN
        };
        let text = self.write(value, style, &mut room)?;
        // What a register holds is a guess, so its bits are shown too.
        match (&value.ty.shape, self.number(value)) {
            (Shape::Untyped, Ok((_, Number::Single(_) | Number::Float(_))))
                if !style.is_hexadecimal && !style.in_all_lanes =>
            {
                Ok(format!("{text} ({:#x})", self.bits(value, value.ty.size)?))
            }
            _ => Ok(text),
        }
    }

    fn write(&self, value: &Value, style: Style, room: &mut usize) -> Result<String> {
        if let Some(array) = self.strided(value) {
            return self.write_strided(&array?, style, room);
        }
        Ok(match &value.ty.shape {
            Shape::Struct(_) | Shape::Array { .. } => {
                let (count, is_indexed) = self.count_parts(value);
                list(self.parts(value, 0..count), room, |(name, part), room| {
                    let text = part.and_then(|it| self.write(&it, style, room));
                    if is_indexed {
                        text
                    } else {
                        Ok(format!("{name} = {}", or_reason(text)))
                    }
                })
            }
            Shape::Variants(..) => self.write(&self.referent(value.clone())?, style, room)?,
            Shape::Pointer { .. } => address(self.target(value)?.1),
            Shape::Opaque => format!("<a `{}` cannot be shown>", value.ty.name),
            _ if style.is_hexadecimal => format!("{:#x}", self.bits(value, value.ty.size)?),
            Shape::Bool => (self.bits(value, 1)? != 0).to_string(),
            Shape::Enumeration(element, constants) => {
                let (bits, number) = (|it: i128| element.number(it as u64), self.number(value)?.1);
                let named = constants.iter().find(|it| bits(it.1) == number);
                named.map_or_else(|| number.to_string(), |it| it.0.clone())
            }
            Shape::Untyped if value.ty.size == 8 && is_address(self.bits(value, 8)? as u64) => {
                address(self.bits(value, 8)? as u64)
            }
            Shape::Number(_) | Shape::Untyped => self.number(value)?.1.to_string(),
        })
    }

    fn write_strided(&self, array: &Strided, style: Style, room: &mut usize) -> Result<String> {
        match array.axes.first() {
            None => self.write(&array.first, style, room),
            Some(&(extent, _)) => Ok(list(0..extent, room, |index, room| {
                self.write_strided(&array.row(index), style, room)
            })),
        }
    }

    /// How many parts it has, and whether they are elements.
    fn count_parts(&self, value: &Value) -> (u64, bool) {
        match &value.ty.shape {
            Shape::Struct(members) => (members.len() as u64, false),
            Shape::Array { count, .. } => (*count, true),
            Shape::Pointer { .. } => match self.elements_at(value) {
                Some(elements) => self.count_parts(&elements),
                None => {
                    let is_readable = self
                        .index(value.clone(), &[0])
                        .and_then(|it| self.bits(&it, 1));
                    (is_readable.is_ok().into(), true)
                }
            },
            _ => (0, false),
        }
    }

    fn parts(
        &self,
        value: &Value,
        range: Range<u64>,
    ) -> impl Iterator<Item = (String, Result<Value>)> {
        range.map(move |index| match &value.ty.shape {
            Shape::Struct(members) => {
                let member = &members[index as usize];
                (
                    member.name.clone(),
                    self.member_of(value, member)
                        .and_then(|it| self.referent(it)),
                )
            }
            _ => (
                format!("[{index}]"),
                self.index(value.clone(), &[index.into()]),
            ),
        })
    }

    pub fn show(
        &self,
        name: String,
        expression: String,
        value: Result<Value>,
        style: Style,
    ) -> Shown {
        let (parts, is_indexed) = value.as_ref().map_or((0, false), |it| self.count_parts(it));
        let text = value.clone().and_then(|it| self.text(&it, style));
        Shown {
            name,
            expression,
            ty: value.map(|it| it.ty.name.clone()).unwrap_or_default(),
            value: or_reason(text),
            parts,
            is_indexed,
        }
    }

    pub fn show_name(&self, name: String) -> Shown {
        let expression = if name.starts_with('%') {
            name.clone()
        } else {
            quoted(&name)
        };
        let value = self.look_up(&name).and_then(|it| self.referent(it));
        self.show(name, expression, value, BRIEF)
    }

    pub fn show_parts(&self, expression: &str, value: &Value, range: Range<u64>) -> Vec<Shown> {
        let (count, is_indexed) = self.count_parts(value);
        let range = range.start
            ..range
                .end
                .min(count)
                .min(range.start.saturating_add(MOST_PARTS));
        let whole = enclosed(expression);
        let show = |(name, part): (String, _)| {
            let expression = match is_indexed {
                true => format!("{whole}{name}"),
                false => format!("{whole}.{}", quoted(&name)),
            };
            self.show(name, expression, part, BRIEF)
        };
        self.parts(value, range).map(show).collect()
    }
}

fn or_reason(text: Result<String>) -> String {
    text.unwrap_or_else(|why| format!("<{why}>"))
}

/// Items in braces, as far as there is room, and up to the first that cannot be read.
fn list<T>(
    items: impl Iterator<Item = T>,
    room: &mut usize,
    mut write: impl FnMut(T, &mut usize) -> Result<String>,
) -> String {
    let mut texts = Vec::new();
    for item in items {
        let Some(less) = room.checked_sub(1) else {
            texts.push("...".into());
            break;
        };
        *room = less;
        let text = write(item, room);
        let is_last = text.is_err();
        texts.push(or_reason(text));
        if is_last {
            break;
        }
    }
    format!("{{{}}}", texts.join(", "))
}

fn is_address(word: u64) -> bool {
    Space::split(word).0 != Space::Global || model().buffers.pointed_to(word).is_some()
}

/// A generic address, with what it points into.
fn address(address: u64) -> String {
    let buffer = model().buffers.pointed_to(address).copied();
    match (Space::split(address), buffer) {
        ((Space::Global, _), None) => format!("{address:#x}"),
        ((Space::Global, _), Some(buffer)) => {
            match (Context::buffer_name(&buffer), address - buffer.start) {
                (name, 0) => format!("{address:#x} <{name}>"),
                (name, offset) => format!("{address:#x} <{name}+{offset}>"),
            }
        }
        ((space, offset), _) => format!("<{space}{:+}>", offset as i64),
    }
}
