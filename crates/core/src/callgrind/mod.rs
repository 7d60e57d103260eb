//! Turns callgrind's instrumentation on inside the parts of a program that are of interest.
//!
//! Instrumentation belongs to the whole process, so it is on while any thread is in a region. When
//! no key names a region, it starts at the first driver call; if code then turns out to have marks
//! of its own, the first of them discards what was counted so far.

mod request;

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};

use request::{Request, send};

use crate::config::{Key, Settings};
use crate::glob::{Glob, KernelName};
use crate::logging;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing has been counted, and no key names a region.
    Waiting,
    /// Everything since the first driver call is counted.
    Everything,
    /// Regions are counted, and this many are open.
    Regions(usize),
}

struct State {
    phase: Phase,
    settings: Option<Arc<Settings>>,
    /// The globs that have matched, with their keys' names.
    matched: BTreeSet<(String, String)>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        phase: Phase::Waiting,
        settings: None,
        matched: BTreeSet::new(),
    });
    STATE.lock()
}

/// Whether the process runs under valgrind.
#[inline]
pub fn is_on_valgrind() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| send(Request::RunningOnValgrind) != 0);
    *ANSWER
}

/// Marks the work that `ocannl-debug profile` counts, from here until the result is dropped.
///
/// Marks may nest, and overlap between threads. Outside valgrind one costs a load or two.
///
/// ```
/// let data: Vec<u64> = (0..1000).collect(); // Not counted.
/// let region = ocannl_debug::profile();
/// let sum: u64 = data.iter().sum();
/// drop(region);
/// # assert_eq!(sum, 499_500);
/// ```
#[inline]
pub fn profile() -> Profiled {
    let is_open = is_on_valgrind();
    if is_open {
        open();
    }
    Profiled { is_open }
}

/// A region that [`profile`] marked. Dropping it ends the region.
#[derive(Debug)]
#[must_use = "the region ends when this is dropped"]
pub struct Profiled {
    is_open: bool,
}

impl Drop for Profiled {
    #[inline]
    fn drop(&mut self) {
        if self.is_open {
            close();
        }
    }
}

#[cold]
fn open() {
    let mut state = state();
    if state.phase == Phase::Everything {
        // Zeroing while instrumentation is on would leave the file with a negative summary.
        send(Request::StopInstrumentation);
        send(Request::ZeroStats);
    }
    let open = if let Phase::Regions(open) = state.phase {
        open
    } else {
        0
    };
    state.phase = Phase::Regions(open + 1);
    if open == 0 {
        send(Request::StartInstrumentation);
    }
}

#[cold]
fn close() {
    if let Phase::Regions(open) = &mut state().phase {
        *open -= 1;
        if *open == 0 {
            send(Request::StopInstrumentation);
        }
    }
}

/// Puts `profile_scopes` and `profile_kernels` in force. Outside valgrind they have no effect.
pub fn configure(settings: &Arc<Settings>) {
    if !is_on_valgrind() {
        return;
    }
    let mut state = state();
    if state.phase == Phase::Waiting
        && (settings.profile_scopes.is_some()
            || settings.anywhere(|it| it.profile_kernels.is_some()))
    {
        state.phase = Phase::Regions(0);
    }
    state.settings = Some(Arc::clone(settings));
    drop(state);
    if settings.profile_scopes.is_some() {
        logging::watch_scopes(logging::ScopeWatcher {
            enter: enter_scope,
            exit: close,
        });
    }
}

/// The globs of one of our two keys.
fn globs(settings: &Settings, key: Key) -> impl Iterator<Item = &str> {
    let globs = if key == Key::profile_scopes {
        &settings.profile_scopes
    } else {
        &settings.profile_kernels
    };
    globs
        .iter()
        .flat_map(|globs| globs.iter())
        .map(String::as_str)
}

/// Whether `key` names `name`, with or without the modules in front of it.
fn is_named(key: Key, KernelName { name, symbol }: KernelName<'_>) -> bool {
    let State {
        settings, matched, ..
    } = &mut *state();
    let tails =
        || std::iter::once(name).chain(name.match_indices("::").map(|(at, _)| &name[at + 2..]));
    let matches = |glob: &&str| {
        let glob = Glob::new(glob);
        tails().any(|tail| glob.picks(KernelName { name: tail, symbol }))
    };
    let own = |all: &Arc<Settings>| match key {
        Key::profile_kernels => all.for_kernel(KernelName { name, symbol }),
        _ => all.clone(),
    };
    let settings = settings.as_ref().map(own);
    let found: Vec<_> = settings
        .iter()
        .flat_map(|settings| globs(settings, key))
        .filter(matches)
        .collect();
    matched.extend(
        found
            .iter()
            .map(|glob| (key.to_string(), (*glob).to_owned())),
    );
    !found.is_empty()
}

fn enter_scope(name: &str) -> bool {
    is_named(Key::profile_scopes, name.into())
        .then(open)
        .is_some()
}

/// Starts to count everything, unless something more precise was asked for.
pub fn first_driver_call() {
    let mut state = state();
    if is_on_valgrind() && state.phase == Phase::Waiting {
        state.phase = Phase::Everything;
        send(Request::StartInstrumentation);
    }
}

/// A region for a launch of this kernel, if `profile_kernels` names it.
pub fn profile_kernel(name: KernelName<'_>) -> Option<Profiled> {
    is_named(Key::profile_kernels, name).then(profile)
}

/// Stops counting, since what follows is our own work, and warns of the names that matched nothing.
pub fn finish() {
    let mut state = state();
    let Some(settings) = state.settings.take() else {
        return;
    };
    send(Request::StopInstrumentation);
    let matched = std::mem::take(&mut state.matched);
    drop(state);
    for key in [Key::profile_scopes, Key::profile_kernels] {
        for glob in globs(&settings, key)
            .filter(|&glob| !matched.contains(&(key.to_string(), glob.to_owned())))
        {
            logging::warn(format_args!(
                "the `{key}` entry `{glob}` matched nothing that ran"
            ));
        }
    }
}
