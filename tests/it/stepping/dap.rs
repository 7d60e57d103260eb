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
            "stubborn" => {
                // SAFETY: to ignore a signal has no preconditions.
                unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
                shapes();
            }
            "twins" => {
                for mark in ["first", "second"] {
                    let ptx = format!(
                        ".version 8.0\n.target sm_80\n.address_size 64\n.entry bare(.param .u64 out) {{\nret; // {mark}\n}}"
                    );
                    launch_all(&ptx, 1, &[("bare", 1, 1, 0)]);
                }
            }
            "large" => launch_all(WITH_NAMES, 20_000, &[("counting", 1, 1, 1)]),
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

    /// Starts a program, and waits at the first line of its first kernel.
    fn at_entry(directory: &Path, mut configuration: Value) -> Self {
        configuration["stopOnEntry"] = true.into();
        let mut editor = Self::new(directory);
        editor.launch(configuration);
        editor.wait_for("stopped");
        editor
    }

    /// The body of a response that must be a success.
    #[track_caller]
    fn get(&mut self, command: &str, arguments: Value) -> Value {
        let mut response = self.ask(command, arguments);
        assert_eq!(response["success"], true, "{response}");
        response["body"].take()
    }

    /// The innermost frame of the first warp.
    #[track_caller]
    fn frame(&mut self) -> Value {
        self.get("stackTrace", json!({ "threadId": 1 }))["stackFrames"][0].take()
    }

    #[track_caller]
    fn type_in(&mut self, text: &str) -> Value {
        self.get("evaluate", json!({ "expression": text, "context": "repl" }))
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
        let (directory, configuration) = program("shapes");
        let mut editor = Editor::at_entry(directory.path(), configuration);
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
        128 + libc::SIGTERM
    );
}

