//! Starts the journal when the settings first ask for files, and ends it at exit.

use std::sync::{Once, OnceLock};

use ocannl_debug_core::config::{Key, Settings};
use ocannl_debug_core::logging::{CallSite, Channel, Event, Level, Sink, calls};
use ocannl_debug_trace::{Ending, Journal, RunDir};
use parking_lot::Mutex;

/// The run's directory when there is no journal to own it.
static BARE_DIRECTORY: OnceLock<Option<RunDir>> = OnceLock::new();
static LAST_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// Whether the settings ask for a run directory.
pub fn wants_files(settings: &Settings) -> bool {
    let asked = settings.log_level >= Level::DEBUG
        || settings.output_debug_files_in_build_directory
        || settings.is_set(Key::debug_backend)
        || settings.device_times
        || are_captured(settings)
        || settings.anywhere(|it| !it.checks.is_empty());
    #[cfg(feature = "cuda")]
    let asked = asked || super::routines::are_wanted(settings);
    asked && !settings.debug_backend.is_empty()
}

/// Whether any kernel's launches are to be captured.
pub(super) fn are_captured(settings: &Settings) -> bool {
    settings.anywhere(|it| it.capture_kernels.as_ref().is_some_and(|it| !it.is_empty()))
}

#[cfg(feature = "cuda")]
pub fn directory(settings: &Settings) -> Option<&'static RunDir> {
    use ocannl_debug_core::logging;
    use ocannl_debug_trace::{Options, RunInfo};

    if !settings.debug_backend.is_empty() {
        return Journal::current().map(Journal::directory);
    }
    let claim = || {
        let Options {
            log_dir,
            rank,
            keep_runs,
            ..
        } = settings.into();
        RunDir::claim(&log_dir, &RunInfo::current().program, rank, keep_runs)
            .inspect_err(|error| {
                logging::warn(format_args!(
                    "cannot write to {}: {error}",
                    log_dir.display()
                ))
            })
            .ok()
    };
    BARE_DIRECTORY.get_or_init(claim).as_ref()
}

pub(super) fn start_if_wanted(settings: &Settings) {
    #[cfg(feature = "cuda")]
    if super::preload::stands_aside() {
        return;
    }
    if wants_files(settings) {
        static TRIED: Once = Once::new();
        TRIED.call_once(|| {
            if let Some(journal) = Journal::start(settings.into(), settings.into()) {
                journal.make_current();
                remember_panics();
            }
        });
    }
}

fn remember_panics() {
    if std::thread::panicking() {
        return;
    }
    let previous = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let text = panic.payload_as_str().unwrap_or("(no message)");
        let (file, line) = panic
            .location()
            .map_or(("", 0), |it| (it.file(), it.line()));
        // With `panic = "abort"` there will be no exit at which to say it.
        if let Some(journal) = Journal::current() {
            journal.message(&Event {
                site: CallSite {
                    function: "",
                    target: "panic",
                    file,
                    line,
                    id: None,
                },
                level: Level::ERROR,
                channels: Channel::NONE,
                depth: calls::recorded_depth(),
                text: &format!("panicked: {text}"),
                key_values: &None::<(&str, &str)>,
            });
        }
        let message = format!("{text} ({file}:{line})");
        *LAST_PANIC.lock() = Some(message);
        previous(panic);
    }));
}

pub(super) fn finish(status: Option<i32>) {
    /// What a Rust program exits with when `main` panics.
    const PANICKED: i32 = 101;
    let panic = LAST_PANIC.lock().take();
    let ending = panic
        .filter(|_| status == Some(PANICKED))
        .map_or(Ending::Exited(status), Ending::Panicked);
    if let Some(journal) = Journal::current() {
        journal.finish(ending);
    }
    if let Some(Some(directory)) = BARE_DIRECTORY.get() {
        directory.release();
    }
}
