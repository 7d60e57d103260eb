//! A driver call, decoded: plain data in which handles and addresses have become small numbers.
//!
//! The driver layer makes an [`Op`] before it passes the call on. The console prints it at once,
//! and the journal stores it and prints it later, both through [`Op::text`], so that a line reads
//! the same everywhere.

mod ids;
mod layout;
mod library;
mod number;
mod spell;
mod text;

pub use ids::{BufferId, ContextId, EventId, GraphId, KernelId, ModuleId, StreamId, Subject};
pub use layout::{Axes, Element, Layout, ParameterUse};
pub use library::{Format, LibraryCall, Matrix, Operand, Part};
pub use number::Number;
pub use ocannl_debug_core::size::Size;
pub use spell::Dimensions;
pub use text::{Names, Text};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// What a driver call does.
///
/// An object gets its number before the call that makes it, so a call that failed names an object
/// that never came to be. A handle that we never saw being made has no number.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A call whose name says all that we know.
    Plain,
    /// Some other call about a device.
    Device {
        device: i32,
    },
    /// A context is created, or a primary one retained.
    OpenContext {
        context: ContextId,
        device: i32,
    },
    /// A context is destroyed, or a primary one released or reset.
    CloseContext {
        context: ContextId,
        device: i32,
        /// Whether it ends here, and frees all that it holds.
        last: bool,
    },
    Alloc(Allocation),
    Free {
        place: Place,
        bytes: u64,
        stream: Option<StreamId>,
    },
    Copy(Transfer),
    Fill(Fill),
    CreateStream {
        stream: StreamId,
        non_blocking: bool,
    },
    DestroyStream {
        stream: StreamId,
    },
    /// Some other call about a stream.
    Stream {
        stream: StreamId,
    },
    CreateEvent {
        event: EventId,
    },
    DestroyEvent {
        event: EventId,
    },
    RecordEvent {
        event: EventId,
        stream: StreamId,
    },
    WaitEvent {
        event: EventId,
        stream: StreamId,
    },
    /// The host waits.
    Synchronize(Awaited),
    /// The host asks whether work is done.
    Query(Awaited),
    LoadModule {
        module: ModuleId,
        image: ImageKind,
        bytes: u64,
    },
    UnloadModule {
        module: ModuleId,
    },
    GetKernel {
        kernel: KernelId,
        module: ModuleId,
    },
    /// A module's variable is looked up, and is a buffer from then on.
    GetGlobal {
        buffer: BufferId,
        module: ModuleId,
    },
    Launch(Launch),
    HostFunction {
        stream: StreamId,
    },
    /// Work on the stream goes into a graph, and does not run, until the capture ends.
    BeginCapture {
        stream: StreamId,
        graph: GraphId,
    },
    EndCapture {
        stream: StreamId,
        graph: GraphId,
    },
    /// Some other call about a graph. An executable graph has the number of its source.
    Graph {
        graph: GraphId,
    },
    LaunchGraph {
        graph: GraphId,
        stream: StreamId,
    },
    /// A node is added to a graph by hand.
    AddNode {
        graph: GraphId,
        node: Box<Op>,
    },
    /// A chattering call that asks for something by name or by number.
    Lookup {
        what: Box<str>,
    },
    /// NVRTC compiles so many bytes of source.
    Compile {
        name: Box<str>,
        bytes: u64,
        options: Box<str>,
    },
    Library(LibraryCall),
}

/// Where an address points.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The program's ordinary memory.
    Host,
    Buffer {
        buffer: BufferId,
        offset: u64,
    },
    Freed {
        buffer: BufferId,
        offset: u64,
    },
    /// In no allocation that we saw.
    Unknown {
        address: u64,
    },
    /// A CUDA array, which has no address.
    Array,
}

/// What kind of memory a buffer is.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Device,
    /// Page-locked host memory, allocated or registered.
    Pinned,
    Managed,
    /// A module's variable.
    Global,
    /// A part of this buffer, which an allocator has declared.
    Part(BufferId),
}

/// A new buffer.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    pub buffer: BufferId,
    pub bytes: u64,
    pub kind: MemoryKind,
    /// The context that holds it.
    pub context: ContextId,
    /// Set for a stream-ordered allocation.
    pub stream: Option<StreamId>,
}

/// Which way a copy goes. Pinned memory counts as the host's.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

/// A copy.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub from: Place,
    pub to: Place,
    pub direction: Direction,
    pub bytes: u64,
    /// Set for a 2D or 3D copy.
    pub pitched: Option<Pitched>,
    pub stream: StreamId,
    /// Whether it is one of the `Async` calls.
    pub asynchronous: bool,
}

