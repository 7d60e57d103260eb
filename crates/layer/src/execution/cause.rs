//! A driver call, kept for the work that it leads to. That may run much later and on another
//! thread: in a graph, or behind a host function.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread::ThreadId;

use ocannl_debug_sys::abi::Function;
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{ContextId, Launch, Op};
use smallvec::SmallVec;

use crate::driver::model::Kernel;
use crate::driver::order::Position;
use crate::driver::{Call, CallObserver, Proceed};

/// What outlives a [`Call`].
pub struct Cause {
    /// The function that the program called.
    pub function: Function,
    /// What it does.
    pub op: Op,
    /// Where it came from.
    pub stack: &'static Stack,
    /// The thread that made it.
    pub thread: ThreadId,
    /// The context of `op`'s stream.
    pub context: ContextId,
    /// The kernel that it launches or adds to a graph.
    pub kernel: Option<Arc<Kernel>>,
    /// That kernel's parameters.
    pub params: SmallVec<[u8; 64]>,
    /// Where its work stands among that of all streams, if it runs on the CPU and anyone follows
    /// their order.
    pub position: OnceLock<Position>,
    /// Whether the checks have followed it in a shadow run.
    pub is_shadowed: AtomicBool,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Cause>>> = const { RefCell::new(None) };
    static THREAD: ThreadId = std::thread::current().id();
}

impl Cause {
    /// The record of a call. Inside [`Causes`], everyone gets the same one.
    pub fn of(call: &Call<'_>) -> Arc<Self> {
        Self::current().unwrap_or_else(|| {
            let launch = call.launch();
            Arc::new(Self {
                function: call.function,
                op: call.op.clone(),
                stack: call.stack,
                thread: THREAD.with(|&id| id),
                context: call.context,
                kernel: launch.map(|launch| launch.kernel.clone()),
                params: launch
                    .map(|launch| SmallVec::from_slice(&launch.params))
                    .unwrap_or_default(),
                position: OnceLock::new(),
                is_shadowed: false.into(),
            })
        })
    }

    /// The call that this thread is in, if [`Causes`] has seen it.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok()?
    }

    /// What it does, or what the node that it adds to a graph will do.
    pub fn work(&self) -> &Op {
        match &self.op {
            Op::AddNode { node, .. } => node,
            op => op,
        }
    }

    /// The launch that it makes or adds to a graph.
    pub fn launch(&self) -> Option<&Launch> {
        match self.work() {
            Op::Launch(launch) => Some(launch),
            _ => None,
        }
    }

    /// The address at this offset among the kernel's parameters.
    pub fn pointer_at(&self, offset: u32) -> Option<u64> {
        let bytes = self.params.get(offset as usize..)?.first_chunk()?;
        Some(u64::from_le_bytes(*bytes))
    }
}

/// Makes each call that gives the device work its thread's [`Cause::current`].
pub struct Causes;

impl CallObserver for Causes {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let gives_work = matches!(
            call.op,
            Op::Launch(_)
                | Op::Copy(_)
                | Op::Fill(_)
                | Op::LaunchGraph { .. }
                | Op::AddNode { .. }
                | Op::Stream { .. }
        );
        if gives_work {
            let set = |cause| CURRENT.try_with(|current| current.replace(cause));
            let _ = set(Some(Cause::of(call)));
            proceed();
            let _ = set(None);
        }
    }
}
