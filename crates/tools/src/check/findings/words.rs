//! The phrases that several checks use, so that each thing is always said one way.

use std::fmt;

use ocannl_debug_layer::call_site::site_and_caller;
use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::execution::{Execution, MatrixUse};
use ocannl_debug_layer::source::shown_name;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{
    Fault, Heap, HeapBlock, HeapCall, Listing, Location, Position, SharedVariable, Site, Space,
    Waiting,
};
use ocannl_debug_sys::host::{demangle, short_name};
use ocannl_debug_trace::op::{BufferId, Op, StreamId, Subject};
pub use ocannl_debug_trace::words::counted;

use super::draft::text_at;

/// The advice for a pointer to ordinary host memory.
pub const TO_DEVICE: &str =
    "copy the data to a buffer on the device, or use pinned or managed memory";

/// A thread of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Who {
    /// Its block's coordinates.
    pub block: [u32; 3],
    /// Its own, in the block.
    pub thread: [u32; 3],
}

impl Who {
    /// One lane of a site.
    pub fn at(run: &Execution<'_>, site: Site, lane: usize) -> Self {
        let thread = run.launch.thread(32 * site.warp + lane as u32);
        Self {
            block: site.block.coordinates,
            thread,
        }
    }

    /// The thread that a fault names.
    pub fn of_fault(&Fault { block, thread, .. }: &Fault) -> Self {
        Self { block, thread }
    }

    /// The first lane of a site.
    pub fn first(run: &Execution<'_>, site: Site) -> Self {
        Self::at(run, site, site.lanes.trailing_zeros() as usize % 32)
    }

    /// `thread (…) of block (…), and 23 more`, for `count` in all.
    pub fn among(self, count: u64) -> String {
        match count {
            0 | 1 => self.to_string(),
            _ => format!("{self}, and {} more", count - 1),
        }
    }
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ([tx, ty, tz], [bx, by, bz]) = (self.thread, self.block);
        write!(f, "thread ({tx},{ty},{tz}) of block ({bx},{by},{bz})")
    }
}

/// `stream 0`, or by its name.
pub fn stream(id: StreamId) -> String {
    format!("stream {}", Subject::Stream(id).text(&*model()))
}

/// `buf#2`, or its name.
pub fn buffer(id: BufferId) -> String {
    Subject::Buffer(id).text(&*model()).to_string()
}

/// A buffer's size, and where it was allocated and freed.
pub fn history(buffer: &Buffer) -> String {
    let name = self::buffer(buffer.new.buffer);
    let verb = if buffer.freed_at.is_some() {
        "had"
    } else {
        "has"
    };
    let mut text = format!("{name} {verb} {}", counted(buffer.new.bytes, "byte"));
    text.extend(
        buffer
            .part_of
            .map(|whole| format!(" in {}", self::buffer(whole))),
    );
    for (what, stack) in [
        ("allocated", buffer.allocated_at),
        ("freed", buffer.freed_at),
    ] {
        text.extend(stack.map(|stack| format!(", {what} at {}", site_and_caller(stack))));
    }
    text
}

/// What a kernel's own allocation is called.
pub const HEAP_BLOCK: &str = "a block from `malloc`";

/// The block of the launch's heap that `address` is in or near.
pub fn heap_block(run: &Execution<'_>, address: u64) -> Option<HeapBlock> {
    let services = run
        .memory
        .services()
        .filter(|_| Heap::ADDRESSES.contains(&address));
    services?.heap().nearest(address)
}

/// Such as ``list.cu:4 in kernel `build` ``.
pub fn heap_call(call: &HeapCall) -> String {
    format!(
        "{} in kernel `{}`",
        line(&call.location),
        demangle(&call.kernel)
    )
}

/// A block's size, and where it was allocated and freed.
pub fn heap_history(block: &HeapBlock) -> String {
    let (size, allocated) = (counted(block.size(), "byte"), heap_call(&block.allocated));
    match &block.freed {
        Some(freed) => format!(
            "the block had {size}, allocated at {allocated}, freed at {}",
            heap_call(freed)
        ),
        None => format!("the block has {size}, allocated at {allocated}"),
    }
}

/// Says which of a kernel's arguments something is in, by the name that logs and debuggers give it.
pub fn in_argument(index: usize) -> String {
    let number = index + 1;
    let suffix = match (number % 10, number % 100 / 10) {
        (1..=3, 1) | (0 | 4.., _) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
    };
    format!("it is in the {number}{suffix} argument, arg{index}")
}

/// A library's parameter, such as `A`, or `A[3]` in a batch.
pub fn operand(name: &str, index: Option<u64>) -> String {
    index.map_or(name.into(), |index| format!("{name}[{index}]"))
}

/// The entry of a matrix that has this address, such as `row 3, column 0`.
pub fn entry(used: &MatrixUse, address: u64) -> String {
    let (matrix, pitch) = (used.matrix, used.matrix.pitch.max(1));
    let position = (address - used.address) / matrix.format.size();
    match matrix.rows {
        1 => format!("entry {}", position / pitch),
        _ => format!("row {}, column {}", position % pitch, position / pitch),
    }
}

/// ``kernel `saxpy` ``, or the function that was called.
pub fn doer(cause: &Cause) -> String {
    match &cause.kernel {
        Some(kernel) if !matches!(cause.op, Op::Library(_)) => format!("kernel `{}`", kernel.name),
        _ => cause.name.into(),
    }
}

