//! `ocannl-debug config`: what is in force, and why.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::builder::styling::Style;
use serde_json::{Value as Json, json};

use super::{MISUSE, Misuse, Outcome, settings};
use crate::config::{
    Assignment, Key, Name, Origin, Presence, Settings, Sources, documents, printable,
};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const VALUE_WIDTH: usize = 31;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object, with each value's origin and the values that it overrode
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a key's bare value, for scripts; an empty line if it is unset
    Get { key: String },
    /// Say what a key does, its value, and each value that it overrode
    Explain { key: String },
    /// Exit with 2 if the settings give any error or warning
    Check,
    /// Write an `ocannl_config` here, with every key commented out
    Init {
        /// Write `ocannl_config.toml` instead
        #[arg(long)]
        toml: bool,
    },
    /// Print the JSON schema of `ocannl_config.toml`, for editors
    Schema,
}

impl Args {
    pub fn run(self, sources: &Sources) -> Outcome {
        let out = &mut anstream::stdout().lock();
        match self.action {
            None if self.json => writeln!(out, "{:#}", to_json(&settings(sources)?))?,
            None => list(out, &settings(sources)?)?,
            Some(_) if self.json => {
                return Err(Misuse("`--json` goes with `config` alone".into()).into());
            }
            // A script gets the value to the byte, past the stream that would strip escapes from it.
            Some(Action::Get { key }) => {
                get(&mut io::stdout(), &known(&key)?, &settings(sources)?)?
            }
            Some(Action::Explain { key }) => explain(out, &known(&key)?, &settings(sources)?)?,
            Some(Action::Check) => return check(out, &settings(sources)?),
            Some(Action::Init { toml }) => return init(out, toml),
            Some(Action::Schema) => write!(out, "{}", documents::schema())?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn known(written: &str) -> Result<Name, Misuse> {
    let name = Name::new(written);
    let Name::Unknown(_) = name else {
        return Ok(name);
    };
    let advice = match name.nearest() {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`ocannl-debug config` lists the keys".to_owned(),
    };
    Err(Misuse(format!(
        "unknown key `{}`; {advice}",
        printable(written)
    )))
}

fn get(out: &mut impl Write, name: &Name, settings: &Settings) -> io::Result<()> {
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
    printable(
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
}

fn list(out: &mut impl Write, settings: &Settings) -> io::Result<()> {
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
            let (name, value) = (printable(name), printable(&winner.value()));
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
        let path = printable(&place.path.to_string_lossy());
        writeln!(out, "  {style}{:8} {path}{style:#}", place.presence)?;
    }
    if settings.places().is_empty() {
        writeln!(out, "  none")?;
    }
    Ok(())
}

fn explain(out: &mut impl Write, name: &Name, settings: &Settings) -> io::Result<()> {
    let history = settings.history_of(name.as_str());
    let mut values: Vec<(String, &Origin)> = history
        .iter()
        .map(|given| (printable(&given.value()), given.origin()))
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
    writeln!(
        out,
        "{BOLD}{} = {value}{BOLD:#}\n",
        printable(name.as_str())
    )?;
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

fn check(out: &mut impl Write, settings: &Settings) -> Outcome {
    if !settings.warnings().is_empty() {
        return Ok(MISUSE.into());
    }
    for file in settings.files() {
        writeln!(out, "ok: {}", printable(&file.to_string_lossy()))?;
    }
    if settings.files().next().is_none() {
        writeln!(out, "ok: no config file")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn init(out: &mut impl Write, toml: bool) -> Outcome {
    let (name, text) = if toml {
        ("ocannl_config.toml", documents::toml_example())
    } else {
        ("ocannl_config", documents::example())
    };
    match File::create_new(name).and_then(|mut file| file.write_all(text.as_bytes())) {
        Ok(()) => writeln!(out, "wrote {name}")?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            return Err(Misuse(format!("{name} exists already, and is left as it is")).into());
        }
        Err(error) => return Err(format!("cannot write {name}: {error}").into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn to_json(settings: &Settings) -> Json {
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
