//! Saves the launches that `capture_kernels` picks, within `log_max_size`.
//!
//! On `cuda` that happens around the launching call. On `cpu` it happens around the execution
//! itself, which needs no wait and reaches into graphs too.

use std::time::Duration;

use ocannl_debug_core::config::{Key, Settings};
use ocannl_debug_core::logging;
use ocannl_debug_cpu::status_of;
use ocannl_debug_layer::call_site::site;
use ocannl_debug_layer::driver::{Call, CallObserver, Proceed, model};
use ocannl_debug_layer::execution::{Execution, ExecutionObserver};
use ocannl_debug_ptx::{KernelObserver, Outcome, Usage};
use ocannl_debug_sys::abi::Status;
use ocannl_debug_sys::host::demangle;
use ocannl_debug_trace::op::{Op, Size};
use ocannl_debug_trace::{Journal, RunDir};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gather::{self, Refusal};
use super::save::{self, Occasion, Pending};
use crate::replay::gpu::{Gpu, Unfinished};
use crate::replay::job::{Job, Limits};
use crate::replay::original::{InPlace, OriginalMemory};
use crate::replay::selection::Selection;

/// What the two JSON files are taken to cost, beyond their buffers and arguments.
const MANIFEST_BYTES: u64 = 2048;

/// The captures of one run.
pub struct Captures {
    selection: Selection,
    gpu: Gpu,
    is_on_gpu: fn() -> bool,
    directory: &'static RunDir,
    /// It shares the limit.
    journal: Option<&'static Journal>,
    limit: u64,
    /// Held while one is begun, so that two do not count on the same room.
    turn: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What was written, and what is set aside for results.
    bytes: u64,
    begun: u64,
    /// The kernels of which a launch did not fit. Finding that out is too slow to repeat.
    too_large: FxHashSet<String>,
    /// The launches that run on `cpu`, by address.
    running: FxHashMap<usize, Begun>,
}

struct Begun {
    pending: Pending,
    kernel: String,
    set_aside: u64,
}

