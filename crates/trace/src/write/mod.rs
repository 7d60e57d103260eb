//! The writing side: [`Journal`], which the driver layer and the logging macros record into.
//!
//! Recording takes no lock and makes no system call, except to get a new piece or to define
//! something for the first time. Nothing here fails or panics: trouble gives one warning.

mod clock;
mod definitions;
mod flushing;
mod mapped;
mod new_record;
mod ring;
mod sink;
mod system;
mod thread;

pub use thread::name_thread;

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::SystemTime;

use ocannl_debug_core::guest::{Process, survive_size_limit};
use ocannl_debug_core::logging::{self, Channel, Detail, Level};
use parking_lot::Mutex;

use self::clock::Clock;
use self::definitions::Definitions;
pub(super) use self::definitions::append_fact;
use self::flushing::Flushing;
use self::new_record::{NewRecord, Written};
use self::ring::Ring;
use super::store::JOURNAL;
use super::store::catalog::{Buffer, Fact, Function, Site, Status};
use super::store::record::{Head, Outcome, Span, StatusId};
use super::{Body, Ending, FunctionId, Options, Output, RunDir, RunInfo, SiteId, Work, format};
use crate::op::{Allocation, BufferId, KernelId, Layout, Op, ParameterUse, Subject};

/// The journal of this process's run.
pub struct Journal {
    /// Itself, for the thread-locals that refer to it.
    this: OnceLock<&'static Journal>,
    options: Options,
    directory: &'static RunDir,
    process: Process,
    stopped: AtomicBool,
    warned: AtomicBool,
    timed: AtomicBool,
    threads: AtomicU32,
    clock: Clock,
    ring: Ring,
    definitions: Mutex<Definitions>,
    flushing: Option<Mutex<Flushing>>,
}

/// A call that has been recorded and not yet finished.
#[derive(Clone, Copy, Debug)]
pub struct Call(Option<Written>);

/// A result other than success.
#[derive(Clone, Copy, Debug)]
pub struct Code<'a> {
    /// The driver's number for it.
    pub number: u32,
    /// Its name.
    pub name: &'a str,
    /// Whether the call went wrong, as opposed to giving an answer such as "not ready".
    pub failure: bool,
}

impl Call {
    /// The work that this call of `op` put on a stream, for [`Journal::ran`].
    pub fn work(self, op: &Op) -> Option<Work> {
        self.0
            .and_then(|call| Work::of(op, call.thread(), call.time))
    }
}

static CURRENT: OnceLock<&'static Journal> = OnceLock::new();

