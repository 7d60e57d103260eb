//! `ocannl-debug replay`: runs a captured launch on the CPU.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ocannl_debug_core::config::{Settings, Sources};
use ocannl_debug_core::logging::Escaped;
use ocannl_debug_tools::check;
use ocannl_debug_tools::replay::capture::Capture;
use ocannl_debug_tools::replay::{Correction, Replay, diff};

use super::{Misuse, Outcome};
use crate::runtime;

#[derive(clap::Args)]
pub struct Args {
    /// A directory that `run --capture-kernels` saved
    capture: PathBuf,
    /// A .ptx or .cu file to run in place of the saved code
    corrected: Option<PathBuf>,
    /// An option for compiling the .cu file, such as `-DTILE=16`; may be repeated
    #[arg(
        long,
        value_name = "OPTION",
        allow_hyphen_values = true,
        requires = "corrected"
    )]
    nvrtc_option: Vec<String>,
}

impl Args {
    /// Exits with `error_exitcode` when the kernel faults or a check finds an error. Results that
    /// differ are no error, since a corrected kernel is meant to give others.
    pub fn run(self, sources: &Sources) -> Outcome {
        let settings = sources.resolve()?;
        let capture = open(&self.capture)?;
        refuse_settings_from(capture.directory(), &settings)?;
        let correction = self.corrected.map(|file| Correction {
            file,
            options: self.nvrtc_option,
            nvrtc_path: settings.nvrtc_path.clone(),
        });
        let misuse =
            |error: Box<dyn std::error::Error>| Misuse(Escaped(&error.to_string()).by_line());
        let replay = Replay::load(capture, correction.as_ref(), &settings).map_err(misuse)?;

        runtime::start_for_replay(sources.clone())?;
        // A closed pipe must not hide what the checks found.
        let say = |text: &[u8]| {
            let mut out = io::stdout().lock();
            _ = out.write_all(text).and_then(|()| out.flush());
        };
        say(format!("Replaying {}\n", replay.heading()).as_bytes());
        let replayed = replay.run().map_err(misuse)?;
        if io::stdout().is_terminal() {
            say(Escaped(&String::from_utf8_lossy(&replayed.printed))
                .by_line()
                .as_bytes());
        } else {
            say(&replayed.printed);
        }
        if replayed.printed.last().is_some_and(|&last| last != b'\n') {
            say(b"\n");
        }
        say(replayed.verdict.as_bytes());
        Ok(match check::finish() {
            true => (settings.error_exitcode as u8).into(),
            false => ExitCode::SUCCESS,
        })
    }
}

/// Opens a capture, or the only one of a run.
pub(super) fn open(path: &Path) -> Result<Capture, Misuse> {
    let opened = match &diff::captures_of(path)[..] {
        [] if path.is_file() => {
            return Err(Misuse(format!(
                "{} is a file, and a capture is a directory that `run --capture-kernels=NAME` saves",
                Escaped(&path.to_string_lossy())
            )));
        }
        [] => Capture::open(path),
        [only] => Capture::open(only),
        all @ [first, .., last] => {
            let [path, first, last] = [path, first, last].map(Path::to_string_lossy);
            let text = format!(
                "{path} has {} captures; name one, from {first} to {last}",
                all.len()
            );
            return Err(Misuse(Escaped(&text).to_string()));
        }
    };
    opened.map_err(|error| Misuse(error.to_string()))
}

/// A config file in a capture could send our own files anywhere.
fn refuse_settings_from(capture: &Path, settings: &Settings) -> Result<(), Misuse> {
    let real = |path: &Path| path.canonicalize().ok();
    let is_inside = |file: &&Path| {
        let directory = file.parent().and_then(real).zip(real(capture));
        directory.is_some_and(|(directory, capture)| directory.starts_with(capture))
    };
    match settings.files().find(is_inside) {
        None => Ok(()),
        Some(file) => Err(Misuse(format!(
            "{} is inside the capture, which is not trusted with settings; \
             replay it from another directory, or with `--no-config-file`",
            Escaped(&file.to_string_lossy())
        ))),
    }
}
