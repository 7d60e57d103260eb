//! Finding and reading config files, and deciding how far each is trusted.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fmt;
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};

use super::diagnostic::Diagnostic;
use super::keys::Key;
use super::layer::{Anchor, Layer};
use super::names::Name;
use super::origin::Origin;
use super::owner::is_a_strangers;
use super::raw::RawSetting;
use super::text::Text;
use super::value::Invalid;
use super::{dialect, toml_file};

/// The names looked for in a project's directories and in the user's own. The first wins.
const PROJECT_FILES: [&str; 2] = ["ocannl_config.toml", "ocannl_config"];
const USER_FILES: [&str; 2] = ["config.toml", "ocannl_config"];

/// A place where a config file was looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file's path.
    pub path: PathBuf,
    /// What was found there.
    pub presence: Presence,
}

/// What came of looking for a config file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The file was read.
    Read,
    /// There is none.
    Absent,
    /// The file is another user's, in a directory that everyone shares.
    Skipped,
}

impl fmt::Display for Presence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Read => "read",
            Self::Absent => "absent",
            Self::Skipped => "skipped",
        })
    }
}

/// What one file says.
pub(super) struct ConfigFile {
    pub layer: Layer,
    pub profiles: Vec<String>,
}

/// A file as its format's parser found it.
#[derive(Default)]
pub(super) struct Tables {
    pub settings: Vec<RawSetting>,
    /// The profiles that it defines, even with no setting, in their plain spelling.
    pub profiles: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    /// The user named the file, or keeps it in their own directory.
    Chosen,
    /// It lies in or above the working directory, and may have come with a download.
    Discovered,
}

/// Collects files, from the highest to the lowest.
pub(super) struct Search<'a> {
    home: Option<&'a Path>,
    report: &'a mut Vec<Diagnostic>,
    files: Vec<ConfigFile>,
    places: Vec<Place>,
    /// The real path of the file that `config` names, so that it is not read twice.
    named: Option<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn new(anchor: Anchor<'a>, report: &'a mut Vec<Diagnostic>) -> Self {
        Self {
            home: anchor.home,
            report,
            files: Vec::new(),
            places: Vec::new(),
            named: None,
        }
    }

    pub fn finish(self) -> (Vec<ConfigFile>, Vec<Place>) {
        (self.files, self.places)
    }

    /// Reads the file that the key `config` names.
    pub fn named(&mut self, path: PathBuf, origin: &Origin) {
        self.named = fs::canonicalize(&path).ok();
        if let Err(error) = self.load(path, None, Trust::Chosen) {
            self.report
                .push(error.help(format!("it is named by {origin}")));
        }
    }

    /// Reads the files in `start` and above it, then the user's own.
    pub fn discover(&mut self, start: &Path, user_directory: Option<&Path>, nearest_only: bool) {
        // The ancestors of a path with `..` in it are not the directories above it.
        let goes_up = start.components().any(|part| part == Component::ParentDir);
        let real = goes_up.then(|| fs::canonicalize(start).ok()).flatten();
        let start = real.as_deref().unwrap_or(start);
        let before = self.files.len();
        for directory in start
            .ancestors()
            .filter(|directory| directory.is_absolute())
        {
            let found_root = self.files.iter().any(|file| file.layer.is_root());
            if found_root || nearest_only && self.files.len() > before {
                break;
            }
            for name in PROJECT_FILES {
                if Some(directory) != user_directory || !USER_FILES.contains(&name) {
                    self.try_place(directory.join(name), Trust::Discovered);
                }
            }
        }
        if let Some(directory) = user_directory {
            for name in USER_FILES {
                self.try_place(directory.join(name), Trust::Chosen);
            }
        }
    }

    fn try_place(&mut self, path: PathBuf, trust: Trust) {
        // This also fails in a directory that we may not enter, where we cannot know of any file.
        let Ok(metadata) = fs::symlink_metadata(&path) else {
            return self.places.push(Place {
                path,
                presence: Presence::Absent,
            });
        };
        if self.named.is_some() && self.named == fs::canonicalize(&path).ok() {
            return;
        }
        if trust == Trust::Discovered && is_a_strangers(&path, &metadata) {
            let message = format!(
                "skipped {}: it is another user's, in a directory that everyone can write to",
                path.display()
            );
            self.report
                .push(Diagnostic::warning(message).help("to read it, name it with `config`"));
            return self.places.push(Place {
                path,
                presence: Presence::Skipped,
            });
        }
        if let Err(error) = self.load(path, Some(metadata), trust) {
            self.report.push(error);
        }
    }

    fn load(
        &mut self,
        path: PathBuf,
        metadata: Option<Metadata>,
        trust: Trust,
    ) -> Result<(), Diagnostic> {
        let text = Text::read(&path, metadata).map_err(|error| {
            Diagnostic::error(format!("cannot read {}: {error}", path.display()))
        })?;
        let mut report = Vec::new();
        let tables = if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        {
            toml_file::parse(&text, &mut report)
        } else {
            dialect::parse(&text, &mut report)
        };
        let anchor = Anchor {
            directory: path.parent().unwrap_or(&path),
            home: self.home,
        };
        let admitted = admit(tables.settings, trust, &mut report);
        self.files.push(ConfigFile {
            layer: Layer::new(admitted, anchor, &mut report),
            profiles: tables.profiles,
        });
        report.sort_by_key(|diagnostic| diagnostic.origin().map(line_of));
        self.report.append(&mut report);
        self.places.push(Place {
            path,
            presence: Presence::Read,
        });
        Ok(())
    }
}

