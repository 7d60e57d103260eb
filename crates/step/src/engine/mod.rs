//! The debugger's side within the program: it takes over the launches that may stop.
//!
//! Stepping is slow, so a launch in which no breakpoint has code first runs at full speed under a screen. Only if it
//! may have a fault, a finding or a watched write is it undone, and run again step by step.

mod answers;
mod findings;
mod frames;
mod motion;
mod points;
mod search;
mod session;

use std::ops::{ControlFlow, Range};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use ocannl_debug_core::glob::Glob;
use ocannl_debug_layer::execution::{self, Execution};
use ocannl_debug_ptx::{Footprint, KernelObserver, Memory, Outcome, Position, Screening};
use parking_lot::Mutex;

use crate::code::Sources;
use crate::protocol::{Choice, Link, Order, Wishes};
use points::Points;
use session::Session;

/// Has every launch ask the debugger what it wants, if a debugger has started this program.
pub fn install() {
    if execution::stepper_socket().is_some() {
        execution::set_stepper(take_over);
    }
}

/// What the debugger wants of one launch, and the way to talk to it.
struct Client {
    link: Link,
    wishes: Wishes,
    is_gone: bool,
}

impl Client {
    /// Takes in new wishes, and returns whether there were any.
    fn poll(&mut self) -> bool {
        let mut has_news = false;
        while !self.is_gone {
            match self.link.poll() {
                Ok(Some(Order::Wish(wishes))) => (self.wishes, has_news) = (wishes, true),
                Ok(_) => break,
                Err(_) => self.is_gone = true,
            }
        }
        has_news
    }
}

impl Choice {
    fn picks(&self, run: &Execution<'_>) -> bool {
        let is_named = |glob: &String| run.is_named(|name| Glob::new(glob).picks(name));
        self.kernel.iter().all(is_named) && self.launch.is_none_or(|it| it == run.number)
    }
}

/// With no debugger left to ask, a launch runs as if there had never been one.
fn take_over(run: &Execution<'_>) -> Option<Outcome> {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    let mut link = Link::new(UnixStream::connect(execution::stepper_socket()?).ok()?);
    let Order::Wish(wishes) = link.receive().ok()? else {
        return None;
    };
    if (wishes.first.as_ref()).is_some_and(|it| !wishes.pause && !it.picks(run)) {
        return None;
    }
    let run = &Execution {
        program: run.program.for_stepping(),
        ..*run
    };
    let code = OnceLock::new();
    let mut sources = Sources::new(run, &code)?;
    let mut points = Points::new(LAUNCHES.fetch_add(1, Ordering::Relaxed));
    points.bind(&wishes, run, &mut sources, &link);
    let client = Client {
        link,
        wishes,
        is_gone: false,
    };
    let runner = |memory: &dyn Memory, checks: &mut dyn KernelObserver| {
        let Wishes {
            first,
            pause,
            at_ends,
            ..
        } = &client.wishes;
        let stops_at_entry = first.is_some() || *pause;
        let must_step = stops_at_entry || *at_ends || points.has_breakpoints();
        let client = Mutex::new(client);
        let screened = (!must_step).then(|| screen(run, memory, checks, &client, &points));
        screened.flatten().unwrap_or_else(|| {
            run.program
                .launch_stepped(run.launch, memory, checks, |stepper| {
                    Session::new(run, stepper, client.into_inner(), sources, points)
                        .serve(stops_at_entry)
                })
        })
    };
    Some(execution::execute_by(run, Some(Box::new(runner))))
}

/// The outcome of a launch, unless it has to be stepped after all.
fn screen(
    run: &Execution<'_>,
    memory: &dyn Memory,
    checks: &mut dyn KernelObserver,
    client: &Mutex<Client>,
    points: &Points,
) -> Option<Outcome> {
    let watch = |_: &[Position]| {
        let mut client = client.lock();
        client.poll();
        match client.wishes.pause {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    };
    let mut veto = Veto {
        checks,
        client,
        watched: points.watched_bytes().collect(),
    };
    execution::attempt_screened(run, memory, Some(&watch), &mut veto)
}

/// Adds the debugger's own reasons for undoing a screened launch to those of the checks.
struct Veto<'a> {
    checks: &'a mut dyn KernelObserver,
    client: &'a Mutex<Client>,
    watched: Vec<Range<u64>>,
}

impl KernelObserver for Veto<'_> {
    fn screen(&self, screening: &mut Screening) -> bool {
        self.checks.screen(screening)
    }

    fn accepts(&self, footprint: &Footprint) -> bool {
        let is_written = |it: &Range<u64>| footprint.changed.intersects(it.clone());
        !self.client.lock().wishes.pause
            && !self.watched.iter().any(is_written)
            && self.checks.accepts(footprint)
    }

    fn screened(&mut self, footprint: &Footprint) {
        self.checks.screened(footprint);
    }

    fn launch_end(&mut self, outcome: &mut Outcome) {
        self.checks.launch_end(outcome);
    }
}
