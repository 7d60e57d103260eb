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
mod on_cpu;
mod output;
mod pattern;
mod places;
mod stdout;
mod stores;
mod writer;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use ocannl_debug_core::config::{Ranges, Settings};
use ocannl_debug_core::logging;
use ocannl_debug_layer::execution::Mode;
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

pub use device::{DeviceLaunches, PrintfLimit};
pub use output::Output;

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
    is_on: bool,
    kernels: Option<Vec<WildMatch>>,
    launches: Option<Ranges>,
    threads: Option<Ranges>,
    max_stores: u64,
    depth: u8,
    captures_stdout: bool,
    /// The launches so far, by the kernel's name.
    counts: Mutex<FxHashMap<Box<str>, u64>>,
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
    /// Logs what `settings` select to `output`.
    pub fn new(settings: &Settings, output: Output) -> Self {
        let globs = settings.routine_kernels.as_deref();
        Self {
            output: Arc::new(output),
            is_on: settings.debug_log_from_routines,
            kernels: globs.map(|globs| globs.iter().map(|glob| WildMatch::new(glob)).collect()),
            launches: settings.routine_launches.clone(),
            threads: settings.routine_threads.clone(),
            max_stores: settings.routine_stores as u64,
            depth: settings.routine_depth as u8,
            captures_stdout: !settings.never_capture_stdout,
            counts: Mutex::default(),
            has_selected: AtomicBool::new(false),
        }
    }

    /// Counts a launch of the kernel with this name and symbol, and decides on it. There is no
    /// `mode` on a GPU.
    fn select(
        &self,
        name: &str,
        symbol: &str,
        mode: Option<Mode<'_>>,
        may_print: impl FnOnce() -> bool,
    ) -> Option<Selected> {
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let count = match counts.get_mut(name) {
            Some(count) => count,
            None => counts.entry(name.into()).or_default(),
        };
        // A shadow run has the number of the launch that follows it.
        let (number, is_shadow) = (*count + 1, matches!(mode, Some(Mode::Shadow)));
        *count += u64::from(!is_shadow);
        drop(counts);

        let matches = |glob: &WildMatch| glob.matches(name) || glob.matches(symbol);
        let is_whole = self.is_on
            && self
                .kernels
                .as_ref()
                .is_none_or(|globs| globs.iter().any(matches))
            && self
                .launches
                .as_ref()
                .filter(|_| !matches!(mode, Some(Mode::Replay { .. })))
                .is_none_or(|launches| launches.contains(number));
        self.has_selected.fetch_or(is_whole, Relaxed);
        let is_wanted = is_whole
            || (CAPTURES.load(Relaxed) > 0 && !is_shadow && self.captures_stdout && may_print());
        (is_wanted && !self.output.is_full()).then_some(Selected { number, is_whole })
    }

    /// Says why there is no log, if the settings ruled out every launch.
    pub fn warn_if_none_selected(&self) {
        const NAMED: usize = 8;
        let counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.is_on || counts.is_empty() || self.has_selected.load(Relaxed) {
            return;
        }
        let mut kernels: Vec<_> = counts
            .iter()
            .map(|(name, count)| format!("{name} ×{count}"))
            .collect();
        kernels.sort();
        if kernels.len() > NAMED {
            kernels.splice(NAMED.., ["…".into()]);
        }
        logging::warn(format_args!(
            "`routine_kernels` and `routine_launches`, which counts from 1, selected none of the launches: {}",
            kernels.join(", ")
        ));
    }
}
