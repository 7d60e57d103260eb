//! Single lines that are known to be on: `log`'s records, `vlog!` and `log_info!`.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use log::kv::{self, Key, Source, Value, VisitSource};

use super::console::Line;
use super::layout::Mark;
use super::sink::NO_KEY_VALUES;
use super::site::Site;
use super::{CallSite, Channel, Event, Level, context, logger, scope, state};

/// A line on its way to the console and the sink.
pub(super) struct Message<'a> {
    pub site: CallSite<'a>,
    pub level: Level,
    pub channels: Channel,
    pub key_values: &'a dyn Source,
    /// What the console names as the source: the target, or an info line's function in full.
    pub source: &'a str,
    /// What it came as, if it is one of `log`'s.
    pub record: Option<&'a log::Record<'a>>,
}

/// The level of `vlog!(n, …)`. A negative `n` counts as 0.
#[inline]
pub const fn vlog_level(n: i32) -> Level {
    Level::from_vlog(if n < 0 { 0 } else { n })
}

/// The body of `vlog!`.
#[cold]
pub fn vlog(site: &'static Site, level: Level, text: fmt::Arguments<'_>) {
    Message::new(site.describe(""), level).emit(format_args!("{}{text}", context::Prefix));
}

/// The body of `log_info!`.
#[cold]
pub fn info(
    site: &'static Site,
    function: &'static str,
    channels: Channel,
    text: fmt::Arguments<'_>,
) {
    Message {
        channels,
        source: function,
        ..Message::new(site.describe(function), Level::DEBUG)
    }
    .emit(text);
}

impl<'a> Message<'a> {
    pub(super) fn new(site: CallSite<'a>, level: Level) -> Self {
        Self {
            site,
            level,
            channels: Channel::NONE,
            key_values: NO_KEY_VALUES,
            source: site.target,
            record: None,
        }
    }

    #[inline(always)]
    pub(super) fn emit(&self, text: fmt::Arguments<'_>) {
        with_formatted(text, |text| {
            let Self {
                site,
                level,
                channels,
                key_values,
                ..
            } = *self;
            // Loading the options takes two fences, which a line that is only recorded can spare.
            if state::HAS_PATTERN.load(Relaxed)
                && channels.is_empty()
                && !state::current().filter.admits(text)
            {
                return;
            }
            let (shown, sink) = state::destinations(level, channels);
            if let Some(sink) = sink {
                let depth = scope::recorded_depth();
                sink.message(&Event {
                    site,
                    level,
                    channels,
                    depth,
                    text,
                    key_values,
                });
            }
            if shown {
                self.show(text, &state::current());
            }
        });
    }

    #[inline(never)]
    fn show(&self, text: &str, options: &super::Options) {
        if let Some((logger, record)) = logger::handed().zip(self.record) {
            return logger.log(&record.to_builder().args(format_args!("{text}")).build());
        }
        let mut text = Pairs(text.trim_end_matches(['\r', '\n']).to_owned());
        // A value that fails to format costs only itself and those after it.
        let _ = self.key_values.visit(&mut text);
        let source = if self.channels.is_empty() {
            self.source.into()
        } else {
            options.detail.function(self.source)
        };
        let source = match self.site.file {
            "" => source.into_owned(),
            file => format!("{source} {}:{}", options.detail.path(file), self.site.line),
        };
        Line {
            level: self.level,
            channels: self.channels,
            mark: Mark::None,
            depth: scope::shown_depth(),
            text: &text.0,
            source: &source,
            site: Some(self.site),
        }
        .write();
    }
}

/// A message's text, followed by ` key=value` for each pair.
struct Pairs(String);

impl<'kv> VisitSource<'kv> for Pairs {
    fn visit_pair(&mut self, key: Key<'kv>, value: Value<'kv>) -> Result<(), kv::Error> {
        Ok(write!(self.0, " {key}={value}")?)
    }
}

/// Formats `text` once, before any lock is taken, since that runs the program's own code.
///
/// The buffer is taken out of its thread-local meanwhile, so a `Display` that logs gets another,
/// as does a thread whose locals are gone.
#[inline(always)]
pub(super) fn with_formatted<R>(text: fmt::Arguments<'_>, then: impl FnOnce(&str) -> R) -> R {
    /// A larger buffer is freed, so that one huge message does not cost its size for good.
    const KEPT_CAPACITY: usize = 16 << 10;
    thread_local!(static BUFFER: Cell<String> = const { Cell::new(String::new()) });

    if let Some(text) = text.as_str() {
        return then(text);
    }
    let mut buffer = BUFFER.try_with(Cell::take).unwrap_or_default();
    buffer.clear();
    if buffer.write_fmt(text).is_err() {
        buffer.push_str("<formatting failed>");
    }
    let result = then(&buffer);
    if buffer.capacity() <= KEPT_CAPACITY {
        let _ = BUFFER.try_with(|kept| kept.set(buffer));
    }
    result
}
