//! The types in a module's DWARF.

use std::sync::{Arc, OnceLock};

use gimli::UnitOffset;
use ocannl_debug_ptx::Space;
use ocannl_debug_sys::host::short_name;
use ocannl_debug_trace::op::Element;
use rustc_hash::FxHashMap;

use super::dwarf::{DEPTH, Entry, Unit, integer, number};
use crate::values::{Member, Pointee, Shape, Type};

pub struct Types<'a> {
    unit: Unit<'a>,
    known: FxHashMap<UnitOffset, Arc<Type>>,
    /// What pointers point to is read last, as it may hold the pointer.
    pointees: Vec<(Option<UnitOffset>, Pointee)>,
    enumerators: Vec<(String, i128)>,
}

/// The space of one of NVIDIA's address classes, where an address in it is not a generic one.
pub fn space_of_class(class: u64) -> Option<Space> {
    match class {
        6 => Some(Space::Local),
        8 => Some(Space::Shared),
        _ => None,
    }
}

impl<'a> Types<'a> {
    pub fn new(unit: Unit<'a>) -> Self {
        let (known, pointees, enumerators) = Default::default();
        Self {
            unit,
            known,
            pointees,
            enumerators,
        }
    }

    pub fn get(&mut self, offset: Option<UnitOffset>) -> Arc<Type> {
        self.nested(offset, DEPTH)
    }

    /// Completes the pointers, and gives the constants of all enumerations.
    pub fn finish(mut self) -> Vec<(String, i128)> {
        while let Some((offset, pointee)) = self.pointees.pop() {
            _ = pointee.set(self.get(offset));
        }
        self.enumerators
    }

    fn nested(&mut self, offset: Option<UnitOffset>, depth: usize) -> Arc<Type> {
        let Some(offset) = offset.filter(|_| depth > 0) else {
            return Type::void();
        };
        if let Some(known) = self.known.get(&offset) {
            return known.clone();
        }
        // A type that holds itself is malformed, and finds this there.
        self.known.insert(offset, Type::void());
        let ty = self.read(offset, depth - 1).unwrap_or_else(Type::void);
        self.known.insert(offset, ty.clone());
        ty
    }

