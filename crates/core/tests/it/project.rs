//! A project of a test's own, and its settings. The tests of the `config` command use this too.

use std::fs;
use std::path::PathBuf;

use ocannl_debug_core::config::{Diagnostic, Origin, Settings, Sources};
use tempfile::TempDir;

/// A directory tree of a test's own, whose program runs in `work/app`.
pub struct Project {
    pub root: PathBuf,
    _keep: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let project = Self {
            root: directory.path().canonicalize().unwrap(),
            _keep: directory,
        };
        fs::create_dir_all(project.path("work/app")).unwrap();
        // Whatever lies above the temporary directory is not to count.
        project.write("ocannl_config", "root=true");
        project
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let project = Self::new();
        project.write(&format!("work/app/{name}"), content);
        project
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn sources(&self, args: &[&str], env: &[(&str, &str)]) -> Sources {
        Sources {
            directory: self.path("work/app"),
            user_directory: Some(self.path("home/.config/ocannl-debug")),
            home: Some(self.path("home")),
            ..sources(args, env)
        }
    }

    pub fn settings(&self) -> Settings {
        quiet(&self.sources(&[], &[]))
    }

    pub fn line(&self, relative: &str, line: usize) -> Origin {
        Origin::File {
            path: self.path(relative).into(),
            line,
            profile: None,
        }
    }

    /// All that is reported, with the temporary directory left out of paths.
    pub fn report(&self, args: &[&str], env: &[(&str, &str)]) -> String {
        report(&self.sources(args, env)).replace(&format!("{}/", self.root.display()), "")
    }
}

/// Sources with no files.
pub fn sources(args: &[&str], env: &[(&str, &str)]) -> Sources {
    Sources {
        args: ["program"].iter().chain(args).map(Into::into).collect(),
        env: env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
        ..Sources::default()
    }
}

/// Resolves sources that must give no warning.
#[track_caller]
pub fn quiet(sources: &Sources) -> Settings {
    assert_eq!(report(sources), "");
    sources.resolve().unwrap()
}

pub fn report(sources: &Sources) -> String {
    let text = |all: &[Diagnostic]| all.iter().map(|one| format!("{one}\n")).collect();
    match sources.resolve() {
        Ok(settings) => text(settings.warnings()),
        Err(error) => text(error.diagnostics()),
    }
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
