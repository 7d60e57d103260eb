//! Finds a source variable from its location in the DWARF.
//!
//! gimli's evaluator takes a register for a small number. NVIDIA's DWARF spells out a register's name instead, and its
//! addresses stand for symbols, so the few operations that its compilers use are worked out here.

use gimli::{LittleEndian, Reader};

use super::{Context, NOT_KEPT, Place, Shape, Type, Value};
use crate::Result;
use crate::code::dwarf::{Bytes, Variable};
use crate::code::{Text, space_of_class};

/// What the operations so far have come to.
#[derive(Default)]
struct Stack {
    words: Vec<u64>,
    /// Whether the last is the value itself, and not its address.
    is_value: bool,
    pieces: Vec<Option<u8>>,
}

impl Stack {
    fn pop(&mut self) -> Result<u64> {
        self.words.pop().ok_or(MALFORMED.into())
    }
}

const MALFORMED: &str = "its location in the debug information is malformed";

impl Context<'_, '_> {
    pub(super) fn locate(&self, text: &Text, variable: &Variable) -> Result<Value> {
        let address = self
            .calls
            .last()
            .map_or(0, |it| self.code.ops[it.op].address);
        let mut locations = variable.locations.iter();
        let place = match (
            locations.find(|it| it.0.contains(&address)),
            &variable.constant,
        ) {
            (Some((_, expression)), _) => self.place(text, Bytes::new(expression, LittleEndian))?,
            (None, Some(bytes)) => Place::Held(bytes.iter().copied().map(Some).collect()),
            (None, None) => return Err(NOT_KEPT.into()),
        };
        let mut ty = variable.ty.clone();
        // Dynamic shared memory is as long as the launch says.
        if let (Shape::Array { of, count: 0 }, &Place::Memory(address)) = (&ty.shape, &place) {
            ty = Type::array(
                of.clone(),
                self.bytes_from(address).unwrap_or(0) / of.size.max(1),
            );
        }
        Ok(Value { ty, place })
    }

    fn place(&self, text: &Text, mut bytes: Bytes<'_>) -> Result<Place> {
        let mut stack = Stack::default();
        while let Ok(code) = bytes.read_u8() {
            self.operate(text, gimli::DwOp(code), &mut bytes, &mut stack)?;
        }
        Ok(match stack.words.last() {
            None => Place::Held(stack.pieces),
            Some(word) if stack.is_value => Place::Held(word.to_le_bytes().map(Some).into()),
            Some(&address) => Place::Memory(address),
        })
    }

    fn operate(
        &self,
        text: &Text,
        op: gimli::DwOp,
        bytes: &mut Bytes<'_>,
        stack: &mut Stack,
    ) -> Result<()> {
        let unsigned = |bytes: &mut Bytes<'_>| bytes.read_uleb128().or(Err(MALFORMED));
        let signed =
            |bytes: &mut Bytes<'_>| bytes.read_sleb128().map(|it| it as u64).or(Err(MALFORMED));
        let word = match op {
            gimli::DW_OP_addr => {
                let address = bytes.read_u64().or(Err(MALFORMED))?;
                let (symbol, offset) = text.info.symbol_at(address).ok_or(MALFORMED)?;
                self.address_of(symbol)
                    .ok_or(NOT_KEPT)?
                    .wrapping_add(offset)
            }
            gimli::DW_OP_regx => {
                stack.is_value = true;
                self.spelled_register(unsigned(bytes)?)?
            }
            gimli::DW_OP_bregx => self
                .spelled_register(unsigned(bytes)?)?
                .wrapping_add(signed(bytes)?),
            gimli::DW_OP_fbreg => self
                .address_of("__local_depot")
                .ok_or(NOT_KEPT)?
                .wrapping_add(signed(bytes)?),
            gimli::DW_OP_plus_uconst => stack.pop()?.wrapping_add(unsigned(bytes)?),
            gimli::DW_OP_plus => stack.pop()?.wrapping_add(stack.pop()?),
            gimli::DW_OP_minus => stack.pop()?.wrapping_neg().wrapping_add(stack.pop()?),
            gimli::DW_OP_and => stack.pop()? & stack.pop()?,
            gimli::DW_OP_constu => unsigned(bytes)?,
            gimli::DW_OP_consts => signed(bytes)?,
            _ if (gimli::DW_OP_lit0..=gimli::DW_OP_lit31).contains(&op) => {
                (op.0 - gimli::DW_OP_lit0.0).into()
            }
            gimli::DW_OP_deref => self.bits(&Value::at(Type::void(), stack.pop()?), 8)? as u64,
            gimli::DW_OP_swap => {
                let (top, next) = (stack.pop()?, stack.pop()?);
                stack.words.push(top);
                next
            }
            // LLVM says with this which space an address is in.
            gimli::DW_OP_xderef => {
                let (address, class) = (stack.pop()?, stack.pop()?);
                let is_offset = |_: &_| address >> 32 == 0;
                space_of_class(class)
                    .filter(is_offset)
                    .map_or(address, |it| it.generic(address))
            }
            gimli::DW_OP_stack_value => {
                stack.is_value = true;
                return Ok(());
            }
            gimli::DW_OP_piece => {
                let (size, word) = (unsigned(bytes)?.min(1 << 12), stack.words.pop());
                let is_value = std::mem::take(&mut stack.is_value);
                stack.pieces.extend((0..size).map(|at| {
                    match is_value {
                        true => word?.to_le_bytes().get(at as usize).copied(),
                        false => Some(
                            self.bits(&Value::at(Type::void(), word?.wrapping_add(at)), 1)
                                .ok()? as u8,
                        ),
                    }
                }));
                return Ok(());
            }
            _ => return Err(format!("its location needs {op}, which is not supported")),
        };
        stack.words.push(word);
        Ok(())
    }

    /// The register whose name is the bytes of this number.
    fn spelled_register(&self, number: u64) -> Result<u64> {
        let name = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
        let register = self
            .register(&String::from_utf8_lossy(name))
            .ok_or(NOT_KEPT)?;
        Ok(self.bits(&register, register.ty.size)? as u64)
    }
}
