//! Values that a program gives from code: its defaults, and changes while it runs.

use std::fmt::Display;

use super::diagnostic::{Diagnostic, Error};
use super::keys::{Key, Settings};
use super::layer::{Anchor, Layer};
use super::names::Name;
use super::origin::Origin;
use super::raw::RawSetting;

/// Keys and values given from code, written as they would be in a file.
///
/// ```
/// use ocannl_debug_core::config::{Key, Values};
/// use ocannl_debug::logging::Level;
///
/// let values = Values::new().set(Key::log_level, Level::DEBUG).set("log_channels", "memory+kernel");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Values(Vec<(String, String)>);

impl Values {
    /// No values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value. It is checked when it is used.
    #[must_use]
    pub fn set(mut self, key: impl Display, value: impl Display) -> Self {
        self.0.push((key.to_string(), value.to_string()));
        self
    }

    /// An unknown key is an error here: code, unlike a file, is not shared with other versions.
    pub(super) fn layer(
        &self,
        origin: &Origin,
        anchor: Anchor,
        report: &mut Vec<Diagnostic>,
    ) -> Layer {
        let mut entries = Vec::new();
        for (key, value) in &self.0 {
            let entry = RawSetting::new(key, value.as_ref(), origin.clone());
            match &entry.name {
                Name::Unknown(_) => report.push(
                    Diagnostic::error(format!("unknown key `{key}` ({origin})"))
                        .suggest(entry.name.nearest()),
                ),
                Name::Key(key) if *origin == Origin::Code && !key.spec().live => report.push(
                    Diagnostic::error(format!("`{key}` cannot change while the program runs"))
                        .help(format!("these can: {}", live_keys())),
                ),
                _ => entries.push(entry),
            }
        }
        Layer::new(entries, anchor, report)
    }
}

fn live_keys() -> String {
    let live = Key::ALL.iter().filter(|key| key.spec().live);
    live.map(|key| key.name()).collect::<Vec<_>>().join(", ")
}

/// Names a change made for a scope, to undo it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChangeId(u64);

/// The settings of a running program: those that were resolved, under the changes made from code.
///
/// The latest change wins. Scopes may end in any order, and a reload leaves changes in place.
///
/// ```
/// use ocannl_debug_core::config::{Live, Settings, Values};
/// use ocannl_debug::logging::Level;
///
/// let mut live = Live::new(Settings::default());
/// let scope = live.push(&Values::new().set("log_level", "trace"))?;
/// assert_eq!(live.settings().log_level, Level::TRACE);
/// live.undo(scope);
/// assert_eq!(live.settings().log_level, Level::INFO);
/// # Ok::<(), ocannl_debug::config::Error>(())
/// ```
#[derive(Debug)]
pub struct Live {
    resolved: Settings,
    /// Oldest first. A lasting change has no id.
    changes: Vec<(Option<ChangeId>, Layer)>,
    scopes_begun: u64,
}

impl Live {
    /// Starts with no changes.
    pub fn new(resolved: Settings) -> Self {
        Self {
            resolved,
            changes: Vec::new(),
            scopes_begun: 0,
        }
    }

    /// Makes a lasting change. After an error, nothing has changed.
    pub fn set(&mut self, values: &Values) -> Result<(), Error> {
        let layer = self.check(values)?;
        // A program may do this on every step, so what can never count again is dropped.
        for (_, older) in self.changes.iter_mut().filter(|(id, _)| id.is_none()) {
            *older = older.only(|old| layer.settings.iter().all(|new| new.path() != old.path()));
        }
        self.changes
            .retain(|(id, older)| id.is_some() || !older.settings.is_empty());
        self.changes.push((None, layer));
        Ok(())
    }

    /// Makes a change that lasts until it is undone. After an error, nothing has changed.
    pub fn push(&mut self, values: &Values) -> Result<ChangeId, Error> {
        let layer = self.check(values)?;
        self.scopes_begun += 1;
        let id = ChangeId(self.scopes_begun);
        self.changes.push((Some(id), layer));
        Ok(id)
    }

    /// Ends a change that [`push`](Self::push) made.
    pub fn undo(&mut self, change: ChangeId) {
        self.changes.retain(|(id, _)| *id != Some(change));
    }

    /// Replaces what lies under the changes.
    pub fn reload(&mut self, resolved: Settings) {
        self.resolved = resolved;
    }

    /// Builds the settings now in force.
    pub fn settings(&self) -> Settings {
        let changes = self.changes.iter().rev().map(|(_, layer)| layer.clone());
        let mut provenance = self.resolved.provenance.clone();
        provenance.layers.splice(..0, changes);
        Settings::new(provenance)
    }

    fn check(&self, values: &Values) -> Result<Layer, Error> {
        let anchor = Anchor {
            directory: &self.resolved.provenance.directory,
            home: None,
        };
        let mut report = Vec::new();
        let layer = values.layer(&Origin::Code, anchor, &mut report);
        Error::check(report).map(|_| layer)
    }
}
