//! What the tests of every crate share: processes of their own, and the programs that cargo
//! built.

mod child;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use serde::{Deserialize, Serialize};

pub use child::{Child, child, in_child};

/// Whether the suites that sample should run whole.
pub fn is_full() -> bool {
    std::env::var_os("OCANNL_TOOL_FULL").is_some_and(|value| value == "1")
}

/// Lowers one of this process's limits for good, so call it in a child.
pub fn limit(resource: libc::__rlimit_resource_t, most: u64) {
    let limit = libc::rlimit {
        rlim_cur: most,
        rlim_max: most,
    };
    // SAFETY: the pointer is to a live value.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
}

/// The directory that cargo built into. The tests run from its `deps`, here or on another machine.
fn built() -> PathBuf {
    std::env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .into()
}

/// The `ocannl-debug` command's file.
pub fn command_path() -> PathBuf {
    built().join("ocannl-debug")
}

/// The file of an example. `cargo test` builds them, but `cargo test --test it` does not.
pub fn example_path(name: &str) -> PathBuf {
    let path = built().join("examples").join(name);
    assert!(
        path.exists(),
        "build {} with `cargo build --examples`",
        path.display()
    );
    path
}

/// `program`, to be run in `directory` with none of this machine's settings.
pub fn isolated(program: impl AsRef<Path>, directory: &Path) -> Command {
    let mut command = Command::new(program.as_ref());
    for (name, _) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        let is_ours =
            name.to_uppercase().starts_with("OCANNL_") && !name.starts_with("OCANNL_TOOL_FULL");
        let aliases = [
            "RUST_LOG",
            "TVM_LOG_DEBUG",
            "ALPAKA_LOG_DYNAMIC_LVL",
            "RANK",
            "PMI_RANK",
            "TRACEPARENT",
            "CLICOLOR_FORCE",
        ];
        if is_ours || aliases.contains(&name.as_str()) {
            command.env_remove(name);
        }
    }
    command
        .current_dir(directory)
        .env("XDG_CONFIG_HOME", directory.join(".config"));
    command
}

/// How a process ended, and what it wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    raw_status: i32,
    pub stdout: String,
    pub stderr: String,
    /// Its working directory.
    pub directory: PathBuf,
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Ran {
    use std::os::unix::process::ExitStatusExt;
    let output = command.output().unwrap();
    Ran {
        raw_status: output.status.into_raw(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
        directory: command.get_current_dir().unwrap_or(Path::new(".")).into(),
    }
}

impl Ran {
    pub fn status(&self) -> ExitStatus {
        std::os::unix::process::ExitStatusExt::from_raw(self.raw_status)
    }

    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(
            self.status().success(),
            "{}\n{}\n{}",
            self.status(),
            self.stdout,
            self.stderr
        );
        self
    }

    /// Asserts that each of `pieces` is in its stderr, in this order.
    #[track_caller]
    pub fn assert_logged(&self, pieces: &[&str]) {
        let mut rest = self.stderr.as_str();
        for piece in pieces {
            let Some((_, after)) = rest.split_once(piece) else {
                panic!(
                    "`{piece}` is missing, or out of order, in:\n{}",
                    self.stderr
                );
            };
            rest = after;
        }
    }
}
