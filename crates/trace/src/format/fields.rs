//! Names and values as a JSON object.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

/// A message's key-values, as a JSON object.
pub struct Fields<'a>(pub &'a [(&'a str, &'a str)]);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let keys = distinct_keys(self.0.iter().map(|pair| pair.0));
        serializer.collect_map(keys.zip(self.0.iter().map(|pair| pair.1)))
    }
}

/// `names` as the keys of a JSON object. A reader would keep only one of several that are alike,
/// so the second `id` is `id:1`, as it is in SQLite.
pub fn distinct_keys<'a>(
    names: impl Iterator<Item = &'a str>,
) -> impl Iterator<Item = Cow<'a, str>> {
    let mut repeats = FxHashMap::<Cow<'a, str>, usize>::default();
    names.map(move |name| {
        let mut key = Cow::from(name);
        while let Some(count) = repeats.get_mut(&key) {
            *count += 1;
            key = format!("{key}:{count}").into();
        }
        repeats.insert(key.clone(), 0);
        key
    })
}
