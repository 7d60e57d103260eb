//! The program's own settings, read into a type of its own.
//!
//! figment's own extraction stops at the first error, cannot tell which keys a type lacks, and has to
//! guess the type of a flag's text. So `reader` goes over the merged values here.

mod reader;

use figment::error::Kind;
use figment::value::{Dict, Value as Node};
use serde::de::DeserializeOwned;

use super::app_key::AppKey;
use super::diagnostic::{Diagnostic, Error, quote};
use super::keys::Settings;
use super::layer::Layer;
use super::names::{Name, nearest, normalize};
use super::origin::Origin;
use super::raw::RawSetting;
use reader::{Reader, Stray};

/// No more errors than this are looked for.
const MOST_ERRORS: usize = 50;

/// What became of the keys that are set, when a type was read.
#[derive(Debug, Default)]
pub struct AppKeys {
    /// Those that the type has.
    pub taken: Vec<String>,
    /// Those that it lacks.
    pub lacking: Vec<LackingKey>,
}

/// A key that is set, and that a type lacks. Another part of the program may yet have it.
#[derive(Debug)]
pub struct LackingKey {
    /// Its full name.
    pub name: String,
    /// Whether it is a slip or two away from a field that nothing sets.
    pub is_likely_a_slip: bool,
    /// What to tell the user.
    pub warning: Diagnostic,
}

/// The program's settings, the one that wins first.
struct Given<'a>(Vec<(&'a AppKey, &'a RawSetting)>);

impl<'a> Given<'a> {
    /// The highest-ranking one at `path`, within it or around it.
    fn near(&self, path: &[String]) -> Option<(&'a AppKey, &'a RawSetting)> {
        self.0.iter().copied().find(|(key, _)| key.overlaps(path))
    }
}

impl Settings {
    /// The program's own settings, as `config::app()` gives them, but with no word about a key that
    /// `T` lacks.
    pub fn app<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.read_app().0
    }

    #[doc(hidden)]
    pub fn read_app<T: DeserializeOwned>(&self) -> (Result<T, Error>, AppKeys) {
        let all = self.provenance.layers.iter().flat_map(Layer::by_rank);
        let given = Given(
            all.filter_map(|it| match &it.raw.name {
                Name::App(key) => Some((key, &it.raw)),
                _ => None,
            })
            .collect(),
        );
        let values = self.merged.values.get("app").and_then(Node::as_dict);
        let mut values = values.cloned().unwrap_or_default();

        // A bad value is taken out, to find the next one.
        let (mut errors, mut removed) = (Vec::new(), Vec::<Vec<String>>::new());
        let (value, strays) = loop {
            let reader = Reader::new(&given);
            let error = match reader.read(&values) {
                Ok(value) => break (Some(value), reader.strays()),
                Err(error) => error,
            };
            let mut path = error.path.clone();
            if let Kind::MissingField(field) = &error.kind {
                path.push(normalize(field));
            }
            if !removed.iter().any(|gone| gone.starts_with(&path)) {
                errors.push(diagnose(&given, &path, &error.kind));
            }
            // A table that lacks a field goes as a whole.
            if errors.len() == MOST_ERRORS || !remove(&mut values, &error.path, &mut removed) {
                break (None, reader.strays());
            }
        };
        let keys = sort_out(&given, &strays);
        let result = value.filter(|_| errors.is_empty()).ok_or_else(|| {
            let slips = keys.lacking.iter().filter(|it| it.is_likely_a_slip);
            errors.extend(slips.map(|it| it.warning.clone()));
            Error::new(errors)
        });
        (result, keys)
    }
}

/// Takes out the value at `path`, or the list that holds it. There is none to take at the top.
fn remove(values: &mut Dict, path: &[String], removed: &mut Vec<Vec<String>>) -> bool {
    let mut table = values;
    for (depth, part) in path.iter().enumerate() {
        if depth + 1 == path.len() || !matches!(table.get(part), Some(Node::Dict(..))) {
            removed.push(path[..=depth].into());
            return table.remove(part).is_some();
        }
        let Some(Node::Dict(_, inner)) = table.get_mut(part) else {
            break;
        };
        table = inner;
    }
    false
}

