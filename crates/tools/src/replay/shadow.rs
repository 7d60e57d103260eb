//! Shadow runs: a launch runs on our executor first, on copies, and then on the GPU as usual.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ocannl_debug_core::config::{Check, Key, Settings};
use ocannl_debug_core::logging;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::{self, Execution, ExecutionObserver, Mode};
use ocannl_debug_layer::settings;
use ocannl_debug_layer::work::Cause;
use ocannl_debug_ptx::{FaultKind, Position};
use ocannl_debug_trace::op::Size;

use super::compare::{Differences, Leeway, Pair};
use super::gpu::{Gpu, Ready, Unfinished};
use super::job::{self, Job, Limits};
use super::mirror::{Mirror, Touched};
use super::original::OriginalMemory;
use super::selection::Selection;
use crate::check::{Draft, Severity, scope, words};

const CHECK: &str = "shadow";

/// Shadows the launches that `shadow_kernels` picks.
pub struct Shadows {
    selection: Selection,
    gpu: Gpu,
    is_on_gpu: fn() -> bool,
    copied: AtomicU64,
}

impl Shadows {
    /// `is_on_gpu` is asked once a call is observed.
    pub fn new(is_on_gpu: fn() -> bool) -> Self {
        Self {
            selection: Selection::new(Key::shadow_kernels, "shadowed", |it| &it.shadow_kernels),
            gpu: Gpu::default(),
            is_on_gpu,
            copied: AtomicU64::new(0),
        }
    }

    /// Says what was shadowed, and what could not be.
    pub fn summarize(&self) {
        if !(self.is_on_gpu)() {
            let text =
                "ocannl-debug: summary: shadowed nothing, as the launches ran on the CPU already";
            return logging::report_unrecorded(logging::Level::INFO, text);
        }
        let copied = Size(self.copied.load(Relaxed));
        self.selection
            .summarize(&format!(", copying {copied} from the device"));
    }

    /// The error can follow "as".
    fn shadow(&self, call: &Call<'_>, number: u64, proceed: Proceed<'_>) -> Result<(), String> {
        let ready = self.gpu.prepare(call, |program, kernel| {
            program.prepare(kernel).map_err(|lack| {
                let place = words::line(&lack.location);
                format!("the executor lacks {}, at {place}", lack.feature)
            })
        })?;
        let (job, cause) = (ready.job(), Cause::of(call));
        let (settings, limits) = (settings::of(cause.kernel.as_deref()), Limits::of(call));
        let mirror = Mirror::new(&ready.memory, limits.memory);
        // What it prints is dropped: the GPU is about to print the same.
        let outcome = execution::execute(&Execution {
            program: job.program,
            launch: job.launch,
            memory: &mirror,
            mode: Mode::Shadow,
            described: Some(&cause),
            submitted: Some(&cause),
            number,
            settings: &settings,
        });
        let mut touched = mirror.finish();
        self.copied.fetch_add(touched.bytes, Relaxed);
        match (
            outcome.fault.map(|fault| fault.kind),
            touched.failure.take(),
        ) {
            (Some(_), Some((_, why))) => return Err(why),
            (Some(FaultKind::Cancelled), _) => {
                return Err(format!("on the CPU it {}", limits.took_too_long()));
            }
            (Some(FaultKind::BadCall { .. }), _) => {
                return Err("it calls through a pointer to the GPU's machine code".into());
            }
            (Some(FaultKind::Unsupported(lack)), _) => {
                let place = words::line(&lack.location);
                return Err(format!("it needs the GPU for {}, at {place}", lack.feature));
            }
            // The fault is a finding already, and what the kernel left means nothing.
            (Some(_), None) => {
                cause.is_shadowed.store(true, Relaxed);
                return Ok(());
            }
            (None, _) => cause.is_shadowed.store(true, Relaxed),
        }

        if proceed().status.is_failure() {
            return Ok(());
        }
        let name = words::doer(&cause);
        let drafts = match self.gpu.wait(call) {
            Ok(()) => self.compare(&settings, &ready, &touched, &name)?,
            Err(Unfinished::Busy) => {
                let late = limits.took_too_long();
                return Err(format!(
                    "on the GPU it {late}, so the results were not compared"
                ));
            }
            Err(Unfinished::Failed(status)) => {
                let message =
                    format!("{name} ran to its end on the CPU, but the GPU gave {status}");
                let draft = Draft::new(CHECK, "fault", message);
                vec![draft.help("the fault may also be that of work on another stream")]
            }
        };
        for draft in drafts {
            let stream = call.op.stream().map(words::stream).unwrap_or_default();
            let draft = draft.note(format!("in launch {number} of it, on {stream}"));
            draft.severity(Severity::Warning).caused_by(&cause).report();
        }
        Ok(())
    }

