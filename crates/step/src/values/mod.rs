//! The values of a halted thread: what names mean, what expressions give, and how both are written.

mod display;
mod evaluate;
mod expression;
mod location;
mod names;
mod operators;
mod strided;
mod types;
mod writes;

use std::sync::Arc;

use ocannl_debug_layer::execution::Execution;
use ocannl_debug_ptx::{Activation, Space, Stepper, Thread};
use ocannl_debug_tools::routine::guess_element;
use ocannl_debug_trace::op::{Element, Number};

use crate::Result;
use crate::code::Code;
use crate::protocol::Group;
pub use expression::Expression;

pub use types::{Member, Pointee, Shape, Type};

/// One frame of one thread, at the present time.
pub struct Context<'p, 'a> {
    pub run: &'a Execution<'a>,
    pub code: &'a Code,
    pub stepper: &'a Stepper<'p>,
    pub thread: Thread,
    /// The thread's calls from the innermost one to that of the frame. There are none if it has exited.
    pub calls: Vec<Activation<'a>>,
    /// How many inlined calls lie between the last of those and the frame.
    pub inlining: usize,
    /// The kernel's arguments as they were at its entry, unless the frame is another function's.
    pub arguments: &'a [(String, Value)],
}

#[derive(Clone)]
pub struct Value {
    pub ty: Arc<Type>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    /// At a generic address.
    Memory(u64),
    /// In registers, or nowhere. The compiler may have kept only some of the bytes.
    Held(Vec<Option<u8>>),
}

const NOT_KEPT: &str = "the compiler keeps no value for it here";

impl Value {
    fn of_bits(ty: Arc<Type>, bits: u128) -> Self {
        let bytes = bits.to_le_bytes().into_iter().take(ty.size as usize);
        let place = Place::Held(bytes.map(Some).collect());
        Self { ty, place }
    }

    fn at(ty: Arc<Type>, address: u64) -> Self {
        let place = Place::Memory(address);
        Self { ty, place }
    }

    fn integer(element: Element, value: i128) -> Self {
        Self::of_bits(Type::number(element), value as u128)
    }

    fn pointer(to: Arc<Type>, address: u64) -> Self {
        Self::of_bits(Type::pointer(to), address.into())
    }

    /// What lies so many bytes into it.
    fn part(&self, ty: Arc<Type>, offset: u64) -> Self {
        let place = match &self.place {
            Place::Memory(address) => Place::Memory(address.wrapping_add(offset)),
            Place::Held(bytes) => Place::Held(bytes.get(offset as usize..).unwrap_or(&[]).into()),
        };
        Self { ty, place }
    }
}

impl Context<'_, '_> {
    /// The first `size` bytes of a value, of which there are at most sixteen.
    fn bits(&self, value: &Value, size: u64) -> Result<u128> {
        let mut whole = [0; 16];
        let bytes = &mut whole[..size.min(16) as usize];
        match &value.place {
            &Place::Memory(address) if !self.stepper.read(self.thread, address, bytes) => {
                return Err(match Space::split(address) {
                    (Space::Global, _) => format!("the kernel has no memory at {address:#x}"),
                    (space, offset) => {
                        format!("there is no {space} memory at offset {}", offset as i64)
                    }
                });
            }
            Place::Memory(_) => {}
            Place::Held(held) => {
                for (index, byte) in bytes.iter_mut().enumerate() {
                    *byte = held.get(index).copied().flatten().ok_or(NOT_KEPT)?;
                }
            }
        }
        Ok(u128::from_le_bytes(whole))
    }

    /// A value as a number, with the type that it has as one. A pointer is its address.
    fn number(&self, value: &Value) -> Result<(Element, Number)> {
        let Type { name, size, shape } = &*value.ty;
        let bits = || Ok::<_, String>(self.bits(value, *size)? as u64);
        let element = match shape {
            Shape::Number(element) | Shape::Enumeration(element, _) => *element,
            Shape::Bool => Element::U8,
            Shape::Untyped => guess_element(*size as u32, &bits()?.to_le_bytes()[..*size as usize]),
            Shape::Pointer { .. } | Shape::Array { .. } => {
                return Ok((Element::U64, Number::Int(self.target(value)?.1.into())));
            }
            Shape::Struct(_) | Shape::Variants(..) | Shape::Opaque => {
                return Err(format!("a `{name}` is not a number"));
            }
        };
        Ok((element, element.number(bits()?)))
    }

    /// The type and the generic address of what a pointer points to, or of an array's first element.
    fn target(&self, value: &Value) -> Result<(Arc<Type>, u64)> {
        match (&value.ty.shape, &value.place) {
            (Shape::Pointer { to, space, .. }, _) => {
                let address = self.bits(value, value.ty.size)? as u64;
                let address = space.map_or(address, |it| it.generic(address));
                Ok((to.get().cloned().unwrap_or_else(Type::void), address))
            }
            (Shape::Array { of, .. }, &Place::Memory(address)) => Ok((of.clone(), address)),
            (Shape::Array { .. }, _) => {
                Err("that array is in registers, and has no address".into())
            }
            _ => Err(format!(
                "a `{}` is not a pointer; cast it, as in `(float *)`",
                value.ty.name
            )),
        }
    }

    /// The frame's arguments, as values that no longer change.
    pub fn frozen_arguments(&self) -> Vec<(String, Value)> {
        let freeze = |name: String| {
            let Value { ty, place } = self.look_up(&name).ok()?;
            let place = match place {
                Place::Memory(address) => {
                    let mut bytes = vec![0; ty.size.min(1 << 15) as usize];
                    (self.stepper.read(self.thread, address, &mut bytes)).then_some(())?;
                    Place::Held(bytes.into_iter().map(Some).collect())
                }
                held => held,
            };
            Some((name, Value { ty, place }))
        };
        let names = self.names(Group::Arguments).into_iter();
        names.filter_map(freeze).collect()
    }

    /// What a reference refers to, or the variant that a value has now, or else the value itself.
    fn referent(&self, value: Value) -> Result<Value> {
        match &value.ty.shape {
            Shape::Variants(tag, variants) => {
                let tag = self.bits(&self.member_of(&value, tag)?, tag.ty.size)? as i128;
                let (_, member) = variants.iter().find(|it| it.0 == tag).ok_or(NOT_KEPT)?;
                self.member_of(&value, member)
            }
            Shape::Pointer {
                is_reference: true, ..
            } => self
                .target(&value)
                .map(|(ty, address)| Value::at(ty, address)),
            _ => Ok(value),
        }
    }
}
