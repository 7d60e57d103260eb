//! Carries out typed commands, and words what users are told.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use super::commands::{Command, HELP, Place};
use super::debuggee::Debuggee;
use crate::Result;
use crate::protocol::{
    At, Frame, Instruction, Lanes, Motion, Point, Question, Reason, Shown, Stop, Stride, Style,
    Target,
};

/// How many lines or instructions are listed on each side of the one that is meant.
const AROUND: u32 = 5;

/// What typed commands remember.
#[derive(Default)]
pub struct Console {
    pub at: At,
    /// The latest motion, and how many more times it is to be made.
    pub motion: Option<(Motion, u32)>,
    /// The breakpoints that go at their first stop.
    temporary: BTreeSet<u32>,
    has_hinted: bool,
}

impl Frame {
    pub fn place(&self) -> String {
        let inlined = if self.is_inlined { " (inlined)" } else { "" };
        format!("{}{inlined} at {}:{}", self.function, self.file, self.line)
    }

    pub fn numbered_line(&self) -> Option<String> {
        Some(format!("{}\t{}", self.line, self.text.as_ref()?))
    }
}

impl Instruction {
    pub fn in_words(&self) -> String {
        format!("PTX line {}: {}", self.ptx_line, self.text)
    }
}

impl Point {
    fn in_words(&self) -> String {
        let condition = self
            .condition
            .as_ref()
            .map(|it| format!(" if {it}"))
            .unwrap_or_default();
        match &self.target {
            Target::Line { file, line } => {
                format!("Breakpoint {} at {file}:{line}{condition}", self.id)
            }
            Target::Entry(name) => format!("Breakpoint {} at {name}{condition}", self.id),
            Target::Write(it) => format!("Watchpoint {} on {}{condition}", self.id, it.expression),
        }
    }
}

impl Debuggee {
    /// A point, with what has become of it.
    pub fn describe(&self, id: u32) -> String {
        let Some(point) = self.wishes().points.into_iter().find(|it| it.id == id) else {
            return String::new();
        };
        match (self.bindings.get(&id), &point.target) {
            (Some(&Ok(Some(moved))), &Target::Line { line, .. }) if moved != line => {
                format!(
                    "{}, which has no code, so it is at line {moved}.",
                    point.in_words()
                )
            }
            (Some(Err(why)), _) => {
                format!("{} is kept for later launches, as {why}.", point.in_words())
            }
            _ => point.in_words() + ".",
        }
    }

    /// What there is to say when the program has ended.
    pub fn farewell(&self, status: ExitStatus) -> Vec<String> {
        let mut lines = Vec::new();
        let wishes = self.wishes();
        if let Some(first) = wishes.first.filter(|_| self.latest.is_none()) {
            let number = first
                .launch
                .map_or("a launch".into(), |it| format!("launch {it}"));
            let is_plain_name = (first.kernel.as_ref()).is_some_and(|it| !it.contains(['*', ':']));
            let kernel = first
                .kernel
                .map_or("any kernel".into(), |it| format!("`{it}`"));
            lines.push(format!("The program did not come to {number} of {kernel} on the CPU, so there was nothing to step through."));
            if is_plain_name {
                lines.push("A kernel in a namespace or in an imported Python module has that in its name, as in `module::kernel`.".into());
            }
        }
        for point in wishes
            .points
            .iter()
            .filter(|it| !matches!(it.target, Target::Write(_)))
        {
            if !matches!(self.bindings.get(&point.id), Some(Ok(_))) {
                lines.push(format!(
                    "{} had no code in any kernel that ran.",
                    point.in_words()
                ));
            }
        }
        lines.push(match status.signal() {
            Some(signal) => format!("The program was ended by signal {signal}."),
            None => format!(
                "The program exited with status {}.",
                status.code().unwrap_or(0)
            ),
        });
        lines
    }
}

impl Console {
    /// Takes note of a stop, and gives what is said about it besides its place.
    pub fn stopped(&mut self, debuggee: &mut Debuggee, stop: &Stop) -> Vec<String> {
        self.at = At::default();
        if let Reason::Breakpoint(ids) = &stop.reason {
            debuggee.wish(|it| {
                it.points
                    .retain(|it| !(ids.contains(&it.id) && self.temporary.contains(&it.id)))
            });
        }
        let launch = stop.launch.iter().map(|it| format!("In {it}"));
        let hint = stop
            .hint
            .iter()
            .filter(|_| !std::mem::replace(&mut self.has_hinted, true));
        launch.chain(hint.chain(&stop.text).cloned()).collect()
    }

    /// Makes the latest motion again if its count asks for that, unless the stop is one that the user must see.
    pub fn go_on(&mut self, debuggee: &mut Debuggee, stop: &Stop) -> bool {
        let Some((motion, left @ 1..)) = &mut self.motion else {
            return false;
        };
        let is_expected = match stop.reason {
            Reason::Step => stop.text.is_empty(),
            Reason::Breakpoint(_) => matches!(
                motion,
                Motion::Forwards(Stride::Continue) | Motion::Backwards(Stride::Continue)
            ),
            _ => false,
        };
        *left = if is_expected { *left - 1 } else { 0 };
        is_expected && debuggee.go(motion.clone(), self.at).is_ok()
    }

    fn frames(&self, debuggee: &mut Debuggee) -> Result<Vec<Frame>> {
        let frames: Vec<Frame> = debuggee.ask(
            Question::Frames,
            At {
                frame: 0,
                ..self.at
            },
        )?;
        match frames.is_empty() {
            true => Err("the chosen thread has exited".into()),
            false => Ok(frames),
        }
    }

