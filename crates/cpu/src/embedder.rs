//! How the backend speaks to the outside: it has no console or files of its own.

use std::any::Any;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use arc_swap::ArcSwap;
use ocannl_debug_ptx as ptx;
use ocannl_debug_sys::abi::{CUcontext, CUdevice, CUstream, Status};
use ocannl_debug_sys::image;

/// The embedder's own record of a driver call, which the backend keeps with the work it led to.
pub type Cause = Option<Arc<dyn Any + Send + Sync>>;

/// Hears what a status code cannot say. Only [`Self::cause`] is called with the backend locked.
pub trait Embedder: Send + Sync {
    /// The driver call that this thread is in.
    fn cause(&self) -> Cause {
        None
    }

    /// Runs a kernel, each time that a stream or a graph gets to it, and tells of its fault.
    fn execute(
        &self,
        origin: &LaunchCause,
        program: &ptx::Program,
        launch: &ptx::Launch,
        memory: &dyn ptx::Memory,
    ) -> ptx::Outcome;

    /// A copy or fill that has a cause has just written one contiguous row. An end is `None` when
    /// it is pageable memory, or a fill's source.
    fn moved(&self, _submitted: &Cause, _from: Option<u64>, _to: Option<u64>, _bytes: u64) {}

    /// A call is about to fail, for this reason.
    fn notice(&self, notice: &Notice);

    /// What one launch wrote with `printf`, at the point where a GPU's driver would flush it.
    fn printed(&self, _origin: &LaunchCause, text: &[u8]) {
        // SAFETY: a null stream flushes every stream, which keeps a C program's own output first.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let mut stdout = io::stdout().lock();
        let _ = stdout.write_all(text).and_then(|()| stdout.flush());
    }
}

/// Which launch a fault or some output came from.
#[derive(Clone, Debug)]
pub struct LaunchCause {
    /// The kernel's name, as in the PTX.
    pub kernel: Arc<str>,
    /// The device of the stream's context.
    pub device: CUdevice,
    /// The stream's context.
    pub context: CUcontext,
    /// The stream. It is never null: a default stream appears as its special handle.
    pub stream: CUstream,
    /// The call that gave the arguments: the launch, or what made the graph's node.
    pub described: Cause,
    /// The call that put it in the stream: the launch, or `cuGraphLaunch`.
    pub submitted: Cause,
}

/// Why a call fails. What is unsupported is said only once.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Notice {
    /// The function or feature of this name is not implemented.
    #[error("the cpu backend does not implement {0}; the call returns CUDA_ERROR_NOT_SUPPORTED")]
    Unsupported(String),
    /// The program asked for one of the driver's private tables.
    #[error(
        "this program uses NVIDIA's CUDA runtime (cudart) or a library built on it, which needs private \
         parts of NVIDIA's driver"
    )]
    NeedsRuntime,
    /// A module has no PTX to run.
    #[error("the cpu backend runs only PTX, and {0}")]
    MachineCode(image::Error),
    /// A module could not be loaded or linked.
    #[error("cannot load the module: {reason}")]
    BadModule {
        /// What the call returns.
        status: Status,
        /// What is wrong and where, as in the compiler's log.
        reason: String,
    },
    /// A kernel uses something that the executor lacks.
    #[error("kernel `{kernel}` cannot run on the cpu backend: {reason}")]
    UnsupportedKernel {
        /// The kernel's name, as in the PTX.
        kernel: Arc<str>,
        /// The instruction and its line.
        reason: String,
        /// The family of that instruction. Only the first kernel of each kind is told of.
        kind: String,
    },
    /// A launch broke a limit.
    #[error("the launch of `{kernel}` was rejected: {reason}")]
    RejectedLaunch {
        /// The kernel's name, as in the PTX.
        kernel: Arc<str>,
        /// The limit, and the value that broke it.
        reason: String,
    },
    /// A copy or fill that was valid when it was queued or put in a graph no longer is.
    #[error("{0} touched memory that had been freed by the time that it ran")]
    BadCopy(String),
    /// A kernel used the registered memory at this address.
    #[error(
        "a kernel used the host memory that was registered at {0:#x}, which the program has freed \
         since. Call cuMemHostUnregister first"
    )]
    Unmapped(u64),
}

impl Notice {
    /// Whether `self` would tell the user nothing new after `earlier`.
    pub(super) fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::MachineCode(_), Self::MachineCode(_)) => true,
            (Self::UnsupportedKernel { kind, .. }, Self::UnsupportedKernel { kind: told, .. }) => {
                kind == told
            }
            _ => self == earlier,
        }
    }
}

/// The embedder until another is configured.
struct Stderr;

impl Embedder for Stderr {
    fn notice(&self, notice: &Notice) {
        let _ = writeln!(io::stderr(), "ocannl-debug: {notice}");
    }

    fn execute(
        &self,
        _origin: &LaunchCause,
        program: &ptx::Program,
        launch: &ptx::Launch,
        memory: &dyn ptx::Memory,
    ) -> ptx::Outcome {
        let outcome = program.launch(launch, memory);
        if let Some(fault) = &outcome.fault {
            let _ = writeln!(
                io::stderr(),
                "ocannl-debug: {}: {fault}",
                super::status_of(&fault.kind)
            );
        }
        outcome
    }
}

static EMBEDDER: LazyLock<ArcSwap<Arc<dyn Embedder>>> =
    LazyLock::new(|| ArcSwap::from_pointee(Arc::new(Stderr)));

pub(super) fn install(embedder: Arc<dyn Embedder>) {
    EMBEDDER.store(Arc::new(embedder));
}

pub(super) fn current() -> Arc<dyn Embedder> {
    Arc::clone(&EMBEDDER.load_full())
}
