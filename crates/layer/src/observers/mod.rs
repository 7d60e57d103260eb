//! The observers of driver calls that log them and explain their failures.

mod channels;
pub mod compilations;
mod device_times;
pub mod failures;
mod recorder;
mod suspects;

pub use channels::ChannelLines;
pub use recorder::Recorder;
pub use suspects::{Suspects, UnknownSuspects};

use std::sync::Once;

use ocannl_debug_core::logging::calls::{self, Route};
use ocannl_debug_core::logging::{self, Detail, Level};
use ocannl_debug_sys::host::Stack;

use crate::driver::Call;

/// Where a call's line goes. A failure is never chatter.
fn route(call: &Call<'_>, failed: bool) -> Route {
    let channels = call.function.channels();
    match call.launch() {
        Some(launch) => calls::route_kernel(channels, &launch.kernel.name),
        None => calls::route(channels, call.is_chatter() && !failed),
    }
}

/// A call site, in as much detail as the user wants.
pub fn site(stack: &Stack) -> String {
    const NO_LINES: &str = "ocannl-debug: hint: call sites are function names, as the program has \
        no debug information. For files and lines, set `debug = \"line-tables-only\"` in its cargo \
        profile, or compile C and C++ with `-g`.";
    static FIRST: Once = Once::new();
    let Some(frame) = stack.site() else {
        return stack.to_string();
    };
    FIRST.call_once(|| {
        if frame.line.is_none() {
            logging::report(Level::INFO, NO_LINES);
        }
    });
    match (logging::options().detail, &frame.line) {
        (detail, None) => detail.function(&frame.function).to_string(),
        (Detail::Short, _) => format!("{frame}"),
        (Detail::Long, _) => format!("{frame:#}"),
    }
}
