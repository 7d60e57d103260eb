//! `vlog_context!`: prefixes that a thread's `vlog!` lines carry for as long as a scope lasts.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use super::message::with_formatted;
use super::state;

thread_local!(static OPEN: RefCell<Vec<Rc<str>>> = const { RefCell::new(Vec::new()) });

/// Keeps a prefix in force until it is dropped.
#[must_use]
pub struct Context(Rc<str>);

impl Context {
    /// Whether any `vlog!` could show a prefix. It may be in another file than the context.
    #[inline(always)]
    pub fn is_on() -> bool {
        state::ANY_VLOG.load(Relaxed)
    }

    /// Adds a prefix, after those that are in force.
    #[cold]
    pub fn push(text: fmt::Arguments<'_>) -> Self {
        let text: Rc<str> = with_formatted(text, |text| text.into());
        // A thread whose locals are gone logs without prefixes.
        let _ = OPEN.try_with(|open| open.borrow_mut().push(Rc::clone(&text)));
        Self(text)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Not always the last: futures that share a thread end in any order.
        let _ = OPEN.try_with(|open| open.borrow_mut().retain(|text| !Rc::ptr_eq(text, &self.0)));
    }
}

/// Displays this thread's prefixes, outermost first.
pub(super) struct Prefix;

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        OPEN.try_with(|open| {
            open.borrow()
                .iter()
                .try_for_each(|text| write!(f, "{text}: "))
        })
        .unwrap_or(Ok(()))
    }
}
