//! Scopes, which log their entry and exit and give each thread its depth.
//!
//! The console and the sink have a depth each, since a scope may reach only one of them.

use std::cell::Cell;
use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::thread::{self, LocalKey};
use std::time::Instant;

use super::console::Line;
use super::layout::Mark;
use super::message::with_formatted;
use super::sink::NO_KEY_VALUES;
use super::site::{Kind, Site};
use super::{Channel, Event, Level, Sink, enclosing, state};

// These have no destructor, so they still work while a thread's other locals are destroyed.
thread_local! {
    static SHOWN_DEPTH: Cell<u32> = const { Cell::new(0) };
    static RECORDED_DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// How many scopes that show are open on this thread.
pub(super) fn shown_depth() -> u32 {
    SHOWN_DEPTH.get()
}

/// How many recorded scopes are open on this thread.
#[inline]
pub fn recorded_depth() -> u16 {
    RECORDED_DEPTH.get().try_into().unwrap_or(u16::MAX)
}

fn step(depth: &'static LocalKey<Cell<u32>>, by: i32) {
    depth.set(depth.get().saturating_add_signed(by));
}

/// Hears of scopes by name, whether or not they are logged. A profiler needs that.
#[derive(Clone, Copy, Debug)]
pub struct ScopeWatcher {
    /// A scope of this name begins. The answer is whether `exit` is to be called at its end.
    pub enter: fn(&str) -> bool,
    /// Such a scope ends.
    pub exit: fn(),
}

/// An open scope. It logs its exit when dropped, also by a panic.
#[must_use]
pub struct Scope {
    /// A driver call's brackets have none.
    site: Option<&'static Site>,
    name: &'static str,
    level: Level,
    channels: Channel,
    /// Where the entry went. The exit goes there too, even if the options change in between.
    shown_at: Option<Instant>,
    sink: Option<&'static dyn Sink>,
    watcher: Option<&'static ScopeWatcher>,
    /// Its name among the thread's [`Scopes`](super::Scopes).
    kept_as: Option<&'static str>,
    /// A scope inside a destructor that runs during unwinding has not itself panicked.
    began_in_panic: bool,
    /// Depth belongs to a thread.
    not_send: PhantomData<*const ()>,
}

/// The body of `log_function!`.
#[cold]
pub fn function(
    site: &'static Site,
    name: &'static str,
    channels: Channel,
    text: fmt::Arguments<'_>,
) -> Scope {
    Scope::open(site, name, Level::DEBUG, channels, text)
}

/// Calls the closure of a `log_scope!`. As an `FnOnce` it may return what it borrows.
#[inline(always)]
pub fn call<R>(body: impl FnOnce() -> R) -> R {
    body()
}

impl Scope {
    /// The start of `log_scope!`.
    pub fn enter(
        site: &'static Site,
        name: &'static str,
        level: Level,
        arguments: Arguments<'_>,
    ) -> Self {
        Self::open(
            site,
            name,
            level,
            Channel::NONE,
            format_args!("{arguments}"),
        )
    }

    /// The end of a `log_scope!` that has a result.
    pub fn leave(mut self, result: &dyn Debug) {
        if self.shown_at.is_some() || self.sink.is_some() {
            self.end_watch();
            with_formatted(format_args!("{result:?}"), |result| self.close(result));
        }
    }

    /// The `[+]` and `[-]` around a driver call, which only the console has.
    pub(super) fn bracket(name: &'static str, channels: Channel) -> Self {
        let mut scope = Self::unopened(None, name, Level::DEBUG, channels);
        scope.show_entry("");
        scope
    }

    fn unopened(
        site: Option<&'static Site>,
        name: &'static str,
        level: Level,
        channels: Channel,
    ) -> Self {
        let began_in_panic = thread::panicking();
        Self {
            site,
            name,
            level,
            channels,
            shown_at: None,
            sink: None,
            watcher: None,
            kept_as: None,
            began_in_panic,
            not_send: PhantomData,
        }
    }

    fn open(
        site: &'static Site,
        name: &'static str,
        level: Level,
        channels: Channel,
        text: fmt::Arguments<'_>,
    ) -> Self {
        let mut scope = Self::unopened(Some(site), name, level, channels);
        let (options, watcher) = (state::current(), state::watcher());
        // The scopes that are off may get here too.
        let passes_filters = || !channels.is_empty() || level <= site.level_under(&options);
        if !state::opens_every_scope() || options.functions && passes_filters() {
            scope.log_entry(site, text);
        }
        let name = site.describe(name).function;
        scope.watcher = watcher.filter(|watcher| (watcher.enter)(name));
        let is_kept = enclosing::are_kept() && !crate::own_crates::is_own_path(site.target);
        scope.kept_as = is_kept
            .then_some(name)
            .inspect(|name| enclosing::enter(name));
        scope
    }

    fn log_entry(&mut self, site: &'static Site, text: fmt::Arguments<'_>) {
        let (shown, sink) = state::destinations(self.level, self.channels);
        with_formatted(text, |text| {
            if let Some(sink) = sink {
                sink.enter(&self.event(site, text));
                step(&RECORDED_DEPTH, 1);
                self.sink = Some(sink);
            }
            if shown {
                self.show_entry(text);
            }
        });
    }

    fn end_watch(&mut self) {
        if let Some(watcher) = self.watcher.take() {
            (watcher.exit)();
        }
    }

    fn show_entry(&mut self, text: &str) {
        self.show(
            Mark::Enter,
            if text.is_empty() {
                String::new()
            } else {
                format!(" {text}")
            },
        );
        step(&SHOWN_DEPTH, 1);
        self.shown_at = Some(Instant::now());
    }

    fn close(&mut self, result: &str) {
        let panicked = thread::panicking() && !self.began_in_panic;
        if let (Some(sink), Some(site)) = (self.sink.take(), self.site) {
            step(&RECORDED_DEPTH, -1);
            sink.exit(&self.event(site, result), panicked);
        }
        if let Some(start) = self.shown_at.take() {
            let milliseconds = start.elapsed().as_secs_f64() * 1e3;
            let equals = if result.is_empty() { "" } else { " = " };
            let ending = if panicked { " (panicked)" } else { "" };
            step(&SHOWN_DEPTH, -1);
            self.show(
                Mark::Exit,
                format!("{equals}{result} {milliseconds:.3} ms{ending}"),
            );
        }
    }

    fn event<'a>(&self, site: &'static Site, text: &'a str) -> Event<'a> {
        Event {
            site: site.describe(self.name),
            level: self.level,
            channels: self.channels,
            depth: recorded_depth(),
            text,
            key_values: NO_KEY_VALUES,
        }
    }

    fn show(&self, mark: Mark, after_name: String) {
        let name = match self.site {
            Some(site) if site.kind == Kind::Channel => state::current().detail.function(self.name),
            _ => self.name.into(),
        };
        Line {
            level: self.level,
            channels: self.channels,
            mark,
            depth: shown_depth(),
            text: &format!("{name}{after_name}"),
            source: "",
            site: self.site.map(|site| site.describe(self.name)),
        }
        .write();
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.kept_as.into_iter().for_each(enclosing::leave);
        self.end_watch();
        self.close("");
    }
}

/// A scope's arguments, each as its source text and its value.
#[derive(Clone, Copy)]
pub struct Arguments<'a>(pub &'a [(&'static str, &'a dyn Debug)]);

impl fmt::Display for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.0.iter().enumerate() {
            write!(f, "{}{name}={value:?}", if index == 0 { "" } else { " " })?;
        }
        Ok(())
    }
}
