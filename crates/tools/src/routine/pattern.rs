//! The line of a store, for all the lanes of a warp that differ only in their numbers.
//!
//! Walking an expression and looking its addresses up costs more than writing the line. So that is
//! done for one lane, and leaves text with gaps, which the others fill with their own numbers.

use std::ops::Range;

use ocannl_debug_layer::tensor::Number;
use ocannl_debug_ptx::{LaneValues, Type};
use ocannl_debug_trace::op::Element;
use smallvec::SmallVec;

pub struct Pattern {
    /// The lane that it is written for.
    pub lane: usize,
    /// The lanes that it fits so far.
    lanes: u32,
    pub text: String,
    /// Places in the text, each with the index of its column.
    gaps: Vec<(usize, usize)>,
    columns: Vec<(Form, LaneValues)>,
}

/// How bits are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// An index or a coordinate.
    Count,
    /// Bits of this type as elements, in parentheses if they hold several.
    Bits(Type, Element),
    /// `~` and the `f32` that they are, if that is a likely one.
    LikelyFloat,
}

/// Whether a number is of a size that programs compute with. Small integers' bits are not.
pub fn is_likely_float(number: f64) -> bool {
    (1e-20..1e20).contains(&number.abs())
}

impl Form {
    #[inline]
    fn write(self, out: &mut String, bits: u64) {
        match self {
            Self::Count => Number::Int(bits.into()).append_to(out),
            Self::Bits(Type::Pred, _) => out.push_str(if bits == 0 { "false" } else { "true" }),
            Self::Bits(ty, element) if ty.bytes() as usize <= element.size() => {
                element.number(bits).append_to(out)
            }
            Self::Bits(ty, element) => {
                for offset in (0..ty.bytes()).step_by(element.size()) {
                    out.push_str(if offset == 0 { "(" } else { ", " });
                    element.number(bits >> (8 * offset)).append_to(out);
                }
                out.push(')');
            }
            Self::LikelyFloat => {
                let number = f32::from_bits(bits as u32);
                if is_likely_float(number.into()) {
                    out.push('~');
                    Number::Single(number).append_to(out);
                }
            }
        }
    }
}

impl Pattern {
    /// An empty one for `lane`, which may turn out to fit any of `lanes`.
    pub fn new(lane: usize, lanes: u32) -> Self {
        Self {
            lane,
            lanes,
            text: String::with_capacity(256),
            gaps: Vec::with_capacity(16),
            columns: Vec::new(),
        }
    }

    pub fn fits(&self, lane: usize) -> bool {
        self.lanes >> lane & 1 != 0
    }

    /// Leaves out all but these lanes, among which its own must be.
    pub fn narrow(&mut self, lanes: u32) {
        self.lanes &= lanes;
    }

    /// Leaves out the lanes whose value is not alike.
    pub fn narrow_by(&mut self, values: &LaneValues, is_alike: impl Fn(u64) -> bool) {
        let bit = |(lane, &value)| u32::from(is_alike(value)) << lane;
        self.narrow(values.iter().enumerate().map(bit).sum());
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Adds each lane's value.
    pub fn push_values(&mut self, form: Form, values: &LaneValues) {
        let own = values[self.lane];
        if (0..32).all(|lane| values[lane] == own || !self.fits(lane)) {
            return form.write(&mut self.text, own);
        }
        let is_same = |column: &(Form, LaneValues)| column.0 == form && column.1 == *values;
        let column = self.columns.iter().position(is_same).unwrap_or_else(|| {
            self.columns.push((form, *values));
            self.columns.len() - 1
        });
        self.gaps.push((self.text.len(), column));
    }

    /// Writes the line of a lane that it fits.
    pub fn write(&self, out: &mut String, lane: usize) {
        let (mut written, mut done) = (SmallVec::<[Range<usize>; 16]>::new(), 0);
        for &(at, column) in &self.gaps {
            out.push_str(&self.text[std::mem::replace(&mut done, at)..at]);
            if let Some(earlier) = written.get(column) {
                out.extend_from_within(earlier.clone());
            } else {
                let ((form, values), start) = (&self.columns[column], out.len());
                form.write(out, values[lane]);
                written.push(start..out.len());
            }
        }
        out.push_str(&self.text[done..]);
    }
}
