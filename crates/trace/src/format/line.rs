//! An event as a line of text: the console's layout, with the time and the thread in front.

use std::fmt::{self, Write};
use std::ops::Range;

use env_logger::fmt::style::{AnsiColor, Style as Ansi};
use ocannl_debug_core::logging::layout::{self, Mark};
use ocannl_debug_core::logging::{Escaped, Level};

use crate::store::catalog::Site;
use crate::{Body, Event, Job, Location, Style, TimeTag, Trace};

/// What stands in place of the duration of a call that has not returned.
pub const IN_FLIGHT: &str = "in flight";
/// What follows a highlighted line where there are no colours.
const HIGHLIGHTED: &str = "  <==";

const DIM: Ansi = Ansi::new().dimmed();
const ALARM: Ansi = AnsiColor::Red.on_default().bold();
const MARKED: Ansi = AnsiColor::Yellow.on_default().invert();

/// Turns events into lines.
#[derive(Clone, Copy)]
pub struct Printer<'a> {
    /// How times, durations and locations look.
    pub style: &'a Style,
    /// Whether lines have terminal colours.
    pub colour: bool,
    /// Whether a message's line breaks are spelled out.
    pub one_line: bool,
    /// In a job, the run whose lines these are, and the width of the column for its title.
    pub member: Option<(&'a Trace, usize)>,
}

impl<'a> Printer<'a> {
    /// A printer for a file.
    pub fn plain(style: &'a Style) -> Self {
        Self {
            style,
            colour: false,
            one_line: false,
            member: None,
        }
    }

    /// One like it for each run of `job`, which says whose line it is and tells the job's time.
    pub fn for_each_run(self, job: &'a Job) -> Vec<Self> {
        let widths = job.runs.iter().map(|run| run.title.chars().count());
        let width = widths.max().filter(|_| job.single().is_none());
        let own = |run| Self {
            member: Some(run).zip(width),
            ..self
        };
        job.runs.iter().map(own).collect()
    }

    /// The line of `event` with its line break, made in `buffer`. It is empty for bookkeeping.
    pub fn line<'b>(&self, buffer: &'b mut String, event: &Event<'_>) -> &'b str {
        buffer.clear();
        if event.has_line() {
            self.write_subject(buffer, event);
            self.write_outcome(buffer, event);
            self.write_location(buffer, event);
            buffer.push('\n');
        }
        buffer
    }

    /// Appends the margin and what the event says.
    pub fn write_subject(&self, out: &mut String, event: &Event<'_>) {
        let start = out.len();
        let offset = self.member.map_or(0, |(run, _)| run.offset);
        if let Some(time) = self.style.time_after(offset, event) {
            self.paint(out, DIM, format_args!("{time} "));
        }
        if let Some((run, width)) = self.member {
            let gap = width - run.title.chars().count() + 1;
            _ = write!(out, "{}{:gap$}", Escaped(&run.title), "");
        }
        self.paint(out, DIM, format_args!("T{:<2} ", event.thread));
        let (label, colour) = layout::label(event.level(), event.channels());
        self.paint(out, colour, format_args!("[{label:6}]"));
        let mark = match event.body {
            Body::Enter(_) => Mark::Enter,
            Body::Leave { .. } => Mark::Exit,
            _ => Mark::None,
        };
        _ = write!(
            out,
            "{}",
            layout::margin(mark, event.depth().into(), self.style.indent)
        );

        let margin_end = out.len();
        event.write_content(out);
        let is_plain = out.as_bytes()[margin_end..]
            .iter()
            .all(|byte| (b' '..=b'~').contains(byte));
        if is_plain && self.style.highlights.is_empty() {
            return;
        }
        let content = out.split_off(margin_end);
        let margin = anstream::adapter::strip_str(&out[start..])
            .map(str::len)
            .sum();
        let parts = self.style.split_highlights(&content);
        for &(part, is_marked) in &parts {
            let style = if is_marked { MARKED } else { Ansi::new() };
            if self.one_line {
                self.paint(out, style, Escaped(part));
                continue;
            }
            // Later lines stand under the first, where they cannot pass for lines of ours.
            for (index, line) in part.split('\n').enumerate() {
                if index > 0 {
                    _ = write!(out, "\n{:margin$}", "");
                }
                self.paint(out, style, Escaped(line));
            }
        }
        if !self.colour && parts.iter().any(|part| part.1) {
            out.push_str(HIGHLIGHTED);
        }
    }

