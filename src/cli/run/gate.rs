//! Turns what the checks found, in the program or in any process that it started, into an exit code.

use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::logging::Level;
use ocannl_debug_tools::check::words::counted;
use ocannl_debug_tools::check::{self, verdict};
use tempfile::TempDir;

/// The directory with each process's number of errors.
const ERRORS: &str = "errors";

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
            .and_then(|made| {
                let create = |name| std::fs::create_dir(made.path().join(name));
                create(ERRORS)?;
                create(verdict::TESTS)?;
                let stderr = format!("/proc/{}/fd/2", std::process::id());
                // Without it, each process only takes itself for unheard.
                _ = std::os::unix::fs::symlink(stderr, made.path().join(verdict::STDERR));
                Ok(made)
            })
            .map_err(|error| {
                format!("cannot create a directory for the checks' results: {error}; set TMPDIR")
            })?;
        command.env(verdict::VARIABLE, directory.path().join(ERRORS));
        Ok(Some(Self {
            directory,
            error_exitcode: settings.error_exitcode as u8,
            is_quiet: settings.log_level < Level::WARN,
        }))
    }

    /// The code for a program that succeeded, unless that is its own.
    pub fn close(self) -> Option<ExitCode> {
        let directory = self.directory.path().join(ERRORS);
        let (text, fails) = match verdict::collect(&directory) {
            Err(error) => (
                format!("error: the checks' results are lost: {error}"),
                true,
            ),
            Ok(errors) if errors.is_empty() => (
                "warning: nothing was checked, as no process called the CUDA driver".into(),
                false,
            ),
            Ok(errors) if errors.iter().all(|&count| count == 0) => {
                // Each process has said as much, unless nobody saw that.
                if !verdict::may_be_hidden(&directory) {
                    return None;
                }
                let all = counted(errors.len() as u64, "process");
                let text = format!("the checks found no error in {all}");
                (text + &hidden_findings(&directory), false)
            }
            Ok(errors) => {
                let faulty = errors.iter().filter(|&&count| count > 0).count();
                let (total, all) = (errors.iter().sum(), counted(errors.len() as u64, "process"));
                let total = counted(total, "error");
                let text = format!("error: the checks found {total} in {faulty} of {all}");
                (text + &hidden_findings(&directory), true)
            }
        };
        if !self.is_quiet {
            let _ = writeln!(io::stderr(), "ocannl-debug: {text}");
        }
        fails.then_some(self.error_exitcode.into())
    }
}

/// Lines to end the last message with, as a runner hides what a test that passes has printed.
fn hidden_findings(directory: &Path) -> String {
    let lines = verdict::by_test(directory);
    let listed = lines.iter().take(verdict::MOST_BY_TEST);
    let mut text = String::from_iter(listed.map(|it| format!("\n  = {it}")));
    if lines.len() >= verdict::MOST_BY_TEST {
        text += "\n  = the list ends here, and there may be more";
    }
    if !lines.is_empty() {
        text += "\n  = help: each process has the details in its `findings.jsonl`, under `log_dir`; \
            `pytest -s`, `ctest -V` and `cargo nextest run --no-capture` show them as they are found";
    }
    text
}