#[test]
fn a_request_that_makes_no_sense_is_answered_with_its_reason() {
    let (directory, configuration) = program("shapes");
    let mut editor = Editor::new(directory.path());
    let refusal = editor.ask("initialize", json!({ "pathFormat": "dos" }));
    assert_eq!(
        refusal["message"],
        "`pathFormat` is `dos`, and must be `path` or `uri`"
    );
    editor.get("initialize", json!({}));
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
        ("next", json!({ "threadId": 99 }), "no such thread"),
        ("initialize", json!({}), "only once"),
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

fn line_of(word: &str) -> u32 {
    numbered(&format!("<{word}>")).parse().unwrap()
}

#[test]
fn a_client_may_count_from_0_and_spell_paths_as_uris() {
    let (directory, configuration) = program("shapes");
    let root = directory.path().canonicalize().unwrap();
    let uri = format!("file://{}/{FILE}", root.display());
    let mut editor = Editor::new(&root);
    editor.get(
        "initialize",
        json!({ "pathFormat": "uri", "linesStartAt1": false, "columnsStartAt1": false }),
    );
    let (source, line) = (
        json!({ "path": uri.replace("kernels", "%6Bernels") }),
        line_of("calling") - 1,
    );
    let set = editor.get(
        "setBreakpoints",
        json!({ "source": source, "lines": [line] }),
    );
    assert_eq!(set["breakpoints"][0]["reason"], "pending");
    editor.get("configurationDone", json!({}));
    editor.get("launch", configuration);
    assert_eq!(
        editor.wait_for("breakpoint")["body"]["breakpoint"]["line"],
        line
    );
    assert_eq!(
        editor.wait_for("stopped")["body"]["hitBreakpointIds"],
        json!([set["breakpoints"][0]["id"]])
    );
    let frame = editor.frame();
    assert_eq!(
        json!([frame["source"]["path"], frame["line"], frame["column"]]),
        json!([uri, line, 0])
    );
    // This client has not said that it takes types.
    assert_eq!(
        editor.type_in("n"),
        json!({ "result": "100", "variablesReference": 0 })
    );
    editor.get("disconnect", json!({ "terminateDebuggee": true }));
}

#[test]
fn lists_come_in_pages_say_where_they_are_cut_and_end_with_their_stop() {
    let (directory, configuration) = program("large");
    let mut editor = Editor::at_entry(directory.path(), configuration);
    let frame = editor.frame();
    let scopes = editor.get("scopes", json!({ "frameId": frame["id"] }));
    let (built_ins, out) = (&scopes["scopes"][3], editor.type_in("out"));
    let mut names = |holder: &Value, mut page: Value| {
        page["variablesReference"] = holder["variablesReference"].clone();
        let all = editor.get("variables", page)["variables"].take();
        let text = |it: &Value| format!("{} = {}", it["name"], it["value"]).replace('"', "");
        Vec::from_iter(all.as_array().unwrap().iter().map(text))
    };
    assert_eq!(
        names(built_ins, json!({ "start": 4, "count": 1 })),
        ["warpSize = 32"]
    );
    assert_eq!(
        names(&out, json!({ "start": 19_999, "count": 5 })),
        ["[19999] = 0"]
    );
    assert!(names(&out, json!({ "start": 20_001 })).is_empty());
    assert!(names(&out, json!({ "filter": "named" })).is_empty());
    assert!(names(&out, json!({}))[1000].starts_with("... = 19000 more"));
    let code = json!({ "memoryReference": frame["instructionPointerReference"], "instructionCount": 10_001 });
    assert_eq!(editor.ask("disassemble", code)["success"], false);
    editor.get("continue", json!({ "threadId": 1 }));
    assert_eq!(
        editor.ask("scopes", json!({ "frameId": frame["id"] }))["success"],
        false
    );
    editor.wait_for("exited");
}

#[test]
fn two_sources_of_one_name_keep_their_own_texts() {
    let (directory, configuration) = program("twins");
    let mut editor = Editor::at_entry(directory.path(), configuration);
    editor.get(
        "setFunctionBreakpoints",
        json!({ "breakpoints": [{ "name": "bare" }] }),
    );
    let first = editor.frame()["source"].take();
    editor.get("continue", json!({ "threadId": 1 }));
    assert_eq!(
        editor.wait_for("stopped")["body"]["reason"],
        "function breakpoint"
    );
    let second = editor.frame()["source"].take();
    editor.get("continue", json!({ "threadId": 1 }));
    editor.wait_for("terminated");
    assert_eq!(first["name"], second["name"]);
    for (source, mark) in [(first, "// first"), (second, "// second")] {
        let text = editor.get("source", source)["content"].to_string();
        assert!(text.contains(mark), "{text}");
    }
}

#[test]
fn the_console_takes_counts_and_keeps_the_clients_breakpoints_true() {
    let (directory, configuration) = program("shapes");
    let mut editor = Editor::at_entry(directory.path(), configuration);
    editor.type_in("next 2");
    editor.wait_for("stopped");
    assert_eq!(editor.frame()["line"], line_of("flags"));
    let set = editor.get(
        "setFunctionBreakpoints",
        json!({ "breakpoints": [{ "name": "length" }] }),
    );
    editor.send(
        "evaluate",
        json!({ "expression": "delete", "context": "repl" }),
    );
    let event = editor.wait_for("breakpoint")["body"].take();
    assert_eq!(
        json!([event["reason"], event["breakpoint"]["id"]]),
        json!(["removed", set["breakpoints"][0]["id"]])
    );
    editor.wait_for("evaluate");

    // The second warp is in the kernel's own frame, so this is refused, and the first stays chosen.
    editor.get("stepOut", json!({ "threadId": 2 }));
    assert_eq!(editor.wait_for("stopped")["body"]["threadId"], 1);
    assert_eq!(editor.type_in("$warp")["result"], "0");
    editor.get("disconnect", json!({ "terminateDebuggee": true }));
}

#[test]
fn a_program_may_refuse_to_terminate_and_disconnect_then_kills_it() {
    let (directory, mut configuration) = program("stubborn");
    // The program and its descendants hold a pipe open, whose end shows that they have all gone.
    let pipe = directory.path().join("alive");
    support::run(isolated("mkfifo", directory.path()).arg(&pipe)).success();
    let mut words = vec![
        json!("-c"),
        json!("exec \"$@\" 9>alive"),
        json!("sh"),
        configuration["program"].take(),
    ];
    words.append(configuration["args"].as_array_mut().unwrap());
    (configuration["program"], configuration["args"]) = ("sh".into(), words.into());
    let reader = std::thread::spawn(|| fs::read(pipe).unwrap());
    let mut editor = Editor::at_entry(directory.path(), configuration);
    editor.get("terminate", json!({}));
    assert_eq!(editor.type_in("n")["result"], "100");
    editor.get("disconnect", json!({}));
    reader.join().unwrap();
    assert!(!directory.path().join("ended").exists());
}

#[test]
fn a_launch_that_is_never_configured_is_answered_all_the_same() {
    let directory = TempDir::new().unwrap();
    let mut editor = Editor::new(directory.path());
    editor.get("initialize", json!({}));
    editor.send("launch", json!({ "program": "true" }));
    editor.send("terminate", json!({}));
    assert_eq!(editor.wait_for("launch")["message"], "cancelled");
    editor.wait_for("terminated");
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
    let lines = serde_json::Map::from_iter(lines.map(|it| (it.into(), line_of(it).into())));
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
