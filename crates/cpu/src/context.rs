//! Contexts: what they own, which one is current, and the fault that ends one.

use std::cell::Cell;
use std::mem;
use std::sync::Arc;

use ocannl_debug_sys::abi::*;

use super::embedder::{self, LaunchCause};
use super::resources::Resources;
use super::state::{Cpu, State, ThreadId, fresh_id};
use super::{Result, memory};

/// The initial value of each `CUlimit`: stack size, `printf` buffer, `malloc` heap, depth and
/// count of nested launches, L2 fetch granularity, persisting L2 size.
const DEFAULT_LIMITS: [usize; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];

pub const MALLOC_HEAP_SIZE: u32 = 2;

pub struct Context {
    pub id: u64,
    pub device: CUdevice,
    pub flags: u32,
    pub limits: [usize; DEFAULT_LIMITS.len()],
    pub cache_config: u32,
    /// The contexts whose memory this one's kernels may use.
    pub peers: Vec<CUcontext>,
    /// The first fault. No work runs after it.
    pub fault: Option<Status>,
    /// On a GPU a launch returns before its kernel faults, and programs count on the calls right
    /// after it to succeed. So only once a wait has returned the fault does every call do so.
    fault_seen: bool,
    /// What kernels have printed since the last flush.
    pub output: Vec<(LaunchCause, Vec<u8>)>,
    pub has_printed: bool,
    pub resources: Arc<Resources>,
}

impl Context {
    pub fn new(device: CUdevice, flags: u32) -> Self {
        let resources = Arc::<Resources>::default();
        (resources.heap).resize(DEFAULT_LIMITS[MALLOC_HEAP_SIZE as usize] as u64);
        Self {
            resources,
            id: fresh_id(),
            device,
            flags,
            limits: DEFAULT_LIMITS,
            cache_config: 0,
            peers: Vec::new(),
            fault: None,
            fault_seen: false,
            output: Vec::new(),
            has_printed: false,
        }
    }
}

thread_local! {
    /// The top of the thread's stack of contexts, or null.
    pub static CURRENT: Cell<CUcontext> = const { Cell::new(CUcontext(0)) };
}

impl State {
    /// The context, whether or not it has faulted.
    pub fn context(&mut self, handle: CUcontext) -> Result<&mut Context> {
        self.usable()?;
        let was_destroyed = handle.0 != 0 && handle == CURRENT.get();
        let missing = if was_destroyed {
            Status::CONTEXT_IS_DESTROYED
        } else {
            Status::INVALID_CONTEXT
        };
        self.contexts.get_mut(&handle).ok_or(missing)
    }

    /// The context, unless the program has already been told of a fault in it.
    pub fn healthy(&mut self, handle: CUcontext) -> Result<&mut Context> {
        let context = self.context(handle)?;
        match context.fault {
            Some(fault) if context.fault_seen => Err(fault),
            _ => Ok(context),
        }
    }

    /// The thread's context, if it can be used.
    pub fn current(&mut self) -> Result<CUcontext> {
        let handle = CURRENT.get();
        self.healthy(handle).map(|_| handle)
    }

    /// Returns the context's fault, as every call that waits for or asks about work does.
    pub fn report_fault(&mut self, handle: CUcontext) -> Result {
        let context = self.context(handle)?;
        context.fault_seen = context.fault.is_some();
        context.fault.map_or(Ok(()), Err)
    }

    pub fn push_context(&mut self, handle: CUcontext) {
        let below = CURRENT.replace(handle);
        if below.0 != 0 {
            self.context_stacks
                .entry(ThreadId::current())
                .or_default()
                .push(below);
        }
    }

    pub fn pop_context(&mut self) -> CUcontext {
        let thread = ThreadId::current();
        let mut stack = self.context_stacks.remove(&thread).unwrap_or_default();
        let below = stack.pop().unwrap_or_default();
        if !stack.is_empty() {
            self.context_stacks.insert(thread, stack);
        }
        CURRENT.replace(below)
    }
}

impl Cpu {
    /// Waits for the work that has been submitted to any stream of the context.
    pub fn drain(&mut self, context: CUcontext) {
        let jobs = self.queue.last_jobs(context);
        self.wait_for(&jobs);
    }

    pub fn flush_output(&mut self, context: CUcontext) {
        if let Some(context) = self.contexts.get_mut(&context) {
            let output = mem::take(&mut context.output);
            self.print(output);
        }
    }

    fn print(&mut self, output: Vec<(LaunchCause, Vec<u8>)>) {
        if !output.is_empty() {
            self.unlocked(|| {
                let embedder = embedder::current();
                output
                    .iter()
                    .for_each(|(origin, text)| embedder.printed(origin, text));
            });
        }
    }

    /// Destroys the context and all that it owns. The caller has drained it.
    pub fn destroy_context(&mut self, handle: CUcontext) {
        let Some(context) = self.contexts.remove(&handle) else {
            return;
        };
        self.abandon_captures(|stream| stream.context == handle);
        self.streams.retain(|_, stream| stream.context != handle);
        self.stream_attributes
            .retain(|stream, _| stream.context != handle);
        self.events.retain(|_, event| event.context != handle);
        self.arrays.retain(|_, array| array.context != handle);
        self.mipmaps.retain(|_, mipmap| mipmap.context != handle);
        self.modules.retain(|_, module| module.context != handle);
        self.functions
            .retain(|_, function| function.context != handle);
        for library in self.libraries.values_mut() {
            library.modules.remove(&handle);
        }
        for other in self.contexts.values_mut() {
            other.peers.retain(|&peer| peer != handle);
        }
        memory::free_all_of(handle);
        self.print(context.output);
    }
}
