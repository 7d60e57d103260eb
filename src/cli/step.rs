//! `ocannl-debug step` and `dap`: step through a kernel, at a prompt or from an editor.
//!
//! Both start this command again, as `run` or as `replay`, and its launches then connect to them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use ocannl_debug_core::config::{Backend, Flags, Settings, Sources};
use ocannl_debug_step::front::{Choice, dap, prompt};

use super::{Misuse, Outcome, replay, run};

/// Code that is compiled for debugging is slow on a GPU, and code from a cache has no names for its variables.
const WITHOUT_CACHES: [(&str, &str); 2] = [("CUPY_CACHE_IN_MEMORY", "1"), ("CACHELEVEL", "0")];

#[derive(clap::Args)]
pub(super) struct Args {
    /// In place of a program, a directory that `run --capture-kernels` saved
    #[arg(required_unless_present = "command", conflicts_with_all = ["command", "kernel", "launch"])]
    capture: Option<PathBuf>,

    /// A .ptx or .cu file to run in place of the capture's code
    corrected: Option<PathBuf>,

    /// Stop first in a kernel of this name, in which `*` matches anything
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,

    /// Stop first in this launch of the kernel, counted from 1
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
    launch: Option<u64>,

    /// The program and its arguments, after `--`
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(super) struct DapArgs {}

impl Args {
    /// Exits as the program or the replay does.
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        let mut program = command(&sources.resolve()?, self.capture.as_deref(), &self.command)?;
        program.args(self.corrected);
        let Self { kernel, launch, .. } = self;
        let status = prompt::run(program, Choice { kernel, launch })?;
        Ok(ExitCode::from(status as u8))
    }
}

impl DapArgs {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        dap::serve(&|launch| for_editor(sources, launch).map_err(|error| error.to_string()));
        Ok(ExitCode::SUCCESS)
    }
}

/// A server has one program, so it takes on that one's directory, in which settings and paths are then found.
fn for_editor(
    sources: &Sources,
    launch: &dap::Launch,
) -> Result<Command, Box<dyn std::error::Error>> {
    if let Some(directory) = &launch.cwd {
        std::env::set_current_dir(directory)
            .map_err(|error| format!("cannot enter {}: {error}", directory.display()))?;
    }
    let mut own = Sources::from_process();
    own.env
        .retain(|(name, _)| !name.to_str().is_some_and(|it| launch.env.contains_key(it)));
    let set = launch
        .env
        .iter()
        .filter_map(|(name, value)| Some((name.into(), value.as_ref()?.into())));
    own.env.extend(set);
    own.args = sources.args.clone();
    own.args.extend(launch.options.iter().map(OsString::from));
    own.flags = Some(Flags::parse_all(super::command(), &own.args)?.1);
    let program = Vec::from_iter(
        launch
            .program
            .iter()
            .chain(&launch.args)
            .map(OsString::from),
    );
    if launch.capture.is_some() == launch.program.is_some() {
        return Err("a launch configuration needs either `program` or `capture`".into());
    }
    let mut command = command(&own.resolve()?, launch.capture.as_deref(), &program)?;
    for (name, value) in &launch.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Ok(command)
}

/// What replays the capture, or else runs the program.
fn command(
    settings: &Settings,
    capture: Option<&Path>,
    program: &[OsString],
) -> Result<Command, Box<dyn std::error::Error>> {
    let mut command = run::command(std::env::current_exe()?);
    command.envs(settings.hand_down());
    if let Some(capture) = capture {
        if capture.is_file() || (!capture.is_dir() && which::which(capture).is_ok()) {
            let name = capture.display();
            return Err(Misuse(format!(
                "{name} is no capture; to start a program, write `step -- {name}`"
            ))
            .into());
        }
        replay::open(capture)?;
        command.args(["replay", "--"]).arg(capture);
        return Ok(command);
    }
    if settings.backend == Backend::Cuda && !settings.anywhere(|it| it.shadow_kernels.is_some()) {
        return Err(Misuse("only a kernel on the CPU can be stepped through; with `backend=cuda`, name it in `shadow_kernels`".into()).into());
    }
    command.arg("run");
    command.args((settings.backend == Backend::Auto).then_some("--backend=cpu"));
    command.arg("--").args(program).envs(WITHOUT_CACHES);
    Ok(command)
}
