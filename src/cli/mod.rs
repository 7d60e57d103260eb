//! The `ocannl-debug` command, one file to a subcommand.
//!
//! A subcommand is a module with a `clap::Args` that has a method `run`, a variant of `Command`,
//! an arm in `Command::run` and a page in `help`. It gets every key as a flag without doing anything.

mod completions;
mod config;
mod debug;
mod diff;
mod doctor;
mod export;
mod help;
mod profile;
mod reading;
mod replay;
mod run;
mod search;
mod show;
#[cfg(feature = "db")]
mod sql;
mod stats;
mod step;
mod table;
mod tools;
mod vscode;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ocannl_debug_core::config::{Diagnostic, Flags, Settings, Sources};
use ocannl_debug_core::logging::Escaped;

/// The exit status for misuse and bad settings.
const MISUSE: u8 = 2;

/// Find the bugs in a CUDA program and see what it does, with or without a GPU.
#[derive(Parser)]
#[command(name = "ocannl-debug", version, disable_help_flag = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print help
    #[arg(short, long, global = true, action = clap::ArgAction::HelpShort)]
    help: Option<bool>,
}

#[derive(Subcommand)]
enum Command {
    /// Run any CUDA program unchanged, to check or log it; with no GPU, its kernels run on the CPU
    Run(run::Args),
    /// Step through a kernel on the CPU, forwards and backwards
    Step(step::Args),
    /// See what is installed and what is missing, and try a small kernel
    Doctor(doctor::Args),
    /// Show the settings in force, and where each came from
    Config(config::Args),
    /// Print the calls, messages and findings of a recorded run
    Show(show::Args),
    /// Find text in a recorded run
    Search(search::Args),
    /// Show where the time and the memory of a recorded run went
    Stats(stats::Args),
    /// Query a recorded run with SQL
    #[cfg(feature = "db")]
    Sql(sql::Args),
    /// Find where two recorded runs first differ
    Diff(diff::Args),
    /// Turn a recorded run into an HTML page, a report for CI, or another format
    Export(export::Args),
    /// Run a saved launch again on the CPU, and compare its results with the saved ones
    Replay(replay::Args),
    /// Start a program under gdb or another debugger, which stops at findings and failed calls
    Debug(debug::Args),
    /// Profile a program with callgrind
    Profile(profile::Args),
    /// Set VS Code up to build, check and debug this project
    Vscode(vscode::Args),
    /// Let an editor step through kernels
    Dap(step::DapArgs),
    /// Print a script that lets a shell complete this command
    Completions(completions::Args),
}

impl Command {
    fn run(self, sources: &Sources) -> Outcome {
        match self {
            Self::Config(args) => args.run(sources),
            Self::Run(args) => args.run(sources),
            Self::Replay(args) => args.run(sources),
            Self::Step(args) => args.run(sources),
            Self::Dap(args) => args.run(sources),
            Self::Show(args) => args.run(sources),
            Self::Search(args) => args.run(sources),
            Self::Stats(args) => args.run(sources),
            #[cfg(feature = "db")]
            Self::Sql(args) => args.run(sources),
            Self::Diff(args) => args.run(sources),
            Self::Export(args) => args.run(sources),
            Self::Debug(args) => args.run(sources),
            Self::Profile(args) => args.run(sources),
            Self::Vscode(args) => args.run(sources),
            Self::Completions(args) => args.run(),
            Self::Doctor(args) => args.run(sources),
        }
    }
}

/// How a subcommand ended. An error is printed, and exits with 2 if it is a [`Misuse`] or bad
/// settings, with 0 and no word if it is a closed pipe, and else with 1.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// The command was asked for something that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Misuse(String);

/// Call it when the command's file is loaded, as a program or into one.
pub fn on_load() {
    run::note_inherited_signals();
    crate::runtime::preload::arm();
    crate::runtime::libraries::replace_in_program();
    run::add_options_if_this_is_nvcc();
    run::keep_ptx_if_this_is_ptxas();
}

/// Runs the command on this process's arguments.
pub fn main() -> ExitCode {
    let mut sources = Sources::from_process();
    let (matches, flags) = Flags::parse_all(command(), &sources.args)
        .unwrap_or_else(|error| explain(error, &sources.args).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    sources.flags = Some(flags);
    cli.command
        .run(&sources)
        .unwrap_or_else(|error| fail(&*error))
}

/// The whole command line, with a flag for every key.
fn command() -> clap::Command {
    Flags::add_all_to(Cli::command())
}

/// Adds to what clap says of a command line that asks for help or is wrong. No other start pays for this.
fn explain(mut error: clap::Error, args: &[OsString]) -> clap::Error {
    // After `config` or `help`, the word is no program, even if one has its name.
    let is_subcommand =
        |arg: &OsString| arg == "help" || arg.to_str().is_some_and(Command::has_subcommand);
    if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
        && !args
            .iter()
            .skip(1)
            .take_while(|arg| *arg != word.as_str())
            .any(is_subcommand)
        && error.kind() == ErrorKind::InvalidSubcommand
        && (word.contains('/') || which::which(word).is_ok())
    {
        let tip = format!(
            "to start a program, write `ocannl-debug run -- {}`",
            Escaped(word)
        );
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![tip.into()]),
        );
        return error;
    }
    let tailored = Flags::parse_all(help::tailor(command(), args), args);
    tailored.err().unwrap_or(error)
}

/// Resolves the settings, and prints their warnings.
fn settings(sources: &Sources) -> Result<Settings, ocannl_debug_core::config::Error> {
    sources
        .resolve()
        .inspect(|settings| report(settings.warnings()))
}

fn report(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        // With stderr closed there is nobody to tell.
        let _ = writeln!(anstream::stderr(), "{}\n", diagnostic.styled());
    }
}

fn fail(error: &(dyn Error + 'static)) -> ExitCode {
    if let Some(error) = error.downcast_ref::<ocannl_debug_core::config::Error>() {
        report(error.diagnostics());
        return MISUSE.into();
    }
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    if causes.any(|cause| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
    }) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error}");
    if error.is::<Misuse>() {
        MISUSE.into()
    } else {
        ExitCode::FAILURE
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_subcommand_has_a_flag_with_the_name_of_a_key() {
        let command = super::command();
        command.clone().debug_assert();
        // Where a subcommand has taken a key's flag, the key is left with the prefixed one.
        for flag in command.get_arguments().filter_map(clap::Arg::get_long) {
            assert!(!flag.starts_with("ocannl"), "{flag}");
        }
    }
}
