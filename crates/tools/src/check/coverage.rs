//! Counts the launches that were checked, and tells the summary what was not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ocannl_debug_core::config::Check;
use ocannl_debug_layer::driver::{self, Call, CallObserver, Proceed};
use ocannl_debug_layer::work::Cause;
use ocannl_debug_trace::op::Op;

use super::findings::words;
use super::{Setup, findings, not_checked, pools, scope};

/// The checks that have to see a kernel run.
const ON_CPU_ONLY: [Check; 6] = [
    Check::Bounds,
    Check::Uninit,
    Check::Races,
    Check::Barriers,
    Check::Overflow,
    Check::Fences,
];

pub fn install(setup: &mut Setup) {
    let Setup {
        settings, on_cpu, ..
    } = *setup;
    let coverage = Arc::new(Coverage {
        is_narrowed: settings.anywhere(|it| it.checks.is_empty() || it.check_launches.is_some()),
        shadowed: AtomicU64::new(0),
        on_cpu,
        shared: pools::Shared::default(),
    });
    let is_asked = |check: &Check| settings.anywhere(|it| check.is_in(&it.checks));
    let asked: Vec<_> = ON_CPU_ONLY.into_iter().filter(is_asked).collect();
    setup.observe_calls(coverage.clone());
    let checks = Vec::from_iter(
        [Check::Lifetime, Check::Hazards]
            .into_iter()
            .filter(is_asked),
    );
    if !checks.is_empty() {
        setup.observe_calls(Arc::new(UnseenWork { checks, on_cpu }));
    }
    setup.at_exit(move || coverage.note_gaps(&asked, on_cpu()));
}

/// Tells the summary of calls whose work is not decoded, so that `lifetime` and `hazards` cannot look into it.
struct UnseenWork {
    checks: Vec<Check>,
    on_cpu: fn() -> bool,
}

fn adds_unseen_node(name: &str) -> bool {
    name.starts_with("cuGraphAddNode") || name == "cuGraphAddChildGraphNode"
}

impl CallObserver for UnseenWork {
    fn wants(&self, call: &Call<'_>) -> bool {
        let name = call.function.name();
        matches!(
            call.op,
            Op::Plain | Op::Stream { .. } | Op::Graph { .. } | Op::AddNode { .. }
        ) && (adds_unseen_node(name) || name.starts_with("cuMemcpy") && name.contains("Batch"))
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if proceed().status.is_success() && self.wants(call) {
            // On `cpu`, `hazards` watches a graph's nodes as they run.
            let is_watched = adds_unseen_node(call.function.name()) && (self.on_cpu)();
            for check in (self.checks.iter()).filter(|&&it| !(it == Check::Hazards && is_watched)) {
                let what = format!("`{check}` in the work of {}", call.name);
                not_checked(what, "we do not read which memory it uses");
            }
        }
    }
}

struct Coverage {
    /// Whether some launches may have no check at all.
    is_narrowed: bool,
    shadowed: AtomicU64,
    on_cpu: fn() -> bool,
    shared: pools::Shared,
}

impl Coverage {
    fn note_gaps(&self, asked: &[Check], on_cpu: bool) {
        let (launches, shadowed) = (findings::launches(), self.shadowed.load(Relaxed));
        if driver::connected().is_none() {
            // A replay has a launch, and no driver.
            if launches == 0 {
                not_checked("anything", "no call of the CUDA driver was seen");
            }
        } else if !on_cpu && !asked.is_empty() && shadowed < launches {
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
}

impl CallObserver for Coverage {
    fn wants(&self, call: &Call<'_>) -> bool {
        matches!(
            call.op,
            Op::Launch(_) | Op::Library(_) | Op::LaunchGraph { .. } | Op::Alloc(_)
        ) && call.captured_in.is_none()
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let (status, cause) = (proceed().status, Cause::of(call));
        if !self.wants(call) {
            return;
        } else if let Op::Alloc(_) = call.op {
            return pools::note_allocation(call.stack);
        } else if !status.is_success() {
            let what = cause
                .kernel
                .as_ref()
                .map_or("a graph".into(), |_| words::doer(&cause));
            return not_checked(
                format!("a launch of {what}"),
                format!("the driver refused it with {status}"),
            );
        }
        let is_checked = !self.is_narrowed
            || cause.settings().any(|(settings, number)| {
                Check::among(&settings.checks).any(|check| scope::is_on(check, &settings, number))
            });
        if is_checked {
            let is_seen = (self.on_cpu)() || cause.is_shadowed.load(Relaxed);
            if is_seen && scope::covers_call(Check::Bounds, &cause) {
                self.shared.note(&cause);
            }
            findings::count_launch();
            self.shadowed
                .fetch_add(cause.is_shadowed.load(Relaxed).into(), Relaxed);
        } else {
            findings::count_left_out();
        }
    }
}
