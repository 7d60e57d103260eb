//! Where two results of one launch differ by more than rounding explains.
//!
//! Memory has no types. A buffer may have a declared one; else each pointer into it gives the type
//! of what follows; else bytes count as equal when they are close as floats that the kernel uses.

use std::fmt::Write;

use ocannl_debug_layer::tensor::{Number, Tolerance};
use ocannl_debug_trace::op::{Axes, Element, Layout};
use serde::{Deserialize, Serialize};

use crate::check::words::counted;

/// Bytes of unknown type are compared as these.
const WORD: Element = Element::U32;

/// The types of a buffer's parts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Typing {
    /// What the program declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Layout>,
    /// Otherwise, the type from each of these offsets on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    types: Vec<(u64, Option<Element>)>,
}

impl Typing {
    /// Takes the offset that each pointer has in the buffer, and what it is used for.
    pub fn new(
        declared: Option<Layout>,
        pointers: impl Iterator<Item = (u64, Option<Element>)>,
    ) -> Self {
        let mut types: Vec<_> = pointers.collect();
        types.sort_by_key(|&(offset, element)| (offset, element.is_none()));
        types.dedup_by_key(|&mut (offset, _)| offset);
        types.dedup_by_key(|&mut (_, element)| element);
        if matches!(types[..], [(_, None)]) {
            types.clear();
        }
        Self { declared, types }
    }

    fn at(&self, offset: u64) -> Option<Element> {
        if let Some(layout) = &self.declared {
            return Some(layout.element);
        }
        let found = self.types.iter().rfind(|&&(start, _)| start <= offset);
        found.or(self.types.first())?.1
    }

    /// The best layout for `bytes` bytes of the buffer in a file.
    pub fn layout(&self, bytes: u64) -> Layout {
        let element = self.at(0).filter(|element| {
            bytes.is_multiple_of(element.size() as u64)
                && (self.declared.is_some() || self.types.len() == 1)
        });
        let whole = self.declared.clone().filter(|it| it.bytes() == bytes);
        whole.unwrap_or_else(|| Layout::flat(element.unwrap_or(Element::U8), bytes))
    }
}

/// How far two floats may be apart.
#[derive(Clone)]
pub struct Leeway {
    /// The `tolerance` key.
    pub relative: Option<f64>,
    /// The floating-point types that the kernel computes with.
    pub floats: Vec<Element>,
}

impl Leeway {
    fn tolerance(&self, element: Element) -> Tolerance {
        // For the short types, two to four units in the last place.
        let relative = self.relative.unwrap_or(match element {
            Element::F16 => 2e-3,
            Element::BF16 => 1.6e-2,
            _ => Tolerance::default().relative,
        });
        Tolerance {
            absolute: relative / 10.0,
            relative,
        }
    }

    fn allows(&self, element: Element, [ours, theirs]: [Number; 2]) -> bool {
        self.tolerance(element).allows(ours, theirs)
    }

    /// The same for bytes that may be anything. Small integers read as tiny floats, so a float
    /// has to have a likely size.
    fn allows_guess(&self, element: Element, numbers: [Number; 2]) -> bool {
        let least = if element == Element::F16 { 6e-5 } else { 1e-30 };
        let is_likely = |number: Number| (least..1e30).contains(&number.to_f64().abs());
        numbers.into_iter().any(is_likely) && self.allows(element, numbers)
    }
}

/// The same part of a buffer in two results.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// Where in the buffer it starts.
    pub offset: u64,
    /// Its bytes in each.
    pub sides: [&'a [u8]; 2],
}

impl Pair<'_> {
    /// The aligned entry that holds the byte at `index`, as far as it is here: its indices.
    fn entry(&self, index: usize, element: Element) -> std::ops::Range<usize> {
        let into = ((self.offset + index as u64) % element.size() as u64) as usize;
        index.saturating_sub(into)..(index + element.size() - into).min(self.sides[0].len())
    }

    /// The bits of that entry on each side.
    pub fn bits(&self, index: usize, element: Element) -> [u64; 2] {
        self.sides.map(|side| {
            let bytes = side[self.entry(index, element)].iter();
            bytes.rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
        })
    }

    fn numbers(&self, index: usize, element: Element) -> [Number; 2] {
        self.bits(index, element).map(|bits| element.number(bits))
    }

    /// The index of the first byte from `from` on that is not the same on both sides.
    fn next_difference(&self, from: usize) -> Option<usize> {
        const STRIDE: usize = 256;
        let [ours, theirs] = self.sides.map(|side| side[from..].chunks(STRIDE));
        let (stride, (ours, theirs)) = ours.zip(theirs).enumerate().find(|(_, (a, b))| a != b)?;
        let within = ours.iter().zip(theirs).position(|(a, b)| a != b)?;
        Some(from + stride * STRIDE + within)
    }
}

/// The differences in one buffer.
pub struct Differences<'a> {
    typing: Typing,
    leeway: &'a Leeway,
    /// How many entries differ.
    pub count: u64,
    first: Option<Difference>,
    worst: Option<(f64, Difference)>,
}

#[derive(Clone, Copy)]
struct Difference {
    offset: u64,
    element: Option<Element>,
    bits: [u64; 2],
}