    /// Appends the result and the duration.
    pub fn write_outcome(&self, out: &mut String, event: &Event<'_>) {
        if let Some(status) = event.status {
            let style = if status.failure { ALARM } else { Ansi::new() };
            self.paint(out, style, format_args!(" -> {}", Escaped(&status.name)));
        }
        if event.is_in_flight() {
            self.paint(out, ALARM, format_args!("  {IN_FLIGHT}"));
        }
        if let Some(duration) = event
            .duration
            .and_then(|duration| self.style.duration(duration))
        {
            let gap = if event.op().is_some() { "  " } else { " " };
            _ = write!(out, "{gap}{duration}");
        }
        if let Body::Leave { panicked: true, .. } = event.body {
            self.paint(out, ALARM, " (panicked)");
        }
    }

    /// Appends the call site.
    pub fn write_location(&self, out: &mut String, event: &Event<'_>) {
        let site = event
            .site()
            .filter(|_| !matches!(event.body, Body::Leave { .. }));
        let Some((site, location)) = site.and_then(|site| Some((site, self.style.location(site)?)))
        else {
            return;
        };
        out.push_str("  ");
        let wants_link = self.colour && self.style.hyperlink_prefix.is_some();
        match wants_link
            .then(|| self.style.link(site, &event.catalog.run))
            .flatten()
        {
            Some(url) => self.paint(
                out,
                DIM,
                format_args!("\x1b]8;;{url}\x1b\\{location}\x1b]8;;\x1b\\"),
            ),
            None => self.paint(out, DIM, location),
        }
    }

    fn paint(&self, out: &mut String, style: Ansi, text: impl fmt::Display) {
        _ = match self.colour {
            true => write!(out, "{style}{text}{style:#}"),
            false => write!(out, "{text}"),
        };
    }
}

impl Style {
    /// The time that `event` is tagged with, if any.
    pub fn time(&self, event: &Event<'_>) -> Option<impl fmt::Display + use<>> {
        self.time_after(0, event)
    }

    /// The same, in a run that began `offset` into its job.
    fn time_after(&self, offset: u64, event: &Event<'_>) -> Option<impl fmt::Display + use<>> {
        let time = event.time.saturating_add(offset);
        let clock = match self.time? {
            TimeTag::Clock => Some(event.catalog.run.clock(event.time)),
            TimeTag::Elapsed => None,
        };
        Some(fmt::from_fn(move |f| match &clock {
            Some(clock) => fmt::Display::fmt(clock, f),
            None => write!(
                f,
                "{:3}.{:06}",
                time / 1_000_000_000,
                time / 1000 % 1_000_000
            ),
        }))
    }

    /// As much of `site` as is shown, escaped.
    pub fn location<'a>(&self, site: &'a Site) -> Option<impl fmt::Display + use<'a>> {
        let with_line = self.location? == Location::Line;
        (!site.file.is_empty() || !site.function.is_empty()).then(|| site.place(with_line))
    }

    /// `text` in consecutive parts, each with whether it is highlighted.
    pub fn split_highlights<'t>(&self, text: &'t str) -> Vec<(&'t str, bool)> {
        let found = self
            .highlights
            .iter()
            .flat_map(|term| text.match_indices(term.as_str()));
        let mut ranges: Vec<Range<usize>> = found
            .map(|(start, term)| start..start + term.len())
            .collect();
        ranges.sort_by_key(|range| range.start);
        let (mut parts, mut end) = (Vec::new(), 0);
        for range in ranges {
            if range.end > end {
                let start = range.start.max(end);
                parts.extend([(&text[end..start], false), (&text[start..range.end], true)]);
                end = range.end;
            }
        }
        parts.push((&text[end..], false));
        parts
    }
}

impl Site {
    /// The file, perhaps with the line, or else the function. It is escaped.
    pub fn place(&self, with_line: bool) -> impl fmt::Display + use<'_> {
        fmt::from_fn(move |f| match self.file.as_str() {
            "" => write!(f, "{}", Escaped(&self.function)),
            file if with_line && self.line > 0 => write!(f, "{}:{}", Escaped(file), self.line),
            file => write!(f, "{}", Escaped(file)),
        })
    }
}

/// As a frame of a stack: the function, then the file and line if they are known.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.file.as_str() {
            "" => write!(f, "{}", self.place(true)),
            _ => write!(f, "{} at {}", Escaped(&self.function), self.place(true)),
        }
    }
}

impl Event<'_> {
    /// The word that its line is labelled with.
    pub fn label(&self) -> &'static str {
        layout::label(self.level(), self.channels()).0
    }

    /// Whether it is a failure, a call that never returned, or an error.
    pub fn is_alarming(&self) -> bool {
        self.is_failure() || self.is_in_flight() || self.level() <= Level::ERROR
    }
}
