//! A layer is what one source says. Every source is checked here in one way, and is then a
//! [`Provider`] for figment, with a profile for each of a file's.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use figment::value::{Dict, Map, Value as Node};
use figment::{Metadata, Profile, Provider};

use super::diagnostic::Diagnostic;
use super::keys::Key;
use super::names::Name;
use super::node;
use super::origin::Origin;
use super::raw::RawSetting;
use super::value::Shape;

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

/// A setting that has been checked.
#[derive(Clone, Debug)]
pub(super) struct Setting {
    /// As it was written, except that a path has been made absolute.
    pub raw: RawSetting,
    pub value: Node,
    /// The profile that it is in, in its plain spelling.
    pub profile: Option<String>,
}

impl PartialEq for Setting {
    /// The text decides, since a value may be a NaN.
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.raw, &other.raw);
        (&a.name, &a.kernels, &a.value, &a.origin) == (&b.name, &b.kernels, &b.value, &b.origin)
    }
}

impl Setting {
    pub fn new(raw: RawSetting, value: Node) -> Arc<Self> {
        let profile = raw.origin.profile();
        Arc::new(Self {
            raw,
            value,
            profile,
        })
    }

    /// Where it stands in figment's tree.
    pub fn path(&self) -> Vec<&str> {
        let table = self
            .raw
            .kernels
            .iter()
            .flat_map(|it| ["kernel", it.as_str()]);
        match &self.raw.name {
            Name::App(key) => ["app"]
                .into_iter()
                .chain(key.path.iter().map(|it| &**it))
                .collect(),
            name => table.chain([name.as_str()]).collect(),
        }
    }
}

/// The settings of one source, in the order written.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layer {
    pub settings: Vec<Arc<Setting>>,
    /// The profile that is laid over the rest, if the source has it.
    pub chosen: Option<String>,
}

impl Layer {
    /// Keeps the settings that are valid, and reports the others.
    pub fn new(written: Vec<RawSetting>, anchor: Anchor, report: &mut Vec<Diagnostic>) -> Self {
        let mut check = |mut raw: RawSetting| {
            let value = value_of(&mut raw, anchor)
                .map_err(|it| report.extend(it))
                .ok()?;
            report.extend(raw.doubts());
            Some(Setting::new(raw, value))
        };
        Self {
            settings: written.into_iter().filter_map(&mut check).collect(),
            chosen: None,
        }
    }

    /// The part of it for which `is_kept` holds.
    pub fn only(&self, is_kept: impl Fn(&Setting) -> bool) -> Self {
        Self {
            settings: self
                .settings
                .iter()
                .filter(|it| is_kept(it))
                .cloned()
                .collect(),
            chosen: self.chosen.clone(),
        }
    }

    /// The settings that count, the one that wins first.
    pub fn by_rank(&self) -> impl Iterator<Item = &Setting> {
        let latest_first = || self.settings.iter().rev().map(|it| &**it);
        let chosen = latest_first().filter(|it| it.profile.is_some() && it.profile == self.chosen);
        chosen.chain(latest_first().filter(|it| it.profile.is_none()))
    }

    /// Whether it says `root=true`, which is needed before anything is merged.
    pub fn is_root(&self) -> bool {
        let mut settings = self.by_rank();
        settings.any(|it| it.raw.name == Name::Key(Key::root) && it.value.to_bool() == Some(true))
    }
}

/// The error is `None` for a value that is only unset.
fn value_of(raw: &mut RawSetting, anchor: Anchor) -> Result<Node, Option<Diagnostic>> {
    let is_for_kernels = matches!(raw.name, Name::Key(key) if key.spec().per_kernel);
    let key = match &raw.name {
        Name::Unknown(_) => return Err(Some(raw.unknown())),
        _ if raw.is_unset() => return Err(None),
        name if raw.kernels.is_some() && !is_for_kernels => {
            let keys = Key::ALL.iter().filter(|key| key.spec().per_kernel);
            let keys: Vec<_> = keys.map(|key| key.name()).collect();
            let text = format!("`{}` is ignored in a kernel's table", name.as_str());
            let warning = Diagnostic::warning(text).at(raw.at_name());
            return Err(Some(
                warning.help(format!("a table takes {}", keys.join(", "))),
            ));
        }
        Name::App(_) | Name::Inert(_) => {
            let guess = || node::guess(raw.value.to_string_lossy().trim());
            return Ok(raw.typed.clone().unwrap_or_else(guess));
        }
        &Name::Key(key) => key,
    };
    let value = raw.check(key).map_err(|error| match raw.is_for_tracing() {
        true => error
            .into_warning()
            .help("the variable is left to the program"),
        false => error,
    })?;
    let path = Path::new(&raw.value);
    if key.spec().shape == Shape::Path || key.spec().is_path() && path.components().count() > 1 {
        raw.value = anchor.absolute(path).into();
    }
    Ok(match key.spec().is_path() {
        true => node::from_path(raw.value.clone()),
        false => value,
    })
}

/// figment gives a meaning of its own to `default` and `global`, which a user's profile must not have.
pub(super) fn figment_profile(name: Option<&str>) -> Profile {
    name.map_or(Profile::Default, |name| format!("ocannl.{name}").into())
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        let metadata = match self.settings.first().map(|it| &it.raw.origin) {
            Some(Origin::File { path, .. }) => Metadata::from("config file", &**path),
            Some(Origin::Flag(_) | Origin::Run(_)) => Metadata::named("flags"),
            Some(Origin::Variable(_)) => Metadata::named("environment variables"),
            Some(Origin::Code) => Metadata::named("changes from code"),
            _ => Metadata::named("defaults"),
        };
        // In figment's own errors, a key comes with its line, flag or variable.
        let layer = self.clone();
        metadata.interpolater(move |_, keys| {
            let is_meant = |it: &&Setting| {
                let path = it.path();
                (1..=keys.len()).any(|parts| path.ends_with(&keys[..parts]))
            };
            match layer.by_rank().find(is_meant) {
                Some(Setting { raw, .. }) => format!("{} ({})", raw.full_name(), raw.origin),
                None => keys.join("."),
            }
        })
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        let mut profiles = Map::<_, Dict>::new();
        for setting in &self.settings {
            let dict = profiles.entry(figment_profile(setting.profile.as_deref()));
            node::insert(dict.or_default(), &setting.path(), setting.value.clone());
        }
        Ok(profiles)
    }
}
