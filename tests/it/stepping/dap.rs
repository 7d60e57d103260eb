//! The server as an editor uses it, and as a broken client does.

use std::io::{BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Stdio};
use std::{env, fs};

use ocannl_debug_step::front::dap::read_message;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{FILE, SOURCE, WITH_NAMES, launch_all, numbered, results_of_shapes, shapes};
use crate::support::{self, command_path, isolated};

/// Tells a copy of the calling test to be the program, and which one.
const ROLE: &str = "STEPPING_PROGRAM";

/// A directory with the kernels' source, and a launch configuration that runs the calling test again as a program.
fn program(role: &str) -> (TempDir, Value) {
    if let Ok(role) = env::var(ROLE) {
        match &*role {
            "shapes" => shapes(),
            "race" => launch_all(WITH_NAMES, 128, &[("reverse", 2, 64, 0)]),
            _ => launch_all(WITH_NAMES, 1, &[("endless", 1, 1, 0)]),
        }
        fs::write("ended", "").unwrap();
        std::process::exit(0);
    }
    let directory = TempDir::new().unwrap();
    let source = directory.path().join(FILE);
    fs::create_dir_all(source.parent().unwrap()).unwrap();
    fs::write(source, SOURCE).unwrap();
    let test = std::thread::current().name().unwrap().to_owned();
    let configuration = json!({
        "program": env::current_exe().unwrap(),
        "args": [test, "--exact", "--include-ignored", "--nocapture"],
        "cwd": directory.path(),
        "env": { ROLE: role },
    });
    (directory, configuration)
}

pub struct Editor {
    server: Child,
    output: BufReader<ChildStdout>,
}

impl Editor {
    pub fn start(command: &mut std::process::Command) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(server.stdout.take().unwrap());
        Self { server, output }
    }

    fn new(directory: &Path) -> Self {
        Self::start(isolated(command_path(), directory).arg("dap"))
    }

    fn write(&mut self, text: &str) {
        self.server
            .stdin
            .as_ref()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    fn send(&mut self, command: &str, arguments: Value) {
        let text =
            json!({ "seq": 1, "type": "request", "command": command, "arguments": arguments })
                .to_string();
        self.write(&format!("Content-Length: {}\r\n\r\n{text}", text.len()));
    }

    /// The next event or response of this name.
    #[track_caller]
    pub fn wait_for(&mut self, name: &str) -> Value {
        let mut passed = Vec::new();
        while let Some(body) = read_message(&mut self.output).unwrap() {
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message["event"] == name || message["command"] == name {
                return message;
            }
            assert!(
                message["event"] != "terminated",
                "no `{name}` in {passed:#?}"
            );
            passed.push(message);
        }
        panic!("no `{name}` in {passed:#?}")
    }

    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        self.send(command, arguments);
        self.wait_for(command)
    }

    #[track_caller]
    pub fn launch(&mut self, configuration: Value) -> Value {
        self.ask("initialize", json!({ "adapterID": "ocannl" }));
        self.ask("configurationDone", json!({}));
        self.ask("launch", configuration)
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        self.server.wait().unwrap();
    }
}

#[test]
fn the_program_runs_to_its_end_however_the_client_goes() {
    for way in ["disconnects", "closes", "kills", "garbles"] {
        let (directory, mut configuration) = program("shapes");
        configuration["stopOnEntry"] = true.into();
        let mut editor = Editor::new(directory.path());
        editor.launch(configuration);
        editor.wait_for("stopped");
        match way {
            "disconnects" => assert_eq!(editor.ask("disconnect", json!({}))["success"], true),
            "kills" => editor.server.kill().unwrap(),
            "garbles" => {
                editor.write("{\"seq\": 9}\n");
                assert!(
                    editor
                        .wait_for("output")
                        .to_string()
                        .contains("expected a header")
                );
            }
            _ => {}
        }
        drop(editor);
        // The program is nobody's child now, so only its last deed tells.
        let has_ended = (0..6000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            directory.path().join("ended").exists()
        });
        assert!(has_ended, "when the client {way}");
    }
}

#[test]
fn an_endless_kernel_can_be_paused_and_ended() {
    let (directory, configuration) = program("endless");
    let mut editor = Editor::new(directory.path());
    // Its being bound, or not, shows that the launch has begun.
    editor.ask(
        "setFunctionBreakpoints",
        json!({ "breakpoints": [{ "name": "other" }] }),
    );
    editor.launch(configuration);
    editor.wait_for("breakpoint");
    for _ in 0..2 {
        editor.ask("pause", json!({ "threadId": 1 }));
        assert_eq!(editor.wait_for("stopped")["body"]["reason"], "pause");
        let frames = editor.ask("stackTrace", json!({ "threadId": 1 }));
        assert_eq!(
            frames["body"]["stackFrames"][0]["line"].to_string(),
            numbered("<spinning>")
        );
        editor.ask("continue", json!({ "threadId": 1 }));
    }
    editor.ask("terminate", json!({}));
    assert_eq!(
        editor.wait_for("exited")["body"]["exitCode"],
        128 + libc::SIGKILL
    );
}

#[test]
fn a_request_that_makes_no_sense_is_answered_with_its_reason() {
    let (directory, configuration) = program("shapes");
    let mut editor = Editor::new(directory.path());
    editor.write("content-length: 1\n\n{");
    assert!(
        editor
            .wait_for("output")
            .to_string()
            .contains("a message is not JSON")
    );
    editor.ask("configurationDone", json!({}));
    for (command, arguments, said) in [
        ("next", json!({ "threadId": 1 }), "no kernel has stopped"),
        (
            "variables",
            json!({ "variablesReference": 7 }),
            "the reference 7 is not one of this stop",
        ),
        ("attach", json!({}), "cannot be attached to"),
        ("goto", json!(null), "`goto` is not supported"),
        ("launch", json!({}), "needs either `program` or `capture`"),
        (
            "launch",
            json!({ "program": 3 }),
            "the launch configuration is not valid",
        ),
        (
            "launch",
            json!({ "program": "true", "cwd": "nowhere" }),
            "cannot enter nowhere",
        ),
        (
            "launch",
            json!({ "program": "true", "options": ["--checks=bonds"] }),
            "bonds",
        ),
    ] {
        let response = editor.ask(command, arguments);
        assert!(
            response["success"] == false && response["message"].as_str().unwrap().contains(said),
            "{response}"
        );
    }
    assert_eq!(editor.ask("launch", configuration)["success"], true);
    assert_eq!(editor.wait_for("exited")["body"]["exitCode"], 0);
}

#[test]
#[ignore = "needs Node.js with Microsoft's client, and debugpy's copy of the schema"]
fn needs_node_microsofts_client_debugs_a_kernel_and_each_message_fits_the_schema() {
    let ((directory, shapes), (_other, mut race)) = (program("shapes"), program("race"));
    race["options"] = json!(["--checks=races"]);
    let lines = [
        "calling",
        "first call",
        "storing",
        "point",
        "nothing",
        "flags",
        "outside",
        "filling",
        "reading",
    ];
    let lines = serde_json::Map::from_iter(
        lines.map(|it| (it.into(), numbered(&format!("<{it}>")).parse().unwrap())),
    );
    let given = json!({
        "command": command_path(),
        "shapes": shapes,
        "race": race,
        "capture": concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/capture-v1"),
        "source": directory.path().join(FILE),
        "lines": lines,
        "results": results_of_shapes(),
    });
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/step/editor.js");
    support::run(
        isolated("node", directory.path())
            .arg(script)
            .arg(given.to_string()),
    )
    .success();
}
