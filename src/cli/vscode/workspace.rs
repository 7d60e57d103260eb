//! The programs of the user's cargo workspace, as `cargo metadata` gives them.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use crate::cli::{Misuse, tools};

pub(super) struct Workspace {
    pub root: PathBuf,
    pub programs: Vec<Program>,
    /// Any other project's programs are not known.
    pub is_cargos: bool,
}

/// A binary or an example.
pub(super) struct Program {
    /// Unique in the workspace: `train`, `example saxpy`, or `example saxpy of kernels`.
    pub title: String,
    /// The arguments of the cargo command that builds it.
    pub build: Vec<String>,
    /// Its file after that, in VS Code's terms.
    pub path: String,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    workspace_root: PathBuf,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
    crate_types: Vec<String>,
    #[serde(default, rename = "required-features")]
    required_features: Vec<String>,
}

impl Target {
    /// `bin` or `example`, if it can be run. An example may be a library.
    fn runnable_kind(&self) -> Option<&str> {
        let kind = self
            .kind
            .iter()
            .find(|kind| matches!(kind.as_str(), "bin" | "example"))?;
        self.crate_types
            .iter()
            .any(|crate_type| crate_type == "bin")
            .then_some(kind)
    }
}

impl Workspace {
    /// The workspace around the working directory, or else that directory.
    pub(super) fn find() -> Result<Self, Box<dyn Error>> {
        let root = std::env::current_dir()?;
        if !root.ancestors().any(|it| it.join("Cargo.toml").exists()) {
            return Ok(Self {
                root,
                programs: Vec::new(),
                is_cargos: false,
            });
        }
        let output = Command::new(tools::find("cargo")?)
            .args(["metadata", "--no-deps", "--format-version=1"])
            .output()?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(Misuse(format!(
                "cannot read the workspace; `cargo metadata` says:\n{}",
                complaint.trim_end()
            ))
            .into());
        }
        let Metadata {
            packages,
            workspace_root,
            target_directory,
        } = serde_json::from_slice(&output.stdout)?;
        let built = match target_directory.strip_prefix(&workspace_root) {
            Ok(inside) => format!("${{workspaceFolder}}/{}/debug", inside.display()),
            Err(_) => format!("{}/debug", target_directory.display()),
        };
        let targets = || {
            packages
                .iter()
                .flat_map(|package| package.targets.iter().map(move |target| (package, target)))
        };
        let programs = targets().filter_map(|(package, target)| {
            let (kind, name) = (target.runnable_kind()?, &target.name);
            let (mut title, path) = match kind {
                "bin" => (name.clone(), format!("{built}/{name}")),
                _ => (
                    format!("example {name}"),
                    format!("{built}/examples/{name}"),
                ),
            };
            if targets()
                .filter(|(_, other)| other.name == *name && other.kind == target.kind)
                .count()
                > 1
            {
                title += &format!(" of {}", package.name);
            }
            let mut build = vec![
                "build".into(),
                format!("--package={}", package.name),
                format!("--{kind}={name}"),
            ];
            if !target.required_features.is_empty() {
                build.push(format!("--features={}", target.required_features.join(",")));
            }
            Some(Program { title, build, path })
        });
        Ok(Self {
            programs: programs.collect(),
            root: workspace_root,
            is_cargos: true,
        })
    }
}
