//! Finds and copies the memory that a launch needs.
//!
//! That is every allocation which an argument, a variable, or a word in one of those points into:
//! a corrected kernel may touch what the saved one did not. Only when that is too large, or lies in
//! a pool that nobody has declared, is the kernel rehearsed on the CPU, to save no more than it touches.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Owner;
use ocannl_debug_ptx::{FaultKind, Listing, Space};
use ocannl_debug_trace::op::{Names, Subject};
use rustc_hash::FxHashSet;

use super::format::{Buffer, Word};
use crate::check;
use crate::replay::job::Job;
use crate::replay::mirror::{Mirror, Mirrored};
use crate::replay::original::{self, OriginalMemory};

/// What a file and its entry in the manifest are taken to cost, beyond its data.
const FILE_BYTES: u64 = 1024;
/// The same for an offset and a length in the manifest.
const PAIR_BYTES: u64 = 80;
/// A larger variable is saved only if the kernel can reach it.
const SMALL: u64 = 1 << 20;
/// With more unwritten stretches than this, a buffer's are not saved.
const MAX_GAPS: usize = 4096;
/// A word this far from every known buffer is no address.
const NEAR: u64 = 1 << 36;
/// How many such words are put to the driver, for memory that we did not see being allocated.
const QUESTIONS: u32 = 1024;

/// A buffer with what it holds.
pub struct Gathered {
    pub buffer: Buffer,
    /// Its saved parts, end to end.
    pub contents: Vec<u8>,
    /// Whether the kernel may change it.
    pub is_output: bool,
}

/// Why there is no capture.
pub enum Refusal {
    TooLarge,
    /// It can follow "as".
    Because(String),
}

/// The bytes that buffers take in a capture, with their results.
pub fn cost(gathered: &[Gathered]) -> u64 {
    let cost = |Gathered {
                    buffer, is_output, ..
                }: &Gathered| {
        let pairs = buffer
            .parts
            .iter()
            .chain(&buffer.unwritten)
            .flatten()
            .count() as u64;
        ((buffer.saved_bytes() + FILE_BYTES) << u8::from(*is_output)) + pairs * PAIR_BYTES
    };
    gathered.iter().map(cost).sum()
}

/// Copies a buffer's saved parts as they are now.
pub fn read(origin: &dyn OriginalMemory, buffer: &Buffer) -> Result<Vec<u8>, String> {
    let mut parts = buffer.saved_parts().into_iter().map(|(offset, length)| {
        let start = buffer.address.0 + offset;
        origin.read(start..start + length)
    });
    let first = parts.next().unwrap_or(Ok(Vec::new()))?;
    parts.try_fold(first, |mut all, part| {
        all.append(&mut part?);
        Ok(all)
    })
}

/// The buffers of a launch, at a cost of no more than `room`.
pub fn gather(
    job: Job<'_>,
    origin: &dyn OriginalMemory,
    room: u64,
    time: Duration,
) -> Result<Vec<Gathered>, Refusal> {
    let origin = &ByParts(origin);
    let pointers = Vec::from_iter(job.pointers().map(|it| it.address));
    let is_pooled = |&address: &u64| model().buffers.inferred_part(address, &pointers).is_some();
    if pointers.iter().any(is_pooled)
        && let touched @ Ok(_) = Search::new(job, origin).touched(room, time)
    {
        return touched;
    }
    match Search::new(job, origin).whole(room) {
        Err(Refusal::TooLarge) => Search::new(job, origin).touched(room, time),
        whole => whole,
    }
}

/// Memory in which each declared part is an allocation of its own, and so is each stretch between them.
struct ByParts<'a>(&'a dyn OriginalMemory);

impl OriginalMemory for ByParts<'_> {
    fn allocation(&self, address: u64) -> Option<Range<u64>> {
        let whole = self.0.allocation(address)?;
        let buffers = &model().buffers;
        if buffers.allocation(address).is_none() {
            return Some(whole);
        }
        let (stretch, owner) = buffers.stretch_at(address);
        (owner != Owner::Nobody).then(|| whole.start.max(stretch.start)..whole.end.min(stretch.end))
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, String> {
        self.0.read(range)
    }
}

