//! Lets `ocannl-debug step` and `dap` take over a kernel's execution.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use ocannl_debug_ptx::Outcome;

use super::Execution;

/// Holds the socket at which a debugger listens, in the programs that it starts.
pub const STEPPER_VARIABLE: &str = "OCANNL_TOOL_STEPPER";

/// Runs a kernel, unless it has no interest in this execution.
type Stepper = fn(&Execution<'_>) -> Option<Outcome>;

static STEPPER: OnceLock<Stepper> = OnceLock::new();

/// Where the debugger that started this program listens, if one did.
pub fn stepper_socket() -> Option<&'static Path> {
    static SOCKET: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| std::env::var_os(STEPPER_VARIABLE).map(PathBuf::from));
    SOCKET.as_deref()
}

/// Has each execution offered to `stepper`, for the rest of the process.
pub fn set_stepper(stepper: Stepper) {
    STEPPER.get_or_init(|| stepper);
}

#[cfg(feature = "executor")]
pub(super) fn offer(run: &Execution<'_>) -> Option<Outcome> {
    STEPPER.get()?(run)
}
