//! `ocannl-debug config`: what is in force, and why.

use std::error::Error;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::sync::Arc;

use ocannl_debug_core::config::{Name, Settings, Sources, documents, show, split_kernel};
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_sys::host::demangle;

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
    /// Print only a key's value, for scripts, or an empty line if it is unset
    Get(Question),
    /// Say what a key does, what its value is, and where that came from
    Explain(Question),
    /// Check the settings, and exit with 2 if there is any error or warning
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

#[derive(clap::Args)]
struct Question {
    /// A key such as `checks`, or one of the program's own such as `app.tile`
    key: String,
    /// Answer for the launches of this kernel, such as `gemm<float>`
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
}

type Asked = (Name, [Arc<Settings>; 2]);

impl Question {
    /// The key, the settings that it is asked of, and the settings as a whole.
    fn resolve(&self, sources: &Sources) -> Result<Asked, Box<dyn Error>> {
        let (name, whole) = (known(&self.key)?, Arc::new(settings(sources)?));
        let kernel = self
            .kernel
            .as_deref()
            .or(split_kernel(&self.key).map(|(kernel, _)| kernel));
        let own = kernel.map(|symbol| {
            whole.for_kernel(KernelName {
                name: &demangle(symbol),
                symbol,
            })
        });
        Ok((name, [own.unwrap_or_else(|| whole.clone()), whole]))
    }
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
            Some(Action::Get(question)) => {
                let (name, [settings, _]) = question.resolve(sources)?;
                show::get(&mut io::stdout(), &name, &settings)?;
            }
            Some(Action::Explain(question)) => {
                let (name, [settings, whole]) = question.resolve(sources)?;
                show::explain(out, &name, &settings, &whole)?;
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
