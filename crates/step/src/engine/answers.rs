//! Answers the debugger's questions about a launch that has stopped.

use ocannl_debug_ptx::{Space, Thread, Waiting, bits};
use ocannl_debug_tools::check::words;
use serde_json::{Value, json};

use super::session::Session;
use crate::Result;
use crate::protocol::{At, Group, Lanes, Question, Shown, Style, Watched};
use crate::values::Expression;

/// One answer has at most this many instructions.
const MOST_INSTRUCTIONS: usize = 10_000;

impl Session<'_, '_> {
    pub fn answer(&self, question: Question, at: At) -> Result<Value> {
        self.check(at)?;
        let context = self.context_at(at);
        Ok(match question {
            Question::Nothing => Value::Null,
            Question::Frames => json!(self.shown_frames(at)),
            Question::Warps => json!(self.warps()),
            Question::Variables(Group::Lanes) => {
                let style = Style {
                    in_all_lanes: true,
                    ..Style::default()
                };
                let across = |name| {
                    let Shown {
                        name, expression, ..
                    } = context.show_name(name);
                    Some(Shown {
                        name,
                        ..self.evaluate(expression, style, at).ok()?
                    })
                };
                json!(Vec::from_iter(
                    context.names(Group::Lanes).into_iter().filter_map(across)
                ))
            }
            Question::Variables(group) => {
                json!(Vec::from_iter(
                    context
                        .names(group)
                        .into_iter()
                        .map(|it| context.show_name(it))
                ))
            }
            Question::Evaluate(text, style) => json!(self.evaluate(text, style, at)?),
            Question::Parts(text, range) => {
                json!(context.show_parts(&text, &context.evaluate(&text.parse()?)?, range))
            }
            Question::Watch(text) => json!(self.watched(&text, at)?),
            Question::Source(name) => {
                let file = (0..self.code.files.len()).find(|&it| self.sources.name(it) == name);
                let lines = file
                    .map(|it| self.sources.lines(it))
                    .filter(|it| !it.is_empty());
                json!(lines.ok_or(format!("the text of {name} cannot be found"))?)
            }
            Question::Instructions(numbers) => {
                let first_op = |number| self.code.instructions.get(usize::try_from(number).ok()?);
                if numbers.clone().nth(MOST_INSTRUCTIONS).is_some() {
                    return Err(format!(
                        "one request can be for at most {MOST_INSTRUCTIONS} instructions"
                    ));
                }
                let each = numbers.map(|it| first_op(it).map(|&op| self.instruction(op)));
                json!(Vec::from_iter(each))
            }
        })
    }

    fn evaluate(&self, text: String, style: Style, at: At) -> Result<Shown> {
        let (expression, context): (Expression, _) = (text.parse()?, self.context_at(at));
        let own = context
            .evaluate(&expression)
            .and_then(|it| context.text(&it, style).map(|_| it));
        if !style.in_all_lanes {
            return Ok(context.show(text.clone(), text, Ok(own?), style));
        }
        // A lane counts if it is in the same function, at the same depth.
        let (levels, Thread { block, number }) = (self.levels_at(at), context.thread);
        let (own_thread, place) = (context.thread, |it| {
            self.stepper.calls(it).first().map(|it| it.op)
        });
        let in_lane = |lane: u32| {
            let thread = Thread {
                block,
                number: number & !31 | lane,
            };
            let function = &self
                .levels(thread)
                .get(levels.len().checked_sub(1)?)?
                .spot
                .function;
            let context = self.context(thread, levels.len());
            let value = context.evaluate(&expression).ok().filter(|_| {
                levels
                    .last()
                    .is_some_and(|it| it.spot.function == *function)
            });
            let text = context.text(&value?, style).ok()?;
            // What a lane elsewhere holds may be stale, or not yet set.
            Some(if place(thread) == place(own_thread) {
                text
            } else {
                format!("({text})")
            })
        };
        let threads: u32 = self.run.launch.block.iter().product();
        let values = Vec::from_iter((0..threads.saturating_sub(number & !31).min(32)).map(in_lane));
        if values.iter().all(Option::is_none) {
            own.clone()?;
        }
        let values = Vec::from_iter(values.into_iter().map(|it| it.unwrap_or("-".into())));
        Ok(Shown {
            value: format!("{{{}}}", values.join(", ")),
            parts: 0,
            ..context.show(text.clone(), text, own, style)
        })
    }

    /// The bytes that an expression names.
    pub fn watched(&self, text: &str, at: At) -> Result<Watched> {
        let context = self.context_at(at);
        let found = context.bytes_of(context.evaluate(&text.parse()?)?);
        let (bytes, ty) =
            found.map_err(|why| format!("writes to `{text}` cannot be found: {why}"))?;
        let Thread { block, number } = context.thread;
        Ok(Watched {
            expression: text.into(),
            owner: (Space::split(bytes.start).0 != Space::Global).then_some((
                self.points.launch,
                block,
                number,
            )),
            bytes,
            ty,
            process: std::process::id(),
        })
    }

    fn warps(&self) -> Vec<Lanes> {
        let (live, mut all) = (self.stepper.lanes_of(self.focus.block), Vec::new());
        let threads: u32 = self.run.launch.block.iter().product();
        for warp in 0..threads.div_ceil(32) {
            let mut left = u32::MAX >> (32 - (threads - 32 * warp).min(32));
            let mut add = |lanes: u32, state: String| {
                let is_chosen =
                    self.focus.number / 32 == warp && lanes >> self.focus.lane() & 1 != 0;
                let text = format!(
                    "{} {state}",
                    words::in_ranges("lane", bits(lanes).collect())
                );
                all.push(Lanes {
                    warp,
                    text,
                    is_chosen,
                });
            };
            for &(turn, waiting) in live.iter().filter(|it| it.0.warp == warp) {
                let state = match waiting {
                    Some(Waiting::Barrier(id)) => format!("waiting at barrier {id}"),
                    Some(Waiting::Warp) => "waiting for other lanes".into(),
                    None if self.stepper.turn() == Some(turn) => "active".into(),
                    None => "ready".into(),
                };
                let level = turn.threads().next().and_then(|it| self.levels(it).pop());
                let place = level.map(|it| {
                    let line = self.sources.number(it.spot.file, it.spot.line);
                    format!(", at {}:{line}", self.sources.name(it.spot.file))
                });
                add(turn.lanes, state + &place.unwrap_or_default());
                left &= !turn.lanes;
            }
            if left != 0 {
                add(left, "exited".into());
            }
        }
        all
    }
}
