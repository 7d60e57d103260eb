//! Logs a launch that our executor runs, store by store.

use std::fmt::Write;
use std::ops::ControlFlow;

use rustc_hash::FxHashMap;

use super::Routines;
use super::entry::{Entry, Given};
use super::expression::{self, Position, Writer};
use super::history::{History, Origin, Value};
use super::places::Places;
use crate::driver::model;
use crate::logging::Escaped;
use crate::op::{Dimensions, Element, Op};
use crate::probe::{Inspector, Probe, Run};
use crate::ptx::{
    self, Access, AccessKind, BlockId, Input, InstructionId, LaneValues, Memory, Site, Space, Step,
    Steps, Type, Usage,
};
use crate::tensor::Number;

impl Inspector for Routines {
    fn attach<'a>(&'a self, run: &'a Run<'a>) -> Option<Box<dyn Probe + 'a>> {
        let known = run
            .described
            .and_then(|cause| cause.kernel.as_ref()?.usage());
        let analyzed = std::cell::LazyCell::new(|| Usage::of(run.program.module(), run.kernel()));
        let usage = || known.unwrap_or_else(|| &*analyzed);
        let selected = self.select(&run.name(), &run.kernel().name, || usage().may_print)?;
        let (mut entry, mut buffers) = (Entry::new(&self.output, run.stream()), Vec::new());
        if selected.is_whole {
            Given::add(&mut buffers, run.launch.params, Some(usage()));
        }
        entry.heading(selected, &describe(run), run.stack());
        entry.before(&buffers, &|address, bytes| read(run.memory, address, bytes));
        entry.flush();
        let listing = run.program.listing(run.launch.kernel).ok()?;
        let places = Places::new(run.program, &listing, &buffers);
        Some(Box::new(Execution {
            routines: self,
            run,
            entry,
            buffers,
            is_whole: selected.is_whole,
            writer: Writer::new(listing, places, run.kernel()),
            warps: FxHashMap::default(),
            store: None,
            lines: FxHashMap::default(),
            last_heading: String::new(),
            logged: 0,
            left_out: 0,
        }))
    }
}

/// The kernel with its shape and arguments.
fn describe(run: &Run<'_>) -> String {
    let (grid, block) = (Dimensions(run.launch.grid), Dimensions(run.launch.block));
    let decoded = run.op().map(|launch| launch.text(&*model()).to_string());
    let text = decoded.unwrap_or_else(|| format!("{}<<<{grid}, {block}>>>", run.name()));
    match run.submitted.map(|cause| &cause.op) {
        Some(Op::LaunchGraph { graph, .. }) => format!("{text} in {graph}"),
        _ => text,
    }
}

fn read(memory: &dyn Memory, start: u64, bytes: u64) -> Result<Vec<u8>, String> {
    let mut contents = Vec::new();
    contents
        .try_reserve_exact(bytes as usize)
        .map_err(|error| error.to_string())?;
    while (contents.len() as u64) < bytes {
        let address = start + contents.len() as u64;
        let region = memory
            .region(address)
            .ok_or("the kernel has no access to it")?;
        let offset = address - region.start;
        let length = (region.len - offset).min(start + bytes - address);
        // SAFETY: `Memory` promises that a region is valid for the whole of the launch.
        let piece = unsafe {
            std::slice::from_raw_parts(region.host.add(offset as usize), length as usize)
        };
        contents.extend_from_slice(piece);
    }
    Ok(contents)
}

struct Execution<'a> {
    routines: &'a Routines,
    run: &'a Run<'a>,
    entry: Entry<'a>,
    buffers: Vec<Given>,
    is_whole: bool,
    writer: Writer<'a>,
    /// By block and warp. `None` for a warp with no selected thread.
    warps: FxHashMap<(u64, u32), Option<Warp>>,
    /// The store to global memory whose step comes next.
    store: Option<Store>,
    lines: FxHashMap<InstructionId, Line>,
    last_heading: String,
    logged: u64,
    left_out: u64,
}

struct Warp {
    selected: u32,
    history: History,
}

struct Store {
    site: Site,
    ty: Type,
    is_atomic: bool,
    addresses: LaneValues,
    /// For each element of a vector.
    old_and_new: Vec<(LaneValues, LaneValues)>,
}

