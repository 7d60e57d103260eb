//! What the command and the engine say to each other, as lines of JSON.
//!
//! Each launch connects anew, and is sent the [`Wishes`] first. So a launch needs nothing of an earlier one, and any
//! number of processes and streams may be under way.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::net::UnixStream;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;

/// Where launches are to stop.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wishes {
    /// The launch that is awaited, at whose entry to stop. Until it comes, no other one stops.
    pub first: Option<Choice>,
    /// Whether to stop as soon as any kernel runs.
    pub pause: bool,
    pub at_findings: bool,
    pub at_ends: bool,
    pub points: Vec<Point>,
}

/// Picks a launch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Choice {
    /// A name or a glob for its kernel.
    pub kernel: Option<String>,
    /// Which of that kernel's launches it is, from 1.
    pub launch: Option<u64>,
}

/// A breakpoint or a watchpoint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Point {
    pub id: u32,
    pub target: Target,
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Line {
        file: String,
        line: u32,
    },
    /// A glob for kernels or device functions.
    Entry(String),
    Write(Watched),
}

/// Bytes whose writes are looked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub expression: String,
    /// Generic addresses.
    pub bytes: Range<u64>,
    /// The number by which that process knows their type.
    pub ty: usize,
    pub process: u32,
    /// For shared and local memory, the launch, the block and the thread that own it.
    pub owner: Option<(u64, u64, u32)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Wish(Wishes),
    /// Only a launch that has stopped is sent the other two.
    Go(Motion, At),
    Ask(Question, At),
}

/// Which frame of which thread is meant.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct At {
    /// A warp of the chosen block, other than the chosen thread's.
    pub warp: Option<u32>,
    /// From the innermost.
    pub frame: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Motion {
    Forwards(Stride),
    Backwards(Stride),
    ToEnd,
    Choose(Focus),
    /// Back to the last write of what an expression names.
    ToWriter(String),
    /// To the other access of a race, or back to a finding's only one.
    ToOtherSide,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stride {
    Instruction,
    Into,
    Over,
    Out,
    Continue,
}

/// What to change about the chosen thread. One number counts with x fastest, and several are coordinates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Focus {
    pub block: Option<Vec<u64>>,
    pub thread: Option<Vec<u64>>,
    pub warp: Option<u64>,
    pub lane: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Question {
    /// Its answer shows that all earlier orders have been carried out.
    Nothing,
    Frames,
    Warps,
    Variables(Group),
    Evaluate(String, Style),
    /// Some of the members or elements of a value.
    Parts(String, Range<u64>),
    Watch(String),
    /// The lines of a source file, by its name in a [`Frame`].
    Source(String),
    /// Instructions by their numbers, of which some may be out of range.
    Instructions(Range<i64>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Group {
    Arguments,
    Locals,
    /// Both of those, each in all lanes of the warp.
    Lanes,
    BuiltIns,
    Memory,
    Registers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Style {
    pub is_hexadecimal: bool,
    pub in_all_lanes: bool,
    /// Whether it is one of a list, and has less room.
    pub is_brief: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Stopped(Box<Stop>),
    /// A motion was refused, and nothing has changed.
    Refused(String),
    /// The line that a breakpoint has in this launch, or why it has none.
    Bound(u32, Result<Option<u32>>),
    /// Its type depends on the question.
    Answer(Result<serde_json::Value>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub reason: Reason,
    /// What there is to say about it.
    pub text: Vec<String>,
    /// The launch in words. The user is told only when it is another than before.
    pub launch: Option<String>,
    /// The chosen thread in words, and its warp.
    pub who: String,
    pub warp: u32,
    /// Its innermost one, unless it has exited.
    pub frame: Option<Frame>,
    /// How to get the names of variables, if the kernel has none.
    pub hint: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Entry,
    Step,
    Pause,
    Breakpoint(Vec<u32>),
    Watchpoint(Vec<u32>),
    Finding,
    End,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub is_inlined: bool,
    pub file: String,
    /// Where that is on the disk, if it is.
    pub path: Option<String>,
    pub line: u32,
    pub text: Option<String>,
    pub instruction: Instruction,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Instruction {
    pub number: i64,
    pub ptx_line: u32,
    pub text: String,
}

/// Some lanes of a warp of the chosen block that are at one place, or have exited.
#[derive(Debug, Serialize, Deserialize)]
pub struct Lanes {
    pub warp: u32,
    pub text: String,
    pub is_chosen: bool,
}

/// A value in words.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shown {
    pub name: String,
    /// What evaluates to it.
    pub expression: String,
    pub ty: String,
    pub value: String,
    /// How many members or elements it has, and whether they are elements.
    pub parts: u64,
    pub is_indexed: bool,
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

/// One end of a launch's connection.
pub struct Link {
    reader: BufReader<UnixStream>,
    /// The part of a message that has come so far.
    line: Vec<u8>,
}

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            reader: BufReader::new(stream),
            line: Vec::new(),
        }
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        send(self.reader.get_ref(), message)
    }

    /// Waits for a message. It is an error that the other end has gone.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.reader.read_until(b'\n', &mut self.line)?;
        Ok(serde_json::from_slice(&std::mem::take(&mut self.line))?)
    }

    /// Gives a message if one has come.
    pub fn poll<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        self.reader.get_ref().set_nonblocking(true)?;
        let received = self.receive();
        self.reader.get_ref().set_nonblocking(false)?;
        match received {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            received => received.map(Some),
        }
    }
}
