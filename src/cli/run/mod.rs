//! `ocannl-debug run`: starts a program with the driver layer loaded into it.

mod building;
mod environment;
mod files;
mod gate;
mod nvcc;
mod ptxas;
mod stand_ins;
mod supervise;
mod witness;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

use ocannl_debug_core::config::{Diagnostic, Settings, Sources};
use ocannl_debug_core::logging;
use ocannl_debug_tools::{check, debugger};
use ocannl_debug_trace::{self as trace, Ending};

pub(super) use building::nvcc_beside;
pub(super) use files::private_file;
pub use nvcc::add_options_if_this_is_nvcc;
pub use ptxas::keep_ptx_if_this_is_ptxas;
use supervise::Ended;
pub use supervise::{command, note_inherited_signals};

use super::{Misuse, Outcome, tools};
use crate::runtime::recording;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        let Prepared {
            settings,
            variables,
        } = prepare(sources, &self.command)?;
        let mut command = command(&self.command[0]);
        command.args(&self.command[1..]).envs(variables);
        // A debugger that has started us would not follow the program into a child.
        if debugger::is_attached() {
            return Ok(cannot_start(&self.command[0], &command.exec()));
        }
        let gate = gate::Gate::open(&settings, &mut command).map_err(Misuse)?;
        // With nothing to do after it, the program takes our place, process number and all.
        let ended = if recording::wants_files(&settings) || gate.is_some() {
            supervise(command, &settings)
        } else {
            Err(command.exec())
        };
        match ended {
            Ok(ended) => {
                let failure = gate
                    .and_then(gate::Gate::close)
                    .filter(|_| ended.status.success());
                Ok(failure.unwrap_or_else(|| ended.repeat()))
            }
            Err(error) => Ok(cannot_start(&self.command[0], &error)),
        }
    }
}

/// What a program needs to run under the driver layer.
pub(super) struct Prepared {
    /// The settings that it will have.
    pub settings: Settings,
    /// What to add to its environment.
    pub variables: Vec<(OsString, OsString)>,
}

/// Prepares to start `command`, and prints the warnings of its settings.
pub(super) fn prepare(sources: &Sources, command: &[OsString]) -> Result<Prepared, Box<dyn Error>> {
    // The program's own prefixed flags count too, and a bad one should stop it from starting.
    let outer = super::settings(sources)?;
    let mut inner = Sources {
        args: command.to_vec(),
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
    warn_of_misplaced_checks(sources, command, &settings);
    let mut variables = outer.hand_down();
    variables.extend(environment::variables(&settings).map_err(|error| Misuse(error.to_string()))?);
    Ok(Prepared {
        settings,
        variables,
    })
}

/// A run that checks nothing looks like a clean one. After `--`, the flag is plainly meant for the program.
fn warn_of_misplaced_checks(sources: &Sources, command: &[OsString], settings: &Settings) {
    let is_checks = |arg: &OsString| arg == "--checks" || arg.as_bytes().starts_with(b"--checks=");
    let last_of_ours = sources.args.iter().rev().nth(command.len());
    if last_of_ours.is_some_and(|arg| arg != "--")
        && command.iter().any(is_checks)
        && !check::are_wanted(settings)
    {
        logging::warn(
            "`--checks` comes after the program's name, so it goes to the program and turns no \
             check on. Put it before the name, or put `--` there if the flag is the program's own",
        );
    }
}

/// Runs `command` as a child. If a signal ends it, its trace says so.
pub(super) fn supervise(command: Command, settings: &Settings) -> io::Result<Ended> {
    let ended = supervise::run(command)?;
    if let Some(signal) = ended.status.signal() {
        trace::conclude(&settings.into(), ended.process, Ending::Signalled(signal));
    }
    Ok(ended)
}

/// Exits as a shell does.
fn cannot_start(program: &OsString, error: &io::Error) -> ExitCode {
    let advice = tools::advice_for_starting(program);
    let _ = writeln!(
        io::stderr(),
        "error: cannot run {program:?}: {error}{advice}"
    );
    if error.kind() == io::ErrorKind::NotFound {
        127
    } else {
        126
    }
    .into()
}
