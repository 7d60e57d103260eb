//! A layer is what one source says. Every source is read into entries, which are checked here in
//! one way; figment then stacks the layers, key by key.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::{Path, PathBuf};

use figment::value::{Dict, Map, Tag, Value as Node};
use figment::{Figment, Metadata, Profile, Provider};

use super::diagnostic::{Diagnostic, Excerpt, quote};
use super::keys::Key;
use super::names::{Name, nearest};
use super::origin::{Assignment, Origin};
use super::value::{Invalid, Shape, Value};
use crate::logging::LogFilter;

/// A name and a value as they were written, not yet checked.
#[derive(Clone, Debug)]
pub(super) struct RawSetting {
    pub name: Name,
    pub value: OsString,
    pub origin: Origin,
    /// The text to show in a diagnostic, and where in it the name and the value are.
    pub line: String,
    pub name_span: Range<usize>,
    pub value_span: Range<usize>,
}

impl RawSetting {
    /// An entry from outside any file, to be shown as `written=value`.
    pub fn new(written: &str, value: &OsStr, origin: Origin) -> Self {
        let line = format!("{written}={}", value.display());
        Self {
            name: Name::new(written),
            value: value.to_owned(),
            origin,
            name_span: 0..written.len(),
            value_span: written.len() + 1..line.len(),
            line,
        }
    }

    fn excerpt(&self, span: Range<usize>, label: Option<String>) -> Excerpt {
        let (origin, line) = (self.origin.clone(), self.line.clone());
        Excerpt {
            origin,
            line,
            span,
            label,
        }
    }

    pub fn at_name(&self) -> Excerpt {
        self.excerpt(self.name_span.clone(), None)
    }

    /// Whether the value is empty, which is as if the entry were not there.
    pub fn is_unset(&self) -> bool {
        self.value.as_encoded_bytes().trim_ascii().is_empty()
    }

    /// Whether `key` can have this value.
    pub fn check(&self, key: Key) -> Result<(), Diagnostic> {
        match key.spec().parse(&self.value) {
            Ok(_) => Ok(()),
            Err(invalid) => Err(self.invalid(key, invalid)),
        }
    }

    /// Where `part` of the value is, if the line has the value letter for letter; else all of it.
    fn locate(&self, part: Option<Range<usize>>) -> Range<usize> {
        let written = self.line.get(self.value_span.clone()).unwrap_or_default();
        match (part, written.find(self.value.to_string_lossy().trim())) {
            (Some(part), Some(offset)) => {
                let start = self.value_span.start + offset;
                start + part.start..start + part.end
            }
            _ => self.value_span.clone(),
        }
    }

    /// Warnings about a value that is valid, but may not mean what was intended.
    fn doubts(&self) -> Vec<Diagnostic> {
        let is_filter = self.name == Name::Key(Key::log_filter);
        let filter = is_filter
            .then(|| LogFilter::parse_os(&self.value).ok())
            .flatten();
        let doubts = filter.iter().flat_map(LogFilter::warnings).map(|doubt| {
            Diagnostic::warning(doubt.to_string())
                .at(self.excerpt(self.locate(Some(doubt.span())), None))
        });
        doubts.collect()
    }

    /// Whether this is a `RUST_LOG` with tracing's span filters, which the program may well read.
    fn is_for_tracing(&self) -> bool {
        self.line.starts_with("RUST_LOG=") && self.line.contains('[')
    }

    pub fn invalid(&self, key: Key, invalid: Invalid) -> Diagnostic {
        let value = self.value.to_string_lossy();
        let value = value.trim();
        let span = self.locate(invalid.span.clone());
        let word = invalid
            .span
            .and_then(|part| value.get(part))
            .unwrap_or(value);
        let spec = key.spec();
        let place = match &self.origin {
            Origin::Code | Origin::Program | Origin::Run(_) => format!(" ({})", self.origin),
            _ => String::new(),
        };
        Diagnostic::error(format!("invalid value {} for `{key}`{place}", quote(value)))
            .at(self.excerpt(span, invalid.reason))
            .help(format!("expected {}", spec.expected()))
            .suggest(nearest(word, spec.words.iter().copied()).filter(|&near| near != word))
    }

    pub fn unknown(&self) -> Diagnostic {
        let written = quote(
            self.line
                .get(self.name_span.clone())
                .unwrap_or(self.name.as_str()),
        );
        let nearest = self.name.nearest();
        let (what, nearest) = match self.origin {
            Origin::Variable(_) => {
                let nearest = nearest.map(|name| format!("OCANNL_{}", name.to_ascii_uppercase()));
                ("variable", nearest)
            }
            Origin::Flag(_) => ("flag", nearest.map(|name| format!("--ocannl_{name}"))),
            _ => ("key", nearest.map(str::to_owned)),
        };
        let unknown = Diagnostic::warning(format!("unknown {what} {written}")).at(self.at_name());
        match nearest {
            Some(_) => unknown.suggest(nearest),
            None => unknown.help("`ocannl-debug config` lists the keys"),
        }
    }
}

