//! The answers to gdb's `ocannl` commands.

use std::error::Error;
use std::fmt::Write;
use std::sync::OnceLock;

use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{self, model};
use ocannl_debug_trace::op::{Arg, BufferId, MemoryKind, Size, Subject};

use super::stops::{self, KernelPlace, Launched};
use super::tensors;

pub(super) type Reply<T = String> = Result<T, Box<dyn Error>>;

/// Changes a key to a value, while the program runs.
pub type Set = fn(&str, &str) -> Result<(), Box<dyn Error>>;

pub(super) static SET: OnceLock<Set> = OnceLock::new();

pub(super) fn run(command: &str) -> Reply {
    match split_word(command) {
        ("launch", "") => launch(),
        ("buffers", "") => buffers(),
        ("tensor", arguments) if !arguments.is_empty() => tensors::print(arguments),
        ("set", arguments) if !arguments.is_empty() => set(arguments),
        (name, _) => Err(format!("wrong arguments; see `help ocannl {name}`").into()),
    }
}

pub(super) fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}

fn set(arguments: &str) -> Reply {
    let (key, value) = match split_word(arguments) {
        (assignment, _) if assignment.contains('=') => {
            arguments.split_once('=').unwrap_or_default()
        }
        words => words,
    };
    SET.get().ok_or("the runtime has not started")?(key, value)?;
    Ok(format!("{key}={value}"))
}

fn launch() -> Reply {
    let stop = stops::current_stop();
    let mut text = stop
        .as_ref()
        .map_or_else(String::new, |stop| format!("{}\n", stop.reason));
    let Some(launched) = stops::latest_launch() else {
        return Ok(text + "no launch has been seen");
    };
    let Launched {
        launch,
        kernel,
        number,
        stack,
    } = &launched;
    let ([gx, gy, gz], [bx, by, bz]) = (launch.grid, launch.block);
    writeln!(
        text,
        "{} of {}, at {}",
        stops::which_launch(*number),
        kernel.name,
        site(stack)
    )?;
    write!(
        text,
        "  grid ({gx},{gy},{gz}), block ({bx},{by},{bz}), {} bytes of dynamic shared memory",
        launch.shared
    )?;
    let model = model();
    write!(
        text,
        ", stream {}",
        Subject::Stream(launch.stream).text(&*model)
    )?;
    if launch.args.is_none() {
        text += "\n  its parameters are unknown";
    }
    for (index, arg) in launch.args.iter().flatten().enumerate() {
        write!(text, "\n  arg{index} = {}", arg.text(&*model))?;
        if let Some(buffer) = buffer_of(arg).and_then(|id| model.buffers.get(id)) {
            write!(text, " ({} bytes at {:#x})", buffer.new.bytes, buffer.start)?;
        }
    }
    drop(model);
    if let Some(place) = stop.and_then(|stop| stop.place) {
        write_place(&mut text, &place)?;
    }
    Ok(text)
}

fn write_place(text: &mut String, place: &KernelPlace) -> std::fmt::Result {
    write!(text, "\n{}, at {}", place.who, place.location)?;
    place
        .source
        .iter()
        .try_for_each(|line| write!(text, "\n  | {}", line.trim()))
}

pub(super) fn buffer_of(arg: &Arg) -> Option<BufferId> {
    match arg {
        Arg::Pointer(place) => place.buffer(),
        _ => None,
    }
}

fn buffers() -> Reply {
    let mut live: Vec<Buffer> = model().buffers.live().copied().collect();
    live.sort_by_key(|buffer| buffer.new.buffer);
    let mut text = String::new();
    for buffer in &live {
        let id = buffer.new.buffer;
        let name = Subject::Buffer(id).text(&*model()).to_string();
        let name = if name == id.to_string() {
            name
        } else {
            format!("{id} {name}")
        };
        let kind = match buffer.new.kind {
            MemoryKind::Device => "device",
            MemoryKind::Pinned => "pinned",
            MemoryKind::Managed => "managed",
            MemoryKind::Global => "global",
            MemoryKind::Part(_) => "part",
        };
        write!(
            text,
            "{name:16} {:>10}  {kind:7} {:#x}",
            Size(buffer.new.bytes).to_string(),
            buffer.start
        )?;
        if let Some(layout) = model().layout(id) {
            write!(text, "  {layout}")?;
        }
        writeln!(
            text,
            "  {}",
            buffer.allocated_at.map(site).unwrap_or_default()
        )?;
    }
    let total = Size(live.iter().map(|buffer| buffer.new.bytes).sum());
    write!(text, "{} live, {total} in all", live.len())?;
    if !driver::follows_lifetimes() {
        text += "\nallocations are not being followed: start the program under the debugger, rather than attach to it";
    }
    Ok(text)
}
