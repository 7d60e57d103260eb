//! What the program holds, as far as we saw: buffers, contexts, streams, events, code and graphs.
//!
//! The lock is held only for lookups and updates, never across a call of the backend.

mod buffers;
mod code;

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::thread::ThreadId;

use ocannl_debug_sys::abi::{CUcontext, CUdevice, CUevent, CUstream};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{
    BufferId, ContextId, EventId, GraphId, Layout, ModuleId, Names, StreamId, Subject,
};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

pub use buffers::{Buffer, Buffers};
pub use code::{Kernel, Module, Parameter};

/// How many objects keep their names, and freed buffers their addresses, after they are gone.
const REMEMBERED: usize = 4096;

/// The model of this process.
pub fn model() -> MutexGuard<'static, Model> {
    static MODEL: LazyLock<Mutex<Model>> = LazyLock::new(Mutex::default);
    MODEL.lock()
}

/// Everything that is alive, by its handle.
#[derive(Default)]
pub struct Model {
    /// Allocations, by address.
    pub buffers: Buffers,
    pub(super) contexts: FxHashMap<CUcontext, Context>,
    pub(super) primaries: FxHashMap<CUdevice, Primary>,
    pub(super) streams: FxHashMap<StreamKey, Stream>,
    pub(super) events: FxHashMap<CUevent, Event>,
    /// By `CUmodule` or `CUlibrary`.
    pub(super) modules: FxHashMap<usize, Arc<Module>>,
    /// By `CUfunction` or `CUkernel`.
    pub(super) kernels: FxHashMap<usize, Arc<Kernel>>,
    pub(super) lookups: FxHashMap<ModuleId, Lookups>,
    /// By `CUgraph` or `CUgraphExec`.
    pub(super) graphs: FxHashMap<usize, GraphId>,
    pub(super) counts: Counts,
    names: FxHashMap<Subject, Box<str>>,
    retired: VecDeque<Subject>,
    layouts: FxHashMap<BufferId, Layout>,
}

/// What was looked up in a module, by name.
#[derive(Default)]
pub(super) struct Lookups {
    pub kernels: FxHashMap<Box<str>, Arc<Kernel>>,
    pub globals: FxHashMap<Box<str>, BufferId>,
}

/// The numbers given out so far.
#[derive(Default)]
pub(super) struct Counts {
    pub buffers: Counter,
    pub contexts: Counter,
    pub events: Counter,
    pub graphs: Counter,
    pub kernels: Counter,
    pub modules: Counter,
    streams: FxHashMap<CUdevice, Counter>,
}

#[derive(Default)]
pub(super) struct Counter(u32);

impl Counter {
    pub fn next(&mut self) -> u32 {
        self.0 = self.0.checked_add(1).unwrap_or(1);
        self.0
    }
}

impl Counts {
    pub fn next_stream(&mut self, device: CUdevice) -> StreamId {
        let index = self.streams.entry(device).or_default().next() - 1;
        StreamId {
            device: device as u16,
            index,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Context {
    pub id: ContextId,
    pub device: CUdevice,
}

/// A device's primary context, which keeps its number through releases and retains.
pub(super) struct Primary {
    pub id: ContextId,
    pub retained: u32,
}

/// The handles of the default streams mean different streams in each context and thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum StreamKey {
    Created(CUstream),
    Legacy(ContextId),
    PerThread(ContextId, ThreadId),
}

#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub id: StreamId,
    pub context: ContextId,
    pub capture: Option<GraphId>,
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub id: EventId,
    pub context: ContextId,
    /// The capture in which it was last recorded, which a stream joins by waiting for it.
    pub capture: Option<GraphId>,
}

impl Model {
    /// Every name that is in use.
    pub fn names(&self) -> impl Iterator<Item = (Subject, &str)> {
        self.names.iter().map(|(&subject, name)| (subject, &**name))
    }

    /// The type and shape that the program declared for a live buffer.
    pub fn layout(&self, buffer: BufferId) -> Option<&Layout> {
        self.layouts.get(&buffer)
    }

    pub(super) fn set_layout(&mut self, buffer: BufferId, layout: Layout) {
        self.layouts.insert(buffer, layout);
    }

    /// Enters a buffer that another process had, for a replay of one of its launches.
    pub fn restore(&mut self, buffer: Buffer, name: &str, layout: Option<Layout>) {
        let id = buffer.new.buffer;
        self.buffers.insert(buffer);
        self.set_name(Subject::Buffer(id), name);
        self.layouts.extend(layout.map(|layout| (id, layout)));
    }