    /// A finding for each buffer that the GPU left other than the CPU did.
    fn compare(
        &self,
        settings: &Settings,
        ready: &Ready<'_>,
        touched: &Touched,
        doer: &str,
    ) -> Result<Vec<Draft>, String> {
        let job = ready.job();
        let leeway = Leeway {
            relative: settings.tolerance.map(f64::from),
            floats: job.floats(),
        };
        let mut drafts = Vec::new();
        for mirrored in &touched.allocations {
            let whole = &mirrored.range;
            if ready.memory.is_private(whole.start) {
                continue;
            }
            let (mut found, is_output) = (
                Differences::new(job.typing(whole), &leeway),
                job.may_write(whole),
            );
            for piece in mirrored.pieces() {
                if is_output || piece.is_changed {
                    let real = ready.memory.read(piece.range.clone())?;
                    self.copied.fetch_add(real.len() as u64, Relaxed);
                    let pair = Pair {
                        offset: piece.range.start - whole.start,
                        sides: [&real, piece.bytes],
                    };
                    found.add(pair, |_| false);
                }
            }
            if found.count > 0 {
                let name = name_of(&job, whole);
                let message =
                    format!("{doer} left other values in {name} on the GPU than on the CPU");
                // The buffer may be a new one in each launch, but its place among the arguments is not.
                let argument = job.pointers().position(|it| whole.contains(&it.address));
                let draft = Draft::new(CHECK, format!("{argument:?}"), message)
                    .notes(found.describe(["on the GPU", "on the CPU"]))
                    .help("a race or the order of atomics can do this; for rounding, raise `tolerance`");
                drafts.push(draft.count(found.count));
            }
        }
        Ok(drafts)
    }
}

fn name_of(job: &Job<'_>, allocation: &Range<u64>) -> String {
    let known = model().buffers.allocation(allocation.start).copied();
    match (job.variable_at(allocation.start), known) {
        (Some(variable), _) => words::variable(&variable.name),
        (None, Some(buffer)) if buffer.freed_at.is_none() => words::buffer(buffer.new.buffer),
        (None, _) => format!("the memory at {:#x}", allocation.start),
    }
}

impl CallObserver for Shadows {
    fn wants(&self, call: &Call<'_>) -> bool {
        Selection::wants(call)
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if (self.is_on_gpu)()
            && let Some(number) = self.selection.pick_call(call, proceed)
            && let Some(launch) = call.launch()
        {
            match self.shadow(call, number, proceed) {
                Ok(()) => _ = self.selection.succeed(),
                Err(why) => self.selection.skip(&launch.kernel.name, why),
            }
        }
    }
}

/// A kernel that waits for the host or for another launch would hold the program up for good.
impl ExecutionObserver for Shadows {
    fn watches(&self, run: &Execution<'_>) -> bool {
        // The `hang` check would stop it itself.
        matches!(run.mode, Mode::Shadow) && !scope::covers(Check::Hang, run)
    }

    fn running(&self, run: &Execution<'_>, time: Duration, _: &[Position]) -> ControlFlow<()> {
        job::stop_if(self.watches(run) && time > run.settings.hang_timeout)
    }
}
