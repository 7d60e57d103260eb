//! NVRTC, build files and `doctor`. A stand-in plays NVRTC, except under `needs_nvrtc`.

mod build_files;
mod doctor;
mod finding;
mod generators;
mod needs_nvrtc;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudarc::nvrtc::{CompileError, CompileOptions, Ptx, compile_ptx_with_opts};
use tempfile::TempDir;

use crate::support::{self, Child, Ran};

const SAXPY: &str = include_str!("../../../examples/kernels/saxpy.ptx");
const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/clients");
const BUILD_FILES: &str = "output_debug_files_in_build_directory";

/// A directory to install stand-ins in.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn cc(&self, source: &str, output: &str, options: &[&str]) -> PathBuf {
        let output = self.path(output);
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(self.path(""))
            .arg(Path::new(CLIENTS).join(source));
        support::run(cc.arg("-o").arg(&output).args(options)).success();
        output
    }

    /// Puts the stand-in for one version in `directory`, with versioned symbols as NVRTC has.
    fn install(&self, directory: &str, version: u32) -> PathBuf {
        let soname = format!("libnvrtc.so.{version}");
        fs::write(self.path("versions"), format!("{soname} {{ global: *; }};")).unwrap();
        let link = format!("-Wl,-soname,{soname},--version-script=versions");
        let options = ["-shared", "-fPIC", &link, &format!("-DVERSION={version}")];
        self.cc(
            "nvrtc_stand_in.c",
            &format!("{directory}/{soname}"),
            &options,
        )
    }

    /// A child of the test, whose NVRTC is a stand-in.
    fn child(&self) -> Child {
        support::child().set("nvrtc_path", self.install("lib", 12))
    }

    /// `ocannl-debug`, with no variable that could lead to this machine's own NVRTC.
    fn command(&self) -> Command {
        let mut command = Command::new(support::command_path());
        command
            .env_clear()
            .env("HOME", self.path("home"))
            .current_dir(self.path(""));
        command
    }
}

fn compile(source: &str, options: &[&str]) -> Result<Ptx, CompileError> {
    let options = options.iter().map(|&option| option.to_owned()).collect();
    compile_ptx_with_opts(
        source,
        CompileOptions {
            options,
            ..CompileOptions::default()
        },
    )
}

/// The one directory under `root`, whatever the program was called.
fn only_directory(root: &Path) -> PathBuf {
    let found: Vec<_> = fs::read_dir(root)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(found.len(), 1, "{found:?}");
    found[0].clone()
}

fn build_file(ran: &Ran, name: &str) -> String {
    let path = only_directory(&ran.directory.join("build_files")).join(name);
    fs::read_to_string(&path)
        .unwrap_or_else(|error| panic!("{}: {error}\n{}", path.display(), ran.stderr))
}

fn build_file_names(ran: &Ran) -> String {
    let entries = fs::read_dir(only_directory(&ran.directory.join("build_files"))).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names.join(" ")
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece)
            .unwrap_or_else(|| panic!("`{piece}` is missing, or out of order, in:\n{text}"))
            .1
    });
}
