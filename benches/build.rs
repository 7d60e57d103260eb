//! What depending on this package costs a user: the time of a cold build, and the size that it adds
//! to a program. The floor is the same program without it.
//!
//! `cargo bench --bench build` takes many minutes. Words after `--` pick cases by name.

mod support;

use std::error::Error;
use std::process::Command;
use std::{env, fs};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// Each case's name, and how its manifest asks for features.
const CASES: [(&str, Option<&str>); 4] = [
    ("floor", None),
    ("none", Some("default-features = false")),
    (
        "cuda",
        Some("default-features = false, features = ['cuda']"),
    ),
    ("default", Some("default-features = true")),
];

fn main() -> Result<(), Box<dyn Error>> {
    let wanted: Vec<_> = env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    println!("features   seconds  processor seconds  stripped program");
    for (name, features) in CASES {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            let (seconds, processor, bytes) = build(features)?;
            let size = bytesize::ByteSize(bytes);
            println!("{name:9} {seconds:8.0} {processor:18.0}  {size}");
        }
    }
    Ok(())
}

/// Builds a new crate for release, with the dependencies downloaded but nothing compiled.
fn build(features: Option<&str>) -> Result<(f64, f64, u64), Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let root = directory.path();
    let (dependency, body) = match features {
        Some(features) => (
            format!("ocannl-debug = {{ path = {CHECKOUT:?}, {features} }}"),
            "ocannl_debug::init().unwrap(); ocannl_debug::vlog!(0, \"hello\");",
        ),
        None => (String::new(), "eprintln!(\"hello\");"),
    };
    let manifest = format!(
        "[package]\nname = 'user'\nedition = '2024'\n[dependencies]\n{dependency}\n\
         [profile.release]\nstrip = true\n"
    );
    fs::create_dir(root.join("src"))?;
    fs::write(root.join("Cargo.toml"), manifest)?;
    fs::write(root.join("src/main.rs"), format!("fn main() {{ {body} }}"))?;
    fs::copy(format!("{CHECKOUT}/Cargo.lock"), root.join("Cargo.lock"))?;

    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).arg("--quiet").current_dir(root);
        let status = cargo.env("CARGO_TARGET_DIR", root.join("target")).status();
        assert!(status.expect("cargo").success());
    };
    cargo(&["fetch"]);
    let before = children_processor_seconds();
    let seconds = support::seconds(|| cargo(&["build", "--release"]));
    let bytes = root.join("target/release/user").metadata()?.len();
    Ok((seconds, children_processor_seconds() - before, bytes))
}

fn children_processor_seconds() -> f64 {
    // SAFETY: all zeros is a valid `tms`, which `times` then fills in.
    let (times, ticks_per_second) = unsafe {
        let mut times: libc::tms = std::mem::zeroed();
        libc::times(&mut times);
        (times, libc::sysconf(libc::_SC_CLK_TCK))
    };
    (times.tms_cutime + times.tms_cstime) as f64 / ticks_per_second as f64
}
