//! `ocannl-debug dap`: a Debug Adapter Protocol server on the standard input and output.
//!
//! The protocol's threads are the warps of the chosen block. What it has no request for, such as choosing a block or
//! going to a write, is typed into the editor's console in the prompt's words.

mod breakpoints;
mod dialect;
mod inspect;
mod output;
mod sources;
mod wire;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use super::debuggee::{Debuggee, Event, exit_code};
use super::messages::Console;
use crate::Result;
use crate::protocol::{At, Choice, Motion, Reason, Stop, Stride};
use breakpoints::Owner;
use dialect::Dialect;
use inspect::Handles;
use output::Output;
use sources::Sources;
use wire::Client;

#[doc(hidden)]
pub use wire::read as read_message;

/// The arguments of a `launch` request.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Launch {
    /// The program to start.
    pub program: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// Or else the capture to replay.
    pub capture: Option<PathBuf>,
    /// Flags of ours, such as `--checks=all`.
    pub options: Vec<String>,
    /// The working directory.
    pub cwd: Option<PathBuf>,
    /// Variables to set, or with `null` to remove.
    pub env: BTreeMap<String, Option<String>>,
    kernel: Option<String>,
    launch: Option<u64>,
    stop_on_entry: bool,
    no_debug: bool,
}

/// Gives the command that runs what a launch request names.
pub type Starter<'a> = &'a dyn Fn(&Launch) -> Result<process::Command>;

struct Server<'a> {
    starter: Starter<'a>,
    debuggee: Debuggee,
    client: Client,
    console: Console,
    dialect: Dialect,
    handles: Handles,
    sources: Sources,
    outputs: Vec<Output>,
    /// A launch request that waits for the breakpoints.
    pending: Option<Value>,
    is_initialized: bool,
    is_configured: bool,
    has_started: bool,
    /// Whether the program has been asked to end.
    is_terminating: bool,
    /// The latest stop.
    stop: Option<Stop>,
    /// The breakpoints that the client knows of. Those typed into its console are not among them.
    owners: BTreeMap<u32, Owner>,
}

/// Serves one client, until it has gone. Its program may run on after that.
pub fn serve(starter: Starter<'_>) {
    let debuggee = Debuggee::new();
    let sender = debuggee.sender();
    std::thread::spawn(move || wire::listen(sender));
    let mut server = Server {
        starter,
        debuggee,
        client: Client::default(),
        console: Console::default(),
        dialect: Dialect::default(),
        handles: Handles::default(),
        sources: Sources::default(),
        outputs: Vec::new(),
        pending: None,
        is_initialized: false,
        is_configured: false,
        has_started: false,
        is_terminating: false,
        stop: None,
        owners: BTreeMap::new(),
    };
    while !server.client.is_gone {
        let event = server.debuggee.next();
        // A program that never stops writing must not keep requests from being heard.
        let is_pause = matches!(event, Some(Event::Stopped(_) | Event::Exited(_)));
        server.pass_output_on(if is_pause { 1 << 10 } else { 4 });
        event.into_iter().for_each(|it| server.handle(it));
    }
    server.debuggee.detach();
}

