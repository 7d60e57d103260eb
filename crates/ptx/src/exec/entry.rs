//! The ways to launch a kernel.

use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::{Executable, Watch, Watcher, grid};
use crate::lower::Style;
use crate::screen::{Survey, Trial};
use crate::{
    Alarm, Fault, FaultKind, KernelObserver, Launch, Listing, Location, Memory, Outcome, Program,
    Screening,
};

/// To undo an atomic would undo those of other launches too. So launches with ordered accesses share this, and a
/// screened one has it alone.
static ORDERED: RwLock<()> = RwLock::new(());
/// Screened launches wait for nothing, so they can queue for that.
static SCREENED: Mutex<()> = Mutex::new(());
/// The others may be waiting for a launch, so it waits for them only this long, and then is not screened.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// Screened launches share this for as long as memory may hold values that they will undo.
static UNSETTLED: RwLock<()> = RwLock::new(());

/// Calls `read` while no screened launch is under way, so that it sees nothing that is undone later. This is for
/// whoever acts on a value in the device's memory as soon as it appears.
///
/// It waits for the screened launches that are running, each of which ends without anyone's help, and no new one
/// starts meanwhile. To poll with it would therefore make launches on different threads take turns.
pub fn between_screens<T>(read: impl FnOnce() -> T) -> T {
    let _settled = UNSETTLED.write();
    read()
}

/// Keeps screened launches from undoing the ordered accesses of one that is not screened.
pub(super) fn share_order(executable: &Executable) -> Option<RwLockReadGuard<'static, ()>> {
    (executable.prepared.is_ordered).then(|| ORDERED.read_recursive())
}

impl Program {
    /// Runs a kernel to its end or its first fault.
    pub fn launch(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Nobody)
    }

    /// Runs as fast as [`Program::launch`], but each host thread tells `watch` about ten times a
    /// second where its lanes are. To break is to cancel the launch.
    pub fn launch_watched(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        watch: Watch<'_>,
    ) -> Outcome {
        self.run(launch, memory, Watcher::Progress(watch))
    }

    /// Runs on this thread alone, and tells `observer` what happens.
    pub fn launch_observed(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        observer: &mut dyn KernelObserver,
    ) -> Outcome {
        let mut outcome = self.run(launch, memory, Watcher::Observer(observer));
        observer.launch_end(&mut outcome);
        outcome
    }

    /// Runs a kernel as [`Program::launch`] or [`Program::launch_watched`] does, under a [screen](Screening) for `observer`, which adds to
    /// `screening`. If it has to be observed after all, this says why and perhaps where, and memory is as it was.
    pub fn launch_screened(
        &self,
        launch: &Launch<'_>,
        memory: &dyn Memory,
        watch: Option<Watch<'_>>,
        mut screening: Screening,
        observer: &mut dyn KernelObserver,
    ) -> Result<Outcome, (Alarm, Option<Location>)> {
        observer
            .screen(&mut screening)
            .then_some(())
            .ok_or((Alarm::Asked, None))?;
        let executable = self
            .executable(launch.kernel, Style::Optimized)
            .or(Err((Alarm::Fault, None)))?;
        let listing = Listing {
            module: self.module().clone(),
            executable: executable.clone(),
        };
        let survey = (executable.prepared.survey).get_or_init(|| Survey::of(&listing));
        let unsettled = UNSETTLED.read();
        let alone = (executable.prepared.is_ordered)
            .then(|| (SCREENED.lock(), ORDERED.try_write_for(LONGEST_WAIT)));
        if matches!(alone, Some((_, None))) {
            return Err((Alarm::Waits, None));
        }
        // What is found must not depend on how the host's threads happened to run.
        let launch = &Launch {
            threads: if survey.depends_on_order {
                1
            } else {
                launch.threads
            },
            ..*launch
        };
        let trial = Trial::new(&screening, &listing, survey, launch, memory);
        let watcher = Watcher::Screen(&trial, watch);
        let mut outcome = grid::run(self.module(), executable, launch, memory, watcher);
        let footprint = trial.conclude(|it| observer.accepts(it));
        let footprint =
            footprint.map_err(|alarm| (alarm, outcome.fault.take().map(|it| it.location)))?;
        drop((alone, unsettled));
        observer.screened(&footprint);
        observer.launch_end(&mut outcome);
        Ok(outcome)
    }

    /// Runs lane by lane, with none of the executor's fast paths, which are tested against this.
    #[doc(hidden)]
    pub fn launch_plain(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Reference)
    }

    /// Runs as on a host without vector extensions, which must give the same results.
    #[doc(hidden)]
    pub fn launch_portable(&self, launch: &Launch<'_>, memory: &dyn Memory) -> Outcome {
        self.run(launch, memory, Watcher::Portable)
    }

    fn run(&self, launch: &Launch<'_>, memory: &dyn Memory, watcher: Watcher<'_>) -> Outcome {
        let style = if matches!(
            watcher,
            Watcher::Nobody | Watcher::Progress(_) | Watcher::Portable
        ) {
            Style::Optimized
        } else {
            Style::Faithful
        };
        match self.executable(launch.kernel, style) {
            Ok(executable) => {
                let _shared = share_order(executable);
                grid::run(self.module(), executable, launch, memory, watcher)
            }
            Err(unsupported) => {
                let (kernel, location) = (unsupported.kernel.clone(), unsupported.location.clone());
                let fault = Fault {
                    kind: FaultKind::Unsupported(unsupported),
                    kernel,
                    thread: [0; 3],
                    block: [0; 3],
                    others: 0,
                    location,
                };
                Outcome {
                    printed: Vec::new(),
                    fault: Some(fault),
                }
            }
        }
    }
}
