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
mod overflow;
#[cfg(feature = "executor")]
mod races;
#[cfg(feature = "executor")]
mod uninit;

mod coverage;
mod declarations;
mod ends;
mod findings;
mod marks;
pub mod pools;
pub mod preview;
mod samples;
pub(crate) mod scope;

mod tally;

use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_layer::driver::CallObserver;
use ocannl_debug_layer::execution::{self, ExecutionObserver};
use ocannl_debug_trace::RunDir;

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
    #[cfg(feature = "executor")]
    (Check::Overflow, overflow::install),
    // This one is outermost among the observers of calls, so that it times the waits of `nan` too.
    (Check::Hang, hang::install),
    (Check::Lifetime, lifetime::install),
    (Check::Hazards, hazards::install),
    (Check::Leaks, leaks::install),
    (Check::Nan, nan::install_nan),
    (Check::Inf, nan::install_inf),
];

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

/// Whether any check is on, for any kernel.
pub fn are_wanted(settings: &Settings) -> bool {
    settings.anywhere(|it| !it.checks.is_empty())
}

/// Turns the checks on, the first time, and gives their observers of driver calls, outermost first.
pub fn start(
    settings: &Settings,
    directory: Option<&'static RunDir>,
    on_cpu: fn() -> bool,
) -> &'static [Arc<dyn CallObserver>] {
    let install = || {
        findings::open(settings, directory);
        let mut setup = Setup {
            settings,
            on_cpu,
            installed: Installed::default(),
        };
        if are_wanted(settings) {
            coverage::install(&mut setup);
            setup.observe_calls(Arc::new(declarations::Declarations));
            ocannl_debug_core::logging::keep_scopes();
        }
        for &(check, install) in INSTALLERS {
            if !settings.anywhere(|it| check.is_in(&it.checks)) {
                continue;
            }
            if check == Check::Hang && execution::stepper_socket().is_some() {
                not_checked(
                    "`hang`",
                    "a launch that is stepped through would look like one",
                );
            } else {
                install(&mut setup);
            }
        }
        #[cfg(feature = "executor")]
        {
            setup.observe_executions(Arc::new(bounds::Faults));
            setup.observe_executions(Arc::new(bounds::LibraryFaults));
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
