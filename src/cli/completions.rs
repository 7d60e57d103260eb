//! `ocannl-debug completions`: a script that completes subcommands, keys and values in a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use clap_complete::Shell;

use super::Outcome;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell to write the script for
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Outcome {
        // The generator panics when it cannot write, so it does not get the pipe.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut super::command(),
            env!("CARGO_PKG_NAME"),
            &mut script,
        );
        // Its bash script spells the dash in our name in two ways, and so never finds a subcommand.
        let script = String::from_utf8(script)?.replace("ocannl__subcmd__debug", "ocannl__debug");
        io::stdout().write_all(script.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
