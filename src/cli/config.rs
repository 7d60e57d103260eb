//! `ocannl-debug config`: what is in force, and why.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use ocannl_debug_core::config::{Name, Settings, Sources, documents, show};
use ocannl_debug_core::logging::Escaped;

use super::{MISUSE, Misuse, Outcome, settings};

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
            None if self.json => writeln!(out, "{:#}", show::to_json(&settings(sources)?))?,
            None => show::list(out, &settings(sources)?)?,
            Some(_) if self.json => {
                return Err(Misuse("`--json` goes with `config` alone".into()).into());
            }
            // A script gets the value to the byte, past the stream that would strip escapes from it.
            Some(Action::Get { key }) => {
                show::get(&mut io::stdout(), &known(&key)?, &settings(sources)?)?
            }
            Some(Action::Explain { key }) => {
                show::explain(out, &known(&key)?, &settings(sources)?)?
            }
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
        Escaped(written)
    )))
}

fn check(out: &mut impl Write, settings: &Settings) -> Outcome {
    if !settings.warnings().is_empty() {
        return Ok(MISUSE.into());
    }
    for file in settings.files() {
        writeln!(out, "ok: {}", Escaped(&file.to_string_lossy()))?;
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
