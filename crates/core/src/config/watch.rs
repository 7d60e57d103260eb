//! Follows edits to the config files while the program runs.
//!
//! It resolves the sources again a few times a second. Unlike file system events, that also sees a
//! file that is new, replaced, behind a link, or on a network, container or WSL mount.

use std::convert::Infallible;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use super::diagnostic::{Diagnostic, Error};
use super::keys::{Key, Settings};
use super::layer::Setting;
use super::names::Name;
use super::settings::Provenance;
use super::sources::Sources;

const INTERVAL: Duration = Duration::from_millis(200);

/// What came of an edit.
#[derive(Debug)]
pub struct Update {
    /// The new settings, or `None` if the edit was broken and the old ones stay.
    pub settings: Option<Settings>,
    /// What to tell the user.
    pub warnings: Vec<Diagnostic>,
}

/// A thread that watches the config files, until this is dropped.
#[derive(Debug)]
pub struct Watcher {
    _stop_on_drop: Sender<Infallible>,
}

impl Watcher {
    /// Calls `on_update`, on a thread of its own, whenever `sources` come to give something other
    /// than `current`. Keys that cannot change while the program runs keep their values.
    pub fn start(
        sources: Sources,
        current: &Settings,
        mut on_update: impl FnMut(Update) + Send + 'static,
    ) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let at_start = current.provenance.clone();
        thread::Builder::new()
            .name("ocannl-config".into())
            .spawn(move || {
                let mut last_good = at_start.clone();
                let mut handled = Ok(at_start.clone());
                let mut seen = handled.clone();
                while let Err(RecvTimeoutError::Timeout) = stopped.recv_timeout(INTERVAL) {
                    let now = sources.resolve().map(|settings| settings.provenance);
                    // While an editor saves, the file is missing or half written: wait to see it twice.
                    if now == seen && now != handled {
                        on_update(match &now {
                            Ok(new) => accept(
                                &at_start,
                                &std::mem::replace(&mut last_good, new.clone()),
                                new,
                            ),
                            Err(error) => reject(error),
                        });
                        handled = now.clone();
                    }
                    seen = now;
                }
            })?;
        Ok(Self {
            _stop_on_drop: stop,
        })
    }
}

fn accept(at_start: &Provenance, old: &Provenance, new: &Provenance) -> Update {
    let is_new = |warning: &&Diagnostic| {
        old.warnings
            .iter()
            .all(|old| old.message() != warning.message())
    };
    let mut warnings: Vec<_> = new.warnings.iter().filter(is_new).cloned().collect();
    let [at_start, old, new] =
        [at_start, old, new].map(|provenance| Settings::new(provenance.clone()));
    // `root` and `profile` choose the files and tables that were just read, so an edit has applied.
    let is_fixed = |key: &Key| !key.spec().live && !key.spec().outside_profiles;
    let mut changed = Vec::new();
    for &key in Key::ALL.iter().filter(|key| is_fixed(key)) {
        if new.json(key) != old.json(key) && new.json(key) != at_start.json(key) {
            changed.push((key.to_string(), new.origin(key)));
        }
    }
    for (name, winner) in new.kernel_keys() {
        let had = |then: &Settings| {
            let earlier = then.history_of(name).first();
            earlier.is_some_and(|it| it.text == winner.text)
        };
        let needs_restart = matches!(Name::new(name), Name::Key(key) if is_fixed(&key));
        if needs_restart && !had(&old) && !had(&at_start) {
            changed.push((name.into(), &winner.origin));
        }
    }
    warnings.extend(changed.iter().map(|(name, origin)| {
        Diagnostic::warning(format!(
            "the new `{name}` ({origin}) applies from the next run"
        ))
    }));

    let part = |settings: &Settings, fixed: bool| -> Vec<_> {
        let is_kept =
            |it: &Setting| fixed == matches!(it.raw.name, Name::Key(key) if is_fixed(&key));
        settings
            .provenance
            .layers
            .iter()
            .map(|layer| layer.only(is_kept))
            .collect()
    };
    let kept = Provenance {
        layers: [part(&new, false), part(&at_start, true)].concat(),
        ..new.provenance.clone()
    };
    Update {
        settings: Some(Settings::new(kept)),
        warnings,
    }
}

fn reject(error: &Error) -> Update {
    let errors = error
        .diagnostics()
        .iter()
        .filter(|diagnostic| diagnostic.is_error());
    let warnings = errors.map(|error| {
        error
            .clone()
            .into_warning()
            .help("the old settings stay in force")
    });
    Update {
        settings: None,
        warnings: warnings.collect(),
    }
}
