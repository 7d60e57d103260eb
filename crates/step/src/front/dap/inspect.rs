//! The requests that look at a launch which has stopped.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Server, warp_of};
use crate::Result;
use crate::front::commands::Command;
use crate::protocol::{At, Frame, Group, Instruction, Lanes, Question, Reason, Shown, Style};

const SCOPES: [(&str, Group, Option<&str>); 6] = [
    ("Locals", Group::Locals, Some("locals")),
    ("Arguments", Group::Arguments, Some("arguments")),
    ("In all lanes", Group::Lanes, None),
    ("Built-ins", Group::BuiltIns, None),
    ("Memory", Group::Memory, None),
    ("Registers", Group::Registers, Some("registers")),
];
/// A client that asks for no page of a value's parts gets this many.
const USUAL_PARTS: u64 = 1000;
/// An editor takes an instruction's reference for its address, and a negative one for none.
const FIRST_ADDRESS: i64 = 0x10_0000;

#[derive(Clone)]
enum Held {
    Frame,
    Scope(Group),
    Value {
        expression: String,
        parts: u64,
        is_indexed: bool,
    },
}

/// What the numbers that the client is given stand for.
#[derive(Default)]
pub struct Handles {
    /// These last until the launch moves on. No number is used twice.
    values: BTreeMap<u64, (At, Held)>,
    last: u64,
    /// The expression of each variable that has been listed, by its holder and its name.
    expressions: BTreeMap<(u64, String), String>,
}

impl Handles {
    pub fn forget_values(&mut self) {
        (self.values, self.expressions) = Default::default();
    }

    fn add(&mut self, at: At, held: Held) -> u64 {
        self.last += 1;
        self.values.insert(self.last, (at, held));
        self.last
    }

    fn get(&self, number: &Value) -> Result<(At, Held)> {
        let held = number.as_u64().and_then(|it| self.values.get(&it));
        held.cloned()
            .ok_or(format!("the reference {number} is not one of this stop"))
    }

    /// The frame that a request names, or else the innermost of the chosen thread.
    fn frame(&self, arguments: &Value) -> Result<At> {
        match &arguments["frameId"] {
            Value::Null => Ok(At::default()),
            number => Ok(self.get(number)?.0),
        }
    }

    /// What a request's `name` stands for: a variable of the holder that it gives, or else an expression.
    pub fn expression_of(&self, arguments: &Value) -> Result<(At, String)> {
        let (name, holder) = (
            arguments["name"].as_str().unwrap_or(""),
            &arguments["variablesReference"],
        );
        let Some(number) = holder.as_u64().filter(|&it| it > 0) else {
            return Ok((self.frame(arguments)?, name.into()));
        };
        let listed = self.expressions.get(&(number, name.into())).cloned();
        let (at, held) = self.get(holder)?;
        let spelled = match held {
            Held::Value { expression, .. } if name.starts_with('[') => {
                format!("({expression}){name}")
            }
            Held::Value { expression, .. } => format!("({expression}).{name}"),
            _ => name.into(),
        };
        Ok((at, listed.unwrap_or(spelled)))
    }
}

fn address(instruction: i64) -> String {
    format!("{:#x}", FIRST_ADDRESS.saturating_add(instruction))
}

