//! Routine logs: what each launch was given, printed and stored.
//!
//! Where our executor runs a kernel, `on_cpu` follows it store by store. On a GPU, `device`
//! stands around the launching call, and sees only buffers and `printf`. Both write a `launch_log` for
//! each selected launch to the same `output`.

mod device;
mod expression;
mod given;
mod history;
mod launch_log;
#[cfg(feature = "executor")]
mod on_cpu;
mod output;
mod pattern;
mod places;
mod stdout;
mod stores;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use ocannl_debug_core::config::Settings;
use ocannl_debug_core::glob::KernelName;
use ocannl_debug_core::logging;
use ocannl_debug_layer::execution::Mode;
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::{LaunchCount, launch_counts};

pub use device::{DeviceLaunches, PrintfLimit};
pub use given::guess as guess_element;
pub use output::Output;

use crate::check::words::first_few;

/// How many calls of `capture_stdout_logs` are under way.
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

/// While one of these lives, every launch logs what it prints, selected or not.
pub struct PrintfCapture(());

impl PrintfCapture {
    /// Starts one.
    pub fn begin() -> Self {
        CAPTURES.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for PrintfCapture {
    fn drop(&mut self) {
        CAPTURES.fetch_sub(1, Relaxed);
    }
}

/// What is logged, and where to.
pub struct Routines {
    output: Arc<Output>,
    has_selected: AtomicBool,
}

/// A launch that gets an entry.
#[derive(Clone, Copy)]
struct Selected {
    /// It is its kernel's n-th.
    number: u64,
    /// False when only its `printf` output is wanted.
    is_whole: bool,
}

impl Routines {
    /// Logs what the settings select to `output`.
    pub fn new(output: Output) -> Self {
        Self {
            output: Arc::new(output),
            has_selected: AtomicBool::new(false),
        }
    }

    /// Decides on a launch. There is no `mode` on a GPU.
    fn select(
        &self,
        settings: &Settings,
        kernel: KernelName<'_>,
        number: u64,
        mode: Option<Mode<'_>>,
        may_print: impl FnOnce() -> bool,
    ) -> Option<Selected> {
        let is_shadow = matches!(mode, Some(Mode::Shadow));
        let is_whole = settings.debug_log_from_routines
            && settings
                .routine_kernels
                .as_ref()
                .is_none_or(|globs| globs.pick(kernel))
            && settings
                .routine_launches
                .as_ref()
                .filter(|_| !matches!(mode, Some(Mode::Replay { .. })))
                .is_none_or(|launches| launches.contains(number));
        self.has_selected.fetch_or(is_whole, Relaxed);
        let is_wanted = is_whole
            || (CAPTURES.load(Relaxed) > 0
                && !is_shadow
                && !settings.never_capture_stdout
                && may_print());
        (is_wanted && !self.output.is_full()).then_some(Selected { number, is_whole })
    }

    /// Says why there is no log, if the settings ruled out every launch.
    pub fn warn_if_none_selected(&self) {
        const NAMED: usize = 8;
        let counts = launch_counts();
        let is_on = |it: &LaunchCount| {
            settings::current()
                .for_kernel(it.kernel())
                .debug_log_from_routines
        };
        if !counts.iter().any(is_on) || self.has_selected.load(Relaxed) {
            return;
        }
        let kernels = counts
            .iter()
            .map(|it| format!("{} ×{}", it.name, it.launches));
        logging::warn(format_args!(
            "`routine_kernels` and `routine_launches`, which counts from 1, selected none of the launches: {}",
            first_few(NAMED, kernels)
        ));
    }
}
