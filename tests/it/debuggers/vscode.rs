//! The files that `vscode` writes, and their entries carried out as the editor would.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use regex_lite::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{SAXPY, assert_in_order, command};
use crate::stepping::dap::Editor;
use crate::support::{Ran, isolated, run};

/// A workspace of two packages, in a directory with a space in its name.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let workspace = Self(TempDir::with_prefix("my project").unwrap());
        let package = |name| format!("[package]\nname = '{name}'\nedition = '2024'\n");
        let demo =
            "[features]\ngpu = []\n[[example]]\nname = 'demo'\nrequired-features = ['gpu']\n";
        for (path, contents) in [
            (
                "Cargo.toml",
                "[workspace]\nmembers = ['app', 'kernels']\nresolver = '3'\n",
            ),
            ("app/Cargo.toml", &package("app")),
            (
                "app/src/main.rs",
                include_str!("../../data/vscode/overrun.rs"),
            ),
            ("app/src/saxpy.ptx", SAXPY),
            ("app/examples/demo.rs", "fn main() {}"),
            ("kernels/Cargo.toml", &(package("kernels") + demo)),
            ("kernels/src/lib.rs", ""),
            ("kernels/examples/demo.rs", "fn main() {}"),
        ] {
            workspace.write(path, contents);
        }
        workspace
    }

    fn root(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, path: &str, contents: &str) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Runs the command from inside a member.
    fn set_up(&self, flags: &[&str]) -> Ran {
        run(command(&self.root().join("app"))
            .env_remove("CARGO_TARGET_DIR")
            .arg("vscode")
            .args(flags))
    }

    fn files(&self) -> BTreeMap<String, String> {
        let entries = fs::read_dir(self.root().join(".vscode"))
            .unwrap()
            .map(Result::unwrap);
        entries
            .filter(|entry| entry.path().is_file())
            .map(|entry| {
                (
                    entry.file_name().into_string().unwrap(),
                    fs::read_to_string(entry.path()).unwrap(),
                )
            })
            .collect()
    }

    /// A file, with VS Code's variable filled in.
    fn json(&self, name: &str) -> Value {
        serde_json::from_str(
            &self.files()[name].replace("${workspaceFolder}", self.root().to_str().unwrap()),
        )
        .unwrap()
    }

    fn entry(&self, file: &str, list: &str, key: &str, name: &str) -> Value {
        let json = self.json(file);
        json[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry[key] == name)
            .expect(name)
            .clone()
    }

    fn process(&self, program: &Value) -> Command {
        let mut command = isolated(text(program), self.root());
        command.env_remove("CARGO_TARGET_DIR");
        command
    }

    /// Runs a task, after the one that it depends on.
    fn run_task(&self, label: &str) -> Ran {
        let task = self.entry("tasks.json", "tasks", "label", label);
        if let Some(earlier) = task["dependsOn"].as_str() {
            self.run_task(earlier).success();
        }
        run(self
            .process(&task["command"])
            .args(each(&task["args"]).map(text)))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().unwrap().iter()
}

#[test]
fn each_binary_and_example_gets_a_build_and_a_launch_for_each_backend() {
    let workspace = Workspace::new();
    workspace.set_up(&[]).success();
    let launch = workspace.json("launch.json");
    let names: Vec<_> = each(&launch["configurations"])
        .map(|entry| text(&entry["name"]))
        .collect();
    let titles = ["app", "example demo of app", "example demo of kernels"];
    assert_eq!(
        names,
        titles
            .map(|title| ["kernels", "cpu", "cuda"]
                .map(|backend| format!("ocannl: {title} ({backend})")))
            .concat()
    );

    let last = &launch["configurations"][8];
    assert_eq!(
        last["environment"],
        json!([{ "name": "OCANNL_BACKEND", "value": "cuda" }])
    );
    workspace.run_task(text(&last["preLaunchTask"])).success();
    assert!(Path::new(text(&last["program"])).is_file());
}

