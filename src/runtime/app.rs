//! The program's own settings, and what is said of the keys that it has no use for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use figment::Figment;
use ocannl_debug_core::config::{self, AppKeys, Diagnostic, Settings, Sources};
use ocannl_debug_core::logging::{self, Level};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::SETTINGS;

/// Each part of a program may read a type of its own. So a key that one lacks is taken for a mistake
/// at once only if it looks like a slip, and otherwise at exit, if no type has had it.
struct Keys {
    /// Those that a type has, or that have had their warning.
    settled: BTreeSet<String>,
    doubtful: BTreeMap<String, Diagnostic>,
    /// Through a figment, the program may read any key unseen.
    is_figment_out: bool,
}

static KEYS: Mutex<Keys> = Mutex::new(Keys {
    settled: BTreeSet::new(),
    doubtful: BTreeMap::new(),
    is_figment_out: false,
});

type Callback = Arc<Mutex<dyn FnMut(&Settings) + Send>>;

static ON_CHANGE: Mutex<Vec<Callback>> = Mutex::new(Vec::new());

/// The settings in force, or before `init()` those that it would find.
fn settings() -> Result<Arc<Settings>, config::Error> {
    let resolve = || Sources::from_process().resolve().map(Arc::new);
    SETTINGS.load_full().map_or_else(resolve, Ok)
}

/// The program's own settings: the keys under `app`, from the same files, variables and flags as ours.
///
/// An error holds every bad value, each pointing into its line. A key that `T` lacks gets a warning.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Tuning {
///     tile: u32, // `app.tile=16`, `OCANNL_APP_TILE=16` or `--ocannl_app_tile=16`
/// }
///
/// ocannl_debug::builder().default("app.tile", 32).init()?;
/// let tuning: Tuning = ocannl_debug::config::app()?;
/// assert_eq!(tuning.tile, 32);
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn app<T: DeserializeOwned>() -> Result<T, config::Error> {
    let (result, keys) = settings()?.read_app();
    // An error has the likely slips in it already.
    if result.is_ok() {
        note(keys);
    }
    result
}

fn note(AppKeys { taken, lacking }: AppKeys) {
    let (mut keys, mut slips) = (KEYS.lock(), Vec::new());
    keys.settled.extend(taken);
    for key in lacking {
        if !key.is_likely_a_slip {
            keys.doubtful.insert(key.name, key.warning);
        } else if keys.settled.insert(key.name) {
            slips.push(key.warning);
        }
    }
    drop(keys);
    super::warn(&slips);
}

pub(super) fn warn_of_keys_never_taken() {
    let mut keys = KEYS.lock();
    let mut doubtful = std::mem::take(&mut keys.doubtful);
    doubtful.retain(|name, _| !keys.is_figment_out && !keys.settled.contains(name));
    drop(keys);
    doubtful
        .values()
        .for_each(|it| logging::report(Level::WARN, it));
}

/// Every setting as a [`Figment`], to merge into the program's own: our keys, the program's under
/// `app`, and kernels' tables under `kernel`. Its errors name the line, flag or variable.
///
/// ```
/// ocannl_debug::builder().default("app.tile", 32).init()?;
/// let all = ocannl_debug::config::figment();
/// assert_eq!(all.extract_inner::<u32>("app.tile")?, 32);
/// assert_eq!(all.extract_inner::<u32>("cpu_devices")?, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn figment() -> Figment {
    KEYS.lock().is_figment_out = true;
    settings().map_or_else(Figment::from, |settings| settings.figment())
}

/// Calls `callback` whenever `watch_config` has put an edit in force, on the thread that watches.
///
/// ```
/// # #[derive(serde::Deserialize)] struct Tuning {}
/// let (edits, edited) = std::sync::mpsc::channel();
/// ocannl_debug::config::on_change(move |_| _ = edits.send(()));
/// // Between two steps of the work:
/// if edited.try_recv().is_ok() {
///     let tuning: Tuning = ocannl_debug::config::app()?;
/// }
/// # Ok::<(), ocannl_debug::Error>(())
/// ```
pub fn on_change(callback: impl FnMut(&Settings) + Send + 'static) {
    ON_CHANGE.lock().push(Arc::new(Mutex::new(callback)));
}

/// No lock of ours is held meanwhile, so a callback may call anything.
pub(super) fn tell_of_change() {
    let (callbacks, settings) = (ON_CHANGE.lock().clone(), super::settings());
    for callback in callbacks {
        // A panic has been reported by the hook, and must not end the watching.
        _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| callback.lock()(&settings)));
    }
}
