//! Every parser of ours, behind one signature. libFuzzer runs these for minutes, and
//! `tests/it/bad_input` runs the same ones on a few hundred seeded inputs.

mod capture;
mod findings;
mod image;
mod journal;
mod mutate;
pub mod npy;
mod nvcc;
mod ptx;
mod settings;
mod stepping;

use std::fs;
use std::path::{Path, PathBuf};

pub use mutate::Mutator;
use tempfile::TempDir;

/// One or more parsers, and what their inputs are made of.
pub struct Target {
    pub name: &'static str,
    /// Reads an input, uses what it read, and says whether it was accepted. It panics at a find.
    pub read: fn(&[u8]) -> bool,
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// The parser's source files or directories. Their string literals are the dictionary.
    pub sources: &'static [&'static str],
}

pub const TARGETS: &[Target] = &[
    settings::CONFIG,
    settings::SPECS,
    ptx::PTX,
    image::IMAGE,
    npy::NPY,
    journal::JOURNAL,
    findings::FINDINGS,
    capture::CAPTURE,
    nvcc::NVCC,
    stepping::DEBUG_INFO,
    stepping::STEPPER,
];

/// A place for a file, which lasts as long as this thread.
fn scratch(name: &str) -> PathBuf {
    thread_local!(static DIRECTORY: TempDir = TempDir::new().unwrap());
    DIRECTORY.with(|directory| directory.path().join(name))
}

fn in_repository(path: &str) -> PathBuf {
    // This file is compiled into both packages, and ours lies inside the library's.
    let mut packages = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let repository = packages.find(|package| package.join("fuzz/run").exists());
    repository.expect("a checkout").join(path)
}

/// The contents of each file at or below `path` in the repository whose name ends in `suffix`.
fn files(path: &str, suffix: &str) -> Vec<Vec<u8>> {
    fn walk(path: PathBuf) -> Vec<PathBuf> {
        match fs::read_dir(&path) {
            Ok(entries) => entries
                .flat_map(|entry| walk(entry.unwrap().path()))
                .collect(),
            Err(_) => vec![path],
        }
    }
    let mut paths = walk(in_repository(path));
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}
