//! `ocannl-debug step`: reads commands from a terminal or a pipe, whenever a launch has stopped.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ocannl_debug_core::logging::Escaped;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::commands::Command;
use super::debuggee::{Debuggee, Event, exit_code};
use super::messages::Console;
use crate::Result;
use crate::protocol::{Choice, Motion, Reason, Stop, Stride};

struct Prompt {
    debuggee: Debuggee,
    console: Console,
    editor: DefaultEditor,
    is_terminal: bool,
    /// Who was chosen and in which function, when a stop was last shown.
    shown: String,
}

/// A closed pipe must not keep the program from its end.
fn say(lines: impl IntoIterator<Item = String>) {
    for line in lines {
        let pieces = Vec::from_iter(line.split('\t').map(|it| Escaped(it).by_line()));
        _ = writeln!(io::stdout(), "{}", pieces.join("\t"));
    }
}

fn complain(why: &str) {
    say([format!("error: {why}")]);
}

/// Starts a program, stops in the launch that is chosen, and obeys commands until the program ends. Gives its
/// exit status.
pub fn run(mut program: process::Command, first: Choice) -> Result<i32> {
    let is_terminal = io::stdin().is_terminal();
    if !is_terminal {
        program.stdin(Stdio::null());
    }
    // The terminal's interrupt is for us, who pause the kernel.
    // SAFETY: `signal` is async-signal-safe.
    unsafe {
        program.pre_exec(|| {
            libc::signal(libc::SIGINT, libc::SIG_IGN);
            Ok(())
        })
    };
    let is_interrupted = Arc::new(AtomicBool::new(false));
    let editor = DefaultEditor::new().map_err(|it| it.to_string())?;
    signal_hook::flag::register(libc::SIGINT, is_interrupted.clone())
        .map_err(|it| it.to_string())?;
    let mut prompt = Prompt {
        debuggee: Debuggee::new(),
        console: Console::default(),
        editor,
        is_terminal,
        shown: String::new(),
    };
    prompt.debuggee.wish(|it| it.first = Some(first));
    prompt.debuggee.start(program)?;
    loop {
        if is_interrupted.swap(false, Ordering::Relaxed) {
            prompt.interrupt();
        }
        match prompt.debuggee.next() {
            Some(Event::Stopped(stop)) => prompt.stopped(&stop),
            Some(Event::Refused(why)) => complain(&why),
            Some(Event::Exited(status)) => {
                say(prompt.debuggee.farewell(status));
                return Ok(exit_code(status));
            }
            Some(Event::Bound(_) | Event::Client(_)) | None => {}
        }
        while prompt.debuggee.is_stopped() {
            prompt.read_command().unwrap_or_else(|why| complain(&why));
        }
    }
}

impl Prompt {
    fn interrupt(&mut self) {
        if self.debuggee.is_detached() || self.debuggee.wishes().pause {
            return self.debuggee.kill();
        }
        self.debuggee.wish(|it| it.pause = true);
        say(["Pausing as soon as a kernel runs. A second interrupt ends the program.".into()]);
    }

    fn stopped(&mut self, stop: &Stop) {
        let said = self.console.stopped(&mut self.debuggee, stop);
        let is_plain = said.is_empty() && stop.reason == Reason::Step;
        say(said);
        if self.console.go_on(&mut self.debuggee, stop) {
            return;
        }
        let Some(frame) = &stop.frame else {
            return say([format!("The {} has exited.", stop.who)]);
        };
        let (motion, whereabouts) = (
            self.console.motion.as_ref().map(|it| &it.0),
            format!("{} {} {}", stop.who, frame.function, frame.file),
        );
        let place = format!("{} in {}", stop.who, frame.place());
        let is_elsewhere = std::mem::replace(&mut self.shown, whereabouts) != self.shown;
        let is_instruction = matches!(
            motion,
            Some(Motion::Forwards(Stride::Instruction) | Motion::Backwards(Stride::Instruction))
        );
        let is_said = is_elsewhere
            || !is_plain
            || frame.text.is_none()
            || matches!(motion, Some(Motion::Choose(_)));
        say(match &stop.reason {
            Reason::Breakpoint(ids) => Some(format!("Breakpoint {}, {place}", ids[0])),
            Reason::Watchpoint(ids) => Some(format!("Watchpoint {}, {place}", ids[0])),
            _ => is_said.then(|| format!("At {place}")),
        });
        say(frame.numbered_line());
        say(is_instruction.then(|| format!("=> {}", frame.instruction.in_words())));
    }

    fn read_command(&mut self) -> Result<()> {
        let line = match self
            .editor
            .readline(if self.is_terminal { "(step) " } else { "" })
        {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => return Ok(()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                return Err("that line is not UTF-8".into());
            }
            Err(_) => "quit".into(),
        };
        let line = line.trim_start_matches('\u{feff}').trim();
        _ = self.editor.add_history_entry(line);
        let command = match (line, &self.console.motion) {
            ("", Some((motion @ (Motion::Forwards(_) | Motion::Backwards(_)), _)))
                if self.is_terminal =>
            {
                Command::Go(motion.clone(), 1)
            }
            _ if line.is_empty() || line.starts_with('#') => return Ok(()),
            _ => Command::parse(line)?.ok_or_else(|| {
                format!(
                    "`{}` is not a command; `help` lists them",
                    line.split_whitespace().next().unwrap_or(line)
                )
            })?,
        };
        self.console.obey(&mut self.debuggee, command).map(say)
    }
}
