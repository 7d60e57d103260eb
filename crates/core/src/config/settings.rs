//! What [`Settings`] can say about itself: which values were set, where, and over what.

use std::path::Path;

use serde_json::Value as Json;

use super::diagnostic::Diagnostic;
use super::files::{Place, Presence};
use super::keys::{Key, Settings};
use super::layer::Histories;
use super::names::Name;
use super::origin::{Assignment, Origin};
use super::value::Shape;
use crate::logging::{Escaped, Level};

/// All that the fields of [`Settings`] were made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Provenance {
    pub histories: Histories,
    pub places: Vec<Place>,
    pub warnings: Vec<Diagnostic>,
    /// The profile is one of OCANNL's own, and no file defines it.
    pub inert_profile: bool,
    /// The working directory.
    pub directory: std::path::PathBuf,
}

impl Settings {
    pub(super) fn new(provenance: Provenance) -> Self {
        let mut settings = Self::default();
        for &key in Key::ALL {
            let spec = key.spec();
            let stored = match provenance
                .histories
                .get(spec.name)
                .and_then(|all| all.first())
            {
                Some(winner) => (spec.store)(&mut settings, &winner.text),
                None if spec.shape == Shape::Path && !spec.optional => (spec.store)(
                    &mut settings,
                    provenance.directory.join(spec.default).as_os_str(),
                ),
                None => Ok(()),
            };
            debug_assert!(stored.is_ok(), "a layer holds only valid values");
        }
        settings.provenance = provenance;
        let rank = |key| {
            settings
                .history(key)
                .first()
                .map_or(isize::MAX, |winner| winner.rank)
        };
        if rank(Key::log_level) < rank(Key::log_filter) {
            settings.log_filter.clear_default_level();
        }
        settings
    }

    /// Every value that `key` was given: the one in force, then those that it overrode.
    pub fn history(&self, key: Key) -> &[Assignment] {
        self.history_of(key.name())
    }

    pub(crate) fn history_of(&self, name: &str) -> &[Assignment] {
        self.provenance
            .histories
            .get(name)
            .map_or(&[], Vec::as_slice)
    }

    /// Where the value of `key` came from.
    pub fn origin(&self, key: Key) -> &Origin {
        self.history(key)
            .first()
            .map_or(&Origin::Default, Assignment::origin)
    }

    /// Whether the user or the program set `key`, even if to our default.
    pub fn is_set(&self, key: Key) -> bool {
        !self.history(key).is_empty()
    }

    /// The value of `key` as bare text that would set it again. Empty while it is unset.
    pub fn get(&self, key: Key) -> String {
        fn bare(value: &Json) -> String {
            match value {
                Json::Null => String::new(),
                Json::String(text) => text.clone(),
                Json::Array(items) if items.is_empty() => "none".to_owned(),
                Json::Array(items) => items.iter().map(bare).collect::<Vec<_>>().join(","),
                other => other.to_string(),
            }
        }
        bare(&self.json(key))
    }

    pub(crate) fn json(&self, key: Key) -> Json {
        let spec = key.spec();
        let winner = self.history(key).first().map(Assignment::as_os_str);
        let text = winner.or((!spec.optional).then_some(spec.default.as_ref()));
        text.and_then(|text| spec.parse(text).ok())
            .unwrap_or_default()
    }

    /// What was set but has no effect here: OCANNL's other keys, and its built-in profiles.
    #[doc(hidden)]
    pub fn inert(&self) -> impl Iterator<Item = (&str, &Assignment)> {
        let histories = self.provenance.histories.iter();
        histories
            .filter(|(name, _)| match Name::new(name) {
                Name::Key(key) => key == Key::profile && self.provenance.inert_profile,
                _ => true,
            })
            .filter_map(|(name, history)| Some((name.as_str(), history.first()?)))
    }

    /// Each place where a config file was looked for, from the highest to the lowest.
    #[doc(hidden)]
    pub fn places(&self) -> &[Place] {
        &self.provenance.places
    }

    /// The config files that were read, from the highest to the lowest.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let read = self
            .places()
            .iter()
            .filter(|place| place.presence == Presence::Read);
        read.map(|place| place.path.as_path())
    }

    /// What was ignored while loading, and why.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.provenance.warnings
    }

    /// The lines to print at startup: from `debug` up the files read, and with
    /// `log_config_sourcing` each value that is set and its origin.
    #[doc(hidden)]
    pub fn startup_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.log_level >= Level::DEBUG && !self.suppress_welcome_message {
            let files: Vec<_> = self.files().map(Path::to_string_lossy).collect();
            let files = if files.is_empty() {
                "no config file".to_owned()
            } else {
                files.join(", ")
            };
            lines.push(format!(
                "ocannl-debug {} read {files}",
                env!("CARGO_PKG_VERSION")
            ));
        }
        if self.log_config_sourcing && self.log_level != Level::OFF {
            let set = Key::ALL.iter().filter(|&&key| self.is_set(key));
            lines.extend(set.map(|&key| format!("{key}={} ({})", self.get(key), self.origin(key))));
        }
        lines.iter().map(|line| Escaped(line).to_string()).collect()
    }
}
