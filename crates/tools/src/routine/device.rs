//! Logs launches on a GPU, from outside: it waits for the stream before and after a selected
//! launch, reads its buffers, and catches its `printf` output in between.

use std::sync::Arc;

use ocannl_debug_core::logging;
use ocannl_debug_layer::driver::model::Kernel;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::settings;
use ocannl_debug_layer::tensor;
use ocannl_debug_layer::work::{Cause, NumberedLaunch};
use ocannl_debug_sys::abi::Status;
use ocannl_debug_trace::op::{ContextId, Op, Size, StreamId};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::given::Given;
use super::launch_log::LaunchLog;
use super::stdout::Redirection;
use super::{Routines, Selected};

/// The observer of launches on the `cuda` backend.
pub struct DeviceLaunches {
    routines: Arc<Routines>,
    is_on_gpu: fn() -> bool,
}

impl CallObserver for DeviceLaunches {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::Launch(_) | Op::LaunchGraph { .. }) && (self.is_on_gpu)()
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if self.wants(call) {
            self.log(call, &Cause::of(call), proceed);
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
        }
    }

    /// Makes a call that runs launches: one, or those of a graph.
    fn log(&self, call: &Call<'_>, cause: &Cause, proceed: Proceed<'_>) {
        let selected: Vec<_> = cause
            .launches()
            .filter_map(|launch| self.select(launch))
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

        let is_caught =
            |kernel| !settings::of(Some(kernel)).never_capture_stdout && may_print(kernel);
        let prints = selected.iter().any(|&(_, kernel, _)| is_caught(kernel));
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

    fn select<'a>(&self, launch: NumberedLaunch<'a>) -> Option<(&'a Cause, &'a Kernel, Selected)> {
        let kernel = &**launch.kernel;
        let selected = self.routines.select(
            &settings::of(Some(kernel)),
            kernel.names(),
            launch.number,
            None,
            || may_print(kernel),
        )?;
        Some((launch.described, kernel, selected))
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
        let done = || self.done.lock();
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
