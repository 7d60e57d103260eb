//! The path of a call that someone listens to.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use ocannl_debug_sys::abi::{Function, Status};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{BufferId, Layout, Op, Subject};

use super::decode::{Decoder, Named};
use super::model::Buffer;
use super::{Call, CallObserver, Outcome, Proceed, model, routes};
use crate::failures;

thread_local! {
    /// The stack of the call in progress. While there is one, the calls which a driver makes of
    /// itself are not taken for the program's.
    static CURRENT: Cell<Option<&'static Stack>> = const { Cell::new(None) };
    static SKIP_WAITS: Cell<bool> = const { Cell::new(false) };
}

/// Decodes a call and passes it through the observers. `made` is the result of one that went
/// straight to the backend and did not succeed.
#[inline(never)]
pub(super) fn observed(
    function: Function,
    made: Option<Status>,
    forward: &dyn Fn(usize) -> Status,
    decode: &dyn Fn(&mut Decoder<'_>) -> Op,
) -> Status {
    if let Some(status) = made
        && (!status.is_failure() || routes::is_handed_over())
    {
        return status;
    }
    let Ok(Some(driver)) = catch_unwind(|| routes::connect(function)) else {
        return Status::NOT_INITIALIZED;
    };
    if function == Function::cuStreamWaitEvent && SKIP_WAITS.get() {
        return Status::SUCCESS;
    }
    let status = Cell::new(made);
    let call_once = || {
        let result = status
            .get()
            .unwrap_or_else(|| forward(driver.target(function)));
        status.set(Some(result));
        result
    };
    // A call that we make, or that NVRTC does, is not the program's.
    if CURRENT.get().is_some() || crate::nvrtc::is_running() {
        return call_once();
    }
    // In a forked child, a lock of ours may be held by a thread that is not there.
    if routes::INITIALIZED_IN
        .get()
        .is_some_and(|it| !it.is_current())
    {
        if call_once() == Status::NOT_INITIALIZED {
            _ = catch_unwind(|| failures::explain_fork(function));
        }
        return call_once();
    }
    // A panic of ours has been reported by the hook. The program's call goes ahead regardless.
    let _ = catch_unwind(AssertUnwindSafe(|| {
        let stack = Stack::capture();
        CURRENT.set(Some(stack));
        let mut decoder = Decoder::new(function, driver, stack);
        decoder.call.op = decode(&mut decoder);
        let (call, observers) = (&decoder.call, routes::observers());
        for (subject, name) in &decoder.names {
            observers
                .iter()
                .for_each(|observer| observer.named(*subject, name));
        }
        let commit = Cell::new(decoder.commit.take());
        pass_down(&observers, call, &|| {
            let start = call.elapsed.get().map(|_| Instant::now());
            let status = call_once();
            call.elapsed.set(start.map(|start| start.elapsed()));
            if let Some(commit) = commit.take().filter(|_| status.is_success()) {
                commit();
            }
            Outcome { status }
        });
    }));
    CURRENT.set(None);
    call_once()
}

fn pass_down(
    observers: &[Arc<dyn CallObserver>],
    call: &Call<'_>,
    backend: &dyn Fn() -> Outcome,
) -> Outcome {
    let tell = |observer: &Arc<dyn CallObserver>, proceed: Proceed<'_>| {
        let _ = catch_unwind(AssertUnwindSafe(|| observer.observe(call, proceed)));
    };
    let passed = observers.iter().take_while(|each| !each.wants(call));
    let (passed, rest) = observers.split_at(passed.count());
    let outcome = match rest.split_first() {
        None => backend(),
        Some((observer, rest)) => {
            let known = Cell::new(None);
            let proceed = || {
                let outcome = known
                    .get()
                    .unwrap_or_else(|| pass_down(rest, call, backend));
                known.set(Some(outcome));
                outcome
            };
            tell(observer, &proceed);
            known.get().unwrap_or_else(proceed)
        }
    };
    if outcome.status.is_failure() {
        for observer in passed.iter().rev() {
            tell(observer, &|| outcome);
        }
    }
    outcome
}

/// Where the program made the call that this thread is in, for code deep inside a backend.
pub fn current_stack() -> &'static Stack {
    CURRENT.get().unwrap_or_else(Stack::capture)
}

/// Runs `ask` with its stream waits dropped. cudarc tells a buffer's address only together with a
/// wait for the buffer's last writer, and an added wait could hide the very race being looked for.
pub fn without_waits<T>(ask: impl FnOnce() -> T) -> T {
    routes::follow_lifetimes();
    let before = SKIP_WAITS.replace(true);
    let answer = ask();
    SKIP_WAITS.set(before);
    answer
}

/// Gives an object of the program's a name, for every later output. Does nothing while no backend
/// is connected, as the object is then not one that we can see.
pub fn name(object: Named, name: &str) {
    if let Some(subject) = identify(object) {
        model().set_name(subject, name);
        routes::observers()
            .iter()
            .for_each(|observer| observer.named(subject, name));
    }
}

/// The live buffer that holds `address`, even if it was allocated while we were not looking.
pub fn buffer_at(address: u64) -> Option<Buffer> {
    identify(Named::Buffer(address))?;
    let buffers = &model().buffers;
    let is_live = |it: &&Buffer| it.freed_at.is_none();
    let whole = || buffers.allocation(address).filter(is_live);
    (buffers.holding(address).filter(is_live).or_else(whole)).copied()
}

/// Gives a buffer its type and shape, for every later output.
pub fn declare(buffer: BufferId, layout: Layout) {
    routes::observers()
        .iter()
        .for_each(|observer| observer.declared(buffer, &layout));
    model().set_layout(buffer, layout);
}

/// The number of an object of the program's.
pub fn identify(object: Named) -> Option<Subject> {
    let driver = routes::connected()?;
    routes::follow_lifetimes();
    Decoder::new(Function::cuInit, driver, Stack::capture()).subject(object)
}
