//! The scopes and variables in a module's DWARF.

use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, UnitOffset};
use ocannl_debug_ptx::DebugInfo;

use super::dwarf_types::Types;
use super::function_name;
use crate::values::Type;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// Scopes, types and chains of references are followed this deep.
pub const DEPTH: usize = 128;

#[derive(Default)]
pub struct Dwarf {
    /// By address.
    functions: Vec<Scope>,
    /// Those outside any function.
    pub globals: Vec<Variable>,
    /// The constants of enumerations.
    pub enumerators: Vec<(String, i128)>,
    pub has_variables: bool,
}

/// A function, an inlined call of one, or a block.
#[derive(Default)]
pub struct Scope {
    /// A block that has none is as wide as what holds it.
    ranges: Vec<Range<u64>>,
    pub call: Option<Call>,
    pub variables: Vec<Variable>,
    inner: Vec<Scope>,
}

pub struct Call {
    pub name: Arc<str>,
    /// The number of the file, and the line, if it is inlined.
    pub called_at: (u32, u32),
}

pub struct Variable {
    pub name: String,
    pub ty: Arc<Type>,
    pub is_argument: bool,
    /// The expression of its location, for each range of addresses in which it has one.
    pub locations: Vec<(Range<u64>, Vec<u8>)>,
    /// Or its value.
    pub constant: Option<Vec<u8>>,
}

impl Dwarf {
    /// Reads as much as is well formed.
    pub fn read(info: &DebugInfo) -> Self {
        let section =
            |id: gimli::SectionId| Ok::<_, ()>(Bytes::new(info.section(id.name()), LittleEndian));
        let (mut all, mut top) = (Self::default(), Scope::default());
        let Ok(sections) = gimli::Dwarf::load(section) else {
            return all;
        };
        let mut headers = sections.units();
        while let Ok(Some(header)) = headers.next() {
            let Ok(unit) = unit_without_lines(&sections, header) else {
                continue;
            };
            let unit = Unit(unit.unit_ref(&sections));
            let mut reader = Reader {
                unit,
                types: Types::new(unit),
                all: &mut all,
            };
            if let Ok(mut tree) = unit.0.entries_tree(None) {
                _ = (tree.root()).and_then(|root| reader.read_within(root, &mut top, DEPTH));
            }
            let enumerators = reader.types.finish();
            all.enumerators.extend(enumerators);
        }
        all.globals = top.variables;
        all.functions.sort_by_key(|it| it.ranges[0].start);
        all
    }

    /// The scopes that hold an address, outermost first.
    pub fn scopes_at(&self, address: u64) -> impl Iterator<Item = &Scope> {
        let holds = move |it: &&Scope| {
            it.ranges.iter().any(|it| it.contains(&address))
                || (it.ranges.is_empty() && it.call.is_none())
        };
        let earlier = (self.functions).partition_point(|it| it.ranges[0].start <= address);
        let function = self.functions[..earlier].last().filter(holds);
        std::iter::successors(function, move |it| it.inner.iter().find(holds))
    }

    /// The function at an address, and then each call that is inlined there.
    pub fn calls_at(&self, address: u64) -> impl Iterator<Item = &Call> {
        self.scopes_at(address).filter_map(|it| it.call.as_ref())
    }
}

/// PTX leaves `.debug_line` to the assembler, and gimli's own way to make a unit would look for it.
fn unit_without_lines<'a>(
    sections: &gimli::Dwarf<Bytes<'a>>,
    header: gimli::UnitHeader<Bytes<'a>>,
) -> gimli::Result<gimli::Unit<Bytes<'a>>> {
    Ok(gimli::Unit {
        abbreviations: sections.abbreviations(&header)?,
        header,
        name: None,
        comp_dir: None,
        low_pc: 0,
        str_offsets_base: gimli::DebugStrOffsetsBase(0),
        addr_base: gimli::DebugAddrBase(0),
        loclists_base: gimli::DebugLocListsBase(0),
        rnglists_base: gimli::DebugRngListsBase(0),
        line_program: None,
        dwo_id: None,
    })
}

/// One unit of compilation.
#[derive(Clone, Copy)]
pub struct Unit<'a>(pub gimli::UnitRef<'a, Bytes<'a>>);

impl<'a> Unit<'a> {
    pub fn target(&self, reference: AttributeValue<Bytes<'a>>) -> Option<UnitOffset> {
        match reference {
            AttributeValue::UnitRef(offset) => Some(offset),
            AttributeValue::DebugInfoRef(offset) => offset.to_unit_offset(&self.0.header),
            _ => None,
        }
    }

