//! What the driver layer asks of logging: where a call goes, and the writing of its line.
//!
//! The layer records its calls itself, in binary, so they never pass through the [`Sink`](super::Sink).

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::console::Line;
use super::layout::Mark;
use super::message::with_formatted;
use super::state::{self, ANY_CALL, RECORDED, SHOWN, TRACING};
use super::{Channel, Level, Options, Verbosity, scope, unmatched};
use crate::glob::KernelName;

pub use scope::{Scope, recorded_depth};

/// Where one driver call goes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// Its line shows: call [`write_line`].
    pub shown: bool,
    /// It also has a `[+]` and a `[-]`: hold a [`bracket`] around the call and its line.
    pub bracketed: bool,
    /// It belongs in the journal.
    pub recorded: bool,
}

/// Whether any call at all might be shown or recorded. One load.
#[inline(always)]
pub fn any_wanted() -> bool {
    ANY_CALL.load(Relaxed)
}

/// Where a call on `channels` goes. Chatter goes nowhere below `trace`.
#[inline]
pub fn route(channels: Channel, is_chatter: bool) -> Route {
    let (shown, recorded) = (SHOWN.has_any(channels), RECORDED.has_any(channels));
    if !TRACING.load(Relaxed) {
        return Route {
            shown: shown && !is_chatter,
            bracketed: false,
            recorded: recorded && !is_chatter,
        };
    }
    let options = state::current();
    Route {
        recorded,
        ..console_route(&options, options.level, channels, is_chatter)
    }
}

/// Where a launch of `kernel` goes. On the console its `verbosity` stands in for `log_level`. `own`
/// is that setting where a kernel's table may have changed it.
pub fn route_kernel(channels: Channel, kernel: KernelName<'_>, own: Option<&Verbosity>) -> Route {
    let options = state::current();
    if !options.verbosity.is_empty() {
        kernel
            .spellings()
            .for_each(|name| unmatched::note_name(&options, name));
    }
    let usual = route(channels, false);
    match own.unwrap_or(&options.verbosity).level_of_kernel(kernel) {
        Some(level) if options.level != Level::OFF => Route {
            recorded: usual.recorded,
            ..console_route(&options, level, channels, false)
        },
        _ => usual,
    }
}

fn console_route(options: &Options, level: Level, channels: Channel, is_chatter: bool) -> Route {
    let is_tracing = level.min(options.console_level) >= Level::TRACE;
    let shown = options.shown_channels(level).intersects(channels) && (is_tracing || !is_chatter);
    Route {
        shown,
        bracketed: shown && is_tracing && options.functions,
        recorded: false,
    }
}

/// Writes `[+] name` now, and `[-] name` with the time when the result is dropped.
pub fn bracket(channels: Channel, name: &'static str) -> Scope {
    Scope::bracket(name, channels)
}

/// Writes a call's line at this thread's depth. `source` is its call site, or is empty.
pub fn write_line(channels: Channel, text: fmt::Arguments<'_>, source: &str) {
    with_formatted(text, |text| {
        let depth = scope::shown_depth();
        Line {
            level: Level::DEBUG,
            channels,
            mark: Mark::None,
            depth,
            text,
            source,
            site: None,
        }
        .write();
    });
}