    fn children(&self, offset: UnitOffset) -> Option<Vec<Entry<'a>>> {
        let mut tree = self.unit.0.entries_tree(Some(offset)).ok()?;
        let (mut children, mut all) = (tree.root().ok()?.children(), Vec::new());
        while let Some(child) = children.next().ok()? {
            all.push(child.entry().clone());
        }
        Some(all)
    }

    /// What C calls a type, found without reading its members.
    fn spell(&self, offset: Option<UnitOffset>, depth: usize) -> String {
        let entry = offset.and_then(|it| self.unit.0.entry(it).ok());
        let Some(entry) = entry.filter(|_| depth > 0) else {
            return "void".into();
        };
        let inner = || self.spell(self.unit.type_of(&entry), depth - 1);
        match entry.tag() {
            gimli::DW_TAG_pointer_type => inner() + " *",
            gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type => inner() + " &",
            gimli::DW_TAG_array_type => inner() + "[]",
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => inner(),
            _ => self.unit.name(&entry).unwrap_or("{...}".into()),
        }
    }

    fn read(&mut self, offset: UnitOffset, depth: usize) -> Option<Arc<Type>> {
        let entry = self.unit.0.entry(offset).ok()?;
        let (inner, name) = (self.unit.type_of(&entry), self.spell(Some(offset), 8));
        let mut size = number(&entry, gimli::DW_AT_byte_size).unwrap_or(0);
        let shape = match entry.tag() {
            gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => {
                return Some(self.nested(inner, depth));
            }
            gimli::DW_TAG_typedef => {
                let meaning = self.nested(inner, depth);
                size = meaning.size;
                meaning.shape.clone()
            }
            gimli::DW_TAG_base_type => base_shape(&entry, size),
            tag @ (gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type) => {
                let to = Arc::new(OnceLock::new());
                self.pointees.push((inner, to.clone()));
                let space = number(&entry, gimli::DW_AT_address_class).and_then(space_of_class);
                size = if size == 4 { 4 } else { 8 };
                Shape::Pointer {
                    to,
                    space,
                    is_reference: tag != gimli::DW_TAG_pointer_type,
                }
            }
            gimli::DW_TAG_array_type => {
                let extent = |it: &Entry<'_>| {
                    let bound = || number(it, gimli::DW_AT_upper_bound)?.checked_add(1);
                    number(it, gimli::DW_AT_count).or_else(bound).unwrap_or(0)
                };
                let (element, extents) = (self.nested(inner, depth), self.children(offset)?);
                let extents = extents.iter().take(8).map(extent);
                return Some(extents.rfold(element, Type::array));
            }
            gimli::DW_TAG_enumeration_type => {
                let constant = |it: &Entry<'a>| {
                    let value = integer(it.attr_value(gimli::DW_AT_const_value)?)?;
                    Some((short_name(&self.unit.name(it)?), value))
                };
                let constants = Vec::from_iter(self.children(offset)?.iter().filter_map(constant));
                self.enumerators.extend_from_slice(&constants);
                Shape::Enumeration(Type::integer_element(size, true)?, constants.into())
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                match (name.as_str(), size) {
                    ("__half", 2) => Shape::Number(Element::F16),
                    ("__nv_bfloat16", 2) => Shape::Number(Element::BF16),
                    _ => match self.variants(offset, depth) {
                        Some(variants) => variants,
                        None => Shape::Struct(self.members(offset, depth)?.into()),
                    },
                }
            }
            _ => Shape::Opaque,
        };
        Some(Arc::new(Type { name, size, shape }))
    }

    fn member(&mut self, entry: &Entry<'a>, depth: usize) -> Member {
        let member = Member {
            name: self.unit.name(entry).unwrap_or_default(),
            offset: member_offset(entry),
            ty: self.nested(self.unit.type_of(entry), depth),
            bits: None,
        };
        bit_field(entry, member)
    }

    fn variants(&mut self, offset: UnitOffset, depth: usize) -> Option<Shape> {
        let part = (self.children(offset)?.into_iter())
            .find(|it| it.tag() == gimli::DW_TAG_variant_part)?;
        let tag = self.unit.target(part.attr_value(gimli::DW_AT_discr)?)?;
        let tag = self.member(&self.unit.0.entry(tag).ok()?, depth);
        let all = self.children(part.offset())?;
        let variant = |it: Entry<'a>| {
            let number = integer(it.attr_value(gimli::DW_AT_discr_value)?)?;
            Some((
                number,
                self.member(self.children(it.offset())?.first()?, depth),
            ))
        };
        Some(Shape::Variants(
            tag,
            all.into_iter().filter_map(variant).collect(),
        ))
    }

    /// Those of a base class or of a nameless union count as the struct's own.
    fn members(&mut self, offset: UnitOffset, depth: usize) -> Option<Vec<Member>> {
        const MOST: usize = 4096;
        let mut members = Vec::new();
        for entry in self.children(offset)? {
            let is_data = matches!(
                entry.tag(),
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance
            );
            if !is_data || entry.has_attr(gimli::DW_AT_declaration) {
                continue;
            }
            let member = self.member(&entry, depth);
            match &member.ty.shape {
                _ if !member.name.is_empty() => members.push(member),
                Shape::Struct(inner) => members.extend(inner.iter().map(|it| Member {
                    offset: member.offset.wrapping_add(it.offset),
                    ..it.clone()
                })),
                _ => {}
            }
            members.truncate(MOST);
        }
        Some(members)
    }
}

fn base_shape(entry: &Entry<'_>, size: u64) -> Shape {
    let encoding = number(entry, gimli::DW_AT_encoding).map(|it| gimli::DwAte(it as u8));
    let element = match (encoding, size) {
        (Some(gimli::DW_ATE_boolean), 1) => return Shape::Bool,
        (Some(gimli::DW_ATE_float), 2) => Some(Element::F16),
        (Some(gimli::DW_ATE_float), 4) => Some(Element::F32),
        (Some(gimli::DW_ATE_float), 8) => Some(Element::F64),
        (Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char), _) => {
            Type::integer_element(size, true)
        }
        (Some(gimli::DW_ATE_float | gimli::DW_ATE_complex_float), _) => None,
        _ => Type::integer_element(size, false),
    };
    element.map_or(Shape::Opaque, Shape::Number)
}

/// DWARF 2 has an expression for it, which adds a number.
fn member_offset(entry: &Entry<'_>) -> u64 {
    let expression = || {
        let bytes = entry
            .attr_value(gimli::DW_AT_data_member_location)?
            .exprloc_value()?
            .0;
        gimli::Reader::read_uleb128(&mut bytes.range_from(bytes.len().min(1)..)).ok()
    };
    (number(entry, gimli::DW_AT_data_member_location).or_else(expression)).unwrap_or(0)
}

/// Gives a member its bits, if it is a bit field. Before version 4, DWARF counts them from the top.
fn bit_field(entry: &Entry<'_>, mut member: Member) -> Member {
    if let Some(width) = number(entry, gimli::DW_AT_bit_size).filter(|it| (1..=64).contains(it)) {
        let unit = 8 * number(entry, gimli::DW_AT_byte_size)
            .unwrap_or(member.ty.size)
            .min(8);
        let from_top = number(entry, gimli::DW_AT_bit_offset);
        let low = number(entry, gimli::DW_AT_data_bit_offset)
            .unwrap_or(unit.saturating_sub(width.saturating_add(from_top.unwrap_or(0))));
        member.offset = member.offset.wrapping_add(low / 8);
        member.bits = Some(((low % 8) as u32, width as u32));
    }
    member
}