/// What a source's relative paths are relative to.
#[derive(Clone, Copy)]
pub(super) struct Anchor<'a> {
    pub directory: &'a Path,
    pub home: Option<&'a Path>,
}

impl Anchor<'_> {
    /// No shell expands the `~` in a file, or in `--log-dir=~/logs`, so we do.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        let joined = match (path.strip_prefix("~"), self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.directory.join(path),
        };
        joined.components().collect()
    }
}

/// The checked values of one source, in the order written.
#[derive(Clone, Debug, Default)]
pub(super) struct Layer(Vec<(Name, OsString, Origin)>);

impl Layer {
    /// Keeps the entries that are valid, and reports the others.
    pub fn new(entries: Vec<RawSetting>, anchor: Anchor, report: &mut Vec<Diagnostic>) -> Self {
        let mut layer = Self::default();
        for entry in entries {
            match entry.name {
                Name::Unknown(_) => report.push(entry.unknown()),
                _ if entry.is_unset() => {}
                Name::Inert(_) => layer.0.push((entry.name, entry.value, entry.origin)),
                Name::Key(key) => match entry.check(key) {
                    Ok(()) => {
                        report.extend(entry.doubts());
                        layer.push(key, anchored(key, entry.value, anchor), entry.origin);
                    }
                    Err(error) if entry.is_for_tracing() => {
                        report.push(
                            error
                                .into_warning()
                                .help("the variable is left to the program"),
                        );
                    }
                    Err(error) => report.push(error),
                },
            }
        }
        layer
    }

    pub fn push(&mut self, key: Key, value: OsString, origin: Origin) {
        self.0.push((Name::Key(key), value, origin));
    }

    /// The last value that this layer gives to `key`. Some keys are needed before the merge.
    pub fn get<T: Value>(&self, key: Key) -> Option<(T, &Origin)> {
        let (_, text, origin) = self.0.iter().rfind(|(name, ..)| *name == Name::Key(key))?;
        Some((T::parse_os(text).ok()?, origin))
    }

    /// Drops the keys that `newer` sets, and says whether any are left.
    pub fn remove_keys_of(&mut self, newer: &Layer) -> bool {
        self.0
            .retain(|(name, ..)| newer.0.iter().all(|(other, ..)| other != name));
        !self.0.is_empty()
    }

    pub fn is_on(&self, key: Key) -> bool {
        matches!(self.get(key), Some((true, _)))
    }
}

fn anchored(key: Key, value: OsString, anchor: Anchor) -> OsString {
    let path = Path::new(&value);
    match key.spec().shape {
        Shape::Path => anchor.absolute(path).into(),
        Shape::Program if path.components().count() > 1 => anchor.absolute(path).into(),
        _ => value,
    }
}

/// For each name that was set, every value that it was given, the winner first.
pub(super) type Histories = BTreeMap<String, Vec<Assignment>>;

/// Stacks `layers`, which go from the highest to the lowest. The highest gets `top_rank`.
pub(super) fn merge(layers: Vec<Layer>, top_rank: isize) -> Histories {
    let mut figment = Figment::new();
    let mut assignments = Vec::new();
    for (rank, layer) in (top_rank..)
        .zip(layers)
        .filter(|(_, layer)| !layer.0.is_empty())
    {
        figment = figment.adjoin(Positions {
            layer: &layer,
            first: assignments.len(),
        });
        let ranked = |(_, text, origin)| Some(Assignment { text, origin, rank });
        assignments.extend(layer.0.into_iter().map(ranked));
    }
    let stacks: BTreeMap<String, Vec<usize>> = figment.extract().expect("lists of positions");
    let mut take = |stack: Vec<usize>| {
        stack
            .iter()
            .filter_map(|&at| assignments[at].take())
            .collect()
    };
    stacks
        .into_iter()
        .map(|(name, stack)| (name, take(stack)))
        .collect()
}

/// A layer as figment sees it. Each key has a list, so that adjoining keeps what was overridden.
/// The lists hold positions among all assignments, since figment's own values have no room for a
/// line number or for a path that is not UTF-8.
struct Positions<'a> {
    layer: &'a Layer,
    first: usize,
}

impl Provider for Positions<'_> {
    fn metadata(&self) -> Metadata {
        Metadata::named("a layer of settings")
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        let mut dict = Dict::new();
        for (index, (name, ..)) in self.layer.0.iter().enumerate().rev() {
            let empty = || Node::Array(Tag::Default, Vec::with_capacity(1));
            if let Node::Array(_, list) = dict.entry(name.as_str().to_owned()).or_insert_with(empty)
            {
                list.push((self.first + index).into());
            }
        }
        Ok(Profile::Default.collect(dict))
    }
}
