//! The way out to whatever records a run, so that logging need not know of the journal.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{Channel, Level};

/// Hears what is on, whatever `console_level` says. It is called on the thread that logs, with no
/// lock held, and perhaps while that thread's locals are being destroyed.
pub trait Sink: Sync {
    /// A scope begins. The text holds its arguments, if it has any.
    fn enter(&self, event: &Event<'_>);

    /// A scope that `enter` announced ends, on the same thread. The text is its result, if any.
    fn exit(&self, event: &Event<'_>, panicked: bool);

    /// A message, an info line, or one of our own warnings.
    fn message(&self, event: &Event<'_>);
}

/// What a statement said, and where.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    /// The statement.
    pub site: CallSite<'a>,
    /// Its level, which is `debug` for a line on a channel.
    pub level: Level,
    /// Its channels, which only `log_function!` and `log_info!` have.
    pub channels: Channel,
    /// How many recorded scopes are open around it on this thread.
    pub depth: u16,
    /// The text, formatted but not escaped.
    pub text: &'a str,
    /// `log`'s key-values. Formatting one runs the program's code, which may log in turn.
    pub key_values: &'a dyn log::kv::Source,
}

/// Where a statement stands in the source.
#[derive(Clone, Copy, Debug)]
pub struct CallSite<'a> {
    /// A scope's name, or the function around an info line. It is empty for a message.
    pub function: &'a str,
    /// The module, or the target that a `log` record names.
    pub target: &'a str,
    /// The file, or an empty string.
    pub file: &'a str,
    /// The line, or 0.
    pub line: u32,
    /// Where the sink may keep a number that stands for the other fields, if they never change.
    pub id: Option<&'a SiteId>,
}

/// A call site's slot for the number by which the sink knows it.
#[derive(Debug)]
pub struct SiteId(AtomicU32);

impl SiteId {
    const UNSET: u32 = u32::MAX;

    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(Self::UNSET))
    }

    /// The number, from `assign` if there is none yet. Threads that race may each call `assign`.
    #[inline]
    pub fn get_or_assign(&self, assign: impl FnOnce() -> u32) -> u32 {
        match self.0.load(Ordering::Acquire) {
            Self::UNSET => {
                let id = assign();
                self.0.store(id, Ordering::Release);
                id
            }
            id => id,
        }
    }
}

/// For the statements that cannot have key-values.
pub(super) const NO_KEY_VALUES: &dyn log::kv::Source = &None::<(&str, &str)>;
