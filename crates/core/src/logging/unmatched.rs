//! Finds the entries of `vlog` and `verbosity` that matched nothing, so that a mistyped name does
//! not fail in silence.

use std::collections::BTreeSet;

use parking_lot::RwLock;

use super::site::{self, Kind};
use super::{Options, notice, spec, state};
use crate::glob::Glob;

/// The components and kernels that were asked about, beyond those that registered sites name.
static NAMES: Seen = Seen::new();
/// Likewise the files.
static FILES: Seen = Seen::new();

struct Seen(RwLock<BTreeSet<String>>);

impl Seen {
    const fn new() -> Self {
        Self(RwLock::new(BTreeSet::new()))
    }

    fn add(&self, name: &str) {
        let is_known = self.0.read().contains(name);
        if !is_known {
            self.0.write().insert(name.to_owned());
        }
    }

    fn all(&self) -> BTreeSet<String> {
        self.0.read().clone()
    }
}

pub(super) fn has_entries(options: &Options) -> bool {
    options.vlog.files().next().is_some() || !options.verbosity.is_empty()
}

/// Notes that a component or kernel exists.
pub(super) fn note_name(options: &Options, name: &str) {
    if !options.verbosity.is_empty() {
        NAMES.add(name);
    }
}

/// Notes a statement that has no site to speak for it.
pub(super) fn note_statement(options: &Options, kind: Kind, target: &str, file: &str) {
    if kind == Kind::Component {
        note_name(options, target);
    }
    if has_entries(options) {
        FILES.add(&spec::normalize(file));
    }
}

/// Warns of each entry of `vlog` or `verbosity` that has matched nothing. Call it at exit.
pub fn warn_of_unmatched_entries() {
    let options = state::options();
    if !has_entries(&options) {
        return;
    }
    for site in site::registry().sites() {
        note_statement(&options, site.kind, site.target, site.file);
    }
    let (files, names) = (FILES.all(), NAMES.all());
    for (file, _) in options
        .vlog
        .files()
        .filter(|(file, _)| !files.contains(*file))
    {
        let hint = suggestion(file, &files);
        notice::warn(format_args!(
            "the `vlog` entry `{file}` matched no file whose logging statements ran{hint}"
        ));
    }
    for (entry, _) in options.verbosity.entries() {
        let glob = Glob::new(entry);
        if !names.iter().any(|name| glob.matches(name)) {
            let hint = suggestion(entry, &names);
            notice::warn(format_args!(
                "the `verbosity` entry `{entry}` matched no component or kernel{hint}"
            ));
        }
    }
}

fn suggestion(entry: &str, seen: &BTreeSet<String>) -> String {
    // A file given without its directory is as likely as a slip of the finger.
    let in_directory = format!("/{entry}");
    let distance = |name: &str| {
        if name.ends_with(&in_directory) {
            0
        } else {
            strsim::osa_distance(entry, name)
        }
    };
    let nearest = seen
        .iter()
        .filter(|name| !name.is_empty())
        .min_by_key(|name| distance(name));
    nearest
        .filter(|name| distance(name) <= entry.len().div_ceil(4))
        .map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}
