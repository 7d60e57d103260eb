//! What this library has to say in its own voice: warnings, errors and reports.
//!
//! Only `log_level` and `console_level` hide these. A `RUST_LOG` meant for the program does not,
//! and what the program's own logger would drop goes to stderr.

use std::fmt::Display;

use super::escaped::Escaped;
use super::message::with_formatted;
use super::sink::NO_KEY_VALUES;
use super::terminal::{Look, Stream};
use super::{CallSite, Channel, Event, Level, console, scope, state};

/// The target of our own records, and the stem of each channel's.
pub(super) const TARGET: &str = "ocannl_debug";

const WARNING: &str = "ocannl-debug: warning: ";

/// Shows and records `ocannl-debug: warning: …`.
pub fn warn(text: impl Display) {
    announce(Level::WARN, WARNING, &text);
}

/// Shows and records `ocannl-debug: error: …`.
pub fn error(text: impl Display) {
    announce(Level::ERROR, "ocannl-debug: error: ", &text);
}

/// Shows and records a text that has its own heading, such as `error[bounds]: …`, and perhaps many
/// lines. Pass it without colours: the heading gets that of `level`.
pub fn report(level: Level, text: impl Display) {
    announce(level, "", &text);
}

/// Shows a text that the program asked for outright, at any level.
pub fn print(text: &str) {
    Stream::Stderr.write(
        Look::Notice {
            level: Level::DEBUG,
            heading: "",
        },
        text,
    );
}

/// A warning that the sink does not hear, for the sink's own troubles.
pub fn warn_unrecorded(text: impl Display) {
    with_formatted(format_args!("{text}"), |text| {
        show(Level::WARN, WARNING, text)
    });
}

/// A report that the sink does not hear, as it would make the traces of like runs differ.
pub fn report_unrecorded(level: Level, text: &str) {
    show(level, "", text);
}

/// A report that only the sink hears, when the console has had enough of its kind.
pub fn record(level: Level, text: impl Display) {
    with_formatted(format_args!("{text}"), |text| tell_sink(level, text));
}

fn announce(level: Level, heading: &str, text: &dyn Display) {
    if level > state::current().level {
        return;
    }
    with_formatted(format_args!("{text}"), |text| {
        tell_sink(level, text);
        show(level, heading, text);
    });
}

fn tell_sink(level: Level, text: &str) {
    if let Some(sink) = state::sink() {
        sink.message(&Event {
            site: CallSite {
                function: "",
                target: TARGET,
                file: "",
                line: 0,
                id: None,
            },
            level,
            channels: Channel::NONE,
            depth: scope::recorded_depth(),
            text,
            key_values: NO_KEY_VALUES,
        });
    }
}

fn show(level: Level, heading: &str, text: &str) {
    let options = state::current();
    if level > options.level.min(options.console_level) {
        return;
    }
    let text = Escaped(text.trim_end_matches('\n')).by_line();
    if console::offer(level, TARGET, None, &text) {
        return;
    }
    let (heading, text) = match (
        heading,
        text.lines().next().and_then(|line| line.find(": ")),
    ) {
        ("", Some(colon)) => text.split_at(colon + 1),
        _ => (heading, text.as_str()),
    };
    Stream::Stderr.write(Look::Notice { level, heading }, text);
}
