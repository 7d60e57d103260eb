//! Logs launches on a GPU, from outside: it waits for the stream before and after a selected
//! launch, reads its buffers, and catches its `printf` output in between.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use ocannl_debug_core::logging;
use ocannl_debug_layer::driver::model::Kernel;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::Cause;
use ocannl_debug_layer::tensor;
use ocannl_debug_sys::abi::Status;
use ocannl_debug_trace::op::{ContextId, GraphId, Op, Size, StreamId};
use rustc_hash::FxHashSet;

use super::given::Given;
use super::launch_log::LaunchLog;
use super::stdout::Redirection;
use super::{Routines, Selected};

/// How many of the newest graphs have their kernels remembered.
const REMEMBERED_GRAPHS: usize = 1024;

/// The observer of launches on the `cuda` backend.
pub struct DeviceLaunches {
    routines: Arc<Routines>,
    is_on_gpu: fn() -> bool,
    /// The launches that went into each graph.
    graphs: Mutex<BTreeMap<GraphId, Vec<Arc<Cause>>>>,
}

impl CallObserver for DeviceLaunches {
    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let graph = match call.op {
            Op::AddNode { graph, .. } if call.launch().is_some() => Some(graph),
            Op::Launch(_) | Op::LaunchGraph { .. } => call.captured_in,
            _ => return,
        };
        if !(self.is_on_gpu)() {
            return;
        }
        let graphs = || self.graphs.lock().unwrap_or_else(PoisonError::into_inner);
        let launches = match call.op {
            Op::LaunchGraph { graph, .. } => graphs().get(&graph).cloned().unwrap_or_default(),
            _ => vec![Cause::of(call)],
        };
        match graph {
            None => self.log(call, &launches, proceed),
            Some(graph) if proceed().status.is_success() => {
                let mut graphs = graphs();
                graphs.entry(graph).or_default().extend(launches);
                if graphs.len() > REMEMBERED_GRAPHS {
                    graphs.pop_first();
                }
            }
            Some(_) => {}
        }
    }
}

/// Machine code cannot be asked, so it may.
fn may_print(kernel: &Kernel) -> bool {
    kernel.usage().is_none_or(|usage| usage.may_print)
}

impl DeviceLaunches {
    /// Logs to `routines`, but only while a GPU answers.
    pub fn new(routines: Arc<Routines>, is_on_gpu: fn() -> bool) -> Self {
        Self {
            routines,
            is_on_gpu,
            graphs: Mutex::default(),
        }
    }

    /// Makes a call that runs `launches`: one, or those of a graph.
    fn log(&self, call: &Call<'_>, launches: &[Arc<Cause>], proceed: Proceed<'_>) {
        let selected: Vec<_> = launches
            .iter()
            .filter_map(|cause| self.select(cause))
            .collect();
        // A capture may have begun where we could not see it, and a wait would spoil it.
        if selected.is_empty() || !call.driver.runs_work(call.stream) {
            return;
        }
        let read = |address, bytes| {
            tensor::device::read(call.driver, address, bytes).map_err(|it| it.to_string())
        };
        let mut entry = LaunchLog::new(
            &self.routines.output,
            call.op.stream().unwrap_or(StreamId::UNKNOWN),
        );
        let mut buffers = Vec::new();
        // This also lets earlier kernels' output out before the redirection.
        let earlier = call.driver.wait_for_stream(call.stream);
        for &(cause, kernel, selected) in &selected {
            let mut text = cause
                .launch()
                .map(|it| it.text(&*model()).to_string())
                .unwrap_or_default();
            if let Op::LaunchGraph { graph, .. } = call.op {
                text += &format!(" in {graph}");
            }
            entry.heading(selected, &text, Some(call.stack));
            if selected.is_whole {
                Given::add(&mut buffers, &cause.params, kernel.usage());
            }
        }
        if earlier.is_failure() {
            return entry.line(format_args!("  earlier work had failed: {earlier}"));
        }
        entry.before(&buffers, &read);
        entry.flush();

        let prints = self.routines.captures_stdout
            && selected.iter().any(|(_, kernel, _)| may_print(kernel));
        let redirection = prints.then(Redirection::begin);
        let mut status = proceed().status;
        if status.is_success() {
            status = call.driver.wait_for_stream(call.stream);
        }
        match redirection.map(|redirection| redirection?.end()) {
            Some(Ok(printed)) => entry.printed(&printed),
            Some(Err(error)) => entry.line(format_args!(
                "  its printf output could not be caught: {error}"
            )),
            None => {}
        }
        match status {
            Status::SUCCESS => entry.after(&buffers, &read),
            failure => entry.line(format_args!("  failed: {failure}")),
        }
    }

    fn select<'a>(&self, cause: &'a Cause) -> Option<(&'a Cause, &'a Kernel, Selected)> {
        let kernel = cause.kernel.as_deref()?;
        let selected = self
            .routines
            .select(&kernel.name, &kernel.symbol, None, || may_print(kernel))?;
        Some((cause, kernel, selected))
    }
}

/// Sets the size of each context's `printf` buffer, which is possible only before it is first used.
pub struct PrintfLimit {
    bytes: u64,
    done: Mutex<FxHashSet<ContextId>>,
}

impl PrintfLimit {
    /// Gives each new context a buffer of so many bytes.
    pub fn new(bytes: u64) -> Self {
        Self {
            bytes,
            done: Mutex::default(),
        }
    }
}

impl CallObserver for PrintfLimit {
    fn observe(&self, call: &Call<'_>, _proceed: Proceed<'_>) {
        const PRINTF_FIFO_SIZE: u32 = 1;
        let done = || self.done.lock().unwrap_or_else(PoisonError::into_inner);
        match call.op {
            Op::CloseContext {
                context,
                last: true,
                ..
            } => _ = done().remove(&context),
            Op::LoadModule { .. } | Op::Launch(_) if call.captured_in.is_none() => {
                let (mut done, context) = (done(), call.driver.current_context());
                if context
                    .and_then(|it| model().context_id(it))
                    .is_some_and(|id| done.insert(id))
                {
                    // SAFETY: it takes no pointer.
                    let set = || unsafe {
                        call.driver
                            .cuCtxSetLimit(PRINTF_FIFO_SIZE, self.bytes as usize)
                    };
                    if let Err(status) = call.driver.beside_captures(set).result() {
                        let size = Size(self.bytes);
                        logging::warn(format_args!(
                            "the driver refused {size} for `cuda_printf_fifo_size`: {status}"
                        ));
                    }
                }
            }
            _ => {}
        }
    }
}
