//! Checks that name a bug: the kernel, the line, the thread and the buffer.

// Each check is a module with an `install` function, and a line in `INSTALLERS`. It observes driver
// calls, or a kernel's execution, or both. Checks know nothing of each other.
mod barriers;
mod bounds;
mod hang;
mod hazards;
mod leaks;
mod lifetime;
mod nan;
mod races;
mod uninit;

mod findings;
mod graphs;
mod shadow;
mod tally;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ocannl_debug_core::config::{Check, Settings};
use ocannl_debug_layer::driver::{self, Call, CallObserver, Proceed};
use ocannl_debug_layer::execution::{self, Cause, ExecutionObserver};
use ocannl_debug_trace::RunDir;
use ocannl_debug_trace::op::Op;

pub use findings::{
    Draft, Finding, Severity, count_launch, not_checked, take, take_all, verdict, words,
};
pub(crate) use uninit::{restore_unwritten, unwritten};

use graphs::Graphs;

type Installer = fn(&mut Setup);

const INSTALLERS: &[(Check, Installer)] = &[
    (Check::Bounds, bounds::install),
    (Check::Uninit, uninit::install),
    (Check::Races, races::install),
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
    graphs: Option<Arc<Graphs>>,
    installed: Installed,
}

#[derive(Default)]
struct Installed {
    observers: Vec<Arc<dyn CallObserver>>,
    at_exit: Vec<Box<dyn Fn() + Send + Sync>>,
}

impl Setup<'_> {
    fn observe_executions(&mut self, observer: Arc<dyn ExecutionObserver>) {
        execution::add_observer(observer);
    }

    fn observe_calls(&mut self, observer: Arc<dyn CallObserver>) {
        self.installed.observers.push(observer);
    }

    fn at_exit(&mut self, hook: impl Fn() + Send + Sync + 'static) {
        self.installed.at_exit.push(Box::new(hook));
    }

    /// What graphs hold. It is followed only if a check asks.
    fn graphs(&mut self) -> Arc<Graphs> {
        let follow = || {
            let graphs = Arc::new(Graphs::default());
            self.installed.observers.push(graphs.clone());
            graphs
        };
        self.graphs.get_or_insert_with(follow).clone()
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
            graphs: None,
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
        setup.observe_executions(Arc::new(bounds::Faults {
            is_checked: is_on(Check::Bounds),
        }));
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
        not_checked(what, "these need `backend=cpu` or `shadow_kernels`");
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