    /// An attribute of an entry, or of the declaration that it completes.
    pub fn attribute(&self, entry: &Entry<'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        let origin = |entry: &Entry<'a>| {
            let links = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            let link = links.into_iter().find_map(|it| entry.attr_value(it))?;
            self.0.entry(self.target(link)?).ok()
        };
        entry.attr_value(name).or_else(|| {
            let mut origins = std::iter::successors(origin(entry), origin).take(4);
            origins.find_map(|it| it.attr_value(name))
        })
    }

    pub fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let name = self
            .0
            .attr_string(self.attribute(entry, gimli::DW_AT_name)?);
        Some(name.ok()?.to_string_lossy().into())
    }

    /// A function's name with its class and namespace, which only its symbol has.
    fn qualified_name(&self, entry: &Entry<'a>) -> Option<String> {
        let names = [gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_linkage_name];
        let symbol = names.into_iter().find_map(|it| self.attribute(entry, it));
        let symbol = symbol.and_then(|it| self.0.attr_string(it).ok());
        let name = symbol.map(|it| function_name(&it.to_string_lossy()));
        name.filter(|it| !it.starts_with("_Z"))
            .or_else(|| self.name(entry))
    }

    pub fn type_of(&self, entry: &Entry<'a>) -> Option<UnitOffset> {
        self.target(self.attribute(entry, gimli::DW_AT_type)?)
    }
}

pub fn number(entry: &Entry<'_>, name: DwAt) -> Option<u64> {
    entry.attr_value_raw(name)?.udata_value()
}

struct Reader<'a, 'r> {
    unit: Unit<'a>,
    types: Types<'a>,
    all: &'r mut Dwarf,
}

impl<'a> Reader<'a, '_> {
    fn read_within(
        &mut self,
        node: gimli::EntriesTreeNode<'_, '_, Bytes<'a>>,
        scope: &mut Scope,
        depth: usize,
    ) -> gimli::Result<()> {
        let mut children = node.children();
        while let Some(child) = children.next()?.filter(|_| depth > 0) {
            match child.entry().tag() {
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter => {
                    scope.variables.extend(self.variable(child.entry())?)
                }
                tag @ (gimli::DW_TAG_subprogram
                | gimli::DW_TAG_inlined_subroutine
                | gimli::DW_TAG_lexical_block) => {
                    let mut inner = self.scope(child.entry())?;
                    let is_function = tag == gimli::DW_TAG_subprogram;
                    self.read_within(child, &mut inner, depth - 1)?;
                    if !is_function {
                        scope.inner.push(inner);
                    } else if !inner.ranges.is_empty() {
                        self.all.functions.push(inner);
                    }
                }
                gimli::DW_TAG_namespace
                | gimli::DW_TAG_structure_type
                | gimli::DW_TAG_class_type => self.read_within(child, scope, depth - 1)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn scope(&self, entry: &Entry<'a>) -> gimli::Result<Scope> {
        let (mut scope, mut ranges) = (Scope::default(), self.unit.0.die_ranges(entry)?);
        while let Some(range) = ranges.next()? {
            scope.ranges.push(range.begin..range.end);
        }
        let [file, line] = [gimli::DW_AT_call_file, gimli::DW_AT_call_line]
            .map(|name| number(entry, name).unwrap_or(0) as u32);
        scope.call = (entry.tag() != gimli::DW_TAG_lexical_block).then(|| Call {
            name: self.unit.qualified_name(entry).unwrap_or_default().into(),
            called_at: (file, line),
        });
        Ok(scope)
    }

    fn variable(&mut self, entry: &Entry<'a>) -> gimli::Result<Option<Variable>> {
        let Some(name) = self.unit.name(entry) else {
            return Ok(None);
        };
        let mut locations = Vec::new();
        if let Some(location) = entry.attr_value(gimli::DW_AT_location) {
            locations.extend((location.exprloc_value()).map(|it| (0..u64::MAX, it.0.to_vec())));
            if let Some(mut list) = self.unit.0.attr_locations(location)? {
                while let Some(it) = list.next()? {
                    locations.push((it.range.begin..it.range.end, it.data.0.to_vec()));
                }
            }
        }
        let constant = (entry.attr_value(gimli::DW_AT_const_value)).and_then(|it| match it {
            AttributeValue::Block(bytes) => Some(bytes.to_vec()),
            _ => Some(integer(it)?.to_le_bytes().into()),
        });
        self.all.has_variables = true;
        Ok(Some(Variable {
            name,
            ty: self.types.get(self.unit.type_of(entry)),
            is_argument: entry.tag() == gimli::DW_TAG_formal_parameter,
            locations,
            constant,
        }))
    }
}

pub fn integer(value: AttributeValue<Bytes<'_>>) -> Option<i128> {
    (value.udata_value().map(i128::from)).or(value.sdata_value().map(i128::from))
}
