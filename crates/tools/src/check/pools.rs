//! What `bounds` cannot see in a pool that nobody has declared, and how each framework's is turned off.

use ocannl_debug_layer::driver::model;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::frameworks::{self, Framework};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{BufferId, Op, Place};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::findings::{self, words};
use super::not_checked;

/// `run` sets this to the variables that it has set, parted by commas.
pub const SET_BY_RUN: &str = "OCANNL_TOOL_POOLS_OFF";

/// The framework that has made this allocation for its pool, and how to turn that off.
fn pool_of(stack: &Stack) -> Option<(&'static str, &'static str)> {
    let functions = stack.short().into_iter();
    let by_function =
        functions.filter_map(|it| frameworks::of_name(it.function.trim_start_matches('<')));
    let mut all = frameworks::on_stack(stack).chain(by_function);
    all.find_map(|it| Some((it.name, it.pool_advice?)))
}

/// The buffers of which the summary has heard.
#[derive(Default)]
pub(super) struct Shared(Mutex<FxHashSet<BufferId>>);

impl Shared {
    /// Tells the summary of each buffer that a launch has several pointers into.
    pub fn note(&self, cause: &Cause) {
        let places = match &cause.op {
            Op::Launch(launch) => Vec::from_iter(launch.pointers()),
            Op::Library(work) => Vec::from_iter(work.used().map(|it| it.place)),
            _ => return,
        };
        let inside = |place: Place| match place {
            Place::Buffer { buffer, offset } => Some((buffer, offset)),
            _ => None,
        };
        let mut places = Vec::from_iter(places.into_iter().filter_map(inside));
        places.sort_unstable();
        for pair in places.windows(2) {
            let [(id, first), (other, second)] = [pair[0], pair[1]];
            let buffer = (id == other && first != second).then(|| model().buffers.get(id).copied());
            // One past the end is no second array.
            let buffer = buffer
                .flatten()
                .filter(|it| it.part_of.is_none() && second < it.new.bytes);
            if let Some(buffer) = buffer.filter(|_| self.0.lock().insert(id)) {
                tell_summary(&buffer);
            }
        }
    }
}

fn tell_summary(buffer: &Buffer) {
    match buffer.allocated_at.and_then(pool_of) {
        Some((name, advice)) => not_checked(
            "overruns from one argument into another",
            format!("they share a buffer of {name}'s pool; {advice}"),
        ),
        None => not_checked(
            format!(
                "overruns from one argument into another in {}",
                words::buffer(buffer.new.buffer)
            ),
            "they share that buffer; `memory::tensor` or NVTX can declare its parts",
        ),
    }
}

/// Says that `run` has turned off the pool of a framework, once this allocation shows that it is in use.
pub(super) fn note_allocation(stack: &'static Stack) {
    static SEEN: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    static SAID: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    /// Only so many call sites are looked at.
    const MOST: usize = 64;
    let mut seen = SEEN.lock();
    if seen.len() >= MOST || seen.contains(&stack.index) {
        return;
    }
    seen.push(stack.index);
    drop(seen);
    let (set, mut said) = (std::env::var(SET_BY_RUN).unwrap_or_default(), SAID.lock());
    let framework = frameworks::on_stack(stack).find(|it| it.pool_advice.is_some());
    if let Some(&Framework {
        name,
        pool_switch: Some(variable),
        ..
    }) = framework
        && set.split(',').any(|it| it == variable)
        && !said.contains(&name)
    {
        said.push(name);
        findings::remark(format!(
            "`run` has set {variable}=1, so that `bounds` sees each of {name}'s tensors"
        ));
    }
}