/// Where an instruction is in the source, or else in the PTX.
struct Line {
    /// The path, the number and the text.
    heading: String,
    /// The file's name and the number.
    short: String,
}

impl Line {
    fn of(run: &Run<'_>, listing: &ptx::Listing, instruction: InstructionId) -> Self {
        let location = listing.location(instruction);
        let (path, number, text) = match &location.source {
            Some(line) => (&*line.file, line.line, run.source_line(line)),
            None => ("ptx", location.ptx_line, None),
        };
        let words: Vec<_> = text
            .as_deref()
            .unwrap_or(listing.text(instruction))
            .split_whitespace()
            .collect();
        let name = Escaped(path.rsplit(['/', '\\']).next().unwrap_or(path));
        Self {
            heading: format!("  {path}:{number}: {}", words.join(" ")),
            short: format!("{name}:{number}"),
        }
    }
}

/// Writes as many of `coordinates` as `extent` has dimensions.
fn write_coordinates(out: &mut String, [x, y, z]: [u32; 3], extent: [u32; 3]) {
    match extent {
        [_, 1, 1] => Number::Int(x.into()).append_to(out),
        [_, _, 1] => _ = write!(out, "({x},{y})"),
        _ => _ = write!(out, "({x},{y},{z})"),
    }
}

/// Compilers store a float constant as an integer, so bits of unknown type get both readings.
fn write_likely_float(out: &mut String, bits: u32) {
    let value = f32::from_bits(bits);
    if (1e-20..1e20).contains(&value.abs()) {
        out.push('~');
        Number::Single(value).append_to(out);
    }
}

impl Execution<'_> {
    fn has_room(&self) -> bool {
        self.logged < self.routines.max_stores && !self.routines.output.is_full()
    }

    /// The lanes of a warp that `routine_threads` selects.
    fn selected_lanes(&self, site: Site) -> u32 {
        let Some(threads) = &self.routines.threads else {
            return u32::MAX;
        };
        let block_size: u32 = self.run.launch.block.iter().product();
        let first = site
            .block
            .index
            .saturating_mul(block_size.into())
            .saturating_add((32 * site.warp).into());
        let is_selected = |&lane: &u32| threads.contains(first.saturating_add(lane.into()));
        (0..32)
            .filter(is_selected)
            .fold(0, |lanes, lane| lanes | 1 << lane)
    }

    /// The warp at `site`, unless none of its threads is selected, with what its history needs.
    fn warp(&mut self, site: Site) -> Option<(&mut Warp, &ptx::Listing)> {
        let key = (site.block.index, site.warp);
        if !self.warps.contains_key(&key) {
            let selected = self.selected_lanes(site);
            let warp = || Warp {
                selected,
                history: History::new(&self.writer.listing, self.routines.depth),
            };
            self.warps.insert(key, (selected != 0).then(warp));
        }
        Some((self.warps.get_mut(&key)?.as_mut()?, &self.writer.listing))
    }

    /// `operands` are what the instruction stored, or what its atomic operation was given.
    fn log(&mut self, store: &Store, operands: &[Value]) {
        let Store { site, ty, .. } = *store;
        let line = self.lines.entry(site.instruction);
        let line =
            line.or_insert_with(|| Line::of(self.run, &self.writer.listing, site.instruction));
        if self.last_heading != line.heading {
            self.entry.line(&line.heading);
            self.last_heading.clone_from(&line.heading);
        }
        let launch = self.run.launch;
        let mut prefix = format!("    {} block ", line.short);
        write_coordinates(&mut prefix, site.block.coordinates, launch.grid);
        prefix.push_str(" thread ");

        for lane in site.each_lane() {
            for (index, (old, new)) in store.old_and_new.iter().enumerate() {
                if self.logged == self.routines.max_stores {
                    self.left_out += 1;
                    continue;
                }
                self.logged += 1;
                let out = self.entry.start_line();
                out.push_str(&prefix);
                write_coordinates(
                    out,
                    launch.thread(32 * site.warp + lane as u32),
                    launch.block,
                );
                out.push_str(": ");

                let address = store.addresses[lane] + index as u64 * u64::from(ty.bytes());
                let place = out.len();
                let known = self
                    .writer
                    .places
                    .write(out, Space::Global, address, ty.bytes());
                let place = place..out.len();
                let source = operands[index].of_lane(lane);
                let element = known.unwrap_or_else(|| {
                    expression::reading(ty, source.and_then(|node| Element::of_ptx(node.ty)))
                });
                for (label, bits) in [(" = ", new[lane]), (" (was ", old[lane])] {
                    out.push_str(label);
                    expression::write_bits(out, bits, ty, element);
                    if known.is_none() && !element.is_float() && ty.bytes() == 4 {
                        write_likely_float(out, bits as u32);
                    }
                }
                out.push(')');

                let at = Position {
                    lane,
                    depth: self.routines.depth,
                    wanted: Some(element),
                    is_operand: false,
                };
                if at.depth > 0 && store.is_atomic {
                    out.extend([" = ", self.writer.mnemonic(site.instruction), "("]);
                    out.extend_from_within(place);
                    for operand in operands {
                        out.push_str(", ");
                        self.writer.write(
                            out,
                            operand,
                            Position {
                                depth: at.depth - 1,
                                ..at
                            },
                        );
                    }
                    out.push(')');
                } else if at.depth > 0
                    && source.is_some_and(|it| !matches!(it.origin, Origin::Input(Input::Literal)))
                {
                    out.push_str(" = ");
                    self.writer.write(out, &operands[index], at);
                }
                out.push('\n');
            }
        }
    }
}