    /// The number of a live context.
    pub fn context_id(&self, handle: CUcontext) -> Option<ContextId> {
        Some(self.contexts.get(&handle)?.id)
    }

    /// The context of a live event.
    pub fn context_of_event(&self, id: EventId) -> Option<ContextId> {
        Some(self.events.values().find(|event| event.id == id)?.context)
    }

    /// Whether the program still has a graph, or an executable one made from it.
    pub fn holds_graph(&self, id: GraphId) -> bool {
        self.graphs.values().any(|&graph| graph == id)
    }

    /// The device of a live context.
    pub fn device_of(&self, id: ContextId) -> Option<CUdevice> {
        self.contexts
            .values()
            .find(|context| context.id == id)
            .map(|context| context.device)
    }

    pub(super) fn set_name(&mut self, subject: Subject, name: &str) {
        self.names.insert(subject, name.into());
    }

    /// Notes that `subject` is gone. Its name stays a while, for the lines that report its misuse.
    pub(super) fn retire(&mut self, subject: Subject) {
        if self.names.contains_key(&subject) {
            self.retired.push_back(subject);
        }
        if self.retired.len() > REMEMBERED
            && let Some(oldest) = self.retired.pop_front()
        {
            self.names.remove(&oldest);
        }
    }

    /// Adds a context, with its default stream, unless its handle is known.
    pub(super) fn add_context(&mut self, handle: CUcontext, context: Context) -> Context {
        let context = *self.contexts.entry(handle).or_insert(context);
        self.default_stream(StreamKey::Legacy(context.id), context);
        context
    }

    /// A stream that comes to be when it is first used.
    pub(super) fn default_stream(&mut self, key: StreamKey, context: Context) -> Stream {
        *self.streams.entry(key).or_insert_with(|| Stream {
            id: self.counts.next_stream(context.device),
            context: context.id,
            capture: None,
        })
    }

    /// Forgets what ends with a context. Stream-ordered memory belongs to its pool, and stays.
    pub(super) fn end_context(&mut self, id: ContextId, stack: &'static Stack) {
        self.contexts.retain(|_, context| context.id != id);
        self.events.retain(|_, event| event.context != id);
        // A primary context that comes back gets its default stream's number back.
        let is_primary = self.primaries.values().any(|primary| primary.id == id);
        self.streams.retain(|key, stream| {
            stream.context != id || (is_primary && matches!(key, StreamKey::Legacy(_)))
        });
        let held = |buffer: &&Buffer| buffer.new.context == id && buffer.new.stream.is_none();
        let held: Vec<_> = self.buffers.live().filter(held).copied().collect();
        for buffer in held {
            self.free(&buffer, stack);
        }
    }

    pub(super) fn unload(&mut self, id: ModuleId, stack: &'static Stack) {
        self.modules.retain(|_, module| module.id != id);
        // A kernel of unknown origin may have been this module's, and its handle may be reused.
        self.kernels
            .retain(|_, kernel| kernel.module.as_ref().is_some_and(|m| m.id != id));
        let found = self.lookups.remove(&id).unwrap_or_default();
        for kernel in found.kernels.values() {
            self.retire(Subject::Kernel(kernel.id));
        }
        for global in found.globals.into_values() {
            if let Some(&buffer) = self.buffers.get(global) {
                self.free(&buffer, stack);
            }
        }
    }

    pub(super) fn set_capture(&mut self, id: StreamId, graph: GraphId) {
        if let Some(stream) = self.streams.values_mut().find(|stream| stream.id == id) {
            stream.capture = Some(graph);
        }
    }

    pub(super) fn end_capture(&mut self, graph: GraphId) {
        let streams = self.streams.values_mut().map(|stream| &mut stream.capture);
        for capture in streams.chain(self.events.values_mut().map(|event| &mut event.capture)) {
            capture.take_if(|captured_in| *captured_in == graph);
        }
    }

    pub(super) fn free(&mut self, buffer: &Buffer, stack: &'static Stack) {
        self.buffers.free(buffer, stack);
        self.retire(Subject::Buffer(buffer.new.buffer));
        self.layouts.remove(&buffer.new.buffer);
    }
}

impl Names for Model {
    fn name(&self, subject: Subject) -> Option<&str> {
        self.names.get(&subject).map(|name| &**name)
    }
}
