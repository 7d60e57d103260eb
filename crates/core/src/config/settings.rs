//! What [`Settings`] can say about itself: which values were set, where, and over what.

use std::path::Path;

use figment::Figment;
use figment::providers::Serialized;
use serde_json::Value as Json;

use super::diagnostic::Diagnostic;
use super::files::{Place, Presence};
use super::kernels::KernelTables;
use super::keys::{Key, Settings};
use super::layer::Layer;
use super::names::Name;
use super::node;
use super::origin::{Assignment, Origin};
use super::stack::{self, Merged};
use super::value::Shape;

/// All that the fields of [`Settings`] were made from.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Provenance {
    /// From the highest to the lowest.
    pub layers: Vec<Layer>,
    pub places: Vec<Place>,
    pub warnings: Vec<Diagnostic>,
    /// A package's config file that the search did not reach.
    pub passed_over: Option<std::path::PathBuf>,
    /// The profile is one of OCANNL's own, and no file defines it.
    pub inert_profile: bool,
    /// The working directory.
    pub directory: std::path::PathBuf,
}

impl Settings {
    pub(super) fn new(provenance: Provenance) -> Self {
        let merged = Merged::of(&provenance.layers);
        let mut settings = Self::default();
        for &key in Key::ALL {
            let spec = key.spec();
            let is_default_path = spec.shape == Shape::Path && !spec.optional;
            let default =
                || is_default_path.then(|| provenance.directory.join(spec.default).into());
            if let Some(text) = merged.text(key).or_else(default) {
                let stored = (spec.store)(&mut settings, &text);
                debug_assert!(stored.is_ok(), "a layer holds only valid values");
            }
        }
        settings.tables = KernelTables::of(&provenance.layers).into();
        (settings.provenance, settings.merged) = (provenance, merged.into());
        if settings.outranks(Key::log_level, Key::log_filter) {
            settings.log_filter.clear_default_level();
        }
        settings
    }

    /// Whether `key` is set, and by a higher source than `other` is.
    pub(super) fn outranks(&self, key: Key, other: Key) -> bool {
        let rank = |key| Some(self.history(key).first()?.rank);
        rank(key).is_some_and(|own| rank(other).is_none_or(|other| own < other))
    }

    /// Every setting as a figment: our keys with their defaults, the program's under `app`, and each
    /// kernel's table under `kernel`.
    pub fn figment(&self) -> Figment {
        let defaults = Self::new(Provenance::default());
        let defaults = Key::ALL.iter().map(|&key| (key.name(), defaults.json(key)));
        let defaults: Json = defaults.filter(|(_, value)| !value.is_null()).collect();
        stack::figment(
            Figment::from(Serialized::defaults(defaults)),
            &self.provenance.layers,
        )
    }

    /// Every value that `key` was given: the one in force, then those that it overrode.
    pub fn history(&self, key: Key) -> &[Assignment] {
        self.history_of(key.name())
    }

    pub(crate) fn history_of(&self, name: &str) -> &[Assignment] {
        self.merged.histories.get(name).map_or(&[], Vec::as_slice)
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
        match self.json(key) {
            Json::Null => String::new(),
            value => node::to_text(&node::from_json(value))
                .to_string_lossy()
                .into(),
        }
    }

    pub(crate) fn json(&self, key: Key) -> Json {
        let spec = key.spec();
        let text = self
            .merged
            .text(key)
            .or((!spec.optional).then(|| spec.default.into()));
        text.and_then(|text| spec.parse(&text).ok())
            .unwrap_or_default()
    }

    /// The program's own keys that are set, each by its full name and with the value in force.
    #[doc(hidden)]
    pub fn app_keys(&self) -> impl Iterator<Item = (&str, &Assignment)> {
        self.winners().filter(|(name, _)| name.starts_with("app."))
    }

    /// The same for the keys in kernels' tables.
    #[doc(hidden)]
    pub fn kernel_keys(&self) -> impl Iterator<Item = (&str, &Assignment)> {
        self.winners()
            .filter(|(name, _)| name.starts_with("kernel."))
    }

    fn winners(&self) -> impl Iterator<Item = (&str, &Assignment)> {
        let histories = self.merged.histories.iter();
        histories.filter_map(|(name, history)| Some((name.as_str(), history.first()?)))
    }

    /// What was set but has no effect here: OCANNL's other keys, and its built-in profiles.
    #[doc(hidden)]
    pub fn inert(&self) -> impl Iterator<Item = (&str, &Assignment)> {
        self.winners().filter(|(name, _)| match Name::new(name) {
            Name::Key(key) => key == Key::profile && self.provenance.inert_profile,
            name => matches!(name, Name::Inert(_)),
        })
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
}
