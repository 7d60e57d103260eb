//! Blocks that kernels got from `malloc` and never freed, by the line that allocated them.

use std::sync::Arc;

use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::{Heap, Outcome};
use ocannl_debug_trace::op::Size;
use parking_lot::Mutex;

use crate::check::findings::words::{self, counted};
use crate::check::tally::Tally;
use crate::check::{Draft, Setup, Severity};

pub fn install(setup: &mut Setup) {
    let heaps = Arc::new(Heaps::default());
    setup.observe_executions(heaps.clone());
    setup.at_exit(move || heaps.report());
}

/// Those that had blocks after their context's last launch.
#[derive(Default)]
struct Heaps(Mutex<Vec<Arc<Heap>>>);

impl ExecutionObserver for Heaps {
    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {
        if let Some(heap) = run.memory.services().map(|it| it.heap()) {
            let mut heaps = self.0.lock();
            heaps.retain(|other| !Arc::ptr_eq(other, heap));
            // After a fault nothing can be freed.
            heaps.extend((outcome.fault.is_none() && !heap.is_empty()).then(|| heap.clone()));
        }
    }
}

impl Heaps {
    fn report(&self) {
        let blocks: Vec<_> = self.0.lock().iter().flat_map(|heap| heap.held()).collect();
        let mut calls = Tally::default();
        for block in &blocks {
            calls.add(&block.allocated, 1, || &block.allocated);
        }
        for (&call, count) in calls.cases() {
            let bytes = blocks
                .iter()
                .filter(|it| it.allocated == *call)
                .map(|it| it.size())
                .sum();
            let verb = if count == 1 { "was" } else { "were" };
            let message = format!(
                "{} in {} from `malloc` {verb} never freed",
                Size(bytes),
                counted(count, "block")
            );
            Draft::new("leaks", "heap", message)
                .severity(Severity::Warning)
                .note(format!("allocated at {}", words::heap_call(call)))
                .count(count)
                .at_line(&call.kernel, &call.location)
                .report();
        }
    }
}
