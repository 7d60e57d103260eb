//! A line's way to the terminal or to the program's logger.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::escaped::Escaped;
use super::layout::{self, Mark};
use super::terminal::{Look, Stream};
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
        if logger::programs_own().is_some() {
            return self.forward(&margin);
        }
        let to_stdout = options.main_thread_to_stdout && is_main_thread();
        let stream = if to_stdout {
            Stream::Stdout
        } else {
            Stream::Stderr
        };
        let (level, channels, source) = (self.level, self.channels, self.source);
        stream.write(
            Look::Line {
                level,
                channels,
                margin: &margin,
                source,
            },
            self.text,
        );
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
    let is_within_max = logger::handed().is_some() || level <= log::max_level();
    let taker = logger::programs_own().filter(|it| is_within_max && it.enabled(&metadata));
    if let Some(logger) = taker {
        logger.log(
            &log::Record::builder()
                .metadata(metadata)
                .module_path(site.map(|site| site.target))
                .file(site.map(|site| site.file))
                .line(site.map(|site| site.line))
                .args(format_args!("{text}"))
                .build(),
        );
    }
    taker.is_some()
}

/// A preloaded library's copy of std does not know the main thread by name, so ask the kernel.
#[cfg(target_os = "linux")]
fn is_main_thread() -> bool {
    // SAFETY: neither call has a precondition.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t == libc::getpid() }
}

#[cfg(not(target_os = "linux"))]
fn is_main_thread() -> bool {
    std::thread::current().name() == Some("main")
}
