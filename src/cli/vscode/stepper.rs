//! What VS Code needs in order to step through kernels.
//!
//! Only an extension can tell it of a debug adapter. Ours has no code, and lies in the workspace.

use jsonc_parser::cst::CstInputValue as Json;
use jsonc_parser::json;

/// Where VS Code looks for a workspace's own extension, in `.vscode`.
pub(super) const MANIFEST_FILE: &str = "extensions/ocannl-debug/package.json";

/// The extension's manifest. `ourselves` is how to start this command.
pub(super) fn manifest(ourselves: &str) -> String {
    let field =
        |ty: &str, description: &str| serde_json::json!({ "type": ty, "description": description });
    let languages = [
        "cuda-cpp",
        "cuda",
        "cpp",
        "c",
        "python",
        "rust",
        "plaintext",
    ];
    let manifest = serde_json::json!({
        "name": "ocannl-debug",
        "displayName": "ocannl-debug",
        "description": "Steps through CUDA kernels with no GPU",
        "publisher": "ocannl-debug",
        "version": env!("CARGO_PKG_VERSION"),
        "engines": { "vscode": "^1.89.0" },
        "extensionKind": ["workspace"],
        "contributes": {
            "breakpoints": languages.map(|language| serde_json::json!({ "language": language })),
            "debuggers": [{
                "type": "ocannl",
                "label": "ocannl-debug",
                "runtime": ourselves,
                "runtimeArgs": ["dap"],
                "configurationAttributes": { "launch": { "properties": {
                    "program": field("string", "The program to start"),
                    "args": field("array", "Its arguments"),
                    "capture": field("string", "A capture to replay, in place of a program"),
                    "cwd": field("string", "The working directory"),
                    "env": field("object", "Variables to set"),
                    "options": field("array", "Flags of ocannl-debug, such as --checks=all"),
                    "stopOnEntry": field("boolean", "Stop at the entry of the first kernel"),
                    "kernel": field("string", "Stop first in a kernel of this name"),
                    "launch": field("integer", "Stop first in this launch of the kernel, counted from 1"),
                } } },
            }],
        },
    });
    format!("{manifest:#}\n")
}

/// A launch configuration, with its name. `build` is the label of a task to run first.
pub(super) fn launch(title: &str, command: &[&str], build: Option<String>) -> (String, Json) {
    let name = format!("ocannl: {title} (kernels)");
    let fields = [
        ("name", json!(name.clone())),
        ("type", json!("ocannl")),
        ("request", json!("launch")),
        ("program", json!(command[0])),
        (
            "args",
            Json::Array(command[1..].iter().map(|&it| it.into()).collect()),
        ),
        ("cwd", json!("${workspaceFolder}")),
        ("options", json!(["--checks=all"])),
        ("stopOnEntry", json!(true)),
    ];
    let fields = fields
        .into_iter()
        .chain(build.map(|it| ("preLaunchTask", json!(it))));
    (
        name,
        Json::Object(fields.map(|(key, value)| (key.to_owned(), value)).collect()),
    )
}
