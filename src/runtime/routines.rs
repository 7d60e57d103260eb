//! Sets routine logs up when the settings, or a call of [`capture_stdout_logs`], first ask for them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::{Backend, Settings};
use ocannl_debug_layer::driver::CallObserver;
use ocannl_debug_tools::routine::{DeviceLaunches, Output, PrintfCapture, PrintfLimit, Routines};
use ocannl_debug_trace::Journal;

use super::{apply, layer, recording, runtime};

static ROUTINES: OnceLock<Arc<Routines>> = OnceLock::new();
static HAS_CAPTURED: AtomicBool = AtomicBool::new(false);

/// Sends the `printf` output of the kernels that are launched during `scope`, by any thread, to
/// their streams' routine logs instead of stdout.
///
/// It needs no setting, though `never_capture_stdout` overrules it. On a GPU it waits for each
/// launch that may print. Before [`init`](crate::init) it only calls `scope`.
///
/// ```no_run
/// # fn train_one_step() {}
/// ocannl_debug::init()?;
/// ocannl_debug::capture_stdout_logs(|| train_one_step());
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn capture_stdout_logs<T>(scope: impl FnOnce() -> T) -> T {
    if let Some(runtime) = runtime().as_mut()
        && super::settings().anywhere(|it| !it.never_capture_stdout)
        && !HAS_CAPTURED.swap(true, Relaxed)
    {
        apply(runtime.live.settings());
    }
    let _capture = PrintfCapture::begin();
    scope()
}

/// Whether there may be routine logs to write.
pub(super) fn are_wanted(settings: &Settings) -> bool {
    settings.anywhere(|it| it.debug_log_from_routines) || HAS_CAPTURED.load(Relaxed)
}

/// Has the executor's launches logged, and returns the observers that log a GPU's.
pub fn attend(settings: &Settings) -> Vec<Arc<dyn CallObserver>> {
    static LIMIT: OnceLock<Arc<dyn CallObserver>> = OnceLock::new();
    static LAUNCHES: OnceLock<Arc<dyn CallObserver>> = OnceLock::new();

    let limit = settings.cuda_printf_fifo_size;
    let limit = limit.map(|size| LIMIT.get_or_init(|| Arc::new(PrintfLimit::new(size.as_u64()))));
    let directory = are_wanted(settings).then(|| recording::directory(settings));
    let launches = directory.flatten().map(|directory| {
        LAUNCHES.get_or_init(|| {
            let backend = || layer::backend().unwrap_or(Backend::Cpu).to_string();
            let output = Output::new(settings, directory, Journal::current(), backend);
            let routines = ROUTINES.get_or_init(|| Routines::new(output).into());
            #[cfg(feature = "driver")]
            ocannl_debug_layer::execution::add_observer(routines.clone());
            let is_on_gpu = || layer::backend() == Some(Backend::Cuda);
            Arc::new(DeviceLaunches::new(routines.clone(), is_on_gpu))
        })
    });
    limit.into_iter().chain(launches).cloned().collect()
}

pub(super) fn finish() {
    if let Some(routines) = ROUTINES.get() {
        routines.warn_if_none_selected();
    }
}
