//! Finds a run's source files in the repository, since a CI service knows files by their paths there.

use std::path::{Component, Path, PathBuf};

use crate::Trace;

/// The root of the repository that the command is run in.
pub struct Checkout(pub PathBuf);

impl Checkout {
    /// That around the working directory, or else around the place where `run` was made. With no
    /// repository, the working directory stands in.
    pub fn find(run: Option<&Trace>) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        let there = run.and_then(|it| Path::new(&it.catalog.run.directory).canonicalize().ok());
        let mut around = here
            .ancestors()
            .chain(there.iter().flat_map(|it| it.ancestors()));
        Self(
            around
                .find(|it| it.join(".git").exists())
                .unwrap_or(&here)
                .into(),
        )
    }

    /// The path from the root to a `file` that `run` names, if it is there.
    pub fn locate(&self, file: &str, run: Option<&Trace>) -> Option<PathBuf> {
        let sites = run.iter().flat_map(|it| it.catalog.sites.values());
        // A call site is shown in short, and the catalog has what the compiler knew.
        let mut names = Vec::from_iter(sites.filter(|it| it.file == file).map(|it| &*it.path));
        names.sort_unstable();
        names.dedup();
        names.push(file);
        let directory = run.map(|it| Path::new(&it.catalog.run.directory));
        let directory = directory.filter(|it| it.is_absolute()).unwrap_or(&self.0);
        // A compiler's relative paths may start above the directory that the program ran in.
        let candidates = names
            .iter()
            .flat_map(|name| directory.ancestors().map(move |it| tidy(&it.join(name))));
        let candidates = Vec::from_iter(candidates);
        let in_place = candidates
            .iter()
            .filter_map(|it| Some(it.canonicalize().ok()?.strip_prefix(&self.0).ok()?.into()));
        // The run may come from a checkout elsewhere, whose root was at or above its directory.
        let moved = candidates.iter().flat_map(|path| {
            directory
                .ancestors()
                .filter_map(|root| Some(path.strip_prefix(root).ok()?.into()))
        });
        in_place
            .chain(moved)
            .find(|path: &PathBuf| self.0.join(path).is_file())
    }
}

/// `path` without `..`, whether or not it exists.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy
}
