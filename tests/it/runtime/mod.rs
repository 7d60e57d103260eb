//! Our CUDA runtime: its functions, how it gets into a program, and building with no GPU.

mod building;
mod calls;
mod contexts;
mod needs_nvcc;
mod replacing;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{self, Ran};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/runtime");

/// Where pip has put CUDA 13.
pub fn toolkit() -> PathBuf {
    let script = "import nvidia.cu13 as cuda; print(cuda.__path__[0], end='')";
    let ran = support::run(Command::new("python3").args(["-c", script]));
    ran.success().stdout.into()
}

/// A directory to build and run in, where `$SOURCES` has the programs' sources.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = support::isolated(program.as_ref(), self.path());
        command.env("SOURCES", SOURCES);
        command
    }

    /// Runs a script with nothing of ours.
    pub fn shell(&self, script: &str) -> Ran {
        support::run(self.command("sh").args(["-ec", script]))
    }

    /// `ocannl-debug run` of a script, on the CPU unless `flags` say otherwise.
    fn under_run(&self, flags: &[&str], script: &str) -> Command {
        let mut command = self.command(support::command_path());
        command.env("OCANNL_BACKEND", "cpu").arg("run").args(flags);
        command.args(["--", "sh", "-ec", script]);
        command
    }

    pub fn run(&self, flags: &[&str], script: &str) -> Ran {
        support::run(&mut self.under_run(flags, script))
    }
}