impl Server<'_> {
    fn pass_output_on(&mut self, chunks: usize) {
        for output in &mut self.outputs {
            let category = output.category;
            for text in std::iter::from_fn(|| output.take()).take(chunks) {
                self.client
                    .event("output", json!({ "category": category, "output": text }));
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Client(None) => self.client.is_gone = true,
            // No event may come before the response to `initialize`.
            Event::Client(Some(Err(why))) if !self.is_initialized => {
                _ = writeln!(io::stderr(), "error: {why}")
            }
            Event::Client(Some(Err(why))) => self.client.event(
                "output",
                json!({ "category": "important", "output": format!("error: {why}\n") }),
            ),
            Event::Client(Some(Ok(message))) if message["type"] == "request" => {
                self.request(message)
            }
            Event::Client(Some(Ok(_))) => {}
            Event::Bound(id) => self.breakpoint_changed(id),
            Event::Stopped(stop) => {
                self.client
                    .say(self.console.stopped(&mut self.debuggee, &stop));
                if stop.launch.is_some() {
                    self.sources.of_launch.clear();
                }
                if !self.console.go_on(&mut self.debuggee, &stop) {
                    self.stop = Some(*stop);
                    self.announce_stop();
                }
            }
            // The client takes every step to be under way, until it hears of a stop.
            Event::Refused(why) => {
                self.client.say([format!("error: {why}")]);
                self.announce_stop();
            }
            Event::Exited(status) => {
                self.client.say(self.debuggee.farewell(status));
                self.client
                    .event("exited", json!({ "exitCode": exit_code(status) }));
                self.client.event("terminated", Value::Null);
            }
        }
    }

    fn announce_stop(&mut self) {
        let Some(stop) = &self.stop else { return };
        self.handles.forget_values();
        let is_function = |id: &u32| self.owners.get(id) == Some(&Owner::Functions);
        let (reason, ids) = match &stop.reason {
            Reason::Entry => ("entry", None),
            Reason::Step | Reason::End => ("step", None),
            Reason::Pause => ("pause", None),
            Reason::Finding => ("exception", None),
            Reason::Breakpoint(ids) if ids.iter().all(is_function) => {
                ("function breakpoint", Some(ids))
            }
            Reason::Breakpoint(ids) => ("breakpoint", Some(ids)),
            Reason::Watchpoint(ids) => ("data breakpoint", Some(ids)),
        };
        let ids =
            ids.map(|all| Vec::from_iter(all.iter().filter(|it| self.owners.contains_key(it))));
        let body = json!({
            "reason": reason,
            "threadId": stop.warp + 1,
            "allThreadsStopped": true,
            "hitBreakpointIds": ids,
            "text": stop.text.first().and_then(|it| it.lines().next()),
        });
        self.client.event("stopped", body);
    }

    fn request(&mut self, request: Value) {
        let (command, arguments) = (
            request["command"].as_str().unwrap_or(""),
            &request["arguments"],
        );
        let by_instruction = |usual| match arguments["granularity"] == "instruction" {
            true => Stride::Instruction,
            false => usual,
        };
        let result = match command {
            "initialize" if self.is_initialized => Err("`initialize` may be sent only once".into()),
            "initialize" => match Dialect::of(arguments) {
                Ok(dialect) => {
                    (self.dialect, self.is_initialized) = (dialect, true);
                    self.client.respond(&request, Ok(capabilities()));
                    return self.client.event("initialized", Value::Null);
                }
                Err(why) => Err(why),
            },
            "launch" if self.has_started || self.pending.is_some() => {
                Err("this server has been given a program already".into())
            }
            "launch" => {
                self.pending = Some(request);
                return self.start_if_ready();
            }
            "configurationDone" => {
                self.is_configured = true;
                self.client.respond(&request, Ok(Value::Null));
                return self.start_if_ready();
            }
            "setBreakpoints" => self.set_lines(arguments),
            "setFunctionBreakpoints" => self.set_functions(arguments),
            "setDataBreakpoints" => self.set_watches(arguments),
            "dataBreakpointInfo" => self.describe_watch(arguments),
            "setExceptionBreakpoints" => self.set_filters(arguments),
            "continue" => (self.go(Motion::Forwards(Stride::Continue), arguments))
                .map(|_| json!({ "allThreadsContinued": true })),
            "next" => self.go(Motion::Forwards(by_instruction(Stride::Over)), arguments),
            "stepIn" => self.go(Motion::Forwards(by_instruction(Stride::Into)), arguments),
            "stepOut" => self.go(Motion::Forwards(Stride::Out), arguments),
            "stepBack" => self.go(Motion::Backwards(by_instruction(Stride::Over)), arguments),
            "reverseContinue" => self.go(Motion::Backwards(Stride::Continue), arguments),
            "pause" => self.pause(),
            "threads" => self.threads(),
            "stackTrace" => self.stack_trace(arguments),
            "scopes" => self.scopes(arguments),
            "variables" => self.variables(arguments),
            "evaluate" => self.evaluate(arguments),
            "source" => self.source(arguments),
            "disassemble" => self.disassemble(arguments),
            "exceptionInfo" => self.exception(),
            // The program may clean up, or refuse. The client's next resort is `disconnect`.
            "terminate" => {
                self.cancel_launch();
                self.is_terminating = true;
                self.debuggee.signal(libc::SIGTERM);
                self.client.respond(&request, Ok(Value::Null));
                if !self.has_started {
                    self.client.event("terminated", Value::Null);
                }
                return;
            }
            "disconnect" => {
                self.cancel_launch();
                // Where the client does not say, the protocol leaves the choice to us.
                let is_unwanted = self.is_terminating || arguments["restart"] == true;
                if arguments["terminateDebuggee"]
                    .as_bool()
                    .unwrap_or(is_unwanted)
                {
                    self.debuggee.kill();
                }
                self.client.respond(&request, Ok(Value::Null));
                return self.client.is_gone = true;
            }
            "attach" => {
                Err("a program cannot be attached to; start it with a `launch` request".into())
            }
            _ => Err(format!("the request `{command}` is not supported")),
        };
        self.client.respond(&request, result);
    }

    fn go(&mut self, motion: Motion, arguments: &Value) -> Result<Value> {
        let at = At {
            warp: warp_of(arguments),
            frame: 0,
        };
        if at.warp.is_none() && !arguments["threadId"].is_null() {
            return Err("there is no such thread".into());
        }
        self.debuggee.go(motion, at)?;
        self.console.motion = None;
        self.handles.forget_values();
        Ok(Value::Null)
    }

    fn pause(&mut self) -> Result<Value> {
        if self.debuggee.is_detached() {
            return Err("the program is not being debugged".into());
        }
        if !self.debuggee.is_stopped() {
            self.debuggee.wish(|it| it.pause = true);
            self.client
                .say(["Pausing as soon as a kernel runs.".into()]);
        }
        Ok(Value::Null)
    }

    /// Every request gets a response, even a `launch` whose session ends before it is configured.
    fn cancel_launch(&mut self) {
        if let Some(request) = self.pending.take() {
            self.client.respond(&request, Err("cancelled".into()));
        }
    }

    fn start_if_ready(&mut self) {
        if let Some(request) = self.pending.take_if(|_| self.is_configured) {
            let started = self.start(&request["arguments"]);
            self.has_started = started.is_ok();
            self.client.respond(&request, started.map(|()| Value::Null));
        }
    }

    fn start(&mut self, arguments: &Value) -> Result<()> {
        let launch = Launch::deserialize(arguments)
            .map_err(|error| format!("the launch configuration is not valid: {error}"))?;
        let mut command = (self.starter)(&launch)?;
        let [stdout, stderr] = ["stdout", "stderr"].map(|it| {
            Output::new(it).map_err(|error| format!("cannot keep the program's {it}: {error}"))
        });
        let ((stdout, to_stdout), (stderr, to_stderr)) = (stdout?, stderr?);
        // An editor may kill our whole group when it goes.
        command
            .stdin(Stdio::null())
            .stdout(to_stdout)
            .stderr(to_stderr)
            .process_group(0);
        self.outputs = vec![stdout, stderr];
        let Launch {
            kernel,
            launch: number,
            ..
        } = launch;
        let is_chosen =
            !launch.no_debug && (launch.stop_on_entry || kernel.is_some() || number.is_some());
        self.debuggee.wish(|it| {
            it.first = is_chosen.then_some(Choice {
                kernel,
                launch: number,
            })
        });
        self.debuggee.start(command)?;
        if launch.no_debug {
            self.debuggee.wish(|it| it.points.clear());
            self.debuggee.detach();
        }
        Ok(())
    }
}

/// The warp that a request's thread stands for.
fn warp_of(arguments: &Value) -> Option<u32> {
    let warp = arguments["threadId"].as_u64()?.checked_sub(1)?;
    (warp < 32).then_some(warp as u32)
}

fn capabilities() -> Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsFunctionBreakpoints": true,
        "supportsDataBreakpoints": true,
        "supportsStepBack": true,
        "supportsSteppingGranularity": true,
        "supportsDisassembleRequest": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsEvaluateForHovers": true,
        "supportsExceptionInfoRequest": true,
        "supportsTerminateRequest": true,
        "supportTerminateDebuggee": true,
        "exceptionBreakpointFilters": [
            { "filter": "findings", "label": "Findings of the checks", "default": true },
            { "filter": "ends", "label": "The end of each launch", "default": false },
        ],
    })
}