struct Search<'a> {
    job: Job<'a>,
    origin: &'a dyn OriginalMemory,
    found: Vec<Gathered>,
    /// The index of each, by its start.
    indices: BTreeMap<u64, usize>,
}

impl<'a> Search<'a> {
    /// Starts with what the kernel can name.
    fn new(job: Job<'a>, origin: &'a dyn OriginalMemory) -> Self {
        let mut search = Self {
            job,
            origin,
            found: Vec::new(),
            indices: BTreeMap::new(),
        };
        for pointer in job.pointers() {
            let role = || match pointer.offset {
                0 => format!("argument {}", pointer.argument),
                offset => format!("argument {}, byte {offset}", pointer.argument),
            };
            let address = pointer.address;
            // A pointer to the end of a buffer counts as its.
            let found = [address, address.wrapping_sub(1)].into_iter();
            match found.filter_map(|it| origin.allocation(it)).next() {
                Some(range) => search.add(range, pointer.may_write, role),
                None => search.add_freed(address, role()),
            }
        }
        let variables = job.program.module().globals().iter();
        let listing = job.program.listing(job.launch.kernel).ok();
        let named = listing.as_ref().map(words_of);
        for (index, (variable, &start)) in variables.zip(job.program.addresses()).enumerate() {
            let range = start..start + variable.size;
            if range.is_empty() || original::is_spare(start) {
                continue;
            }
            // Compilers leave dozens that nothing uses. But a correction may use one that was set.
            let is_named = named
                .as_ref()
                .is_none_or(|it| it.contains(variable.name.as_str()));
            if is_named || (variable.size <= SMALL && !search.is_initial(index, range.clone())) {
                let role = || format!("variable {}", variable.name);
                search.add(range, is_named && variable.space == Space::Global, role);
            }
        }
        search
    }

    /// Whether the variable with this index still holds its initial value.
    fn is_initial(&self, index: usize, range: Range<u64>) -> bool {
        let mut initial = self.job.program.initializer(index);
        initial.resize((range.end - range.start) as usize, 0);
        self.origin.read(range) == Ok(initial)
    }

    fn add(&mut self, range: Range<u64>, is_output: bool, role: impl FnOnce() -> String) {
        // Mappings that lie end to end are one array to a kernel.
        let mut index = self.add_one(range, is_output, role);
        while let Buffer {
            mapping: true,
            address,
            bytes,
            ..
        } = self.found[index].buffer
            && model()
                .buffers
                .allocation(address.0 + bytes)
                .is_some_and(|it| it.is_mapping)
            && let Some(next) = self.origin.allocation(address.0 + bytes)
        {
            index = self.add_one(next, is_output, || format!("after buffer {index}"));
        }
    }

    fn add_one(
        &mut self,
        range: Range<u64>,
        is_output: bool,
        role: impl FnOnce() -> String,
    ) -> usize {
        let index = *self.indices.entry(range.start).or_insert(self.found.len());
        if index == self.found.len() {
            self.found.push(Gathered {
                buffer: describe(&self.job, range, role(), false),
                contents: Vec::new(),
                is_output,
            });
        }
        self.found[index].is_output |= is_output;
        index
    }

    /// Keeps the extent of a freed buffer, so that a replay can name the bug.
    fn add_freed(&mut self, address: u64, role: String) {
        let freed = model().buffers.holding(address).copied();
        if let Some(freed) = freed.filter(|it| it.freed_at.is_some())
            && !self.indices.contains_key(&freed.start)
        {
            self.indices.insert(freed.start, self.found.len());
            self.found.push(Gathered {
                buffer: describe(&self.job, freed.start..freed.end(), role, true),
                contents: Vec::new(),
                is_output: false,
            });
        }
    }

