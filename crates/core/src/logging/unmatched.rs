//! Finds the entries of `log_filter`, `vlog` and `verbosity` that matched nothing, so that a
//! mistyped name does not fail in silence.

use std::collections::BTreeSet;

use parking_lot::RwLock;

use super::site::{self, Kind};
use super::{Options, logger, notice, spec, state};
use crate::glob::Glob;
use crate::own_crates;

/// The components and kernels that were asked about, beyond those that registered sites name.
static NAMES: Seen = Seen::new();
/// Likewise the files.
static FILES: Seen = Seen::new();
/// Likewise the modules, and the components, which `log_filter` takes for modules.
static MODULES: Seen = Seen::new();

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

/// Whether it takes every statement, on or off, to tell what matched.
pub(super) fn has_entries(options: &Options) -> bool {
    options.vlog.files().next().is_some()
        || !options.verbosity.is_empty()
        || (!options.is_filter_shared && raising_modules(options).next().is_some())
}

/// The directives that ask for more. One that only quiets a module may well never meet it.
fn raising_modules(options: &Options) -> impl Iterator<Item = &str> {
    let modules = options.filter.modules();
    modules
        .filter(|&(_, level)| level > options.general_level())
        .map(|(module, _)| module)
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
    if has_entries(options) || raising_modules(options).next().is_some() {
        FILES.add(&spec::normalize(file));
        MODULES.add(&own_crates::filter_name(target));
    }
}

/// Warns of each entry that has matched nothing. Call it at exit.
pub fn warn_of_unmatched_entries() {
    let options = state::options();
    for site in site::registry().sites() {
        note_statement(&options, site.kind, site.target, site.file);
    }
    let (files, names, modules) = (FILES.all(), NAMES.all(), MODULES.all());
    // What may be meant for another library gets a warning only if it looks like a slip.
    let sees_all = !options.is_filter_shared && !logger::is_foreign();
    let is_unmatched = |entry: &&str| !modules.iter().any(|module| spec::covers(entry, module));
    for entry in raising_modules(&options).filter(is_unmatched) {
        // A directive may name any module around a statement's.
        let around = |module: &String| {
            let ends = module.match_indices("::").map(|(end, _)| end);
            ends.chain([module.len()])
                .map(|end| module[..end].to_owned())
                .collect::<Vec<_>>()
        };
        let hint = suggestion(entry, "::", &modules.iter().flat_map(around).collect());
        if !own_crates::is_own_path(entry) && (sees_all || !hint.is_empty()) {
            notice::warn(format_args!(
                "the `log_filter` entry `{entry}` matched no module whose logging statements ran{hint}"
            ));
        }
    }
    for (file, _) in options
        .vlog
        .files()
        .filter(|(file, _)| !files.contains(*file))
    {
        if !options.is_vlog_shared || file.ends_with(".rs") {
            let hint = suggestion(file, "/", &files);
            notice::warn(format_args!(
                "the `vlog` entry `{file}` matched no file whose logging statements ran{hint}"
            ));
        }
    }
    for (entry, _) in options.verbosity.entries() {
        let glob = Glob::new(entry);
        if !names.iter().any(|name| glob.matches(name)) {
            let hint = suggestion(entry, "::", &names);
            notice::warn(format_args!(
                "the `verbosity` entry `{entry}` matched no component or kernel{hint}"
            ));
        }
    }
}

/// The end of a message that names the nearest of `seen`, if any is near.
pub fn suggestion(entry: &str, separator: &str, seen: &BTreeSet<String>) -> String {
    // A name given without its directory or its crate is as likely as a slip of the finger.
    let in_directory = format!("{separator}{entry}");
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