#[test]
fn the_first_configuration_stops_in_a_kernel_through_the_workspaces_extension() {
    let workspace = Workspace::new();
    workspace.set_up(&[]).success();
    let manifest = workspace
        .root()
        .join(".vscode/extensions/ocannl-debug/package.json");
    let manifest: Value = serde_json::from_slice(&fs::read(manifest).unwrap()).unwrap();
    let (adapter, first) = (
        &manifest["contributes"]["debuggers"][0],
        &workspace.json("launch.json")["configurations"][0],
    );
    assert_eq!(first["type"], adapter["type"]);
    workspace.run_task(text(&first["preLaunchTask"])).success();
    let mut editor = Editor::start(
        workspace
            .process(&adapter["runtime"])
            .args(each(&adapter["runtimeArgs"]).map(text)),
    );
    assert_eq!(editor.launch(first.clone())["success"], true);
    let thread = editor.wait_for("stopped")["body"]["threadId"].clone();
    let frames = editor.ask("stackTrace", json!({ "threadId": thread }));
    assert_eq!(frames["body"]["stackFrames"][0]["name"], "saxpy");
    editor.ask("continue", json!({ "threadId": thread }));
    assert_eq!(editor.wait_for("stopped")["body"]["reason"], "exception");
    editor.ask("terminate", json!({}));
    editor.wait_for("exited");
}

#[test]
fn a_project_without_cargo_gets_configurations_for_the_open_file() {
    let workspace = Workspace(TempDir::new().unwrap());
    run(command(workspace.root()).arg("vscode")).success();
    let python = workspace.entry(
        "launch.json",
        "configurations",
        "name",
        "ocannl: this Python file (kernels)",
    );
    assert_eq!(
        (&python["type"], &python["args"]),
        (&json!("ocannl"), &json!(["${file}"]))
    );
}

#[test]
fn it_recommends_graphviz_and_ties_the_schema_to_the_config_file() {
    let workspace = Workspace::new();
    workspace.set_up(&["--adapter=lldb"]).success();
    let recommended = &workspace.json("extensions.json")["recommendations"];
    assert!(each(recommended).any(|name| text(name).contains("graphviz")));
    assert!(each(recommended).any(|name| name == "vadimcn.vscode-lldb"));

    let settings = workspace.json("settings.json");
    let (pattern, url) = settings["evenBetterToml.schema.associations"]
        .as_object()
        .unwrap()
        .iter()
        .next()
        .unwrap();
    assert!(
        Regex::new(pattern)
            .unwrap()
            .is_match("file:///app/ocannl_config.toml")
    );
    let schema = fs::read(
        text(url)
            .strip_prefix("file://")
            .unwrap()
            .replace("%20", " "),
    )
    .unwrap();
    assert!(
        serde_json::from_slice::<Value>(&schema).unwrap()["properties"]["log_level"].is_object()
    );
}

#[test]
fn what_was_there_stays_and_a_second_run_changes_nothing() {
    let workspace = Workspace::new();
    let theirs = "\u{feff}// Mine.\r\n{\r\n\t\"version\": \"2.0.0\", /* kept */\r\n\t\"tasks\": [\r\n\
                  \t\t{ \"label\": \"ocannl: build app\", \"command\": \"make\" }, // edited\r\n";
    workspace.write(".vscode/tasks.json", &format!("{theirs}\t],\r\n}}\r\n"));
    workspace.write(".vscode/launch.json", "// Nothing yet.\n");
    workspace.write(
        ".vscode/extensions.json",
        r#"{"unwantedRecommendations": ["ms-vscode.cpptools"]}"#,
    );
    workspace.set_up(&[]).success();

    let files = workspace.files();
    let tasks = &files["tasks.json"];
    assert!(
        tasks.starts_with(theirs) && tasks.contains("ocannl: check app"),
        "{tasks}"
    );
    assert_eq!(tasks.matches("\"label\": \"ocannl: build app\"").count(), 1);
    assert_eq!(tasks.matches('\n').count(), tasks.matches("\r\n").count());
    assert!(files["launch.json"].starts_with("// Nothing yet.\n"));
    assert_eq!(files["extensions.json"].matches("cpptools").count(), 1);

    let again = workspace.set_up(&[]).success();
    assert!(
        again
            .stdout
            .lines()
            .all(|line| line.starts_with("unchanged")),
        "{}",
        again.stdout
    );
    assert_eq!(workspace.files(), files);
}