    fn whole(mut self, room: u64) -> Result<Vec<Gathered>, Refusal> {
        let live: Vec<_> = (model().buffers.live().map(|it| it.start..it.end())).collect();
        let variables = self.indices.keys().map(|&start| start..start);
        let hull = (live.iter().cloned().chain(variables))
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .map_or(0..0, |it| {
                it.start.saturating_sub(NEAR).max(NEAR)..it.end + NEAR
            });
        let (mut questions, mut done) = (QUESTIONS, 0);
        while done < self.found.len() {
            if cost(&self.found) > room {
                return Err(Refusal::TooLarge);
            }
            for index in std::mem::replace(&mut done, self.found.len())..done {
                let buffer = &self.found[index].buffer;
                let contents = read(self.origin, buffer).map_err(Refusal::Because)?;
                let (skipped, mut last) = (buffer.address.0.wrapping_neg() % 8, 0..0);
                let words = contents.get(skipped as usize..).unwrap_or_default();
                for (offset, word) in (skipped..).step_by(8).zip(words.as_chunks().0) {
                    let word = u64::from_le_bytes(*word);
                    if !hull.contains(&word) || last.contains(&word) {
                        continue;
                    }
                    let below = live[..live.partition_point(|it| it.start <= word)].last();
                    if !below.is_some_and(|it| it.contains(&word)) {
                        let Some(left) = questions.checked_sub(1) else {
                            continue;
                        };
                        questions = left;
                    }
                    if let Some(range) = self.origin.allocation(word) {
                        last = range.clone();
                        self.add(range, true, || format!("buffer {index}, byte {offset}"));
                    }
                }
                self.found[index].contents = contents;
            }
        }
        if cost(&self.found) > room {
            return Err(Refusal::TooLarge);
        }
        Ok(self.found)
    }

    fn touched(mut self, room: u64, time: Duration) -> Result<Vec<Gathered>, Refusal> {
        let mirror = Mirror::new(self.origin, room);
        let fault = self.job.rehearse(&mirror, time).fault.map(|it| it.kind);
        let touched = mirror.finish();
        if touched.failure.is_some()
            || matches!(
                fault,
                Some(FaultKind::Cancelled | FaultKind::Unsupported(_))
            )
        {
            return Err(Refusal::TooLarge);
        }
        for found in self.found.iter_mut().filter(|it| !it.buffer.freed) {
            found.buffer.parts = Some(Vec::new());
        }
        let is_real = |it: &&Mirrored| !original::is_spare(it.range.start);
        for mirrored in touched.allocations.iter().filter(is_real) {
            let (range, next) = (&mirrored.range, self.found.len());
            let is_changed = mirrored.pieces().iter().any(|piece| piece.is_changed);
            self.add(range.clone(), is_changed, || format!("touched {next}"));
            let parts = mirrored
                .stretches()
                .map(|it| (it.start - range.start, it.end - it.start));
            let parts: Vec<_> = parts.collect();
            let buffer = &mut self.found[self.indices[&range.start]].buffer;
            buffer.parts = (parts != [(0, buffer.bytes)]).then_some(parts);
        }
        if cost(&self.found) > room {
            return Err(Refusal::TooLarge);
        }
        for found in &mut self.found {
            found.contents = read(self.origin, &found.buffer).map_err(Refusal::Because)?;
        }
        Ok(self.found)
    }
}

/// The names in a kernel's instructions.
fn words_of(listing: &Listing) -> FxHashSet<&str> {
    let is_separator = |c: char| !(c.is_alphanumeric() || "_$%".contains(c));
    let texts = listing.ops().iter().map(|op| listing.text(op.instruction));
    texts.flat_map(|text| text.split(is_separator)).collect()
}

fn describe(job: &Job<'_>, range: Range<u64>, role: String, freed: bool) -> Buffer {
    let typing = job.typing(&range);
    let relative = |it: &Range<u64>| (it.start - range.start, it.end - it.start);
    let unwritten = check::unwritten(range.clone()).filter(|gaps| gaps.len() <= MAX_GAPS);
    let unwritten = unwritten.map(|gaps| gaps.iter().map(relative).collect());
    let model = model();
    let known = model.buffers.holding(range.start);
    let known = known.filter(|it| it.freed_at.is_some() == freed);
    let id = known.map(|it| it.new.buffer);
    Buffer {
        number: id.map(|id| id.0),
        name: id.and_then(|id| Some(model.name(Subject::Buffer(id))?.into())),
        variable: job.variable_at(range.start).map(|it| it.name.clone()),
        role,
        address: Word(range.start),
        bytes: range.end - range.start,
        freed,
        mapping: known.is_some_and(|it| it.is_mapping),
        unwritten,
        typing,
        parts: None,
        before: None,
    }
}