impl Server<'_> {
    /// What a variable and the result of an evaluation have in common.
    fn describe_value(&mut self, at: At, shown: &Shown) -> Value {
        let (expression, parts, is_indexed) =
            (shown.expression.clone(), shown.parts, shown.is_indexed);
        let held = Held::Value {
            expression,
            parts,
            is_indexed,
        };
        json!({
            "type": self.dialect.has_types.then_some(&shown.ty),
            "variablesReference": if parts > 0 { self.handles.add(at, held) } else { 0 },
            "indexedVariables": (is_indexed && parts > 0).then_some(parts.min(i32::MAX as u64)),
        })
    }

    pub(super) fn threads(&mut self) -> Result<Value> {
        // A client needs some thread, in order to pause it.
        let Some(stop) = self.stop.as_ref().filter(|_| self.debuggee.is_stopped()) else {
            return Ok(json!({ "threads": [{ "id": 1, "name": "the device" }] }));
        };
        let lanes: Vec<Lanes> = self.debuggee.ask(Question::Warps, At::default())?;
        let thread = |parts: &[Lanes]| {
            let (warp, text) = (
                parts[0].warp,
                Vec::from_iter(parts.iter().map(|it| it.text.as_str())).join("; "),
            );
            let name = match warp == stop.warp {
                true => format!("warp {warp}, {}: {text}", stop.who),
                false => format!("warp {warp}: {text}"),
            };
            json!({ "id": warp + 1, "name": name })
        };
        Ok(
            json!({ "threads": Vec::from_iter(lanes.chunk_by(|a, b| a.warp == b.warp).map(thread)) }),
        )
    }

    pub(super) fn stack_trace(&mut self, arguments: &Value) -> Result<Value> {
        let warp = Some(warp_of(arguments).ok_or("there is no such thread")?);
        let frames: Vec<Frame> = self.debuggee.ask(Question::Frames, At { warp, frame: 0 })?;
        let describe = |(number, frame): (usize, &Frame)| {
            json!({
                "id": self.handles.add(At { warp, frame: number }, Held::Frame),
                "name": format!("{}{}", frame.function, if frame.is_inlined { " (inlined)" } else { "" }),
                "source": self.describe_source(frame),
                "line": self.dialect.write_line(frame.line),
                "column": self.dialect.first_column(),
                "instructionPointerReference": address(frame.instruction.number),
            })
        };
        let [first, most] =
            ["startFrame", "levels"].map(|it| arguments[it].as_u64().unwrap_or(0) as usize);
        let wanted =
            frames
                .iter()
                .enumerate()
                .skip(first)
                .take(if most == 0 { usize::MAX } else { most });
        Ok(
            json!({ "stackFrames": Vec::from_iter(wanted.map(describe)), "totalFrames": frames.len() }),
        )
    }

    pub(super) fn scopes(&mut self, arguments: &Value) -> Result<Value> {
        let (at, _) = self.handles.get(&arguments["frameId"])?;
        let scopes = SCOPES.map(|(name, group, hint)| {
            json!({
                "name": name,
                "presentationHint": hint,
                "variablesReference": self.handles.add(at, Held::Scope(group)),
                "expensive": matches!(group, Group::Registers | Group::Memory | Group::Lanes),
            })
        });
        Ok(json!({ "scopes": scopes }))
    }

    pub(super) fn variables(&mut self, arguments: &Value) -> Result<Value> {
        let holder = &arguments["variablesReference"];
        let first = arguments["start"].as_u64().unwrap_or(0);
        let count = arguments["count"].as_u64().filter(|&it| it > 0);
        let (at, held) = self.handles.get(holder)?;
        let is_indexed = matches!(
            held,
            Held::Value {
                is_indexed: true,
                ..
            }
        );
        if arguments["filter"] == if is_indexed { "named" } else { "indexed" } {
            return Ok(json!({ "variables": [] }));
        }
        let (all, withheld): (Vec<Shown>, _) = match held {
            Held::Scope(group) => {
                let all: Vec<Shown> = self.debuggee.ask(Question::Variables(group), at)?;
                let page = all.into_iter().skip(first as usize);
                (page.take(count.unwrap_or(u64::MAX) as usize).collect(), 0)
            }
            Held::Value {
                expression, parts, ..
            } => {
                let end = first.saturating_add(count.unwrap_or(USUAL_PARTS));
                let page: Vec<Shown> = self
                    .debuggee
                    .ask(Question::Parts(expression, first..end), at)?;
                let wanted = parts.saturating_sub(first).min(count.unwrap_or(u64::MAX));
                let withheld = wanted.saturating_sub(page.len() as u64);
                (page, withheld)
            }
            Held::Frame => return Err("that reference is a frame's".into()),
        };
        let describe = |shown: Shown| {
            let mut variable = self.describe_value(at, &shown);
            let key = (holder.as_u64().unwrap_or(0), shown.name.clone());
            self.handles
                .expressions
                .insert(key, shown.expression.clone());
            (variable["name"], variable["value"]) = (shown.name.into(), shown.value.into());
            variable["evaluateName"] = shown.expression.into();
            variable
        };
        let mut variables = Vec::from_iter(all.into_iter().map(describe));
        // A client takes a short list to be the whole.
        variables.extend((withheld > 0).then(|| {
            let value = format!("{withheld} more, which an expression such as `y[5000]@100` shows");
            json!({ "name": "...", "value": value, "variablesReference": 0 })
        }));
        Ok(json!({ "variables": variables }))
    }

    /// The console takes commands too. There `n` and `p * 2` are about variables, if those exist, and `p *p` is a command.
    pub(super) fn evaluate(&mut self, arguments: &Value) -> Result<Value> {
        let (at, text) = (
            self.handles.frame(arguments)?,
            arguments["expression"].as_str().unwrap_or(""),
        );
        let (is_console, command) = (arguments["context"] == "repl", Command::parse(text));
        let is_operator = |word: &str| word.chars().all(|it| it.is_ascii_punctuation());
        let has_words = text
            .split_whitespace()
            .nth(1)
            .is_some_and(|it| !is_operator(it));
        if !(is_console && has_words && matches!(command, Ok(Some(_)))) {
            match self
                .debuggee
                .ask::<Shown>(Question::Evaluate(text.into(), Style::default()), at)
            {
                Ok(shown) => {
                    let mut result = self.describe_value(at, &shown);
                    result["result"] = shown.value.into();
                    return Ok(result);
                }
                Err(why) if !is_console || command == Ok(None) => return Err(why),
                Err(_) => {}
            }
        }
        let command = command?.unwrap_or(Command::Help);
        self.console.at = at;
        let lines = self.console.obey(&mut self.debuggee, command.clone())?;
        self.announce_deletions();
        if matches!(command, Command::Go(..) | Command::Quit) {
            self.handles.forget_values();
            let thread = self.stop.as_ref().map_or(1, |it| it.warp + 1);
            self.client.event(
                "continued",
                json!({ "threadId": thread, "allThreadsContinued": true }),
            );
        }
        Ok(json!({ "result": lines.join("\n"), "variablesReference": 0 }))
    }

    pub(super) fn disassemble(&mut self, arguments: &Value) -> Result<Value> {
        let reference = arguments["memoryReference"].as_str().unwrap_or("");
        let start = u32::from_str_radix(reference.trim_start_matches("0x"), 16)
            .or(Err("that is no instruction's reference"))?;
        let [bytes, instructions, count] =
            ["offset", "instructionOffset", "instructionCount"].map(|it| {
                arguments[it]
                    .as_i64()
                    .unwrap_or(0)
                    .clamp(i32::MIN.into(), i32::MAX.into())
            });
        let first = i64::from(start) - FIRST_ADDRESS + bytes + instructions;
        let found: Vec<Option<Instruction>> = self
            .debuggee
            .ask(Question::Instructions(first..first + count), At::default())?;
        let describe = |(instruction, number): (Option<Instruction>, i64)| {
            let text = instruction.map(|it| it.text);
            json!({
                "address": address(number),
                "presentationHint": text.is_none().then_some("invalid"),
                "instruction": text.unwrap_or_default(),
            })
        };
        Ok(json!({ "instructions": Vec::from_iter(found.into_iter().zip(first..).map(describe)) }))
    }

    pub(super) fn exception(&mut self) -> Result<Value> {
        let stop = (self.stop.as_ref())
            .filter(|it| self.debuggee.is_stopped() && it.reason == Reason::Finding);
        let text = stop
            .ok_or("the launch has not stopped at a finding")?
            .text
            .join("\n");
        let (kind, description) = text.split_once(": ").unwrap_or(("error", &text));
        Ok(json!({ "exceptionId": kind, "description": description, "breakMode": "always" }))
    }
}
