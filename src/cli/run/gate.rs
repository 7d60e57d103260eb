//! Turns what the checks found, in the program or in any process that it started, into an exit code.

use std::io::{self, Write};
use std::process::{Command, ExitCode};

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::Level;
use ocannl_debug_tools::check::words::counted;
use ocannl_debug_tools::check::{self, verdict};
use tempfile::TempDir;

pub struct Gate {
    directory: TempDir,
    error_exitcode: u8,
    is_quiet: bool,
}

impl Gate {
    /// Has `command` report to us, if there are checks.
    pub fn open(settings: &Settings, command: &mut Command) -> Result<Option<Self>, String> {
        if !check::are_wanted(settings) {
            return Ok(None);
        }
        let directory = std::path::absolute(std::env::temp_dir())
            .and_then(|parent| TempDir::with_prefix_in("ocannl-debug-checks-", parent))
            .map_err(|error| {
                format!("cannot create a directory for the checks' results: {error}; set TMPDIR")
            })?;
        command.env(verdict::VARIABLE, directory.path());
        Ok(Some(Self {
            directory,
            error_exitcode: settings.error_exitcode as u8,
            is_quiet: settings.log_level < Level::WARN,
        }))
    }

    /// The code for a program that succeeded, unless that is its own.
    pub fn close(self) -> Option<ExitCode> {
        let (text, fails) = match verdict::collect(self.directory.path()) {
            Err(error) => (
                format!("error: the checks' results are lost: {error}"),
                true,
            ),
            Ok(errors) if errors.is_empty() => (
                "warning: nothing was checked, as no process called the CUDA driver".into(),
                false,
            ),
            Ok(errors) => {
                let faulty = errors.iter().filter(|&&count| count > 0).count();
                let (total, all) = (errors.iter().sum(), counted(errors.len() as u64, "process"));
                if total == 0 {
                    return None;
                }
                (
                    format!(
                        "error: the checks found {} in {faulty} of {all}",
                        counted(total, "error")
                    ),
                    true,
                )
            }
        };
        if !self.is_quiet {
            let _ = writeln!(io::stderr(), "ocannl-debug: {text}");
        }
        fails.then_some(self.error_exitcode.into())
    }
}
