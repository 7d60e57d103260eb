//! The buffers that a launch is given, and the line that summarizes each.

use std::fmt::Write;
use std::ops::Range;

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::tensor::{Tensor, element_of};
use ocannl_debug_ptx::{Certainty, Usage};
use ocannl_debug_trace::op::{Element, Layout, Size, Subject};

use super::pattern::is_likely_float;
use crate::params;

/// Of a larger buffer, only this much is copied and summarized.
const MAX_SUMMARIZED: u64 = 1 << 30;
/// The same for a piece of a pool whose end is not known.
const OPEN_ENDED: u64 = 4 << 10;

/// Copies this many bytes from an address, or says why it cannot.
pub type Read<'a> = &'a dyn Fn(u64, u64) -> Result<Vec<u8>, String>;

/// A buffer that a launch's arguments point into.
pub struct Given {
    pub buffer: Buffer,
    /// The piece of it that the launch seems to mean, if it seems to be a pool.
    piece: Option<Range<u64>>,
    /// The type that the kernel's code accesses it with.
    pub element: Option<Element>,
    /// The size of each thing that it accesses, which may be known when the type is not.
    width: Option<u32>,
    pub may_be_written: bool,
}

impl Given {
    /// Adds the buffers that the aligned words of `params` point into, each once.
    pub fn add(all: &mut Vec<Self>, params: &[u8], usage: Option<&Usage>) {
        let model = model();
        let words = Vec::from_iter(params::words(params).map(|(_, word)| word));
        for (offset, word) in params::words(params) {
            let Some(&buffer) = model.buffers.holding(word) else {
                continue;
            };
            let piece = model.buffers.inferred_part(word, &words);
            let pointer = usage.and_then(|usage| usage.at(offset));
            let element = pointer.and_then(|pointer| element_of(pointer.element?));
            let width = pointer.and_then(|pointer| pointer.width);
            let may_be_written =
                usage.is_none() || pointer.is_some_and(|it| it.writes != Certainty::Never);
            match all
                .iter_mut()
                .find(|given| given.buffer.new.buffer == buffer.new.buffer && given.piece == piece)
            {
                Some(given) => {
                    given.element = given.element.or(element);
                    given.width = given.width.or(width);
                    given.may_be_written |= may_be_written;
                }
                None => all.push(Self {
                    buffer,
                    piece,
                    element,
                    width,
                    may_be_written,
                }),
            }
        }
    }

    pub fn describe(&self, read: Read<'_>) -> String {
        let Buffer {
            mut start,
            mut new,
            freed_at,
            ..
        } = self.buffer;
        let (mut name, declared) = {
            let model = model();
            let name = Subject::Buffer(new.buffer).text(&*model).to_string();
            (name, model.layout(new.buffer).cloned())
        };
        let mut most = MAX_SUMMARIZED;
        // A buffer with a declared type is one tensor.
        if let Some(piece) = self.piece.as_ref().filter(|_| declared.is_none()) {
            _ = write!(
                name,
                "+{} (a guess at a piece of {})",
                piece.start - start,
                Size(new.bytes)
            );
            // Where nothing is known to follow it, most of it is likely to be the pool's free memory.
            most = if piece.end == self.buffer.end() {
                OPEN_ENDED
            } else {
                most
            };
            (start, new.bytes) = (piece.start, piece.end - piece.start);
        }
        let known = declared.or(self.element.map(|element| Layout::flat(element, new.bytes)));
        let (mut text, size) = match &known {
            Some(layout) => (format!("{name}: {layout}"), layout.bytes()),
            None => (format!("{name}: {} bytes", new.bytes), new.bytes),
        };
        if freed_at.is_some() {
            return text + ", freed";
        }
        if size > most {
            _ = write!(text, ", of which the first {}", Size(most));
        }
        let tensor = read(start, size.min(most)).and_then(|mut bytes| {
            let element = known.map(|layout| layout.element).unwrap_or_else(|| {
                let element = guess(self.width.unwrap_or(1), &bytes);
                _ = write!(text, ", shown as {element}");
                element
            });
            bytes.truncate(bytes.len() - bytes.len() % element.size());
            Tensor::from_bytes(element, bytes, ..).map_err(|it| it.to_string())
        });
        match tensor {
            Ok(tensor) => format!("{text} {} {}", tensor.entries(), tensor.summary()),
            Err(why) => format!("{text}, which cannot be read: {why}"),
        }
    }
}

/// What entries of `width` bytes look like, for a kernel that only moves them or works on their bits.
pub fn guess(width: u32, bytes: &[u8]) -> Element {
    /// How many entries other than zero are looked at.
    const SAMPLE: usize = 1024;
    let (float, integer) = match width {
        2 => return Element::U16,
        4 => (Element::F32, Element::I32),
        8 => (Element::F64, Element::I64),
        _ => return Element::U8,
    };
    let bits = |entry: &[u8]| {
        entry
            .iter()
            .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
    };
    let entries = bytes.chunks_exact(width as usize).map(bits);
    let numbers = entries.filter(|&bits| bits != 0).take(SAMPLE);
    // A NaN or an infinity is no sign either way: -1 is one, and so is a mask's entry.
    let numbers = numbers
        .map(|bits| float.number(bits).to_f64())
        .filter(|it| it.is_finite());
    let (likely, others): (Vec<f64>, Vec<f64>) = numbers.partition(|&it| is_likely_float(it));
    // Half of all random bits are likely floats.
    if likely.len() > 9 * others.len() {
        float
    } else {
        integer
    }
}
