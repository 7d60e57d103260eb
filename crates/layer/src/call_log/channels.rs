//! Writes each driver call as a line on its channel.

use std::fmt::Write;

use ocannl_debug_core::logging::calls;
use ocannl_debug_trace::op::Op;

use super::route;
use crate::call_site::site;
use crate::driver::{Call, CallObserver, Proceed, model};

/// The channel log on the console.
pub struct ChannelLines;

impl CallObserver for ChannelLines {
    fn wants(&self, call: &Call<'_>) -> bool {
        route(call, false).shown
    }

    fn observe(&self, call: &Call<'_>, proceed: Proceed<'_>) {
        let (channels, name) = (call.function.channels(), call.name);
        let planned = route(call, false);
        let _scope = planned.bracketed.then(|| calls::bracket(channels, name));
        let (outcome, elapsed) = call.timed(proceed);
        if !(planned.shown || outcome.status.is_failure() && route(call, true).shown) {
            return;
        }
        let mut text = String::from(name);
        if call.op != Op::Plain {
            let _ = write!(text, " {}", call.op.text(&*model()));
        }
        if let Some(graph) = call.captured_in {
            let _ = write!(text, " into {graph}");
        }
        if !outcome.status.is_success() {
            let _ = write!(text, " = {}", outcome.status);
        }
        let milliseconds = elapsed.as_secs_f64() * 1e3;
        // Every launch of a framework's own thread comes from one line, which tells none apart.
        let kernel = call.kernel().filter(|_| call.stack.has_site_in_library());
        let place = match kernel.and_then(|it| it.first_line()) {
            Some(line) => format!("{line}, by way of {}", site(call.stack)),
            None => site(call.stack),
        };
        calls::write_line(
            channels,
            format_args!("{text}  {milliseconds:.3} ms"),
            &place,
        );
    }
}
