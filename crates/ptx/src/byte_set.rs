//! A set of addresses, to the byte: a bit for each in pages that are partly in it, and nothing for
//! pages that are wholly in or out.

use std::collections::hash_map::Entry;
use std::ops::Range;

use rustc_hash::FxHashMap;

const PAGE: u64 = 4096;
const WORDS: usize = PAGE as usize / 64;

/// A set of addresses.
#[derive(Clone, Default)]
pub struct ByteSet {
    pages: FxHashMap<u64, Page>,
}

#[derive(Clone)]
enum Page {
    Full,
    Partial(Box<[u64; WORDS]>),
}

/// Cuts a range at multiples of `unit`, into each unit's number and the part of it.
fn split(range: Range<u64>, unit: u64) -> impl Iterator<Item = (u64, Range<u64>)> {
    let units = if range.is_empty() {
        0..0
    } else {
        range.start / unit..range.end.div_ceil(unit)
    };
    units.map(move |index| {
        let base = index * unit;
        (
            index,
            range.start.max(base) - base..(range.end - base).min(unit),
        )
    })
}

/// The words of a page that `part` lies in, each with its bits there.
fn masks(part: Range<u64>) -> impl Iterator<Item = (usize, u64)> {
    split(part, 64).map(|(word, bits)| {
        (
            word as usize,
            u64::MAX >> (64 - (bits.end - bits.start)) << bits.start,
        )
    })
}

/// Sets the bits of `part`, and says whether that may have filled the page.
#[inline]
fn fill(words: &mut [u64; WORDS], part: Range<u64>) -> bool {
    let (first, last) = (part.start as usize / 64, (part.end - 1) as usize / 64);
    let (mut head, tail) = (
        u64::MAX << (part.start % 64),
        u64::MAX >> (part.end.wrapping_neg() % 64),
    );
    let before = words[last];
    if first < last {
        words[first] |= std::mem::replace(&mut head, u64::MAX);
        words[first + 1..last].fill(u64::MAX);
    }
    words[last] |= head & tail;
    words[last] == u64::MAX && (first < last || before != u64::MAX)
}

/// Calls `visit` with ranges that together are the `size` bytes at each address. Neighbouring lanes mostly
/// access neighbouring bytes, or the same ones, so there are few.
#[inline]
pub fn gather(addresses: &[u64], size: u64, mut visit: impl FnMut(Range<u64>)) {
    let Some((&first, rest)) = addresses.split_first() else {
        return;
    };
    let (mut start, mut last) = (first, first);
    for &address in rest {
        if address.wrapping_sub(last) > size {
            visit(start..last + size);
            start = address;
        }
        last = address;
    }
    visit(start..last + size);
}

/// Pages mostly fill from their start, so the end tells soonest.
fn are_all(words: &[u64; WORDS], wanted: u64) -> bool {
    words.iter().rev().all(|&word| word == wanted)
}

impl ByteSet {
    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Adds these.
    #[inline]
    pub fn insert(&mut self, range: Range<u64>) {
        for (index, part) in split(range, PAGE) {
            if part == (0..PAGE) {
                self.pages.insert(index, Page::Full);
                continue;
            }
            let empty = || Page::Partial(Box::new([0; WORDS]));
            let page = self.pages.entry(index).or_insert_with(empty);
            let Page::Partial(words) = page else { continue };
            if fill(words, part) && are_all(words, u64::MAX) {
                *page = Page::Full;
            }
        }
    }

    /// Adds the `size` bytes at each address, which is a multiple of that. The size is a power of two, up to 32.
    #[inline]
    pub(crate) fn insert_each(&mut self, mut addresses: &[u64], size: u64) {
        while let Some(index) = addresses.first().map(|it| it / PAGE) {
            let count = addresses
                .iter()
                .take_while(|&it| it / PAGE == index)
                .count();
            let (here, rest) = addresses.split_at(count);
            addresses = rest;
            let empty = || Page::Partial(Box::new([0; WORDS]));
            let page = self.pages.entry(index).or_insert_with(empty);
            let Page::Partial(words) = page else { continue };
            let word = |address: u64| address as usize / 64 % WORDS;
            (here.iter()).for_each(|&it| words[word(it)] |= ((1 << size) - 1) << (it % 64));
            if words[word(here[count - 1])] == u64::MAX && are_all(words, u64::MAX) {
                *page = Page::Full;
            }
        }
    }

    /// Takes these out.
    pub fn remove(&mut self, range: Range<u64>) {
        if self.is_empty() {
            return;
        }
        for (index, part) in split(range, PAGE) {
            let Entry::Occupied(mut entry) = self.pages.entry(index) else {
                continue;
            };
            if part != (0..PAGE) && matches!(entry.get(), Page::Full) {
                entry.insert(Page::Partial(Box::new([u64::MAX; WORDS])));
            }
            if let Page::Partial(words) = entry.get_mut() {
                masks(part).for_each(|(word, mask)| words[word] &= !mask);
                if !are_all(words, 0) {
                    continue;
                }
            }
            entry.remove();
        }
    }

