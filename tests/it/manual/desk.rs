//! A reader's desk: a shell in a project that has the programs which the manual names.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use super::CHECKOUT;
use crate::layer::compile;
use crate::support::{self, Ran};

/// The reader's crate. Its test starts a CUDA program, as a test with cudarc would be one.
const PROJECT: [(&str, &str); 2] = [
    (
        "Cargo.toml",
        "[package]\nname = \"train\"\nedition = \"2024\"\n[workspace]\n",
    ),
    (
        "src/main.rs",
        r#"fn main() {}
        #[test]
        fn saxpy() {
            assert!(std::process::Command::new("./any-cuda-program").status().unwrap().success());
        }"#,
    ),
];

/// The examples are built already, so `cargo run` only starts them. All else is cargo's.
const CARGO: &str = r#"#!/bin/sh
if [ "$1 $2" != "run --example" ]; then exec "$REAL_CARGO" "$@"; fi
example=$3
shift 3
[ "$1" = -- ] && shift
exec "$EXAMPLES/$example" "$@"
"#;

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        // Beside the examples, since a program takes its run directory's name from a hard link.
        let desk = Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let place = |path: PathBuf| {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        };
        let project = desk.project();
        for (name, text) in PROJECT {
            fs::write(place(project.join(name)), text).unwrap();
        }
        for name in ["train", "target/debug/train", "target/release/train"] {
            fs::hard_link(support::example_path("saxpy"), place(project.join(name))).unwrap();
        }
        let kernels = Path::new(CHECKOUT).join("examples/kernels");
        symlink(kernels.join("saxpy.ptx"), project.join("saxpy.ptx")).unwrap();
        symlink(&kernels, place(project.join("examples/kernels"))).unwrap();
        for name in ["cuda", "python"] {
            symlink(
                kernels.with_file_name(name),
                project.join("examples").join(name),
            )
            .unwrap();
        }
        let options = [r#"-DOPEN="libcuda.so.1""#, "-ldl"];
        compile(&project, "saxpy.c", "any-cuda-program", &options);

        let cargo = place(desk.home().join("bin/cargo"));
        fs::write(&cargo, CARGO).unwrap();
        fs::set_permissions(&cargo, fs::Permissions::from_mode(0o755)).unwrap();
        symlink(
            support::command_path(),
            cargo.with_file_name("ocannl-debug"),
        )
        .unwrap();
        // CI's CMake comes with a second nvcc, which must stay off PATH.
        if let Some(toolkit) = env::var_os("TEST_TOOLKIT_12") {
            for name in ["cmake", "ctest"] {
                let program = Path::new(&toolkit).join("bin").join(name);
                symlink(program, cargo.with_file_name(name)).unwrap();
            }
        }
        fs::write(desk.home().join("ocannl_config"), "root=true").unwrap();
        desk
    }

    fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn project(&self) -> PathBuf {
        self.home().join("work/app")
    }

    /// Types a line. Its stderr is part of `stdout`, as on a terminal.
    pub fn run(&self, line: &str) -> Ran {
        support::run(&mut self.shell(line))
    }

    pub fn shell(&self, line: &str) -> Command {
        let toolchain = Path::new(env!("CARGO")).parent().unwrap();
        let inherited = env::var_os("PATH").unwrap();
        let path = [self.home().join("bin"), toolchain.into()];
        let path = env::join_paths(path.into_iter().chain(env::split_paths(&inherited))).unwrap();
        let mut shell = support::isolated("bash", &self.project());
        shell.args(["-o", "pipefail", "-c", &format!("exec 2>&1; {line}")]);
        shell.env("PATH", path).env("HOME", self.home());
        shell.env("REAL_CARGO", env!("CARGO"));
        shell.env("EXAMPLES", support::example_path("saxpy").parent().unwrap());
        shell.env("CARGO_TARGET_DIR", self.home().join("target"));
        // The manual's output is the CPU backend's, also on a machine with a GPU.
        shell.env("CUDA_VISIBLE_DEVICES", "");
        // The examples are the checkout's own, where Python must leave no caches.
        shell.env("PYTHONDONTWRITEBYTECODE", "1");
        shell.env("PYTEST_ADDOPTS", "-p no:cacheprovider");
        shell
    }
}
