//! NVTX's ranges, marks and names.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use ocannl_debug_core::logging::annotations;
use ocannl_debug_core::logging::calls::Scope;
use ocannl_debug_sys::abi::{CUevent, CUstream};
use parking_lot::Mutex;

use super::text::{self, narrow, of_event, wide};
use super::{Table, table};
use crate::driver::{self, Named};

/// How many ranges may be open on a thread, or between threads. A program may never end them.
const MOST_OPEN: usize = 1000;
/// The handle of the default domain.
const DEFAULT: usize = 0;

/// The tables of NVTX's core, each with its `NvtxCallbackModule`.
pub fn modules() -> [(u32, Table); 4] {
    let core = table! {
        1 nvtxMarkEx(event) => mark(DEFAULT, of_event(event));
        2 nvtxMarkA(text) => mark(DEFAULT, narrow(text));
        3 nvtxMarkW(text) => mark(DEFAULT, wide(text));
        4 nvtxRangeStartEx(event) => start(DEFAULT, of_event(event));
        5 nvtxRangeStartA(text) => start(DEFAULT, narrow(text));
        6 nvtxRangeStartW(text) => start(DEFAULT, wide(text));
        7 nvtxRangeEnd(range) => end(range);
        8 nvtxRangePushEx(event) => push(DEFAULT, of_event(event));
        9 nvtxRangePushA(text) => push(DEFAULT, narrow(text));
        10 nvtxRangePushW(text) => push(DEFAULT, wide(text));
        11 nvtxRangePop() => pop(DEFAULT);
        14 nvtxNameOsThreadA(id, text) => name_thread(id, narrow(text));
        15 nvtxNameOsThreadW(id, text) => name_thread(id, wide(text));
    };
    let driver = table! {
        5 nvtxNameCuStreamA(stream, text) => name_stream(stream, narrow(text));
        6 nvtxNameCuStreamW(stream, text) => name_stream(stream, wide(text));
        7 nvtxNameCuEventA(event, text) => name_event(event, narrow(text));
        8 nvtxNameCuEventW(event, text) => name_event(event, wide(text));
    };
    // The runtime's handles are the driver's. Its table lacks the two functions that name a context.
    let runtime = driver.iter().map(|&(index, it)| (index - 2, it)).collect();
    let domains = table! {
        1 nvtxDomainMarkEx(domain, event) => mark(domain, of_event(event));
        2 nvtxDomainRangeStartEx(domain, event) => start(domain, of_event(event));
        3 nvtxDomainRangeEnd(_domain, range) => end(range);
        4 nvtxDomainRangePushEx(domain, event) => push(domain, of_event(event));
        5 nvtxDomainRangePop(domain) => pop(domain);
        10 nvtxDomainRegisterStringA(_domain, text) => text::register(narrow(text));
        11 nvtxDomainRegisterStringW(_domain, text) => text::register(wide(text));
        12 nvtxDomainCreateA(text) => text::register(narrow(text));
        13 nvtxDomainCreateW(text) => text::register(wide(text));
    };
    [(1, core), (2, driver), (4, runtime), (5, domains)]
}

/// The ranges of the payload extension, either end of which may pair with a plain one. Their names are in
/// their payloads, which we do not read.
pub fn with_payloads() -> Table {
    table! {
        3 nvtxRangePushPayload(domain) => push(domain, "range".into());
        4 nvtxRangePopPayload(domain) => pop(domain);
        5 nvtxRangeStartPayload(domain) => start(domain, "range".into());
        6 nvtxRangeEndPayload(_domain, range) => end(range);
    }
}

fn in_domain(domain: usize, text: String) -> String {
    match domain {
        DEFAULT => text,
        _ => format!("{}: {text}", text::registered(domain)),
    }
}

fn mark(domain: usize, text: String) {
    annotations::mark(&in_domain(domain, text));
}

/// The ranges that may end on another thread, by number. They do not nest, so they are no scopes.
static STARTED: Mutex<BTreeMap<usize, String>> = Mutex::new(BTreeMap::new());

fn start(domain: usize, text: String) -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    let (number, name) = (COUNT.fetch_add(1, Relaxed), in_domain(domain, text));
    annotations::mark(&format!("{name} starts"));
    let mut started = STARTED.lock();
    started.insert(number, name);
    if started.len() > MOST_OPEN {
        started.pop_first();
    }
    number
}

fn end(number: usize) {
    let name = STARTED.lock().remove(&number);
    name.inspect(|name| annotations::mark(&format!("{name} ends")));
}

/// A thread's ranges. Each domain has a stack of its own.
#[derive(Default)]
struct Pushed {
    depths: BTreeMap<usize, usize>,
    /// The domain and the depth of each range that is a scope.
    scopes: Vec<([usize; 2], Scope)>,
}

impl Drop for Pushed {
    /// The thread's other locals may be gone, so what is still open stays so, as after a crash.
    fn drop(&mut self) {
        std::mem::forget(std::mem::take(&mut self.scopes));
    }
}

thread_local! {
    static PUSHED: RefCell<Pushed> = RefCell::default();
}

/// What `push` and `pop` give in place of a depth when they fail.
const FAILED: usize = -1_i32 as usize;

fn push(domain: usize, text: String) -> usize {
    let push = |pushed: &RefCell<Pushed>| {
        let Pushed { depths, scopes } = &mut *pushed.borrow_mut();
        let depth = depths.entry(domain).or_default();
        let enter = || annotations::enter(&in_domain(domain, text));
        let scope = (scopes.len() < MOST_OPEN).then(enter).flatten();
        scopes.extend(scope.map(|it| ([domain, *depth], it)));
        std::mem::replace(depth, *depth + 1)
    };
    PUSHED.try_with(push).unwrap_or(FAILED)
}

fn pop(domain: usize) -> usize {
    let pop = |pushed: &RefCell<Pushed>| {
        let Pushed { depths, scopes } = &mut *pushed.borrow_mut();
        let depth = depths.get_mut(&domain)?;
        *depth = depth.checked_sub(1)?;
        if let Some(index) = scopes.iter().rposition(|it| it.0 == [domain, *depth]) {
            drop(scopes.remove(index));
        }
        Some(*depth)
    };
    PUSHED.try_with(pop).ok().flatten().unwrap_or(FAILED)
}

fn name_stream(stream: usize, name: String) {
    // Only a default stream needs a context, and this thread may have none.
    let context = driver::connected().and_then(|it| it.current_context());
    let stream = Named::Stream(CUstream(stream), context.unwrap_or_default());
    driver::name(stream, &name);
}

fn name_event(event: usize, name: String) {
    driver::name(Named::Event(CUevent(event)), &name);
}

fn name_thread(id: usize, name: String) {
    ocannl_debug_trace::name_thread(id as i32, name);
}
