//! `debug`, `profile`, `vscode` and `completions`, with the real tools where a test needs them.

mod callgrind;
mod completions;
mod gdb;
mod starting;
mod vscode;

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaSlice, CudaStream, LaunchConfig, PushKernelArg};

use crate::support::{command_path, isolated};

const SAXPY: &str = include_str!("../../../examples/kernels/saxpy.ptx");

/// The command, in `directory`.
fn command(directory: &Path) -> Command {
    isolated(command_path(), directory)
}

/// The words that start a program through a subcommand.
fn through(
    subcommand: &str,
    flags: impl IntoIterator<Item = impl Into<OsString>>,
) -> Vec<OsString> {
    let start = [
        command_path().into(),
        subcommand.into(),
        "--backend=cpu".into(),
    ];
    start
        .into_iter()
        .chain(flags.into_iter().map(Into::into))
        .chain(["--".into()])
        .collect()
}

/// Puts a shell script in `directory`.
fn script(directory: &Path, name: &str, body: &str) {
    let path = directory.join(name);
    // Another test's child could hold a file of our own open for writing, which makes it "busy".
    let source = path.with_extension("source");
    fs::write(&source, format!("#!/bin/sh\n{body}\n")).unwrap();
    assert!(
        Command::new("cp")
            .arg(&source)
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
pub fn assert_in_order(text: &str, pieces: &[&str]) {
    pieces.iter().fold(text, |rest, piece| {
        rest.split_once(piece)
            .unwrap_or_else(|| panic!("`{piece}` is missing, or out of order, in:\n{text}"))
            .1
    });
}

/// Eight values of x, 0 to 7, and of y, all 5.
struct Saxpy {
    stream: Arc<CudaStream>,
    x: CudaSlice<f32>,
    y: CudaSlice<f32>,
}

impl Saxpy {
    fn new() -> Self {
        let stream = CudaContext::new(0).unwrap().default_stream();
        let x = stream
            .clone_htod(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0])
            .unwrap();
        let y = stream.clone_htod(&[5.0; 8]).unwrap();
        Self { stream, x, y }
    }

    /// y += a * x over `n` values, in blocks of three threads.
    #[inline(never)]
    fn launch(&mut self, a: f32, n: u32) {
        let module = self.stream.context().load_module(SAXPY.into()).unwrap();
        let kernel = module.load_function("saxpy").unwrap();
        let shape = LaunchConfig {
            grid_dim: (n.div_ceil(3), 1, 1),
            block_dim: (3, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.stream.launch_builder(&kernel);
        launch.arg(&a).arg(&self.x).arg(&mut self.y).arg(&n);
        // SAFETY: the arguments are the kernel's, and on the CPU backend an overrun harms nothing.
        unsafe { launch.launch(shape) }.unwrap();
    }
}
