//! `ocannl-debug debug`: starts a program under a debugger, with the driver layer loaded into it.
//!
//! The layer's variables are given to the debugger as commands, so they reach the program alone.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ocannl_debug_core::config::{Backend, Settings, Sources};
use ocannl_debug_sys::cuda;
use ocannl_debug_tools::debugger::GDB_SCRIPT;

use super::run::{self, Prepared};
use super::{Misuse, Outcome, tools};
use crate::runtime::layer::load_real_driver;

#[derive(clap::Args)]
pub(super) struct Args {
    /// An argument for the debugger, such as `-a=-tui` or `-a='-ex=break main'`; may be repeated
    #[arg(short = 'a', long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    debugger_arg: Vec<OsString>,

    /// Wait at the debugger's prompt instead of running the program, as it does when `-a` gives commands
    #[arg(long)]
    no_run: bool,

    /// Print the Python script that gives gdb the `ocannl` commands, and exit
    #[arg(long, conflicts_with = "command")]
    gdb_script: bool,

    /// The program and its arguments
    #[arg(
        required_unless_present = "gdb_script",
        trailing_var_arg = true,
        value_name = "PROGRAM"
    )]
    command: Vec<OsString>,
}

/// The two command languages.
#[derive(Clone, Copy)]
enum Family {
    Gdb,
    Lldb,
}

impl Args {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        if self.gdb_script {
            io::stdout().write_all(GDB_SCRIPT.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        let Prepared {
            settings,
            variables,
        } = run::prepare(sources, &self.command)?;
        let debugger = choose(&settings)?;
        let program = tools::find_program(&self.command[0])?;
        let family = Family::of(&debugger);

        let mut command = run::command(&debugger);
        if let Family::Gdb = family {
            command
                .args(["-quiet", "-x"])
                .arg(run::private_file("ocannl_gdb.py", GDB_SCRIPT.as_bytes())?);
        }
        for (name, value) in &variables {
            command
                .arg(family.command_flag())
                .arg(family.set_variable(name, value));
        }
        command.args(&self.debugger_arg);
        if !self.no_run
            && !self
                .debugger_arg
                .iter()
                .any(|argument| family.gives_commands(argument))
        {
            command.args([family.command_flag(), "run"]);
        }
        command
            .arg(family.program_flag())
            .arg(program)
            .args(&self.command[1..]);
        let error = command.exec();
        Err(format!("cannot start {}: {error}", debugger.display()).into())
    }
}

fn choose(settings: &Settings) -> Result<PathBuf, Misuse> {
    if let Some(debugger) = &settings.debugger {
        return tools::find(&**debugger);
    }
    let has_driver = load_real_driver(settings).is_ok_and(|driver| driver.is_some());
    let is_on_cuda = has_driver && (settings.backend == Backend::Cuda || cuda::device_is_likely());
    if is_on_cuda && let Ok(cuda_gdb) = tools::find("cuda-gdb") {
        return Ok(cuda_gdb);
    }
    // rustup installs rust-gdb whether or not there is a gdb for it to start.
    let gdb = tools::find("gdb")?;
    Ok(tools::find("rust-gdb").unwrap_or(gdb))
}

impl Family {
    fn of(debugger: &Path) -> Self {
        let name = debugger.file_name().unwrap_or_default().to_string_lossy();
        if name.contains("lldb") {
            Self::Lldb
        } else {
            Self::Gdb
        }
    }

    fn command_flag(self) -> &'static str {
        match self {
            Self::Gdb => "-ex",
            Self::Lldb => "-o",
        }
    }

    fn program_flag(self) -> &'static str {
        match self {
            Self::Gdb => "--args",
            Self::Lldb => "--",
        }
    }

    /// Whether `argument` is a flag that gives commands. Only their author knows where `run` goes.
    fn gives_commands(self, argument: &OsStr) -> bool {
        let flags: &[&str] = match self {
            Self::Gdb => &["ex", "eval-command", "x", "command"],
            Self::Lldb => &["o", "one-line", "s", "source"],
        };
        let argument = argument.to_string_lossy();
        let name = argument
            .trim_start_matches('-')
            .split('=')
            .next()
            .unwrap_or_default();
        argument.starts_with('-') && flags.contains(&name)
    }

    /// The command that sets a variable for the program.
    fn set_variable(self, name: &OsStr, value: &OsStr) -> OsString {
        // gdb announces each empty value, and to us such a variable is as good as unset.
        if matches!(self, Self::Gdb)
            && value.is_empty()
            && name.as_bytes().starts_with(b"OCANNL_TOOL_")
        {
            return OsString::from_vec([b"unset environment ", name.as_bytes()].concat());
        }
        let assignment = [name.as_bytes(), b"=", value.as_bytes()].concat();
        OsString::from_vec(match self {
            // gdb takes the rest of the line as it is.
            Self::Gdb => [b"set environment ", &assignment[..]].concat(),
            Self::Lldb => {
                let escaped = assignment.iter().flat_map(|&byte| {
                    b"\"\\`$"
                        .contains(&byte)
                        .then_some(b'\\')
                        .into_iter()
                        .chain([byte])
                });
                b"settings append target.env-vars \""
                    .iter()
                    .copied()
                    .chain(escaped)
                    .chain(*b"\"")
                    .collect()
            }
        })
    }
}