impl Captures {
    /// `is_on_gpu` is asked once a call is observed.
    pub fn new(
        settings: &Settings,
        directory: &'static RunDir,
        journal: Option<&'static Journal>,
        is_on_gpu: fn() -> bool,
    ) -> Self {
        Self {
            selection: Selection::new(Key::capture_kernels, "captured", |it| &it.capture_kernels),
            gpu: Gpu::default(),
            is_on_gpu,
            directory,
            journal,
            limit: settings.log_max_size.as_u64(),
            turn: Mutex::default(),
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Says what was captured, and what was left out.
    pub fn summarize(&self) {
        let (size, path) = (
            Size(self.state().bytes),
            self.directory.path().join(super::DIRECTORY),
        );
        self.selection
            .summarize(&format!(", {size}, in {}", path.display()));
    }

    /// Leaves the journal what the captures do not take. Gives what both take, with a part of the
    /// limit kept for the journal while it is still small.
    fn share_limit(&self) -> u64 {
        let bytes = self.state().bytes;
        let share = |it: &Journal| {
            it.set_limit(self.limit.saturating_sub(bytes))
                .max(self.limit / 8)
        };
        bytes + self.journal.map_or(0, share)
    }

    fn no_room(&self) -> String {
        format!("`log_max_size`, {}, leaves no room", Size(self.limit))
    }

    fn may_fit(&self, kernel: &str) -> Result<(), String> {
        match self.state().too_large.contains(kernel) {
            true => Err(self.no_room()),
            false => Ok(()),
        }
    }

    /// Saves a launch. The error can follow "as".
    fn begin(
        &self,
        job: Job<'_>,
        origin: &dyn OriginalMemory,
        occasion: Occasion,
        time: Duration,
    ) -> Result<Begun, String> {
        let _turn = self.turn.lock();
        let (kernel, sources) = (
            demangle(&job.kernel().name).into_owned(),
            save::sources(&job),
        );
        let texts = job.program.module().texts().iter().map(String::len);
        let texts: usize = texts
            .chain(sources.iter().map(|file| file.text.len()))
            .sum();
        let fixed = (texts + 4 * job.launch.params.len()) as u64 + MANIFEST_BYTES;
        let room = self.limit.checked_sub(self.share_limit() + fixed);
        let gathered = (room.ok_or(Refusal::TooLarge))
            .and_then(|room| gather::gather(job, origin, room, time));
        let gathered = gathered.map_err(|refusal| match refusal {
            Refusal::Because(why) => why,
            Refusal::TooLarge => {
                self.state().too_large.insert(kernel.clone());
                let (number, why) = (occasion.number, self.no_room());
                logging::warn(format_args!(
                    "`{kernel}` is not captured from launch {number} on, as {why}"
                ));
                why
            }
        })?;

        let (set_aside, mut state) = (fixed + gather::cost(&gathered), self.state());
        (state.bytes, state.begun) = (state.bytes + set_aside, state.begun + 1);
        let name = save::harmless(kernel.split('<').next().unwrap_or_default());
        let path = format!("{}/{:04}-{name}", super::DIRECTORY, state.begun);
        drop(state);
        let mut begun = Begun {
            pending: Pending::new(self.directory, path),
            kernel,
            set_aside,
        };
        if let Err(error) = begun.pending.begin(&job, occasion, &sources, gathered) {
            self.settle(&begun);
            return Err(format!("it could not be written: {error}"));
        }
        self.selection.succeed();
        Ok(begun)
    }

    /// Adds the results, or says why there are none.
    fn finish(
        &self,
        mut begun: Begun,
        ending: Result<Status, String>,
        origin: &dyn OriginalMemory,
    ) {
        let save = |status| {
            begun
                .pending
                .finish(status, origin)
                .map_err(|it| it.to_string())
        };
        if let Err(why) = ending.and_then(save) {
            let kernel = &begun.kernel;
            logging::warn(format_args!(
                "a capture of `{kernel}` has no results: {why}"
            ));
        }
        self.settle(&begun);
    }

    fn settle(&self, begun: &Begun) {
        let mut state = self.state();
        state.bytes = state.bytes - begun.set_aside + begun.pending.bytes;
        drop(state);
        self.share_limit();
    }

    fn on_gpu(
        &self,
        call: &Call<'_>,
        kernel: &str,
        number: u64,
        proceed: Proceed<'_>,
    ) -> Result<(), String> {
        self.may_fit(kernel)?;
        let ready = self.gpu.prepare(call, |_, _| Ok(()))?;
        let device = call.op.stream().map_or(0, |stream| stream.device.into());
        let occasion = Occasion {
            number,
            device: format!("cuda ({})", call.driver.describe_device(device)),
            call: match &call.op {
                Op::Launch(launch) => launch.text(&*model()).to_string(),
                _ => kernel.into(),
            },
            call_site: Some(site(call.stack)),
        };
        let begun = self.begin(ready.job(), &ready.memory, occasion, Limits::of(call).time)?;
        let launched = proceed().status.result().map_err(Unfinished::Failed);
        let ending = match launched.and_then(|()| self.gpu.wait(call)) {
            Ok(()) => Ok(Status::SUCCESS),
            Err(Unfinished::Failed(status)) => Ok(status),
            Err(Unfinished::Busy) => Err(format!("it {}", Limits::of(call).took_too_long())),
        };
        self.finish(begun, ending, &ready.memory);
        Ok(())
    }

    fn on_cpu(&self, run: &Execution<'_>) -> Result<Begun, String> {
        self.may_fit(&run.name())?;
        let job = Job {
            program: run.program,
            launch: run.launch,
            usage: &Usage::of(run.program.module(), run.kernel()),
        };
        let occasion = Occasion {
            number: run.number,
            device: "cpu".into(),
            call: run.describe(),
            call_site: run.stack().map(site),
        };
        self.begin(
            job,
            &InPlace(run.memory),
            occasion,
            run.settings.hang_timeout,
        )
    }
}

impl CallObserver for Captures {
    fn wants(&self, call: &Call<'_>) -> bool {
        Selection::wants(call)
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        if (self.is_on_gpu)()
            && let Some(number) = self.selection.pick_call(call, proceed)
            && let Some(launch) = call.launch()
            && let Err(why) = self.on_gpu(call, &launch.kernel.name, number, proceed)
        {
            self.selection.skip(&launch.kernel.name, why);
        }
    }
}

fn identity(run: &Execution<'_>) -> usize {
    std::ptr::from_ref(run.launch).addr()
}

impl ExecutionObserver for Captures {
    fn attach<'a>(&'a self, run: &'a Execution<'a>) -> Option<Box<dyn KernelObserver + 'a>> {
        let is_picked = run.is_real() && run.is_named(|it| self.selection.picks(it, run.number));
        match is_picked.then(|| self.on_cpu(run))? {
            Ok(begun) => _ = self.state().running.insert(identity(run), begun),
            Err(why) => self.selection.skip(&run.name(), why),
        }
        None
    }

    fn ended(&self, run: &Execution<'_>, outcome: &Outcome) {
        let begun = self.state().running.remove(&identity(run));
        if let Some(begun) = begun {
            let status = (outcome.fault.as_ref()).map_or(Status::SUCCESS, |it| status_of(&it.kind));
            self.finish(begun, Ok(status), &InPlace(run.memory));
        }
    }
}
