//! The words that users type, at the prompt or in an editor's console. They are gdb's wherever gdb has one.

use std::str::FromStr;

use crate::Result;
use crate::protocol::{Focus, Group, Motion, Stride, Style};

pub const HELP: &str = "\
Stops     break LINE | FILE:LINE | FUNCTION [if CONDITION]    tbreak is for one stop
          watch EXPRESSION [if CONDITION]                     before each write to it
          delete [NUMBER...], info breakpoints
Forwards  continue, next, step, finish, stepi                 the last four take a count
          end                                                 to the launch's end, and stops there
Backwards back, reverse-step, reverse-finish, reverse-stepi, reverse-continue
          who EXPRESSION                                      to the last write of it
          side                                                to the other access of a race
Threads   block N | X,Y,Z, thread N | X,Y,Z, warp N, lane N, info warps
Frames    backtrace, frame N, up, down, list, disassemble
Values    print EXPRESSION, print/x EXPRESSION, whatis EXPRESSION
          lanes EXPRESSION                                    in all lanes of the warp
          info locals | args | registers | builtins | memory
Leaving   quit lets the program run on, and kill ends it";

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    Break {
        place: Place,
        condition: Option<String>,
        is_temporary: bool,
    },
    Watch(String, Option<String>),
    Delete(Vec<u32>),
    Go(Motion, u32),
    Print(String, Style),
    WhatIs(String),
    Variables(Group),
    Points,
    Warps,
    Backtrace,
    /// Selects a frame by its number, or by its distance from the selected one.
    Frame(usize),
    Up(isize),
    List(Option<u32>),
    Disassemble,
    Help,
    Quit,
    Kill,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    Here,
    /// With no file, it is in that of the selected frame.
    Line(Option<String>, u32),
    Entry(String),
}

fn number<T: FromStr>(text: &str) -> Result<T> {
    (text.trim().parse()).map_err(|_| format!("`{}` is not a number that fits here", text.trim()))
}

fn count<T: FromStr>(text: &str, usual: T) -> Result<T> {
    if text.is_empty() {
        Ok(usual)
    } else {
        number(text)
    }
}

/// The text before `if`, and the condition after it.
fn with_condition(text: &str) -> Result<(&str, Option<String>)> {
    let is_word = |&at: &usize| {
        (at == 0 || text[..at].ends_with(char::is_whitespace))
            && !text[at + 2..].starts_with(|it: char| !it.is_whitespace() && it != '(')
    };
    match text.match_indices("if").map(|it| it.0).find(is_word) {
        None => Ok((text, None)),
        Some(at) if text[at + 2..].trim().is_empty() => Err("`if` needs a condition".into()),
        Some(at) => Ok((text[..at].trim(), Some(text[at + 2..].trim().into()))),
    }
}

fn place(text: &str) -> Result<Place> {
    let bare = |it: &str| it.trim().trim_matches(['"', '\'']).to_owned();
    let (text, is_number) = (bare(text), |it: &str| {
        it.trim()
            .starts_with(|it: char| it.is_ascii_digit() || it == '-')
    });
    Ok(match text.rsplit_once(':') {
        _ if text.is_empty() => Place::Here,
        None if is_number(&text) => Place::Line(None, number(&text)?),
        Some((file, line)) if !file.ends_with(':') => Place::Line(Some(bare(file)), number(line)?),
        _ => Place::Entry(text),
    })
}

/// Such as `block 1,2 thread (3,0,0)`.
fn focus(text: &str) -> Result<Focus> {
    let (mut focus, mut words) = (
        Focus::default(),
        text.split([' ', '\t', ',', '(', ')'])
            .filter(|it| !it.is_empty())
            .peekable(),
    );
    while let Some(word) = words.next() {
        let numbers =
            std::iter::from_fn(|| words.next_if(|it| !it.starts_with(char::is_alphabetic)));
        let numbers = numbers.map(number).collect::<Result<Vec<u64>>>()?;
        match (&*word.to_lowercase(), &numbers[..]) {
            ("block" | "thread" | "warp" | "lane", []) => {}
            ("block", _) => focus.block = Some(numbers),
            ("thread", _) => focus.thread = Some(numbers),
            ("warp", &[warp]) => focus.warp = Some(warp),
            ("lane", &[lane]) => focus.lane = Some(lane),
            _ => {
                return Err(
                    "a thread is chosen as in `block 2,1 thread 40`, or `warp 1 lane 8`".into(),
                );
            }
        }
    }
    Ok(focus)
}

fn info(topic: &str) -> Result<Command> {
    Ok(match topic.strip_prefix("cuda").unwrap_or(topic).trim() {
        "b" | "br" | "break" | "breakpoints" | "watchpoints" => Command::Points,
        "warps" | "threads" | "lanes" => Command::Warps,
        "locals" => Command::Variables(Group::Locals),
        "args" => Command::Variables(Group::Arguments),
        "r" | "reg" | "registers" => Command::Variables(Group::Registers),
        "builtins" => Command::Variables(Group::BuiltIns),
        "memory" => Command::Variables(Group::Memory),
        _ => {
            return Err(
                "`info` takes breakpoints, warps, locals, args, registers, builtins or memory"
                    .into(),
            );
        }
    })
}