    /// Whether it has any of these.
    #[inline]
    pub fn intersects(&self, range: Range<u64>) -> bool {
        split(range, PAGE).any(|(index, part)| match self.pages.get(&index) {
            Some(Page::Partial(words)) => masks(part).any(|(word, mask)| words[word] & mask != 0),
            page => page.is_some(),
        })
    }

    /// Whether it has all of these.
    #[inline]
    pub fn contains(&self, range: Range<u64>) -> bool {
        split(range, PAGE).all(|(index, part)| match self.pages.get(&index) {
            Some(Page::Partial(words)) => masks(part).all(|(word, mask)| !words[word] & mask == 0),
            page => page.is_some(),
        })
    }

    /// Whether the two have an address in common.
    pub fn meets(&self, other: &ByteSet) -> bool {
        if other.pages.len() < self.pages.len() {
            return other.meets(self);
        }
        (self.pages.iter()).any(|(index, page)| match (page, other.pages.get(index)) {
            (Page::Partial(a), Some(Page::Partial(b))) => {
                a.iter().zip(&**b).fold(0, |all, (a, b)| all | a & b) != 0
            }
            (_, other) => other.is_some(),
        })
    }

    /// Moves all of `other` into it.
    pub fn absorb(&mut self, other: &mut ByteSet) {
        for (index, new) in other.pages.drain() {
            match (self.pages.entry(index), new) {
                (Entry::Occupied(mut page), Page::Partial(new)) => {
                    let Page::Partial(words) = page.get_mut() else {
                        continue;
                    };
                    words
                        .iter_mut()
                        .zip(*new)
                        .for_each(|(word, new)| *word |= new);
                    if are_all(words, u64::MAX) {
                        page.insert(Page::Full);
                    }
                }
                (entry, new) => _ = entry.insert_entry(new),
            }
        }
    }

    /// The parts of `range` that are in the set, in order and as few as can be.
    pub fn within(&self, range: Range<u64>) -> Vec<Range<u64>> {
        self.gather(split(range, PAGE))
    }

    /// The same for all addresses.
    pub fn ranges(&self) -> Vec<Range<u64>> {
        let mut indices: Vec<u64> = self.pages.keys().copied().collect();
        indices.sort_unstable();
        self.gather(indices.into_iter().map(|index| (index, 0..PAGE)))
    }

    fn gather(&self, parts: impl Iterator<Item = (u64, Range<u64>)>) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let mut add = |start: u64, length: u64| match ranges.last_mut() {
            Some(last) if last.end == start => last.end += length,
            _ => ranges.push(start..start + length),
        };
        for (index, part) in parts {
            match self.pages.get(&index) {
                None => {}
                Some(Page::Full) => add(index * PAGE + part.start, part.end - part.start),
                Some(Page::Partial(words)) => {
                    for (word, mask) in masks(part) {
                        let mut rest = words[word] & mask;
                        while rest != 0 {
                            let first = rest.trailing_zeros();
                            let length = (rest >> first).trailing_ones();
                            add(
                                index * PAGE + 64 * word as u64 + u64::from(first),
                                length.into(),
                            );
                            rest &= u64::MAX.unbounded_shl(first + length);
                        }
                    }
                }
            }
        }
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_flag_for_each_byte() {
        const SIZE: u64 = 4 * PAGE;
        let mut random = fastrand::Rng::with_seed(9);
        let (mut set, mut flags) = (ByteSet::default(), vec![false; SIZE as usize]);
        for _ in 0..400 {
            let mut pick = || {
                let (start, longest) = (random.u64(..SIZE), 1 << random.u32(..15));
                start..(start + random.u64(..=longest)).min(SIZE)
            };
            let (changed, asked, is_in) = (pick(), pick(), random.bool());
            flags[changed.start as usize..changed.end as usize].fill(is_in);
            if is_in {
                set.insert(changed)
            } else {
                set.remove(changed)
            }
            let expected: Vec<u64> = asked.clone().filter(|&byte| flags[byte as usize]).collect();
            assert_eq!(set.intersects(asked.clone()), !expected.is_empty());
            assert_eq!(
                set.contains(asked.clone()),
                asked.clone().eq(expected.clone())
            );
            assert!(set.within(asked).into_iter().flatten().eq(expected));
            assert_eq!(set.ranges(), set.within(0..SIZE));
        }
        set.remove(0..SIZE);
        assert!(set.is_empty());
    }
}
