//! What a stream can be asked to do. All of it runs without the driver's lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ocannl_debug_ptx::between_screens;
use ocannl_debug_sys::abi::*;

use super::conditional::{Conditional, Switch};
use super::embedder::{self, Cause, LaunchCause, Notice};
use super::launch::Launch;
use super::memory::{self, Allocation, Fill, GraphAllocation, Row, Transfer, Word};
use super::native::{self, NativeWork};
use super::resources::Resources;
use super::state::IN_HOST_FUNCTION;
use super::stream::Stream;
use super::user_object::UserObject;

#[derive(Clone)]
pub enum Work {
    Nothing,
    Launch(Arc<Launch>),
    Native(Arc<dyn NativeWork>),
    Copy(Box<Transfer>),
    Fill(Fill),
    Host(HostFunction),
    /// Notes the time, for an event.
    Stamp(Arc<OnceLock<Instant>>),
    Allocate(Arc<GraphAllocation>),
    Free(Arc<Allocation>),
    WaitValue(Word, Condition),
    Conditional(Conditional),
    /// Gives a conditional handle its default value.
    Reset(Arc<Switch>),
    /// Keeps user objects alive until the work before it is done.
    Keep(Vec<Arc<UserObject>>),
}

/// Where some work runs.
pub struct Setting {
    pub stream: Stream,
    /// The context's fault so far.
    pub fault: Option<Status>,
    pub peers: Vec<CUcontext>,
    pub resources: Arc<Resources>,
    pub threads: usize,
    pub submitted: Cause,
}

impl Setting {
    fn moved(&self, row: Row) {
        if self.submitted.is_some() {
            embedder::current().moved(&self.submitted, row.from, row.to, row.bytes);
        }
    }
}

/// What some work leaves to its context.
#[derive(Default)]
pub struct Effects {
    pub fault: Option<Status>,
    pub printed: Vec<(LaunchCause, Vec<u8>)>,
}

impl Effects {
    pub fn fault(status: Status) -> Self {
        Self {
            fault: Some(status),
            printed: Vec::new(),
        }
    }
}

impl Work {
    /// Whether it might not finish until the thread that submits it has gone on.
    pub fn may_wait_for_host(&self) -> bool {
        matches!(self, Self::Host(_) | Self::WaitValue(..))
    }

    pub fn run(self, setting: &Setting) -> Effects {
        match self {
            Self::Nothing => {}
            Self::Stamp(time) => _ = time.set(Instant::now()),
            Self::Allocate(memory) => memory.allocation.set_live(true),
            Self::Free(allocation) => memory::free(&allocation),
            Self::Reset(switch) => switch.reset(),
            Self::Keep(objects) => drop(objects),
            Self::Host(function) => function.call(setting.fault),
            _ if setting.fault.is_some() => {}
            Self::Launch(launch) => return launch.run(setting),
            Self::Native(work) => return native::run(&*work, setting),
            Self::Conditional(conditional) => return conditional.run(setting),
            Self::Copy(transfer) => {
                return checked("a copy", transfer.run(|row| setting.moved(row)));
            }
            Self::Fill(fill) => return checked("a fill", fill.run(|row| setting.moved(row))),
            Self::WaitValue(word, condition) => {
                return checked("a wait", condition.wait(word, &setting.resources));
            }
        }
        Effects::default()
    }
}

fn checked(what: &str, result: super::Result) -> Effects {
    if result.is_ok() {
        return Effects::default();
    }
    embedder::current().notice(&Notice::BadCopy(what.into()));
    Effects::fault(Status::ILLEGAL_ADDRESS)
}

/// A function of the program's, with the address of its argument.
#[derive(Clone, Copy)]
pub enum HostFunction {
    Plain(unsafe extern "C" fn(*mut c_void), usize),
    /// From `cuStreamAddCallback`. Unlike a plain one, it is still called after a fault.
    Callback(
        unsafe extern "C" fn(CUstream, Status, *mut c_void),
        CUstream,
        usize,
    ),
}

impl HostFunction {
    pub fn plain(function: CUhostFn, data: *mut c_void) -> super::Result<Self> {
        Ok(Self::Plain(
            function.ok_or(Status::INVALID_VALUE)?,
            data as usize,
        ))
    }

    pub fn call(self, fault: Option<Status>) {
        IN_HOST_FUNCTION.set(true);
        match self {
            Self::Plain(..) if fault.is_some() => {}
            // SAFETY: the program gave us the function to be called with this argument.
            Self::Plain(function, data) => unsafe { function(data as *mut c_void) },
            // SAFETY: likewise.
            Self::Callback(function, stream, data) => unsafe {
                function(
                    stream,
                    fault.unwrap_or(Status::SUCCESS),
                    data as *mut c_void,
                )
            },
        }
        IN_HOST_FUNCTION.set(false);
    }
}

/// What `cuStreamWaitValue` waits for.
#[derive(Clone, Copy)]
pub enum Condition {
    /// By a cyclic comparison, so that a counter may wrap around.
    AtLeast(u64),
    Equal(u64),
    AnySet(u64),
    /// A bit is clear both in the word and in this value.
    AnyClear(u64),
}

impl Condition {
    fn holds_for(self, word: Word) -> super::Result<bool> {
        let (now, unused_bits) = (word.read()?, 64 - 8 * word.size);
        Ok(match self {
            Self::AtLeast(value) => (now.wrapping_sub(value) << unused_bits) as i64 >= 0,
            Self::Equal(value) => now == value,
            Self::AnySet(value) => now & value != 0,
            Self::AnyClear(value) => !(now | value) << unused_bits != 0,
        })
    }

    /// A fault ends the wait too, as the work that was to write the value will never run.
    fn wait(self, word: Word, resources: &Resources) -> super::Result {
        while !resources.has_faulted.load(Relaxed) {
            // A screened launch may yet undo what the first look sees. The second holds up other launches, so it
            // is taken only once the value seems to be there.
            if self.holds_for(word)? && between_screens(|| self.holds_for(word))? {
                break;
            }
            std::thread::sleep(Duration::from_micros(50));
        }
        Ok(())
    }
}
