//! From a name as someone typed it to the key that they meant.

use super::app_key::AppKey;
use super::keys::{INERT_FAMILIES, INERT_KEYS, Key};

/// What a name in a file, a flag or a variable refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    /// One of our keys.
    Key(Key),
    /// One of OCANNL's keys that has no effect here.
    Inert(String),
    /// One of the program's own keys.
    App(AppKey),
    /// Anything else.
    Unknown(String),
}

impl Name {
    /// Letter case, dashes for underscores, leading dashes and the prefix make no difference.
    pub fn new(written: &str) -> Self {
        let key_named = |name: &str| Key::ALL.iter().copied().find(|key| key.name() == name);
        if let Some(key) = key_named(written) {
            return Self::Key(key);
        }
        let written = split_kernel(written).map_or(bare(written), |(_, key)| key.trim());
        if let Some(key) = AppKey::parse(written) {
            return Self::App(key);
        }
        let name = &*normalize(written);
        if let Some(key) = key_named(name) {
            Self::Key(key)
        } else if INERT_KEYS.contains(&name) || INERT_FAMILIES.iter().any(|f| name.starts_with(f)) {
            Self::Inert(name.to_owned())
        } else {
            Self::Unknown(name.to_owned())
        }
    }

    /// The name in its plain spelling.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Key(key) => key.name(),
            Self::App(key) => key.as_str(),
            Self::Inert(name) | Self::Unknown(name) => name,
        }
    }

    /// The known name that this one is most likely a slip for.
    pub fn nearest(&self) -> Option<&'static str> {
        let name = self.as_str();
        // A name with its first or last word forgotten, such as `level`, is far by edit distance.
        let part_of = |known: &&str| {
            known
                .strip_suffix(name)
                .is_some_and(|rest| rest.ends_with('_'))
                || known
                    .strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with('_'))
        };
        nearest(name, known_names()).or_else(|| known_names().find(part_of))
    }
}

pub(super) const PREFIX: &str = "ocannl_";

/// A name without its dashes and our prefix.
fn bare(written: &str) -> &str {
    let name = written.trim().trim_start_matches('-');
    after(name, PREFIX).unwrap_or(name)
}

/// What follows `start`, however that is spelled.
pub(super) fn after<'a>(written: &'a str, start: &str) -> Option<&'a str> {
    let (head, rest) = written.split_at_checked(start.len())?;
    let plain = |byte: u8| {
        if byte == b'-' {
            b'_'
        } else {
            byte.to_ascii_lowercase()
        }
    };
    head.bytes().map(plain).eq(start.bytes()).then_some(rest)
}

/// The glob and the key of `kernel.GLOB.KEY`. The glob keeps its case, and may have dots and quotes.
pub fn split_kernel(written: &str) -> Option<(&str, &str)> {
    let (glob, key) = after(bare(written), "kernel.")?.rsplit_once('.')?;
    Some((glob.trim().trim_matches(['"', '\'']), key))
}

/// Lower case with underscores. Every byte keeps its offset.
pub(super) fn normalize(name: &str) -> String {
    let mut name = name.replace('-', "_");
    name.make_ascii_lowercase();
    name
}

pub(super) fn known_names() -> impl Iterator<Item = &'static str> {
    let keys = Key::ALL.iter().map(|key| key.name());
    keys.chain(INERT_KEYS.iter().copied())
}

/// The candidate that is fewest edits away from `word`, if a third of its letters or fewer differ.
pub fn nearest<'a>(word: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes quadratic time, and nobody types a longer name.
    const LONGEST: usize = 64;
    let word = Some(word)
        .filter(|word| word.len() <= LONGEST)?
        .to_ascii_lowercase();
    let limit = |candidate: &str| candidate.len().div_ceil(3);
    candidates
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= limit(candidate))
        .map(|candidate| (strsim::osa_distance(&word, candidate), candidate))
        .filter(|&(distance, candidate)| distance <= limit(candidate))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}