/// `saxpy.cu:3`, or `PTX line 40`.
pub fn line(location: &Location) -> String {
    match &location.source {
        Some(source) => format!("{}:{}", shown_name(&source.file), source.line),
        None => format!("PTX line {}", location.ptx_line),
    }
}

/// The same, with any library's line and with its own text beneath it. It ends a note.
pub fn quoted_line(run: &Execution<'_>, location: &Location) -> String {
    let text = text_at(run, location).map(|text| format!("\n  | {text}"));
    let inner = library_line(location).map(|it| format!(", inside {}", line(&it)));
    line(location) + &inner.unwrap_or_default() + &text.unwrap_or_default()
}

/// The line of a library that a location calls into.
pub fn library_line(location: &Location) -> Option<Location> {
    Some(Location {
        source: Some(location.library.clone()?),
        library: None,
        ..*location
    })
}

/// What an address of a kernel's lies in.
pub struct Target {
    /// Such as `buf#2`, or ``shared `tile` ``.
    pub name: String,
    /// From its start.
    pub offset: u64,
    /// Its size and origin, for a buffer.
    pub history: Option<String>,
}

impl Target {
    /// Finds the buffer or the variable.
    pub fn of(run: &Execution<'_>, listing: &Listing, space: Space, address: u64) -> Self {
        let named = |name, start| Self {
            name,
            offset: address - start,
            history: None,
        };
        if space == Space::Local {
            return named("its local memory".into(), 0);
        } else if space == Space::Shared {
            let holds = |variable: &SharedVariable| variable.offset <= address;
            return match listing.shared_variables().into_iter().rfind(holds) {
                Some(variable) => named(shared(&variable), variable.offset),
                None => named("shared memory".into(), 0),
            };
        }
        if let Some(block) = heap_block(run, address).filter(|it| it.bytes.contains(&address)) {
            return Self {
                history: Some(heap_history(&block)),
                ..named(HEAP_BLOCK.into(), block.bytes.start)
            };
        }
        let known = model().buffers.holding(address).copied();
        if let Some(known) = known {
            let name = buffer(known.new.buffer);
            return Self {
                history: Some(history(&known)),
                ..named(name, known.start)
            };
        }
        let mut globals = run
            .program
            .module()
            .globals()
            .iter()
            .zip(run.program.addresses());
        match globals.find(|&(global, &start)| (start..start + global.size).contains(&address)) {
            Some((global, &start)) => named(variable(&global.name), start),
            None => named(format!("{space} memory at {address:#x}"), address),
        }
    }
}

/// A variable by its name in the source, without the function that declares it.
pub fn variable(symbol: &str) -> String {
    format!("`{}`", short_name(symbol))
}

/// ``shared `tile` ``
pub fn shared(shared: &SharedVariable) -> String {
    format!("shared {}", variable(&shared.name))
}

/// The threads of a block that `sites` hold, such as `threads 0-15, 32-47`.
pub fn threads(sites: impl IntoIterator<Item = Site>) -> String {
    let numbers = |site: Site| {
        site.each_lane()
            .map(move |lane| 32 * site.warp as usize + lane)
    };
    in_ranges("thread", sites.into_iter().flat_map(numbers).collect())
}

/// Numbered things, such as `lanes 0-3, 8`.
pub fn in_ranges(noun: &str, mut all: Vec<usize>) -> String {
    const LISTED: usize = 6;
    all.sort_unstable();
    let range = |run: &[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut ranges: Vec<_> = all.chunk_by(|a, b| a + 1 == *b).map(range).collect();
    if ranges.len() > LISTED {
        ranges.splice(LISTED.., [format!("… ({} in all)", all.len())]);
    }
    format!(
        "{noun}{} {}",
        if all.len() == 1 { "" } else { "s" },
        ranges.join(", ")
    )
}

/// One note for each place that threads are at, by block. The first places are enough to go on.
pub fn whereabouts(run: &Execution<'_>, positions: &[Position]) -> Vec<String> {
    const LISTED: usize = 8;
    let mut groups: Vec<Vec<&Position>> = Vec::new();
    for position in positions {
        let key = |at: &Position| (at.site.block, line(&at.location), at.waiting);
        match groups
            .iter_mut()
            .find(|group| key(group[0]) == key(position))
        {
            Some(group) => group.push(position),
            None => groups.push(vec![position]),
        }
        if groups.len() > LISTED {
            groups.pop();
            break;
        }
    }
    let describe = |group: Vec<&Position>| {
        let state = match group[0].waiting {
            Some(Waiting::Barrier(id)) => format!("waiting at barrier {id}"),
            Some(Waiting::Warp) => "waiting for other lanes of the warp".into(),
            None => "running".into(),
        };
        let [x, y, z] = group[0].site.block.coordinates;
        let who = threads(group.iter().map(|position| position.site));
        format!(
            "{who} of block ({x},{y},{z}): {state}, at {}",
            quoted_line(run, &group[0].location)
        )
    };
    groups.into_iter().map(describe).collect()
}

/// Items joined by commas, with `…` for all beyond the first `most`.
pub fn first_few(most: usize, mut items: impl Iterator<Item = String>) -> String {
    let mut shown: Vec<_> = items.by_ref().take(most).collect();
    shown.extend(items.next().map(|_| "…".into()));
    shown.join(", ")
}