    fn frame(&self, debuggee: &mut Debuggee) -> Result<Frame> {
        let mut frames = self.frames(debuggee)?;
        Ok(frames.swap_remove(self.at.frame.min(frames.len() - 1)))
    }

    fn add(
        &mut self,
        debuggee: &mut Debuggee,
        target: Target,
        condition: Option<String>,
    ) -> Result<u32> {
        let point = debuggee.point(target, condition.as_deref())?;
        let id = point.id;
        debuggee.wish(|it| it.points.push(point));
        Ok(id)
    }

    /// Gives the lines of a command's answer. A motion only starts, and has none.
    pub fn obey(&mut self, debuggee: &mut Debuggee, command: Command) -> Result<Vec<String>> {
        let at = self.at;
        Ok(match command {
            Command::Break {
                place,
                condition,
                is_temporary,
            } => {
                let target = match place {
                    Place::Entry(name) => Target::Entry(name),
                    Place::Line(Some(file), line) => Target::Line { file, line },
                    Place::Line(None, line) => Target::Line {
                        file: self.frame(debuggee)?.file,
                        line,
                    },
                    Place::Here => self
                        .frame(debuggee)
                        .map(|Frame { file, line, .. }| Target::Line { file, line })?,
                };
                let id = self.add(debuggee, target, condition)?;
                self.temporary.extend(is_temporary.then_some(id));
                vec![debuggee.describe(id)]
            }
            Command::Watch(expression, condition) => {
                let target = Target::Write(debuggee.ask(Question::Watch(expression), at)?);
                let id = self.add(debuggee, target, condition)?;
                vec![debuggee.describe(id)]
            }
            Command::Delete(ids) => {
                if let Some(id) = ids.iter().find(|&&id| debuggee.describe(id).is_empty()) {
                    return Err(format!("there is no breakpoint {id}"));
                }
                debuggee.wish(|it| {
                    it.points
                        .retain(|it| !ids.is_empty() && !ids.contains(&it.id))
                });
                Vec::new()
            }
            Command::Points => match &debuggee.wishes().points[..] {
                [] => vec!["There are no breakpoints.".into()],
                points => points.iter().map(|it| debuggee.describe(it.id)).collect(),
            },
            Command::Go(motion, count) => {
                debuggee.go(motion.clone(), at)?;
                self.motion = Some((motion, count.saturating_sub(1)));
                Vec::new()
            }
            Command::Print(expression, style) => {
                let Shown { name, value, .. } =
                    debuggee.ask(Question::Evaluate(expression, style), at)?;
                vec![format!("{name} = {value}")]
            }
            Command::WhatIs(expression) => {
                let shown: Shown =
                    debuggee.ask(Question::Evaluate(expression, Style::default()), at)?;
                vec![format!("type = {}", shown.ty)]
            }
            Command::Variables(group) => {
                match &debuggee.ask::<Vec<Shown>>(Question::Variables(group), at)?[..] {
                    [] => vec!["There are none here.".into()],
                    all => all
                        .iter()
                        .map(|it| format!("{} = {}", it.name, it.value))
                        .collect(),
                }
            }
            Command::Warps => {
                let line = |it: Lanes| {
                    format!(
                        "{} warp {}: {}",
                        if it.is_chosen { '*' } else { ' ' },
                        it.warp,
                        it.text
                    )
                };
                debuggee
                    .ask::<Vec<_>>(Question::Warps, at)?
                    .into_iter()
                    .map(line)
                    .collect()
            }
            Command::Backtrace => {
                let frames = self.frames(debuggee)?.into_iter().enumerate();
                frames
                    .map(|(number, it)| format!("#{number} {}", it.place()))
                    .collect()
            }
            Command::Frame(number) => self.select(debuggee, Some(number))?,
            Command::Up(distance) => {
                self.select(debuggee, at.frame.checked_add_signed(distance))?
            }
            Command::List(line) => {
                let frame = self.frame(debuggee)?;
                let (lines, middle): (Vec<String>, _) = (
                    debuggee.ask(Question::Source(frame.file.clone()), at)?,
                    line.unwrap_or(frame.line),
                );
                let near = (1..)
                    .zip(&lines)
                    .filter(|(number, _)| middle.abs_diff(*number) <= AROUND);
                let near = Vec::from_iter(near.map(|(number, text)| {
                    format!(
                        "{number}{}\t{text}",
                        if number == frame.line { " >" } else { "" }
                    )
                }));
                if near.is_empty() {
                    return Err(format!("{} has only {} lines", frame.file, lines.len()));
                }
                near
            }
            Command::Disassemble => {
                let (own, around) = (self.frame(debuggee)?.instruction.number, i64::from(AROUND));
                let near: Vec<Option<Instruction>> =
                    debuggee.ask(Question::Instructions(own - around..own + around + 1), at)?;
                let line = |it: Instruction| {
                    format!(
                        "{} {}",
                        if it.number == own { "=>" } else { "  " },
                        it.in_words()
                    )
                };
                near.into_iter().flatten().map(line).collect()
            }
            Command::Help => HELP.lines().map(String::from).collect(),
            Command::Quit => {
                debuggee.detach();
                Vec::new()
            }
            Command::Kill => {
                debuggee.kill();
                Vec::new()
            }
        })
    }

    fn select(&mut self, debuggee: &mut Debuggee, number: Option<usize>) -> Result<Vec<String>> {
        let frames = self.frames(debuggee)?;
        let number = number.filter(|&it| it < frames.len());
        self.at.frame = number.ok_or(format!("the frames go from 0 to {}", frames.len() - 1))?;
        let frame = &frames[self.at.frame];
        Ok([format!("#{} {}", self.at.frame, frame.place())]
            .into_iter()
            .chain(frame.numbered_line())
            .collect())
    }
}
