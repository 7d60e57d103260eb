//! `ocannl-debug vscode`: sets VS Code up to build, debug and check a project's programs.

mod document;
mod entries;
mod stepper;
mod workspace;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use ocannl_debug_core::config::{Settings, Sources, documents};
use ocannl_debug_core::logging;
use ocannl_debug_tools::debugger::GDB_SCRIPT;
use ocannl_debug_trace::file_url;

use document::Change;
use entries::{Adapter, Entries, GDB_SCRIPT_FILE};
use workspace::Workspace;

use super::{Misuse, Outcome, tools};

const SCHEMA_FILE: &str = "ocannl_config.schema.json";
/// One previews `export --format dot`, and the other checks TOML against a schema.
const EXTENSIONS: [&str; 2] = [
    "tintinweb.graphviz-interactive-preview",
    "tamasfe.even-better-toml",
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// The extension of VS Code that debugs the host's code
    #[arg(long, value_enum, default_value = "cppdbg")]
    adapter: Adapter,
}

impl Args {
    pub(super) fn run(self, sources: &Sources) -> Outcome {
        let settings = super::settings(sources)?;
        let workspace = Workspace::find()?;
        if workspace.is_cargos && workspace.programs.is_empty() {
            return Err(Misuse(format!(
                "the workspace at {} has no binary or example",
                workspace.root.display()
            ))
            .into());
        }
        if let Some(Err(missing)) = self
            .adapter
            .debugger()
            .filter(|_| workspace.is_cargos)
            .map(tools::find)
        {
            logging::warn(missing);
        }
        let entries = Entries {
            adapter: self.adapter,
            ourselves: ourselves()?,
            gdb: gdb(&settings),
        };
        let directory = workspace.root.join(".vscode");
        // Every file is read and understood before any is written.
        let changes = plan(&directory, &workspace, &entries)?;
        let mut report = String::new();
        for change in changes {
            let path = change.path.display();
            let outcome = (change.path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| change.apply())
                .map_err(|error| format!("cannot write {path}: {error}"))?;
            report += &format!("{outcome:9} {path}\n");
        }
        io::stdout().write_all(report.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn plan(directory: &Path, workspace: &Workspace, entries: &Entries) -> Result<Vec<Change>, String> {
    let programs = || workspace.programs.iter();
    let others = [
        stepper::launch("this Python file", &["python3", "${file}"], None),
        stepper::launch(
            "the program beside this file",
            &["${fileDirname}/${fileBasenameNoExtension}"],
            None,
        ),
    ];
    let others = others.into_iter().filter(|_| !workspace.is_cargos);
    let mut changes = vec![
        generated(
            &directory.join(stepper::MANIFEST_FILE),
            &stepper::manifest(&entries.ourselves),
        )?,
        Change::of_json(directory.join("tasks.json"), |root| {
            root.offer("version", "2.0.0");
            root.add_named(
                "tasks",
                "label",
                programs().flat_map(|program| entries.tasks(program)),
            )
        })?,
        Change::of_json(directory.join("launch.json"), |root| {
            root.offer("version", "0.2.0");
            root.add_named(
                "configurations",
                "name",
                (programs().flat_map(|program| entries.launches(program))).chain(others),
            )
        })?,
        Change::of_json(directory.join("extensions.json"), |root| {
            for extension in EXTENSIONS.into_iter().chain([entries.adapter.extension()]) {
                if !root.lists("recommendations", extension)
                    && !root.lists("unwantedRecommendations", extension)
                {
                    root.array("recommendations")?.append(extension.into());
                }
            }
            Ok(())
        })?,
        Change::of_json(directory.join("settings.json"), |root| {
            // The extension resolves a relative path against the wrong directory.
            let schema = file_url(&directory.join(SCHEMA_FILE));
            root.object("evenBetterToml.schema.associations")?
                .offer(r"ocannl_config\.toml$", schema);
            Ok(())
        })?,
        generated(
            &directory.join(SCHEMA_FILE),
            &documents::schema().to_string(),
        )?,
    ];
    if entries.adapter != Adapter::Lldb {
        changes.push(generated(&directory.join(GDB_SCRIPT_FILE), GDB_SCRIPT)?);
    }
    Ok(changes)
}

/// A file that is ours whole, and so is kept up to date. Each has our name in it.
fn generated(path: &Path, contents: &str) -> Result<Change, String> {
    Change::plan(path.to_owned(), |before| match before {
        Some(before) if !before.contains("ocannl") => {
            Err("this file is not ours; move it away".into())
        }
        _ => Ok(contents.to_owned()),
    })
}

/// Our bare name if that finds us, so that the files suit other machines too.
fn ourselves() -> io::Result<String> {
    let (name, path) = (env!("CARGO_PKG_NAME"), env::current_exe()?);
    let is_on_path = which::which(name)
        .is_ok_and(|found| fs::canonicalize(found).is_ok_and(|found| found == path));
    Ok(if is_on_path {
        name.to_owned()
    } else {
        path.display().to_string()
    })
}

/// rust-gdb brings the pretty-printers for Rust's types.
fn gdb(settings: &Settings) -> String {
    match settings
        .debugger
        .as_ref()
        .map(|debugger| debugger.display().to_string())
    {
        Some(debugger) if !debugger.contains("lldb") => debugger,
        _ if tools::find("rust-gdb").is_ok() => "rust-gdb".to_owned(),
        _ => "gdb".to_owned(),
    }
}
