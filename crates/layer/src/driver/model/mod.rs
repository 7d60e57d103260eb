//! What the program holds, as far as we saw: buffers, contexts, streams, events, code and graphs.
//!
//! The lock is held only for lookups and updates, never across a call of the backend.

mod buffers;
mod code;
mod parts;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::thread::ThreadId;

use ocannl_debug_core::glob::KernelName;
use ocannl_debug_sys::abi::{CUcontext, CUdevice, CUevent, CUstream, KernelHandle};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{
    BufferId, ContextId, EventId, GraphId, Layout, MemoryKind, ModuleId, Names, StreamId, Subject,
};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

pub use buffers::{Buffer, Buffers, Owner};
pub use code::{Kernel, Module, Parameter};
pub use parts::Ranges;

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
    pub(super) kernels: FxHashMap<usize, (Arc<Kernel>, KernelHandle)>,
    /// The same for those that have only been listed, each with the handle of its module.
    pub(super) listed: FxHashMap<usize, (usize, KernelHandle)>,
    /// The functions of cuBLAS and cuRAND that have given the device work.
    pub(super) library_functions: FxHashMap<&'static str, Arc<Kernel>>,
    /// The handles of kernels that were unloaded, about which the driver must not be asked.
    pub(super) stale: FxHashSet<usize>,
    pub(super) lookups: FxHashMap<ModuleId, Lookups>,
    /// By `CUgraph` or `CUgraphExec`.
    pub(super) graphs: FxHashMap<usize, GraphId>,
    /// How many of those stand for each graph.
    graph_handles: FxHashMap<GraphId, usize>,
    /// The capture that each stream is in, or in which each event was last recorded.
    pub(super) captures: FxHashMap<Subject, GraphId>,
    pub(super) counts: Counts,
    names: FxHashMap<Subject, Box<str>>,
    /// For the kernels whose names are too long for the console.
    short_names: FxHashMap<Subject, Box<str>>,
    retired: VecDeque<Subject>,
    layouts: FxHashMap<BufferId, Layout>,
}

/// What was looked up in a module, by name.
#[derive(Default)]
pub(super) struct Lookups {
    pub kernels: FxHashMap<Box<str>, Arc<Kernel>>,
    pub globals: FxHashMap<Box<str>, BufferId>,
    /// Its own handles, and those of its kernels.
    pub modules: FxHashSet<usize>,
    pub handles: FxHashSet<usize>,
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
}

#[derive(Clone, Copy)]
pub(super) struct Event {
    pub id: EventId,
    pub context: ContextId,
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

    /// Whether any has one.
    pub fn has_layouts(&self) -> bool {
        !self.layouts.is_empty()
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
        self.graph_handles.contains_key(&id)
    }

    /// Has `handle` stand for a graph, or for none.
    pub(super) fn set_graph(&mut self, handle: usize, graph: Option<GraphId>) {
        if let Some(old) = self.graphs.remove(&handle)
            && let Some(count @ 2..) = self.graph_handles.remove(&old)
        {
            self.graph_handles.insert(old, count - 1);
        }
        if let Some(graph) = graph {
            self.graphs.insert(handle, graph);
            *self.graph_handles.entry(graph).or_default() += 1;
        }
    }

    pub(super) fn capture_of(&self, subject: Subject) -> Option<GraphId> {
        self.captures.get(&subject).copied()
    }

    pub(super) fn add_module(&mut self, handle: usize, module: Arc<Module>) {
        self.lookups
            .entry(module.id)
            .or_default()
            .modules
            .insert(handle);
        self.modules.insert(handle, module);
    }

    pub(super) fn add_kernel(&mut self, handle: KernelHandle, kernel: Arc<Kernel>) {
        let module = kernel.module.as_ref().map_or(ModuleId::UNKNOWN, |it| it.id);
        self.lookups
            .entry(module)
            .or_default()
            .handles
            .insert(handle.address());
        self.kernels.insert(handle.address(), (kernel, handle));
    }

    /// The device of a live context.
    pub fn device_of(&self, id: ContextId) -> Option<CUdevice> {
        self.contexts
            .values()
            .find(|context| context.id == id)
            .map(|context| context.device)
    }

    pub(super) fn set_name(&mut self, subject: Subject, name: &str) {
        if let (Subject::Kernel(_), Cow::Owned(short)) = (subject, KernelName::from(name).short()) {
            self.short_names.insert(subject, short.into());
        }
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
            self.short_names.remove(&oldest);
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
        })
    }

    /// Forgets what ends with a context. Stream-ordered memory and that of `cuMemMap` belong to none, and stay.
    pub(super) fn end_context(&mut self, id: ContextId, stack: &'static Stack) {
        self.contexts.retain(|_, context| context.id != id);
        self.events.retain(|_, event| event.context != id);
        // A primary context that comes back gets its default stream's number back.
        let is_primary = self.primaries.values().any(|primary| primary.id == id);
        self.streams.retain(|key, stream| {
            stream.context != id || (is_primary && matches!(key, StreamKey::Legacy(_)))
        });
        let held = |buffer: &&Buffer| {
            let is_mapped = buffer.is_mapping && buffer.new.kind == MemoryKind::Device;
            buffer.new.context == id && buffer.new.stream.is_none() && !is_mapped
        };
        let held: Vec<_> = self.buffers.live().filter(held).copied().collect();
        for buffer in held {
            self.free(&buffer, stack);
        }
    }

    pub(super) fn unload(&mut self, id: ModuleId, stack: &'static Stack) {
        let found = self.lookups.remove(&id).unwrap_or_default();
        // A kernel of unknown origin may have been this module's, and its handle may be reused.
        let strays = self.lookups.remove(&ModuleId::UNKNOWN).unwrap_or_default();
        // Another thread may have been given a handle since the driver unloaded it.
        let is_own = |module: &Arc<Module>| module.id == id;
        for handle in &found.modules {
            if self.modules.get(handle).is_some_and(is_own) {
                self.modules.remove(handle);
            }
        }
        for handle in found.handles.iter().chain(&strays.handles) {
            self.listed.remove(handle);
            if self
                .kernels
                .get(handle)
                .is_some_and(|it| it.0.module.as_ref().is_none_or(is_own))
            {
                self.kernels.remove(handle);
            }
        }
        if self.stale.len() > REMEMBERED {
            self.stale.clear();
        }
        self.stale.extend(found.handles);
        for kernel in found.kernels.values() {
            self.retire(Subject::Kernel(kernel.id));
        }
        for global in found.globals.into_values() {
            if let Some(&buffer) = self.buffers.get(global) {
                self.free(&buffer, stack);
            }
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
        let short = self.short_names.get(&subject);
        short
            .or_else(|| self.names.get(&subject))
            .map(|name| &**name)
    }
}
