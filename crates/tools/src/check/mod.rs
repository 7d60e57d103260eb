//! Checks that name a bug: the kernel, the line, the thread and the buffer.

// Each check is a module with an `install` function, and a line in `INSTALLERS`. It observes driver
// calls, or a kernel's execution, or both. Checks know nothing of each other.
#[cfg(feature = "executor")]
mod barriers;
#[cfg(feature = "executor")]
mod bounds;
mod hang;
mod hazards;
mod leaks;
mod lifetime;
mod nan;
#[cfg(feature = "executor")]
mod races;
#[cfg(feature = "executor")]
mod uninit;

mod findings;
mod shadow;
mod tally;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_layer::driver::{self, Call, CallObserver, Proceed};
use ocannl_debug_layer::execution::{self, ExecutionObserver};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_trace::RunDir;
use ocannl_debug_trace::op::Op;

pub use findings::{
    Draft, Finding, Severity, count_launch, not_checked, take, take_all, verdict, words,
};
#[cfg(feature = "executor")]
pub(crate) use uninit::{restore_unwritten, unwritten};

type Installer = fn(&mut Setup);

const INSTALLERS: &[(Check, Installer)] = &[
    #[cfg(feature = "executor")]
    (Check::Bounds, bounds::install),
    #[cfg(feature = "executor")]
    (Check::Uninit, uninit::install),
    #[cfg(feature = "executor")]
    (Check::Races, races::install),
    #[cfg(feature = "executor")]
    (Check::Barriers, barriers::install),
    // This one is outermost among the observers of calls, so that it times the waits of `nan` too.
    (Check::Hang, hang::install),
    (Check::Lifetime, lifetime::install),
    (Check::Hazards, hazards::install),
    (Check::Leaks, leaks::install),
    (Check::Nan, nan::install_nan),
    (Check::Inf, nan::install_inf),
];

/// The checks that have to see a kernel run.
const ON_CPU_ONLY: [Check; 4] = [Check::Bounds, Check::Uninit, Check::Races, Check::Barriers];

/// What a check is given when it is turned on, and where it puts its observers.
struct Setup<'a> {
    settings: &'a Settings,
    /// Whether the `cpu` backend answers. That is known once a driver call is observed.
    on_cpu: fn() -> bool,
    installed: Installed,
}

#[derive(Default)]
struct Installed {
    observers: Vec<Arc<dyn CallObserver>>,
    at_exit: Vec<Box<dyn Fn() + Send + Sync>>,
}

impl Setup<'_> {
    fn observe_executions(&mut self, observer: Arc<impl ExecutionObserver + 'static>) {
        execution::add_observer(observer);
    }

    fn observe_calls(&mut self, observer: Arc<dyn CallObserver>) {
        self.installed.observers.push(observer);
    }

    fn at_exit(&mut self, hook: impl Fn() + Send + Sync + 'static) {
        self.installed.at_exit.push(Box::new(hook));
    }
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Turns the checks on, the first time, and gives their observers of driver calls, outermost first.
pub fn start(
    settings: &Settings,
    directory: Option<&RunDir>,
    on_cpu: fn() -> bool,
) -> &'static [Arc<dyn CallObserver>] {
    let install = || {
        findings::open(settings, directory);
        let is_on = |check| Check::among(&settings.checks).any(|other| other == check);
        let mut setup = Setup {
            settings,
            on_cpu,
            installed: Installed::default(),
        };
        if !settings.checks.is_empty() {
            setup.observe_calls(Arc::new(Coverage));
            let asked: Vec<_> = ON_CPU_ONLY
                .into_iter()
                .filter(|&check| is_on(check))
                .collect();
            setup.at_exit(move || note_gaps(&asked, on_cpu()));
        }
        for (_, install) in INSTALLERS.iter().filter(|(check, _)| is_on(*check)) {
            install(&mut setup);
        }
        #[cfg(feature = "executor")]
        setup.observe_executions(Arc::new(bounds::Faults {
            is_checked: is_on(Check::Bounds),
        }));
        #[cfg(feature = "executor")]
        if !is_on(Check::Barriers) {
            setup.observe_executions(Arc::new(barriers::Deadlocks));
        }
        setup.installed
    };
    &INSTALLED.get_or_init(install).observers
}

/// Ends the run with its summary. Returns whether an error stands.
pub fn finish() -> bool {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        INSTALLED
            .get()
            .iter()
            .flat_map(|all| &all.at_exit)
            .for_each(|hook| hook())
    });
    findings::finish()
}

fn note_gaps(asked: &[Check], on_cpu: bool) {
    let (launches, shadowed) = (findings::launches(), SHADOWED.load(Relaxed));
    if driver::connected().is_none() {
        // A replay has a launch, and no driver.
        if launches == 0 {
            not_checked("anything", "no call of the CUDA driver was seen");
        }
    } else if !on_cpu && !asked.is_empty() && (shadowed == 0 || shadowed < launches) {
        let names: Vec<_> = asked.iter().map(|check| format!("`{check}`")).collect();
        let which = match shadowed {
            0 => "launches".into(),
            _ => format!("{} of {launches} launches", launches - shadowed),
        };
        let what = format!("{} in {which} on the GPU", names.join(", "));
        let why = match cfg!(feature = "executor") {
            true => "these need `backend=cpu` or `shadow_kernels`",
            false => "these need the executor, which the feature `driver` builds",
        };
        not_checked(what, why);
    }
}

static SHADOWED: AtomicU64 = AtomicU64::new(0);

/// Counts launches for the summary.
struct Coverage;

impl CallObserver for Coverage {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(call.op, Op::Launch(_) | Op::LaunchGraph { .. }) && call.captured_in.is_none()
    }

    fn observe(&self, _: &Call<'_>, proceed: Proceed<'_>) {
        if proceed().status.is_success() {
            findings::count_launch();
            let is_shadowed = Cause::current().is_some_and(|it| it.is_shadowed.load(Relaxed));
            SHADOWED.fetch_add(is_shadowed.into(), Relaxed);
        }
    }
}
