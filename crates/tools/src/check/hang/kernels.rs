//! Reports a kernel that runs on the CPU for too long, and stops it only if it cannot end.

use std::ops::ControlFlow;
use std::time::Duration;

use humantime::format_duration;
use ocannl_debug_core::config::Check;
use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_layer::execution::{Execution, ExecutionObserver, Mode};
use ocannl_debug_ptx::{KernelObserver, Outcome, Position, Waiting};
use rustc_hash::FxHashSet;

use super::loops::{Loops, Trap};
use super::{CHECK, HELP, Hang};
use crate::check::findings::is_suppressed;
use crate::check::findings::words::{self, Who};
use crate::check::{Draft, Severity, scope};

/// A kernel is stopped once it has been stuck for half of the timeout, and at least for this long.
const SHORTEST_GRACE: Duration = Duration::from_secs(1);
/// How many states of warps are remembered.
const REMEMBERED: usize = 1 << 16;

/// A launch that is under way.
#[derive(Default)]
pub struct Running {
    identity: usize,
    is_reported: bool,
    is_suppressed: bool,
    loops: Option<Loops>,
    /// The blocks, warps and lanes that were seen in a trap or at a barrier, with their registers.
    seen: FxHashSet<(u64, u32, u32, u64)>,
    /// When some thread was last seen to get on.
    last_sign_of_life: Duration,
}

fn identity(run: &Execution<'_>) -> usize {
    std::ptr::from_ref(run.launch).addr()
}

impl Running {
    /// Takes note of where one host thread's warps are. Returns whether none of them gets on.
    fn note(&mut self, run: &Execution<'_>, time: Duration, positions: &[Position]) -> bool {
        if self.loops.is_none() {
            self.loops = run.program.listing(run.launch.kernel).ok().map(Loops::new);
        }
        let state = |position: &Position| {
            let Position {
                site, registers, ..
            } = *position;
            let is_closed = position.waiting.is_none()
                && self.loops.as_mut()?.trap_at(position.location.ptx_line)? == Trap::Closed;
            let registers = if is_closed { 0 } else { registers };
            Some((site.block.index, site.warp, site.lanes, registers))
        };
        let states: Option<Vec<_>> = positions.iter().map(state).collect();
        let is_old = |states: &Vec<_>| states.iter().all(|state| self.seen.contains(state));
        let is_stuck = states.as_ref().is_some_and(is_old);
        if !is_stuck {
            self.last_sign_of_life = time;
            if self.seen.len() > REMEMBERED {
                self.seen.clear();
            }
            self.seen.extend(states.into_iter().flatten());
        }
        is_stuck
    }
}

/// The positions, with lanes that stand outside all loops as waiting, if others of their warp are in one.
fn with_reconvergence(loops: &Loops, positions: &[Position]) -> Vec<Position> {
    let lines: FxHashSet<u32> = positions.iter().map(|it| it.location.ptx_line).collect();
    let repeated: Vec<u32> = lines
        .into_iter()
        .filter(|&line| loops.repeats(line))
        .collect();
    let is_looping =
        |it: &Position| it.waiting.is_none() && repeated.contains(&it.location.ptx_line);
    let warp = |it: &Position| (it.site.block.index, it.site.warp);
    let looping: FxHashSet<_> = positions
        .iter()
        .filter(|it| is_looping(it))
        .map(warp)
        .collect();
    let mut positions = positions.to_vec();
    for position in &mut positions {
        if !is_looping(position) && looping.contains(&warp(position)) {
            position.waiting.get_or_insert(Waiting::Warp);
        }
    }
    // The finding stands at the first that runs.
    positions.sort_by_key(|it| !is_looping(it));
    positions
}

impl Hang {
    fn draft(&self, run: &Execution<'_>, positions: &[Position], is_stuck: bool) -> Draft {
        let positions = &self
            .with_running(run, |own| {
                Some(with_reconvergence(own.loops.as_ref()?, positions))
            })
            .flatten()
            .unwrap_or_else(|| positions.to_vec());
        // Lanes that wait do so for those that run.
        let running = positions.iter().find(|position| position.waiting.is_none());
        let blamed = running.unwrap_or(&positions[0]);
        let (severity, fate) = match run.mode {
            Mode::Shadow => (Severity::Warning, "this run of it on the CPU is stopped"),
            _ if is_stuck => (
                Severity::Error,
                "these threads only repeat themselves; unless that changes, it is stopped",
            ),
            _ => (
                Severity::Error,
                "it goes on, unless it turns out that it cannot end",
            ),
        };
        let (name, timeout) = (run.name(), format_duration(run.settings.hang_timeout));
        let in_flight = self.state.lock().in_flight();
        Draft::new(
            CHECK,
            "launch",
            format!("kernel `{name}` has run for more than {timeout}"),
        )
        .severity(severity)
        .notes(words::whereabouts(run, positions))
        .notes(in_flight)
        .note(fate)
        .help(HELP)
        .in_kernel(run, &blamed.location, Who::first(run, blamed.site))
    }

    fn with_running<T>(
        &self,
        run: &Execution<'_>,
        work: impl FnOnce(&mut Running) -> T,
    ) -> Option<T> {
        let running = &mut self.state.lock().running;
        let own = running.iter_mut().find(|it| it.identity == identity(run));
        own.map(work)
    }

    /// Whether to stop a launch that has run for `time`.
    fn judge(&self, run: &Execution<'_>, time: Duration, positions: &[Position]) -> Option<bool> {
        let (is_stuck, is_due) = self.with_running(run, |own| {
            let is_due =
                time > run.settings.hang_timeout && !std::mem::replace(&mut own.is_reported, true);
            (own.note(run, time, positions), is_due)
        })?;
        if is_due {
            let draft = self.draft(run, positions, is_stuck);
            let is_suppressed = is_suppressed(&draft);
            self.with_running(run, |own| own.is_suppressed = is_suppressed)?;
            draft.report();
            // The GPU has yet to run it, and the program needs only that result.
            if matches!(run.mode, Mode::Shadow) && !is_suppressed {
                return Some(true);
            }
        }
        let grace = SHORTEST_GRACE.max(run.settings.hang_timeout / 2);
        let is_hopeless = self.with_running(run, |own| {
            own.is_reported && !own.is_suppressed && time > own.last_sign_of_life + grace
        })?;
        Some(is_hopeless && is_stuck)
    }
}

impl ExecutionObserver for Hang {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        self.state.lock().running.push(Running {
            identity: identity(run),
            ..Running::default()
        });
        None
    }

    fn watches(&self, run: &Execution<'_>) -> bool {
        scope::covers(Check::Hang, run)
    }

    fn running(
        &self,
        run: &Execution<'_>,
        time: Duration,
        positions: &[Position],
    ) -> ControlFlow<()> {
        if positions.is_empty()
            || !self.watches(run)
            || self.judge(run, time, positions) != Some(true)
        {
            return ControlFlow::Continue(());
        }
        let mut state = self.state.lock();
        let own = state
            .running
            .extract_if(.., |it| it.identity == identity(run));
        // Each host thread of the launch may get here.
        let is_first = own.count() > 0;
        drop(state);
        if is_first && run.is_real() {
            let text = format!(
                "error: kernel `{}` cannot end, and is stopped\n  = the next synchronization returns CUDA_ERROR_LAUNCH_TIMEOUT",
                run.name()
            );
            logging::report(Level::ERROR, text);
        }
        ControlFlow::Break(())
    }

    fn ended(&self, run: &Execution<'_>, _: &Outcome) {
        let running = &mut self.state.lock().running;
        running.retain(|it| it.identity != identity(run));
    }
}
