//! The ways to launch a kernel.

use std::ops::ControlFlow;

use super::{Watcher, grid};
use crate::lower::Style;
use crate::{Fault, FaultKind, KernelObserver, Launch, Memory, Outcome, Position, Program};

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
        watch: &(dyn Fn(&[Position]) -> ControlFlow<()> + Sync),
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
            Ok(executable) => grid::run(self.module(), executable, launch, memory, watcher),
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
