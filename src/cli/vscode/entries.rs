//! The tasks and launch configurations for one program.
//!
//! They start it through `ocannl-debug run`, which sets the layer up when the session starts. So
//! they hold no path of one machine's driver, and suit a program that never calls `init()`.

use jsonc_parser::cst::CstInputValue as Json;
use jsonc_parser::json;

use super::stepper;
use super::workspace::Program;

/// The script's name, in `.vscode`.
pub(super) const GDB_SCRIPT_FILE: &str = "ocannl_gdb.py";

/// The debug adapter of VS Code that the launch configurations are for.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Adapter {
    /// gdb, through Microsoft's C/C++ extension
    Cppdbg,
    /// CodeLLDB
    Lldb,
    /// cuda-gdb, through NVIDIA's Nsight extension
    CudaGdb,
}

impl Adapter {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Cppdbg => "ms-vscode.cpptools",
            Self::Lldb => "vadimcn.vscode-lldb",
            Self::CudaGdb => "nvidia.nsight-vscode-edition",
        }
    }

    pub(super) fn debugger(self) -> Option<&'static str> {
        match self {
            Self::Cppdbg => Some("gdb"),
            // It brings its own.
            Self::Lldb => None,
            Self::CudaGdb => Some("cuda-gdb"),
        }
    }
}

/// What the entries of all programs share.
pub(super) struct Entries {
    pub adapter: Adapter,
    /// How to start this command.
    pub ourselves: String,
    /// The gdb that `cppdbg` starts.
    pub gdb: String,
}

impl Entries {
    /// A build, and a run with every check whose findings become links. Each comes with its label.
    pub(super) fn tasks(&self, program: &Program) -> [(String, Json); 2] {
        let (build, check) = (
            build_label(program),
            format!("ocannl: check {}", program.title),
        );
        let build_task = json!({
            "label": (build.clone()),
            "type": "process",
            "command": "cargo",
            "args": (program.build.clone()),
            "group": "build",
            "problemMatcher": (problem_matcher("rustc")),
        });
        let check_task = json!({
            "label": (check.clone()),
            "type": "process",
            "command": (self.ourselves.clone()),
            "args": ["run", "--checks=all", "--", (program.path.clone())],
            "dependsOn": (build.clone()),
            "group": "test",
            "problemMatcher": (problem_matcher("ocannl-debug")),
        });
        [(build, build_task), (check, check_task)]
    }

    /// A configuration that steps through kernels, and one for the host on each backend, with their names.
    pub(super) fn launches(&self, program: &Program) -> Vec<(String, Json)> {
        let (backends, suffix): (&[&str], _) = match self.adapter {
            Adapter::Cppdbg => (&["cpu", "cuda"], ""),
            Adapter::Lldb => (&["cpu", "cuda"], ", lldb"),
            Adapter::CudaGdb => (&["cuda"], ", cuda-gdb"),
        };
        let launch = |backend: &&str| {
            let name = format!("ocannl: {} ({backend}{suffix})", program.title);
            let common = [
                ("name", json!(name.clone())),
                ("request", json!("launch")),
                ("preLaunchTask", json!(build_label(program))),
                ("cwd", json!("${workspaceFolder}")),
            ];
            let fields = common
                .into_iter()
                .chain(self.adapter_fields(program, backend));
            (
                name,
                Json::Object(fields.map(|(key, value)| (key.to_owned(), value)).collect()),
            )
        };
        let kernels = stepper::launch(&program.title, &[&program.path], Some(build_label(program)));
        [kernels]
            .into_iter()
            .chain(backends.iter().map(launch))
            .collect()
    }

    fn adapter_fields(&self, program: &Program, backend: &str) -> Vec<(&'static str, Json)> {
        let path = program.path.as_str();
        // gdb hands the wrapper to a shell.
        let wrapper = format!(
            "set exec-wrapper '{}' run --",
            self.ourselves.replace('\'', r"'\''")
        );
        let script = format!("source ${{workspaceFolder}}/.vscode/{GDB_SCRIPT_FILE}");
        match self.adapter {
            Adapter::Cppdbg => vec![
                ("type", json!("cppdbg")),
                ("program", json!(path)),
                ("args", json!([])),
                (
                    "environment",
                    json!([{ "name": "OCANNL_BACKEND", "value": backend }]),
                ),
                ("MIMode", json!("gdb")),
                ("miDebuggerPath", json!(self.gdb.clone())),
                (
                    "setupCommands",
                    json!([
                        { "text": "-enable-pretty-printing", "ignoreFailures": true },
                        { "text": wrapper },
                        { "text": script, "ignoreFailures": true },
                    ]),
                ),
            ],
            Adapter::CudaGdb => vec![
                ("type", json!("cuda-gdb")),
                ("program", json!(path)),
                (
                    "initCommands",
                    json!([
                        (format!("set environment OCANNL_BACKEND={backend}")),
                        wrapper,
                        script
                    ]),
                ),
            ],
            // lldb has no wrapper, but follows `run` as it becomes the program.
            Adapter::Lldb => vec![
                ("type", json!("lldb")),
                ("program", json!(self.ourselves.clone())),
                ("args", json!(["run", "--", path])),
                ("env", json!({ "OCANNL_BACKEND": backend })),
                (
                    "initCommands",
                    json!(["settings set target.process.stop-on-exec false"]),
                ),
                ("sourceLanguages", json!(["rust"])),
            ],
        }
    }
}

fn build_label(program: &Program) -> String {
    format!("ocannl: build {}", program.title)
}

/// Findings are laid out as rustc's errors are, so one pattern reads both.
fn problem_matcher(owner: &str) -> Json {
    json!({
        "owner": owner,
        "source": owner,
        "fileLocation": ["autoDetect", "${workspaceFolder}"],
        "pattern": [
            { "regexp": r"^(error|warning)(?:\[(.+?)\])?: (.*)$", "severity": 1, "code": 2, "message": 3 },
            { "regexp": r"^\s*--> (.+?):(\d+)(?::(\d+))?(?: .*)?$", "file": 1, "line": 2, "column": 3 },
        ],
    })
}
