//! The settings in force, as `ocannl-debug config` shows them.

use std::io::{self, Write};

use env_logger::fmt::style::Style;
use serde_json::{Value as Json, json};

use super::{Assignment, Key, Name, Origin, Presence, Settings, documents};
use crate::logging::Escaped;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const VALUE_WIDTH: usize = 31;

/// Writes a key's bare value, to the byte.
pub fn get(out: &mut impl Write, name: &Name, settings: &Settings) -> io::Result<()> {
    let winner = settings.history_of(name.as_str()).first();
    match (name, winner) {
        (Name::Key(key), Some(winner)) if key.spec().is_path() => {
            out.write_all(winner.as_os_str().as_encoded_bytes())?
        }
        (Name::Key(key), _) => out.write_all(settings.get(*key).as_bytes())?,
        (_, Some(winner)) => out.write_all(winner.value().as_bytes())?,
        (_, None) => {}
    }
    writeln!(out)
}

/// The value for a person to read: as it was written, with what it came to if that differs.
fn shown(key: Key, settings: &Settings) -> String {
    let value = settings.get(key);
    Escaped(
        &match settings.history(key).first().map(Assignment::value) {
            Some(written) if written != value && !value.is_empty() => {
                format!("{written} ({value})")
            }
            Some(written) => written.into_owned(),
            None if value.is_empty() => {
                format!("({})", key.spec().shown_default().replace('`', ""))
            }
            None => key.spec().default.to_owned(),
        },
    )
    .to_string()
}

/// Writes every key with its value and origin, and the places where files were looked for.
pub fn list(out: &mut impl Write, settings: &Settings) -> io::Result<()> {
    let width = Key::ALL
        .iter()
        .map(|key| key.name().len())
        .max()
        .unwrap_or_default();
    for keys in documents::sections() {
        writeln!(out, "{BOLD}{}{BOLD:#}", keys[0].spec().section)?;
        for &key in keys {
            let style = if settings.is_set(key) { BOLD } else { DIM };
            let (value, origin) = (shown(key, settings), settings.origin(key));
            writeln!(
                out,
                "  {key:width$}  {style}{value:VALUE_WIDTH$}  {origin}{style:#}"
            )?;
        }
        writeln!(out)?;
    }
    if settings.inert().next().is_some() {
        writeln!(out, "{BOLD}OCANNL's, with no effect here{BOLD:#}")?;
        for (name, winner) in settings.inert() {
            let (name, value) = (
                Escaped(name).to_string(),
                Escaped(&winner.value()).to_string(),
            );
            writeln!(
                out,
                "  {name:width$}  {value:VALUE_WIDTH$}  {}",
                winner.origin()
            )?;
        }
        writeln!(out)?;
    }
    writeln!(out, "{BOLD}Places tried, highest first{BOLD:#}")?;
    for place in settings.places() {
        let style = if place.presence == Presence::Absent {
            DIM
        } else {
            BOLD
        };
        let path = Escaped(&place.path.to_string_lossy()).to_string();
        writeln!(out, "  {style}{:8} {path}{style:#}", place.presence)?;
    }
    if settings.places().is_empty() {
        writeln!(out, "  none")?;
    }
    Ok(())
}

/// Writes what a key does, its value, and each value that it overrode.
pub fn explain(out: &mut impl Write, name: &Name, settings: &Settings) -> io::Result<()> {
    let history = settings.history_of(name.as_str());
    let mut values: Vec<(String, &Origin)> = history
        .iter()
        .map(|given| (Escaped(&given.value()).to_string(), given.origin()))
        .collect();
    let (value, description) = match *name {
        Name::Key(key) => {
            values.push((shown(key, &Settings::default()), &Origin::Default));
            let flag = if key.spec().takes_unprefixed_flag() {
                "--"
            } else {
                "--ocannl-"
            };
            let flag = format!("{flag}{}", key.name().replace('_', "-"));
            let ways = format!("A program takes it as {flag} and as {}.", key.variable());
            (
                shown(key, settings),
                format!("{} {ways}", documents::description(key)),
            )
        }
        _ => {
            let value = values
                .first()
                .map_or("(none)", |(value, _)| value)
                .to_owned();
            (
                value,
                "One of OCANNL's keys. It is accepted, and has no effect here.".to_owned(),
            )
        }
    };
    writeln!(out, "{BOLD}{} = {value}{BOLD:#}\n", Escaped(name.as_str()))?;
    writeln!(out, "{}\n", documents::wrap(&description).join("\n"))?;
    let width = values
        .iter()
        .map(|(value, _)| value.chars().count())
        .max()
        .unwrap_or_default();
    for (position, (value, origin)) in values.iter().enumerate() {
        let (role, style) = if position == 0 {
            ("in force", BOLD)
        } else {
            ("overrides", DIM)
        };
        writeln!(out, "  {style}{role:9}  {value:width$}  {origin}{style:#}")?;
    }
    Ok(())
}

/// All that [`list`] shows, and what each value overrode.
pub fn to_json(settings: &Settings) -> Json {
    let given = |given: &Assignment| with_origin(given.value().into(), given.origin());
    let setting = |&key: &Key| {
        let mut setting = with_origin(settings.json(key), settings.origin(key));
        setting["overrides"] = settings.history(key).iter().skip(1).map(given).collect();
        (key.name(), setting)
    };
    let places = settings.places().iter();
    let places = places.map(|place| json!({ "path": place.path.to_string_lossy(), "status": place.presence.to_string() }));
    json!({
        "version": 1,
        "settings": Key::ALL.iter().map(setting).collect::<Json>(),
        "no_effect": settings.inert().map(|(name, winner)| (name, given(winner))).collect::<Json>(),
        "files": settings.files().map(|file| file.to_string_lossy()).collect::<Json>(),
        "places": places.collect::<Json>(),
        "warnings": settings.warnings().iter().map(ToString::to_string).collect::<Json>(),
    })
}

fn with_origin(value: Json, origin: &Origin) -> Json {
    let mut object = json!({ "value": value, "origin": origin.to_string() });
    object["source"] = Json::from(match origin {
        Origin::Code => "code",
        Origin::Flag(_) | Origin::Run(_) => "flag",
        Origin::Variable(_) => "environment",
        Origin::File { path, line, .. } => {
            object["file"] = path.to_string_lossy().into();
            object["line"] = (*line).into();
            "file"
        }
        Origin::Program => "program",
        Origin::Default => "default",
    });
    object
}