/// The shape of a 2D or 3D copy or fill.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pitched {
    /// The bytes in a row, the rows in a slice, and the slices.
    pub extent: [u64; 3],
    /// The source's bytes from row to row, and from slice to slice.
    pub from_strides: [u64; 2],
    /// The same for the destination.
    pub to_strides: [u64; 2],
}

/// A memset.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fill {
    pub to: Place,
    pub bytes: u64,
    pub value: u32,
    /// The size of `value` in bytes: 1, 2 or 4.
    pub width: u8,
    pub pitched: Option<Pitched>,
    pub stream: StreamId,
}

/// What the host waits for.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Awaited {
    Context(ContextId),
    Stream(StreamId),
    Event(EventId),
}

/// The form in which a module was handed over.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    Ptx,
    Fatbin,
    Cubin,
    Unknown,
}

/// A kernel launch.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub kernel: KernelId,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// Dynamic shared memory, in bytes.
    pub shared: u32,
    pub stream: StreamId,
    /// `None` when nothing tells us the kernel's parameters.
    pub args: Option<SmallVec<[Arg; 6]>>,
}

/// The value of a kernel's parameter.
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq)]
pub enum Arg {
    Signed(i64),
    Unsigned(u64),
    F32(f32),
    F64(f64),
    Pointer(Place),
    /// Four bytes of unknown type, too large to be a likely integer.
    Bits32(u32),
    /// Eight such bytes, which point into no buffer.
    Bits64(u64),
    /// A struct passed by value, with the buffers that its aligned words point into.
    Struct {
        bytes: u32,
        pointers: Box<[Place]>,
    },
    /// The caller passed no readable value for it.
    Missing,
}

impl Op {
    /// The stream that it puts work on, or is about.
    pub fn stream(&self) -> Option<StreamId> {
        match *self {
            Self::Alloc(Allocation { stream, .. }) | Self::Free { stream, .. } => stream,
            Self::Copy(Transfer { stream, .. })
            | Self::Fill(Fill { stream, .. })
            | Self::Launch(Launch { stream, .. })
            | Self::Library(LibraryCall { stream, .. })
            | Self::CreateStream { stream, .. }
            | Self::DestroyStream { stream }
            | Self::Stream { stream }
            | Self::RecordEvent { stream, .. }
            | Self::WaitEvent { stream, .. }
            | Self::Synchronize(Awaited::Stream(stream))
            | Self::Query(Awaited::Stream(stream))
            | Self::HostFunction { stream }
            | Self::BeginCapture { stream, .. }
            | Self::EndCapture { stream, .. }
            | Self::LaunchGraph { stream, .. } => Some(stream),
            _ => None,
        }
    }

    /// The kernel that it launches, looks up or adds to a graph, or the library's function.
    pub fn kernel(&self) -> Option<KernelId> {
        match self {
            Self::Launch(Launch { kernel, .. }) | Self::GetKernel { kernel, .. } => Some(*kernel),
            Self::Library(call) => Some(call.kernel),
            Self::AddNode { node, .. } => node.kernel(),
            _ => None,
        }
    }

    /// The buffers that it names, live or freed, each once.
    pub fn buffers(&self) -> Vec<BufferId> {
        let places = match self {
            Self::Alloc(Allocation { buffer, kind, .. }) => match *kind {
                MemoryKind::Part(whole) => return vec![*buffer, whole],
                _ => return vec![*buffer],
            },
            Self::GetGlobal { buffer, .. } => return vec![*buffer],
            Self::AddNode { node, .. } => return node.buffers(),
            Self::Free { place, .. } | Self::Fill(Fill { to: place, .. }) => vec![*place],
            Self::Copy(copy) => vec![copy.from, copy.to],
            Self::Launch(launch) => launch.pointers().collect(),
            Self::Library(call) => call.operands.iter().map(|it| it.place).collect(),
            _ => Vec::new(),
        };
        let mut buffers = Vec::new();
        for place in places {
            if let Place::Buffer { buffer, .. } | Place::Freed { buffer, .. } = place
                && !buffers.contains(&buffer)
            {
                buffers.push(buffer);
            }
        }
        buffers
    }
}

impl Place {
    /// The live buffer that it lies in.
    pub fn buffer(self) -> Option<BufferId> {
        match self {
            Self::Buffer { buffer, .. } => Some(buffer),
            _ => None,
        }
    }
}

impl Launch {
    /// Everything that its arguments point to, those inside structs too.
    pub fn pointers(&self) -> impl Iterator<Item = Place> {
        self.args.iter().flatten().flat_map(Arg::pointers).copied()
    }
}

impl Arg {
    /// What it points to, or what its fields do.
    pub fn pointers(&self) -> &[Place] {
        match self {
            Self::Pointer(place) => std::slice::from_ref(place),
            Self::Struct { pointers, .. } => pointers,
            _ => &[],
        }
    }
}
