//! `leaks`: memory that the program never freed, by call site.

mod heaps;

use std::collections::BTreeMap;
use std::sync::Arc;

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::model::Buffer;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_sys::host::Stack;
use ocannl_debug_trace::op::{MemoryKind, Op, Size};
use parking_lot::{Mutex, MutexGuard};

use super::findings::words::{self, counted};
use super::{Draft, Setup, Severity, findings, not_checked};

/// How many buffers of one call site are named.
const NAMED: usize = 4;

pub fn install(setup: &mut Setup) {
    // A leak is no launch's, so a kernel's table has no say.
    if !Check::Leaks.is_in(&setup.settings.checks) {
        return;
    }
    let leaks = Arc::new(Leaks::default());
    setup.observe_calls(leaks.clone());
    setup.at_exit(move || leaks.report());
    heaps::install(setup);
}

#[derive(Default)]
struct Leaks(Mutex<State>);

#[derive(Default)]
struct State {
    by_site: BTreeMap<(String, bool), Leak>,
    /// After a fault on the device, every free fails.
    has_faulted: bool,
}

struct Leak {
    stack: &'static Stack,
    bytes: u64,
    count: u64,
    names: Vec<String>,
    is_of_library: bool,
}

/// The live buffers that the program has to free.
fn held() -> Vec<Buffer> {
    let model = model();
    let mut held: Vec<_> = model
        .buffers
        .live()
        .chain(model.buffers.live_parts())
        .filter(|buffer| buffer.new.kind != MemoryKind::Global)
        .copied()
        .collect();
    held.sort_by_key(|buffer| buffer.new.buffer);
    held
}

impl Leaks {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    fn add(&self, buffers: Vec<Buffer>) {
        for buffer in buffers {
            let Some(stack) = buffer.allocated_at else {
                continue;
            };
            let (place, name) = (site(stack), words::buffer(buffer.new.buffer));
            let (is_of_library, mut state) = (stack.is_of_library(), self.state());
            let leak = state.by_site.entry((place, is_of_library)).or_insert(Leak {
                is_of_library,
                stack,
                bytes: 0,
                count: 0,
                names: Vec::new(),
            });
            leak.bytes += buffer.new.bytes;
            leak.count += 1;
            if leak.names.len() < NAMED {
                leak.names.push(name);
            }
        }
    }

    fn report(&self) {
        if self.state().has_faulted {
            return not_checked(
                "`leaks`",
                "nothing can be freed after a fault on the device",
            );
        }
        self.add(held());
        let all = std::mem::take(&mut self.state().by_site).into_values();
        let (pools, mut leaks): (Vec<_>, Vec<_>) = all.partition(|leak| leak.is_of_library);
        if let count @ 1.. = pools.iter().map(|it| it.count).sum() {
            let bytes = Size(pools.iter().map(|it| it.bytes).sum());
            findings::remark(format!(
                "libraries still held {bytes} in {}, which is not counted as a leak",
                counted(count, "buffer")
            ));
        }
        leaks.sort_by_key(|leak| std::cmp::Reverse(leak.bytes));
        for Leak {
            stack,
            bytes,
            count,
            names,
            ..
        } in leaks
        {
            let verb = if count == 1 { "was" } else { "were" };
            let more = if count > NAMED as u64 { ", …" } else { "" };
            Draft::new(
                "leaks",
                "leak",
                format!(
                    "{} in {} {verb} never freed",
                    Size(bytes),
                    counted(count, "buffer")
                ),
            )
            .severity(Severity::Warning)
            .note(format!(
                "allocated at {}: {}{more}",
                site(stack),
                names.join(", ")
            ))
            .count(count)
            .called_from(stack)
            .report();
        }
    }
}

impl CallObserver for Leaks {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::CloseContext { .. })
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        // A context's end frees its memory, which would hide a leak just before the exit.
        let mut before = if matches!(call.op, Op::CloseContext { last: true, .. }) {
            held()
        } else {
            Vec::new()
        };
        if proceed().status.is_sticky() {
            self.state().has_faulted = true;
        } else if let Op::CloseContext { context, .. } = call.op {
            let has_ended = |buffer: &Buffer| {
                model()
                    .buffers
                    .get(buffer.new.buffer)
                    .is_none_or(|now| now.freed_at.is_some())
            };
            before.retain(|buffer| {
                buffer.new.context == context && buffer.part_of.is_none() && has_ended(buffer)
            });
            self.add(before);
        }
    }
}
