//! Programs that were written against a release keep working, in this checkout and outside it.

#[rustfmt::skip]
#[path = "../released/promises.rs"]
mod released;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{self, Ran};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(CHECKOUT).join(path)).unwrap()
}

fn assert_kept_by(program: &Path) {
    let command = &support::command_path();
    for promise in released::ALL {
        promise(&released::Built { program, command });
    }
}

#[test]
fn a_program_for_the_first_release_does_what_it_did() {
    assert_kept_by(&support::example_path("released"));
}

#[test]
fn what_was_written_for_a_release_is_never_edited() {
    let checksum =
        |name| xxhash_rust::xxh3::xxh3_64(read(&format!("tests/released/{name}")).as_bytes());
    assert_eq!(
        ["program.rs", "promises.rs", "saxpy.ptx"].map(checksum),
        [
            8062355444454680036,
            2482093717581005889,
            3804754833698578336
        ]
    );
}

/// A user's crate in a directory of its own, with the dependencies that the manual gives.
struct Outside(TempDir);

impl Outside {
    /// `feature` takes the place of the manual's, which would compile SQLite too.
    fn new(feature: &str) -> Self {
        let outside = Self(TempDir::new().unwrap());
        let page = read("docs/cudarc.md");
        let start = page.find("[dependencies]").unwrap();
        let dependencies = page[start..].split("\n\n").next().unwrap();
        let dependencies = dependencies
            .replace("../ocannl-debug", CHECKOUT)
            .replace(r#""driver", "db""#, &format!(r#""{feature}", "clap""#));
        let manifest = format!(
            "[package]\nname = 'user'\nedition = '2024'\n{dependencies}\n\
             clap = {{ version = '4', features = ['derive'] }}\nlog = '0.4'\n"
        );
        fs::create_dir_all(outside.path("src/bin")).unwrap();
        for (name, contents) in [
            ("Cargo.toml", manifest),
            ("Cargo.lock", read("Cargo.lock")),
            ("src/main.rs", read("tests/released/program.rs")),
            ("src/saxpy.ptx", read("tests/released/saxpy.ptx")),
            ("src/bin/slow.rs", read("tests/data/outside/slow.rs")),
        ] {
            fs::write(outside.path(name), contents).unwrap();
        }
        outside
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Builds for debugging, and gives the directory of the programs.
    fn build(&self) -> PathBuf {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("outside");
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args(["build", "--offline"])
            .current_dir(self.0.path());
        support::run(cargo.env("CARGO_TARGET_DIR", &target)).success();
        target.join("debug")
    }

    fn run(&self, program: impl AsRef<Path>, arguments: &[&str]) -> Ran {
        support::run(support::isolated(program, self.0.path()).args(arguments))
    }
}

/// One test, since the builds share a directory.
#[test]
#[ignore = "builds the library again, as a user does"]
fn needs_minutes_a_crate_outside_the_checkout() {
    with_the_executor();
    without_the_executor();
}

fn with_the_executor() {
    let outside = Outside::new("driver");
    let built = outside.build();
    assert_kept_by(&built.join("user"));

    let slow = || {
        outside
            .run(built.join("slow"), &["--backend=cpu"])
            .success()
            .stderr
    };
    let hint = slow();
    let (_, lines) = hint.split_once("Add to your Cargo.toml:\n").expect(&hint);
    assert!(
        lines.contains("opt-level") && read("docs/cudarc.md").contains(lines),
        "{hint}"
    );
    if support::is_full() {
        let manifest = outside.path("Cargo.toml");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + lines).unwrap();
        outside.build();
        assert_eq!(slow(), "");
    }
}

fn without_the_executor() {
    let outside = Outside::new("cuda");
    let program = outside.build().join("user");
    let driver = support::example_path("libcpu_driver.so");
    let driver = &format!("--ocannl_cuda_driver_path={}", driver.display());
    let flags = [
        "device",
        "--backend=cuda",
        driver,
        "--log-level=2",
        "--ocannl_checks=all",
    ];
    let ran = outside.run(&program, &flags).success();
    let launch = ran.stdout.lines().nth(1).unwrap();
    assert!(launch.starts_with("src/main.rs:"), "{launch}");
    ran.assert_logged(&[
        "saxpy<<<",
        launch,
        "0 errors",
        "`bounds`",
        "the feature `driver`",
    ]);

    let no_device = outside.run(&program, &["device", "--ocannl_no_config_file"]);
    assert!(!no_device.status().success());
    no_device.assert_logged(&["built without the executor", "NO_DEVICE"]);
    for flag in [
        "--backend=cpu",
        "--ocannl_shadow_kernels=*",
        "--ocannl_capture_kernels=*",
    ] {
        let refused = outside.run(&program, &["tensors", flag]);
        assert!(!refused.status().success());
        refused.assert_logged(&[
            flag.split('=').next().unwrap(),
            "built without the executor",
        ]);
    }
}
