//! The settings in force, as `ocannl-debug config` shows them.

use std::io::{self, Write};

use env_logger::fmt::style::Style;
use figment::value::Value as Node;
use serde_json::{Value as Json, json};

use super::layer::Layer;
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
        (Name::App(key), _) => {
            let whole = settings.merged.values.get("app").and_then(|app| {
                let mut path = key.path.iter();
                path.try_fold(app, |node, part| node.as_dict()?.get(part))
            });
            match (whole, winner) {
                (Some(Node::String(_, text)), _) => out.write_all(text.as_bytes())?,
                (Some(Node::Array(..) | Node::Dict(..)), _) | (_, None) => {
                    whole
                        .map(|it| serde_json::to_writer(&mut *out, it))
                        .transpose()?;
                }
                (_, Some(winner)) => out.write_all(winner.value().trim().as_bytes())?,
            }
        }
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
    let others: [(_, Vec<_>); 3] = [
        ("The program's own", settings.app_keys().collect()),
        ("For some kernels", settings.kernel_keys().collect()),
        ("OCANNL's, with no effect here", settings.inert().collect()),
    ];
    for (heading, winners) in others.into_iter().filter(|(_, all)| !all.is_empty()) {
        writeln!(out, "{BOLD}{heading}{BOLD:#}")?;
        for (name, winner) in winners {
            let [name, value] = [name, &winner.value()].map(|text| Escaped(text).to_string());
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

/// Writes what a key does, its value, and each value that it overrode. `settings` are those of a
/// kernel, or else `whole` itself.
pub fn explain(
    out: &mut impl Write,
    name: &Name,
    settings: &Settings,
    whole: &Settings,
) -> io::Result<()> {
    let in_tables: Vec<_> = whole
        .provenance
        .layers
        .iter()
        .flat_map(Layer::by_rank)
        .map(|it| &it.raw)
        .filter(|raw| raw.kernels.is_some() && raw.name == *name)
        .collect();
    let table_of = |given: &Assignment| {
        let raw = in_tables
            .iter()
            .find(|raw| (&raw.origin, &raw.value) == (&given.origin, &given.text))?;
        raw.kernels.as_ref()
    };
    let place = |given: &Assignment| match table_of(given) {
        Some(kernels) => format!("{}, for `{}`", given.origin(), Escaped(kernels.as_str())),
        None => given.origin().to_string(),
    };
    let history = settings.history_of(name.as_str());
    let mut values: Vec<(String, String)> = history
        .iter()
        .map(|given| (Escaped(&given.value()).to_string(), place(given)))
        .collect();
    let (value, description) = match *name {
        Name::Key(key) => {
            values.push((
                shown(key, &Settings::default()),
                Origin::Default.to_string(),
            ));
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
                match name {
                    Name::App(key) => format!(
                        "One of the program's own keys. It takes it as --ocannl_{} and as {}.",
                        Escaped(&key.as_str().replacen('.', "_", 1)),
                        Escaped(&key.variable())
                    ),
                    _ => "One of OCANNL's keys. It is accepted, and has no effect here.".to_owned(),
                },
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
    if std::ptr::eq(settings, whole) && !in_tables.is_empty() {
        writeln!(
            out,
            "\nKernels' tables set it too, and `--kernel NAME` shows what applies to one:\n"
        )?;
        for raw in in_tables {
            let line = format!("{} = {}", raw.full_name(), raw.value.display());
            writeln!(out, "  {}  {}", Escaped(&line), raw.origin)?;
        }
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
    let with_overrides = |(name, winner)| {
        let mut setting = given(winner);
        setting["overrides"] = settings
            .history_of(name)
            .iter()
            .skip(1)
            .map(given)
            .collect();
        (name, setting)
    };
    let places = settings.places().iter();
    let places = places.map(|place| json!({ "path": place.path.to_string_lossy(), "status": place.presence.to_string() }));
    json!({
        "version": 1,
        "settings": Key::ALL.iter().map(setting).collect::<Json>(),
        "app": settings.app_keys().map(with_overrides).collect::<Json>(),
        "kernels": settings.kernel_keys().map(with_overrides).collect::<Json>(),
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
