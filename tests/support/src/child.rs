//! Runs a piece of a test in a process of its own, for what happens once in a process: `init()`,
//! a sticky error, an exit.
//!
//! The child is this binary, running the same test from its top. When it gets to the piece, it runs
//! that and exits. For the test's earlier children it is handed what the parent got.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::process::Command;

use tempfile::TempDir;

use super::{Ran, isolated, run};

const EARLIER: &str = "TEST_EARLIER_CHILDREN";
/// Parts the test harness's own output from the piece's.
const START: &str = "\u{1}start of the child\n";

thread_local! {
    /// This test's children so far. Their directories last as long as the test.
    static CHILDREN: RefCell<Vec<(Ran, Option<TempDir>)>> = RefCell::default();
}

/// A child to be. It works in an empty directory, on the backend of its parent.
#[derive(Default)]
pub struct Child {
    variables: Vec<(OsString, OsString)>,
    files: Vec<(String, Vec<u8>)>,
    wrapper: Vec<OsString>,
    captured: bool,
}

pub fn child() -> Child {
    Child::default()
}

/// Runs `piece` in a child, and asserts that it passed.
#[track_caller]
pub fn in_child(piece: impl FnOnce()) -> Ran {
    child().run(piece).success()
}

impl Child {
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables
            .push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets one of our keys, through its variable.
    pub fn set(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        self.env(format!("OCANNL_{}", key.to_uppercase()), value)
    }

    /// Puts a file in its directory.
    pub fn file(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.push((name.into(), contents.as_ref().into()));
        self
    }

    /// Starts it through another command, such as `ocannl-debug run --`.
    pub fn under(mut self, wrapper: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.wrapper = wrapper
            .into_iter()
            .map(|word| word.as_ref().into())
            .collect();
        self
    }

    /// Leaves the test harness's capture of output on.
    pub fn captured(mut self) -> Self {
        self.captured = true;
        self
    }

    /// Runs `piece` in the child. Call it from the test's own thread.
    pub fn run(self, piece: impl FnOnce()) -> Ran {
        let index = CHILDREN.with_borrow(Vec::len);
        let (ran, directory) = match std::env::var_os(EARLIER) {
            None => self.spawn(),
            Some(path) => {
                let earlier: Vec<Ran> =
                    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
                let Some(ran) = earlier.into_iter().nth(index) else {
                    std::io::stdout().write_all(START.as_bytes()).unwrap();
                    piece();
                    std::process::exit(0);
                };
                (ran, None)
            }
        };
        CHILDREN.with_borrow_mut(|children| children.push((ran.clone(), directory)));
        ran
    }

    fn spawn(self) -> (Ran, Option<TempDir>) {
        let root = TempDir::new().unwrap();
        let (directory, earlier) = (root.path().join("work"), root.path().join("earlier.json"));
        std::fs::create_dir(&directory).unwrap();
        for (name, contents) in &self.files {
            let path = directory.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, contents).unwrap();
        }
        let so_far: Vec<Ran> =
            CHILDREN.with_borrow(|all| all.iter().map(|(ran, _)| ran.clone()).collect());
        std::fs::write(&earlier, serde_json::to_vec(&so_far).unwrap()).unwrap();

        let mut words = self.wrapper;
        words.push(std::env::current_exe().unwrap().into());
        let mut command: Command = isolated(&words[0], &directory);
        command
            .args(&words[1..])
            .arg(std::thread::current().name().unwrap());
        command
            .args(["--exact", "--include-ignored"])
            .args((!self.captured).then_some("--nocapture"));
        for name in ["OCANNL_BACKEND", "OCANNL_CUDA_DRIVER_PATH"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        let mut ran = run(command.env(EARLIER, earlier).envs(self.variables));
        let Some((_, own)) = ran.stdout.split_once(START) else {
            panic!("the child never got to its piece: {ran:#?}");
        };
        ran.stdout = own.into();
        (ran, Some(root))
    }
}
