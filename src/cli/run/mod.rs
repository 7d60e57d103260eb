//! `ocannl-debug run`: starts a program with the driver layer loaded into it.

mod environment;
mod gate;
mod supervise;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

pub(super) use environment::variables;

use super::{Misuse, Outcome};
use crate::config::{Diagnostic, Sources};
use crate::runtime::recording;
use crate::trace::{self, Ending};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The program and its arguments
    #[arg(
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true,
        value_name = "PROGRAM"
    )]
    command: Vec<OsString>,
}

impl Args {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        // The program's own prefixed flags count too, and a bad one should stop it from starting.
        let outer = super::settings(sources)?;
        let mut inner = Sources {
            args: self.command.clone(),
            flags: None,
            ..sources.clone()
        };
        inner.env.splice(0..0, outer.hand_down());
        let settings = inner.resolve()?;
        let is_new = |warning: &&Diagnostic| !outer.warnings().contains(warning);
        super::report(
            &settings
                .warnings()
                .iter()
                .filter(is_new)
                .cloned()
                .collect::<Vec<_>>(),
        );

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(outer.hand_down());
        command.envs(variables(&settings).map_err(|error| Misuse(error.to_string()))?);
        let gate = gate::Gate::open(&settings, &mut command).map_err(Misuse)?;
        // With nothing to do after it, the program takes our place, process number and all.
        let ended = if recording::wants_files(&settings) || gate.is_some() {
            supervise::run(command)
        } else {
            Err(command.exec())
        };
        match ended {
            Ok(ended) => {
                if let Some(signal) = ended.status.signal() {
                    trace::conclude(
                        &(&settings).into(),
                        ended.process,
                        Ending::Signalled(signal),
                    );
                }
                let failure = gate
                    .and_then(gate::Gate::close)
                    .filter(|_| ended.status.success());
                Ok(failure.unwrap_or_else(|| ended.repeat()))
            }
            Err(error) => Ok(cannot_start(&self.command[0], &error)),
        }
    }
}

/// Exits as a shell does.
fn cannot_start(program: &OsString, error: &io::Error) -> ExitCode {
    use io::Write;
    let _ = writeln!(io::stderr(), "error: cannot run {program:?}: {error}");
    if error.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    }
    .into()
}