#[test]
fn a_broken_file_is_pointed_at_and_none_is_changed() {
    let workspace = Workspace::new();
    for (broken, complaint) in [
        ("{\n  \"configurations\": [\n", "line"),
        ("{ \"configurations\": 3 }", "not an array"),
    ] {
        workspace.write(".vscode/launch.json", broken);
        let ran = workspace.set_up(&[]);
        assert!(!ran.status().success());
        ran.assert_logged(&["launch.json", complaint, "no file was changed"]);
        assert_eq!(
            workspace.files().into_values().collect::<Vec<_>>(),
            [broken]
        );
    }
}

#[test]
fn the_check_task_turns_a_finding_into_a_link() {
    let workspace = Workspace::new();
    workspace.set_up(&[]).success();
    let stderr = workspace.run_task("ocannl: check app").stderr;

    let task = workspace.entry("tasks.json", "tasks", "label", "ocannl: check app");
    let pattern = &task["problemMatcher"]["pattern"];
    let field = |index: usize, line: &str, name: &str| {
        let found = Regex::new(text(&pattern[index]["regexp"]))
            .unwrap()
            .captures(line)?;
        Some(
            found
                .get(pattern[index][name].as_u64()? as usize)?
                .as_str()
                .to_owned(),
        )
    };
    let problem = stderr
        .lines()
        .zip(stderr.lines().skip(1))
        .find_map(|(first, second)| {
            Some([
                field(0, first, "severity")?,
                field(0, first, "code")?,
                field(1, second, "file")?,
                field(1, second, "line")?,
            ])
        });
    assert_eq!(
        problem.expect(&stderr),
        ["error", "bounds", "examples/kernels/saxpy.cu", "5"]
    );
}

#[test]
#[ignore = "needs gdb"]
fn needs_gdb_a_launch_configuration_builds_stops_and_pretty_prints() {
    let workspace = Workspace::new();
    workspace.set_up(&[]).success();
    let launch = workspace.entry("launch.json", "configurations", "name", "ocannl: app (cpu)");
    workspace.run_task(text(&launch["preLaunchTask"])).success();

    // cppdbg speaks gdb's machine interface, in which a command without a dash is the console's.
    let mut gdb = workspace.process(&launch["miDebuggerPath"]);
    let setup = each(&launch["setupCommands"]).map(|command| match text(&command["text"]) {
        machine if machine.starts_with('-') => format!("interpreter-exec mi {machine}"),
        console => console.to_owned(),
    });
    let variables = each(&launch["environment"]).map(|it| {
        format!(
            "set environment {}={}",
            text(&it["name"]),
            text(&it["value"])
        )
    });
    let session = ["run", "print sizes", "ocannl launch"].map(String::from);
    gdb.args(
        setup
            .chain(variables)
            .chain(session)
            .map(|command| format!("-ex={command}")),
    );
    // With a trace to finish, `run` would fork were it not under a debugger.
    gdb.env("OCANNL_DEBUG_BACKEND", "text")
        .current_dir(text(&launch["cwd"]));
    let ran = run(gdb.args(["-batch", text(&launch["program"])]));
    assert_in_order(
        &ran.stdout,
        &[
            "SIGTRAP",
            "app::main",
            "Vec(size=2) = {32, 9}",
            "thread (8,0,0) of block (0,0,0)",
        ],
    );
}
