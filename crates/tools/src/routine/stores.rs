//! The lines of a store: its place in the source, and for each thread the buffer's entry, the old
//! and the new value, and the expression.

use ocannl_debug_core::logging::Escaped;
use ocannl_debug_layer::execution::Execution;
use ocannl_debug_layer::source::shown_name;
use ocannl_debug_layer::tensor::element_of;
use ocannl_debug_ptx::{self as ptx, Input, InstructionId, LaneValues, Site, Space, Type};
use rustc_hash::FxHashMap;

use super::expression::{self, Position, Writer};
use super::history::{Derivation, Value};
use super::pattern::{Form, Pattern};

/// A store or an atomic, by the selected lanes of one warp.
pub struct Store {
    pub site: Site,
    pub ty: Type,
    pub is_atomic: bool,
    pub addresses: LaneValues,
    /// For each element of a vector.
    pub old_and_new: Vec<(LaneValues, LaneValues)>,
}

/// Where an instruction is in the source, or else in the PTX.
struct Line {
    /// The path, the number and the text.
    heading: String,
    /// The file's name and the number.
    short: String,
}

impl Line {
    fn of(run: &Execution<'_>, listing: &ptx::Listing, instruction: InstructionId) -> Self {
        let location = listing.location(instruction);
        let (path, number, text) = match &location.source {
            Some(line) => (shown_name(&line.file), line.line, run.source_line(line)),
            None => ("ptx".into(), location.ptx_line, None),
        };
        let words: Vec<_> = text
            .as_deref()
            .unwrap_or(listing.text(instruction))
            .split_whitespace()
            .collect();
        let name = Escaped(path.rsplit(['/', '\\']).next().unwrap_or(&path));
        Self {
            heading: format!("  {path}:{number}: {}", words.join(" ")),
            short: format!("{name}:{number}"),
        }
    }
}

/// Writes as many of each lane's coordinates as `extent` has dimensions.
fn push_coordinates(out: &mut Pattern, extent: [u32; 3], all: &[[u32; 3]; 32]) {
    let (open, axes, close) = match extent {
        [_, 1, 1] => ("", 1, ""),
        [_, _, 1] => ("(", 2, ")"),
        _ => ("(", 3, ")"),
    };
    for axis in 0..axes {
        out.push(if axis == 0 { open } else { "," });
        out.push_values(Form::Count, &all.map(|each| each[axis].into()));
    }
    out.push(close);
}

/// Words the stores of one launch.
pub struct StoreWriter<'a> {
    run: &'a Execution<'a>,
    pub expressions: Writer<'a>,
    depth: u8,
    lines: FxHashMap<InstructionId, Line>,
}

impl<'a> StoreWriter<'a> {
    pub fn new(run: &'a Execution<'a>, expressions: Writer<'a>, depth: u8) -> Self {
        Self {
            run,
            expressions,
            depth,
            lines: FxHashMap::default(),
        }
    }

    fn line(&mut self, instruction: InstructionId) -> &Line {
        let find = || Line::of(self.run, &self.expressions.listing, instruction);
        self.lines.entry(instruction).or_insert_with(find)
    }

    /// What stands above the stores of an instruction.
    pub fn heading(&mut self, instruction: InstructionId) -> &str {
        &self.line(instruction).heading
    }

    /// The line of `lane`'s element with this index. `operands` are what the instruction stored, or
    /// what its atomic operation was given.
    pub fn pattern(
        &mut self,
        store: &Store,
        operands: &[Value],
        lane: usize,
        index: usize,
    ) -> Pattern {
        let (site, ty, launch) = (store.site, store.ty, self.run.launch);
        let mut pattern = Pattern::new(lane, site.lanes);
        let out = &mut pattern;
        out.text
            .extend(["    ", &self.line(site.instruction).short, " block "]);
        push_coordinates(out, launch.grid, &[site.block.coordinates; 32]);
        out.push(" thread ");
        let thread = |lane: usize| match (32 * site.warp + lane as u32, launch.block) {
            (number, [_, 1, 1]) => [number, 0, 0],
            (number, _) => launch.thread(number),
        };
        push_coordinates(out, launch.block, &std::array::from_fn(thread));
        out.push(": ");

        let (writer, width) = (&mut self.expressions, ty.bytes());
        let offset = index as u64 * u64::from(width);
        let addresses = store.addresses.map(|first| first.wrapping_add(offset));
        let known = writer.places.write(out, Space::Global, &addresses, width);
        let source = operands[index].of_lane(lane);
        out.narrow(source.map_or(1 << lane, |(lanes, _)| lanes));
        let source = source.map(|(_, node)| node);
        let element = known.unwrap_or_else(|| {
            expression::reading(ty, source.and_then(|node| element_of(node.ty)))
        });
        let (old, new) = &store.old_and_new[index];
        for (label, values) in [(" = ", new), (" (was ", old)] {
            out.push(label);
            out.push_values(Form::Bits(ty, element), values);
            // Compilers store a float constant as an integer, so bits of unknown type get both readings.
            if known.is_none() && !element.is_float() && width == 4 {
                out.push_values(Form::LikelyFloat, values);
            }
        }
        out.push(")");

        let at = |depth| Position {
            depth,
            wanted: Some(element),
            is_operand: false,
        };
        let is_computed =
            source.is_some_and(|it| !matches!(it.origin, Derivation::Input(Input::Literal)));
        if self.depth > 0 && store.is_atomic {
            out.text
                .extend([" = ", writer.mnemonic(site.instruction), "("]);
            writer.places.write(out, Space::Global, &addresses, width);
            for operand in operands {
                out.push(", ");
                writer.write(out, operand, at(self.depth - 1));
            }
            out.push(")");
        } else if self.depth > 0 && is_computed {
            out.push(" = ");
            writer.write(out, &operands[index], at(self.depth));
        }
        out.push("\n");
        pattern
    }
}