impl Journal {
    /// The journal that this process's messages and calls go to, if there is one.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get().copied()
    }

    /// Makes it [that one](Self::current), unless there is another already.
    pub fn make_current(&'static self) {
        logging::set_sink(*CURRENT.get_or_init(|| self));
    }

    /// Claims a run directory and starts recording, or warns and returns `None`.
    pub fn start(options: Options, run: RunInfo) -> Option<&'static Self> {
        let (warn, place) = (options.warn, options.log_dir.clone());
        survive_size_limit(|| Self::create(options, run))
            .inspect_err(|error| {
                warn(&format!(
                    "no trace is recorded: cannot write to {}: {error}",
                    place.display()
                ))
            })
            .ok()
    }

    fn create(options: Options, mut run: RunInfo) -> io::Result<&'static Self> {
        let clock = Clock::start();
        // Ranks are put on one clock by this, so it must not include the time to calibrate ours.
        run.started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let directory = RunDir::claim(
            &options.log_dir,
            &run.program,
            options.rank,
            options.keep_runs,
        )?;
        let open = || {
            let flushing = options.formats.contains(&Output::Flushing);
            let flushing = flushing
                .then(|| Flushing::create(&directory, &options, &run))
                .transpose()?;
            let definitions = Definitions::create(&directory, &options, run)?;
            io::Result::Ok((
                flushing,
                definitions,
                directory.keep(&format!("{}.{JOURNAL}", options.stem))?,
            ))
        };
        let (flushing, definitions, file) = open().inspect_err(|_| directory.vacate())?;
        let directory = &*Box::leak(Box::new(directory));
        let journal = &*Box::leak(Box::new(Self {
            this: OnceLock::new(),
            ring: Ring::new(file, options.max_size),
            options,
            directory,
            process: Process::current(),
            stopped: AtomicBool::new(false),
            warned: AtomicBool::new(false),
            timed: AtomicBool::new(false),
            threads: AtomicU32::new(0),
            clock,
            definitions: Mutex::new(definitions),
            flushing: flushing.map(Mutex::new),
        }));
        Ok(journal.this.get_or_init(|| journal))
    }

    /// The run's directory, for other files.
    pub fn directory(&self) -> &RunDir {
        self.directory
    }

    /// Has it grow no larger than `limit`, for the sake of other files. Gives the size that it has.
    pub fn set_limit(&self, limit: u64) -> u64 {
        self.ring.set_limit(limit)
    }

    /// Nanoseconds since the run began.
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// Notes one of the run's devices.
    pub fn describe_device(&self, backend: &str, device: &str) {
        self.note(vec![Fact::Device {
            backend: backend.into(),
            device: device.into(),
        }]);
    }

    /// The id of a driver function.
    pub fn function(&self, name: &str, channels: Channel) -> FunctionId {
        let function = Function {
            name: name.into(),
            channels: channels.to_byte(),
        };
        self.define(|it| it.function(function))
            .unwrap_or(FunctionId::after(0))
    }

    /// The id of a call site. `file` is empty when it is not known.
    pub fn site(&self, function: &str, file: &str, line: u32) -> SiteId {
        self.site_shown_as(function, file, line, file)
    }

    /// The same, for a file that has a `short` name, such as its path within the workspace.
    pub fn site_shown_as(&self, function: &str, file: &str, line: u32, short: &str) -> SiteId {
        let detail = logging::options().detail;
        let shown = if detail == Detail::Short { short } else { file };
        self.define_site(&detail.function(function), "", file, line, shown)
    }

    fn define_site(
        &self,
        function: &str,
        target: &str,
        file: &str,
        line: u32,
        shown: &str,
    ) -> SiteId {
        let site = Site {
            function: function.into(),
            target: target.into(),
            file: logging::options().detail.path(shown).into(),
            path: file.into(),
            line,
            stack: Vec::new(),
        };
        self.define(|it| it.site(site)).unwrap_or(SiteId::after(0))
    }

    /// The id of `site` together with a stack, whose `frames` are innermost first.
    pub fn stack(&self, site: SiteId, frames: &[SiteId]) -> SiteId {
        self.define(|it| it.stack(site, frames)).unwrap_or(site)
    }

    /// Names something, in earlier records too.
    pub fn name(&self, subject: Subject, name: &str) {
        self.note(vec![Fact::Name(subject, name.into())]);
    }

    /// Gives a buffer its type and shape, in earlier records too.
    pub fn declare(&self, buffer: BufferId, layout: &Layout) {
        self.note(vec![Fact::Layout(buffer, layout.clone())]);
    }

    /// Notes what a kernel does with each of its parameters.
    pub fn describe_kernel(&self, kernel: KernelId, uses: Vec<ParameterUse>) {
        self.note(vec![Fact::Uses(kernel, uses)]);
    }

    /// Notes a buffer that was allocated before the journal started.
    pub fn preexisting(&self, allocation: Allocation) {
        self.note(vec![Fact::Inherited(Buffer {
            allocation,
            site: None,
            time: 0,
        })]);
    }

    /// Records a call that is about to be made, inside `depth` scopes.
    pub fn begin(
        &self,
        function: FunctionId,
        level: Level,
        site: Option<SiteId>,
        depth: u16,
        op: &Op,
    ) -> Call {
        let head = Head {
            level: level.to_i8(),
            depth,
            site,
        };
        let (body, op) = (Body::Call { head, function }, Some(op));
        Call(self.record(NewRecord { body, op }))
    }

    /// Records that `call` returned, on the thread that began it. `None` is success.
    #[inline]
    pub fn end(&self, call: Call, code: Option<Code<'_>>) {
        let Some(call) = call.0.filter(|_| self.is_recording()) else {
            return;
        };
        let duration = self.now().saturating_sub(call.time);
        let status = code.and_then(|code| self.status(code));
        let outcome = Outcome { duration, status };
        if !thread::complete(self, call, outcome) {
            self.note(vec![Fact::Returned(call.thread(), call.time, outcome)]);
        }
        self.flush(|log| log.complete(call, outcome));
    }

    #[cold]
    fn status(&self, code: Code<'_>) -> Option<StatusId> {
        let status = Status {
            number: code.number,
            name: code.name.into(),
            failure: code.failure,
        };
        self.define(|it| it.status(status))
    }

    /// Records when `work` really ran, on the clock of [`now`](Self::now).
    pub fn ran(&self, work: Work, start: u64, end: u64) {
        if !self.timed.load(Relaxed) {
            self.timed.store(true, Relaxed);
            self.note(vec![Fact::Timed]);
        }
        self.record(Body::Ran(Span {
            work,
            start,
            duration: end.saturating_sub(start),
        }));
    }

    /// Stops recording, and writes the chosen formats. Only the first call does anything.
    pub fn finish(&self, ending: Ending) {
        self.note(vec![Fact::Ended {
            time: Some(self.now()),
            ending: ending.clone(),
        }]);
        self.flush(|log| log.finish(&ending));
        if !self.process.is_current() || self.stopped.swap(true, Relaxed) {
            return;
        }
        if let Err(error) = format::write_chosen(self.directory, &self.options) {
            self.warn(format_args!("{error}"));
        }
        self.directory.release();
    }

    /// A forked child must touch neither the mapping nor a lock that some lost thread may hold.
    #[inline]
    fn is_recording(&self) -> bool {
        self.process.is_current() && !self.stopped.load(Relaxed)
    }

    #[inline(always)]
    fn record<'a>(&self, entry: impl Into<NewRecord<'a>>) -> Option<Written> {
        let entry = entry.into();
        if !self.is_recording() {
            return None;
        }
        let written = thread::append(self, &entry)?;
        self.flush(|log| log.write(written, &entry));
        Some(written)
    }

    #[inline(always)]
    fn flush(&self, write: impl FnOnce(&mut Flushing) -> io::Result<()>) {
        if let Some(log) = &self.flushing {
            self.write_log(log, write);
        }
    }

    #[inline(never)]
    fn write_log(
        &self,
        log: &Mutex<Flushing>,
        write: impl FnOnce(&mut Flushing) -> io::Result<()>,
    ) {
        if self.is_recording()
            && let Err(error) = survive_size_limit(|| write(&mut log.lock()))
        {
            self.warn(format_args!(
                "cannot write {}.log: {error}",
                self.options.stem
            ));
        }
    }

    /// Looks something up or defines it, and saves the facts that come of that.
    #[cold]
    fn define<T>(&self, change: impl FnOnce(&mut Definitions) -> T) -> Option<T> {
        if !self.is_recording() {
            return None;
        }
        let mut definitions = self.definitions.lock();
        let result = change(&mut definitions);
        let facts = std::mem::take(&mut definitions.unsaved);
        if !facts.is_empty() {
            let saved = survive_size_limit(|| definitions.save(&facts, self.directory));
            if let Some(log) = &self.flushing {
                log.lock().learn(facts);
            }
            drop(definitions);
            if let Err(error) = saved {
                self.warn(format_args!(
                    "the trace may lack names and call sites: {error}"
                ));
            }
        }
        Some(result)
    }

    fn note(&self, facts: Vec<Fact>) {
        self.define(|it| it.unsaved = facts);
    }

    fn out_of_room(&self, error: &io::Error) {
        self.warn(format_args!(
            "the trace cannot grow, and keeps only its newest records: {error}"
        ));
        self.note(vec![Fact::Starved]);
    }

    fn warn(&self, text: std::fmt::Arguments<'_>) {
        if !self.warned.swap(true, Relaxed) {
            (self.options.warn)(&format!("{}: {text}", self.directory.path().display()));
        }
    }
}