fn line_of(origin: &Origin) -> usize {
    match origin {
        Origin::File { line, .. } => *line,
        _ => 0,
    }
}

/// Keeps the entries that a file may have, and reports the others.
fn admit(
    mut entries: Vec<RawSetting>,
    trust: Trust,
    report: &mut Vec<Diagnostic>,
) -> Vec<RawSetting> {
    let mut first_lines = HashMap::new();
    entries.retain(|entry| {
        if entry.is_unset() || matches!(entry.name, Name::Unknown(_)) {
            return true;
        }
        match first_lines.entry((entry.origin.profile(), entry.full_name())) {
            Slot::Vacant(slot) => drop(slot.insert(line_of(&entry.origin))),
            Slot::Occupied(first) => {
                let twice = Diagnostic::error(format!("`{}` is set twice", entry.full_name()));
                report.push(
                    twice
                        .at(entry.at_name())
                        .help(format!("it is also set on line {}", first.get())),
                );
                return false;
            }
        }
        // Whatever does not belong in a kernel's table is refused there as such.
        let (&Name::Key(key), None) = (&entry.name, &entry.kernels) else {
            return true;
        };
        let objection = objection(key, entry, trust);
        let admitted = objection.is_none();
        report.extend(objection);
        admitted
    });
    entries
}

fn objection(key: Key, entry: &RawSetting, trust: Trust) -> Option<Diagnostic> {
    let spec = key.spec();
    let ignored = |place: &str, help: String| {
        Some(
            Diagnostic::warning(format!("`{key}` is ignored in {place}"))
                .at(entry.at_name())
                .help(help),
        )
    };
    if entry
        .value
        .to_string_lossy()
        .contains(char::REPLACEMENT_CHARACTER)
    {
        Some(entry.invalid(
            key,
            Invalid::because("this is not UTF-8; save the file as UTF-8"),
        ))
    } else if spec.runs_code && trust == Trust::Discovered {
        let help = format!(
            "it loads or runs code, so it counts only from a flag, {}, your own config.toml or a file named by `config`",
            key.variable()
        );
        ignored("a discovered file", help)
    } else if spec.before_files && !spec.parse(&entry.value).is_ok_and(|value| value == false) {
        ignored(
            "a file",
            format!(
                "it is needed before any file is read: use a flag or {}",
                key.variable()
            ),
        )
    } else if spec.outside_profiles && entry.origin.profile().is_some() {
        ignored("a profile", "move it to the top of the file".to_owned())
    } else {
        None
    }
}

/// The config file of the package that cargo is running, if that lies below `directory`.
pub(super) fn of_package_below(directory: &Path, package: &Path) -> Option<PathBuf> {
    let is_below = package != directory && package.starts_with(directory);
    let files = PROJECT_FILES.map(|name| package.join(name));
    files.into_iter().find(|file| is_below && file.is_file())
}