fn diagnose(given: &Given, path: &[String], kind: &Kind) -> Diagnostic {
    let name = ["app".into()]
        .iter()
        .chain(path)
        .cloned()
        .collect::<Vec<_>>()
        .join(".");
    let found = given.near(path).filter(|_| !path.is_empty());
    let Some((key, raw)) = found else {
        return match (kind, AppKey::new(path.into())) {
            (Kind::MissingField(_), Some(key)) => {
                let ways = format!("set it in a config file, or as {}", key.variable());
                Diagnostic::error(format!("the program needs `{name}`")).help(ways)
            }
            _ => Diagnostic::error(format!(
                "the program cannot use its keys under `app`: {kind}"
            )),
        };
    };
    let value = quote(raw.value.to_string_lossy().trim());
    let place = raw.origin.unless_evident();
    let message = match key.path.len() > path.len() {
        true => format!("`{name}` cannot be this table{place}"),
        false => format!("invalid value {value} for `{}`{place}", key.as_str()),
    };
    let error = Diagnostic::error(message).at(raw.at_value(None));
    match kind {
        Kind::InvalidType(_, expected)
        | Kind::InvalidValue(_, expected)
        | Kind::InvalidLength(_, expected) => {
            let error = error.help(format!("expected {expected}"));
            match raw.origin {
                Origin::Flag(_) if raw.value == "true" => error.help("its value follows an `=`"),
                _ => error,
            }
        }
        Kind::UnknownVariant(word, words) => error
            .help(format!("expected one of `{}`", words.join("`, `")))
            .suggest(nearest_field(word, words.iter().copied())),
        other => error.help(other.to_string()),
    }
}

fn nearest_field<'a>(word: &str, fields: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let fields: Vec<_> = fields.map(|field| (normalize(field), field)).collect();
    let near = nearest(word, fields.iter().map(|(plain, _)| plain.as_str()))?;
    fields
        .iter()
        .find(|(plain, _)| plain == near)
        .map(|&(_, field)| field)
}

fn sort_out(given: &Given, strays: &[Stray]) -> AppKeys {
    let is_stray = |key: &AppKey| strays.iter().any(|stray| key.path.starts_with(&stray.path));
    let taken = given.0.iter().filter(|(key, _)| !is_stray(key));
    let lacking = strays.iter().filter_map(
        |Stray {
             path,
             fields,
             unset,
         }| {
            let ((key, raw), (last, table)) = (given.near(path)?, path.split_last()?);
            let in_table = |field: &str| AppKey::new([table, &[field.into()]].concat());
            let spell = |field: &str| {
                in_table(field).map(|key| match raw.origin {
                    Origin::Variable(_) => key.variable(),
                    _ => key.as_str().into(),
                })
            };
            let near = nearest_field(last, fields.iter().copied());
            let name = in_table(last)?.as_str().to_owned();
            let warning = Diagnostic::warning(format!("unknown key `{name}`")).at(raw.at_name());
            let warning = match (near, Name::new(last)) {
                (Some(near), _) => warning.suggest(spell(near)),
                (_, Name::Key(ours)) if raw.typed.is_some() => warning.help(format!(
                    "to set our `{ours}`, move it above the first `[table]`"
                )),
                _ => warning.help(format!("the program has `{}`", fields.join("`, `"))),
            };
            Some(LackingKey {
                // Within a list, it is the list that is taken.
                name: if key.path.len() < path.len() {
                    name
                } else {
                    key.as_str().into()
                },
                is_likely_a_slip: near.is_some_and(|near| unset.contains(&near)),
                warning,
            })
        },
    );
    AppKeys {
        taken: taken.map(|(key, _)| key.as_str().into()).collect(),
        lacking: lacking.collect(),
    }
}
