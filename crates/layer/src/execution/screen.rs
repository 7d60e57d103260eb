//! Tries to get by with a screened launch, where observers follow a kernel.

use ocannl_debug_core::logging::{self, Level};
use ocannl_debug_ptx::{Alarm, KernelObserver, Location, Memory, Outcome, Screening, Watch};
use ocannl_debug_trace::op::MemoryKind;

use super::Execution;
use crate::driver::model;

/// The launch's outcome, unless it has to be observed. Shadow runs and replays always are.
pub fn attempt(
    run: &Execution<'_>,
    memory: &dyn Memory,
    watch: Option<Watch<'_>>,
    followers: &mut dyn KernelObserver,
) -> Option<Outcome> {
    run.is_real().then_some(())?;
    let screening = Screening {
        is_shared_with_host: Some(is_shared_with_host),
        ..Screening::default()
    };
    let result = (run.program).launch_screened(run.launch, memory, watch, screening, followers);
    let tell = |(alarm, location): &(Alarm, Option<Location>)| {
        if *alarm != Alarm::Asked && logging::options().level >= Level::TRACE {
            let name = run.name();
            let place = location
                .as_ref()
                .map_or(String::new(), |it| format!(", at {it}"));
            let text =
                format!("ocannl-debug: kernel `{name}` is run step by step, as {alarm}{place}");
            logging::report_unrecorded(Level::TRACE, &text);
        }
    };
    result.inspect_err(tell).ok()
}

fn is_shared_with_host(address: u64) -> bool {
    let buffer = model().buffers.allocation(address).copied();
    buffer.is_some_and(|it| matches!(it.new.kind, MemoryKind::Pinned | MemoryKind::Managed))
}