impl ptx::Observer for Execution<'_> {
    fn steps(&self) -> Steps {
        if self.is_whole && self.has_room() {
            Steps::All
        } else {
            Steps::None
        }
    }

    fn block_end(&mut self, block: BlockId) {
        self.warps.retain(|&(index, _), _| index != block.index);
    }

    fn access(&mut self, access: &Access<'_>) {
        let is_store = access.space == Space::Global && access.kind != AccessKind::Load;
        if !self.is_whole {
            return;
        }
        if !self.has_room() {
            if is_store {
                let lanes = access.site.lanes & self.selected_lanes(access.site);
                self.left_out += u64::from(lanes.count_ones()) * access.new.len() as u64;
            }
            return;
        }
        let Some((warp, _)) = self.warp(access.site) else {
            return;
        };
        warp.history.access(access);
        let lanes = access.site.lanes & warp.selected;
        if is_store && lanes != 0 {
            self.store = Some(Store {
                site: Site {
                    lanes,
                    ..access.site
                },
                ty: access.ty,
                is_atomic: access.kind == AccessKind::Atomic,
                addresses: *access.addresses,
                old_and_new: access
                    .old
                    .iter()
                    .copied()
                    .zip(access.new.iter().copied())
                    .collect(),
            });
        }
    }

    fn step(&mut self, step: &Step<'_>) {
        if !self.has_room() {
            return;
        }
        let store = self.store.take();
        let Some((Warp { history, .. }, listing)) = self.warp(step.site) else {
            return;
        };
        let stored = if store.is_some() {
            &step.sources[1..]
        } else {
            &[]
        };
        let operands: Vec<_> = stored
            .iter()
            .map(|it| history.operand(listing, step.site.lanes, it))
            .collect();
        history.step(listing, step);
        if let Some(store) = store {
            self.log(&store, &operands);
        }
    }

    fn print(&mut self, _site: Site, text: &[u8]) {
        self.entry.printed(text);
    }

    /// A kernel that hangs is usually killed, so its lines must be in the file by then.
    fn progress(&mut self, _positions: &[ptx::Position]) -> ControlFlow<()> {
        self.entry.flush();
        ControlFlow::Continue(())
    }
}

impl Probe for Execution<'_> {
    fn finish(&mut self, outcome: &mut ptx::Outcome) {
        if self.left_out > 0 {
            let (count, limit) = (self.left_out, self.routines.max_stores);
            self.entry.line(format_args!(
                "  {count} more stores left out (routine_stores={limit})"
            ));
        }
        if let Some(fault) = &outcome.fault {
            self.entry.line(format_args!("  failed: {fault}"));
        }
        let memory = self.run.memory;
        self.entry.after(&self.buffers, &|address, bytes| {
            read(memory, address, bytes)
        });
        self.entry.flush();
        if self.routines.captures_stdout && !self.routines.output.is_full() {
            outcome.printed.clear();
        }
    }
}
