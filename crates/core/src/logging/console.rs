//! A line's way to the terminal or to the program's logger.

use std::fmt::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use env_logger::fmt::style::Style;

use super::layout::{self, LABEL_WIDTH, Mark};
use super::terminal::{Escaped, Stream};
use super::{CallSite, Channel, Level, logger, notice, state};

/// One line for the console. Its texts are not yet escaped.
pub(super) struct Line<'a> {
    pub level: Level,
    /// These label the line. Without any, the level does.
    pub channels: Channel,
    pub mark: Mark,
    /// The number of scopes around it.
    pub depth: u32,
    pub text: &'a str,
    /// Where it comes from, to follow the text.
    pub source: &'a str,
    pub site: Option<CallSite<'a>>,
}

impl Line<'_> {
    pub(super) fn write(&self) {
        let options = state::current();
        let margin = layout::margin(self.mark, self.depth, options.indent).to_string();
        if logger::is_foreign() {
            return self.forward(&margin);
        }
        let (label, style) = layout::label(self.level, self.channels);
        let mut line = format!("{style}[{label:LABEL_WIDTH$}]{style:#}{margin}");
        // A text's later lines stand under its first, where they cannot pass for lines of ours.
        for (index, text) in self.text.lines().enumerate() {
            if index > 0 {
                let _ = write!(line, "\n{:1$}", "", LABEL_WIDTH + "[]".len() + margin.len());
            }
            let _ = write!(line, "{}", Escaped(text));
        }
        if !self.source.is_empty() {
            let dimmed = Style::new().dimmed();
            let _ = write!(line, "  {dimmed}{}{dimmed:#}", Escaped(self.source));
        }
        let to_stdout = options.main_thread_to_stdout && is_main_thread();
        if to_stdout {
            Stream::Stdout
        } else {
            Stream::Stderr
        }
        .write_line(&line);
    }

    /// Hands the line to the program's own logger, whose target and level stand for our label.
    fn forward(&self, margin: &str) {
        let target = match (self.channels.names().next(), self.site) {
            (Some(channel), _) => format!("{}::{channel}", notice::TARGET),
            (None, site) => site.map_or(notice::TARGET, |site| site.target).to_owned(),
        };
        let text = match (self.site, self.source) {
            // A driver call's site is only known as text.
            (None, source) if !source.is_empty() => format!("{margin}{}  {source}", self.text),
            _ => format!("{margin}{}", self.text),
        };
        let text = Escaped(&text).to_string();
        if !offer(self.level, &target, self.site, &text) && self.level >= Level::DEBUG {
            static WARNED: AtomicBool = AtomicBool::new(false);
            if !WARNED.swap(true, Relaxed) {
                let level = logger::level_filter(self.level).as_str().to_lowercase();
                notice::warn(format_args!(
                    "our lines go to the program's own logger, which drops those of `{target}`; \
                     enable that target at level {level} in its filter to see them"
                ));
            }
        }
    }
}

/// Gives a record to the program's own logger, and returns whether its filter took it.
pub(super) fn offer(level: Level, target: &str, site: Option<CallSite<'_>>, text: &str) -> bool {
    let level = logger::level_filter(level)
        .to_level()
        .unwrap_or(log::Level::Error);
    let metadata = log::Metadata::builder().level(level).target(target).build();
    let is_taken = level <= log::max_level() && log::logger().enabled(&metadata);
    if is_taken {
        log::logger().log(
            &log::Record::builder()
                .metadata(metadata)
                .module_path(site.map(|site| site.target))
                .file(site.map(|site| site.file))
                .line(site.map(|site| site.line))
                .args(format_args!("{text}"))
                .build(),
        );
    }
    is_taken
}

/// A preloaded library's copy of std does not know the main thread by name, so ask the kernel.
#[cfg(target_os = "linux")]
fn is_main_thread() -> bool {
    // SAFETY: neither call has a precondition.
    unsafe { libc::gettid() == libc::getpid() }
}

#[cfg(not(target_os = "linux"))]
fn is_main_thread() -> bool {
    std::thread::current().name() == Some("main")
}
