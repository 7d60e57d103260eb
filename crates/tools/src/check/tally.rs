//! Counts what a check finds in one launch: the first case at each place, and how many in all.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Tally<K, V> {
    places: FxHashMap<K, usize>,
    cases: Vec<(V, u64)>,
}

impl<K, V> Default for Tally<K, V> {
    fn default() -> Self {
        Self {
            places: FxHashMap::default(),
            cases: Vec::new(),
        }
    }
}

impl<K: Hash + Eq, V> Tally<K, V> {
    pub fn add(&mut self, place: K, count: u32, first: impl FnOnce() -> V) {
        let index = *self.places.entry(place).or_insert_with(|| {
            super::preview::note_news();
            self.cases.push((first(), 0));
            self.cases.len() - 1
        });
        self.cases[index].1 += u64::from(count);
    }

    /// The cases in the order that they came up, each with its count.
    pub fn cases(&self) -> impl Iterator<Item = (&V, u64)> {
        self.cases.iter().map(|(case, count)| (case, *count))
    }
}
