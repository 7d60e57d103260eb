//! Every object of the driver, and the lock that a call holds on them.
//!
//! A handle is a number that is never used twice and never dereferenced, so a stale or made-up
//! one is simply not found. The lock is released while work runs and while a call waits.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};

use ocannl_debug_core::guest::Process;
use ocannl_debug_sys::abi::*;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::Result;
use super::array::{CudaArray, Mipmap};
use super::capture::Captures;
use super::context::Context;
use super::device::{Device, Options};
use super::embedder::{self, Notice};
use super::event::Event;
use super::executable::Instance;
use super::graph::Graphs;
use super::jit::Linker;
use super::memory::{Pool, VirtualMemory};
use super::module::{Library, LibraryKernel, LoadedKernel, Module};
use super::queue::Queue;
use super::stream::{Attributes, Stream};
use super::user_object::Owned;

#[derive(Default)]
pub struct State {
    pub options: Options,
    /// Empty until `cuInit`.
    pub devices: Vec<Device>,
    pub contexts: FxHashMap<CUcontext, Context>,
    /// What lies beneath each thread's current context.
    pub context_stacks: FxHashMap<ThreadId, Vec<CUcontext>>,
    pub streams: FxHashMap<CUstream, Stream>,
    pub stream_attributes: FxHashMap<Stream, Attributes>,
    pub events: FxHashMap<CUevent, Event>,
    pub modules: FxHashMap<CUmodule, Module>,
    pub functions: FxHashMap<CUfunction, LoadedKernel>,
    pub libraries: FxHashMap<CUlibrary, Library>,
    pub kernels: FxHashMap<CUkernel, LibraryKernel>,
    pub linkers: FxHashMap<CUlinkState, Linker>,
    pub pools: FxHashMap<CUmemoryPool, std::sync::Arc<Pool>>,
    pub virtual_memory: VirtualMemory,
    pub arrays: FxHashMap<Opaque, CudaArray>,
    pub mipmaps: FxHashMap<Opaque, Mipmap>,
    /// The user objects that the program itself refers to.
    pub user_objects: Owned,
    pub graphs: Graphs,
    pub instances: FxHashMap<CUgraphExec, Instance>,
    pub captures: Captures,
    pub queue: Queue,
    said_once: Vec<Notice>,
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// The process that called `cuInit`.
pub static INITIALIZED_IN: OnceLock<Process> = OnceLock::new();

pub fn configure(options: Options) {
    STATE.lock().options = options;
}

/// A number that has not been given out before.
pub fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A new handle. It looks like a pointer, and is far from any small integer passed by mistake.
pub fn fresh_handle() -> usize {
    0xC0DA_0000_0000 + fresh_id() as usize * 16
}

impl State {
    /// Whether this thread may use the driver at all.
    pub fn usable(&self) -> Result {
        if self.devices.is_empty() {
            Err(Status::NOT_INITIALIZED)
        } else if IN_HOST_FUNCTION.get() {
            Err(Status::NOT_PERMITTED)
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadId(pub u64);

// None of the backend's thread-locals has a destructor, so the program's own can still call us.
thread_local! {
    static THREAD_ID: ThreadId = ThreadId(fresh_id());
    pub static IN_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

impl ThreadId {
    pub fn current() -> Self {
        THREAD_ID.with(|id| *id)
    }
}

/// The state, locked for one call.
pub struct Cpu {
    /// `None` only inside [`Self::unlocked`].
    state: Option<MutexGuard<'static, State>>,
    pub function: Function,
}

impl Cpu {
    pub fn lock(function: Function) -> Self {
        Self {
            state: Some(STATE.lock()),
            function,
        }
    }

    /// Lets other threads in while `work` runs. Anything may have changed afterwards.
    pub fn unlocked<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.state = None;
        let result = work();
        self.state = Some(STATE.lock());
        result
    }

    /// Lets other threads in until `signal` is notified.
    pub fn sleep(&mut self, signal: &Condvar) {
        self.state.iter_mut().for_each(|state| signal.wait(state));
    }

    pub fn say(&mut self, notice: Notice) {
        self.unlocked(|| embedder::current().notice(&notice));
    }

    pub fn say_once(&mut self, notice: Notice) {
        if !self.said_once.iter().any(|earlier| notice.repeats(earlier)) {
            self.said_once.push(notice.clone());
            self.say(notice);
        }
    }

    /// Reports that a part of the function being called is missing.
    pub fn unsupported(&mut self, feature: &str) -> Status {
        self.say_once(Notice::Unsupported(format!(
            "{feature} in {}",
            self.function.name()
        )));
        Status::NOT_SUPPORTED
    }

    /// Reports that the function being called is missing.
    pub fn unimplemented(&mut self) -> Status {
        self.say_once(Notice::Unsupported(self.function.symbol().into()));
        Status::NOT_SUPPORTED
    }
}

impl Deref for Cpu {
    type Target = State;

    fn deref(&self) -> &State {
        self.state.as_ref().expect("the state is locked")
    }
}

impl DerefMut for Cpu {
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("the state is locked")
    }
}