impl Command {
    /// It gives nothing if the first word is no command.
    pub fn parse(line: &str) -> Result<Option<Self>> {
        let line = line.trim();
        let (word, rest) = line.split_at(line.find(char::is_whitespace).unwrap_or(line.len()));
        let (word, rest) = (word.to_lowercase(), rest.trim());
        let expression = |text: &str| match text {
            "" => Err(format!("`{word}` needs an expression, such as `y[3]`")),
            _ => Ok(text.to_owned()),
        };
        let print = |is_hexadecimal, in_all_lanes| {
            Ok::<_, String>(Self::Print(
                expression(rest)?,
                Style {
                    is_hexadecimal,
                    in_all_lanes,
                    is_brief: false,
                },
            ))
        };
        let forwards =
            |stride| Ok::<_, String>(Self::Go(Motion::Forwards(stride), count(rest, 1)?));
        let backwards =
            |stride| Ok::<_, String>(Self::Go(Motion::Backwards(stride), count(rest, 1)?));
        let alone = |command| match rest {
            "" => Ok(command),
            _ => Err(format!("`{word}` takes nothing after it")),
        };
        Ok(Some(match &*word {
            "b" | "br" | "break" | "tb" | "tbreak" => {
                let (text, condition) = with_condition(rest)?;
                Self::Break {
                    place: place(text)?,
                    condition,
                    is_temporary: word.starts_with('t'),
                }
            }
            "watch" => {
                let (text, condition) = with_condition(rest)?;
                Self::Watch(expression(text)?, condition)
            }
            "d" | "delete" => {
                Self::Delete(rest.split_whitespace().map(number).collect::<Result<_>>()?)
            }
            "c" | "cont" | "continue" | "r" | "run" => forwards(Stride::Continue)?,
            "n" | "next" => forwards(Stride::Over)?,
            "s" | "step" => forwards(Stride::Into)?,
            "fin" | "finish" => forwards(Stride::Out)?,
            "si" | "stepi" => forwards(Stride::Instruction)?,
            "rc" | "reverse-continue" => backwards(Stride::Continue)?,
            "back" | "rn" | "reverse-next" => backwards(Stride::Over)?,
            "rs" | "reverse-step" => backwards(Stride::Into)?,
            "reverse-finish" => backwards(Stride::Out)?,
            "rsi" | "reverse-stepi" => backwards(Stride::Instruction)?,
            "end" => alone(Self::Go(Motion::ToEnd, 1))?,
            "side" => alone(Self::Go(Motion::ToOtherSide, 1))?,
            "who" => Self::Go(Motion::ToWriter(expression(rest)?), 1),
            "cuda" => Self::Go(Motion::Choose(focus(rest)?), 1),
            "block" | "thread" | "warp" | "lane" => Self::Go(Motion::Choose(focus(line)?), 1),
            "p" | "print" => print(false, false)?,
            "p/x" | "print/x" => print(true, false)?,
            "lanes" => print(false, true)?,
            "lanes/x" => print(true, true)?,
            "whatis" | "ptype" => Self::WhatIs(expression(rest)?),
            "i" | "info" => info(&rest.to_lowercase())?,
            "bt" | "backtrace" | "where" => alone(Self::Backtrace)?,
            "f" | "frame" if rest.is_empty() => Self::Up(0),
            "f" | "frame" => Self::Frame(number(rest)?),
            "up" => Self::Up(count(rest, 1_u16)? as isize),
            "down" => Self::Up(-(count(rest, 1_u16)? as isize)),
            "l" | "list" => Self::List((!rest.is_empty()).then(|| number(rest)).transpose()?),
            "disas" | "disassemble" => alone(Self::Disassemble)?,
            "h" | "help" => Self::Help,
            "q" | "quit" | "exit" | "detach" => alone(Self::Quit)?,
            "kill" => alone(Self::Kill)?,
            _ => return Ok(None),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Command {
        Command::parse(line).unwrap().unwrap()
    }

    #[test]
    fn a_breakpoint_is_read_however_it_is_typed() {
        let expected = Command::Break {
            place: Place::Line(Some("my dir/diff.cu".into()), 12),
            condition: Some("(i == 3)".into()),
            is_temporary: false,
        };
        for line in [
            "break my dir/diff.cu:12 if (i == 3)",
            "  B\t\"my dir/diff.cu\":12 if(i == 3)\r",
            "break 'my dir/diff.cu:12'  if  (i == 3)",
            "br my dir/diff.cu : 12 if (i == 3)",
        ] {
            assert_eq!(parse(line), expected, "{line}");
        }
        assert_eq!(place("ns::shift"), Ok(Place::Entry("ns::shift".into())));
        assert_eq!(place("7"), Ok(Place::Line(None, 7)));
    }

    #[test]
    fn threads_are_chosen_in_cuda_gdbs_words_too() {
        let focus = Focus {
            block: Some(vec![1, 2, 0]),
            thread: Some(vec![40]),
            ..Focus::default()
        };
        for line in ["cuda block (1,2,0) thread 40", "block 1, 2, 0 thread 40"] {
            assert_eq!(parse(line), Command::Go(Motion::Choose(focus.clone()), 1));
        }
    }

    #[test]
    fn what_is_wrong_is_named() {
        for (line, said) in [
            ("break k.cu:x", "`x` is not a number"),
            ("break 3 if", "needs a condition"),
            ("print", "needs an expression"),
            ("lane 1,2", "warp 1 lane 8"),
            ("next -1", "`-1` is not a number"),
        ] {
            assert!(Command::parse(line).unwrap_err().contains(said), "{line}");
        }
        assert_eq!(Command::parse("y[3] + 1"), Ok(None));
    }
}
