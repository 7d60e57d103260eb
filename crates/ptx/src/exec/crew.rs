//! Host threads that help with a launch, and sleep between launches.
//!
//! Waking a thread costs a fraction of starting one. A sleeping helper holds no lock and runs no
//! code, so the process can exit around it, and a forked child starts helpers of its own.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

/// Any more helpers end with their launch.
const KEPT_HELPERS: usize = 256;
/// Helpers mostly end within this time of their leader, which is less than sleeping would cost it.
const LINGER: Duration = Duration::from_micros(50);

/// It must not unwind.
type Task<'a> = &'a (dyn Fn() + Sync);

/// A helper reads this for as long as it works. It is emptied when the task is withdrawn.
type Offer = Arc<RwLock<Option<Task<'static>>>>;

/// Dropping it ends its thread.
struct Helper {
    offers: Sender<Offer>,
    thread: JoinHandle<()>,
}

/// The helpers that have no launch, and the process that their threads are in.
static ASLEEP: Mutex<(u32, Vec<Helper>)> = Mutex::new((0, Vec::new()));

/// Gives up on a lock that is held, since after a fork its holder may not exist.
fn with_sleepers<R>(visit: impl FnOnce(&mut Vec<Helper>) -> R) -> Option<R> {
    let process = std::process::id();
    let (owner, helpers) = &mut *ASLEEP.try_lock()?;
    if std::mem::replace(owner, process) != process {
        std::mem::forget(std::mem::take(helpers));
    }
    Some(visit(helpers))
}

fn start_helper() -> Option<Helper> {
    let (offers, received) = channel::<Offer>();
    let serve = move || {
        for offer in received {
            let task = offer.read();
            task.iter().for_each(|task| task());
        }
    };
    let thread = std::thread::Builder::new().name("ocannl-cpu".into());
    let thread = thread.spawn(serve).ok()?;
    Some(Helper { offers, thread })
}

/// Lets `thread` run wherever the calling thread may, except where that is now. Linux often wakes a
/// thread on its waker's core, where it then waits for milliseconds while another core is idle.
#[cfg(target_os = "linux")]
fn steer_away(thread: &JoinHandle<()>) {
    use std::os::unix::thread::JoinHandleExt;
    // SAFETY: zero is an empty set, each call gets the set's true size, and the handle keeps the
    // thread's identity valid.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        let size = size_of_val(&cores);
        if libc::sched_getaffinity(0, size, &mut cores) == 0 {
            if libc::CPU_COUNT(&cores) > 1
                && let own @ 0..libc::CPU_SETSIZE = libc::sched_getcpu()
            {
                libc::CPU_CLR(own as usize, &mut cores);
            }
            libc::pthread_setaffinity_np(thread.as_pthread_t() as _, size, &cores);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn steer_away(_: &JoinHandle<()>) {}

/// The helpers of one launch.
pub struct Crew<'a> {
    task: Task<'a>,
    offer: Option<Offer>,
    helpers: Vec<Helper>,
}

impl Crew<'_> {
    /// Calls `lead`, which may hire helpers that each run `task` once. Those that have not begun by
    /// the time that it ends never do, and the others are waited for.
    pub fn with<R>(task: Task<'_>, lead: impl FnOnce(&mut Crew<'_>) -> R) -> R {
        lead(&mut Crew {
            task,
            offer: None,
            helpers: Vec::new(),
        })
    }

    /// Hires until there are `count` helpers, or the host refuses a thread.
    pub fn grow_to(&mut self, count: usize) {
        while self.helpers.len() < count
            && let Some(helper) = with_sleepers(Vec::pop).flatten().or_else(start_helper)
        {
            // SAFETY: the crew is dropped before `with` returns, and then no helper can reach the task.
            let task = unsafe { std::mem::transmute::<Task<'_>, Task<'static>>(self.task) };
            let offer = self
                .offer
                .get_or_insert_with(|| Arc::new(Some(task).into()));
            steer_away(&helper.thread);
            if helper.offers.send(offer.clone()).is_ok() {
                self.helpers.push(helper);
            }
        }
    }
}

impl Drop for Crew<'_> {
    fn drop(&mut self) {
        let Some(offer) = &self.offer else { return };
        let start = Instant::now();
        while offer.try_write().is_none() && start.elapsed() < LINGER {
            std::hint::spin_loop();
        }
        *offer.write() = None;
        with_sleepers(|asleep| {
            asleep.append(&mut self.helpers);
            asleep.truncate(KEPT_HELPERS);
        });
    }
}
