//! Whole programs, as compilers and people write them. Their sources are in `tests/data/kernels`.

mod by_hand;
mod calls;
mod cooperation;
mod generated;
mod library;
mod llvm;
mod output;
mod spaces;

use super::device::{Device, Module};

/// The optimized and the `-G` build of one source.
const BOTH_BUILDS: &[&str] = &["", ".debug"];

/// The PTX is compiled in, so that this binary can be carried to a machine with a GPU.
macro_rules! ptx_files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../data/kernels/", $name, ".ptx")))),*]
    };
}

const FILES: &[(&str, &str)] = ptx_files! {
    "by_hand" "calls" "calls.debug" "cooperation" "cooperation.debug" "library" "library.fast"
    "llvm" "llvm.unoptimized" "output" "spaces" "spaces.debug" "unsupported"
};

fn load(name: &str) -> Module {
    // A failing test then shows which build it was on.
    println!("{name}.ptx");
    let (_, ptx) = FILES.iter().find(|(file, _)| *file == name).unwrap();
    Device::open().load(ptx).unwrap()
}

/// Loads each build of a source in turn.
fn builds(source: &'static str, variants: &'static [&str]) -> impl Iterator<Item = Module> {
    (variants.iter()).map(move |variant| load(&format!("{source}{variant}")))
}

/// The expected result of each of `count` threads.
fn per_thread<T>(count: u32, result: impl FnMut(u32) -> T) -> Vec<T> {
    (0..count).map(result).collect()
}