impl<'a> Differences<'a> {
    /// There are none yet.
    pub fn new(typing: Typing, leeway: &'a Leeway) -> Self {
        Self {
            typing,
            leeway,
            count: 0,
            first: None,
            worst: None,
        }
    }

    /// Compares the next part. Entries for which `is_excused` holds, given their indices in the
    /// part, do not count.
    pub fn add(&mut self, pair: Pair<'_>, is_excused: impl Fn(std::ops::Range<usize>) -> bool) {
        let mut from = 0;
        while let Some(index) = pair.next_difference(from) {
            let known = self.typing.at(pair.offset + index as u64);
            let element = known.unwrap_or(WORD);
            let is_close = |&it: &&Element| self.leeway.allows_guess(*it, pair.numbers(index, *it));
            let allowed_as = match known {
                Some(it) => self
                    .leeway
                    .allows(it, pair.numbers(index, it))
                    .then_some(it),
                None => self.leeway.floats.iter().find(is_close).copied(),
            };
            let entry = pair.entry(index, allowed_as.unwrap_or(element));
            from = entry.end;
            if allowed_as.is_some() || is_excused(entry.clone()) {
                continue;
            }
            let entry = Difference {
                offset: pair.offset + entry.start as u64,
                element: known,
                bits: pair.bits(index, element),
            };
            let [ours, theirs] = pair.numbers(index, element).map(Number::to_f64);
            let distance = (ours - theirs).abs().min(f64::INFINITY);
            self.count += 1;
            self.first.get_or_insert(entry);
            if known.is_some() && self.worst.is_none_or(|(worst, _)| distance > worst) {
                self.worst = Some((distance, entry));
            }
        }
    }

    /// A line on the first difference, and one on the largest. Each side has a phrase such as
    /// `on the GPU`. Empty if there is no difference.
    pub fn describe(&self, sides: [&str; 2]) -> Vec<String> {
        let Some(first) = self.first else {
            return Vec::new();
        };
        let what = match first.element {
            Some(element) => format!("{} of type {element}", counted(self.count, "element")),
            None => format!("{} of unknown type", counted(self.count, "32-bit word")),
        };
        let worst = self.worst.filter(|(_, worst)| worst.offset != first.offset);
        let worst = worst.map(|(_, it)| format!("the largest is at {}", self.entry(it, sides)));
        let first = format!("{what}, the first at {}", self.entry(first, sides));
        [first].into_iter().chain(worst).collect()
    }

    fn entry(&self, entry: Difference, sides: [&str; 2]) -> String {
        let flat = entry.offset as usize / entry.element.unwrap_or(WORD).size();
        let mut text = match &self.typing.declared {
            Some(it) if it.shape.len() > 1 => format!("index {}:", Axes(&it.index_of(flat))),
            _ => format!("index {flat}:"),
        };
        for ((bits, side), joint) in entry.bits.into_iter().zip(sides).zip(["", ","]) {
            _ = match entry.element {
                Some(element) => write!(text, "{joint} {} {side}", element.number(bits)),
                None if self.leeway.floats.contains(&Element::F32) => {
                    let float = f32::from_bits(bits as u32);
                    write!(text, "{joint} {bits:#010x}~{float:?} {side}")
                }
                None => write!(text, "{joint} {bits:#010x} {side}"),
            };
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    fn describe(types: &[(u64, Option<Element>)], ours: &[u8], theirs: &[u8]) -> Vec<String> {
        let leeway = Leeway {
            relative: None,
            floats: vec![Element::F32],
        };
        let mut found = Differences::new(Typing::new(None, types.iter().copied()), &leeway);
        let sides = [ours, theirs];
        found.add(Pair { offset: 8, sides }, |_| false);
        found.describe(["here", "there"])
    }

    #[test]
    fn floats_may_round_differently_and_integers_may_not() {
        let ours = [1.0_f32, 2.0, 3.0, f32::NAN, 5.0];
        let theirs = [1.000_01_f32, 2.5, 3.0, -f32::NAN, f32::NAN];
        assert_eq!(
            describe(
                &[(0, Some(Element::F32))],
                ours.as_bytes(),
                theirs.as_bytes()
            ),
            [
                "2 elements of type f32, the first at index 3: 2 here, 2.5 there",
                "the largest is at index 6: 5 here, NaN there"
            ]
        );
        let arena = [(0, Some(Element::F32)), (12, Some(Element::U32))];
        let [ours, theirs] = [[0x3f80_0000_u32; 2], [0x3f80_0001; 2]];
        assert_eq!(
            describe(&arena, ours.as_bytes(), theirs.as_bytes()),
            ["1 element of type u32, the first at index 3: 1065353216 here, 1065353217 there"]
        );
    }

    #[test]
    fn untyped_words_get_leeway_only_when_they_look_like_floats() {
        let [ours, theirs] = [[0x3f80_0000_u32, 7], [0x3f80_0001, 8]];
        let found = describe(&[], ours.as_bytes(), theirs.as_bytes());
        assert!(
            found[0].starts_with("1 32-bit word of unknown type, the first at index 3: 0x00000007")
        );
    }
}
